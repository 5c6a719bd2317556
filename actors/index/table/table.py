"""Every revision of every record, indexed for reads. Only `apply_change` and `expire_rows` modify it.

Rows are append-only. A replaced revision gets the facet REPLACED. An erased one gets ERASED and loses its
record and vectors, while its postings remain until compaction. Each row whose facets change is appended to
`dirty_rows`, from which cached row sets are refreshed.
"""

from collections import Counter
from collections.abc import Iterator
from typing import cast

import msgspec
import numpy as np

from recalld.actors.index.table import facets
from recalld.actors.index.table.columns import NO_ROW, DictionaryEncoder, RowColumns, Rows, to_microseconds
from recalld.actors.index.table.content_profile import (
    SIGNATURE_WORDS,
    ProfileColumn,
    compute_profile,
    compute_signature,
)
from recalld.actors.index.table.facets import ERASED, EXPIRED, REPLACED, RUN_NOTE, STATE
from recalld.actors.index.table.links import LinkIndex
from recalld.actors.index.table.merged_duplicates import MergedDuplicates
from recalld.actors.index.table.passages import Passages
from recalld.actors.index.table.postings import InvertedIndex
from recalld.actors.index.table.sessions import Sessions
from recalld.actors.index.table.terms import compute_term_checksum, extract_key_terms, extract_terms
from recalld.actors.index.table.traits import compute_traits
from recalld.models import runs
from recalld.models.messages.store import Change, LogPosition
from recalld.models.records import CONTRADICTS, DERIVED_FROM, UPDATES, Entry, Record, Vectors
from recalld.models.reflection import is_digest

_MAX_TIMESTAMP = 2**63 - 1
_RETAINED_DIRTY_ROWS = 4096
_STATE_MASK = sum(STATE.values())

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Record).decode


