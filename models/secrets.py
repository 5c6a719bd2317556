"""Detection and masking of credentials in text, in linear time.

Mask before splitting or truncating a text: a fragment of a secret is not detectable. Hooks import this module
on every prompt, so it uses only the standard library and compiles a pattern only when its keyword occurs.
"""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from recalld.models.secret_assignments import find_assigned_secrets, has_keyword
from recalld.models.secret_formats import find_formatted_secrets, has_long_word

_CONTEXT_CHARACTERS = 16_384  # scanned on each side of a span; exceeds the length of a private key


class Secret(NamedTuple):
    start: int
    end: int
    type: str


def find_secrets(text: str) -> list[Secret]:
    """Return the secrets in `text`, sorted and disjoint."""
    spans = [*find_formatted_secrets(text)] if has_long_word(text) else []
    spans += find_assigned_secrets(text) if has_keyword(text) else ()
    secrets: list[Secret] = []
    # The sort is stable, so a vendor's type takes precedence over a generic one with the same start.
    for start, end, secret_type in sorted(spans, key=lambda span: span[0]):
        if not secrets or start >= secrets[-1].end:
            secrets.append(Secret(start, end, secret_type))
        elif end > secrets[-1].end:
            secrets[-1] = secrets[-1]._replace(end=end)
    return secrets


def mask_secrets(text: str) -> str:
    """Replace each secret in `text` by `[REDACTED:type]`."""
    return _mask_span(text, find_secrets(text), 0, len(text))


def mask_spans(text: str, spans: Sequence[tuple[int, int]]) -> list[str]:
    """Return the masked `text[start:end]` for each of `spans`, including secrets that a span cuts."""
    offset = max(min((start for start, _ in spans), default=0) - _CONTEXT_CHARACTERS, 0)
    window = text[offset : max((end for _, end in spans), default=0) + _CONTEXT_CHARACTERS]
    secrets = find_secrets(window)
    return [_mask_span(window, secrets, start - offset, end - offset) for start, end in spans]


def mask_prefix(text: str, length: int) -> str:
    """Return the masked `text[:length]`. The masks can make it longer than `length`."""
    return mask_spans(text, [(0, length)])[0]


def mask_keyed_text(key: str | None, text: str) -> str:
    """Mask `text` as the value of `key`: "plum71" is a secret under the key "wifi_password"."""
    keyed_text = f"{key}: {text}" if key else text
    return _mask_span(keyed_text, find_secrets(keyed_text), len(keyed_text) - len(text), len(keyed_text))


def _mask_span(text: str, secrets: list[Secret], start: int, end: int) -> str:
    if not secrets:
        return text[start:end]
    parts = []
    index = bisect_right(secrets, start, key=lambda secret: secret.end)
    while index < len(secrets) and (secret := secrets[index]).start < end:
        parts += [text[start : secret.start], f"[REDACTED:{secret.type}]"]
        start, index = secret.end, index + 1
    return "".join([*parts, text[start:end]])
