"""The ranking policy for operational records (tasks and context).

An agent can write hundreds of similar reports on one subject. They all match a query about that subject, and
must not displace the facts and preferences that answer it. This module decides which are returned, from the
statistics that actors/index/search/operational.py computes.
"""

import math
import re
from datetime import datetime

from recalld.actors.recall.query.dates import extract_date_ranges
from recalld.actors.recall.ranking.scoring import ScoredHit
from recalld.models.records import Record

# The fraction of the results that operational records can always fill; less if they dominate the population.
_QUOTA, _DOMINANT_QUOTA = 0.8, 0.2
# Past the quota they yield to a hit with this relevance or, if they dominate, to the best of the other kinds.
_MIN_PRIORITY_RELEVANCE = 0.15
_MIN_PRIORITY_EVIDENCE, _MAX_PRIORITY_EVIDENCE_GAP = 0.8, 4.5

# These apply to prompts only.
_MIN_ANSWER_RELEVANCE = 0.07  # about nine in ten answers to a paraphrased question reach this
MAX_LINES_PER_TEMPLATE = 3
_MIN_REPETITIVE_HITS = 8  # fewer are not filtered
_OUTLIER_EVIDENCE_MARGIN = 2.5  # over the repetitive hit at rank _MIN_REPETITIVE_HITS
_SAMPLE_SIZE = 3
_MIN_SAMPLE_COVERAGE, _MIN_SAMPLE_SIMILARITY = 0.9, 0.5
_ACTIVITY_QUERY = re.compile(
    r"\b(?:latest|lately|recent(?:ly)?|so far|status|progress|today|yesterday|last (?:time|run|week|night)"
    r"|(?:did|have|has) (?:i|we|you|anyone) (?:already|do|done|ever|last)|been (?:doing|working))\b",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\d+")


def select_top_results(ranked: list[ScoredHit], limit: int) -> list[ScoredHit]:
    """Return the top `limit` of `ranked`; operational hits past their quota yield to relevant knowledge."""
    if not any(hit.record.space == "operations" for hit in ranked[:limit]):
        return ranked[:limit]
    knowledge = [hit for hit in ranked if hit.record.space != "operations"]
    # Successors of knowledge are exempt from the quota, or it could be selected without them.
    successors = {
        newer
        for hit in ranked
        if hit.record.space != "operations" or hit.candidate.conflicts
        for newer in hit.successors
    }
    operational = [hit for hit in ranked if hit.record.space == "operations" and hit not in successors]
    if not knowledge or not operational:
        return ranked[:limit]
    min_evidence, quota = math.inf, _QUOTA
    if operational[0].candidate.population_size > 2 * knowledge[0].candidate.population_size:
        top_evidence = max(hit.evidence for hit in knowledge)
        min_evidence = max(top_evidence - _MAX_PRIORITY_EVIDENCE_GAP, _MIN_PRIORITY_EVIDENCE)
        quota = _DOMINANT_QUOTA
    over_quota = set(operational[max(1, int(limit * quota)) :])
    prioritized = [
        hit
        for hit in ranked
        if hit not in over_quota
        and (hit.relevance >= _MIN_PRIORITY_RELEVANCE or hit.evidence >= min_evidence)
    ]
    selected = set([*dict.fromkeys(prioritized + ranked)][:limit])
    return [hit for hit in ranked if hit in selected]


def drop_repetitive_records(ranked: list[ScoredHit], query: str, now: datetime) -> list[ScoredHit]:
    """Remove the repetitive hits from `ranked`, except outliers in evidence.

    A sample is also retained if `query` is about recent activity, or if the sample matches it closely
    and no other hit answers it.
    """
    repetitive = sample = [hit for hit in ranked if hit.candidate.is_repetitive]
    if len(repetitive) < _MIN_REPETITIVE_HITS:
        return ranked
    evidence = {hit: hit.candidate.evidence for hit in repetitive}  # without what a successor inherits
    threshold = sorted(evidence.values())[-_MIN_REPETITIVE_HITS] + _OUTLIER_EVIDENCE_MARGIN
    if not (extract_date_ranges(query, now) or _ACTIVITY_QUERY.search(query)):
        answers = [hit for hit in ranked if hit.relevance >= _MIN_ANSWER_RELEVANCE and hit not in evidence]
        sample = [
            hit
            for hit in repetitive
            if hit.candidate.term_coverage >= _MIN_SAMPLE_COVERAGE
            or (hit.candidate.similarity >= _MIN_SAMPLE_SIMILARITY and not answers)
        ]
        # Among few facts even an unrelated one is relevant, so it needs a query term to replace these.
        if any(hit.candidate.term_coverage for hit in answers):
            sample = []
    dropped = {hit for hit in repetitive if evidence[hit] < threshold}.difference(sample[:_SAMPLE_SIZE])
    # Every fact has later reports on its subject, so a dropped one follows it only as a contradiction.
    for hit in set(ranked).difference(repetitive):
        conflicts = hit.candidate.conflicts
        hit.successors = [
            newer for newer in hit.successors if newer not in dropped or newer.record.id in conflicts
        ]
    return [hit for hit in ranked if hit not in dropped]


def extract_template(record: Record, text: str) -> str:
    """Operational records whose `text` differs only in numbers have the same template."""
    return _NUMBER.sub("", text) if record.space == "operations" else text
