"""Runs the default embedder and reranker, and caches their outputs between runs."""

import json
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from recalld.actors.inference.local.cross_encoder import CrossEncoder
from recalld.actors.inference.local.embedder import LocalEmbedder
from recalld.models.config import Config

type Floats = NDArray[np.float32]

CACHE_DIRECTORY = Path(__file__).parent.parent / "build" / "training"


@cache
def get_embedder() -> LocalEmbedder:
    return LocalEmbedder(Config().embedding_model, CACHE_DIRECTORY)


@cache
def _get_reranker() -> CrossEncoder:
    return CrossEncoder(Config().rerank_model, CACHE_DIRECTORY)


def embed_texts(texts: Sequence[str], *, are_queries: bool = False) -> Floats:
    """Return one unit vector for each of `texts`."""
    vectors = _compute_cached("vectors", texts, get_embedder().embed)
    if are_queries:  # a query differs from a passage only in its unknown tokens, which ASCII text lacks
        for index, text in enumerate(texts):
            if not text.isascii():
                vectors[index] = get_embedder().embed_query(text)
    return vectors


def score_relevance(query: str, texts: Sequence[str]) -> list[float]:
    """Return the reranker's logit for each of `texts`."""

    def compute_logits(keys: list[str]) -> Floats:
        return _get_reranker().score_relevance(query, [json.loads(key)[1] for key in keys])[:, None]

    keys = [json.dumps([query, text]) for text in texts]
    return _compute_cached("logits", keys, compute_logits).ravel().tolist()


def _compute_cached(name: str, keys: Sequence[str], compute: Callable[[list[str]], Floats]) -> Floats:
    """Return one row for each of `keys`. `compute` receives those that the cache `name` lacks."""
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(CACHE_DIRECTORY / f"{name}.db", timeout=600)) as database:
        database.execute("CREATE TABLE IF NOT EXISTS outputs (key TEXT PRIMARY KEY, output BLOB)")
        query = "SELECT output FROM outputs WHERE key = ?"
        rows = {key: database.execute(query, [key]).fetchone() for key in keys}
        if missing := [key for key, row in rows.items() if row is None]:
            encoded = dict(zip(missing, map(np.ndarray.tobytes, compute(missing)), strict=True))
            with database:
                database.executemany("INSERT OR IGNORE INTO outputs VALUES (?, ?)", encoded.items())
            rows |= {key: (output,) for key, output in encoded.items()}
    return np.array([np.frombuffer(rows[key][0], np.float32) for key in keys])
