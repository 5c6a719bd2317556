"""The client requests that are not part of a write stream."""

from enum import Enum, auto
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct, field

from recalld.models import limits
from recalld.models.access import Access, Token
from recalld.models.errors import InvalidRequest
from recalld.models.fields import Ids, Name, UnitInterval, check_content
from recalld.models.filters import Filter
from recalld.models.messages.base import Message
from recalld.models.records import Entry, Record, Role
from recalld.models.reflection import Reflection
from recalld.models.results import (
    Connections,
    ContextResult,
    DaemonStatus,
    Day,
    Page,
    PairPage,
    RecallResult,
    Relation,
    ScopeInfo,
    ScopeTree,
    SessionPage,
    Transcript,
    UpdateChain,
)
from recalld.models.runs import WakeResult

Depth = Literal["shallow", "deep", "auto"]
Limit = Annotated[int, Meta(ge=0, le=limits.MAX_RESULTS)]
Count = Annotated[int, Meta(ge=0, lt=2**31)]
Query = Annotated[str, Meta(max_length=limits.MAX_QUERY_CHARACTERS)]


class WritePosition(Struct, frozen=True, array_like=True):
    """A sequence number in one client's write stream."""

    stream: Name
    number: Count


class BarrierPolicy(Enum):
    """Who sends a request's `Barrier`, and what happens if its reply lists faults."""

    NONE = auto()  # the ingest actor orders the request itself
    CONCURRENT = auto()  # the handler sends it while embedding the query, and reports faults as `degraded`
    BEST_EFFORT = auto()  # the gateway sends it, and ignores faults
    READ_YOUR_WRITES = auto()  # the gateway sends it; a fault fails the request if `after` is set
    STRICT = auto()  # the gateway sends it; any fault fails the request, whose reply has no `degraded`


class Request[R](Message[R], kw_only=True, forbid_unknown_fields=True):
    barrier: ClassVar[BarrierPolicy] = BarrierPolicy.READ_YOUR_WRITES
    access: Access = Access()  # set by the gateway, whatever the client sent
    after: WritePosition | None = None  # the client's latest write, if it is not acknowledged yet

    def needs_barrier(self, shares_store: bool) -> bool:
        """Return whether the index may lack a write that this request must see."""
        return self.barrier is not BarrierPolicy.NONE and (self.after is not None or shares_store)


class Recall(Request[RecallResult], kw_only=True, tag="Recall"):
    to = "recall"
    barrier = BarrierPolicy.CONCURRENT
    query: Query
    where: Filter = field(default_factory=Filter)
    limit: Limit = 10
    depth: Depth = "shallow"
    min_relevance: UnitInterval = 0.0
    relevant_only: bool = False  # only what is worth showing a model: few or no matches if nothing answers
    explain: bool = False
    brief: bool = False  # descriptions instead of long contents
    semantic_weight: UnitInterval | None = None
    recency_weight: UnitInterval | None = None
    importance_weight: UnitInterval | None = None
    half_life_days: Annotated[float, Meta(gt=0)] | None = None
    exploration_budget: Annotated[int, Meta(ge=0, le=10)] | None = None

    def __post_init__(self) -> None:
        if not self.query or self.query.isspace():
            raise InvalidRequest("query is empty; to see memories without searching, list them")


class Context(Request[ContextResult], kw_only=True, tag="Context"):
    to = "recall"
    barrier = BarrierPolicy.CONCURRENT
    query: Query
    where: Filter = field(default_factory=Filter)
    budget: Annotated[int, Meta(ge=0, le=1_000_000)] = 1000
    depth: Depth = "shallow"
    min_relevance: UnitInterval = 0.0
    exclude_ids: Ids = []  # already in the prompt
    exclude_session: Name | None = None  # the conversation in progress, whose turns are already in the prompt
    explain: bool = False


class FindOutdated(Request[list[Record]], kw_only=True, tag="FindOutdated"):
    """Returns the few earlier records that the record `id` may outdate, most probable first."""

    to = "recall"
    id: Name


