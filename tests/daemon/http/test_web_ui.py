import re
from urllib.parse import urlencode

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from playwright.sync_api import expect

from tests.daemon.http.linked_records import load_chain
from tests.daemon.http.pages import confirm_dialog, expect_notice, get_row_texts
from tests.support.daemons import wait_until

CONTENT = "The kiln fires on Fridays"
TOKENS = st.sampled_from(["kiln", "clay", " ", " ", "\n", ".", "窯", "🏺"])


def test_scope_tree_shows_counts_and_filters_by_keyboard(memory, open_view):
    scopes = {"Kiln": "/studio/hot", "Wheel": "/studio/wet", "Safe": "/office"}
    memory.remember_many({"content": text, "scope": scope} for text, scope in scopes.items())
    memory.remember("Diary", scope="/studio", source="potter", private=True)
    page = open_view()
    tree = page.get_by_role("treeitem")
    expect(tree).to_have_text(["All scopes4", "office1", "studio3"])
    for key in ("Escape", "s", "End", "ArrowRight"):
        page.keyboard.press(key)
    expect(tree).to_have_text(["All scopes4", "office1", "studio3", "hot1", "wet1"])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(get_row_texts(page)).to_have_text(["Kiln"])
    page.go_back()
    expect(get_row_texts(page)).to_have_count(4)


def test_scope_tree_loads_more_children_and_list_paginates(memory, open_view):
    memory.remember_many({"content": f"Pot {n}", "scope": f"/shelf{n:03}"} for n in range(120))
    memory.drain_writes()
    page = open_view()
    page.get_by_role("treeitem", name="20 more").click()
    expect(page.get_by_role("treeitem")).to_have_count(121)
    page.get_by_role("button", name="Older").click()
    expect(get_row_texts(page).first).to_have_text("Pot 69")
    expect(page.locator(".pager")).to_contain_text("51–100 of 120")


def test_typing_searches_and_renders_score_components(memory, open_view):
    memory.remember(CONTENT, status="outdated")
    memory.remember("Clay is delivered by barge")
    page = open_view()
    page.keyboard.type("when is the kiln fired")
    expect(page).to_have_url(re.compile(r"search=\w+$"))
    expect(page.locator(".results")).to_have_attribute("aria-busy", "false")
    expect(get_row_texts(page).first).to_have_text(CONTENT)
    (match, *_) = memory.recall("when is the kiln fired", status=["outdated", "provisional"], explain=True)
    # Both widths are read in one call, because a refresh of the list replaces the elements.
    measure_fraction = """part => {
        const bar = document.querySelector(".bar");
        const getWidth = element => element.getBoundingClientRect().width;
        return getWidth(bar.querySelector(`[data-part=${part}]`)) / getWidth(bar);
    }"""
    for part in ("relevance", "recency", "importance"):
        fraction = page.evaluate(measure_fraction, part)
        assert fraction == pytest.approx(match.explanation[f"score.{part}"], abs=0.03)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator(".content")).to_have_text(CONTENT)


def test_filters_restrict_the_list_and_dates_use_the_local_time_zone(memory, open_view):
    memory.remember("Late", kind="fact", created_at="2025-03-01T15:30:00Z")  # the 2nd, in Tokyo
    memory.remember("Early", kind="fact", created_at="2025-03-01T14:30:00Z", categories=["glaze"])
    memory.remember("Chore", kind="task", status="speculative")
    memory.forget(record_ids=[memory.remember("Gone").id])
    page = open_view()
    for label, value, expected in [
        ("Kind", "task", ["Chore"]),
        ("Status", "speculative", ["Chore"]),
        ("Status", "forgotten", ["Gone"]),
    ]:
        page.get_by_label(label, exact=True).select_option(value)
        expect(get_row_texts(page)).to_have_text(expected)
        page.get_by_label(label, exact=True).select_option("")
        expect(get_row_texts(page)).to_have_count(3)
    page.get_by_label("From", exact=True).fill("2025-03-02")
    page.get_by_label("To", exact=True).fill("2025-03-02")
    expect(get_row_texts(page)).to_have_text(["Late"])
    page.get_by_label("Category", exact=True).fill("glaze")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No memory matches")).to_be_visible()
    page.get_by_label("From", exact=True).fill("")
    page.reload()
    expect(get_row_texts(page)).to_have_text(["Early"])


