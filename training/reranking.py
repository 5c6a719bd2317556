"""Chooses `CUTOFF` in actors/recall/deep/reranking.py: the cheapest that keeps the reranker's recall.

The choice is made on the split `stores` and on every other question of the public sets. The figures that it
prints are from the remaining questions, and from the splits `validation` and `held_out`.
"""

import argparse
import math
import random
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np

from recalld.actors.recall.deep.pipeline import MIN_CANDIDATES
from recalld.actors.recall.deep.reranking import (
    RerankCutoff,
    add_rerank_evidence,
    build_rerank_request,
    sort_hits,
)
from recalld.actors.recall.ranking.calibration import calibrate_candidates
from recalld.models.config import RecallConfig
from training.datasets import read_split
from training.indexing import Collection, Query, index_public_sets, index_store
from training.inference import Floats, score_relevance

type Example = tuple[Collection, Query]

RESULT_COUNTS = (1, 3, 10)
MAX_QUESTIONS = {"locomo": 800, "xquad": 200}
MAX_RECALL_LOSS = 0.002  # at each of RESULT_COUNTS; reranking gains only about 0.01 at 10
NO_RERANKING, REFERENCE = RerankCutoff(-math.inf, 0), RerankCutoff(6.0, MIN_CANDIDATES)
CUTOFFS = [RerankCutoff(*limits) for limits in product((2.0, 2.5, 3.0, 4.0), (2, 3, 4, 6, 8))]


def measure_cutoffs(examples: list[Example], cutoffs: list[RerankCutoff]) -> dict[RerankCutoff, Floats]:
    """Return the mean recall and the mean number of reranked characters, for each of RESULT_COUNTS."""
    config, outcomes = RecallConfig(), defaultdict(list)
    for collection, query in examples:
        search = collection.build_search(query, MIN_CANDIDATES)
        candidates, (hits, rarity, _) = collection.run_search(search)
        ranked, gold_ids = sort_hits(hits), query.gold_ids | query.stale_ids
        request = build_rerank_request(search.text, ranked, rarity, 0, config.rerank_characters, REFERENCE)
        logits = score_relevance(request.query, request.texts)
        for cutoff, count in product(cutoffs, RESULT_COUNTS):
            hits = calibrate_candidates(search, candidates).hits
            ranked = sort_hits(hits)
            request = build_rerank_request(
                search.text, ranked, rarity, count, config.rerank_characters, cutoff
            )
            if request.texts:
                add_rerank_evidence(ranked, logits[: len(request.texts)], config.evidence.rerank)
            top_ids = {hit.candidate.record.id for hit in sort_hits(hits)[:count]}
            character_count = sum(len(request.query + text) for text in request.texts)
            outcomes[cutoff].append((len(top_ids & gold_ids) / len(gold_ids), character_count))
    shape = (len(examples), len(RESULT_COUNTS), 2)
    return {cutoff: np.reshape(rows, shape).mean(axis=0).T for cutoff, rows in outcomes.items()}


def choose_cutoff(examples: list[Example]) -> RerankCutoff:
    results = measure_cutoffs(examples, [REFERENCE, *CUTOFFS])
    min_recalls = results[REFERENCE][0] - MAX_RECALL_LOSS
    costs = {
        cutoff: costs.sum() for cutoff, (recalls, costs) in results.items() if all(recalls >= min_recalls)
    }
    return min(costs, key=costs.__getitem__)


def list_examples(collections: list[Collection]) -> list[Example]:
    examples = [
        (collection, query)
        for collection in collections
        for query in collection.queries
        if query.gold_ids and query.type != "constraint"
    ]
    random.Random(0).shuffle(examples)
    return examples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of the public data sets")
    fitted, held_out = list_examples([*map(index_store, read_split("stores"))]), {}
    for name, collections in index_public_sets(parser.parse_args().data).items():
        examples = list_examples(collections)[: MAX_QUESTIONS.get(name)]
        fitted += examples[::2]
        held_out[name] = examples[1::2]
    held_out["stores"] = list_examples([*map(index_store, read_split("validation") + read_split("held_out"))])
    print(chosen := choose_cutoff(fitted))
    labels = {NO_RERANKING: "not reranked", REFERENCE: "reference", chosen: "chosen"}
    for name, examples in held_out.items():
        print(f"{name}, {len(examples)} questions, at {RESULT_COUNTS} results:")
        for cutoff, (recalls, costs) in measure_cutoffs(examples, [*labels]).items():
            print(f"  {labels[cutoff]}: recall {recalls.round(3)}, characters {costs.round()}")


if __name__ == "__main__":
    main()
