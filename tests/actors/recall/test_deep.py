import threading

import pytest

from recalld.actors.recall.deep.reranking import CUTOFF
from tests.actors.recall.samples import DISTRACTORS, get_contents
from tests.support.scripted_server import HANG, Reply, ScriptedServer

LONG_QUERY = "I am writing up the year for the family and want to get every detail right. " * 3


def get_stages(matches):
    return [step.partition(":")[0] for step in matches.steps]


def test_follow_up_query_finds_second_hop(memory):
    names = ("Pim", "Nell", "Uma", "Ivo", "Wen", "Tam", "Lars", "Kofi", "Sana", "Mirela", "Jo", "Ada")
    memory.remember_many([f"{name} Brandt lives in the city of Graz" for name in names], kind="fact")
    memory.remember_many(["Oda Brandt's manager is Ravi Okafor", "Ravi Okafor lives in Quito"], kind="fact")
    query = "Which city does Oda Brandt's manager live in?"
    assert "Ravi Okafor lives in Quito" not in get_contents(
        memory.recall(query, depth="deep", exploration_budget=0)
    )
    matches_by_content = {
        match.record.content: match for match in memory.recall(query, depth="deep", limit=5)
    }
    assert "lead" in matches_by_content["Ravi Okafor lives in Quito"].match_reasons
    assert "Ravi Okafor lives in Quito" in get_contents(
        memory.recall(query, depth="deep", relevant_only=True)
    )


def test_reranked_count_follows_the_limit(memory):
    names = [f"{first} {last}" for first in ("Pim", "Nell", "Uma", "Ivo", "Wen") for last in "ABCDE"]
    memory.remember_many([f"{name} keeps bees" for name in names], session="census")
    for options, result_count in [({"limit": 1}, 1), ({"limit": 10}, 10), ({"relevant_only": True}, 3)]:
        steps = memory.recall("Who keeps bees?", depth="deep", explain=True, **options).steps
        assert f"rerank: the top {result_count + CUTOFF.extra_ranks} by the cross-encoder" in steps


def test_follow_up_is_skipped_if_its_target_could_not_be_returned(memory):
    pairs = [("Oda", "Ravi"), ("Pim", "Nell"), ("Uma", "Ivo"), ("Wen", "Tam")]
    memory.remember_many([f"A manager of {name} is {manager}" for name, manager in pairs], kind="fact")
    for limit, is_expected in [(10, True), (1, False)]:
        matches = memory.recall("Where does a manager live?", depth="deep", explain=True, limit=limit)
        assert ("explore" in get_stages(matches)) == is_expected


def test_record_with_many_bridge_entities_has_no_follow_up(memory):
    unspecific = "The landlord rang about gutters, parking, bins, noise, paint, keys, boilers, rent and moss"
    memory.remember_many([*DISTRACTORS, unspecific, "Moss grows on north walls"])
    matches = memory.recall("Where does the landlord live?", depth="deep")
    assert matches[0].record.content == unspecific
    assert not any("lead" in match.match_reasons for match in matches)


def test_links_are_followed_one_hop_per_round(memory):
    memory.remember_many(DISTRACTORS)
    texts = ["We chose PostgreSQL for billing", "Auditors insist on it", "Their letter came by post"]
    first, second, third = (memory.remember(text) for text in texts)
    memory.link(second.id, "grounds", first.id)
    memory.link(second.id, "derived_from", third.id)
    for budget in range(3):
        matches = memory.recall(texts[0], depth="deep", exploration_budget=budget, min_relevance=0.5)
        assert get_contents(matches) == texts[: budget + 1]


def test_links_to_unreadable_records_are_not_followed(memory):
    public = memory.remember("We chose PostgreSQL for billing")
    secret = memory.remember("The vendor paid for dinner", source="auditor", private=True)
    memory.using(source="auditor").link(secret.id, "grounds", public.id)
    matches = memory.recall("PostgreSQL", depth="deep", explain=True)
    assert get_contents(matches) == [public.content]
    assert not any("links" in step for step in matches.steps)