def test_invalid_filter_shows_the_error_and_can_be_corrected(memory, open_view):
    memory.remember(CONTENT, created_at="2025-03-01T12:00:00Z")
    page = open_view("memories?since=2025-04-01&until=2025-03-31")
    expect(page.locator(".results")).to_contain_text("since is later than until")
    page.get_by_label("From", exact=True).fill("2025-02-01")
    page.get_by_label("Select this page").check()
    expect(page.get_by_role("toolbar")).to_contain_text("1 selected")
    page.get_by_label("From", exact=True).fill("2025-04-01")
    expect(page.get_by_role("toolbar")).to_be_hidden()


def test_detail_view_shows_diffs_links_author_and_inferred_fields(memory, open_view):
    record = memory.remember("We decided to fire the kiln on Fridays", source="potter")
    memory.using(source="helper").update(record.id, content="We decided to fire the kiln on Mondays")
    memory.link(memory.remember("Wood is cheap").id, "grounds", record.id)
    page = open_view(f"memory?id={record.id}")
    expect(page.locator(".diff del")).to_have_text(["Fridays"])
    expect(page.locator(".diff ins")).to_have_text(["Mondays"])
    expect(page.locator(".history li").first).to_contain_text("by helper")
    expect(page.locator("dt:text('Written by') + dd")).to_have_text("potter")
    expect(page.locator(".links")).to_contain_text(re.compile("Grounded by.*Wood is cheap"))
    expect(page.locator(".card", has_text="Inferred by")).to_contain_text(record.inferred["importance"])
    page.locator(".history").get_by_role("button", name="Undo").first.click()
    expect(page.locator(".content")).to_have_text(record.content)


def test_shortcuts_edit_move_verify_forget_restore_and_purge_a_private_memory(memory, open_view):
    id = memory.remember(CONTENT, source="potter", private=True, categories=["a, b"]).id
    page = open_view(f"memory?id={id}")
    page.keyboard.press("e")
    page.get_by_role("textbox", name="Text").fill("The kiln fires on Mondays")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".content")).to_have_text("The kiln fires on Mondays")
    page.keyboard.press("m")
    page.keyboard.type("/studio/")
    confirm_dialog(page)
    expect(page.locator("dt:text('Scope') + dd")).to_have_text("/studio")
    page.keyboard.press("v")
    expect(page.locator(".memory .badge")).to_have_text(["verified", "private"])
    page.keyboard.press("f")
    confirm_dialog(page)
    expect(page.locator(".memory .badge").first).to_have_text("forgotten")
    page.keyboard.press("r")
    expect(page.locator(".memory .badge")).to_have_text(["verified", "private"])
    record = memory.get(id, source="potter")
    assert (record.scope, record.verified, record.categories) == ("/studio", True, ["a, b"])
    page.keyboard.press("f")
    confirm_dialog(page)
    page.get_by_role("button", name="Erase for good").click()
    expect(page.get_by_role("button", name="Cancel")).to_be_focused()
    page.get_by_role("button", name="Erase", exact=True).click()
    expect(page.get_by_text("Nothing is remembered here yet")).to_be_visible()
    assert memory.list_records(state="forgotten", all_private=True) == []


def test_edit_detects_a_concurrent_update_and_preserves_the_input(memory, open_view):
    id = memory.remember(CONTENT).id
    page = open_view(f"memory?id={id}")
    page.keyboard.press("e")
    page.get_by_role("textbox", name="Text").fill("Typed by a person")
    memory.update(id, content="Written by an agent")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("Written by an agent")
    assert memory.get(id).content == "Written by an agent"
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".content")).to_have_text("Typed by a person")


