"""Fits every ranking parameter on all sets together, and writes actors/common/ranking_parameters.json.

The stages run in order, each with the results of the earlier ones: feature weights, the successor
networks, calibration and the selection of lines. It prints each set's figure with that set left out.
"""

import argparse
import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from recalld.actors.common.content_classifier import compute_logits
from recalld.actors.common.ranking_parameters import PARAMETERS, PARAMETERS_PATH, Calibration, Layer, Network
from recalld.actors.index.search import hybrid
from recalld.actors.index.search.predecessors import build_anchor_pairs
from recalld.actors.index.search.successors import Pairs
from recalld.actors.index.table import content_profile
from recalld.actors.recall.query.analysis import classify_query
from recalld.actors.recall.ranking.calibration import (
    CONFIDENCE_INTERCEPT,
    CONFIDENCE_SLOPE,
    compute_prior_features,
)
from recalld.actors.recall.ranking.scoring import ScoreWeights, rank_hits
from recalld.actors.recall.ranking.selection import CONSTRAINT_CANDIDATES, compute_selection_features
from recalld.models.access import FULL_ACCESS
from recalld.models.config import EvidenceWeights, RecallConfig
from recalld.models.filters import Filter
from training.content_classifier import predict_out_of_fold
from training.datasets import read_split
from training.indexing import (
    NOW,
    Collection,
    Query,
    build_lookup_queries,
    compose_case_stores,
    compose_dialogue_stores,
    compose_pair_stores,
    index_public_sets,
    index_sentences,
    index_store,
    sample_collection,
)

type Array = NDArray[Any]
type Sets = dict[str, list[Collection]]

FITTED_FEATURES = [field.name for field in msgspec.structs.fields(EvidenceWeights) if field.default is None]
MEANING_WEIGHT = 7.5  # fixes the scale of evidence
POOL_SIZE = 80
TOP_K = 10
RANK_SHARPNESS = 5.0
TEMPERATURES, STEP_COUNT = (0.8, 0.1), 120
WEIGHT_PENALTY = 1e-4
OBJECTIVES = {  # for each set, the weight of recall at each cutoff rank
    "locomo": {TOP_K: 2.0},
    "longmemeval": {TOP_K: 2.0},
    "xquad": {TOP_K: 1.0},
    "stores": {TOP_K: 0.5, 2: 0.5},
}
# Rows between anchors. The last three sets show how rare an update is among similar texts.
ANCHOR_STRIDES = {"stores": 1, "cases": 1, "dialogues": 1, "sentences": 1, "longmemeval": 12}
ENSEMBLE_SIZE = 4  # one network varies with its seed; a larger or less regularized one misses plain updates
MAX_QUERIES_PER_SET = 400  # in calibration and selection


class RankingExamples(NamedTuple):
    features: torch.Tensor  # (queries, candidates, features)
    is_gold: torch.Tensor  # (queries, candidates)
    is_negative: torch.Tensor
    gold_counts: torch.Tensor  # including gold records outside the pool


def collect_ranking_examples(collections: list[Collection]) -> RankingExamples:
    queries = [
        (collection, query)
        for collection in collections
        for query in collection.queries
        if query.type in ("stable", "changed")
    ]
    features = np.zeros((len(queries), POOL_SIZE, len(FITTED_FEATURES)), np.float32)
    is_gold, is_negative = np.zeros((2, len(queries), POOL_SIZE), np.bool_)
    for index, (collection, query) in enumerate(queries):
        _, result = collection.run_search(collection.build_search(query, POOL_SIZE, explain=True))
        hits = sorted(result.hits.items(), key=lambda item: -item[1].evidence)[:POOL_SIZE]
        for rank, (record_id, hit) in enumerate(hits):
            contributions: dict[Any, float] = hit.candidate.contributions
            features[index, rank] = [contributions.get(name, 0.0) for name in FITTED_FEATURES]
            is_gold[index, rank] = record_id in query.gold_ids
            is_negative[index, rank] = record_id not in query.gold_ids | query.stale_ids
    features /= [PARAMETERS.evidence[name] for name in FITTED_FEATURES]
    gold_counts = torch.tensor([len(query.gold_ids) for _, query in queries])
    return RankingExamples(*map(torch.from_numpy, (features, is_gold, is_negative)), gold_counts)


def fit_feature_weights(examples: dict[str, RankingExamples]) -> torch.Tensor:
    """Maximize a smooth form of `OBJECTIVES`, which becomes sharper as the temperature falls."""
    weights = torch.zeros(len(FITTED_FEATURES), requires_grad=True)
    is_meaning = torch.tensor([name == "meaning" for name in FITTED_FEATURES])
    optimizer = torch.optim.Adam([weights], lr=0.1)
    sets = []
    for name, (features, is_gold, is_negative, gold_counts) in examples.items():
        queries, ranks = is_gold.nonzero(as_tuple=True)
        differences = features[queries] - features[queries, ranks][:, None]
        shares = 1 / gold_counts[queries] / len(features)
        sets.append((differences, is_negative[queries], shares, OBJECTIVES[name]))
    for temperature in np.geomspace(*TEMPERATURES, STEP_COUNT):
        optimizer.zero_grad()
        loss = WEIGHT_PENALTY * weights.square().sum()
        for differences, is_negative, shares, objective in sets:
            margins = differences @ torch.where(is_meaning, MEANING_WEIGHT, weights)
            soft_ranks = 1 + ((margins / temperature).sigmoid() * is_negative).sum(dim=1)
            for cutoff, weight in objective.items():
                loss = loss + weight * shares @ (RANK_SHARPNESS * (soft_ranks / cutoff).log()).sigmoid()
        torch.autograd.backward(loss)
        optimizer.step()
    return torch.where(is_meaning, MEANING_WEIGHT, weights.detach())


