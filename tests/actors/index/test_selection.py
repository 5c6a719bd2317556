"""Model-based tests: after any history, the index's listings and counts equal the reference model's."""

import asyncio
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recalld.actors.index.query import listings, selection
from recalld.actors.index.replication.snapshot import SnapshotStore
from recalld.actors.index.table.facets import STATE
from recalld.models import scopes
from recalld.models.access import FULL_ACCESS, Access
from recalld.models.errors import Forbidden, InvalidRequest
from recalld.models.filters import Filter
from recalld.models.messages.requests import Info, ListRecords, Timeline, Tree
from recalld.models.results import Page, ScopeTree
from tests.actors.index.history import IndexedHistory, at_hour

PATHS = st.sampled_from(["/", "/a", "/a/b", "/a/b/c", "/ab", "/z"])
KINDS = st.sampled_from(["fact", "preference", "task", "context"])
STATUSES = st.sampled_from(["provisional", "current", "outdated"])
STATES = st.sampled_from(["live", "live", "forgotten", "merged", "superseded", "archived", "set_aside"])
NAMES = st.sampled_from(["x", "y"])
OPTIONAL_NAMES = st.none() | NAMES
TIMES = st.integers(0, 40).map(at_hour)
VALUES = st.sampled_from(
    [1, 1.0, True, "1", None, [1], [True], {"a": 1, "b": 2}, {"b": 2.0, "a": 1}, 2**63, 1e300]
)
METADATA = st.dictionaries(NAMES, VALUES, max_size=2)
FIELDS = {
    "content": st.sampled_from(["tea", "oolong tea", "jam"]),
    "scope": PATHS,
    "kind": KINDS,
    "status": STATUSES,
    "state": STATES,
    "categories": st.lists(NAMES, unique=True),
    "metadata": METADATA,
    "created_at": TIMES,
    "inferred": st.dictionaries(NAMES, NAMES),
    **dict.fromkeys(["key", "session", "source", "doubt"], OPTIONAL_NAMES),
    **dict.fromkeys(["private", "verified", "pinned", "done"], st.booleans()),
}
CONDITIONS = {
    "scope": PATHS,
    "kind": st.lists(KINDS, max_size=3),
    "status": st.lists(STATUSES, max_size=2),
    "state": st.lists(STATES, max_size=4),
    "categories": st.lists(NAMES, max_size=2),
    "metadata": METADATA,
    "since": st.integers(0, 20).map(at_hour),
    "until": st.integers(20, 40).map(at_hour),
    "as_of": TIMES,
    **dict.fromkeys(["key", "session", "written_by", "inferred"], NAMES),
    **dict.fromkeys(["subscopes", "verified", "challenged", "pinned", "done", "all_private"], st.booleans()),
    "turn": st.booleans(),
}


def draw_fields(choices, max_size):
    names = st.lists(st.sampled_from(sorted(choices)), max_size=max_size, unique=True)
    return names.flatmap(lambda names: st.fixed_dictionaries({name: choices[name] for name in names}))


IDS = st.sampled_from("abcdef")
WRITE = st.tuples(st.just("write"), IDS, draw_fields(FIELDS, 6))
STEPS = st.one_of(
    WRITE, WRITE, st.tuples(st.sampled_from(["purge", "compact", "reload", "replay"]), IDS, st.none())
)
ACCESS = st.builds(
    Access,
    read=st.just(("/",)) | st.lists(PATHS, min_size=1, max_size=3).map(scopes.remove_nested).map(tuple),
    source=OPTIONAL_NAMES,
    owner=st.booleans(),
)
FILTERS = st.tuples(draw_fields(CONDITIONS, 2), st.none() | TIMES).map(
    lambda drawn: Filter(**{"as_of": drawn[1], **drawn[0]})
)


def list_page(index, **request):
    page = listings.list_records(index.selector, ListRecords(**{"access": FULL_ACCESS, **request}))
    return msgspec.msgpack.decode(msgspec.msgpack.encode(page), type=Page)


def apply_step(index, step, id, fields):
    if step == "write":
        index.write(id, **fields)
    elif step == "purge":
        index.purge(id)
    elif step == "compact":
        asyncio.run(index.replica.compact_table())
    elif step == "replay":
        for change in index.log:
            index.replica.apply_change(change)
    else:
        with TemporaryDirectory() as directory:
            snapshots = SnapshotStore(Path(directory), ["/"])
            asyncio.run(snapshots.save(index.table))
            index.replica.replace_table(snapshots.load())


def assert_matches_model(index, access, where):
    try:
        entries = index.select_entries(access, where)
    except Forbidden:
        with pytest.raises(Forbidden):
            list_page(index, access=access, where=where)
        return
    entries.sort(key=lambda entry: (entry.record.created_at, entry.order), reverse=True)
    records = [entry.record for entry in entries]
    assert list_page(index, access=access, where=where) == Page(records[:200], len(records))

    info = listings.describe_scope(index.selector, Info(access=access, where=where))
    assert info.record_count == len(records)
    assert info.categories == Counter(name for record in records for name in record.categories)
    assert info.oldest_record == min((record.created_at for record in records), default=None)

    def build_expected_tree(path):
        inside = [record.scope for record in records if scopes.covers(path, record.scope)]
        depth = len(scopes.split_segments(path)) + 1
        children = {"/" + "/".join(scopes.split_segments(scope)[:depth]) for scope in inside} - {path}
        return ScopeTree(path, len(inside), [build_expected_tree(child) for child in sorted(children)])

    tree = listings.build_tree(index.selector, Tree(access=access, where=where))
    assert tree == build_expected_tree(where.scope or "/")
    assert info.child_scopes == [child.path for child in tree.children]

    days = listings.build_timeline(index.selector, Timeline(access=access, where=where))
    actual_counts = {(day.day, space): count for day in days for space, count in day.spaces.items()}
    assert actual_counts == Counter((record.created_at.date(), record.space) for record in records)