def test_edit_preserves_a_category_that_contains_a_comma(memory, open_view):
    id = memory.remember(CONTENT, categories=["Tarn, Norway", "kiln"]).id
    page = open_view(f"memory?id={id}")
    page.keyboard.press("e")
    page.get_by_label("Categories").fill("Tarn, Norway, kiln,fire")
    confirm_dialog(page)
    assert memory.get(id).categories == ["Tarn, Norway", "kiln", "fire"]


def test_failure_after_the_dialog_closed_appears_in_a_toast(memory, open_view):
    page, pending_routes = open_view(f"memory?id={memory.remember(CONTENT).id}"), []
    page.route("**/api/bulk?*", lambda route: pending_routes.append(route))
    page.keyboard.press("m")
    page.keyboard.type("/a//b")
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()
    # Playwright dispatches routes only during a call to the page.
    wait_until(lambda: page.title() and pending_routes)[0].continue_()
    expect(page.locator("#toast")).to_contain_text("empty segment")


def test_take_back_skips_a_record_that_has_changed_since(memory, open_view):
    id = memory.remember(CONTENT).id
    memory.link(id, "extends", memory.remember("Wood is cheap").id)
    page = open_view(f"memory?id={id}")
    page.get_by_role("button", name="Unlink").click()
    expect(page.locator("#toast")).to_contain_text("Removed the link")
    memory.update(id, content="The kiln fires on Mondays")
    page.keyboard.press("z")
    expect_notice(page, "Not taken back")
    assert (memory.get(id).content, memory.related(id)) == ("The kiln fires on Mondays", [])


def test_bulk_forget_affects_only_previewed_records_and_can_be_undone(memory, open_view):
    memory.remember_many({"content": f"Pot {n}", "key": str(n), "scope": "/shelf"} for n in range(70))
    memory.remember(CONTENT)
    page = open_view("memories?scope=/shelf")
    page.keyboard.press("Escape")
    page.keyboard.press("*")
    expect(page.get_by_role("toolbar")).to_contain_text("70 selected")
    page.keyboard.press("f")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("Forget 70 memories.*Pot 69.*and 20 more"))
    memory.remember("A late jug", scope="/shelf")
    assert memory.info().record_count == 72
    confirm_dialog(page)
    expect(get_row_texts(page)).to_have_text(["A late jug"])
    page.keyboard.press("z")
    expect(page.locator(".list-head")).to_contain_text("71 memories")


def test_undoing_a_bulk_move_restores_each_original_scope(memory, open_view):
    memory.remember_many({"content": name, "scope": f"/{name}"} for name in ("kiln", "wheel", "safe"))
    memory.drain_writes()
    page = open_view()
    for key in ("ArrowDown", "j", "x", "j", "x", "m"):
        page.keyboard.press(key)
    page.keyboard.type("/a//b")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("empty segment")
    page.get_by_label("To the scope").fill("/studio")
    confirm_dialog(page)
    assert memory.list_scopes() == ["/safe", "/studio"]
    page.keyboard.press("z")
    wait_until(lambda: memory.list_scopes() == ["/kiln", "/safe", "/wheel"])


def test_read_only_token_sees_its_scope_and_no_action_buttons(memory, open_view):
    memory.remember("Safe", scope="/office")
    memory.remember(CONTENT, scope="/studio")
    page = open_view(token=memory.create_token("guest", read="/studio"))
    expect(page.get_by_role("treeitem")).to_have_text(["All scopes1", "studio1"])
    get_row_texts(page).click()
    expect(page.locator(".content")).to_have_text(CONTENT)
    expect(page.locator("main button:visible")).to_have_count(0)
    expect(page.locator("#rights")).to_have_text("Read-only: guest")
    page.keyboard.press("3")
    expect(page.locator("#tiles b")).to_have_text(["1", "Healthy"])


