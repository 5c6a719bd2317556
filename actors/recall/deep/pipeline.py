"""Deep recall: decompose the query, search, rerank, then expand through links and follow-up queries."""

import math
from collections.abc import Iterable
from itertools import chain

import msgspec
from msgspec.structs import replace

from recalld.actors.recall.deep.follow_up import HOP_PENALTY, build_follow_up, select_targets
from recalld.actors.recall.deep.reranking import add_rerank_evidence, build_rerank_request, sort_hits
from recalld.actors.recall.query.analysis import ANALYSIS_PROMPT, parse_sub_queries, split_query
from recalld.actors.recall.ranking.calibration import Hit, compute_relevance
from recalld.actors.recall.searcher import Searcher
from recalld.models.config import Config
from recalld.models.errors import Unavailable
from recalld.models.messages.inference import Chat
from recalld.models.messages.search import Feature, Search
from recalld.models.secrets import mask_secrets

MIN_CANDIDATES = 30
_SUB_QUERY_PENALTY = 0.5  # the evidence lost by matching a sub-query rather than the full query
_LLM_TIMEOUT_SECONDS = 10.0
_MAX_LLM_QUERY_CHARS = 8000
_MAX_FOLLOW_UP_ORIGINS = 2
_MAX_LINK_ORIGINS = 5
_MIN_ORIGIN_RELEVANCE = 0.1


def compute_routing_confidence(hits: dict[str, Hit]) -> float:
    """Return the top hit's relevance, discounted for the query terms that it lacks."""
    if not hits:
        return 0.0
    top_hit = max(hits.values(), key=lambda hit: hit.logit)
    return compute_relevance(top_hit.logit) * (0.5 + 0.5 * top_hit.candidate.term_coverage)


