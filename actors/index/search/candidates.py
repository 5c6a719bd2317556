"""Candidate generation: the first-stage retrievers that fill the pool of rows to be scored."""

from itertools import islice

import numpy as np

from recalld.actors.index.query.selection import SMALL_SET_ROWS, RowSet, RowSubset, Selector
from recalld.actors.index.search.bm25 import Bm25Search
from recalld.actors.index.search.vector import VectorSearch
from recalld.actors.index.table.columns import NO_ROW, NO_ROWS, Rows, find_top_k_indices, sort_unique
from recalld.actors.index.table.facets import (
    NOT_CONSTRAINT,
    NOT_STANDING,
    list_scope_prefixes,
    mask_other_values,
)
from recalld.models.messages.search import TimeRange

REPORTING_DELAY_SECONDS = 4 * 86400  # an event is usually recorded within a few days after it happens

_OVERFETCH_ROWS = 48  # the weighted feature sum orders rows differently from either retriever
_TURN_WINDOW_SIZE = 4  # the turn itself, one before and two after
_MAX_SCOPE_SELECTIVITY = 0.9  # a scope with a larger fraction of the rows does not discriminate
_MAX_NAMED_SCOPES = 16


def retrieve_top_rows(subset: RowSubset, bm25: Bm25Search, vectors: VectorSearch | None, limit: int) -> Rows:
    """Return the top rows of `subset` by BM25, then those by cosine. A row can occur in both."""
    rows = bm25.find_top_rows(subset, limit + _OVERFETCH_ROWS)
    return np.concatenate([rows, vectors.find_nearest(subset, limit, _OVERFETCH_ROWS)]) if vectors else rows


def scan_top_rows(rows: Rows, bm25: Bm25Search, vectors: VectorSearch | None, limit: int) -> Rows:
    """Like `retrieve_top_rows`, by exhaustive scoring of the latest SMALL_SET_ROWS of `rows`."""
    rows = rows[-SMALL_SET_ROWS:]
    score_lists = [bm25.idf @ bm25.compute_tf_weights(rows)]
    score_lists += [vectors.compute_cosines(rows, locate_passages=False)[0]] if vectors else []
    return np.concatenate(
        [rows[find_top_k_indices(scores, limit + _OVERFETCH_ROWS)] for scores in score_lists]
    )


def add_adjacent_turns(row_set: RowSet, rows: Rows) -> Rows:
    """Return `rows` and the session turns around them, sorted and unique."""
    rows = sort_unique(rows)
    if not np.count_nonzero(row_set.table.columns.session.take(rows)):
        return rows
    if row_set.count <= _TURN_WINDOW_SIZE * len(rows):
        return row_set.rows  # barely more to score, and a turn can rank high on session features alone
    before, after = row_set.find_adjacent_turns(rows, -1), row_set.find_adjacent_turns(rows, 1)
    rows = sort_unique(np.concatenate([rows, before, after, row_set.find_adjacent_turns(after, 1)]))
    return rows[1:] if rows[0] == NO_ROW else rows


def find_rows_by_date(row_set: RowSet, date_ranges: list[TimeRange]) -> Rows:
    ranges = [(int(start * 1e6), int((end + REPORTING_DELAY_SECONDS) * 1e6)) for start, end in date_ranges]
    return row_set.find_created_within(ranges) if ranges else NO_ROWS


def find_rows_by_scope_name(selector: Selector, row_set: RowSet, query_terms: list[str]) -> Rows:
    table, paths = row_set.table, selector.scope_names.find_scopes(query_terms)
    if paths and row_set.count <= SMALL_SET_ROWS:  # thousands of users may each have a scope of that name
        codes = sort_unique(table.columns.scope[row_set.rows]).tolist()
        paths = sorted(
            {path for code in codes for path in list_scope_prefixes(table.scopes[code])} & {*paths}
        )
    groups = (
        rows[row_set.contains(rows)] for rows in (table.tags.get_rows(f"under {path}") for path in paths)
    )
    selective = (rows for rows in groups if 0 < len(rows) <= _MAX_SCOPE_SELECTIVITY * row_set.count)
    return sort_unique(np.concatenate([NO_ROWS, *islice(selective, _MAX_NAMED_SCOPES)]))


def find_standing_rows(selector: Selector, row_set: RowSet, pinned_limit: int, standing_limit: int) -> Rows:
    """Return the top pinned records and standing rules, by importance and then recency."""
    limits = {mask_other_values("pinned", True): pinned_limit, NOT_STANDING: standing_limit}
    return np.concatenate(
        [
            selector.exclude_facets(row_set, facets).sort_rows(
                ("importance", "said_at"), limit, descending=True
            )
            for facets, limit in limits.items()
        ]
    )


def find_constraint_rows(selector: Selector, row_set: RowSet, vectors: VectorSearch, limit: int) -> Rows:
    """Return the `limit` nearest constraints, which rarely rank high among all rows."""
    constraints = selector.exclude_facets(row_set, NOT_CONSTRAINT)
    return constraints.rows if constraints.count <= limit else vectors.find_nearest(constraints, limit)