def test_overview_refreshes_writes_and_clients(daemon, memory, open_view):
    memory.remember("Likes tall jugs", kind="preference", created_at="2024-01-01T00:00:00Z")
    page = open_view("overview")
    agent_memory = daemon.memory(source="potter")
    # A read connection stays open, whereas an idle write connection closes.
    agent_memory.get(agent_memory.remember(CONTENT, kind="fact").id)
    expect(page.locator(".feed li").first).to_contain_text(CONTENT)
    expect(page.locator("#clients")).to_contain_text("potter")
    expect(page.locator("#latency")).to_contain_text("Remember")
    expect(page.locator("#queues")).to_contain_text("Writes waiting0")
    expect(page.locator("#chart .legend span")).to_have_text(["Knowledge1", "Self1", "Operations0"])


def test_markup_is_rendered_as_text_and_no_view_overflows_a_narrow_viewport(memory, open_view):
    markup = "<img src=x onerror=alert(1)><h6>" + "wide" * 25
    fields = dict.fromkeys(("source", "key"), markup) | {"categories": [markup], "metadata": {markup: markup}}
    id = memory.remember("Old", scope=f"/{markup}", **fields).id
    memory.update(id, content=f"{markup} \u202eturned", doubt=markup)
    memory.link(id, markup, memory.remember(markup).id, reason=markup)
    memory.remember(markup + "!", session=markup, role="user")
    chain_id, _ = load_chain(memory, markup + "1", markup + "2")
    session_view = f"session?{urlencode({'name': markup, 'in': '/'})}"
    record_views = [
        "memories",
        "memories?q=onerror",
        "review?queue=challenged",
        "overview",
        f"memory?id={id}",
    ]
    for view in (
        *record_views,
        "review",
        "sessions",
        session_view,
        "prompt?q=onerror",
        f"memory?id={chain_id}",
    ):
        page = open_view(view)
        page.set_viewport_size({"width": 320, "height": 700})
        expect(page.locator("main")).to_contain_text(markup + " ‹U+202E›turned" * (view in record_views))
        assert page.locator("img[src=x], h6").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, view
    with pytest.raises(Exception, match=r"TrustedHTML|Sink type mismatch"):
        page.evaluate("document.body.innerHTML = '<b>'")


def test_theme_follows_the_system_until_toggled(open_view):
    page = open_view()
    page.emulate_media(color_scheme="light")
    body, light, dark = page.locator("body"), "rgb(246, 247, 249)", "rgb(17, 19, 24)"
    expect(body).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", dark)
    page.keyboard.press("Escape")
    page.keyboard.press("t")
    page.reload()
    expect(body).to_have_css("background-color", light)
    page.emulate_media(color_scheme="light")


def test_diff_reconstructs_both_texts(open_view):
    page = open_view()

    @given(st.lists(TOKENS).map("".join), st.lists(TOKENS).map("".join))
    @example("a b " * 50_000, "b c\n" * 50_000)
    def check_round_trip(before, after):
        runs = page.evaluate(
            "async texts => (await import('./diff.js')).computeDiff(...texts)", [before, after]
        )
        assert "".join(text for operation, text in runs if operation != "+") == before
        assert "".join(text for operation, text in runs if operation != "-") == after

    check_round_trip()


def test_diff_does_not_split_an_emoji(open_view):
    page = open_view()
    for before, after in [("👩‍🔬", "👩‍🚀"), ("👍🏻", "👍🏿"), ("🇳🇴", "🇳🇱"), ("1️⃣", "2️⃣")]:
        texts = [f"Mood: {before}", f"Mood: {after}"]
        runs = page.evaluate("async texts => (await import('./diff.js')).computeDiff(...texts)", texts)
        assert runs == [["=", "Mood: "], ["-", before], ["+", after]]


def test_rows_keep_the_meaning_of_long_texts(memory, open_view):
    padding = " The glaze shed has no heating." * 8
    texts = [
        "-5 degrees cracks wet clay.",
        "Use a stoneware body, e.g. Tarn Buff.",
        "**Never** open a hot kiln.",
    ]
    for text in texts:
        memory.remember(text + padding, key=text)
    expect(get_row_texts(open_view())).to_have_text([text + padding for text in reversed(texts)])


