"""The composite score of relevance, recency and importance.

Invariant: a record ranks below its successors, the later records that contradict or probably outdate it.
"""

from datetime import datetime

from msgspec import Struct

from recalld.actors.recall.ranking.calibration import Hit, compute_relevance
from recalld.models.config import RecallConfig
from recalld.models.lineage import get_recency_key
from recalld.models.messages.requests import Recall
from recalld.models.messages.search import Candidate, Feature
from recalld.models.records import SPACES, Kind, Record

MIN_SUCCESSOR_PROBABILITY = 0.13  # to rank above the older record
_SECONDS_PER_DAY = 86400
_MIN_SEMANTIC_SIMILARITY = 0.1  # for the match reason "semantic"


class ScoreWeights(Struct, frozen=True):
    semantic: float
    recency: float
    importance: float
    half_life_days: dict[Kind, float]

    @classmethod
    def from_config(cls, config: RecallConfig) -> ScoreWeights:
        by_space = config.space_half_life_days
        half_life_days = {kind: by_space.get(space, config.half_life_days) for kind, space in SPACES.items()}
        return cls(config.semantic_weight, config.recency_weight, config.importance_weight, half_life_days)

    def apply_overrides(self, request: Recall) -> ScoreWeights:
        days = request.half_life_days
        return ScoreWeights(
            self.semantic if request.semantic_weight is None else request.semantic_weight,
            self.recency if request.recency_weight is None else request.recency_weight,
            self.importance if request.importance_weight is None else request.importance_weight,
            self.half_life_days if days is None else dict.fromkeys(SPACES, days),
        )

    def compute_candidate_limit(self, limit: int) -> int:
        """Fetch more candidates if recency and importance can promote one from far below `limit`."""
        return limit + (6 if self.recency + self.importance <= 0.15 * self.semantic else 200)


class ScoredHit(Struct, eq=False):  # hashed by identity
    candidate: Candidate
    record: Record
    evidence: float
    logit: float  # its own, unlike `relevance`, which a successor inherits
    relevance: float
    recency: float
    score: float
    recency_key: tuple[datetime, int]  # breaks ties in score, and orders the sides of a conflict
    reason: str | None
    unknown_names: float
    successors: list[ScoredHit] = []

    def list_history(self) -> list[ScoredHit]:
        """Return this hit and the transitive closure of its successors, newest first."""
        if not self.successors:
            return [self]
        history = [self]
        for hit in history:
            history += [newer for newer in hit.successors if newer not in history]
        return sorted(history, key=lambda hit: hit.recency_key, reverse=True)

    def list_reasons(self) -> list[str]:
        conditions = {
            "semantic": self.candidate.similarity >= _MIN_SEMANTIC_SIMILARITY,
            "keyword": self.candidate.term_coverage > 0,
            "recency": self.recency > 0.5,
            "importance": self.record.importance > 0.5,
        }
        reasons = [reason for reason, applies in conditions.items() if applies]
        return [*reasons, self.reason] if self.reason else reasons

    def explain_score(self, weights: ScoreWeights) -> dict[str, float]:
        """The `score.` entries sum to the score, and the `evidence.` entries to the evidence."""
        components = {
            "score.relevance": weights.semantic * self.relevance,
            "score.recency": weights.recency * self.recency,
            "score.importance": weights.importance * self.record.importance,
        }
        if (boost := self.score - sum(components.values())) > 1e-9:
            components["score.conflict"] = boost
        contributions = self.candidate.contributions
        return components | {f"evidence.{name}": value for name, value in contributions.items() if value}


def rank_hits(hits: dict[str, Hit], weights: ScoreWeights, now: datetime) -> list[ScoredHit]:
    """Score `hits`, with ages measured at `now`, and return them in descending order of score."""
    scored = {}
    for record_id, hit in hits.items():
        record, logit = hit.candidate.record, hit.logit
        # Clamp the age at zero, so that a future `said_at` has a recency of 1.
        age_days = max((now - record.said_at).total_seconds(), 0.0) / _SECONDS_PER_DAY
        recency = 0.5 ** (age_days / weights.half_life_days[record.kind])
        relevance = compute_relevance(logit)
        score = weights.semantic * relevance + weights.recency * recency
        score += weights.importance * record.importance
        recency_key = get_recency_key(record, hit.candidate.write_order)
        scored[record_id] = ScoredHit(
            hit.candidate,
            record,
            hit.evidence,
            logit,
            relevance,
            recency,
            score,
            recency_key,
            hit.reason,
            hit.unknown_names,
        )
    # Oldest first, so that a boost propagates along a chain.
    outdated = [hit for hit in scored.values() if hit.candidate.successors]
    for older in sorted(outdated, key=lambda hit: hit.recency_key):
        for record_id, probability in older.candidate.successors.items():
            if probability >= MIN_SUCCESSOR_PROBABILITY and (newer := scored.get(record_id)):
                if probability < 1 and _get_name_evidence(older) > _get_name_evidence(newer):
                    continue  # the query names someone whom only the older record is about
                older.successors.append(newer)
                if older.relevance > newer.relevance:
                    newer.score += weights.semantic * (older.relevance - newer.relevance)
                    newer.relevance = older.relevance
                    newer.reason = "conflict" if record_id in older.candidate.conflicts else "successor"
                newer.evidence = max(newer.evidence, older.evidence)
                newer.score = max(newer.score, older.score)
    return sorted(scored.values(), key=lambda hit: (hit.score, hit.recency_key), reverse=True)


def _get_name_evidence(hit: ScoredHit) -> float:
    return hit.candidate.contributions.get(Feature.FULL_NAME, 0.0)
