"""Hybrid search: builds a candidate pool, scores it by a weighted feature sum, and returns the top rows."""

import numpy as np

from recalld.actors.common.ranking_parameters import PARAMETERS
from recalld.actors.index.query.relations import find_conflicts
from recalld.actors.index.query.selection import Selector
from recalld.actors.index.search import candidates, operational
from recalld.actors.index.search.bm25 import Bm25Search, estimate_frequencies
from recalld.actors.index.search.conflicts import compute_closure, expand_linked_successors
from recalld.actors.index.search.features import CorpusStatistics, PoolMatch, RankingFeatures
from recalld.actors.index.search.successors import Pairs, build_pairs, has_scope_peer, predict_successors
from recalld.actors.index.search.vector import VectorSearch
from recalld.actors.index.table.columns import NO_ROWS, Floats, Rows, find_top_k_indices
from recalld.actors.index.table.content_profile import ProfileColumn
from recalld.actors.index.table.facets import NOT_CONSTRAINT, NOT_STANDING, RUN_NOTE
from recalld.actors.index.table.terms import extract_terms
from recalld.models.messages.search import Candidate, Candidates, Feature, Search
from recalld.models.records import DISTINCT_FROM

_MAX_LINKS_PER_RECORD = 20
_MAX_SAMPLED_POSTINGS = 8192
# Successors are inferred for the top few rows, among the top rows.
_SUCCESSOR_ANCHORS, _SUCCESSOR_POOL_SIZE, _MAX_INFERRED_SUCCESSORS = 4, 24, 2
# The update classifier misses about one update in five, so a pair that it has left unlinked is less probable.
_UNLINKED_LIKELIHOOD = 0.25


def run_search(selector: Selector, search: Search) -> Candidates:
    """Return the candidates for `search`. Raises the errors of `Selector.select`."""
    return _CandidatePool(selector, search).rank_candidates()


