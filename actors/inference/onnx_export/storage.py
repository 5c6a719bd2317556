"""Saves a graph in the cache directory."""

import tempfile
from pathlib import Path

import onnx

from recalld.models.atomic_file import fsync_path


def save_model(model: onnx.ModelProto, output_directory: Path) -> None:
    """Create `output_directory` atomically, with `model` as its graph.onnx."""
    output_directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output_directory.parent) as temporary_directory:
        staging = Path(temporary_directory, "staging")
        staging.mkdir()
        # External weights are memory-mapped, so only the embeddings in use are resident.
        onnx.save(model, staging / "graph.onnx", save_as_external_data=True, location="graph.weights")
        for path in staging.iterdir():
            fsync_path(path)
        staging.rename(output_directory)
