"""Row sets: the rows that match a read's filter and access rights.

Computing a row set takes time proportional to its size. Row sets are kept in LRU caches, and refreshed before
each use by re-evaluating only the table's dirty rows.
"""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from functools import cached_property, reduce
from typing import Protocol, cast

import numpy as np
from msgspec.structs import replace

from recalld.actors.index.query.predicate import Predicate
from recalld.actors.index.search.scope_names import ScopeNameIndex
from recalld.actors.index.table.columns import NO_ROW, NO_ROWS, Mask, Rows, sort_top_k, sort_unique
from recalld.actors.index.table.table import Table
from recalld.models import scopes
from recalld.models.access import Access
from recalld.models.errors import InvalidRequest
from recalld.models.filters import Filter

SMALL_SET_ROWS = 2048  # up to this size, scanning a whole row set is cheap
_SMALL_CACHE_SIZE, _LARGE_CACHE_SIZE = 8, 32
_SAMPLE_SIZE = 64
_SCAN_BLOCK_ROWS = 16384


class Aggregate(Protocol):
    def update(self, rows: Rows, delta: int) -> None: ...


class RowSubset(Protocol):
    """The part of `RowSet` that retrieval needs. `count` is an upper bound."""

    count: int

    @property
    def rows(self) -> Rows: ...

    def contains(self, rows: Rows) -> Mask: ...


