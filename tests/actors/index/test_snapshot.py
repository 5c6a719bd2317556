import hashlib
import resource

import anyio
import numpy as np
import pytest

from recalld.actors.index.replication.snapshot import SNAPSHOT_VERSION, SnapshotStore
from recalld.actors.index.search.vector import VectorSearch
from recalld.actors.index.table import terms, traits
from recalld.actors.index.table.serialization import serialize_table
from recalld.models.records import CONTRADICTS, MERGED_INTO, Link, Record
from tests.actors.index.history import IndexedHistory, at_hour, normalize_vector, quantize_vectors

POINTS = np.random.default_rng(2).normal(size=(4200, 16))


@pytest.fixture
def snapshots(tmp_path):
    return SnapshotStore(tmp_path, ["/"])


@pytest.fixture
def small_index():
    index = IndexedHistory()
    for number in range(20):
        index.write(str(number), f"turn {number}", vector=POINTS[number], session="s")
    index.write("duplicate", state="merged", links=[Link(MERGED_INTO, "3")])
    return index


@pytest.fixture
async def large_index():
    index = IndexedHistory()
    for number, point in enumerate(POINTS):
        index.write(str(number), vector=point)
    await index.build_graph()
    return index


def read_all_files(directory):
    return b"".join(path.read_bytes() for path in directory.iterdir())


async def test_loaded_table_equals_saved_table_and_accepts_changes(small_index, snapshots):
    saved = small_index.table
    await snapshots.save(saved)
    small_index.replica.replace_table(loaded := snapshots.load())
    assert (loaded.position, loaded.model) == (saved.position, saved.model)
    assert loaded.duplicates.by_canonical_row == saved.duplicates.by_canonical_row
    assert [*map(loaded.export_row, range(21))] == [*map(saved.export_row, range(21))]
    small_index.write("19", state="forgotten")
    small_index.write("next", "turn", session="s")
    assert small_index.get_ids(
        small_index.select().find_adjacent_turns(small_index.get_rows("next"), -1)
    ) == ["18"]
    assert loaded.terms.count_postings("turn") == 22


async def test_truncation_and_bit_flips_are_detected(small_index, snapshots, tmp_path):
    await snapshots.save(small_index.table)
    path = tmp_path / "index.table"
    intact = path.read_bytes()
    for offset in [*range(0, len(intact), 97), len(intact) - 1]:
        for corrupted in (
            intact[:offset],
            intact[:offset] + bytes([intact[offset] ^ 0x40]) + intact[offset + 1 :],
        ):
            path.write_bytes(corrupted)
            assert snapshots.load() is None


async def test_snapshot_of_other_index_scopes_is_ignored(small_index, snapshots, tmp_path):
    await snapshots.save(small_index.table)
    assert SnapshotStore(tmp_path, ["/a"]).load() is None


async def test_graph_is_restored_and_a_corrupt_graph_is_ignored(large_index, snapshots, tmp_path):
    await snapshots.save(large_index.table)
    assert snapshots.load().passages.graph_size == len(POINTS) + 1
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
    graph = tmp_path / "index.graph"
    graph.write_bytes(graph.read_bytes()[:-100])
    large_index.replica.replace_table(snapshots.load())
    assert large_index.table.passages.graph_size == 0
    assert large_index.get_ids(
        VectorSearch(large_index.select(), normalize_vector(POINTS[9])).find_nearest(large_index.select(), 1)
    ) == ["9"]


