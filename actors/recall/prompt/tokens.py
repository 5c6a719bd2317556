"""Estimates token counts for an unknown tokenizer, biased towards overestimating."""

import re
from functools import lru_cache

MAX_CHARS_PER_TOKEN = 4
_MAX_CACHED_CHARS = 40

_SUBWORD = re.compile(r"[A-Z]?[a-z]{1,4}|[^ ]")
# No pattern spans a space, so words can be counted separately.
# Patterns that cost an extra token: spellings that are rare in English, very long words, and random ids.
_RARE_SPELLING = re.compile(
    r"[b-df-hj-np-tv-xz]{3}|[jkqxz]|e[iu]|[a-z](?<=[a-z]{11})[a-z]?|[A-Z](?<=[A-Za-z].)(?=[a-z])|[a-z](?<=\d.)"
)


def count_tokens(text: str) -> int:
    words = text.split(" ")
    is_cacheable = max(map(len, words)) <= _MAX_CACHED_CHARS
    subword_count = sum(map(_count_subwords_cached, words)) if is_cacheable else _count_subwords(text)
    extra_bytes = len(text.encode()) - len(text)  # tokenizers fall back to bytes for unknown characters
    return max(subword_count + extra_bytes, compute_min_tokens(text))


def compute_min_tokens(text: str) -> int:
    """Return a lower bound of `count_tokens(text)`, in constant time."""
    return -(-len(text) // MAX_CHARS_PER_TOKEN)


def _count_subwords(text: str) -> int:
    return len(_SUBWORD.findall(text)) + len(_RARE_SPELLING.findall(text))


_count_subwords_cached = lru_cache(maxsize=1 << 13)(_count_subwords)