def test_search_finds_an_id_and_nothing_for_nonsense(memory, open_view):
    record = memory.remember(CONTENT)
    memory.remember("Clay is delivered by barge")
    page = open_view()
    for query, expected in [
        ("xqzvw plorkt", []),
        (record.id, [CONTENT]),
        ("zzkq", []),
        (record.id[:8], [CONTENT]),
    ]:
        page.get_by_role("searchbox").fill(query)
        expect(page.locator(".results")).to_have_attribute("aria-busy", "false")
        expect(get_row_texts(page)).to_have_text(expected)


def test_breadcrumb_and_back_restore_the_search_and_the_cursor(memory, open_view):
    memory.remember_many({"content": f"Glaze number {n}", "key": str(n)} for n in range(4))
    memory.drain_writes()
    page = open_view("memories?q=glaze")
    assert "glaze" not in page.url
    for key in ("ArrowDown", "j", "j"):
        page.keyboard.press(key)
    expected = page.locator(".row.current .text").inner_text()
    for go_back in (page.go_back, page.locator(".breadcrumbs a").click):
        page.keyboard.press("Enter")
        expect(page.locator(".content")).to_have_text(expected)
        go_back()
        expect(page.get_by_role("searchbox")).to_have_value("glaze")
        expect(page.locator(".row.current .text")).to_have_text(expected)


def test_category_filter_ignores_case(memory, open_view):
    for category in ("Glaze", "glaze", "kiln"):
        memory.remember(f"Note on {category}", key=category, categories=[category])
    expect(get_row_texts(open_view("memories?category=GLAZE"))).to_have_text(
        ["Note on glaze", "Note on Glaze"]
    )


def test_scope_with_only_forgotten_memories_stays_in_the_tree_and_links_to_them(memory, open_view):
    memory.remember(CONTENT, scope="/studio")
    memory.forget(scope="/studio")
    page = open_view()
    page.get_by_role("treeitem", name="studio").click()
    expect(page).to_have_url(re.compile("studio"))
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    page.get_by_role("link", name="Show 1 memory").click()
    expect(get_row_texts(page)).to_have_text([CONTENT])
    expect(page.get_by_role("treeitem")).to_have_text(["All scopes0", "studio0"])


def test_selection_spans_pages_and_unticking_removes_one(memory, open_view):
    memory.remember_many({"content": f"Pot {n}", "key": str(n)} for n in range(140))
    memory.settle()
    page = open_view()
    page.keyboard.press("Escape")
    page.keyboard.press("*")
    expect(page.get_by_role("toolbar")).to_contain_text("140 selected")
    page.get_by_label("Select Pot 139").uncheck()
    page.get_by_role("button", name="Older").click()
    expect(page.get_by_label("Select Pot 89")).to_be_checked()
    expect(page.get_by_role("toolbar")).to_contain_text("139 selected")
    page.keyboard.press("f")
    confirm_dialog(page)
    expect_notice(page, "Forgot 139 memories")
    assert [record.content for record in memory.list_records()] == ["Pot 139"]


@pytest.mark.parametrize(("key", "notice"), [("v", "Verified"), ("f", "Forgot")])
def test_bulk_action_skips_a_record_that_was_rewritten_after_the_preview(memory, open_view, key, notice):
    ids = [memory.remember(name, key=name).id for name in ("Kiln", "Wheel", "Safe")]
    memory.settle()
    page = open_view()
    page.get_by_label("Select this page").check()
    page.keyboard.press(key)
    expect(page.get_by_role("dialog")).to_contain_text("3 memories")
    memory.using(source="potter").update(ids[0], content="Unseen")
    confirm_dialog(page)
    expect_notice(page, f"{notice} 2 memories. Skipped 1 memory")
    expect_notice(page, "“Kiln” was changed by potter to “Unseen”")
    assert [record.id for record in memory.list_records(verified=False)] == ids[:1]


