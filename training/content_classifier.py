"""Trains the linear classifier of a memory's kind, category and flags.

Each word's weights are a learned projection of its embedding plus a residual, so that they also cover words
that the examples lack. The projection is folded into the saved table.
"""

import json
import random
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recalld.actors.common.content_classifier import (
    CATEGORIES,
    FLAGS,
    KINDS,
    WEIGHTS_PATH,
    ContentLogits,
    extract_features,
    get_ngram_scale,
    split_logits,
)
from recalld.actors.inference.local.hub import resolve_model_files
from recalld.models.config import Config
from training.datasets import (
    LabelledText,
    read_dialogues,
    read_labelled_queries,
    read_labelled_texts,
    read_pairs,
    read_split,
    read_update_cases,
)
from training.inference import embed_texts

VOCABULARY_WORDS = 14_000  # the embedder's most frequent whole words
MIN_FEATURE_COUNT = 2
RESIDUAL_PENALTY = 0.3
PROJECTION_PENALTY = 0.2
FOLD_COUNT = 4
UNLABELLED = -100  # torch's ignore_index
# Labels that state the kind and category of any text after them.
KEYWORDS = {
    ("fact", "decision"): ("Decision", "Decisions", "Decided"),
    ("fact", "lesson"): ("Lesson", "Lessons", "Lesson learned", "Lessons learned", "Gotcha", "Takeaway"),
    ("fact", "milestone"): ("Milestone",),
    ("preference", None): ("Preference", "Preferences"),
    ("task", None): ("TODO", "To-do", "To do", "Task", "Action item", "Next step", "Next steps", "Reminder"),
    ("task", "commitment"): ("Commitment", "Promise"),
}
EXAMPLES_PER_KEYWORD = 20

type Example = tuple[str, list[int]]  # a text, and its label for the kind, the category and each flag


def encode_labels(text: str, **labels: int) -> Example:
    """`labels` has any of `kind`, `category` and the FLAGS. The other outputs are unlabelled."""
    return text, [labels.get(output, UNLABELLED) for output in ("kind", "category", *FLAGS)]


def encode_memory(example: LabelledText, change: int = UNLABELLED) -> Example:
    is_standing = "standing" in example.tags
    return encode_labels(
        example.text,
        kind=KINDS.index(example.kind),
        category=next((CATEGORIES.index(tag) for tag in example.tags if tag in CATEGORIES), 0),
        constraint="constraint" in example.tags or is_standing,
        standing=is_standing,
        small_talk="smalltalk" in example.tags,
        change=change,
    )


def read_example_groups() -> list[list[Example]]:
    """Return the examples of each store, update case, pair and dialogue. A fold has whole groups."""
    groups = [
        [
            encode_memory(
                LabelledText(memory["kind"], memory["tags"], memory["content"]), bool(memory["outdates"])
            )
            for memory in store.memories
        ]
        + [encode_labels(row["question"], request=row["type"] == "constraint") for row in store.questions]
        for store in read_split("stores")
    ]
    for case in read_update_cases():
        changes = zip(case, [0, 1, 1, 0, 0], strict=False)
        groups.append([encode_labels(text, change=change) for text, change in changes])
    groups += [
        [encode_labels(pair.older, change=0), encode_labels(pair.newer, change=pair.is_update)]
        for pair in read_pairs()
    ]
    groups += [[encode_labels(text, change=0) for text in dialogue.texts] for dialogue in read_dialogues()]
    return groups


def compose_keyword_examples() -> list[Example]:
    """Put each of KEYWORDS before plain facts, so that only the keyword explains the kind and category."""
    facts = [row.text for row in read_labelled_texts() if row.kind == "fact" and not row.tags]
    generator = random.Random(0)
    return [
        encode_labels(f"{keyword}: {text}", kind=KINDS.index(kind), category=CATEGORIES.index(category))
        for (kind, category), keywords in KEYWORDS.items()
        for keyword in keywords
        for text in generator.sample(facts, EXAMPLES_PER_KEYWORD)
    ]


def read_frequent_words() -> list[str]:
    tokenizer = resolve_model_files(Config().embedding_model).weights.parent.with_name("tokenizer.json")
    tokens = json.loads(tokenizer.read_bytes())["model"]["vocab"]
    return [token for token in tokens if len(token) > 1 and token.isascii() and token.isalpha()][
        :VOCABULARY_WORDS
    ]


