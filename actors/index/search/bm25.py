"""BM25 for one query, with term statistics computed over the searched row set only."""

from itertools import accumulate, pairwise

import numpy as np

from recalld.actors.index.query.aggregates import TermCount
from recalld.actors.index.query.selection import SMALL_SET_ROWS, RowSet, RowSubset
from recalld.actors.index.table import columns
from recalld.actors.index.table.columns import NO_ROWS, Floats, Rows, find_top_k_indices, sort_unique
from recalld.actors.index.table.postings import FREQUENCY_BITS, MAX_FREQUENCY

K1 = 0.9
B = 0.4
_MAX_LENGTH_RATIO = 4  # caps length normalization, or a term unique to a very long text would score zero

_MAX_QUERY_TERMS = 200
_COMMON_TERM_FREQUENCY = 2048  # a term in more rows than this only rescores the other terms' candidates
_MIN_RESCORED_ROWS = 256
_FIXED_POINT_SCALE = 1 << 16


def estimate_frequencies(row_set: RowSet, terms: list[str], sample_size: int) -> list[int]:
    """Count the rows of `row_set` with each of `terms`; by sampling a term's postings above `sample_size`."""
    lists = [*map(row_set.table.terms.get_postings, terms)]
    strides = [len(postings) // sample_size + 1 for postings in lists]
    samples = [postings[::stride] for postings, stride in zip(lists, strides, strict=True)]
    mask = row_set.contains(np.concatenate([NO_ROWS, *samples]) >> FREQUENCY_BITS).tobytes()
    bounds = pairwise(accumulate(map(len, samples), initial=0))
    return [stride * mask.count(1, start, end) for stride, (start, end) in zip(strides, bounds, strict=True)]


class Bm25Search:
    def __init__(self, row_set: RowSet, terms: list[str]) -> None:
        self._row_set, self._table = row_set, row_set.table
        self._mean_length = max(row_set.get_aggregate(TermCount).total / max(row_set.count, 1), 1.0)
        self.terms = list(dict.fromkeys(terms))
        if len(self.terms) > _MAX_QUERY_TERMS:
            count_postings = self._table.terms.count_postings
            self.terms = sorted(filter(count_postings, self.terms), key=count_postings)[:_MAX_QUERY_TERMS]

        fetched = [self._fetch_postings(term) for term in self.terms]
        postings = np.concatenate([NO_ROWS, *(postings for postings, _ in fetched)], dtype=np.intp)
        term_indices = np.arange(len(fetched)).repeat([len(postings) for postings, _ in fetched])
        mask = row_set.contains(row_set.resolve_duplicates(postings >> FREQUENCY_BITS))
        postings, term_indices = postings[mask], term_indices[mask]

        estimates = [estimate for _, estimate in fetched]
        frequencies = np.bincount(term_indices, minlength=len(fetched)) + estimates
        self.document_frequencies = np.minimum(frequencies, row_set.count)
        self.idf: Floats = np.log((row_set.count + 1) / (self.document_frequencies + 0.5)).astype(np.float32)
        self._common_indices = sorted((i for i, n in enumerate(estimates) if n), key=estimates.__getitem__)
        self._rows, self._scores = self._accumulate_scores(postings, term_indices)

    def find_top_rows(self, subset: RowSubset, limit: int) -> Rows:
        """Return the `limit` highest-scoring rows of `subset`, unordered."""
        rows, scores, common = self._rows, self._scores, self._common_indices
        if subset is not self._row_set:
            mask = subset.contains(self._row_set.resolve_duplicates(rows))
            rows, scores = rows[mask], scores[mask]
        if common and len(rows) >= limit and subset.count > SMALL_SET_ROWS:
            indices = find_top_k_indices(scores, max(_MIN_RESCORED_ROWS, 2 * limit))
            indices.sort()
            rows = rows[indices]
            weights = self._look_up_weights([self.terms[index] for index in common], rows)
            scores = scores[indices] + (self.idf[common] * _FIXED_POINT_SCALE) @ weights
        elif common:
            if subset.count <= SMALL_SET_ROWS:
                rows = sort_unique(self._table.duplicates.expand_rows(subset.rows)[0])
            else:
                rows = sort_unique(np.concatenate([rows, self._find_common_term_rows(subset, limit)]))
            scores = self.idf @ self._look_up_weights(self.terms, rows)
            rows, scores = rows[scores > 0], scores[scores > 0]
        return self._row_set.resolve_duplicates(rows[find_top_k_indices(scores, limit)])

    def compute_tf_weights(self, rows: Rows) -> Floats:
        """Return saturated term frequencies, shaped (terms, rows); the maximum over merged duplicates."""
        expanded_rows, canonical_indices = self._table.duplicates.expand_rows(rows)
        weights = self._look_up_weights(self.terms, expanded_rows)
        if canonical_indices:
            np.maximum.at(weights.T, canonical_indices, weights.T[len(rows) :].copy())
        return weights[:, : len(rows)]

    def _look_up_weights(self, terms: list[str], rows: Rows) -> Floats:
        return self._saturate_frequencies(self._table.terms.get_frequencies(terms, rows), rows)

    def _saturate_frequencies(self, frequencies: Rows, rows: Rows) -> Floats:
        lengths = np.minimum(self._table.columns.term_count[rows], _MAX_LENGTH_RATIO * self._mean_length)
        length_norm = lengths * (K1 * B / self._mean_length) + K1 * (1 - B)
        tf = frequencies.astype(np.float32)
        weights: Floats = tf * (K1 + 1) / (tf + length_norm)
        return weights

    def _fetch_postings(self, term: str) -> tuple[Rows, int]:
        """Return a superset of the row set's postings and 0; for a common term, none and their number."""
        row_set, postings = self._row_set, self._table.terms.get_postings(term)
        if len(postings) <= _COMMON_TERM_FREQUENCY:
            return postings, 0
        if row_set.count * 8 < len(postings) and row_set.count <= _COMMON_TERM_FREQUENCY:
            rows = self._table.duplicates.expand_rows(row_set.rows)[0]
            frequencies = self._table.terms.get_frequencies([term], rows)[0]
            return ((rows << FREQUENCY_BITS) | frequencies)[frequencies > 0], 0
        (estimate,) = estimate_frequencies(row_set, [term], 512)
        return (NO_ROWS, estimate) if min(estimate, row_set.count) > _COMMON_TERM_FREQUENCY else (postings, 0)

    def _accumulate_scores(self, postings: Rows, term_indices: Rows) -> tuple[Rows, Floats]:
        """Sum fixed-point scores by row. Packing row and score into one integer makes grouping a sort."""
        rows, scaled_idf = postings >> FREQUENCY_BITS, self.idf * _FIXED_POINT_SCALE
        scores = self._saturate_frequencies(postings & MAX_FREQUENCY, rows) * scaled_idf[term_indices]
        packed = (rows << 32) | scores.astype(np.int64)
        packed.sort()
        rows = packed >> 32
        starts = columns.mark_run_starts(rows).nonzero()[0]
        return rows[starts], np.add.reduceat(packed & 0xFFFFFFFF, starts).astype(np.float32)

    def _find_common_term_rows(self, subset: RowSubset, limit: int) -> Rows:
        """Return the latest rows of the least frequent common terms."""
        matches = NO_ROWS
        for index in self._common_indices:
            postings = self._table.terms.get_postings(self.terms[index])
            for start in (-2 * _COMMON_TERM_FREQUENCY, 0):
                rows = postings[start:] >> FREQUENCY_BITS
                rows = rows[subset.contains(self._row_set.resolve_duplicates(rows))]
                if len(rows) >= max(limit, _MIN_RESCORED_ROWS):
                    break
            matches = np.concatenate([matches, rows[-max(limit, _COMMON_TERM_FREQUENCY) :]])
            if len(matches) >= limit:
                break
        return matches
