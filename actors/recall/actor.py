"""The recall actor: waits at the write barrier, searches the index, and ranks the candidates."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from recalld.actors.recall.deep.pipeline import DeepPipeline, compute_routing_confidence
from recalld.actors.recall.prompt.context import build_context, compute_max_lines, compute_max_standing_lines
from recalld.actors.recall.prompt.excerpts import find_best_passage
from recalld.actors.recall.prompt.wake import load_wake_result
from recalld.actors.recall.query.analysis import resolve_feature_weights
from recalld.actors.recall.ranking.calibration import Hit, compute_confidence
from recalld.actors.recall.ranking.operational import drop_repetitive_records, select_top_results
from recalld.actors.recall.ranking.scoring import ScoredHit, ScoreWeights, rank_hits
from recalld.actors.recall.ranking.selection import (
    CONSTRAINT_CANDIDATES,
    MAX_UNCERTAIN_MATCHES,
    drop_uninformative,
    select_relevant,
)
from recalld.actors.recall.searcher import Searcher, find_update_pairs
from recalld.actors.runtime.actor import Actor, handler
from recalld.models.descriptions import abbreviate_record
from recalld.models.errors import Unavailable
from recalld.models.messages.base import Inspect, ReportFaults
from recalld.models.messages.ingest import Barrier
from recalld.models.messages.requests import Context, FindOutdated, Recall, Wake
from recalld.models.messages.search import GetPairCounts, ReportLinked, Search
from recalld.models.records import Record
from recalld.models.results import ContextResult, Match, RecallResult
from recalld.models.runs import WakeResult

_MAX_PASSAGE_CHARS = 1000


class RecallActor(Actor):
    name = "recall"

    async def start(self) -> None:
        self._weights = ScoreWeights.from_config(self.config.recall)
        self._baseline_cosines: dict[str, float] = {}
        self._linked_before = 0.0
        self._pair_counts = Counter[tuple[str, str]]()
        self._feature_weights = resolve_feature_weights(self.config.recall.evidence)
        self._faults_by_actor: dict[str, dict[str, str]] = {}
        if self.restarts:
            for name in self.bus.mailboxes.keys() - {self.name, "gateway"}:
                self.spawn(self._fetch_faults, name)

    @handler
    def _handle_faults(self, message: ReportFaults) -> None:
        self._faults_by_actor[message.actor] = message.faults

    @handler
    def _handle_linked(self, message: ReportLinked) -> None:
        self._linked_before = message.timestamp

    @handler
    def _handle_pair_counts(self, message: GetPairCounts) -> list[tuple[str, str, int]]:
        return [(*pair, count) for pair, count in self._pair_counts.items()]

    @handler
    async def _handle_recall(self, request: Recall) -> RecallResult:
        weights = self._weights.apply_overrides(request)
        searcher = self._create_searcher(request, weights.compute_candidate_limit(request.limit))
        search = await self._prepare_search(request, searcher)
        result_count = request.limit
        if request.relevant_only:
            search.constraint_limit = CONSTRAINT_CANDIDATES
            result_count = min(result_count, MAX_UNCERTAIN_MATCHES)
        hits, term_rarity = await self._retrieve_hits(
            request, searcher, search, result_count, request.exploration_budget
        )
        ranked = rank_hits(hits, weights, searcher.now)
        confidence = compute_confidence(hits, search)
        if request.relevant_only:
            ranked = drop_repetitive_records(drop_uninformative(ranked), request.query, searcher.now)
            ranked = select_relevant(ranked, confidence, request.query)
        ranked = select_top_results(
            [hit for hit in ranked if hit.relevance >= request.min_relevance], request.limit
        )
        self._count_pairs(request, ranked)
        matches = [_build_match(hit, request, weights, term_rarity) for hit in ranked]
        searcher.steps.append(f"score: {len(matches)} of {len(hits)} returned, confidence {confidence:.2f}")
        steps = searcher.steps if request.explain else []
        return RecallResult(matches, confidence, self._list_degradations(searcher), steps)

    @handler
    async def _handle_context(self, request: Context) -> ContextResult:
        searcher = self._create_searcher(request, compute_max_lines(request.budget))
        search = await self._prepare_search(request, searcher)
        search.standing_limit = compute_max_standing_lines(request.budget)
        search.constraint_limit = CONSTRAINT_CANDIDATES
        search.exclude_session = request.exclude_session
        hits, term_rarity = await self._retrieve_hits(request, searcher, search, search.limit)
        ranked = rank_hits(hits, self._weights, searcher.now)
        ranked = drop_repetitive_records(drop_uninformative(ranked), request.query, searcher.now)
        result = build_context(ranked, term_rarity, request)
        self._count_pairs(request, (hit for hit in ranked if hit.successors and hit.record.id in result.ids))
        return replace(result, degraded=self._list_degradations(searcher))

    @handler
    async def _handle_find_outdated(self, request: FindOutdated) -> list[Record]:
        (pairs,) = await find_update_pairs(self.bus, request.access, [request.id])
        return [pair.older for pair in pairs if pair.newer.id == request.id]

    @handler
    async def _handle_wake(self, request: Wake) -> WakeResult:
        return await load_wake_result(self.bus, request)

    def _count_pairs(self, request: Recall | Context, hits: Iterable[ScoredHit]) -> None:
        """Count the stored links among `hits`, unless a person is inspecting them with `explain`."""
        for hit in () if request.explain else hits:
            for newer in hit.successors:
                if hit.candidate.successors[newer.record.id] == 1:
                    self._pair_counts[hit.record.id, newer.record.id] += 1

    def _create_searcher(self, request: Recall | Context, limit: int) -> Searcher:
        return Searcher(self.bus, self._feature_weights, request, limit)

    async def _prepare_search(self, request: Recall | Context, searcher: Searcher) -> Search:
        """Embed the query while the barrier is pending."""
        needs_barrier = request.needs_barrier(self.config.shares_store)
        barrier = await self.send(Barrier(after=request.after)) if needs_barrier else None
        (search,) = await searcher.prepare_searches([request.query])
        search.linked_before = self._linked_before
        if barrier:
            searcher.degraded += await barrier
        return search

    async def _retrieve_hits(
        self,
        request: Recall | Context,
        searcher: Searcher,
        search: Search,
        result_count: int,
        exploration_budget: int | None = None,
    ) -> tuple[dict[str, Hit], dict[str, float]]:
        """Return the hits by record id, and the rarity of each query term."""
        config = self.config.recall
        if request.depth != "deep":
            ((hits, rarity, _),) = await searcher.run_searches([search])
            searcher.steps.append(f"search: {len(hits)} candidates")
            if request.depth == "shallow":
                return hits, rarity
            confidence = compute_routing_confidence(hits)
            route = "going deep" if confidence < config.deep_below else "returning"
            searcher.steps.append(f"route: confidence {confidence:.2f}, {route}")
            if confidence >= config.deep_below:
                return hits, rarity

        pipeline = DeepPipeline(searcher, self.config, search, result_count)
        await pipeline.run(config.exploration_budget if exploration_budget is None else exploration_budget)
        return pipeline.hits, pipeline.term_rarity

    def _list_degradations(self, searcher: Searcher) -> list[str]:
        actor_faults = [text for faults in self._faults_by_actor.values() for text in faults.values()]
        return [*dict.fromkeys(searcher.degraded + actor_faults)]

    async def _fetch_faults(self, actor_name: str) -> None:
        with suppress(Unavailable):  # that actor is restarting too, and will report its own faults
            self._faults_by_actor.setdefault(actor_name, (await self.ask(Inspect(), to=actor_name)).faults)


def _build_match(hit: ScoredHit, request: Recall, weights: ScoreWeights, rarity: dict[str, float]) -> Match:
    record, passage = hit.record, None
    if len(record.content) > _MAX_PASSAGE_CHARS and not request.brief:
        passage = find_best_passage(record.content, hit.candidate.passage, rarity, _MAX_PASSAGE_CHARS)
    return Match(
        abbreviate_record(record) if request.brief else record,
        hit.score,
        hit.relevance,
        hit.list_reasons(),
        hit.candidate.conflicts,
        passage,
        hit.explain_score(weights) if request.explain else None,
        [successor.record.id for successor in hit.successors],
    )
