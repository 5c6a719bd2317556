"""Decides which hits are worth showing to a model, as an answer to the query or a constraint on it."""

import re

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from recalld.actors.common.ranking_parameters import PARAMETERS
from recalld.actors.recall.query.analysis import classify_query
from recalld.actors.recall.ranking.scoring import ScoredHit
from recalld.models.reflection import is_digest

CONSTRAINT_CANDIDATES = 10
# A missing line costs far more than a superfluous one, so these probabilities are low.
_MIN_TOP_ANSWER_PROBABILITY = 0.015  # below it, no hit is an answer
_MAX_UNKNOWN_NAMES, _MIN_TOP_PROBABILITY_FOR_UNKNOWN_NAMES = 0.6, 0.15
_MIN_ANSWER_PROBABILITY = 0.006
_MIN_CONSTRAINT_PROBABILITY = 0.03
_LOOKUP_CONSTRAINT_FACTOR = 0.1  # above zero, because some requests are classified as lookups
# In a small store even an unrelated record is a probable answer, so similarity has floors too.
_MIN_TOP_SIMILARITY, _MIN_SIMILARITY, _MIN_CONSTRAINT_SIMILARITY = 0.16, 0.08, 0.02
_MIN_FRACTION_OF_TOP_SIMILARITY = 0.25
_MIN_MATCH_PROBABILITY = 0.03
_CERTAIN_RELEVANCE, _CERTAIN_SIMILARITY = 0.5, 0.55  # selected however far it trails the top hit
_MIN_CONFIDENCE, MAX_UNCERTAIN_MATCHES = 0.75, 3
_PARAPHRASE_SIMILARITY, _FULL_COVERAGE = 0.4, 0.99
_MAX_LOGIT = 4.0
_LONE_QUESTION = re.compile(r"[^.!?\n]{0,200}\?\s*")


class Usefulness(Struct, frozen=True):
    """The probabilities that a hit answers the query, and that it constrains it."""

    answer: float
    constraint: float
    is_useful: bool  # worth a line in a prompt

    @property
    def probability(self) -> float:
        return self.answer + self.constraint - self.answer * self.constraint


