"""Trains the update classifier: a LoRA adapter and a new head on the default entailment model."""

import argparse
import json
import random
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, Truncation
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from recalld.actors.inference.local.hub import resolve_model_files
from recalld.actors.inference.local.update_model import ADAPTER_PATH
from training.datasets import Pair, Store, read_pairs, read_split, read_update_cases
from training.inference import embed_texts

BASE_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"

LORA_RANK = 8
LORA_SCALE = 2.0
LEARNING_RATE = 6e-4
BATCH_SIZE = 16
MAX_TOKENS = 96
NEGATIVES_PER_MEMORY = 3
NEGATIVES_PER_POSITIVE = 3.5
CONTRAST_REPEATS, REPLAYED_PAIRS = 3, 800
_LINEAR_LAYERS = (
    "attention.self.query",
    "attention.self.key",
    "attention.self.value",
    "attention.output.dense",
    "intermediate.dense",
    "output.dense",
)


def get_base_file(name: str) -> Path:
    return resolve_model_files(BASE_MODEL).weights.with_name(name)


class AdaptedEncoder(nn.Module):
    """The frozen RoBERTa-style base model, with a low-rank update to each linear layer."""

    def __init__(self) -> None:
        super().__init__()
        self.config = json.loads(get_base_file("config.json").read_bytes())
        self.base = load_file(get_base_file("model.safetensors"))
        self.layer_names = [
            f"roberta.encoder.layer.{depth}.{name}"
            for depth in range(self.config["num_hidden_layers"])
            for name in _LINEAR_LAYERS
        ] + ["classifier.dense"]
        shapes = [self.base[f"{name}.weight"].shape for name in self.layer_names]
        self.down = nn.ParameterList(torch.randn(LORA_RANK, inputs) / inputs**0.5 for _, inputs in shapes)
        self.up = nn.ParameterList(torch.zeros(outputs, LORA_RANK) for outputs, _ in shapes)
        # The head starts as the log-odds of contradiction against neutral.
        labels, head = self.config["label2id"], self.base["classifier.out_proj.weight"]
        self.head = nn.Linear(head.shape[1], 1)
        self.head.weight.data = 0.3 * (head[[labels["contradiction"]]] - head[[labels["neutral"]]])

    def forward(self, token_ids: Tensor) -> Tensor:
        padding_id = self.config["pad_token_id"]
        mask = (token_ids != padding_id)[:, None, None, :]
        tables = {
            name: self.base[f"roberta.embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        }
        positions = tables["position"][padding_id + 1 :][: token_ids.shape[1]]
        hidden = tables["word"][token_ids] + positions + tables["token_type"][0]
        hidden = self._normalize(hidden, "roberta.embeddings")
        depth = self.config["num_hidden_layers"]
        for index in range(depth):
            queries = hidden[:, :1] if index == depth - 1 else hidden  # the head reads only the first token
            hidden = self._run_layer(f"roberta.encoder.layer.{index}", queries, hidden, mask)
        logits: Tensor = self.head(self._project(hidden[:, 0], "classifier.dense").tanh())
        return logits[:, 0]

    def export_weights(self) -> dict[str, Tensor]:
        """Return the factors `NAME.lora_up` and `NAME.lora_down`, and the weights that replace the head."""
        weights = {f"classifier.out_proj.{name}": value for name, value in self.head.state_dict().items()}
        for name, down, up in zip(self.layer_names, self.down, self.up, strict=True):
            weights |= {f"{name}.lora_down": down, f"{name}.lora_up": LORA_SCALE * up}
        return {name: value.detach().half() for name, value in weights.items()}

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        """The inverse of `export_weights`."""
        self.head.load_state_dict(
            {name: weights[f"classifier.out_proj.{name}"] for name in ("weight", "bias")}
        )
        for name, down, up in zip(self.layer_names, self.down, self.up, strict=True):
            down.data = weights[f"{name}.lora_down"].float()
            up.data = weights[f"{name}.lora_up"].float() / LORA_SCALE

    def _run_layer(self, name: str, hidden: Tensor, context: Tensor, mask: Tensor) -> Tensor:
        query, key, value = (
            self._project(source, f"{name}.attention.self.{part}")
            .unflatten(2, (self.config["num_attention_heads"], -1))
            .transpose(1, 2)
            for part, source in (("query", hidden), ("key", context), ("value", context))
        )
        attended = functional.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)
        hidden = hidden + self._project(attended, f"{name}.attention.output.dense")
        hidden = self._normalize(hidden, f"{name}.attention.output")
        expanded = functional.gelu(self._project(hidden, f"{name}.intermediate.dense"))
        return self._normalize(hidden + self._project(expanded, f"{name}.output.dense"), f"{name}.output")

    def _project(self, inputs: Tensor, name: str) -> Tensor:
        index = self.layer_names.index(name)
        update = (LORA_SCALE * (inputs @ self.down[index].T)) @ self.up[index].T
        outputs: Tensor = functional.linear(inputs, self.base[f"{name}.weight"], self.base[f"{name}.bias"])
        return outputs + update

    def _normalize(self, inputs: Tensor, name: str) -> Tensor:
        weight, bias = self.base[f"{name}.LayerNorm.weight"], self.base[f"{name}.LayerNorm.bias"]
        return functional.layer_norm(inputs, weight.shape, weight, bias, self.config["layer_norm_eps"])


def mine_pairs(store: Store) -> list[Pair]:
    """Return the updates of `store`, and as hard negatives the most similar pairs that are not updates."""
    texts, updates = store.texts, store.get_update_pairs()
    vectors = embed_texts(texts)
    cosines = vectors @ vectors.T
    # Two notes on one chain of updates are not a reliable negative.
    chained = {(older, newest) for older, newer in updates for middle, newest in updates if middle == newer}
    negatives = [
        (older, newer)
        for newer in range(len(texts))
        for older in np.argsort(-cosines[newer, :newer])[:NEGATIVES_PER_MEMORY].tolist()
        if (older, newer) not in updates | chained
    ]
    negatives.sort(key=lambda pair: -cosines[pair])
    selected = sorted(updates) + negatives[: int(NEGATIVES_PER_POSITIVE * len(updates))]
    return [Pair((older, newer) in updates, texts[older], texts[newer]) for older, newer in selected]


def build_training_pairs() -> list[Pair]:
    pairs = read_pairs() + [pair for store in read_split("stores") for pair in mine_pairs(store)]
    for case in read_update_cases():
        pairs += [Pair(True, case.older, newer) for newer in (case.parallel_update, case.reworded_update)]
        pairs.append(Pair(False, case.older, case.close_compatible))
    return pairs


def build_batches(pairs: Sequence[Pair], generator: random.Random) -> list[tuple[Tensor, Tensor]]:
    """Return shuffled (token ids, labels) batches of similar lengths, which need little padding."""
    tokenizer = Tokenizer.from_file(get_base_file("tokenizer.json")).compile()
    examples = [
        (tokenizer.encode(pair[1:], truncation=Truncation(MAX_TOKENS)).ids, float(pair.is_update))
        for pair in pairs
    ]
    examples.sort(key=lambda example: len(example[0]) + generator.uniform(0, 4))
    batches = [
        (
            nn.utils.rnn.pad_sequence([torch.tensor(ids) for ids, _ in batch], True, padding_value=1),
            torch.tensor([label for _, label in batch]),
        )
        for batch in batched(examples, BATCH_SIZE, strict=False)
    ]
    generator.shuffle(batches)
    return batches


@torch.no_grad()
def print_validation(model: AdaptedEncoder) -> None:
    pairs = [pair for store in read_split("validation") for pair in mine_pairs(store)]
    batches = build_batches(pairs, random.Random(0))
    probabilities = torch.cat([model(token_ids).sigmoid() for token_ids, _ in batches])
    is_update = torch.cat([labels for _, labels in batches]) > 0
    for threshold in (0.2, 0.5, 0.8, 0.9, 0.95):
        is_linked = (probabilities > threshold).float()
        recall, false_positives = is_linked[is_update].mean(), is_linked[~is_update].mean()
        print(
            f"above {threshold}: {recall:.0%} of updates, {false_positives:.1%} of hard negatives", flush=True
        )


def train_model(model: AdaptedEncoder, pairs: list[Pair], epoch_count: int, learning_rate: float) -> None:
    generator = random.Random(0)
    batches = [batch for _ in range(epoch_count) for batch in build_batches(pairs, generator)]
    optimizer = torch.optim.AdamW(model.parameters(), learning_rate)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (0.05 * len(batches)), 1 - step / len(batches))
    )
    for token_ids, labels in tqdm(batches, mininterval=30):
        optimizer.zero_grad()
        functional.binary_cross_entropy_with_logits(model(token_ids), labels).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    fingerprint = resolve_model_files(BASE_MODEL).compute_fingerprint()
    save_file(model.export_weights(), ADAPTER_PATH, {"base_model": BASE_MODEL, "fingerprint": fingerprint})
    print_validation(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--resume", action="store_true", help="run only the second stage, from the saved adapter"
    )
    torch.manual_seed(0)
    model, pairs = AdaptedEncoder(), build_training_pairs()
    if not parser.parse_args().resume:
        train_model(model, pairs, 2, LEARNING_RATE)
    # The second stage corrects systematic errors, among a sample of the first stage's pairs.
    model.load_weights(load_file(ADAPTER_PATH))
    mixture = CONTRAST_REPEATS * read_pairs("contrasts") + random.Random(0).sample(pairs, REPLAYED_PAIRS)
    train_model(model, mixture, 1, LEARNING_RATE / 3)


if __name__ == "__main__":
    main()