class DeepPipeline:
    def __init__(self, searcher: Searcher, config: Config, search: Search, result_count: int) -> None:
        """`result_count` is the number of top hits that the caller uses."""
        self.hits: dict[str, Hit] = {}
        self.term_rarity: dict[str, float] = {}
        self._searcher = searcher
        self._config = config
        self._result_count = result_count
        self._search = self._extend_search(search)
        self._log_step = searcher.steps.append
        self._follow_up_origin_ids: set[str] = set()
        self._link_origin_ids: set[str] = set()
        self._default_gain = 0.0  # the rerank evidence imputed for hits that were not reranked

    async def run(self, max_rounds: int) -> None:
        """Fill `hits` and `term_rarity`, expanding the results at most `max_rounds` times."""
        await self._run_searches(await self._decompose_query())
        await self._rerank_hits()
        confidence = compute_routing_confidence(self.hits)
        is_uncertain = confidence < self._config.recall.explore_below
        route = "exploring" if is_uncertain and max_rounds else "returning"
        self._log_step(f"route: confidence {confidence:.2f}, {route}")
        for _ in range(max_rounds):
            # Links are created deliberately, so they are followed at any confidence.
            boosted_count = await self._follow_links() + (await self._run_follow_ups() if is_uncertain else 0)
            if not boosted_count:
                break

    def _extend_search(self, search: Search) -> Search:
        weights = search.weights | {Feature.SCOPE: self._config.recall.evidence.scope}
        return replace(search, weights=weights, limit=max(search.limit, MIN_CANDIDATES), include_links=True)

    async def _decompose_query(self) -> list[str]:
        query = self._searcher.query
        sub_queries, method = split_query(query), "rules"
        if self._config.llm and len(query) >= self._config.recall.query_analysis_threshold:
            quoted = msgspec.json.encode(mask_secrets(query)[-_MAX_LLM_QUERY_CHARS:]).decode()
            chat = Chat(system=ANALYSIS_PROMPT, user=quoted, max_tokens=256, timeout=_LLM_TIMEOUT_SECONDS)
            try:
                sub_queries = parse_sub_queries(await self._searcher.bus.ask(chat)) or sub_queries
                method = "the LLM"
            except (Unavailable, msgspec.DecodeError) as error:
                cause = error if isinstance(error, Unavailable) else "its reply was malformed"
                self._searcher.degraded.append(f"the query was analysed without the LLM: {cause}")
        summary = f"analyse: {len(sub_queries)} sub-queries by {method}"
        self._log_step("; ".join([summary, *map(repr, sub_queries)]))
        return sub_queries

    async def _run_searches(self, sub_queries: list[str]) -> None:
        searches = await self._searcher.prepare_searches(sub_queries) if sub_queries else []
        results = await self._searcher.run_searches([self._search, *map(self._extend_search, searches)])
        self.hits, self.term_rarity, _ = results[0]
        for result in results[1:]:
            for record_id, hit in result.hits.items():
                if existing := self.hits.get(record_id):
                    existing.raise_evidence(Feature.SUB_QUERY, hit.evidence - _SUB_QUERY_PENALTY)
                else:
                    hit.add_evidence(Feature.SUB_QUERY, -_SUB_QUERY_PENALTY)
                    self.hits[record_id] = hit
        self._log_step(f"search: {len(self.hits)} candidates from all scopes, boosting those in the query")

    async def _rerank_hits(self) -> None:
        config, ranked = self._config.recall, sort_hits(self.hits)
        request = build_rerank_request(
            self._search.text, ranked, self.term_rarity, self._result_count, config.rerank_characters
        )
        if not request.texts:
            return
        try:
            logits = await self._searcher.bus.ask(request)
        except Unavailable as error:
            self._searcher.degraded.append(f"not reranked: {error}")
            return
        self._default_gain = add_rerank_evidence(ranked, logits, config.evidence.rerank)
        self._log_step(f"rerank: the top {len(logits)} by the cross-encoder")

    def _take_origins(self, count: int, visited_ids: set[str]) -> list[Hit]:
        """Return up to `count` top hits that are not in `visited_ids`, and add them to it."""
        top_hits = sort_hits(self.hits)[: count + len(visited_ids)]
        unvisited = (hit for hit in top_hits if hit.candidate.record.id not in visited_ids)
        origins = [hit for hit in unvisited if compute_relevance(hit.logit) >= _MIN_ORIGIN_RELEVANCE][:count]
        visited_ids.update(hit.candidate.record.id for hit in origins)
        return origins

    async def _follow_links(self) -> int:
        origins = self._take_origins(_MAX_LINK_ORIGINS, self._link_origin_ids)
        links = [(origin, target_id) for origin in origins for target_id in origin.candidate.links]
        if not links:
            return 0
        fetched = await self._fetch_hits([target_id for _, target_id in links])
        targets = ((id, origin.evidence - HOP_PENALTY) for origin, id in links if id in fetched)
        boosted_count = self._boost_hits(targets, Feature.LINK)
        self._log_step(f"explore: {len(links)} links boosted {boosted_count}")
        return boosted_count

    async def _run_follow_ups(self) -> int:
        searcher, rarity = self._searcher, self.term_rarity
        origins = self._take_origins(_MAX_FOLLOW_UP_ORIGINS, self._follow_up_origin_ids)
        # A target gains at most its origin's evidence less the penalty, which must suffice to be returned.
        unused_hits = sort_hits(self.hits)[self._result_count :]
        min_evidence = unused_hits[0].evidence if unused_hits else -math.inf
        origins = [hit for hit in origins if hit.evidence - HOP_PENALTY > min_evidence]
        queries = [query for hit in origins if (query := build_follow_up(hit, searcher.query, rarity))]
        if not queries:
            return 0
        searches = await searcher.prepare_searches([query.text for query in queries])
        for search, query in zip(searches, queries, strict=True):
            search.names = query.bridge_entities
        target_lists = map(select_targets, queries, await searcher.run_searches(searches), strict=True)
        targets = [(id, evidence) for id, evidence in chain(*target_lists) if evidence > min_evidence]
        if missing_ids := [target_id for target_id, _ in targets if target_id not in self.hits]:
            await self._fetch_hits(missing_ids)
        boosted_count = self._boost_hits(targets, Feature.FOLLOW_UP)
        self._log_step(f"explore: {', '.join(repr(query.text) for query in queries)} boosted {boosted_count}")
        return boosted_count

    async def _fetch_hits(self, ids: list[str]) -> dict[str, Hit]:
        """Repeat the search so that it includes `ids`, and merge its new hits into `self.hits`."""
        (result,) = await self._searcher.run_searches([replace(self._search, include_ids=ids)])
        for record_id, hit in result.hits.items():
            if self.hits.setdefault(record_id, hit) is hit:
                hit.add_evidence(Feature.RERANK, self._default_gain)
        return result.hits

    def _boost_hits(self, targets: Iterable[tuple[str, float]], feature: Feature) -> int:
        boosted_count = 0
        for record_id, evidence in targets:
            if (hit := self.hits.get(record_id)) and hit.raise_evidence(feature, evidence):
                hit.reason = feature
                boosted_count += 1
        return boosted_count
