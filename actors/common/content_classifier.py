"""A linear text classifier with several outputs, trained by training/content_classifier.py.

It reads n-grams and no embedding, so a text gets the same result with any embedder or with none.
"""

import re
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from recalld.actors.common.preamble import remove_preamble
from recalld.models.records import Kind

WEIGHTS_PATH = Path(__file__).with_suffix(".npz")
MAX_CHARACTERS = 300

KINDS: tuple[Kind, ...] = get_args(Kind)
CATEGORIES = (None, "decision", "lesson", "commitment", "milestone", "relationship")
FLAGS = ("constraint", "standing", "small_talk", "change", "request")

# A speaker, a topic or a keyword such as "TODO:".
_LABEL = re.compile(r"(?:\[(\w\w[\w -]{0,20})\]:?|\**([^\W\d][\w-]*(?: [\w-]+)?)\**:\**) ")
_TOKEN = re.compile(r"[^\W\d_]+(?:'[a-z]+)?|\d+|[^\w\s]")


class ContentLogits(NamedTuple):
    kinds: list[float]  # a softmax over KINDS
    categories: list[float]  # a softmax over CATEGORIES
    constraint: float  # the text limits how a request may be carried out
    standing: float  # the text applies to nearly every request
    small_talk: float  # the text is only a greeting or an acknowledgement
    change: float  # the text outdates an earlier one
    request: float  # as a query, the text asks for work or advice, and not for a fact


def is_latin_script(text: str) -> bool:
    """The trained models read English, and find all texts in another script alike."""
    prefix = text[:MAX_CHARACTERS]
    return len(prefix.encode(errors="replace")) <= 1.5 * len(prefix)


def extract_features(text: str) -> tuple[list[str], list[str]]:
    """Return the features of the label, start and end of `text`, and its unigrams and bigrams."""
    text = remove_preamble(text[:MAX_CHARACTERS]).lower().replace("’", "'")
    label = _LABEL.match(text)
    labels = [label[1] or label[2]] if label else []
    tokens = [
        "0" if token.isdigit() else token for token in _TOKEN.findall(text, label.end() if label else 0)
    ]
    first, second, *_ = [*tokens, "", ""]
    boundary = ["^", f"^{first}", f"^{first} {second}", f"^-{first[-2:]}", f"^-{first[-3:]}", f"^* {second}"]
    boundary += [f"^-{first[-2:]} {second}", f"^* -{second[-2:]}", f"${''.join(tokens[-1:])}"]
    if not first.isascii():
        boundary.append("^non-ascii")
    boundary += [f"{name}:" for name in labels]
    return boundary, [*dict.fromkeys([*" ".join(labels).split(), *tokens, *map(" ".join, pairwise(tokens))])]


def compute_logits(text: str) -> ContentLogits:
    """Classify the first `MAX_CHARACTERS` characters of `text`."""
    vocabulary, weights = _load_weights()
    boundary, ngrams = extract_features(text)
    rows = weights.take([vocabulary.get(feature, 0) for feature in boundary + ngrams], axis=0)
    rows[len(boundary) :] *= get_ngram_scale(len(ngrams))
    logits = split_logits(rows.sum(axis=0).tolist())
    # Greetings are a closed class, so a text without a known word is not one, however short it is.
    if logits.small_talk > 0 and ngrams and vocabulary.keys().isdisjoint(filter(str.isalpha, ngrams)):
        return logits._replace(small_talk=-1.0)
    return logits


def split_logits(logits: list[float]) -> ContentLogits:
    return ContentLogits(logits[: len(KINDS)], logits[len(KINDS) : -len(FLAGS)], *logits[-len(FLAGS) :])


def get_ngram_scale(ngram_count: int) -> float:
    return 4 * float((ngram_count + 4) ** -0.5)


@cache
def _load_weights() -> tuple[dict[str, int], NDArray[np.float32]]:
    """Return each feature's row index, and the weight matrix, whose row 0 is zero for unknown features."""
    with np.load(WEIGHTS_PATH) as arrays:
        features = arrays["features"].tobytes().decode().split("\n")
        return {feature: index for index, feature in enumerate(features)}, arrays["weights"].astype(
            np.float32
        )
