"""Finds the records that a given record may outdate, or be outdated by, without a query."""

import re

import numpy as np
from msgspec.structs import replace

from recalld.actors.common.ranking_parameters import PARAMETERS
from recalld.actors.index.query.predicate import Predicate
from recalld.actors.index.query.selection import RowSet, Selector
from recalld.actors.index.search.conflicts import expand_linked_successors
from recalld.actors.index.search.successors import Pairs, Prediction, build_pairs, predict_successors
from recalld.actors.index.search.vector import VectorSearch
from recalld.actors.index.table import facets
from recalld.actors.index.table.columns import Rows, sort_unique
from recalld.actors.index.table.table import Table
from recalld.models.access import ALL_SCOPES, FULL_ACCESS
from recalld.models.filters import Filter
from recalld.models.messages.index import FindUpdatePairs, UpdatePair
from recalld.models.records import NOT_OUTDATED

_NEIGHBOUR_COUNT = 16
_MAX_PAIRS_PER_SIDE = 3
# The update classifier costs as much as 20 of these searches, so it scores only the more probable pairs.
_MIN_BACKGROUND_PROBABILITY = 0.06
_NUMBER = re.compile(r"\d+")


def find_update_pairs(selector: Selector, record_id: str, message: FindUpdatePairs) -> list[UpdatePair]:
    """Return the pairs that have `record_id` on one side, most probable first."""
    table = selector.table
    if (row := table.row_by_id.get(record_id)) is None:
        return []
    record = table.get_record(row)
    access = message.access
    if access is None:  # background work sees what any reader of this record sees
        access = FULL_ACCESS.with_source(record.source if record.private else None)
    elif not access.can_read(record):
        return []
    access = replace(access, roots=ALL_SCOPES)
    where = Filter(scope=record.scope, subscopes=False, status=NOT_OUTDATED)
    row_set = selector.get_row_set(Predicate.from_filter(table, access, where, facets.RUN_NOTE))
    pairs = build_anchor_pairs(row_set, row, message.baseline_cosine)
    predictions = predict_successors(table, pairs, PARAMETERS.anchor_successor)
    if message.access is None:  # each pair is scored once, in the job of the record that was written later
        content_rows = table.columns.content_row
        predictions = [
            (probability, older, newer)
            for probability, older, newer in predictions
            if probability >= _MIN_BACKGROUND_PROBABILITY
            and max(content_rows[older], content_rows[newer]) == content_rows[row]
        ]
        predictions = _keep_latest_of_series(table, predictions, row)
    else:
        _, linked = expand_linked_successors(row_set, np.array([row]))
        inferred = [prediction for prediction in predictions if prediction[2] not in linked[row]]
        predictions = [(1.0, row, newer) for newer in linked[row]] + inferred
    as_newer = [prediction for prediction in predictions if prediction[2] == row]
    as_older = [prediction for prediction in predictions if prediction[1] == row]
    return [
        UpdatePair(table.get_raw_record(older), table.get_raw_record(newer), probability)
        for probability, older, newer in as_newer[:_MAX_PAIRS_PER_SIDE] + as_older[:_MAX_PAIRS_PER_SIDE]
    ]


def _keep_latest_of_series(table: Table, predictions: list[Prediction], row: int) -> list[Prediction]:
    """Of the earlier rows that differ from `row` only in numbers, keep the latest: links are transitive."""

    def get_template(row: int) -> str:
        return _NUMBER.sub("", table.get_record(row).content)

    series = [
        older for _, older, newer in predictions if newer == row and get_template(older) == get_template(row)
    ]
    skipped_rows = sorted(series, key=table.get_recency_key)[:-1]
    return [prediction for prediction in predictions if prediction[1] not in skipped_rows]


def build_anchor_pairs(row_set: RowSet, row: int, baseline: float) -> Pairs:
    """Pair `row` with its nearest neighbours in `row_set`."""
    table = row_set.table
    rows: Rows = np.array([row])
    passage = table.columns.first_passage[table.columns.content_row[rows]]
    if passage[0]:
        search = VectorSearch(row_set, table.passages.get_unit_vectors(passage)[0])
        rows = sort_unique(np.concatenate([rows, search.find_nearest(row_set, _NEIGHBOUR_COUNT)]))
    rows = _drop_other_forms(table, rows, row)
    is_anchor = rows == row
    return build_pairs(table, rows, baseline, is_anchor[:, None].astype(np.float32), is_anchor)


def _drop_other_forms(table: Table, rows: Rows, anchor: int) -> Rows:
    """Where `rows` has both a turn and its facts, keep the form of `anchor`: a pair is scored once."""
    is_turn = table.columns.session.take(rows) != 0
    if (has_anchor_form := is_turn == bool(table.columns.session[anchor])).all():
        return rows
    origins = np.array([*map(table.find_origin, rows.tolist())])
    return rows[has_anchor_form | ~np.isin(origins, origins[has_anchor_form])]
