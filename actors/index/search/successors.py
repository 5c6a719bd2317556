"""Infers which of some rows outdate which others, from their vectors and content profiles.

This needs no stored link, so it holds as soon as a record is indexed, and it sees only rows that the caller
may read. Stored links, which come from the slower update classifier and from callers, are in `conflicts`.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from recalld.actors.common.ranking_parameters import Network
from recalld.actors.common.updates import can_outdate
from recalld.actors.index.table.columns import Floats, Mask, Rows
from recalld.actors.index.table.content_profile import ProfileColumn
from recalld.actors.index.table.facets import TOOL_OUTPUT
from recalld.actors.index.table.table import Table
from recalld.actors.index.table.terms import extract_terms
from recalld.models.records import DERIVED_FROM, DISTINCT_FROM

MIN_PROBABILITY = 0.02
# Without a shared term or a sign of change, the later record is shown but is not ranked higher.
UNSUPPORTED_PROBABILITY = 0.1
_MIN_SIMILARITY = 0.1
_RESTATEMENT_SIMILARITY = 0.7
_MAX_TERMS = 80  # a longer text is a document, which one later note does not outdate

type Prediction = tuple[float, int, int]  # probability, older row, newer row


class Pairs(NamedTuple):
    older_rows: Rows
    newer_rows: Rows
    features: Floats  # one row for each pair


def has_scope_peer(table: Table, rows: Rows, anchor_count: int) -> bool:
    """A quick precondition of `build_pairs`: one of the first `anchor_count` of `rows` shares its scope."""
    scopes = table.columns.scope[rows].tolist()
    return any(scopes.count(scope) > 1 for scope in scopes[:anchor_count])


def build_pairs(table: Table, rows: Rows, baseline: float, row_features: Floats, is_anchor: Mask) -> Pairs:
    """Return the similar pairs of `rows` within a scope that have an anchor on at least one side.

    Args:
        baseline: The embedding model's cosine for unrelated texts.
        row_features: Further features, with shape (len(rows), any).
    """
    columns = table.columns
    order = np.lexsort((columns.write_order.take(rows), columns.said_at.take(rows)))
    rows, is_anchor = rows.take(order), is_anchor.take(order)
    vectors = table.passages.get_unit_vectors(columns.first_passage.take(columns.content_row.take(rows)))
    scopes, term_counts = columns.scope.take(rows), columns.term_count.take(rows)
    is_short = term_counts <= _MAX_TERMS
    # Tool output can come from anyone, so it outdates nothing.
    is_source = is_short & (columns.facets.take(rows) & TOOL_OUTPUT == 0)

    similarities = (vectors @ vectors.T - baseline) / (1 - baseline)
    similarities *= (scopes[:, None] == scopes) & _get_upper_triangle(len(rows))
    if np.count_nonzero(columns.session.take(rows)):
        # A turn and its facts are one statement. As each other's nearest rows, they would hide its update.
        origins = np.array([*map(table.find_origin, rows.tolist())])
        similarities *= origins[:, None] != origins
    is_eligible = (is_anchor[:, None] | is_anchor) & is_short[:, None] & is_source
    older, newer = (is_eligible & (similarities > _MIN_SIMILARITY)).nonzero()

    # A restatement of either side says nothing about the pair, so it is left out of the outer maxima.
    distinct = similarities * (similarities < _RESTATEMENT_SIMILARITY)
    other_features = [np.log1p(term_counts)[:, None], columns.profile.take(rows, axis=0), row_features[order]]
    as_older, as_newer = (
        np.concatenate([earlier.max(axis=0)[:, None], later.max(axis=1)[:, None], *other_features], axis=1)
        for earlier, later in ((distinct, similarities), (similarities, distinct))
    )
    signatures = columns.term_signature.take(rows, axis=0)
    shared_terms = np.bitwise_count(signatures[older] & signatures[newer]).sum(axis=1, dtype=np.float32)
    first_terms = columns.first_term_checksum.take(rows)  # often the speaker or the subject
    by_pair = np.array(
        [similarities[older, newer], np.sqrt(shared_terms), first_terms[older] == first_terms[newer]],
        np.float32,
    )
    return Pairs(
        rows[older], rows[newer], np.concatenate([as_older[older], as_newer[newer], by_pair.T], axis=1)
    )


def predict_successors(table: Table, pairs: Pairs, network: Network) -> list[Prediction]:
    """Return the predictions for `pairs` from MIN_PROBABILITY, in descending order."""
    probabilities = network.predict_probabilities(pairs.features)
    indices = (probabilities >= MIN_PROBABILITY).nonzero()[0]
    values = (array[indices].tolist() for array in (probabilities, pairs.older_rows, pairs.newer_rows))
    predictions = (_check_prediction(table, *prediction) for prediction in zip(*values, strict=True))
    return sorted(filter(None, predictions), reverse=True)


def _check_prediction(table: Table, probability: float, older_row: int, newer_row: int) -> Prediction | None:
    """None if a caller said that both are true, or one was extracted from the other."""
    newer_id = table.ids[newer_row]
    for other_id, link, _ in table.links.find_adjacent(table.ids[older_row], None):
        if other_id == newer_id and link.relation in (DISTINCT_FROM, DERIVED_FROM):
            return None
    older, newer = table.get_record(older_row), table.get_record(newer_row)
    if not can_outdate(older, newer):
        return None
    if (
        probability > UNSUPPORTED_PROBABILITY
        and table.columns.profile[newer_row, ProfileColumn.CHANGE] < 0
        and set(extract_terms(older.content)).isdisjoint(extract_terms(newer.content))
    ):
        probability = UNSUPPORTED_PROBABILITY
    return probability, older_row, newer_row


@cache
def _get_upper_triangle(size: int) -> Mask:
    return np.triu(np.ones((size, size), np.bool_), 1)
