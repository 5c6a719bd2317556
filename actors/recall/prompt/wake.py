"""Builds the prompt block that an agent reads at the start of a run, escaped like that of `context`."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from types import MappingProxyType
from typing import Any

from msgspec.structs import astuple, replace

from recalld.actors.common.quoting import load_excerpts, prepend_heading
from recalld.actors.recall.prompt.context import compute_max_lines
from recalld.actors.recall.prompt.lines import format_label
from recalld.actors.recall.prompt.tokens import MAX_CHARS_PER_TOKEN, count_tokens
from recalld.actors.recall.searcher import find_update_pairs
from recalld.actors.runtime.message_bus import MessageBus
from recalld.models import runs
from recalld.models.descriptions import abbreviate_record
from recalld.models.filters import Filter
from recalld.models.messages.requests import ListRecords, Wake
from recalld.models.prompt_block import CLOSING_TAG, OPENING_TAG, escape_for_prompt
from recalld.models.records import NOT_OUTDATED, Record
from recalld.models.results import Page
from recalld.models.runs import RunNote, WakeResult
from recalld.models.secrets import mask_secrets

_MAX_RECENT = 10  # decisions, and as many lessons
_NOTES_BUDGET_FRACTION = 0.7  # reserved for the checkpoint and handoff before the lists are filled
_MIN_TRUNCATED_TOKENS = 12
_MIN_SUCCESSOR_PROBABILITY = 0.3
_CRASH_WARNING = "The last run died without sleeping.\n"


@dataclass
class _Section:
    heading: str
    lines: list[str]
    total: int
    records: list[Record] = field(default_factory=list)
    included: dict[int, str] = field(default_factory=dict)  # formatted lines, by index in `lines`

    def format_heading(self, count: int) -> str:
        return f"{self.heading}{f' ({count} of {self.total})' * (count < self.total)}:\n"

    def format_text(self) -> str:
        lines = [self.included[index] for index in sorted(self.included)]
        return "".join([self.format_heading(len(lines)), *lines]) if lines else ""


async def load_wake_result(bus: MessageBus, request: Wake) -> WakeResult:
    """Fetch the caller's run notes, open tasks, decisions and lessons, and format them within the budget."""

    def build_listing(limit: int, *, brief: bool = True, **conditions: Any) -> ListRecords:
        where = Filter(scope=request.where.scope, status=NOT_OUTDATED, **conditions)
        return ListRecords(access=request.access, where=where, limit=limit, brief=brief)

    source, max_lines = request.access.source, compute_max_lines(request.budget)
    max_notes = 2 * len(request.access.roots)  # per root: the caller's note, and one without a source
    listings = [
        *(build_listing(max_notes, brief=False, key=key, subscopes=False) for key in runs.RUN_KEYS),
        build_listing(max_lines if source else 0, kind=["task"], done=False, written_by=source),
        build_listing(max_lines, kind=["task"], done=False),
        # By `said_at`: an old record contains the latest decision if its key was overwritten.
        replace(build_listing(_MAX_RECENT, categories=["decision"]), order="said"),
        replace(build_listing(_MAX_RECENT, categories=["lesson"]), order="said"),
    ]
    pending = [await bus.send(listing) for listing in listings]
    checkpoints, handoffs, own_tasks, tasks, *pages = [await reply for reply in pending]
    checkpoint, handoff = _find_latest(checkpoints, source), _find_latest(handoffs, source)
    if checkpoint and handoff and checkpoint.said_at <= handoff.said_at:
        checkpoint = None
    tasks = Page(await load_excerpts(bus.ask, _merge_pages(own_tasks, tasks)[:max_lines]), tasks.total)
    decisions, lessons = [await load_excerpts(bus.ask, page.records) for page in pages]
    build = partial(build_wake_result, checkpoint, handoff, tasks, decisions, lessons, source, request.budget)
    # Each record costs a vector search, so only those that fit the budget are checked for successors.
    result = build()
    shown = [*result.tasks, *result.decisions, *result.lessons]
    successors = await _find_successors(bus, request, shown)
    return build(successors, {record.id for record in shown}) if successors else result


async def _find_successors(bus: MessageBus, request: Wake, records: list[Record]) -> dict[str, Record]:
    """Map the ids of `records` to the later record that most probably outdates each."""
    successors: dict[str, Record] = {}
    ids = [record.id for record in records]
    for record_id, pairs in zip(ids, await find_update_pairs(bus, request.access, ids), strict=True):
        for older, newer, probability in map(astuple, pairs):
            if older.id == record_id and probability >= _MIN_SUCCESSOR_PROBABILITY:
                successors.setdefault(record_id, abbreviate_record(newer))
    return successors