class Wake(Request[WakeResult], kw_only=True, tag="Wake"):
    to = "recall"
    where: Filter = field(default_factory=Filter)  # only its scope is used
    budget: Annotated[int, Meta(ge=0, le=1_000_000)] = 1000


class ListRecords(Request[Page], kw_only=True, tag="ListRecords"):
    """Newest first, by created_at and then by insertion order."""

    to = "index"
    barrier = BarrierPolicy.STRICT
    where: Filter = field(default_factory=Filter)
    limit: Limit = 200
    offset: Count = 0
    order: Literal["newest", "oldest", "updated", "said"] = "newest"
    brief: bool = False


class Info(Request[ScopeInfo], kw_only=True, tag="Info"):
    """`limit` and `offset` page the child scopes, which are sorted by name."""

    to = "index"
    barrier = BarrierPolicy.STRICT
    where: Filter = field(default_factory=Filter)
    limit: Limit = limits.MAX_RESULTS
    offset: Count = 0


class Tree(Request[ScopeTree], kw_only=True, tag="Tree"):
    to = "index"
    barrier = BarrierPolicy.STRICT
    where: Filter = field(default_factory=Filter)
    max_depth: Count = 3
    limit: Limit = 100  # maximum children per scope


class Related(Request[list[Relation]], kw_only=True, tag="Related"):
    to = "index"
    barrier = BarrierPolicy.STRICT
    id: Name
    relation: Name | None = None
    all_private: bool = False


class ListLinks(Request[Connections], kw_only=True, tag="ListLinks"):
    """Links of one relation from a selected record to a live one that the caller may see, newest first."""

    to = "index"
    barrier = BarrierPolicy.STRICT
    relation: Name
    where: Filter = field(default_factory=Filter)
    reviewed: bool | None = None
    limit: Limit = 200
    offset: Count = 0


class Timeline(Request[list[Day]], kw_only=True, tag="Timeline"):
    """The days (in UTC) on which selected records were created, oldest first."""

    to = "index"
    barrier = BarrierPolicy.STRICT
    where: Filter = field(default_factory=Filter)


class ListPairs(Request[PairPage], kw_only=True, tag="ListPairs"):
    """The undecided `contradicts` and `updates` pairs, the uncertain ones that recall returns first."""

    to = "index"
    barrier = BarrierPolicy.STRICT
    where: Filter = field(default_factory=Filter)
    limit: Limit = 200
    offset: Count = 0


class GetUpdateChain(Request[UpdateChain], kw_only=True, tag="GetUpdateChain"):
    """The records that `updates`, `contradicts` and `supersedes` links connect to the record `id`."""

    to = "index"
    barrier = BarrierPolicy.STRICT
    id: Name
    limit: Annotated[int, Meta(ge=1, le=limits.MAX_RESULTS)] = 50
    all_private: bool = False


class ListSessions(Request[SessionPage], kw_only=True, tag="ListSessions"):
    """The sessions of the selected records, the one with the latest turn first."""

    to = "index"
    barrier = BarrierPolicy.STRICT
    where: Filter = field(default_factory=Filter)
    limit: Limit = 200
    offset: Count = 0


class GetTranscript(Request[Transcript], kw_only=True, tag="GetTranscript"):
    """The turns of `where.session`, oldest first, each with the facts that were extracted from it."""

    to = "index"
    barrier = BarrierPolicy.STRICT
    where: Filter
    limit: Limit = 200
    offset: Count = 0

    def __post_init__(self) -> None:
        if self.where.session is None:
            raise InvalidRequest("a transcript needs session, the name of the conversation")


class GetChecksum(Request[str], kw_only=True, tag="GetChecksum"):
    """Returns a value that changes when a record that the caller may read does, and depends on no other."""

    to = "index"
    barrier = BarrierPolicy.BEST_EFFORT
    all_private: bool = False


class Get(Request[Record], kw_only=True, tag="Get"):
    """`id` may be a prefix. Records that are not live are returned only with `any_state`."""

    to = "store"
    id: Name
    any_state: bool = False
    all_private: bool = False