class Table:
    def __init__(self, model: str | None = None) -> None:
        self.model = model
        self.position: LogPosition | None = None  # None until the initial scan is complete
        self.columns = RowColumns(profile=len(ProfileColumn), term_signature=SIGNATURE_WORDS)
        self.encoded_records: list[bytes] = []
        self.ids: list[str] = []
        self.row_by_id: dict[str, int] = {}  # the row of the latest revision

        self.terms = InvertedIndex()
        self.tags = InvertedIndex()
        self.passages = Passages(0)  # replaced when the first vectors determine the dimensions
        self.links = LinkIndex()
        self.sessions = Sessions(self.columns)
        self.duplicates = MergedDuplicates(self.columns, self.links, self.row_by_id)

        self.scopes = DictionaryEncoder[str]()
        self.sources = DictionaryEncoder[str]()
        self.category_sets = DictionaryEncoder[tuple[str, ...]]()
        self.session_keys = DictionaryEncoder[tuple[str, str, str | None]]()

        self.state_counts: Counter[int] = Counter()  # records, by the facet bit of their state
        self.unembedded_count = 0  # live records without vectors
        self.erased_count = 0  # rows
        self.change_count = 0
        self.dirty_rows: list[int] = []
        self.dirty_offset = 0  # the number of entries trimmed from the start of `dirty_rows`
        self._next_expiry = 0  # no row expires before this timestamp

    def apply_change(self, change: Change) -> None:
        """Apply `change`. This is idempotent."""
        self.change_count += 1
        if change.entry is None:
            self._erase_record(change.id)
            return
        record = change.entry.record
        if not self.has_revision(record):
            self._append_revision(change.entry)
        if change.vectors is not None and change.vectors.model == self.model and runs.is_searchable(record):
            self._attach_vectors(record, change.vectors)

    def has_revision(self, record: Record) -> bool:
        row = self.row_by_id.get(record.id)
        return row is not None and self.columns.revision.item(row) >= record.revision

    def get_record(self, row: int) -> Record:
        return _decode(self.encoded_records[row])

    def get_recency_key(self, row: int) -> tuple[int, int]:
        """The order of `lineage.get_recency_key`, without decoding the record."""
        return self.columns.said_at.item(row), self.columns.write_order.item(row)

    def get_raw_record(self, row: int) -> Record:
        """Return the record undecoded. It is usable only as part of a reply."""
        return cast(Record, msgspec.Raw(self.encoded_records[row]))

    def find_origin(self, row: int) -> int:
        """Return the row of the turn that `row` was extracted from, or else `row`."""
        for link in self.links.by_source.get(self.ids[row], ()):
            source = self.row_by_id.get(link.target)
            if link.relation == DERIVED_FROM and source is not None and self.columns.session[source]:
                return source
        return row

    def export_row(self, row: int) -> Change:
        """Return the change that recreates `row` in another table."""
        columns, record = self.columns, self.get_record(row)
        links = self.links.by_source.get(record.id, []) if self.row_by_id[record.id] == row else []
        change = Change(record.id, Entry(record, columns.write_order.item(row), 0, links))
        if self.model is not None and (count := columns.passage_count.item(row)):
            change.vectors = self.passages.get_vectors(self.model, columns.first_passage.item(row), count)
        return change

    def expire_rows(self, now: int) -> None:
        """Mark the rows that have expired at `now`, so that reads exclude them before they are archived."""
        if now < self._next_expiry:
            return
        columns = self.columns
        rows = columns.expires_at[: columns.count].nonzero()[0]
        rows = rows[columns.facets[rows] & (REPLACED | ERASED | EXPIRED) == 0]
        is_expired = columns.expires_at[rows] <= now
        columns.facets[rows[is_expired]] |= EXPIRED
        for row in rows[is_expired].tolist():
            self._mark_dirty(row)
        self._next_expiry = int(columns.expires_at[rows[~is_expired]].min(initial=_MAX_TIMESTAMP))

    def find_live_rows(self) -> Rows:
        bits = self.columns.facets[: self.columns.count]
        return np.flatnonzero(bits & (REPLACED | ERASED | STATE["live"]) == STATE["live"])

    def find_revisions(self, rows: Rows, as_of: int | None = None) -> Rows:
        """Map `rows` to their records' rows at `as_of`, or now. A later record maps to its first row."""
        columns = self.columns
        rows = columns.latest_row[columns.first_row[rows]]
        if as_of is None:
            return rows
        indices = np.arange(len(rows))
        while len(indices):
            current = rows[indices]
            indices = indices[(columns.updated_at[current] > as_of) & (columns.first_row[current] != current)]
            rows[indices] = columns.previous_row[rows[indices]]
        return rows

    def _walk_revisions(self, record_id: str) -> Iterator[int]:
        row = self.row_by_id.get(record_id, NO_ROW)
        while row != NO_ROW:
            yield row
            row = self.columns.previous_row.item(row)

    def _append_revision(self, entry: Entry) -> None:
        columns, record = self.columns, entry.record
        previous = self.row_by_id.get(record.id, NO_ROW)
        row = self.row_by_id[record.id] = columns.append_rows()
        self.encoded_records.append(_encode(record))
        self.ids.append(record.id if previous == NO_ROW else self.ids[previous])
        self._index_fields(row, entry)

        columns.previous_row[row] = previous
        columns.first_row[row] = first = row if previous == NO_ROW else columns.first_row[previous]
        columns.latest_row[first] = columns.content_row[row] = columns.canonical_row[row] = row
        columns.previous_turn[row] = columns.next_turn[row] = NO_ROW
        columns.replaced_at[row] = _MAX_TIMESTAMP
        if previous != NO_ROW:
            self._invalidate_row(previous, REPLACED)
            columns.replaced_at[previous] = columns.updated_at[row]
            if self.get_record(previous).content == record.content:
                columns.content_row[row] = columns.content_row[previous]
        self._update_counts(row, 1)
        self._mark_dirty(row)
        if record.session is not None and record.state == "live":
            self.sessions.add_turn(row)
        self._update_links(record.id, entry)

    def _index_fields(self, row: int, entry: Entry) -> None:
        columns, record = self.columns, entry.record
        columns.profile[row], profile_facets = compute_profile(entry)
        columns.facets[row] = facets.compute_facets(record) | profile_facets
        columns.space[row] = facets.SPACE_NAMES.index(record.space)
        columns.scope[row] = self.scopes.encode(record.scope)
        columns.source[row] = self.sources.encode(record.source)
        columns.categories[row] = self.category_sets.encode(tuple(sorted(set(record.categories))))
        columns.importance[row] = record.importance
        columns.created_at[row] = to_microseconds(record.created_at)
        columns.said_at[row] = to_microseconds(record.said_at)
        columns.updated_at[row] = to_microseconds(record.updated_at)
        if record.expires_at is not None and record.state == "live":
            columns.expires_at[row] = expires_at = to_microseconds(record.expires_at) or 1
            self._next_expiry = min(self._next_expiry, expires_at)
        columns.write_order[row] = entry.order
        columns.revision[row] = record.revision
        if record.session is not None:
            # Private turns form a separate session, so that they leave no gap for other callers.
            session_key = (record.scope, record.session, record.source if record.private else None)
            columns.session[row] = self.session_keys.encode(session_key)
        self.tags.add_row(row, dict.fromkeys(facets.compute_tags(record), 1))
        if runs.is_searchable(record) and (terms := _extract_record_terms(record)):
            self.terms.add_row(row, Counter(terms))
            columns.term_count[row] = len(terms)
            columns.first_term_checksum[row] = compute_term_checksum(terms[0])
            columns.traits[row] = compute_traits(record.content)
            columns.term_signature[row] = np.frombuffer(compute_signature(terms), np.uint64)

    def _attach_vectors(self, record: Record, vectors: Vectors) -> None:
        columns = self.columns
        rows = (row for row in self._walk_revisions(record.id) if columns.revision[row] == record.revision)
        row = next(rows, None)
        if row is None or columns.passage_count[content_row := columns.content_row.item(row)]:
            return
        if not self.passages.dimensions and vectors.spans:
            self.passages = Passages(len(vectors.data) // len(vectors.spans))
        if not vectors.data or len(vectors.data) != len(vectors.spans) * self.passages.dimensions:
            return
        self._update_counts(self.row_by_id[record.id], -1)
        columns.first_passage[content_row] = self.passages.add_vectors(content_row, vectors)
        columns.passage_count[content_row] = len(vectors.spans)
        self._update_counts(self.row_by_id[record.id], 1)

    def _erase_record(self, record_id: str) -> None:
        if record_id not in self.row_by_id:
            return
        columns = self.columns
        self._invalidate_row(self.row_by_id[record_id], ERASED)
        for row in self._walk_revisions(record_id):
            self.encoded_records[row], self.ids[row] = b"", ""
            self.passages.erase_vectors(columns.first_passage.item(row), columns.passage_count.item(row))
            columns.facets[row] |= ERASED
            columns.first_term_checksum[row] = columns.traits[row] = 0
            columns.profile[row] = columns.term_signature[row] = 0
            self.erased_count += 1
            self._mark_dirty(row)
        del self.row_by_id[record_id]
        self._update_links(record_id, None)

    def _invalidate_row(self, row: int, facet: int) -> None:
        """Set `facet` on a `row` that ceases to be the latest of its record."""
        columns = self.columns
        self._update_counts(row, -1)
        if columns.session[row] and columns.facets[row] & STATE["live"]:
            self.sessions.remove_turn(row)
        self.duplicates.set_canonical_row(row, row)
        columns.facets[row] |= facet
        self._mark_dirty(row)

    def _update_counts(self, row: int, delta: int) -> None:
        bits = self.columns.facets.item(row)
        self.state_counts[bits & _STATE_MASK] += delta
        is_searchable = bits & STATE["live"] and not bits & RUN_NOTE
        if is_searchable and not self.columns.passage_count.item(self.columns.content_row.item(row)):
            self.unembedded_count += delta

    def _mark_dirty(self, row: int) -> None:
        self.dirty_rows.append(row)
        if len(self.dirty_rows) > 2 * _RETAINED_DIRTY_ROWS:
            del self.dirty_rows[:_RETAINED_DIRTY_ROWS]
            self.dirty_offset += _RETAINED_DIRTY_ROWS

    def _update_links(self, record_id: str, entry: Entry | None) -> None:
        self.links.set_links(record_id, entry.links if entry else [])
        if record_id not in self.links:
            return
        adjacent = self.links.find_adjacent(record_id, None)
        if other_ids := [
            other_id for other_id, link, _ in adjacent if link.relation in (CONTRADICTS, UPDATES)
        ]:
            rows = [self.row_by_id[side] for side in (record_id, *other_ids) if side in self.row_by_id]
            self.columns.has_conflicts[self.columns.first_row[rows]] = True
        self.duplicates.update_record(record_id)


def _extract_record_terms(record: Record) -> list[str]:
    """Include the key, heading and description, which may be the only context: `timezone` for "CET"."""
    terms = extract_terms(record.content)
    field_terms = [] if record.key is None or is_digest(record) else extract_key_terms(record.key)
    if record.metadata:
        field_terms += extract_terms(record.heading)
    if record.description and "description" in record.given:
        field_terms += extract_terms(record.description)
    return terms + sorted(set(field_terms).difference(terms)) if field_terms else terms
