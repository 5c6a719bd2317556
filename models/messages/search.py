"""The search request and its reply. The recall actor sets the feature weights; the index computes values."""

from enum import StrEnum, auto

from msgspec import Struct

from recalld.models.access import Access
from recalld.models.filters import Filter
from recalld.models.messages.base import Message
from recalld.models.messages.inference import QueryVectors
from recalld.models.records import Record

TimeRange = tuple[float, float]  # start and end, as Unix times


class Feature(StrEnum):
    """A ranking feature. Its value is its key in `EvidenceWeights` and in a match's explanation."""

    # Computed by the index, in actors/index/search/features.py.
    MEANING = auto()
    KEYWORD = auto()
    IDENTIFIER = auto()
    VERBATIM = auto()
    DATE = auto()
    WITHIN_DATE = auto()
    SAYS_WHEN = auto()
    HAS_NUMBER = auto()
    TURN_KEYWORD = auto()
    SPEAKER = auto()
    NEARBY_MEANING = auto()
    NEARBY_KEYWORD = auto()
    DIALOGUE_KEYWORD = auto()
    SESSION_MEANING = auto()
    SESSION_KEYWORD = auto()
    OPENS_SESSION = auto()
    TELLS = auto()
    ASKS = auto()
    SMALL_TALK = auto()
    SCOPE = auto()
    # Computed from the record, in actors/recall/ranking/calibration.py.
    FULL_NAME = auto()
    VERIFIED = auto()
    DOUBTED = auto()
    # Computed in actors/recall/deep/pipeline.py. Only RERANK has a configurable weight.
    RERANK = auto()
    SUB_QUERY = auto()
    LINK = auto()
    FOLLOW_UP = "lead"


class Candidate(Struct, array_like=True, omit_defaults=True):
    record: Record
    evidence: float  # the weighted sum of its features
    similarity: float  # cosine, rescaled so that `baseline_cosine` is 0; 0 without a vector
    term_coverage: float  # the fraction of the query's terms that it contains, weighted by rarity
    population_size: int  # the number of records that it competed with
    write_order: int
    passage: tuple[int, int] | None = None  # the span nearest to the query vector, if it has several
    conflicts: list[str] = []  # only ids that the caller may read
    links: list[str] = []  # ids of linked records that pass the filter; needs `include_links`
    contributions: dict[Feature, float] = {}  # the terms of `evidence`; needs `explain`
    successors: dict[str, float] = {}  # ids of later candidates -> the probability that they outdate it
    # These need `constraint_limit`.
    is_repetitive: bool = False  # one of many similar operational records
    constraint_logit: float | None = None  # None if it is not a constraint
    is_standing: bool = False  # a rule of the user's that applies to every request
    source_turn_id: str | None = None  # the turn that it was extracted from


class Candidates(Struct, array_like=True):
    items: list[Candidate]  # unordered; includes the newer side of each item's conflicts
    term_rarity: dict[str, float]  # normalized IDF, 0 to 1, of each query term that occurs in the selection
    name_frequencies: list[int]  # the document frequency of each of `Search.names`
    compared_vectors: bool  # False if the query had no vector, or one from another model


class Search(Message[Candidates], kw_only=True):
    """Returns the top `limit` records; if most are operational, also the top `limit` of the other kinds."""

    to = "index"
    access: Access
    where: Filter
    text: str
    limit: int
    weights: dict[Feature, float]
    vector: QueryVectors | None = None
    baseline_cosine: float = 0.0  # the embedding model's cosine for unrelated texts
    date_ranges: list[TimeRange] = []
    names: list[str] = []
    include_ids: list[str] = []  # returned whatever their score
    standing_limit: int = 0  # also return this many standing rules, and `limit` pinned records
    constraint_limit: int = 0  # also return this many of the nearest constraints
    exclude_session: str | None = None  # its turns, and the facts extracted from them, are not returned
    linked_before: float = 0.0  # a Unix time; the update links of earlier records are stored
    include_links: bool = False
    explain: bool = False


class ReportLinked(Message[None]):
    """From the consolidate actor: the update links of all records written before `timestamp` are stored."""

    to = "recall"
    timestamp: float


class GetPairCounts(Message[list[tuple[str, str, int]]]):
    """Returns (older id, newer id, count): how often a record was returned with its successor."""

    to = "recall"