class History(Request[list[Record]], kw_only=True, tag="History"):
    to = "store"
    id: Name
    all_private: bool = False


class KnownIds(Request[list[str]], kw_only=True, tag="KnownIds"):
    """The subset of `ids` that exist, in any state, in scopes that the caller may write."""

    to = "store"
    ids: Annotated[list[Name], Meta(max_length=limits.MAX_RESULTS)]


class ExportPage(Struct):
    histories: list[list[Entry]]  # each oldest first
    cursor: int | None  # None after the last page


class Export(Request[ExportPage], kw_only=True, tag="Export"):
    to = "store"
    where: Filter = field(default_factory=Filter)
    cursor: int = 0

    def __post_init__(self) -> None:
        if self.where.as_of is not None:
            raise InvalidRequest("an export holds whole histories, and takes no as_of")


class Extract(Request[list[str]], kw_only=True, tag="Extract"):
    to = "consolidate"
    text: str
    role: Role | None = None  # the speaker, if `text` is one turn of a conversation

    def __post_init__(self) -> None:
        if self.text.strip():
            check_content(self.text)


class Settle(Request[int], kw_only=True, tag="Settle"):
    """Wait up to `seconds` for background work. The reply is the pending job count, which clients poll."""

    to = "consolidate"
    seconds: Annotated[float, Meta(ge=0, le=60)] = 1.0


class Reflect(Request[Reflection], kw_only=True, tag="Reflect"):
    """Changes records outside the write stream, which is safe because it is idempotent."""

    to = "consolidate"
    where: Filter = field(default_factory=Filter)  # only its scope and all_private are used
    dry_run: bool = False


class UndoReflection(Request[list[str]], kw_only=True, tag="UndoReflection"):
    to = "consolidate"
    id: Name
    all_private: bool = False


class AddToken(Request[None], kw_only=True, tag="AddToken"):
    to = "store"
    token: Token
    proof: Name


class ListTokens(Request[list[Token]], kw_only=True, tag="ListTokens"):
    to = "store"


class RevokeToken(Request[None], kw_only=True, tag="RevokeToken"):
    to = "store"
    name: Name


class CreateBackup(Request[int], kw_only=True, tag="CreateBackup"):
    """The reply is the number of records."""

    to = "store"
    path: str


class LoadBackup(Request[int], kw_only=True, tag="LoadBackup"):
    to = "store"
    path: str


class MigrationResult(Struct):
    memories: int
    revisions: int
    tokens: int
    path: str | None


class Migrate(Request[MigrationResult], kw_only=True, tag="Migrate"):
    """Once the copy is verified, this daemon rejects writes: its successor must use the copy."""

    to = "store"
    backend: Literal["sqlite", "markdown", "postgres"]
    target: str | None = None  # an absolute path, or a URL; by default the one in the config


class CheckStore(Request[list[str]], kw_only=True, tag="CheckStore"):
    """The reply lists the integrity errors."""

    to = "store"


class GetStatus(Request[DaemonStatus], kw_only=True, tag="GetStatus"):
    to = "gateway"
    barrier = BarrierPolicy.BEST_EFFORT


class GetRights(Request[Access], kw_only=True, tag="GetRights"):
    to = "gateway"
    barrier = BarrierPolicy.BEST_EFFORT


class Stop(Request[int], kw_only=True, tag="Stop"):
    """The reply is the daemon's pid."""

    to = "gateway"
    barrier = BarrierPolicy.BEST_EFFORT


NonWriteRequest = (
    Recall
    | Context
    | FindOutdated
    | Wake
    | ListRecords
    | Info
    | Tree
    | Related
    | ListLinks
    | Timeline
    | ListPairs
    | GetUpdateChain
    | ListSessions
    | GetTranscript
    | GetChecksum
    | Get
    | History
    | KnownIds
    | Export
    | Extract
    | Settle
    | Reflect
    | UndoReflection
    | AddToken
    | ListTokens
    | RevokeToken
    | CreateBackup
    | LoadBackup
    | Migrate
    | CheckStore
    | GetStatus
    | GetRights
    | Stop
)