def test_each_sub_query_is_searched(memory):
    memory.remember_many([*DISTRACTORS, "Jo has a greyhound named Biscuit"])
    query = "When are the barley, wheat and grain harvested, stored and sold, and what is the dog called?"
    matches = memory.recall(query, depth="deep", explain=True, limit=6)
    assert "Jo has a greyhound named Biscuit" in get_contents(matches)
    assert get_stages(matches)[:4] == ["analyse", "search", "rerank", "route"]
    assert all("evidence.rerank" in match.explanation for match in matches[:2])  # distant hits are skipped


def test_named_scope_is_boosted_without_filtering_others(memory):
    for name, database in [("alpha", "PostgreSQL"), ("beta", "MySQL"), ("gamma", "SQLite")]:
        memory.remember(f"The database is {database}", scope=f"/project/{name}")
    memory.remember("Beta's launch party is on a boat", scope="/social")
    assert memory.recall("Which database does beta use?", depth="deep")[0].record.scope == "/project/beta"
    assert memory.recall("Where is the launch party of beta?", depth="deep")[0].record.scope == "/social"


def test_auto_depth_goes_deep_only_at_low_confidence(memory):
    memory.remember_many(DISTRACTORS)
    assert "rerank" not in get_stages(
        memory.recall("When is the barley harvested?", depth="auto", explain=True)
    )
    assert "rerank" in get_stages(memory.recall("What needs repairing?", depth="auto", explain=True))


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
def llm_daemon(make_daemon, server):
    daemon = make_daemon(f'[memory.llm]\nurl = "{server.url}"\nmodel = "scripted"\n')
    with daemon.memory() as memory:
        memory.remember_many(DISTRACTORS, session="notes")
    return daemon


def get_analysis_requests(server):
    return [chat for chat in server.chat_requests if "search queries" in chat.system]


def test_llm_analyses_only_long_queries_and_failures_degrade_gracefully(llm_daemon, server):
    memory = llm_daemon.memory()
    server.chat = lambda request: {"queries": ["foxes and ducks"]}
    memory.recall(LONG_QUERY[:199], depth="deep")
    memory.recall(LONG_QUERY)
    assert get_analysis_requests(server) == []
    assert memory.recall(LONG_QUERY, depth="deep")[0].record.content == "Foxes took three ducks"

    for reply in ["Sure! Here you go", '{"queries": [', {"queries": 7}, Reply(500)]:
        server.chat = lambda request, reply=reply: reply
        matches = memory.recall(LONG_QUERY + "When is the barley harvested?", depth="deep")
        assert matches[0].record.content == DISTRACTORS[0]
        assert "without the LLM" in matches.degraded[0]


def test_deep_recall_does_not_block_shallow_recall(llm_daemon, server):
    server.chat = lambda request: HANG
    deep = threading.Thread(target=llm_daemon.memory().recall, args=[LONG_QUERY], kwargs={"depth": "deep"})
    deep.start()
    server.wait_for(lambda: get_analysis_requests(server))
    assert llm_daemon.memory().recall("barley")[0].record.content == DISTRACTORS[0]
    assert deep.is_alive()
    server.release()
    deep.join()


def test_recall_without_models_uses_keywords_and_reports_degraded(make_daemon, tmp_path):
    memory = make_daemon(
        f'[memory]\nembedding_model = "{tmp_path}/a"\nrerank_model = "{tmp_path}/b"\n'
    ).memory()
    memory.remember_many([*DISTRACTORS, "小林每天早上喝豆浆"])
    for depth in ("shallow", "deep"):
        matches = memory.recall("豆浆", depth=depth)
        assert get_contents(matches) == ["小林每天早上喝豆浆"]
        assert "semantic" not in matches[0].match_reasons
        assert "keyword only" in matches.degraded[0]
    assert any("not reranked" in text for text in matches.degraded)
    block = memory.context("barley harvest")
    assert DISTRACTORS[0] in block and block.degraded


def test_relevance_is_calibrated_for_high_baseline_cosine(make_daemon, server):
    server.dimensions = 256
    server.embed = lambda request: [
        [*vector, 2.0] for vector in server.embed_request(request)
    ]  # cosines from 0.8
    memory = make_daemon(f'[memory]\nembedding_model = "alike"\nembedding_url = "{server.url}"\n').memory()
    memory.remember_many(DISTRACTORS[:3])
    assert memory.recall("chess olympiad").confidence < 0.2 < 0.7 < memory.recall(DISTRACTORS[0]).confidence