def test_editor_saves_the_marks_and_the_description_that_it_shows(memory, open_view):
    id = memory.remember("Fix the klin door", kind="task", description="Door").id
    memory.update(id, status="outdated", verified=True, done=True)
    page = open_view(f"memory?id={id}")
    page.keyboard.press("e")
    page.get_by_role("textbox", name="Text").fill("Fix the kiln door")
    page.get_by_label("Description").fill("Kiln door")
    confirm_dialog(page)
    record = memory.get(id)
    assert (record.content, record.description) == ("Fix the kiln door", "Kiln door")
    assert (record.status, record.verified, record.done) == ("outdated", True, True)


def test_editor_asks_before_discarding_and_explains_invalid_input(memory, open_view):
    id = memory.remember(CONTENT).id
    page = open_view(f"memory?id={id}")
    page.keyboard.press("e")
    page.get_by_label("Categories").fill("x" * 1025)
    page.keyboard.press("Enter")
    alert = page.get_by_role("dialog").get_by_role("alert")
    expect(alert).to_have_text("Each of the categories must have at most 1,024 characters.")
    for _ in range(3):
        page.keyboard.press("Escape")
    expect(alert).to_have_text("Discard your changes?")
    page.get_by_role("button", name="Discard").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert memory.get(id).version == 1


def test_prompt_preview_shows_the_exact_block_and_the_reasons(memory, open_view):
    memory.remember("Answer in British English", scope="/studio", key="style", pinned=True)
    memory.remember(CONTENT, scope="/studio")
    memory.remember("The kiln's alarm code is in the drawer", scope="/studio", source="potter", private=True)
    memory.remember("The office kiln fires on Mondays", scope="/office")
    memory.settle()
    page, query = open_view("prompt?scope=/studio"), "When does the kiln fire?"
    page.get_by_label("Request").fill(query)
    expect(page.locator(".prompt")).to_have_attribute("aria-busy", "false")
    assert page.locator(".block").text_content() == memory.scope("/studio").context(query)
    expect(page.locator(".included li", has_text="British")).to_contain_text("Pinned")
    expect(page.locator(".included li", has_text=CONTENT)).to_contain_text("Answers the request")
    expect(page.locator("main")).not_to_contain_text(re.compile("alarm|office"))
    page.get_by_label("Token budget").fill("1")
    expect(page.locator(".omitted li", has_text=CONTENT)).to_contain_text("Over the token budget")


def test_prompt_preview_gives_no_probability_for_a_successor_and_never_zero(memory, open_view):
    for text in ("Ines lives in Porto", "Ines moved to Ghent", "The boiler is serviced in May"):
        memory.remember(text)
    memory.settle()
    page = open_view("prompt?q=Where+does+Ines+live")
    successor = page.locator(".included li", has_text="Ghent")
    expect(successor).to_contain_text("May outdate")
    expect(successor).not_to_contain_text("%")
    expect(page.locator(".lines li", has_text="boiler")).to_contain_text(re.compile(r"[1-9]\d*% likely"))


def test_session_shows_roles_and_facts_and_is_forgotten_as_a_whole(memory, open_view):
    turn = memory.remember_turn("User: I fire my kiln on Fridays.", session="s1", scope="/studio")
    memory.remember_turn("Assistant: Noted.", session="s1", scope="/studio")
    other = memory.remember("User: Hello from the office", session="s1", scope="/office")
    memory.settle()
    total = memory.list_records().total
    page = open_view("sessions")
    expect(page.locator(".session .meta")).to_contain_text(["1 turn", "2 turns"])
    page.get_by_role("link", name="I fire my kiln").click()
    expect(page.locator(".turn .role")).to_have_text(["User", "Assistant"])
    expect(page.locator(".turn").first.locator(".facts .text")).to_have_text([turn.facts[0].content])
    page.keyboard.press("f")
    confirm_dialog(page)
    expect(page.get_by_text("No live turns")).to_be_visible()
    assert [record.id for record in memory.list_records()] == [other.id]
    page.keyboard.press("z")
    expect(page.locator(".turn")).to_have_count(2)
    assert memory.list_records().total == total