def build_wake_result(
    checkpoint: Record | None,
    handoff: Record | None,
    tasks: Page,
    decisions: list[Record],
    lessons: list[Record],
    source: str | None,
    budget: int,
    successors: Mapping[str, Record] = MappingProxyType({}),
    allowed_ids: Container[str] | None = None,
) -> WakeResult:
    def build_list(heading: str, records: list[Record], total_count: int = 0) -> _Section:
        allowed = [record for record in records if allowed_ids is None or record.id in allowed_ids]
        lines = [_format_record(record, source, successors.get(record.id)) for record in allowed]
        return _Section(heading, lines, total_count or len(records), allowed)

    checkpoint_note = RunNote.from_record(checkpoint) if checkpoint else None
    handoff_note = RunNote.from_record(handoff) if handoff else None
    notes = [_build_note_section(checkpoint_note, "Its checkpoint", "Working on")] if checkpoint_note else []
    notes += [_build_note_section(handoff_note, "Last handoff", "Summary")] if handoff_note else []
    lists = [
        build_list("Open tasks", tasks.records, tasks.total),
        build_list("Recent decisions", decisions),
        build_list("Recent lessons", [record for record in lessons if record not in decisions]),
    ]
    warning = _CRASH_WARNING if checkpoint else ""
    budget -= count_tokens(f"{OPENING_TAG}\n{warning}{CLOSING_TAG}")
    # The notes are filled twice: to reserve their fraction, and then to use what the lists left.
    note_tokens = _fill_notes(notes, int(budget * _NOTES_BUDGET_FRACTION)) or _fill_notes(notes, budget)
    list_tokens = _fill_sections(lists, budget - note_tokens)
    _fill_notes(notes, budget - list_tokens)
    body = warning + "".join(section.format_text() for section in notes + lists) if budget >= 0 else ""
    included = ([section.records[index] for index in sorted(section.included)] for section in lists)
    text = body and f"{OPENING_TAG}\n{body}{CLOSING_TAG}"
    return WakeResult(text, handoff_note, checkpoint_note, *included)


def _find_latest(page: Page, source: str | None) -> Record | None:
    records = (record for record in page.records if record.source == source)
    return max(records, key=lambda record: record.said_at, default=None)


def _merge_pages(first: Page, second: Page) -> list[Record]:
    return list({record.id: record for record in first.records + second.records}.values())


def _build_note_section(note: RunNote, heading: str, summary_label: str) -> _Section:
    labels = runs.LABELS | {"summary": summary_label}
    lines = [f"{label}: {text}" for name, label in labels.items() for text in note.get_texts(name)]
    lines = lines or [f"{summary_label}: none given"]
    return _Section(f"{heading}, {note.at:%Y-%m-%d %H:%M} UTC", lines, len(lines))


def _format_record(record: Record, source: str | None, successor: Record | None = None) -> str:
    """A successor shares the line of `record`, so that the budget cannot separate them."""
    notes = (
        record.source not in (None, source) and f"from {record.source}",
        record.status == "speculative" and record.status,
        record.doubt is not None and "doubted",
    )
    text = f"{format_label(record, record.said_at.date(), notes)} {prepend_heading(record)}"
    return f"{_format_record(successor, source)} (may outdate: {text})" if successor else text


def _fill_notes(notes: list[_Section], budget: int) -> int:
    used_tokens = 0
    for note in notes:
        for truncate in (False, True):
            note.included.clear()
            token_count = _fill_sections([note], budget - used_tokens, truncate=truncate)
            if len(note.included) == note.total:
                break
        used_tokens += token_count
    return used_tokens


def _fill_sections(sections: list[_Section], budget: int, *, truncate: bool = False) -> int:
    """Include the lines that fit and return their tokens. `truncate` caps each line at half of `budget`."""
    used_tokens = 0
    for section, index in _interleave_lines(sections):
        # A heading is longest when exactly one line is omitted.
        heading_tokens = 0 if section.included else count_tokens(section.format_heading(section.total - 1))
        max_tokens = budget - used_tokens - heading_tokens
        if truncate and len(section.lines) > 1:
            max_tokens = min(max_tokens, max(budget // 2, _MIN_TRUNCATED_TOKENS))
        if line := _fit_line(section.lines[index], max_tokens, truncate):
            section.included[index] = line
            used_tokens += heading_tokens + count_tokens(line)
    return used_tokens


def _interleave_lines(sections: list[_Section]) -> Iterator[tuple[_Section, int]]:
    """Round-robin over sections and labels, so that many next steps cannot displace a blocker."""
    queues: dict[tuple[str, str], list[tuple[_Section, int]]] = {}
    for section in sections:
        for index, line in enumerate(section.lines):
            label = "" if section.records else line.partition(":")[0]
            queues.setdefault((section.heading, label), []).append((section, index))
    return (entry for entries in zip_longest(*queues.values()) for entry in entries if entry)


def _fit_line(text: str, max_tokens: int, truncate: bool) -> str | None:
    if max_tokens < _MIN_TRUNCATED_TOKENS // 2:
        return None
    text = mask_secrets(text)  # a cut secret could not be detected
    length = min(len(text), MAX_CHARS_PER_TOKEN * max_tokens)
    while length == len(text) or (truncate and length >= _MIN_TRUNCATED_TOKENS):
        line = f"- {escape_for_prompt(text[:length])}{'…' * (length < len(text))}\n"
        if (token_count := count_tokens(line)) <= max_tokens:
            return line
        length = min(length - 1, length * max_tokens // token_count)
    return None