def measure_recall(examples: RankingExamples, weights: torch.Tensor) -> float:
    scores = (examples.features @ weights).masked_fill(~(examples.is_gold | examples.is_negative), -1e4)
    found_counts = examples.is_gold.gather(1, scores.topk(TOP_K).indices).sum(dim=1)
    return float((found_counts / examples.gold_counts).mean())


def fit_evidence(sets: Sets) -> None:
    examples = {name: collect_ranking_examples(sets[name]) for name in OBJECTIVES}
    weights = fit_feature_weights(examples)
    for name, own in examples.items():
        held_out = fit_feature_weights({other: value for other, value in examples.items() if other != name})
        recalls = measure_recall(own, weights), measure_recall(own, held_out)
        print(f"{name}: recall at {TOP_K} is {recalls[0]:.3f}, and {recalls[1]:.3f} with the set left out")
    # A weight of exactly zero would hide its feature from the next fit.
    PARAMETERS.evidence = {
        name: round(weight, 2) or 0.01 for name, weight in zip(FITTED_FEATURES, weights.tolist(), strict=True)
    }


def sample_queries(sets: Sets, name: str, generator: random.Random) -> list[tuple[Collection, Query]]:
    """Return the queries of set `name`, and as many that belong to another collection."""
    own = [(collection, query) for collection in sets[name] for query in collection.queries]
    own = generator.sample(own, min(len(own), MAX_QUERIES_PER_SET * (2 if name == "stores" else 1)))
    # The languages of XQuAD have the same paragraphs, so its unanswerable queries are about removed ones.
    sources = sets[name] if name != "partial xquad" else []
    foreign = [
        (collection, generator.choice(other.queries).make_unanswerable())
        for collection, _ in own
        if sources and (other := generator.choice(sources)) is not collection and other.queries
    ]
    return own + foreign


def fit_calibration(queries: dict[str, list[tuple[Collection, Query]]]) -> None:
    examples = {}
    for name, pairs in queries.items():
        rows = []
        for collection, query in pairs:
            candidates, result = collection.run_search(collection.build_search(query, TOP_K))
            hits = sorted(result.hits.values(), key=lambda hit: -hit.evidence)[:TOP_K]
            if hits and query.type != "constraint":
                is_found = any(hit.candidate.record.id in query.gold_ids | query.stale_ids for hit in hits)
                prior = compute_prior_features(candidates, hits[0].candidate.population_size)
                rows.append([hits[0].evidence, *prior, is_found])
        examples[name] = np.array(rows)

    def fit_model(arrays: Iterable[Array]) -> Any:
        rows = np.concatenate([*arrays])
        return LogisticRegression(alpha=0.1, max_iter=1000).fit(rows[:, :-1], rows[:, -1])

    for name, rows in examples.items():
        model = fit_model(value for other, value in examples.items() if other != name)
        predicted = model.predict_proba(rows[:, :-1])[:, 1]
        errors = np.bincount((5 * predicted).astype(int), predicted - rows[:, -1])
        print(f"{name}: calibration error {np.abs(errors).sum() / len(rows):.2f} with the set left out")
    model = fit_model(examples.values())
    evidence, *coefficients = (model.coef_[0] / CONFIDENCE_SLOPE).round(3).tolist()
    intercept = round(float(model.intercept_[0] - CONFIDENCE_INTERCEPT) / CONFIDENCE_SLOPE, 3)
    PARAMETERS.calibration = Calibration(evidence, intercept, *coefficients)


def fit_network(features: Sequence[Array], labels: Sequence[Any], hidden_size: int = 0) -> Network:
    """Fit on standardized `features`, and fold the standardization into the first layer."""
    scaler = StandardScaler()
    inputs, targets = scaler.fit_transform(np.concatenate(features)), np.concatenate(labels)
    if hidden_size:
        options = {"alpha": 0.3, "batch_size": 512, "learning_rate_init": 0.005}
        models = [
            MLPClassifier([hidden_size], random_state=seed, **options).fit(inputs, targets)
            for seed in range(ENSEMBLE_SIZE)
        ]
        # The mean of their logits is one network with all of their hidden units.
        hidden_weights, output_weights = zip(*(model.coefs_ for model in models), strict=True)
        hidden_biases, output_biases = zip(*(model.intercepts_ for model in models), strict=True)
        weights = [np.hstack(hidden_weights), np.vstack(output_weights) / ENSEMBLE_SIZE]
        biases = [np.concatenate(hidden_biases), np.mean(output_biases, axis=0)]
    else:
        model = LogisticRegression(max_iter=1000).fit(inputs, targets)
        weights, biases = [model.coef_.T], [model.intercept_]
    weights[0] = weights[0] / scaler.scale_[:, None]
    biases[0] = biases[0] - scaler.mean_ @ weights[0]
    return Network(
        [Layer(*(array.astype(np.float32) for array in layer)) for layer in zip(weights, biases, strict=True)]
    )


