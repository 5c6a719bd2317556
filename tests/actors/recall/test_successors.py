"""Changed facts: the later memory comes with the earlier one, above it."""

from itertools import pairwise

import pytest

from tests.actors.recall.samples import DISTRACTORS, get_contents, get_time_days_ago
from tests.conftest import reset_store
from tests.support.daemons import Daemon

CHANGES = [
    ("The API runs on port 8080", "The API port was changed to 9090", "which port does the API run on?"),
    (
        "Background jobs run on Celery.",
        "Dropped Celery in favour of Dramatiq.",
        "What do we use for background jobs?",
    ),
    ("Ines lives in Porto", "Ines moved to Ghent", "Where does Ines live?"),
]


@pytest.fixture(scope="module")
def unsettled_daemon(tmp_path_factory, converted_models):
    daemon = Daemon(
        tmp_path_factory.mktemp("home"), converted_models, "[memory.consolidation]\nenabled = false\n"
    )
    yield daemon
    daemon.close()


@pytest.fixture
def unsettled(unsettled_daemon):
    """A memory that does no background work, as straight after a write."""
    with reset_store(unsettled_daemon).memory() as memory:
        memory.remember_many(DISTRACTORS, created_at=get_time_days_ago(30))
        yield memory


@pytest.mark.parametrize("session", [None, "chat"])
@pytest.mark.parametrize(("older", "newer", "query"), CHANGES)
def test_update_comes_first_without_background_work(unsettled, older, newer, query, session):
    old, new = (unsettled.remember(text, session=session) for text in (older, newer))
    first, second, *_ = unsettled.recall(query)
    assert (first.record.id, second.record.id, second.successors) == (new.id, old.id, [new.id])
    assert not second.conflicts
    block = unsettled.context(query, budget=500)
    assert block.ids[:2] == [new.id, old.id] and f"older] {older}" in block and "contradicted" not in block
    assert unsettled.find_outdated(new.id)[0].id == old.id


@pytest.mark.parametrize("template", ["{}", "Noted for later: {}"])
@pytest.mark.parametrize(("older", "newer", "query"), CHANGES)
def test_restated_update_still_outdates(unsettled, older, newer, query, template):
    old, new = unsettled.remember(older), unsettled.remember(newer)
    unsettled.remember(template.format(newer), source="another agent")
    (match,) = [match for match in unsettled.recall(query) if match.record.id == old.id]
    assert new.id in match.successors
    assert unsettled.find_outdated(new.id)[0].id == old.id


@pytest.mark.parametrize(("older", "newer", "query"), CHANGES[::2])
def test_facts_extracted_from_turns_are_linked(memory, older, newer, query):
    for index, text in enumerate((older, newer)):
        memory.remember_many(
            [{"content": text, "session": f"s{index}", "role": "user", "extract_facts": True}]
        )
    memory.settle()
    for is_turn in (False, True):
        old, new = memory.list_records(turn=is_turn, order="oldest")
        links = memory.related(old.id, "contradicts") + memory.related(old.id, "updates")
        assert [link.record.id for link in links] == [new.id]
        assert memory.context(query, turn=is_turn).ids == [new.id, old.id]
    assert memory.recall(query)[0].record.content.startswith(newer)


def test_backdated_record_is_the_older_one(unsettled):
    new = unsettled.remember("The API runs on port 9090")
    unsettled.remember("The API runs on port 8080", created_at=get_time_days_ago(9))
    assert unsettled.recall(CHANGES[0][2])[0].record.id == new.id


@pytest.mark.parametrize(
    "fields", [{"scope": "/other"}, {"role": "tool"}, {"private": True, "source": "pim"}]
)
def test_other_scopes_tool_output_and_hidden_records_outdate_nothing(unsettled, fields):
    older, newer, query = CHANGES[0]
    old, new = unsettled.remember(older), unsettled.remember(newer, **fields)
    assert [match.successors for match in unsettled.recall(query) if match.record.id == old.id] == [[]]
    assert "older" not in unsettled.context(query)
    assert old.id not in [record.id for record in unsettled.find_outdated(new.id)]


def test_both_are_true_suppresses_the_inferred_update(unsettled):
    older, newer, query = CHANGES[0]
    old, new = unsettled.remember(older), unsettled.remember(newer)
    unsettled.link(new.id, "distinct_from", old.id)
    assert not any(match.successors for match in unsettled.recall(query, limit=2))


def test_wake_shows_the_later_record_before_an_outdated_decision(unsettled):
    unsettled.remember("We decided to run background jobs on Celery.", categories=["decision"])
    unsettled.remember("Dropped Celery in favour of Dramatiq.", categories=[])
    text = unsettled.wake()
    assert 0 <= text.find("Dramatiq") < text.find("run background jobs on Celery")


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("The pool size is 5 with max_overflow 10.", "The pool size is 20 with max_overflow 0."),
        ("Ines lives in Porto", "Ines moved to Ghent"),
        ("[2026-03-04] Ines lives in Porto", "[2026-09-17] Ines moved to Ghent"),
    ],
)
@pytest.mark.parametrize("fields", [{}, {"session": "chat"}, {"source": "another agent"}, {"key": "k"}])
def test_certain_update_marks_the_older_record_and_retires_nothing(memory, older, newer, fields):
    old, new = memory.remember(older, session=fields.get("session")), memory.remember(newer, **fields)
    memory.settle()
    assert [(link.record.id, link.outgoing) for link in memory.related(old.id, "contradicts")] == [
        (new.id, False)
    ]
    assert sorted(record.content for record in memory.list_records()) == sorted([older, newer])


def test_each_value_of_a_series_is_linked_to_the_previous_one_only(memory):
    records = [memory.remember(f"The pool size is {size}.") for size in (5, 20, 35, 50)]
    memory.settle()
    for older, newer in pairwise(records):
        assert [link.record.id for link in memory.related(newer.id) if link.outgoing] == [older.id]
    assert memory.context("What is the pool size?").ids == [record.id for record in reversed(records)]


def test_update_link_follows_the_current_value_of_a_key(memory):
    old = memory.remember("Ines lives in Porto")
    for text, is_linked in (("Ines keeps bees", False), ("Ines moved to Ghent", True), ("Ines sings", False)):
        keyed = memory.remember(text, key="ines")
        memory.settle()
        linked_ids = [link.record.id for link in memory.related(old.id, "contradicts")]
        assert linked_ids == [keyed.id] * is_linked
        assert memory.get(keyed.id).version == keyed.version
    assert keyed.version == 3


def test_report_closes_its_task_until_undone(memory):
    task = memory.remember("TODO: rotate the staging TLS certificate")
    other = memory.remember("TODO: add retries to the invoice exporter")
    memory.remember("Rotated the staging TLS certificate, it is valid until March")
    memory.settle()
    assert [record.id for record in memory.wake().tasks] == [other.id]
    assert memory.history(task.id)[-1].change == "completed"
    memory.undo(task.id)
    memory.settle()
    assert {record.id for record in memory.wake().tasks} == {task.id, other.id}


def test_different_outcomes_are_not_merged(memory):
    texts = ["The gateway ignored the webhook.", "The gateway rejected the webhook."]
    memory.remember_many(reversed(texts))
    memory.settle()
    assert sorted(get_contents(memory.recall("gateway webhook"))) == texts