def compute_selection_features(
    hits: list[ScoredHit], request_probability: float
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the inputs of the answer model and of the constraint model, with one row for each of `hits`."""
    values = [
        (
            hit.logit,
            # A text with all terms of the query resembles it, even if its vector does not.
            max(hit.candidate.similarity, _PARAPHRASE_SIMILARITY * hit.candidate.term_coverage**2),
            hit.candidate.constraint_logit or 0.0,
            hit.candidate.constraint_logit is not None,
            hit.record.session is not None,
        )
        for hit in hits
    ]
    logits, similarities, constraints, is_constraint, is_turn = np.array(values, np.float32).T
    # A request can introduce a name, so only a lookup is penalized for one that no record has.
    logits -= PARAMETERS.calibration.unknown_names * hits[0].unknown_names * request_probability
    logit_gaps, logits = logits - logits.max(), np.minimum(logits, _MAX_LOGIT)
    shared = [
        logits,
        logit_gaps,
        np.full_like(logits, logits.max()),
        similarities,
        np.sqrt(similarities),
        is_turn,
    ]
    log_ranks = np.log1p(np.sort(-similarities).searchsorted(-similarities).astype(np.float32))
    # A constraint competes with the other constraints, in proportion to how surely it is one.
    constraints = np.minimum(constraints, 2)
    strengths = similarities + 0.04 * constraints
    gaps = strengths - (strengths * is_constraint).max(initial=0)
    turn_terms = [is_turn * similarities, is_turn * log_ranks]  # a turn's own similarity says less
    return (
        np.array([*shared, similarities - similarities.max(), log_ranks, *turn_terms]).T,
        np.array([*shared, gaps, constraints]).T,
    )


def estimate_usefulness(hits: list[ScoredHit], request_probability: float) -> dict[ScoredHit, Usefulness]:
    """`request_probability` is that of the query's `QueryIntent`."""
    if not hits:
        return {}
    answer_features, constraint_features = compute_selection_features(hits, request_probability)
    answers = PARAMETERS.answer.predict_probabilities(answer_features).tolist()
    constraints = PARAMETERS.constraint.predict_probabilities(constraint_features).tolist()
    # The constraint model was fitted on all queries with a `request_probability` above one half.
    constraint_factor = min(max(2 * request_probability, _LOOKUP_CONSTRAINT_FACTOR), 1.0)
    top_similarity = max(hit.candidate.similarity for hit in hits)
    if hits[0].unknown_names * (1 - request_probability) > _MAX_UNKNOWN_NAMES:
        is_probable = max(answers) >= _MIN_TOP_PROBABILITY_FOR_UNKNOWN_NAMES
    else:  # among many like records none is a probable answer, although each is similar to the query
        is_probable = max(answers) >= _MIN_TOP_ANSWER_PROBABILITY or top_similarity >= _PARAPHRASE_SIMILARITY
        is_probable |= any(hit.candidate.term_coverage >= _FULL_COVERAGE for hit in hits)
    can_answer = is_probable and any(_resembles(hit, _MIN_TOP_SIMILARITY) for hit in hits)
    min_answer = _MIN_ANSWER_PROBABILITY if can_answer else 1.0
    min_similarity = max(_MIN_SIMILARITY, _MIN_FRACTION_OF_TOP_SIMILARITY * top_similarity)
    usefulness = {}
    for hit, answer, constraint in zip(hits, answers, constraints, strict=True):
        candidate = hit.candidate
        is_constraint = candidate.constraint_logit is not None
        constraint *= constraint_factor * (
            is_constraint and candidate.similarity >= _MIN_CONSTRAINT_SIMILARITY
        )
        # A turn can answer through the turns around it.
        is_related = _resembles(hit, min_similarity) or hit.record.session is not None
        is_answer = (answer >= min_answer and is_related) or _is_certain(hit)
        usefulness[hit] = Usefulness(
            answer, constraint, is_answer or constraint >= _MIN_CONSTRAINT_PROBABILITY
        )
    return usefulness


def _resembles(hit: ScoredHit, min_similarity: float) -> bool:
    return hit.candidate.similarity >= min_similarity or hit.candidate.term_coverage > 0


def _is_certain(hit: ScoredHit) -> bool:
    is_relevant = hit.relevance >= _CERTAIN_RELEVANCE and _resembles(hit, _MIN_TOP_SIMILARITY)
    return is_relevant or hit.candidate.similarity >= _CERTAIN_SIMILARITY


def drop_uninformative(ranked: list[ScoredHit]) -> list[ScoredHit]:
    """Remove lone questions, which match a query best and answer nothing, and digests below the top hit.

    A digest quotes records on many subjects, each of which is found by itself.
    """
    return [
        hit
        for hit in ranked
        if (hit.record.session is None or not _LONE_QUESTION.fullmatch(hit.record.content))
        and (hit is ranked[0] or hit.record.pinned or not is_digest(hit.record))
    ]


def select_relevant(ranked: list[ScoredHit], confidence: float, query: str) -> list[ScoredHit]:
    """Return the useful hits of `ranked` with their successors; only a few if `confidence` is low."""
    usefulness = estimate_usefulness(ranked, classify_query(query).request_probability)
    is_uncertain = confidence < _MIN_CONFIDENCE
    selected: set[ScoredHit] = set()
    for hit in sorted(ranked, key=lambda hit: usefulness[hit].probability, reverse=True):
        is_likely = usefulness[hit].probability >= _MIN_MATCH_PROBABILITY or _is_certain(hit)
        if not (usefulness[hit].is_useful and (is_likely or is_uncertain)):
            continue
        if any(repeats_text(hit, other) for other in selected):
            continue
        extended = selected.union(hit.list_history())
        if not is_uncertain or not selected or len(extended) <= MAX_UNCERTAIN_MATCHES:
            selected = extended
    return [hit for hit in ranked if hit in selected][: MAX_UNCERTAIN_MATCHES if is_uncertain else None]


def repeats_text(hit: ScoredHit, other: ScoredHit) -> bool:
    """Return whether one is a turn and the other a fact that was extracted from it."""
    return hit.candidate.source_turn_id == other.record.id or other.candidate.source_turn_id == hit.record.id