def build_matrix(texts: Sequence[str], features: Sequence[str]) -> Tensor:
    """Return the sparse matrix of `texts` by `features`, scaled as in `compute_logits`."""
    columns = {feature: column for column, feature in enumerate(features)}
    cells = []
    for row, (boundary, ngrams) in enumerate(map(extract_features, texts)):
        values = dict.fromkeys(boundary, 1.0) | dict.fromkeys(ngrams, get_ngram_scale(len(ngrams)))
        cells += [(row, columns[feature], value) for feature, value in values.items() if feature in columns]
    rows, cell_columns, cell_values = zip(*cells, strict=True)
    shape = len(texts), len(features)
    return torch.sparse_coo_tensor([rows, cell_columns], cell_values, shape, check_invariants=True).coalesce()


def compute_loss(logits: Tensor, labels: Tensor) -> Tensor:
    kinds, categories, flags = logits.split([len(KINDS), len(CATEGORIES), len(FLAGS)], dim=1)
    is_labelled = labels[:, 2:] != UNLABELLED
    return (
        functional.cross_entropy(kinds, labels[:, 0], reduction="sum")
        + functional.cross_entropy(categories, labels[:, 1], reduction="sum")
        + functional.binary_cross_entropy_with_logits(
            flags[is_labelled], labels[:, 2:][is_labelled].float(), reduction="sum"
        )
    )


def fit_weights(groups: Sequence[list[Example]]) -> tuple[list[str], Tensor]:
    """Fit on `groups` and the labelled texts. Return the features, and a row of weights for each."""
    examples = [*chain(*groups), *map(encode_memory, read_labelled_texts()), *compose_keyword_examples()]
    examples += [encode_labels(text, request=is_request) for text, is_request in read_labelled_queries()]
    texts, labels = [text for text, _ in examples], torch.tensor([label for _, label in examples]).long()
    counts = Counter(feature for text in texts for group in extract_features(text) for feature in group)
    frequent = [feature for feature, count in counts.items() if count >= MIN_FEATURE_COUNT]
    words = sorted({*read_frequent_words(), *filter(str.isalpha, counts)})
    # A word has one projection anywhere in the text, and another as the first word.
    features = [*dict.fromkeys([*words, *(f"^{word}" for word in words), *frequent])]
    vectors = torch.from_numpy(embed_texts(words))
    vectors -= vectors.mean(dim=0)
    matrix = build_matrix(texts, features)
    word_columns = torch.arange(2 * len(words)).view(2, -1)
    pooled = torch.cat([matrix.index_select(1, columns) @ vectors for columns in word_columns], dim=1)

    output_count = len(KINDS) + len(CATEGORIES) + len(FLAGS)
    residuals = torch.zeros(len(features), output_count, requires_grad=True)
    projections = torch.zeros(pooled.shape[1], output_count, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [residuals, projections], max_iter=80, history_size=8, line_search_fn="strong_wolfe"
    )

    def evaluate_loss() -> Tensor:
        optimizer.zero_grad()
        loss = compute_loss(torch.sparse.mm(matrix, residuals) + pooled @ projections, labels)
        loss += RESIDUAL_PENALTY * residuals.square().sum() + PROJECTION_PENALTY * projections.square().sum()
        torch.autograd.backward(loss)
        return loss

    optimizer.step(evaluate_loss)
    weights = residuals.detach()
    weights[: 2 * len(words)] += torch.cat([vectors @ part for part in projections.detach().chunk(2)])
    return features, weights


def predict_out_of_fold() -> dict[str, ContentLogits]:
    """Return the logits of each text of `read_example_groups`, from a model that was not fitted on it."""
    groups, logits = read_example_groups(), {}
    for fold in range(FOLD_COUNT):
        features, weights = fit_weights(
            [group for index, group in enumerate(groups) if index % FOLD_COUNT != fold]
        )
        texts = [text for group in groups[fold::FOLD_COUNT] for text, _ in group]
        rows = (build_matrix(texts, features) @ weights).tolist()
        logits |= dict(zip(texts, map(split_logits, rows), strict=True))
    return logits


def main() -> None:
    features, weights = fit_weights(read_example_groups())
    np.savez_compressed(
        WEIGHTS_PATH,
        features=np.frombuffer("\n".join(["", *features]).encode(), np.uint8),
        weights=functional.pad(weights, (0, 0, 1, 0)).half().numpy(),
    )
    for split in ("validation", "held_out"):
        memories = [memory for store in read_split(split) for memory in store.memories]
        logits = build_matrix([memory["content"] for memory in memories], features) @ weights
        predicted = logits[:, : len(KINDS)].argmax(dim=1).tolist()
        correct = [KINDS[index] == memory["kind"] for index, memory in zip(predicted, memories, strict=True)]
        print(f"{split}: the kind is right for {np.mean(correct):.1%} of {len(memories)} memories")


if __name__ == "__main__":
    main()