async def test_snapshot_after_erasure_has_no_data_of_erased_record(large_index, snapshots, tmp_path):
    fields = {"categories": ["quill3"], "metadata": {"quill4": 1}, "links": [Link("quill5", "1", "quill6")]}
    names = {"scope": "/quill2", "key": "quill7", "session": "quill8", "source": "quill9"}
    vector = quantize_vectors(POINTS[0] + POINTS[1])
    large_index.write("secret", "quill0", vector=vector, **fields, **names)
    large_index.write("secret", "quill1")
    await large_index.build_graph()
    passages = large_index.table.passages
    (point,) = passages.graph._index.get_items([passages.graph_size - 1])
    traces = [b"quill", b"secret", vector.data, point.tobytes()]
    await snapshots.save(large_index.table)
    assert all(trace in read_all_files(tmp_path) for trace in traces)

    large_index.purge("secret")
    await snapshots.save(large_index.table)
    assert not any(trace in read_all_files(tmp_path) for trace in traces)
    while passages.scrub_queue:
        await large_index.replica.scrub_next_vector()
    await snapshots.save(large_index.table)
    assert not any(trace in read_all_files(tmp_path) for trace in traces)
    assert snapshots.load().passages.graph_size == passages.graph_size


@pytest.mark.parametrize("file", ["index.graph.new", "index.table.new"])
async def test_discard_aborts_save_in_progress(large_index, snapshots, tmp_path, file):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(snapshots.save, large_index.table)
        while not (tmp_path / file).exists():
            await anyio.lowlevel.checkpoint()
        snapshots.discard()
        assert not any(tmp_path.iterdir())
    assert not any(tmp_path.iterdir())


async def test_write_during_save_preserves_previous_snapshot(small_index, snapshots, tmp_path):
    await snapshots.save(small_index.table)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(snapshots.save, small_index.table)
        while not (tmp_path / "index.table.new").exists():
            await anyio.lowlevel.checkpoint()
        small_index.write("more")
    assert len(snapshots.load().row_by_id) == 21


@pytest.mark.parametrize("graph", [False, True])
async def test_full_disk_preserves_previous_snapshot(small_index, large_index, snapshots, tmp_path, graph):
    await snapshots.save(small_index.table)
    if not graph:
        large_index.table.passages.graph = None
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
    try:
        await snapshots.save(large_index.table)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["index.table"]
    assert len(snapshots.load().row_by_id) == 21


GOLDEN_TEXTS = [
    "Oda: We finally painted the fences last Monday, didn't we?",
    "PR #123 (auth-v2) fixes ERR_4012 in src/app.py; see parseHTTPResponse and 9f86d081884c7d659a2f",
    "The IT desk paid $1,500,000 for Wi-Fi in 2023: call 555-867-5309 or pim@example.org twice",
    "Café Łódź, die Straße, книги, الكِتَاب, किताब, 小林喝豆浆, コーヒー, 서울에서, กาแฟ",
]


def test_table_format_changes_only_with_snapshot_version():
    index = IndexedHistory()
    for number, text in enumerate(GOLDEN_TEXTS):
        index.write(str(number), text, vector=[1, number], scope="/a/b", session="s", source="pim")
    fields = {"categories": ["x"], "metadata": {"heading": "Zone", "n": 1.0}, "inferred": {"kind": "rule"}}
    index.write("keyed", "CET", key="timeZone_7", kind="preference", private=True, pinned=True, **fields)
    index.write(
        "described", kind="task", description="Varnish", given=["description"], expires_at=at_hour(99)
    )
    index.write("1", state="merged", links=[Link(MERGED_INTO, "0")])
    index.write("2", "rewritten", vector=quantize_vectors([1, 0], [0, 1]), links=[Link(CONTRADICTS, "0")])
    index.write("erased", vector=[1, 1], scope="/c")
    index.purge("erased")

    table = index.table
    column_sets = (table.columns, table.passages.columns)
    dtypes = [(name, getattr(columns, name).dtype.name) for columns in column_sets for name in columns.names]
    word_lists = [sorted(words) for words in (terms._STOP_WORDS, traits._TIME_WORDS, traits._NUMBER_WORDS)]
    schema = repr((dtypes, word_lists, Record.__struct_encode_fields__)).encode()
    digest = hashlib.sha256(b"".join([schema, *serialize_table(table, table.position, None)])).hexdigest()
    assert (SNAPSHOT_VERSION[0], digest[:16]) == (5, "e484b16ac2df159f"), (
        "the table's layout or contents changed: increment SNAPSHOT_VERSION, then update both expected values"
    )
