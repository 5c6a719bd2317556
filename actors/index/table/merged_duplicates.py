"""Maps merged duplicates to their canonical record, so that a match on a duplicate's text retrieves it."""

import numpy as np

from recalld.actors.index.table.columns import RowColumns, Rows
from recalld.actors.index.table.facets import STATE
from recalld.actors.index.table.links import LinkIndex
from recalld.models.lineage import walk_merge_chain
from recalld.models.records import MERGED_INTO


class MergedDuplicates:
    """Maintains the `canonical_row` and `has_duplicates` columns."""

    def __init__(self, columns: RowColumns, links: LinkIndex, row_by_id: dict[str, int]) -> None:
        self._columns, self._links, self._row_by_id = columns, links, row_by_id
        self.by_canonical_row: dict[int, list[int]] = {}

    def expand_rows(self, rows: Rows) -> tuple[Rows, list[int]]:
        """Return `rows` followed by their duplicates, and each duplicate's canonical index in `rows`."""
        if not self.by_canonical_row or not len(indices := self._columns.has_duplicates[rows].nonzero()[0]):
            return rows, []
        groups = [self.by_canonical_row[row] for row in rows[indices].tolist()]
        canonical_indices = [i for i, group in zip(indices.tolist(), groups, strict=True) for _ in group]
        return np.concatenate([rows, [row for group in groups for row in group]]), canonical_indices

    def update_record(self, record_id: str) -> None:
        """Recompute the canonical row of `record_id` and of every record transitively merged into it."""
        queue, visited = [record_id], {record_id}
        for current_id in queue:
            if current_id in self._row_by_id:
                self.set_canonical_row(self._row_by_id[current_id], self._find_canonical_row(current_id))
            merged_ids = {source_id for source_id, _ in self._links.find_incoming(current_id, MERGED_INTO)}
            queue += merged_ids - visited
            visited |= merged_ids

    def set_canonical_row(self, row: int, canonical_row: int) -> None:
        columns = self._columns
        if (previous := columns.canonical_row.item(row)) == canonical_row:
            return
        if previous != row:
            self.by_canonical_row[previous].remove(row)
            if not self.by_canonical_row[previous]:
                del self.by_canonical_row[previous]
                columns.has_duplicates[previous] = False
        if canonical_row != row:
            self.by_canonical_row.setdefault(canonical_row, []).append(row)
            columns.has_duplicates[canonical_row] = True
        columns.canonical_row[row] = canonical_row

    def _find_canonical_row(self, record_id: str) -> int:
        *_, last_id = walk_merge_chain(record_id, self._get_merge_target, str)
        is_live = self._columns.facets[self._row_by_id[last_id]] & STATE["live"]
        return self._row_by_id[last_id if is_live else record_id]

    def _get_merge_target(self, record_id: str) -> str | None:
        """A target whose content was rewritten after the merge ends the chain."""
        columns, row = self._columns, self._row_by_id[record_id]
        link = next(iter(self._links.find_outgoing(record_id, MERGED_INTO)), None)
        if not columns.facets[row] & STATE["merged"] or link is None or link.target not in self._row_by_id:
            return None
        content_row = columns.content_row[self._row_by_id[link.target]]
        return link.target if columns.updated_at[content_row] <= columns.updated_at[row] else None
