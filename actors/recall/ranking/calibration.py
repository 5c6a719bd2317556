"""Calibrates evidence into a relevance from 0 to 1 that is comparable across queries and stores."""

import math
import re
from typing import NamedTuple

from msgspec import Struct

from recalld.actors.common.ranking_parameters import PARAMETERS
from recalld.models.messages.search import Candidate, Candidates, Feature, Search

_POPULATION_SMOOTHING, _MAX_POPULATION = 4, 1000
_MAX_NGRAMS = 30
_FIRST_UNSPACED_CHARACTER = "\u0e00"  # Thai
# Relevance has a shallow slope, which suits ranking. Confidence is steeper; the two are equal at 0.2.
CONFIDENCE_SLOPE, CONFIDENCE_INTERCEPT = 1.25, 0.347
_NUMBER_MISMATCH_FACTOR = 0.25
_NUMBER = re.compile(r"\d+")


class Hit(Struct):
    """A candidate with the evidence that it has accumulated so far."""

    candidate: Candidate
    evidence: float
    prior_logit: float  # the logit at zero evidence
    unknown_names: float  # the fraction of the query's names that occur in no record
    reason: str | None = None  # why it was retrieved, if not for its similarity to the query

    def add_evidence(self, feature: Feature, evidence: float) -> None:
        self.evidence += evidence
        self.candidate.contributions[feature] = self.candidate.contributions.get(feature, 0.0) + evidence

    def raise_evidence(self, feature: Feature, minimum: float) -> bool:
        """Raise the evidence to `minimum`, attributing the gain to `feature`. Return whether it changed."""
        if is_raised := minimum > self.evidence:
            self.add_evidence(feature, minimum - self.evidence)
        return is_raised

    @property
    def logit(self) -> float:
        return PARAMETERS.calibration.evidence * self.evidence + self.prior_logit


class SearchResult(NamedTuple):
    hits: dict[str, Hit]  # by record id
    term_rarity: dict[str, float]
    name_frequencies: dict[str, int]


def compute_prior_features(candidates: Candidates, population_size: int) -> tuple[float, float, float]:
    """Return the values of `log_population`, `unknown_names` and `ngrams` in `Calibration`."""
    ngram_count = sum(len(term) <= 2 and term >= _FIRST_UNSPACED_CHARACTER for term in candidates.term_rarity)
    return (
        math.log(min(population_size + _POPULATION_SMOOTHING, _MAX_POPULATION)),
        _compute_unknown_fraction(candidates.name_frequencies),
        math.sqrt(min(ngram_count, _MAX_NGRAMS)),
    )


def _compute_unknown_fraction(name_frequencies: list[int]) -> float:
    return name_frequencies.count(0) / (len(name_frequencies) or 1)


def calibrate_candidates(search: Search, candidates: Candidates) -> SearchResult:
    """Give each of `candidates` its prior logit, and add the features that are read from the record."""
    calibration, frequencies = PARAMETERS.calibration, candidates.name_frequencies
    coefficients = calibration.log_population, calibration.unknown_names, calibration.ngrams
    priors = {
        size: calibration.intercept + math.sumprod(coefficients, compute_prior_features(candidates, size))
        for size in {candidate.population_size for candidate in candidates.items}
    }
    full_names = [name for name in search.names if " " in name]
    hits, unknown_names = {}, _compute_unknown_fraction(frequencies)
    for candidate in candidates.items:
        record = candidate.record
        hit = hits[record.id] = Hit(
            candidate, candidate.evidence, priors[candidate.population_size], unknown_names
        )
        if full_names and (count := sum(name in record.content for name in full_names)):
            hit.add_evidence(Feature.FULL_NAME, search.weights[Feature.FULL_NAME] * count / len(full_names))
        if record.verified:
            hit.add_evidence(Feature.VERIFIED, search.weights[Feature.VERIFIED])
        if record.doubt is not None:
            hit.add_evidence(Feature.DOUBTED, search.weights[Feature.DOUBTED])
    return SearchResult(hits, candidates.term_rarity, dict(zip(search.names, frequencies, strict=True)))


def compute_relevance(logit: float) -> float:
    """A sigmoid up to 0.5. Above, it saturates slowly, so that recency cannot reorder all good matches."""
    if logit > 0:
        return 0.5 + 0.5 * logit / (logit + 2)
    return math.exp(logit) / (1 + math.exp(logit))


def compute_confidence(hits: dict[str, Hit], search: Search) -> float:
    """Return the probability that `hits` contains the answer to `search`."""
    if not hits:
        return 0.0
    top_hit = max(hits.values(), key=lambda hit: hit.logit)
    logit = CONFIDENCE_SLOPE * top_hit.logit + CONFIDENCE_INTERCEPT
    confidence = 0.5 + 0.5 * math.tanh(logit / 2)  # the sigmoid, in a form that cannot overflow
    return confidence * (_NUMBER_MISMATCH_FACTOR if _has_other_numbers(top_hit, search) else 1)


def _has_other_numbers(hit: Hit, search: Search) -> bool:
    """Embeddings barely distinguish numbers, so a near copy of the query can be about another one."""
    if not (expected := set(_NUMBER.findall(search.text))):
        return False
    record = hit.candidate.record
    actual = set(_NUMBER.findall(record.content))
    is_dated = any(start <= record.created_at.timestamp() < end for start, end in search.date_ranges)
    return not (is_dated or expected <= actual or actual <= expected)
