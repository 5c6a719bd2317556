"""Saves a table in the cache directory, so that startup need not scan the whole store.

The table file is a sequence of frames, each prefixed with its length and a running checksum. Its header has
the checksum of the graph file. A file that fails validation is ignored.
"""

import logging
import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple
from zlib import crc32

import anyio.to_thread
import msgspec
import numpy as np
import Stemmer

from recalld.actors.index.table.hnsw import HnswIndex
from recalld.actors.index.table.serialization import Header, restore_table, serialize_table
from recalld.actors.index.table.table import Table
from recalld.models.messages.store import LogPosition

log = logging.getLogger("recalld")

# Increment the number when a table's layout or contents change. A golden test in test_snapshot.py checks it.
SNAPSHOT_VERSION = (5, Stemmer.version())
_FRAME_PREFIX = struct.Struct("<QI")


class SnapshotState(NamedTuple):
    position: LogPosition
    graph_size: int


class SnapshotStore:
    def __init__(self, directory: Path, indexed_scopes: list[str]) -> None:
        self._table_path, self._graph_path = directory / "index.table", directory / "index.graph"
        # Fixed names, so that `discard` also deletes the temporary files of a process that crashed.
        self._temporary_table = directory / "index.table.new"
        self._temporary_graph = directory / "index.graph.new"
        self._signature = msgspec.msgpack.encode(("recalld index", SNAPSHOT_VERSION, indexed_scopes))
        self._discard_count = 0
        self.saved: SnapshotState | None = None  # of the files on disk

    def discard(self) -> None:
        """Delete the snapshot, and abort a save that is in progress."""
        self._discard_count += 1
        self.saved = None
        for path in (self._table_path, self._graph_path, self._temporary_table, self._temporary_graph):
            with suppress(FileNotFoundError, NotADirectoryError):
                path.unlink()

    def load(self) -> Table | None:
        """Return the saved table, or None if it is missing or invalid. Does blocking I/O."""
        discard_count = self._discard_count
        try:
            with self._table_path.open("rb") as file:
                frames = _read_frames(file)
                if next(frames) != self._signature:
                    raise ValueError("its version or index_scopes differ")
                header = msgspec.msgpack.decode(next(frames), type=Header)
                table = restore_table(header, frames)
            # The table is usable without its graph, which is then rebuilt in the background.
            with suppress(OSError):
                if header.graph_checksum == _compute_crc(self._graph_path):
                    projection = np.frombuffer(header.graph_projection, np.float32)
                    graph = HnswIndex(projection.reshape(header.dimensions + 1, -1))
                    graph.load(self._graph_path)
                    table.passages.graph = graph
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            log.warning("index: ignoring the snapshot and rebuilding the index: %s", error)
            return None
        if discard_count == self._discard_count:
            self.saved = SnapshotState(header.position, table.passages.graph_size)
        return table

    async def save(self, table: Table) -> None:
        """Save `table`. The previous snapshot remains if `table` changes meanwhile, or on an I/O error."""
        try:
            await self._write_files(table)
        except OSError as error:
            log.warning("index: saving the snapshot failed, so the next start will be slower: %s", error)
        finally:
            for path in (self._temporary_table, self._temporary_graph):
                with suppress(OSError):
                    path.unlink()

    async def _write_files(self, table: Table) -> None:
        position, graph = table.position, table.passages.graph
        assert position is not None
        generation, graph_checksum, checksum = (table.change_count, self._discard_count), None, 0
        self._table_path.parent.mkdir(0o700, parents=True, exist_ok=True)
        # Files are created only on the event loop, so that none can appear after `discard`.
        if graph and graph.count and not table.passages.scrub_queue:
            self._temporary_graph.touch(0o600)
            graph.save(self._temporary_graph)
            graph_checksum = await anyio.to_thread.run_sync(_compute_crc, self._temporary_graph)
        if generation != (table.change_count, self._discard_count):
            return
        self._temporary_table.touch(0o600)
        with self._temporary_table.open("wb") as file:
            for frame in chain([self._signature], serialize_table(table, position, graph_checksum)):
                checksum = await anyio.to_thread.run_sync(_write_frame, file, frame, checksum)
                if generation != (table.change_count, self._discard_count):
                    return
        if graph_checksum is None:
            self._graph_path.unlink(missing_ok=True)
        else:
            self._temporary_graph.replace(self._graph_path)
        self._temporary_table.replace(self._table_path)
        self.saved = SnapshotState(position, table.passages.graph_size)


def _compute_crc(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = crc32(block, checksum)
    return checksum


def _write_frame(file: BinaryIO, frame: bytes, checksum: int) -> int:
    checksum = crc32(frame, checksum)
    file.writelines([_FRAME_PREFIX.pack(len(frame), checksum), frame])
    return checksum


def _read_frames(file: BinaryIO) -> Iterator[bytes]:
    """Raises ValueError at a bad checksum or the end of `file`; the caller stops at the "end" frame."""
    file_size, checksum = os.fstat(file.fileno()).st_size, 0
    while len(prefix := file.read(_FRAME_PREFIX.size)) == _FRAME_PREFIX.size:
        length, expected = _FRAME_PREFIX.unpack(prefix)
        frame = file.read(min(length, file_size))
        if (checksum := crc32(frame, checksum)) != expected:
            break
        yield frame
    raise ValueError("it is corrupt or truncated")
