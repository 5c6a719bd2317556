"""Which pairs of records can be an update at all, whatever a model says."""

from recalld.actors.common.content_classifier import is_latin_script
from recalld.models.parsing.markdown_notes import find_date
from recalld.models.records import Record
from recalld.models.reflection import is_digest


def can_outdate(older: Record, newer: Record) -> bool:
    return (
        older.key is None  # a key's value changes only when the key is written
        and not is_digest(newer)  # it only quotes other records
        and older.content != newer.content
        and is_latin_script(older.content)
        and is_latin_script(newer.content)
        and not have_different_subjects(older, newer)
    )


def have_different_subjects(left: Record, right: Record) -> bool:
    """Headings such as "Staging" and "Production" name subjects; the date headings of a journal do not."""
    headings = {left.heading, right.heading}
    return len(headings) == 2 and all(heading and not find_date(heading) for heading in headings)
