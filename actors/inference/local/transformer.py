"""A tokenizer and an ONNX session. Thread-safe; each call runs on the calling thread."""

import copy
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from zlib import crc32

import numpy as np
import onnxruntime
import tokenizers

from recalld.actors.inference.errors import ModelError
from recalld.actors.inference.local.hub import ModelFiles
from recalld.actors.inference.vectors import FloatArray

GRAPH_VERSION = 3  # increment when the output of onnx_export changes
_EXPORT_PACKAGE = "recalld.actors.inference.onnx_export"
_FUSABLE_FINGERPRINT = "5b164f3b25c2b7a5"  # of the default embedder, whose node names fusion.py relies on


class Transformer:
    def __init__(self, files: ModelFiles, cache_directory: Path, adapter: Path | None = None) -> None:
        """`adapter` is a safetensors file of LoRA factors and replaced weights."""
        self.config = files.read_json("config.json")
        # RoBERTa's 514 positions include two that no token uses.
        self.max_tokens: int = min(self.config.get("max_position_embeddings", 512), 512)
        tokenizers.set_max_threads(1)
        tokenizer = tokenizers.Tokenizer.from_file(files.directory / "tokenizer.json")
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()
        self._graph_path, self._session = _open_graph(files, cache_directory, adapter)
        self._input_names = [item.name for item in self._session.get_inputs()]
        self._output_names = [self._session.get_outputs()[0].name]

    def with_threads(self, thread_count: int) -> Transformer:
        """Return a copy that uses `thread_count` intra-op threads. Its results are identical."""
        clone = copy.copy(self)
        clone._session = _open_session(self._graph_path, thread_count)
        return clone

    def encode(self, text: str | tuple[str, str], max_tokens: int | None = None) -> tokenizers.Encoding:
        """Tokenize, truncating the longer text of a pair first. "[SEP]" in `text` is literal text."""
        truncation = tokenizers.Truncation(max_tokens) if max_tokens else None
        return self._tokenizer.encode(text, encode_special_tokens=True, truncation=truncation)

    def find_unknown_token_id(self) -> int | None:
        """Return the token for a character outside the vocabulary; None if such a one is spelt in bytes."""
        ids = self._tokenizer.encode("\N{LINEAR B SYLLABLE B008 A}", add_special_tokens=False).ids
        return ids[-1] if 0 < len(ids) <= 2 else None  # SentencePiece adds a word boundary token

    def count_tokens(self, text: str) -> int:
        return len(self._tokenizer.encode(text, encode_special_tokens=True, add_special_tokens=False))

    def run(self, batch: Sequence[tokenizers.Encoding]) -> FloatArray:
        """Return the graph's output. All encodings must have the same length, which avoids padding."""
        ids = np.array([item.ids for item in batch], dtype=np.int64)
        feed = {
            "input_ids": ids,
            "token_type_ids": np.array([item.type_ids for item in batch], dtype=np.int64),
            "attention_mask": np.ones(ids.shape, dtype=np.int64),
        }
        inputs = {name: feed[name] for name in self._input_names}
        output: FloatArray = self._session.run(self._output_names, inputs)[0]
        return output


def _open_session(graph_path: Path, thread_count: int = 1) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.add_session_config_entry("session.force_spinning_stop", "1")  # stop spin-waiting after a run
    options.enable_mem_pattern = False  # it caches an allocation plan per input shape
    options.enable_cpu_mem_arena = False  # it retains the peak allocation
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(
        graph_path,
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=["SkipLayerNormFusion"],  # that kernel is slower than the two it replaces
    )


def _open_graph(
    files: ModelFiles, cache_directory: Path, adapter: Path | None
) -> tuple[Path, onnxruntime.InferenceSession]:
    """Open the model's own graph, or one that a child process builds in `cache_directory` on first use."""
    name = files.compute_fingerprint() + (f"-{crc32(adapter.read_bytes()):08x}" if adapter else "")
    output_directory = cache_directory / f"{name}.v{GRAPH_VERSION}"
    arguments: list[object]
    if name == _FUSABLE_FINGERPRINT:
        head_count = files.read_json("config.json")["num_attention_heads"]
        arguments = [f"{_EXPORT_PACKAGE}.fusion", files.weights, output_directory, head_count]
    elif files.weights.suffix == ".onnx":
        return files.weights, _open_session(files.weights)
    else:
        arguments = [f"{_EXPORT_PACKAGE}.graph", files.directory, output_directory, *filter(None, [adapter])]
    graph_path = output_directory / "graph.onnx"
    if output_directory.exists():
        try:
            return graph_path, _open_session(graph_path)
        except Exception:  # corrupt graph; onnxruntime's errors have no common base
            shutil.rmtree(output_directory, ignore_errors=True)
    command = [sys.executable, "-P", "-m", *map(str, arguments)]
    child = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if not output_directory.exists():  # the child also fails if another process exported first
        cause = child.stderr.strip().rpartition("\n")[2] or f"exit status {child.returncode}"
        raise ModelError(f"cannot build a graph from {files.weights}: {cause}")
    return graph_path, _open_session(graph_path)
