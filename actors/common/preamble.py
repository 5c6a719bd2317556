"""Timestamps, list markers and introductions before a statement, which mislead the trained models."""

import re

from recalld.models.parsing.times import MONTHS

_MONTH_NAMES = "|".join(f"{month}|{month[:3]}" for month in MONTHS)
_MONTH = rf"(?:{_MONTH_NAMES})\b\.?"
_DATE = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{2,4}}"
    rf"|(?:{_MONTH} \d\d?|\d\d? {_MONTH})(?:,? \d{{4}})?"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m\b)?(?:z\b|[-+]\d\d:?\d\d| utc\b)?"
_TIMESTAMP = rf"[\[(*]*(?:(?:{_DATE})(?:[t ]{_TIME})?|{_TIME})[\])*]*(?: ?[-–—:|,]\**)?(?! (?:is|was) )"
_LIST_MARKER = r"[-*+>•]|\d\d?[.)]"
_INTRODUCTION = r"user:|assistant:|(?:please )?(?:remember|note) that|(?:fyi|btw|by the way)[,:]?"
_PREAMBLE = re.compile(rf"(?:\s|(?:{_TIMESTAMP}|{_LIST_MARKER}|{_INTRODUCTION}) )*", re.IGNORECASE)


def remove_preamble(text: str) -> str:
    return _PREAMBLE.sub("", text, count=1)
