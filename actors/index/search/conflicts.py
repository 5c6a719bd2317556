"""Adds the newer side of each stored conflict or update to a search, so that the older never comes alone."""

from collections import defaultdict

import numpy as np

from recalld.actors.index.query.selection import RowSet
from recalld.actors.index.table.columns import Rows, sort_unique
from recalld.actors.index.table.table import Table
from recalld.models.records import CONTRADICTS, DISTINCT_FROM, UPDATES

type Successors = defaultdict[int, dict[int, float]]  # older row -> newer row -> probability


def expand_linked_successors(row_set: RowSet, rows: Rows) -> tuple[Rows, Successors]:
    """Return `rows` with the transitive closure of their linked successors in `row_set`, and those links."""
    table, successors = row_set.table, defaultdict[int, dict[int, float]](dict)
    queue = rows[table.columns.has_conflicts[table.columns.first_row[rows]]].tolist()
    visited, initial_count = set(queue), len(queue)
    for row in queue:
        for other in row_set.find_rows_by_id(_find_linked_ids(table, row)):
            if table.get_recency_key(other) > table.get_recency_key(row):
                successors[row][other] = 1.0
                if other not in visited:
                    visited.add(other)
                    queue.append(other)
    if added_rows := queue[initial_count:]:
        rows = sort_unique(np.concatenate([rows, added_rows]))
    return rows, successors


def _find_linked_ids(table: Table, row: int) -> list[str]:
    """Return the ids of the records that contradict or update `row`, in either direction."""
    adjacent = [(id, link.relation) for id, link, _ in table.links.find_adjacent(table.ids[row], None)]
    return [
        id
        for id, relation in adjacent
        if relation == CONTRADICTS or (relation == UPDATES and (id, DISTINCT_FROM) not in adjacent)
    ]


def compute_closure(rows: list[int], successors: Successors) -> list[int]:
    """Return `rows` and every row reachable from them through `successors`."""
    closure = dict.fromkeys(rows)
    queue = [*filter(successors.get, closure)]
    for row in queue:
        queue += (unvisited := [newer for newer in successors.get(row, ()) if newer not in closure])
        closure.update(dict.fromkeys(unvisited))
    return [*closure]
