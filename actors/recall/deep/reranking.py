"""Chooses the hits that the cross-encoder scores, and turns its logits into evidence."""

from operator import attrgetter
from statistics import median
from typing import NamedTuple

from recalld.actors.recall.prompt.excerpts import find_best_passage
from recalld.actors.recall.ranking.calibration import Hit
from recalld.models.messages.inference import Rerank
from recalld.models.messages.search import Feature

_MAX_CHARS = 400  # of a memory, and of the query
_NEUTRAL_LOGIT = -2.0  # neither adds nor removes evidence


class RerankCutoff(NamedTuple):
    """Past either limit, reranking rarely changes the results."""

    evidence_gap: float  # below the top hit
    extra_ranks: int  # after the last rank that is returned


CUTOFF = RerankCutoff(evidence_gap=4.0, extra_ranks=6)  # chosen by training/reranking.py


def sort_hits(hits: dict[str, Hit]) -> list[Hit]:
    return sorted(hits.values(), key=attrgetter("logit", "candidate.write_order"), reverse=True)


def build_rerank_request(
    query: str,
    ranked: list[Hit],
    term_rarity: dict[str, float],
    result_count: int,
    max_bytes: int,
    cutoff: RerankCutoff = CUTOFF,
) -> Rerank:
    """Return the best passages of the first of `ranked`, which can change the top `result_count`."""
    query, texts = query[-_MAX_CHARS:], []
    for hit in ranked[: result_count + cutoff.extra_ranks]:
        content = hit.candidate.record.content
        text = content[slice(*find_best_passage(content, hit.candidate.passage, term_rarity, _MAX_CHARS))]
        max_bytes -= len(query.encode()) + len(text.encode())
        if max_bytes < 0 or hit.evidence < ranked[0].evidence - cutoff.evidence_gap:
            break
        texts.append(text)
    return Rerank(query=query, texts=texts)


def add_rerank_evidence(ranked: list[Hit], logits: list[float], weight: float) -> float:
    """`logits` are those of the first of `ranked`. Return the evidence that is imputed for the others."""
    gains = [weight * (logit - _NEUTRAL_LOGIT) for logit in logits]
    default_gain = min(0.0, median(sorted(gains)[: len(gains) // 2 + 1]))
    for rank, hit in enumerate(ranked):
        hit.add_evidence(Feature.RERANK, gains[rank] if rank < len(gains) else default_gain)
    return default_gain
