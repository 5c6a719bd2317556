import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recalld.actors.common.content_classifier import MAX_CHARACTERS, compute_logits
from recalld.actors.ingest.classifier import classify_content

EXAMPLES = {
    "fact": [
        "Oda keeps bees",
        "Review meetings are on Mondays.",
        "Running two replicas is enough for the shop.",
        "The logo looks like a heron.",
        "Completed orders are archived after a year.",
        "Passwords must have twelve characters.",
        "Deployed services use mutual TLS.",
        "Lesson learned: never run the migration without a backup.",
        "I started a new job",
        "I just moved to Berlin",
        "Adopted a greyhound",
        "Yesterday the goat escaped",
        "The parcel should arrive soon.",
        "In winter, the pass is closed.",
        "Log format: JSON lines with a trace id",
        "Build tool: Bazel",
        "Task queue: Celery",
        "Email: dana@example.com",
        "Test command: pytest -q",
        "Warning: the staging database is shared with QA",
        "DEBUG must be false in production",
        "CPU: 8 cores",
        "Test coverage for the billing module is 85%",
        "Book club meets on Thursdays",
        "Running the migration twice corrupts the ledger",
        "Rent is due on the first of every month",
        "We will never sell user data",
        "Sure, my birthday is 4 May",
        "The user said that she is diabetic",
        "Currently taking 20 mg of lisinopril",
        "Received a kidney transplant in 2020",
        "Switched from npm to pnpm",
        "Hosted on AWS",
        "Noticed that the cache key omits the locale",
        "小林每天早上喝豆浆",
    ],
    "preference": [
        "Wen loves olives",
        "I don’t like long meetings",
        "Never push to main.",
        "Keep replies under five lines.",
        "The user wants dates in ISO format.",
        "My sister prefers tea.",
        "Slide decks should have a dark background.",
        "When a test is flaky, tell me its name.",
        "Run ruff before committing",
        "Warning: never run migrations without a backup",
        "Style: Always use tabs.",
    ],
    "task": [
        "Renew the certificate by Friday",
        "Descale the kettle",
        "Email Ravi: ask about the invoice",
        "Deploy: version 2 by Friday",
        "todo: archive the old board",
        "* [ ] label the boxes",
        "We need to replace the kiln shelf.",
        "Next steps: the glaze",
        "Pending review: the lease",
        "Fix: login loops on Safari",
        "Find out why the export is slow",
        "Test the backup before upgrading",
        "I need to email every customer",
        "We need to fix the job that always fails",
        "Pim will repaint the boat next week.",
    ],
    "context": [
        "Task 812 completed: checked the billing database, 14 rows updated",
        "Task result: the user likes the draft",
        "2025-03-01 10:22:01 worker started",
        "Processed 40 invoices for the billing service.",
        "Agent checked the queue and found it empty.",
        "Nightly backup finished in 31s",
        "Scanning the repository for secrets",
        "Where is the invoice?",
        "Tool call: search",
        "Step 3: opened the page",
        "Build status: red",
        "Warning: 3 rows skipped",
        "DEBUG cache miss",
        "CPU: 80%",
        "Currently on page 3",
        "Hi, how are you",
        "Sounds good, will do",
        "Yes, that is fine",
        "thanks!",
        "Job 12 was cancelled",
        "Ok, one sec, I am checking",
        "- [x] Rotate the keys",
    ],
}


@pytest.mark.parametrize("kind", EXAMPLES)
def test_kind_is_inferred_for_most_examples(kind):
    """The classifier is statistical, and was not fitted on these."""
    errors = [text for text in EXAMPLES[kind] if classify_content(text).kind != kind]
    assert len(errors) <= 0.2 * len(EXAMPLES[kind]), errors


@pytest.mark.parametrize(
    "text",
    [
        "`make seed` loads 200 demo shipments.",
        "Compiled languages run faster",
        "Checked luggage allowance 23 kg",
        "The API port was changed to 9090",
        "The /v1/rates endpoint is deprecated; new code should call /v2/quotes",
        "小林每天早上喝豆浆",
    ],
)
def test_facts_that_resemble_another_kind_are_facts(text):
    assert classify_content(text).kind == "fact"


@pytest.mark.parametrize(
    ("text", "category", "importance"),
    [
        ("We chose PostgreSQL for billing", "decision", 0.9),
        ("Turns out the proxy drops idle sockets", "lesson", 0.9),
        ("Ravi promised to bake for the fair", "commitment", 0.9),
        ("The shop went live in April", "milestone", 0.6),
        ("Alice reports to Bob", "relationship", 0.6),
        ("Ivo is allergic to peanuts", None, 0.9),
        ("Fetched 12 pages", None, 0.2),
        ("The package manager is apt", None, None),
    ],
)
def test_category_and_importance_are_inferred_from_content(text, category, importance):
    classification = classify_content(text)
    assert (classification.category, classification.importance) == (category, importance)


@pytest.mark.parametrize(
    "prefix",
    [
        *(
            "[2026-03-04] ",
            "2026-03-04: ",
            "2026-03-04T14:02:11Z ",
            "**04.03.2026:** ",
            "(4 Mar) ",
            "2:05 pm - ",
        ),
        *("March 4, 2026: ", "- ", "12. ", "> - ", "User: 14:02 ", "Please remember that ", "FYI, "),
    ],
)
def test_timestamp_list_marker_or_introduction_changes_no_logit(prefix):
    for text in (
        "Ivo is allergic to peanuts",
        "Keep replies short.",
        "TODO: descale the kettle",
        "Fetched 2 pages",
    ):
        assert compute_logits(prefix + text) == compute_logits(text)


@pytest.mark.parametrize("label", ["Oda: ", "[billing] ", "**Billing**: ", "Home office: "])
def test_statement_keeps_its_kind_after_a_label(label):
    for text, kind in [("Never push to main.", "preference"), ("The desk faces north", "fact")]:
        assert classify_content(label + text).kind == kind


@pytest.mark.parametrize(
    ("label", "expected"),
    [("Lesson: ", ("fact", "lesson")), ("**Decision:** ", ("fact", "decision")), ("[todo] ", ("task", None))],
)
def test_keyword_label_sets_the_kind_and_category(label, expected):
    for text in ("wet clay cracks in the kiln", "the blue glaze", "a second shelf for mugs"):
        classification = classify_content(label + text)
        assert (classification.kind, classification.category) == expected


def test_date_that_is_the_subject_is_not_a_timestamp():
    assert classify_content("March 4 is the day that the lease ends").kind == "fact"


def test_reason_does_not_quote_the_text():
    reason = classify_content("We chose plum-71 as the locker code").reason
    assert "decision" in reason and "plum" not in reason and "chose" not in reason


def test_only_the_prefix_of_a_long_text_is_classified():
    prefix = "Oda keeps bees. " * MAX_CHARACTERS
    assert classify_content(prefix + " I love figs" * 100_000) == classify_content(prefix)


@settings(derandomize=True, deadline=None)
@given(st.text() | st.lists(st.sampled_from(["please", "do", ":", "?", "run", "task", "i"])).map(" ".join))
def test_any_text_gets_a_kind_and_a_reason(text):
    classification = classify_content(text)
    assert classification.kind in EXAMPLES
    assert classification.reason
