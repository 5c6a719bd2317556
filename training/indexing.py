"""Indexes data sets in this process, and searches them with the daemon's own ranking code."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import batched
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from bench.quality.datasets import DATASET_LOADERS
from recalld.actors.index.replication.replica import Replica
from recalld.actors.index.search.hybrid import run_search
from recalld.actors.inference.baseline import UNRELATED_TEXTS, compute_baseline_cosine
from recalld.actors.inference.vectors import to_int8
from recalld.actors.ingest.classifier import classify_content
from recalld.actors.recall.query.analysis import resolve_feature_weights
from recalld.actors.recall.ranking.calibration import SearchResult, calibrate_candidates
from recalld.actors.recall.searcher import build_search
from recalld.models.access import FULL_ACCESS
from recalld.models.config import EvidenceWeights
from recalld.models.filters import Filter
from recalld.models.messages.inference import QueryVectors
from recalld.models.messages.search import Candidates, Search
from recalld.models.messages.store import Change, LogPosition
from recalld.models.records import Entry, Record, Vectors, infer_role
from training.datasets import Store, UpdateCase, read_dialogues, read_pairs, read_update_cases
from training.inference import embed_texts, get_embedder

NOW = datetime(2027, 1, 1, tzinfo=UTC)
_MODEL = "default"
_MAX_XQUAD_QUESTIONS = 300  # in each language
_CASES_PER_STORE = 45
_LOOKUPS_PER_COLLECTION = 45
_COPIES_PER_DIALOGUE, _CASES_PER_DIALOGUE = 4, 10
_SENTENCE_FILES = ("human-commonvoice-*.txt", "human-wordnet-*.txt")
_SENTENCE_COLLECTION_SIZES = (*[20] * 30, 100, 100, 800)


class Query(NamedTuple):
    text: str
    vector: NDArray[np.float32]
    type: str  # as in a store; the questions of public sets are "stable"
    gold_ids: frozenset[str]
    stale_ids: frozenset[str] = frozenset()

    def make_unanswerable(self) -> Query:
        return Query(self.text, self.vector, "foreign", frozenset())


@dataclass
class Collection:
    """An index whose record ids are the indexes of its `items`, which are as in `remember_many`."""

    items: list[dict[str, Any]]
    queries: list[Query]
    update_pairs: frozenset[tuple[int, int]] = frozenset()

    def __post_init__(self) -> None:
        self.replica = Replica(["/"])
        self.replica.table.model, self.replica.table.position = _MODEL, LogPosition("", 0)
        self.baseline_cosine = compute_baseline_cosine(embed_texts(UNRELATED_TEXTS))
        texts = [item["content"] for item in self.items]
        spans = [get_embedder().split_text(text) for text in texts]
        passages = [text[start:end] for text, own in zip(texts, spans, strict=True) for start, end in own]
        vectors = iter(to_int8(embed_texts(passages)))
        for index, item in enumerate(self.items):
            data = b"".join(next(vectors).tobytes() for _ in spans[index])
            entry = Entry(_build_record(str(index), item), index, index)
            self.replica.apply_change(Change(str(index), entry, Vectors(_MODEL, spans[index], data)))

    def build_search(self, query: Query, limit: int, **fields: Any) -> Search:
        vector = QueryVectors(_MODEL, query.vector.tobytes(), self.baseline_cosine)
        weights = resolve_feature_weights(EvidenceWeights())
        search = build_search(
            query.text, vector, weights, NOW, access=FULL_ACCESS, where=Filter(), limit=limit
        )
        return msgspec.structs.replace(search, **fields)

    def run_search(self, search: Search) -> tuple[Candidates, SearchResult]:
        reply = msgspec.msgpack.encode(run_search(self.replica.selector, search))
        candidates = msgspec.msgpack.decode(reply, type=Candidates)
        return candidates, calibrate_candidates(search, candidates)


def _build_record(record_id: str, item: dict[str, Any]) -> Record:
    kind, importance, _, _ = classify_content(item["content"])
    if item.get("session"):
        kind, importance = "context", None
    timestamp = item.get("created_at", NOW)
    times = dict.fromkeys(("created_at", "said_at", "updated_at"), timestamp)
    fields = (
        item | times | {"kind": kind, "importance": importance or 0.5, "role": infer_role(item["content"])}
    )
    return msgspec.convert(fields | {"id": record_id}, Record)


def index_store(store: Store) -> Collection:
    ids = {text: str(index) for index, text in enumerate(store.texts)}
    vectors = embed_texts([question["question"] for question in store.questions], are_queries=True)
    queries = [
        Query(
            question["question"],
            vector,
            question["type"],
            *(frozenset(ids[text] for text in question[field]) for field in ("expected", "stale")),
        )
        for question, vector in zip(store.questions, vectors, strict=True)
    ]
    return Collection(store.build_items(NOW), queries, frozenset(store.get_update_pairs()))


def index_public_sets(data_directory: Path) -> dict[str, list[Collection]]:
    sets: dict[str, list[Collection]] = {}
    for name, load_haystacks in DATASET_LOADERS.items():
        for haystack in load_haystacks(data_directory):
            questions = haystack.questions
            if name.startswith("xquad"):
                questions = random.Random(0).sample(questions, _MAX_XQUAD_QUESTIONS)
            vectors = embed_texts([question.text for question in questions], are_queries=True)
            queries = [
                Query(question.text, vector, "stable", frozenset(map(str, question.gold_indices)))
                for question, vector in zip(questions, vectors, strict=True)
            ]
            sets.setdefault(name.partition("-")[0], []).append(Collection(haystack.memories, queries))
    return sets


def index_sentences(data_directory: Path, generator: random.Random) -> list[Collection]:
    """Return collections of unrelated sentences, where every pair is similar only by chance."""
    paths = sorted(
        path for pattern in _SENTENCE_FILES for path in (data_directory / "sentences").glob(pattern)
    )
    sentences = [line for path in paths for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    samples = (generator.sample(sentences, size) for size in _SENTENCE_COLLECTION_SIZES)
    return [Collection([{"content": text} for text in texts], []) for texts in samples]


def sample_collection(collection: Collection, size: int, generator: random.Random) -> Collection:
    """Return a collection of `size` of the items, where the queries about the others are unanswerable."""
    indexes = sorted(generator.sample(range(len(collection.items)), size))
    ids = {str(index): str(position) for position, index in enumerate(indexes)}
    queries = [
        query._replace(
            gold_ids=frozenset(ids[id] for id in query.gold_ids & ids.keys()),
            stale_ids=frozenset(ids[id] for id in query.stale_ids & ids.keys()),
        )
        for query in collection.queries
    ]
    answerable = [query for query in queries if query.gold_ids or query.stale_ids]
    others = [query for query in queries if not (query.gold_ids or query.stale_ids)]
    others = generator.sample(others, min(len(answerable), len(others)))
    return Collection([collection.items[index] for index in indexes], answerable + others)


def compose_case_stores(generator: random.Random) -> Iterator[Store]:
    """Make stores of the update cases: each older note is followed by an update, a look-alike, or both."""
    for cases in batched(read_update_cases(), _CASES_PER_STORE, strict=False):
        timed, questions = [], []
        for case in cases:
            update = generator.choice([case.parallel_update, *[case.reworded_update] * 2, None, None])
            compatible = generator.choice([case.close_compatible, case.loose_compatible])
            time = generator.random()
            timed.append((time, case.older))
            timed += [(generator.uniform(time, 1.2), text) for text in (update, compatible) if text]
            expected, stale = ([update], [case.older]) if update else ([case.older], [])
            question_type = "changed" if update else "stable"
            questions.append(
                {"question": case.question, "type": question_type, "expected": expected, "stale": stale}
            )
        memories = [{"content": text, "days_ago": 200 * (1.2 - time)} for time, text in sorted(timed)]
        yield Store("cases", memories, questions)


def insert_updates(dialogue: Store, cases: list[UpdateCase], generator: random.Random) -> Store:
    """Return `dialogue` with the older note and an update of each of `cases`, as turns of one speaker."""
    turns = list(enumerate(dialogue.memories))
    questions = []
    for case in cases:
        speaker = generator.choice(dialogue.texts).partition(":")[0]
        update = generator.choice([case.parallel_update, case.reworded_update])
        older, newer = f"{speaker}: {case.older}", f"{speaker}: {update}"
        indexes = sorted(generator.sample(range(len(dialogue.memories)), 2))
        for index, text in zip(indexes, (older, newer), strict=True):
            turns.append((index, dialogue.memories[index] | {"content": text}))
        questions.append(
            {"question": case.question, "type": "changed", "expected": [newer], "stale": [older]}
        )
    return Store(dialogue.name, [turn for _, turn in sorted(turns, key=itemgetter(0))], questions)


def compose_dialogue_stores(generator: random.Random) -> Iterator[Store]:
    """Make stores of a few updates among many turns that are similar to each other."""
    cases = read_update_cases()
    for dialogue in read_dialogues() * _COPIES_PER_DIALOGUE:
        yield insert_updates(dialogue, generator.sample(cases, _CASES_PER_DIALOGUE), generator)


def build_lookup_queries(collection: Collection, generator: random.Random) -> list[Query]:
    """Return queries made of the first words of some memories, whether or not those are outdated.

    In the stores only the questions about changed facts share words with a memory, which a model would learn.
    """
    count = min(_LOOKUPS_PER_COLLECTION, len(collection.items)) if collection.update_pairs else 0
    word_lists = [item["content"].split() for item in generator.sample(collection.items, count)]
    texts = [" ".join(words[: min(max(3, len(words) * 2 // 3), 7)]) + "?" for words in word_lists]
    return [
        Query(text, vector, "lookup", frozenset())
        for text, vector in zip(texts, embed_texts(texts), strict=True)
    ]


def compose_pair_stores(generator: random.Random) -> Iterator[Store]:
    """Make stores of the short pairs, with one later note for each older one and no questions."""
    pairs = read_pairs()
    generator.shuffle(pairs)
    for group in batched({pair.older: pair for pair in pairs}.values(), _CASES_PER_STORE, strict=False):
        memories: list[dict[str, Any]] = [{"content": pair.older, "days_ago": 1} for pair in group]
        memories += [
            {"content": pair.newer, "days_ago": 0, "outdates": [index] * pair.is_update}
            for index, pair in enumerate(group)
        ]
        yield Store("pairs", memories, [])