class _CandidatePool:
    def __init__(self, selector: Selector, search: Search) -> None:
        self._search, self._selector, self._table = search, selector, selector.table
        self._row_set = row_set = selector.select(search.access, search.where, excluded_facets=RUN_NOTE)
        self._bm25 = bm25 = Bm25Search(row_set, extract_terms(search.text))
        self._vectors = vectors = self._create_vector_search()

        # These rows are returned whatever their score.
        self._required_rows: Rows = np.array(row_set.find_rows_by_id(search.include_ids), np.intp)
        if search.standing_limit:
            rows = candidates.find_standing_rows(selector, row_set, search.limit, search.standing_limit)
            self._required_rows = np.concatenate([self._required_rows, rows])
        if search.constraint_limit and vectors:
            rows = candidates.find_constraint_rows(selector, row_set, vectors, search.constraint_limit)
            self._required_rows = np.concatenate([self._required_rows, rows])
        self._named_scope_rows = NO_ROWS
        if Feature.SCOPE in search.weights:
            self._named_scope_rows = candidates.find_rows_by_scope_name(selector, row_set, bm25.terms)

        self._retrieved = candidates.retrieve_top_rows(row_set, bm25, vectors, search.limit)
        pool = [self._retrieved, self._required_rows]
        # Retrieve again within the subsets that the query boosts, or that operational records displaced.
        dated_rows = candidates.find_rows_by_date(row_set, search.date_ranges)
        for rows in filter(len, (self._named_scope_rows, dated_rows)):
            pool.append(candidates.scan_top_rows(rows, bm25, vectors, search.limit))
        self._knowledge = operational.select_displaced_knowledge(selector, row_set, self._retrieved)
        if self._knowledge:
            pool.append(candidates.retrieve_top_rows(self._knowledge, bm25, vectors, search.limit))
        rows = candidates.add_adjacent_turns(row_set, np.concatenate(pool))
        self._rows, self._successors = expand_linked_successors(row_set, rows)
        self._excluded_rows = NO_ROWS
        if search.exclude_session is not None:
            self._excluded_rows = self._table.tags.get_rows(f"session {search.exclude_session}")
        self._is_operational = operational.mask_operational(row_set, self._rows)

    def rank_candidates(self) -> Candidates:
        search, row_set, bm25 = self._search, self._row_set, self._bm25
        counts, sample = bm25.document_frequencies.tolist(), row_set.sample_rows()
        cosines, top_passages = self._compute_cosines(np.concatenate([self._rows, sample]))
        match = PoolMatch(bm25.terms, bm25.compute_tf_weights(self._rows), cosines[: len(self._rows)])
        corpus = CorpusStatistics(row_set.count, counts, cosines[len(self._rows) :])
        features, contributions = self._compute_features(match, corpus)
        scores = contributions.sum(axis=0)
        if not self._knowledge:
            top_rows = self._rows[find_top_k_indices(scores, search.limit)]
            self._knowledge = operational.select_displaced_knowledge(self._selector, row_set, top_rows)
        population = row_set.count  # of a fact or preference
        if knowledge := self._knowledge:
            # Normalize facts against facts: many reports on one topic would make its terms look common.
            sample_cosines = corpus.sample_cosines[knowledge.contains(sample)]
            knowledge_counts = estimate_frequencies(knowledge, bm25.terms, _MAX_SAMPLED_POSTINGS)
            corpus = CorpusStatistics(knowledge.count, knowledge_counts, sample_cosines)
            _, knowledge_contributions = self._compute_features(match, corpus)
            contributions = np.where(self._is_operational, contributions, knowledge_contributions)
            scores = contributions.sum(axis=0)
            population = operational.count_knowledge_population(row_set, knowledge, self._retrieved)

        indices = self._select_indices(features, scores)
        items = self._build_candidates(indices, features, scores, population)
        self._add_passages(items, self._rows[indices], top_passages[indices])
        if search.explain:
            for item, values in zip(items, contributions[:, indices].T.tolist(), strict=True):
                item.contributions = dict(zip(features.values, values, strict=True))
        frequencies = dict(zip(bm25.terms, counts, strict=True))
        name_counts = ([frequencies.get(term, 0) for term in extract_terms(name)] for name in search.names)
        rarities = zip(bm25.terms, features.term_rarity, strict=True)
        return Candidates(
            items,
            {term: rarity for term, rarity in rarities if frequencies[term]},
            [min(term_counts, default=row_set.count) for term_counts in name_counts],
            compared_vectors=search.vector is not None and self._table.model in (None, search.vector.model),
        )

    def _create_vector_search(self) -> VectorSearch | None:
        vector, table = self._search.vector, self._table
        if vector is None or vector.model != table.model or len(vector.data) != 4 * table.passages.dimensions:
            return None
        return VectorSearch(self._row_set, np.frombuffer(vector.data, np.float32))

    def _compute_cosines(self, rows: Rows) -> tuple[Floats, Rows]:
        if self._vectors is None:
            return np.full(len(rows), np.nan, np.float32), np.zeros_like(rows)
        return self._vectors.compute_cosines(rows)

    def _compute_features(self, match: PoolMatch, corpus: CorpusStatistics) -> tuple[RankingFeatures, Floats]:
        """Return the features, and their weighted values with shape (features, rows)."""
        features = RankingFeatures(self._row_set, self._rows, self._search, match, corpus)
        if len(self._named_scope_rows):
            features.values[Feature.SCOPE] = np.isin(self._rows, self._named_scope_rows)
        weights = np.array([self._search.weights[feature] for feature in features.values], np.float32)
        return features, np.array([*features.values.values()], np.float32) * weights[:, None]

    def _build_top_pairs(self, features: RankingFeatures, scores: Floats, order: Rows) -> Pairs:
        """Return the pairs among the top rows, where `order` sorts the pool by descending `scores`."""
        top = order[:_SUCCESSOR_POOL_SIZE]
        scores = scores[top]
        row_features = np.array([scores, scores[:1] - scores, features.similarity[top]], np.float32).T
        is_anchor = np.arange(len(top)) < _SUCCESSOR_ANCHORS
        return build_pairs(
            self._table, self._rows[top], self._search.baseline_cosine, row_features, is_anchor
        )

    def _add_inferred_successors(self, features: RankingFeatures, scores: Floats, order: Rows) -> None:
        # A query that names a date, or quotes a record, asks for that record and not for its successor.
        if len(order) < 2 or self._search.date_ranges or not self._vectors:
            return
        if features.values[Feature.VERBATIM][order[0]]:
            return
        columns = self._table.columns
        if not has_scope_peer(self._table, self._rows[order[:_SUCCESSOR_POOL_SIZE]], _SUCCESSOR_ANCHORS):
            return
        identifiers = features.values.get(Feature.IDENTIFIER)
        pairs = self._build_top_pairs(features, scores, order)
        for probability, older, newer in predict_successors(self._table, pairs, PARAMETERS.query_successor):
            if identifiers is not None and np.diff(identifiers[self._rows.searchsorted([newer, older])]) > 0:
                continue  # the query names an identifier that only the older record has
            if columns.updated_at[columns.content_row[newer]] < self._search.linked_before * 1e6:
                probability *= _UNLINKED_LIKELIHOOD / (1 - probability + probability * _UNLINKED_LIKELIHOOD)
            if len(self._successors[older]) < _MAX_INFERRED_SUCCESSORS:
                self._successors[older].setdefault(newer, probability)

    def _select_indices(self, features: RankingFeatures, scores: Floats) -> Rows:
        """Return the pool indices of the rows to return. Ties go to the later row."""
        order, limit = scores.argsort(kind="stable")[::-1], self._search.limit
        if len(self._excluded_rows):
            order = order[~np.isin(self._rows[order], self._excluded_rows)]
        self._add_inferred_successors(features, scores, order)
        indices = order[:limit]
        if self._knowledge:
            is_operational = self._is_operational[order]
            indices = np.concatenate([order[is_operational][:limit], order[~is_operational][:limit]])
        rows = compute_closure(
            [*self._rows[indices].tolist(), *self._required_rows.tolist()], self._successors
        )
        if len(self._excluded_rows):
            excluded = set(self._excluded_rows.tolist())
            rows = [row for row in rows if excluded.isdisjoint((row, self._table.find_origin(row)))]
        return self._rows.searchsorted(rows)

    def _build_candidates(
        self, indices: Rows, features: RankingFeatures, scores: Floats, population: int
    ) -> list[Candidate]:
        table, search = self._table, self._search
        rows = self._rows[indices]
        sizes = (population, self._row_set.count)  # the population size, by `is_operational`
        items = [
            Candidate(table.get_raw_record(row), evidence, similarity, coverage, sizes[is_operational], order)
            for row, evidence, similarity, coverage, is_operational, order in zip(
                rows.tolist(),
                scores[indices].tolist(),
                features.similarity[indices].tolist(),
                features.term_coverage[indices].tolist(),
                self._is_operational[indices].tolist(),
                table.columns.write_order[rows].tolist(),
                strict=True,
            )
        ]
        if search.constraint_limit:
            self._add_prompt_fields(items, rows)
        conflicts = find_conflicts(table, rows, search.access, search.where.all_private)
        for item, row in zip(items, rows.tolist(), strict=True):
            if row in conflicts:
                item.conflicts = conflicts[row]
            if search.include_links and table.ids[row] in table.links:
                item.links = self._find_linked_ids(table.ids[row])
            if successors := self._successors.get(row):
                item.successors = {table.ids[newer]: probability for newer, probability in successors.items()}
        return items

    def _add_passages(self, items: list[Candidate], rows: Rows, top_passages: Rows) -> None:
        columns, spans = self._table.columns, self._table.passages.columns
        for index in (columns.passage_count[columns.content_row[rows]] > 1).nonzero()[0].tolist():
            if passage := top_passages.item(index):
                items[index].passage = spans.start.item(passage), spans.end.item(passage)

    def _add_prompt_fields(self, items: list[Candidate], rows: Rows) -> None:
        table = self._table
        logits = table.columns.profile[rows, ProfileColumn.CONSTRAINT].tolist()
        row_facets = table.columns.facets[rows].tolist()
        for item, row, logit, facets in zip(items, rows.tolist(), logits, row_facets, strict=True):
            item.constraint_logit = None if facets & NOT_CONSTRAINT else logit
            item.is_standing = not facets & NOT_STANDING
            if (origin := table.find_origin(row)) != row:
                item.source_turn_id = table.ids[origin]
        for index in operational.find_repetitive_indices(self._selector, self._row_set, rows):
            items[index].is_repetitive = True

    def _find_linked_ids(self, record_id: str) -> list[str]:
        adjacent = self._table.links.find_adjacent(record_id, None)
        ids = [*dict.fromkeys(other_id for other_id, link, _ in adjacent if link.relation != DISTINCT_FROM)]
        return [self._table.ids[row] for row in self._row_set.find_rows_by_id(ids)[:_MAX_LINKS_PER_RECORD]]