@pytest.mark.parametrize("small_set_rows", [-1, selection.SMALL_SET_ROWS], ids=["large", "small"])
@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(STEPS, min_size=10, max_size=40), st.lists(st.tuples(ACCESS, FILTERS), min_size=3, max_size=6)
)
def test_reads_match_reference_model_after_every_change(small_set_rows, steps, reads):
    index = IndexedHistory()
    with patch.object(selection, "SMALL_SET_ROWS", small_set_rows):
        for step in steps:
            apply_step(index, *step)
            for access, where in reads:
                assert_matches_model(index, access, where)
            states = Counter(STATE[entries[-1].record.state] for entries in index.revisions.values())
            assert +index.table.state_counts == states
            assert index.table.unembedded_count == states[STATE["live"]]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(VALUES, VALUES)
def test_metadata_filter_uses_json_equality(stored, queried):
    index = IndexedHistory()
    index.write("a", metadata={"x": stored})
    assert_matches_model(index, FULL_ACCESS, Filter(metadata={"x": queried}))


@pytest.mark.parametrize("order", ["newest", "oldest", "updated", "said"])
@pytest.mark.parametrize("dates", [1, 7, 1000])
def test_pagination_returns_every_record_in_order(order, dates, monkeypatch):
    monkeypatch.setattr(selection, "SMALL_SET_ROWS", 300)
    index = IndexedHistory()
    for number in range(1000):
        index.write(f"{number:04}", created_at=at_hour(number * 389 % dates))
    list_page(index, order=order, limit=90, offset=500)  # fills the sort cache, which writes must invalidate
    for number in range(0, 1000, 7):
        index.write(f"{number:04}", done=True)
    records = [entries[-1].record for entries in index.revisions.values()]
    field = f"{order}_at" if order in ("updated", "said") else "created_at"
    records.sort(key=lambda record: (getattr(record, field), record.id), reverse=order != "oldest")
    pages = [list_page(index, order=order, limit=90, offset=offset) for offset in range(0, 1100, 90)]
    assert [record for page in pages for record in page.records] == records
    assert {page.total for page in pages} == {1000}


def test_large_row_set_is_recomputed_after_dirty_rows_are_trimmed():
    index = IndexedHistory()
    for written in (3000, 3001, 3100, 13_000):
        for number in range(len(index.log), written):
            index.write(str(number), scope=f"/s/{number % 3}")
        index.write("0", state="forgotten")
        assert_matches_model(index, FULL_ACCESS, Filter(scope="/s"))


def test_tree_counts_omitted_children():
    index = IndexedHistory()
    for scope in ("/a/x", "/a/y", "/b", "/c"):
        index.write(scope, scope=scope)
    tree = listings.build_tree(index.selector, Tree(access=FULL_ACCESS, max_depth=1, limit=2))
    assert tree == ScopeTree("/", 4, [ScopeTree("/a", 2, [], 2), ScopeTree("/b", 1)], 1)


def test_info_of_multiple_roots_uses_their_common_ancestor():
    index = IndexedHistory()
    for scope in ("/firm/a", "/firm/b", "/firm/c"):
        index.write(scope, scope=scope)
    parts = ("/firm/a", "/firm/b")
    info = listings.describe_scope(index.selector, Info(access=Access(roots=parts, read=parts)))
    assert (info.path, info.record_count, info.child_scopes) == ("/firm", 2, list(parts))


def test_brief_listing_returns_descriptions():
    index = IndexedHistory()
    index.write("a", "A very long story", description="A story")
    assert list_page(index, brief=True).records[0].content == "A story"


@pytest.mark.parametrize("hiding_fields", [{"scope": "/secret"}, {"private": True}, {"state": "forgotten"}])
def test_as_of_excludes_record_whose_latest_revision_is_unreadable(hiding_fields):
    index, reader = IndexedHistory(), Access(read=("/team",))
    index.write("a", scope="/team", source="pim")
    assert index.select(reader, as_of=at_hour(0)).count == 1
    index.write("a", **hiding_fields)
    assert index.select(reader, as_of=at_hour(0)).count == 0


def test_partial_index_rejects_reads_outside_index_scopes():
    index = IndexedHistory(["/a", "/b"])
    for id, scope in (("in", "/a/x"), ("out", "/c"), ("leaves", "/a"), ("arrives", "/c")):
        index.write(id, scope=scope)
    index.write("leaves", scope="/c")
    index.write("arrives", scope="/a")
    index.replica.apply_change(index.log[2])  # redelivered, as with delayed vectors
    assert "out" not in index.table.row_by_id
    assert index.get_ids(index.select(scope="/a").rows) == ["in", "arrives"]
    with pytest.raises(InvalidRequest, match="/a, /b"):
        index.select()
    with pytest.raises(InvalidRequest) as error:
        index.select(Access(read=("/a", "/c")))
    assert "/b" not in str(error.value)
