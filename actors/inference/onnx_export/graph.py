"""Builds an int8 ONNX graph from the safetensors of a BERT-family model.

Run as `python -m recalld.actors.inference.onnx_export.graph MODEL_DIRECTORY OUTPUT_DIRECTORY`, so that the
export's memory is released on exit. The graph takes equal-length sequences, so it has no attention mask.
It returns the logits of a classifier, or else the vector of each token.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from recalld.actors.inference.onnx_export.nodes import Array, GraphBuilder, quantize_rows
from recalld.actors.inference.onnx_export.storage import save_model

# Other families' names for BERT's weights.
_BERT_WEIGHT_NAMES = {
    "transformer.layer": "encoder.layer",
    "attention.q_lin": "attention.self.query",
    "attention.k_lin": "attention.self.key",
    "attention.v_lin": "attention.self.value",
    "attention.out_lin": "attention.output.dense",
    "attention.attn.q": "attention.self.query",
    "attention.attn.k": "attention.self.key",
    "attention.attn.v": "attention.self.value",
    "attention.attn.o": "attention.output.dense",
    "attention.LayerNorm": "attention.output.LayerNorm",
    "sa_layer_norm": "attention.output.LayerNorm",
    "output_layer_norm": "output.LayerNorm",
    "ffn.lin1": "intermediate.dense",
    "ffn.lin2": "output.dense",
    "LayerNorm.gamma": "LayerNorm.weight",
    "LayerNorm.beta": "LayerNorm.bias",
}
# Used only to detect outlier channels, which barely depend on the text.
_CALIBRATION_TEXTS: list[str | tuple[str, str]] = [
    ("Which database does billing use?", "We moved billing to PostgreSQL 16 in March, after two outages."),
    ("Nobody is swimming in the lake.", "Three children are swimming while their dog waits on the shore."),
    ("She prefers tea to coffee", "She likes tea better than coffee"),
    (
        "ERR_4012 in auth-v2 (see PR #123)",
        "Oh no, that's awful! Did you tell your sister? I can't believe it.",
    ),
    ("Der Zug nach Köln fährt um 9 Uhr.", "El tren sale mañana. 火车明天早上出发。"),
    "The treaty, signed in 1648 by the delegates of many states, ended thirty years of war in Europe.",
    "remind me to call the dentist",
]
_ACTIVATIONS = {"gelu": "ms.Gelu", "gelu_new": "ms.FastGelu", "relu": "Relu"}


def _compute_position_buckets(positions: int) -> Array:
    """MPNet's 32 buckets for the distance between two tokens: exact up to 8, then logarithmic up to 128."""
    offsets = np.arange(positions)[None, :] - np.arange(positions)[:, None]
    distance = np.abs(offsets)
    log_buckets = 8 + (np.log2(np.maximum(distance, 8) / 8) * 2).astype(np.int32)
    buckets: Array = np.where(distance < 8, distance, np.minimum(log_buckets, 15)) + 16 * (offsets > 0)
    return buckets.astype(np.int32)