class RowSet:
    def __init__(self, table: Table, predicate: Predicate, rows: Rows) -> None:
        self.table, self.predicate = table, predicate
        self.count = len(rows)
        self._rows: Rows | None = rows
        self._sorted: dict[tuple[tuple[str, ...], bool], Rows] = {}
        self._aggregates: dict[object, Aggregate] = {}
        self._capacity = table.columns.capacity
        self._dirty_cursor = table.dirty_offset + len(table.dirty_rows)
        self._sample: Rows | None = None
        self._changes_since_sample = 0

    @cached_property
    def _bitmap(self) -> Mask:
        """Has one extra element, so that the index NO_ROW (-1) reads False."""
        bitmap = np.zeros(self._capacity + 1, np.bool_)
        bitmap[self.rows] = True
        return bitmap

    @property
    def rows(self) -> Rows:
        """In ascending order."""
        if self._rows is None:
            self._rows = self._bitmap[: self.table.columns.count].nonzero()[0]
        return self._rows

    def contains(self, rows: Rows) -> Mask:
        return self._bitmap.take(rows)

    def find_rows_by_id(self, ids: Iterable[str]) -> list[int]:
        """Return the rows of the records `ids` that are in this set."""
        row_by_id = self.table.row_by_id
        rows = [row_by_id[id] for id in ids if id in row_by_id]
        if self.predicate.as_of is not None:
            rows = self.table.find_revisions(np.array(rows, np.intp), self.predicate.as_of).tolist()
        return [*filter(self._bitmap.item, rows)]

    def sort_rows(self, keys: tuple[str, ...], limit: int, *, descending: bool) -> Rows:
        """Return the first `limit` rows by the columns `keys`. A large `limit` implies paging: sort all."""
        if len(rows := self._sorted.get((keys, descending), NO_ROWS)) < min(limit, self.count):
            columns = [getattr(self.table.columns, name) for name in keys]
            k = limit if limit <= SMALL_SET_ROWS else self.count
            rows = self._sorted[keys, descending] = sort_top_k(self.rows, columns, k, descending=descending)
        return rows[:limit]

    def sample_rows(self) -> Rows:
        """Return an evenly spaced sample, which is redrawn when 1% of the rows have changed."""
        if self._sample is None or self._changes_since_sample * 100 > self.count:
            self._sample = self.rows[:: max(self.count // _SAMPLE_SIZE, 1)].copy()
            self._changes_since_sample = 0
        return self._sample[self.contains(self._sample)]

    def find_created_within(self, ranges: list[tuple[int, int]]) -> Rows:
        """Return at least the last SMALL_SET_ROWS of the rows created within `ranges` (microseconds)."""

        def match_ranges(values: Rows) -> Mask:
            return reduce(np.logical_or, ((values >= start) & (values < end) for start, end in ranges))

        created_at = self.table.columns.created_at[: self.table.columns.count]
        if self.count <= SMALL_SET_ROWS:
            return self.rows[match_ranges(created_at[self.rows])]
        matches = NO_ROWS
        for start in reversed(range(0, len(created_at), _SCAN_BLOCK_ROWS)):
            rows = match_ranges(created_at[start : start + _SCAN_BLOCK_ROWS]).nonzero()[0] + start
            matches = np.concatenate([rows[self.contains(rows)], matches])
            if len(matches) >= SMALL_SET_ROWS:
                break
        return matches

    def find_adjacent_turns(self, rows: Rows, direction: int) -> Rows:
        """Map `rows` to their previous (-1) or next (1) turn in this set, or NO_ROW. NO_ROW propagates."""
        table, as_of = self.table, self.predicate.as_of
        column = table.columns.previous_turn if direction < 0 else table.columns.next_turn
        turns: Rows = column[rows if as_of is None else table.find_revisions(rows)]
        if as_of is not None:
            turns = np.where(turns == NO_ROW, NO_ROW, table.find_revisions(turns, as_of))
        return np.where(self.contains(turns) & (rows != NO_ROW), turns, NO_ROW)

    def resolve_duplicates(self, rows: Rows) -> Rows:
        """Replace each merged duplicate in `rows` that is not in this set with its canonical row."""
        if not self.table.duplicates.by_canonical_row:
            return rows
        return np.where(self.contains(rows), rows, self.table.columns.canonical_row[rows])

    def get_aggregate[T: Aggregate](self, factory: Callable[[Table], T]) -> T:
        """Compute the aggregate on first use; `refresh` maintains it afterwards."""
        if factory not in self._aggregates:
            self._aggregates[factory] = factory(self.table)
            self._aggregates[factory].update(self.rows, 1)
        return cast(T, self._aggregates[factory])

    def refresh(self) -> bool:
        """Apply the table's changes since the last refresh. Return False if the set must be recomputed."""
        table = self.table
        start = self._dirty_cursor - table.dirty_offset
        if start < 0 or self._capacity != table.columns.capacity:
            return False
        if start == len(table.dirty_rows):
            return True
        self._dirty_cursor = table.dirty_offset + len(table.dirty_rows)
        dirty: Rows = np.array(table.dirty_rows[start:])
        if self.predicate.as_of is not None:
            dirty = np.concatenate([dirty, table.find_revisions(dirty, self.predicate.as_of)])
        dirty = sort_unique(dirty)
        for rows, delta in ((dirty[self.contains(dirty)], -1), (self.predicate.filter_rows(table, dirty), 1)):
            if len(rows):
                self._bitmap[rows] = delta > 0
                self.count += delta * len(rows)
                for aggregate in self._aggregates.values():
                    aggregate.update(rows, delta)
                self._rows, self._sorted = None, {}
                self._changes_since_sample += len(rows)
        return True


class Selector:
    """The entry point of every read of `table`. It caches row sets by predicate."""

    def __init__(self, table: Table, indexed_scopes: list[str]) -> None:
        self.table = table
        self.scope_names = ScopeNameIndex(table.scopes)
        self._indexed_scopes = indexed_scopes
        # Two caches, so that reads of thousands of small scopes do not evict sets that are costly to compute.
        self._small_cache: OrderedDict[Predicate, RowSet] = OrderedDict()
        self._large_cache: OrderedDict[Predicate, RowSet] = OrderedDict()

    def select(self, access: Access, where: Filter, *, excluded_facets: int = 0) -> RowSet:
        """Return the rows that `access` may read, that match `where` and have none of `excluded_facets`.

        Raises:
            Forbidden: `access` may not read `where.scope`.
            InvalidRequest: `where.scope` is not fully indexed by this daemon.
        """
        self.table.expire_rows(time.time_ns() // 1000)
        if self._indexed_scopes != [scopes.ROOT]:
            for scope in access.get_readable_scopes(where.scope):
                if not scopes.any_covers(self._indexed_scopes, scope):
                    # The error must not disclose scopes that the caller cannot read.
                    readable = scopes.intersect(self._indexed_scopes, list(access.read))
                    raise InvalidRequest(
                        f"this daemon does not index all of {scope}; "
                        f"the index_scopes that this caller may read are: {', '.join(readable) or 'none'}"
                    )
        return self.get_row_set(Predicate.from_filter(self.table, access, where, excluded_facets))

    def exclude_facets(self, row_set: RowSet, facets: int) -> RowSet:
        predicate = replace(row_set.predicate, excluded_facets=row_set.predicate.excluded_facets | facets)
        if row_set.count > SMALL_SET_ROWS:
            return self.get_row_set(predicate)
        rows = row_set.rows
        return RowSet(self.table, predicate, rows[self.table.columns.facets.take(rows) & facets == 0])

    def get_row_set(self, predicate: Predicate) -> RowSet:
        cache = self._small_cache if predicate in self._small_cache else self._large_cache
        row_set = cache.pop(predicate, None)
        if row_set is None or not row_set.refresh():
            rows, scanned_count = predicate.find_rows(self.table)
            row_set = RowSet(self.table, predicate, rows)
            cache = self._small_cache if scanned_count <= SMALL_SET_ROWS else self._large_cache
        cache[predicate] = row_set
        if len(cache) > (_SMALL_CACHE_SIZE if cache is self._small_cache else _LARGE_CACHE_SIZE):
            cache.popitem(last=False)
        return row_set
