"""Handlers of the requests that list and count records."""

from itertools import groupby
from posixpath import commonpath

from msgspec.structs import replace

from recalld.actors.index.query.aggregates import CategoryCounts, DayCounts, RevisionChecksum, ScopeCounts
from recalld.actors.index.query.predicate import Predicate
from recalld.actors.index.query.readable import select_readable
from recalld.actors.index.query.relations import find_conflicts
from recalld.actors.index.query.selection import Selector
from recalld.actors.index.table.columns import from_microseconds, to_microseconds
from recalld.actors.index.table.facets import EXPIRED, SPACE_NAMES
from recalld.models import scopes
from recalld.models.access import Access
from recalld.models.descriptions import abbreviate_record
from recalld.models.messages.index import FindIds
from recalld.models.messages.requests import GetChecksum, Info, ListRecords, Timeline, Tree
from recalld.models.results import Day, Page, ScopeInfo, ScopeTree

_SORT_KEYS = {"updated": ("updated_at",), "said": ("said_at", "write_order")}


def list_records(selector: Selector, request: ListRecords) -> Page:
    table, row_set = selector.table, selector.select(request.access, request.where)
    if not request.limit or request.offset >= row_set.count:
        return Page([], row_set.count)
    keys = _SORT_KEYS.get(request.order, ("created_at", "write_order"))
    end, descending = request.offset + request.limit, request.order != "oldest"
    rows = row_set.sort_rows((*keys, "first_row"), end, descending=descending)[request.offset :]
    conflicts = find_conflicts(table, rows, request.access, request.where.all_private)
    records = [
        abbreviate_record(table.get_record(row)) if request.brief else table.get_raw_record(row)
        for row in rows.tolist()
    ]
    return Page(records, row_set.count, [table.ids[row] for row in conflicts])


def find_ids(selector: Selector, message: FindIds) -> list[str] | None:
    table, access = selector.table, Access(read=tuple(message.scopes), owner=True)
    predicate = Predicate.from_filter(table, access, replace(message.where, all_private=True))
    rows = selector.get_row_set(replace(predicate, excluded_facets=predicate.excluded_facets & ~EXPIRED)).rows
    if message.said_before is not None:
        rows = rows[table.columns.said_at[rows] < to_microseconds(message.said_before)]
    return [table.ids[row] for row in rows.tolist()] if len(rows) <= message.limit else None


def describe_scope(selector: Selector, request: Info) -> ScopeInfo:
    row_set, path = selector.select(request.access, request.where), _resolve_scope(request)
    if not row_set.count:
        return ScopeInfo(path)
    created_at = selector.table.columns.created_at[row_set.rows]
    children = row_set.get_aggregate(ScopeCounts).list_children(path)
    return ScopeInfo(
        path,
        row_set.count,
        dict(sorted(row_set.get_aggregate(CategoryCounts).counts.items())),
        from_microseconds(created_at.min()),
        from_microseconds(created_at.max()),
        children[request.offset : request.offset + request.limit],
    )


def build_tree(selector: Selector, request: Tree) -> ScopeTree:
    row_set = selector.select(request.access, request.where)
    aggregate = row_set.get_aggregate(ScopeCounts)

    def build_subtree(path: str, count: int, depth: int) -> ScopeTree:
        children = aggregate.list_children(path)
        included = children[: request.limit if depth else 0]
        subtrees = [build_subtree(child, aggregate.counts[path][child], depth - 1) for child in included]
        return ScopeTree(path, count, subtrees, len(children) - len(included))

    return build_subtree(_resolve_scope(request), row_set.count, request.max_depth)


def build_timeline(selector: Selector, request: Timeline) -> list[Day]:
    counts = selector.select(request.access, request.where).get_aggregate(DayCounts).counts
    return [
        Day(from_microseconds(day).date(), {SPACE_NAMES[space]: counts[day, space] for _, space in keys})
        for day, keys in groupby(sorted(counts), key=lambda key: key[0])
    ]


def compute_checksum(selector: Selector, request: GetChecksum) -> str:
    if not request.access.read:
        return "0-0"
    row_set = select_readable(selector, request.access, request.all_private)
    return f"{row_set.count:x}-{row_set.get_aggregate(RevisionChecksum).value:x}"


def _resolve_scope(request: Info | Tree) -> str:
    """Return the requested scope; with several roots, the lowest common ancestor."""
    scope = request.where.scope or scopes.ROOT
    return commonpath([scopes.join(root, scope) for root in request.access.roots])
