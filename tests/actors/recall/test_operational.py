import pytest

SUBJECTS = ["the kiln", "the glaze shed", "the clay order", "the web shop"]


@pytest.fixture
def memory_with_reports(memory):
    """The second template has no operational keyword, so it is classified as a fact."""
    for subject in SUBJECTS:
        memory.remember_many([f"Checked {subject}, job {n}7" for n in range(100, 140)], kind="context")
        memory.remember_many(f"Next up is {subject}, once lot {n}3 is through" for n in range(200, 212))
    return memory


def get_context_texts(memory, query):
    return [memory.get(id).content for id in memory.context(query).ids]


def test_repetitive_records_are_excluded_from_context_unless_queried(memory_with_reports):
    knowledge = ["The kiln reaches 1200 degrees", "TODO: replace the kiln's thermocouple"]
    memory_with_reports.remember_many(knowledge)
    assert knowledge[0] in (
        texts := get_context_texts(memory_with_reports, "How hot does the kiln get?")
    ) and {*texts} <= {*knowledge}
    assert knowledge[1] in get_context_texts(memory_with_reports, "Does the kiln need a thermocouple?")
    assert {*get_context_texts(memory_with_reports, "Who built the glaze shed?")} <= {*knowledge}

    assert "Checked the web shop, job 1217" in get_context_texts(
        memory_with_reports, "What about job 1217 on the web shop?"
    )
    for query in ("What is the latest on the clay order?", "the clay order"):
        assert (texts := get_context_texts(memory_with_reports, query)) and all(
            "clay order" in text for text in texts
        )


@pytest.mark.parametrize(("kind", "min_line_count"), [("fact", 4), (None, 3)])
def test_many_similar_records_still_answer(memory, kind, min_line_count):
    memory.remember_many((f"Shelf {n} holds the blue mugs" for n in range(120)), kind=kind)
    assert len(get_context_texts(memory, "Where are the blue mugs kept?")) >= min_line_count


def test_inferred_importance_does_not_exempt_repetitive_records(memory_with_reports):
    memory = memory_with_reports
    memory.remember_many(f"I would like to open lot {n}3 for the kiln" for n in range(300, 320))
    fact = memory.remember("The kiln reaches 1200 degrees")
    assert any(record.importance > 0.5 for record in memory.list_records(limit=20) if record.id != fact.id)
    assert get_context_texts(memory, "How hot would I like the kiln to get?") == [fact.content]


def test_context_explains_a_successor_that_is_no_candidate_itself(memory):
    older = memory.remember("The kiln reaches 1200 degrees")
    question = memory.remember("Does the kiln reach only 900 degrees now?", session="chat")
    memory.link(question.id, "contradicts", older.id)
    block = memory.context("How hot does the kiln get?", explain=True)
    assert [line.record.id for line in block.explanation] == block.ids == [question.id, older.id]


def test_repetitive_record_is_a_successor_of_a_fact_only_as_a_contradiction(memory_with_reports):
    memory = memory_with_reports
    fact = memory.remember("The kiln reaches 1200 degrees")
    report = memory.remember("Next up is the kiln, once lot 2993 is through")
    memory.link(report.id, "updates", fact.id)
    block = memory.context("How hot does the kiln get?")
    assert block.ids == [fact.id] and "older" not in block
    memory.link(report.id, "contradicts", fact.id)
    assert memory.context("How hot does the kiln get?").ids == [report.id, fact.id]


def test_digest_is_in_a_prompt_only_as_the_best_match(memory):
    subjects = ("fire the kiln on Mondays", "order clay by the tonne", "close the web shop in August")
    decisions = [memory.remember(f"We decided to {text}", categories=["decision"]) for text in subjects]
    (digest,) = memory.reflect().digests
    query = "When do we fire the kiln?"
    assert digest.id in [match.record.id for match in memory.recall(query)]
    assert (ids := memory.context(query).ids)[0] == decisions[0].id and digest.id not in ids
    assert digest.id not in [match.record.id for match in memory.recall(query, relevant_only=True)]
    assert digest.id in memory.context("Decisions on the kiln, the clay and the web shop").ids


def test_unrelated_fact_does_not_hide_reports_that_match_the_query(memory):
    for subject in SUBJECTS:
        memory.remember_many([f"Checked {subject}, job {n}7" for n in range(100, 140)], kind="context")
    memory.remember("The kiln reaches 1200 degrees")
    assert (texts := get_context_texts(memory, "the clay order"))
    assert all("clay order" in text for text in texts)