class _BertBuilder(GraphBuilder):
    def __init__(self, config: dict[str, Any], weights: dict[str, Array], samples: dict[str, Array]) -> None:
        """`samples` maps linear layers to calibration activations. A layer without any stays float32."""
        super().__init__()
        self.config = config
        self.weights = {self._to_bert_name(name): array for name, array in weights.items()}
        self.samples = samples
        self.layer_inputs: dict[str, str] = {}

    @staticmethod
    def _to_bert_name(name: str) -> str:
        for family in ("bert.", "roberta.", "distilbert.", "electra.", "mpnet."):
            name = name.removeprefix(family)
        for alias, bert_name in _BERT_WEIGHT_NAMES.items():
            name = name.replace(alias, bert_name)
        return name

    def get_weight(self, name: str) -> Array:
        return self.weights[name].astype(np.float32)

    def has_layer(self, layer: str) -> bool:
        return f"{layer}.weight" in self.weights

    def add_linear(self, x: str, layer: str) -> str:
        self.layer_inputs[layer] = x
        if layer not in self.samples:
            return self.add_float_linear(x, layer)
        matrix, bias = self.get_weight(f"{layer}.weight"), self.get_weight(f"{layer}.bias")
        return self.add_int8_linear(x, matrix, bias, self.samples[layer])

    def add_float_linear(self, x: str, layer: str) -> str:
        product = self.add_node("MatMul", x, self.get_weight(f"{layer}.weight").T)
        return self.add_node("Add", product, self.get_weight(f"{layer}.bias"))

    def add_residual_norm(self, x: str, residual: str, layer: str) -> str:
        gain, bias = self.get_weight(f"{layer}.LayerNorm.weight"), self.get_weight(f"{layer}.LayerNorm.bias")
        epsilon = self.config.get("layer_norm_eps", 1e-12)
        x = self.add_node("Add", x, residual)
        return self.add_node("LayerNormalization", x, gain, bias, epsilon=epsilon)

    def add_embeddings(self, length: str) -> str:
        table, scales = quantize_rows(self.get_weight("embeddings.word_embeddings.weight"), 127)
        words = self.add_node("Cast", self.add_node("Gather", table, "input_ids"), to=onnx.TensorProto.FLOAT)
        x = self.add_node("Mul", words, self.add_node("Gather", scales[:, None], "input_ids"))
        if self.has_layer("embeddings.token_type_embeddings"):
            types = self.get_weight("embeddings.token_type_embeddings.weight")
            types = np.resize(types, (2, types.shape[1]))  # a model with one type uses it for both texts
            x = self.add_node("Add", x, self.add_node("Gather", types, "token_type_ids"))
        positions = self.get_weight("embeddings.position_embeddings.weight")
        if self.config["model_type"] in ("camembert", "mpnet", "roberta", "xlm-roberta"):
            positions = positions[self.config.get("pad_token_id", 1) + 1 :]
        x = self.add_residual_norm(x, self.add_node("Slice", positions, [0], length), "embeddings")
        return self.add_linear(x, "embeddings_project") if self.has_layer("embeddings_project") else x

    def add_position_bias(self, length: str) -> str:
        if not self.has_layer("encoder.relative_attention_bias"):
            return ""
        slice_ends = self.add_node("Concat", length, length, axis=0)
        buckets = _compute_position_buckets(self.config["max_position_embeddings"])
        table = self.get_weight("encoder.relative_attention_bias.weight").T[None]
        return self.add_node("Gather", table, self.add_node("Slice", buckets, [0, 0], slice_ends), axis=2)

    def add_encoder_layer(self, x: str, name: str, bias: str, *, first_token_only: bool) -> str:
        keys = self.add_linear(x, f"{name}.attention.self.key")
        values = self.add_linear(x, f"{name}.attention.self.value")
        if first_token_only:
            x = self.add_node("Slice", x, [0], [1], [1])
            bias = bias and self.add_node("Slice", bias, [0], [1], [2])
        queries = self.add_linear(x, f"{name}.attention.self.query")
        heads = self.config.get("num_attention_heads") or self.config["n_heads"]
        context = self.add_node("ms.MultiHeadAttention", queries, keys, values, "", "", bias, num_heads=heads)
        x = self.add_output_sublayer(context, x, f"{name}.attention.output")
        activation = _ACTIVATIONS[self.config.get("hidden_act") or self.config["activation"]]
        intermediate = self.add_node(activation, self.add_linear(x, f"{name}.intermediate.dense"))
        return self.add_output_sublayer(intermediate, x, f"{name}.output")

    def add_output_sublayer(self, x: str, residual: str, name: str) -> str:
        return self.add_residual_norm(residual, self.add_linear(x, f"{name}.dense"), name)

    def add_classifier(self, x: str) -> str:
        if self.has_layer("pre_classifier"):
            hidden, activation, output = "pre_classifier", "Relu", "classifier"
        elif self.has_layer("classifier"):
            hidden, activation, output = "pooler.dense", "Tanh", "classifier"
        else:
            hidden, output = "classifier.dense", "classifier.out_proj"
            activation = "ms.Gelu" if self.config["model_type"] == "electra" else "Tanh"
        x = self.add_float_linear(self.add_node("Squeeze", x, [1]), hidden)
        return self.add_float_linear(self.add_node(activation, x), output)

    def add_model(self) -> str:
        if self.config.get("position_embedding_type", "absolute") != "absolute":
            raise ValueError("only absolute position embeddings can be built")
        is_classifier = self.has_layer("classifier") or self.has_layer("classifier.out_proj")
        length = self.add_node("Shape", "input_ids", start=1)
        x, bias = self.add_embeddings(length), self.add_position_bias(length)
        layer_count = self.config.get("num_hidden_layers") or self.config["n_layers"]
        for index in range(layer_count):
            # A classifier uses only the first token, so the last layer skips the others.
            first_token_only = is_classifier and index == layer_count - 1
            x = self.add_encoder_layer(x, f"encoder.layer.{index}", bias, first_token_only=first_token_only)
        return self.add_classifier(x) if is_classifier else x


def _collect_activations(builder: _BertBuilder, model_directory: Path) -> dict[str, Array]:
    """Return each float32 linear layer's input on the calibration texts, one row per token."""
    builder.add_model()
    outputs = sorted(set(builder.layer_inputs.values()))
    session = onnxruntime.InferenceSession(builder.build_model(outputs).SerializeToString())
    tokenizer = Tokenizer.from_file(model_directory / "tokenizer.json").compile()
    runs = [
        session.run(outputs, {"input_ids": [item.ids], "token_type_ids": [item.type_ids]})
        for item in tokenizer.encode_batch(_CALIBRATION_TEXTS, padding=None)
    ]
    rows = {name: np.concatenate([run[column][0] for run in runs]) for column, name in enumerate(outputs)}
    return {layer: rows[name] for layer, name in builder.layer_inputs.items()}


def _merge_adapter(weights: dict[str, Any], adapter: dict[str, Any]) -> None:
    """Add the product of `NAME.lora_up` and `NAME.lora_down` to `NAME.weight`, and replace other weights."""
    for name, array in adapter.items():
        layer, _, suffix = name.rpartition(".")
        if suffix == "lora_up":
            update = array.astype(np.float32) @ adapter[f"{layer}.lora_down"].astype(np.float32)
            weights[f"{layer}.weight"] = weights[f"{layer}.weight"] + update
        elif suffix != "lora_down":
            weights[name] = array


def export_model(model_directory: Path, output_directory: Path, adapter: Path | None = None) -> None:
    config = json.loads((model_directory / "config.json").read_bytes())
    weights = load_file(model_directory / "model.safetensors")
    if adapter:
        _merge_adapter(weights, load_file(adapter))
    samples = _collect_activations(_BertBuilder(config, weights, {}), model_directory)
    builder = _BertBuilder(config, weights, samples)
    save_model(builder.build_model([builder.add_model()]), output_directory)


if __name__ == "__main__":
    export_model(*map(Path, sys.argv[1:]))
