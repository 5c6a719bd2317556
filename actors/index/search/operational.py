"""Detects operational records (tasks and context) that dominate a search, and repetitive ones.

actors/recall/ranking/operational.py applies the ranking policy to what this module detects.
"""

import numpy as np

from recalld.actors.index.query.selection import RowSet, Selector
from recalld.actors.index.search.bm25 import estimate_frequencies
from recalld.actors.index.table.columns import Mask, Rows
from recalld.actors.index.table.facets import BITS, mask_other_values
from recalld.actors.index.table.terms import extract_terms
from recalld.models.records import DEFAULT_IMPORTANCE, SPACES, Record

_OPERATIONAL = sum(BITS["kind"][kind] for kind, space in SPACES.items() if space == "operations")
_DIALOGUE_TURN = BITS["turn"][True] | BITS["kind"]["context"]
_NOT_TASK_OUTPUT = mask_other_values("kind", "context") | mask_other_values("turn", False)

# Repetition is detected only in a row set with this much task output, so that similar facts are exempt.
_MIN_TASK_OUTPUT_ROWS, _MIN_TASK_OUTPUT_FRACTION = 100, 1 / 3
_MIN_FREQUENT_TERM_ROWS, _MIN_FREQUENT_TERM_FRACTION = 8, 0.005
_MIN_FREQUENT_TERM_RATIO = 0.75  # for context, which also has rare terms such as file names; otherwise 1
_MAX_SAMPLED_POSTINGS = 2048
_MAX_REPETITIVE_CHARS = 2000


def mask_operational(row_set: RowSet, rows: Rows) -> Mask:
    mask: Mask = row_set.table.columns.facets.take(rows) & _OPERATIONAL != 0
    return mask


def select_displaced_knowledge(selector: Selector, row_set: RowSet, top_rows: Rows) -> RowSet | None:
    """Return the facts and preferences of `row_set`, if it has any and most `top_rows` are operational."""
    if 2 * np.count_nonzero(mask_operational(row_set, top_rows)) <= len(top_rows):
        return None
    knowledge = selector.exclude_facets(row_set, _OPERATIONAL)
    return knowledge if knowledge.count else None


def count_knowledge_population(row_set: RowSet, knowledge: RowSet, top_rows: Rows) -> int:
    """Return how many records a fact competes with. Dialogue can answer a question; task output cannot."""
    facets = row_set.table.columns.facets.take(top_rows[mask_operational(row_set, top_rows)])
    is_dialogue = 2 * np.count_nonzero(facets & _DIALOGUE_TURN == _DIALOGUE_TURN) > len(facets)
    return row_set.count if is_dialogue else knowledge.count


def find_repetitive_indices(selector: Selector, row_set: RowSet, rows: Rows) -> list[int]:
    """Return the indices in `rows` of the records whose alphabetic terms are all frequent.

    The classifier labels some task output as facts, in any language. A real fact is usually stated once, and
    so has rare terms.
    """
    min_output_rows = max(_MIN_TASK_OUTPUT_ROWS, _MIN_TASK_OUTPUT_FRACTION * row_set.count)
    if selector.exclude_facets(row_set, _NOT_TASK_OUTPUT).count < min_output_rows:
        return []
    all_records = enumerate(map(row_set.table.get_record, rows.tolist()))
    records = {index: record for index, record in all_records if _is_low_priority(record)}
    term_sets = {
        index: {*filter(str.isalpha, extract_terms(record.content))} for index, record in records.items()
    }
    all_terms = [*set[str]().union(*term_sets.values())]
    counts = estimate_frequencies(row_set, all_terms, _MAX_SAMPLED_POSTINGS)
    min_count = max(_MIN_FREQUENT_TERM_ROWS, _MIN_FREQUENT_TERM_FRACTION * row_set.count)
    frequent_terms = {term for term, count in zip(all_terms, counts, strict=True) if count >= min_count}

    def is_repetitive(record: Record, terms: set[str]) -> bool:
        min_ratio = _MIN_FREQUENT_TERM_RATIO if record.kind == "context" else 1
        return len(terms & frequent_terms) >= min_ratio * len(terms) > 0

    return [index for index, record in records.items() if is_repetitive(record, term_sets[index])]


def _is_low_priority(record: Record) -> bool:
    """Return whether nothing marks `record` as significant. An inferred kind or category does not."""
    return (
        (record.kind == "context" or "kind" not in record.given)
        and record.key is None
        and record.session is None
        and record.bucket != "structural"
        and (record.importance <= DEFAULT_IMPORTANCE or "importance" not in record.given)
        and not record.verified
        and len(record.content) <= _MAX_REPETITIVE_CHARS
    )
