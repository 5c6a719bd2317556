"""Replaces each attention block of the default embedder's graph with one operator, on the same weights.

Run as `python -m recalld.actors.inference.onnx_export.fusion GRAPH OUTPUT_DIRECTORY HEAD_COUNT`. Like an
exported graph, the result takes equal-length sequences, and has no attention mask.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.utils import Extractor

from recalld.actors.inference.onnx_export.storage import save_model

_BLOCK_OUTPUT = "Reshape_3_output_0"
_PROJECTIONS = ("query", "key", "value")


def fuse_attention(graph: onnx.GraphProto, head_count: int) -> None:
    """Compute each block's output with `QAttention`. The replaced nodes stay in `graph`, unused."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    inputs_by_output = {output: [*node.input] for node in graph.node for output in node.output}

    def concatenate_constants(names: list[str]) -> str:
        array = np.concatenate([numpy_helper.to_array(constants[name]) for name in names], axis=-1)
        graph.initializer.append(numpy_helper.from_array(array, name := f"{names[0]}_fused"))
        return name

    for node in graph.node:
        block = node.output[0].removesuffix(_BLOCK_OUTPUT)
        if block.endswith("/attention/self/"):
            products = [
                inputs_by_output[f"{block}{name}/MatMul_output_0_output_quantized"] for name in _PROJECTIONS
            ]
            (x, *_), weights, (x_zero_point, *_), zero_points = map(list, zip(*products, strict=True))
            biases = [inputs_by_output[f"{block}{name}/Add_output_0"][0] for name in _PROJECTIONS]
            x_scale, *scales = (name.replace("_quantized", "_scale") for name in (x, *weights))
            weight, bias, scale, zero_point = map(
                concatenate_constants, (weights, biases, scales, zero_points)
            )
            inputs = [x, weight, bias, x_scale, scale, "", x_zero_point, zero_point]
            node.CopyFrom(
                helper.make_node(
                    "QAttention", inputs, node.output, domain="com.microsoft", num_heads=head_count
                )
            )


def main(graph_path: str, output_directory: str, head_count: str) -> None:
    model = onnx.load(graph_path)
    fuse_attention(model.graph, int(head_count))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model = Extractor(model).extract_model(["input_ids", "token_type_ids"], [model.graph.output[0].name])
    save_model(model, Path(output_directory))


if __name__ == "__main__":
    main(*sys.argv[1:])