def fit_pairs(examples: list[tuple[Collection, Pairs]]) -> Network:
    labels = [
        [
            pair in collection.update_pairs
            for pair in zip(pairs.older_rows.tolist(), pairs.newer_rows.tolist(), strict=True)
        ]
        for collection, pairs in examples
    ]
    return fit_network([pairs.features for _, pairs in examples], labels, hidden_size=16)


def fit_query_successor(collections: list[Collection], generator: random.Random) -> None:
    examples = []
    for collection in collections:
        with patch.object(hybrid, "predict_successors", return_value=[]) as predict:
            for query in collection.queries + build_lookup_queries(collection, generator):
                collection.run_search(collection.build_search(query, TOP_K))
        examples += [(collection, call.args[1]) for call in predict.call_args_list]
    PARAMETERS.query_successor = fit_pairs(examples)


def fit_anchor_successor(sets: Sets) -> None:
    examples = []
    for name, stride in ANCHOR_STRIDES.items():
        for collection in sets[name]:
            row_set = collection.replica.selector.select(FULL_ACCESS, Filter())
            examples += [
                (collection, build_anchor_pairs(row_set, row, collection.baseline_cosine))
                for row in row_set.rows[::stride].tolist()
            ]
    PARAMETERS.anchor_successor = fit_pairs(examples)


def fit_selection(queries: dict[str, list[tuple[Collection, Query]]]) -> None:
    answer_features, answer_labels, constraint_features, constraint_labels = [], [], [], []
    weights = ScoreWeights.from_config(RecallConfig())
    for pairs in queries.values():
        for collection, query in pairs:
            search = collection.build_search(query, 26, constraint_limit=CONSTRAINT_CANDIDATES)
            if not (ranked := rank_hits(collection.run_search(search)[1].hits, weights, NOW)):
                continue
            request_probability = classify_query(query.text).request_probability
            answers, constraints = compute_selection_features(ranked, request_probability)
            is_needed = np.array([hit.record.id in query.gold_ids | query.stale_ids for hit in ranked])
            answer_features.append(answers)
            answer_labels.append(is_needed & (query.type != "constraint"))
            if request_probability > 0.5:  # the constraint model is conditional on a request
                is_constraint = [hit.candidate.constraint_logit is not None for hit in ranked]
                constraint_features.append(constraints[is_constraint])
                constraint_labels.append(is_needed[is_constraint] & (query.type == "constraint"))
    PARAMETERS.answer = fit_network(answer_features, answer_labels)
    PARAMETERS.constraint = fit_network(constraint_features, constraint_labels)


def write_parameters() -> None:
    encoded = msgspec.json.encode(PARAMETERS, enc_hook=lambda array: array.astype(float).round(4).tolist())
    sections = msgspec.json.decode(encoded, type=dict[str, msgspec.Raw])
    lines = [f'  "{name}": {bytes(value).decode()}' for name, value in sections.items()]
    PARAMETERS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def load_sets(data_directory: Path, generator: random.Random) -> Sets:
    # The later stages must see the content classifier as it behaves on texts that it was not fitted on.
    logits = predict_out_of_fold()
    with patch.object(
        content_profile, "compute_logits", lambda text: logits.get(text) or compute_logits(text)
    ):
        sets = index_public_sets(data_directory)
        sets["stores"] = [index_store(store) for store in read_split("stores")]
        sets["cases"] = [
            index_store(store) for store in (*compose_case_stores(generator), *compose_pair_stores(generator))
        ]
        sets["dialogues"] = [index_store(store) for store in compose_dialogue_stores(generator)]
        sets["sentences"] = index_sentences(data_directory, random.Random(0))
        sets["small"] = [
            sample_collection(store, size, generator) for store in sets["stores"] for size in (1, 2, 5, 20)
        ]
    sets["partial xquad"] = [sample_collection(language, 120, generator) for language in sets["xquad"]]
    return sets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of the public data sets")
    generator = random.Random(0)
    sets = load_sets(parser.parse_args().data, generator)
    fit_evidence(sets)
    fit_query_successor(sets["stores"] + sets["cases"] + sets["dialogues"] + sets["longmemeval"], generator)
    fit_anchor_successor(sets)
    names = ("locomo", "longmemeval", "partial xquad", "stores", "small")
    queries = {name: sample_queries(sets, name, generator) for name in names}
    fit_calibration(queries)
    fit_selection(queries)
    write_parameters()


if __name__ == "__main__":
    main()
