"""Scores the likely updates of new records with the update classifier, and stores the links.

A link of relation `updates` claims nothing: it makes the later record appear with the earlier one. Only a
near certain update is stored as `contradicts`, or closes a task. No record is retired here.
"""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from recalld.actors.common.preamble import remove_preamble
from recalld.actors.consolidate.deduplication.decisions import (
    AUTHOR,
    get_relations,
    link_entries,
)
from recalld.actors.consolidate.revision import revise_entry
from recalld.actors.runtime.message_bus import MessageBus
from recalld.models.messages.index import FindUpdatePairs, UpdatePair
from recalld.models.messages.inference import EmbedQuery, ScoreUpdates
from recalld.models.messages.store import Decision, GetEntries
from recalld.models.records import CONTRADICTS, UPDATES, Entry, Link, Record

MIN_UPDATE_PROBABILITY = 0.8
MIN_CONTRADICTION_PROBABILITY = 0.97
MIN_CONFIRMING_PROBABILITY = 0.1  # by the index; the two models rarely make the same error
MAX_TEXT_CHARACTERS = 500  # the model would truncate a longer pair


async def link_updates(
    bus: MessageBus, ids: list[str], commit: Callable[[Decision], Awaitable[bool]]
) -> None:
    """Link each of the records `ids` to those that it outdates or is outdated by."""
    baseline_cosine = (await bus.ask(EmbedQuery(texts=[]))).baseline_cosine
    pair_lists = await bus.ask(FindUpdatePairs(ids=ids, baseline_cosine=baseline_cosine))
    pairs = {
        (pair.older.id, pair.newer.id): pair for pairs in pair_lists for pair in pairs if _is_comparable(pair)
    }
    if not pairs:
        return
    texts = [*map(_get_statements, pairs.values())]
    for pair, probability in zip(pairs.values(), await bus.ask(ScoreUpdates(pairs=texts)), strict=True):
        is_confirmed = pair.probability >= MIN_CONFIRMING_PROBABILITY
        while probability >= MIN_UPDATE_PROBABILITY:
            entries = await bus.ask(GetEntries(ids=[pair.older.id, pair.newer.id]))
            by_id = {entry.record.id: entry for entry in entries}
            if not all(_is_unchanged(record, by_id.get(record.id)) for record in (pair.older, pair.newer)):
                break  # an edit queues another job
            decision = build_decision(by_id[pair.older.id], by_id[pair.newer.id], probability, is_confirmed)
            if decision is None or await commit(decision):
                break


def build_decision(older: Entry, newer: Entry, probability: float, is_confirmed: bool) -> Decision | None:
    """Return the revisions for an update of `older` by `newer`; None if they are already linked."""
    if get_relations(older, newer) | get_relations(newer, older):
        return None
    old, new, reason = older.record, newer.record, f"update probability {probability:.2f}"
    # Context describes a point in time, so it stays true.
    is_certain = (
        is_confirmed
        and probability >= MIN_CONTRADICTION_PROBABILITY
        and (old.kind != "context" or old.session is not None)
    )
    if is_certain and old.kind != "task":
        return link_entries(older, newer, CONTRADICTS, reason, AUTHOR)
    linked = revise_entry(newer, "linked", AUTHOR, f"may update {old.id}: {reason}")
    entries = [replace(linked, links=[*newer.links, Link(UPDATES, old.id, reason)])]
    if is_certain and new.kind != "task" and not old.done and "done" not in old.given:
        entries.append(
            revise_entry(older, "completed", AUTHOR, f"reported done by {new.id}: {reason}", done=True)
        )
    return Decision(entries, based_on=[(old.id, old.revision)])


def _get_statements(pair: UpdatePair) -> tuple[str, str]:
    """The preambles stay if nothing else differs, as in "9:00 standup" and "10:00 standup"."""
    older, newer = remove_preamble(pair.older.content), remove_preamble(pair.newer.content)
    return (pair.older.content, pair.newer.content) if older == newer else (older, newer)


def _is_comparable(pair: UpdatePair) -> bool:
    older, newer = pair.older, pair.newer
    return (
        older.private == newer.private  # or the history of a shared record would name a private one
        and max(len(older.content), len(newer.content)) <= MAX_TEXT_CHARACTERS
    )


def _is_unchanged(record: Record, entry: Entry | None) -> bool:
    return entry is not None and all(
        getattr(entry.record, field) == getattr(record, field)
        for field in ("content", "state", "scope", "private")
    )
