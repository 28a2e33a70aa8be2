from contextlib import closing
from urllib.parse import urlsplit

import pytest
from browser import DESKTOP, NARROW, fits_its_screen, off_screen
from playwright.sync_api import expect
from scripted_study import make_study, serving

from mishear.study.analysis import analyse_study
from mishear.study.store import Store
from mishear.study.upkeep import withdraw_listener

pytestmark = pytest.mark.browser
DESIGN = """
title = "<b>Ears</b>"
clean = { each = 1, versions = ["original", "robust"] }
identical = { each = 1, versions = "original" }
original = { each = 1, versions = "baseline" }
abx = { each = 1, versions = "combined" }
ranking.shown = 1
[[preliminary]]
name = "town"
prompt = "Where do you live?"
choices = ["Llanfairpwllgwyngyllgogerychwyrndrobwllllantysiliogogogoch", "Elsewhere"]
"""
QUESTIONS = 8


@pytest.fixture(scope="module")
def served(full_run, tmp_path_factory):
    study = make_study(tmp_path_factory.mktemp("served"), full_run, DESIGN)
    with serving(study) as (_, url):
        yield study, url


def at_question(page, number):
    expect(page.locator("#progress")).to_have_text(f"Question {number} of {QUESTIONS}")


def begin(page):
    page.get_by_label("I have read this").check()
    page.get_by_role("button", name="Start").click()
    at_question(page, 1)


def fill_in(page):
    for player in page.locator(".player").all():
        player.click()
        expect(player).to_contain_text("✓ heard")
    for at, group in enumerate(page.get_by_role("group").all()):
        group.get_by_role("radio").nth(at if page.locator(".ranking").count() else 0).check()
    for box in page.get_by_role("textbox").all():
        box.fill("the cat")


def answer(page):
    fill_in(page)
    page.get_by_role("button", name="Next").click()


def answers_of(study, page):
    code = page.locator("code").inner_text()
    return [row for row in analyse_study(study).rows if row["listener"] == code]


def stored(study):
    """Each session's answers, in the order in which they began."""
    with closing(Store(study)) as store:
        return [[answer.values for answer in answers] for _, answers in store.everything()]


def another_tab(page):
    tab = page.context.new_page()
    tab.goto(page.url)
    return tab


def choose(page, town):
    page.get_by_label(town).check()
    page.get_by_role("button", name="Next").click()


def test_a_listener_finishes_on_a_phone(served, open_page):
    study, url = served
    page = open_page(url, NARROW)
    expect(page.get_by_role("heading")).to_have_text("<b>Ears</b>")
    begin(page)
    for number in range(1, QUESTIONS + 1):
        at_question(page, number)
        assert fits_its_screen(page)
        assert off_screen(page, ".choice") == []
        assert all(
            each.bounding_box()["height"] >= 44 for each in page.locator("button, .choice").all()
        )
        answer(page)
    rows = answers_of(study, page)
    assert {(row["session"], row["position"]) for row in rows} == {
        ("finished", position) for position in range(QUESTIONS)
    }
    assert rows[-1]["answer"] == "the cat"


def test_a_listener_finishes_on_a_desktop_with_the_keyboard_alone(served, open_page):
    study, url = served
    page = open_page(url, DESKTOP)
    focused = page.locator(":focus")

    def tab_to(selector):
        for _ in range(10):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab does not reach {selector}")

    for number in range(QUESTIONS + 1):  # The consent comes first.
        if number:
            at_question(page, number)
        expect(page.get_by_role("heading")).to_be_focused()
        for _ in range(page.locator(".player").count()):
            tab_to(".player")
            page.keyboard.press("Enter")
            expect(focused).to_contain_text("✓ heard")
        for at in range(page.locator("fieldset, textarea, [type=checkbox]").count()):
            tab_to(":is(input, textarea)")
            assert '"' in focused.aria_snapshot(), "a control has no name for a screen reader"
            for key in ["Space", *["ArrowRight"] * at, "a"]:
                page.keyboard.press(key)
        tab_to(".next")
        page.keyboard.press("Enter")
    ranks = [row["score"] for row in answers_of(study, page) if row["kind"] == "ranking"]
    assert ranks == [1, 2, 3, 4]


def test_there_is_no_answering_before_the_recording_has_ended(served, open_page):
    page = open_page(served[1])
    begin(page)
    answer(page)
    at_question(page, 2)
    page.locator(".player").dblclick()  # Play, and stop at once.
    expect(page.get_by_role("radio").first).to_be_disabled()
    page.get_by_role("button", name="Next").click(force=True)
    expect(page.get_by_role("status")).to_contain_text("Play the recording to its end")
    at_question(page, 2)


def test_a_reload_or_a_lost_acknowledgement_resumes_at_the_right_question(served, open_page):
    page = open_page(served[1])
    begin(page)
    answer(page)
    at_question(page, 2)
    page.reload()
    at_question(page, 2)
    fill_in(page)
    page.route("**/answers/*", lambda route: (route.fetch(), route.abort()), times=1)
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_role("alert")).to_contain_text("No connection")
    at_question(page, 3)
    expect(page.get_by_role("alert")).to_be_empty()


def test_consent_in_a_second_tab_joins_the_session_of_the_first(served, open_page):
    study, url = served
    before = stored(study)
    first = open_page(url)
    second = another_tab(first)
    second.get_by_label("I have read this").check()
    begin(first)
    choose(first, "Elsewhere")
    at_question(first, 2)
    second.get_by_role("button", name="Start").click()
    at_question(second, 2)
    assert stored(study) == [*before, [{"town": "Elsewhere"}]]


def test_a_tab_that_answers_second_is_told_that_the_first_answer_stands(served, open_page):
    study, url = served
    first = open_page(url)
    begin(first)
    second = another_tab(first)
    at_question(second, 1)
    choose(first, "Elsewhere")
    at_question(first, 2)
    choose(second, "Llanfair")
    expect(second.locator(".notice")).to_contain_text("that answer stands")
    assert stored(study)[-1] == [{"town": "Elsewhere"}]


def test_an_answer_that_waits_to_be_saved_cannot_change_and_outlives_a_reload(served, open_page):
    study, url = served
    page = open_page(url)
    begin(page)
    page.route("**/answers/*", lambda route: route.abort())
    choose(page, "Elsewhere")
    expect(page.get_by_role("alert")).to_contain_text("Nothing is lost")
    page.get_by_text("Llanfair").click(force=True)
    expect(page.get_by_label("Elsewhere")).to_be_checked()
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("Nothing is lost")
    assert stored(study)[-1] == []
    page.unroute("**/answers/*")
    at_question(page, 2)
    assert stored(study)[-1] == [{"town": "Elsewhere"}]
    assert page.evaluate("localStorage.length") == 1  # The token, and no answer.


def test_one_who_stops_early_has_a_code_to_withdraw_by(served, open_page):
    study, url = served
    before = stored(study)
    page = open_page(url, NARROW)
    begin(page)
    choose(page, "Elsewhere")
    at_question(page, 2)
    expect(page.locator("footer")).to_be_visible()
    withdraw_listener(study, page.locator("footer b").inner_text())
    assert stored(study) == before


@pytest.mark.parametrize(
    "blocking",
    [
        "Object.defineProperty(window, 'localStorage', { get() { throw new Error() } })",
        "Storage.prototype.setItem = () => { throw new Error() }",
    ],
)
def test_without_storage_no_break_is_promised(served, open_page, blocking):
    page = open_page(served[1])
    expect(page.locator("main")).to_contain_text("take a break")
    page.add_init_script(blocking)
    page.reload()
    expect(page.locator("main")).to_contain_text("do not close or reload")
    expect(page.locator("main")).not_to_contain_text("take a break")
    begin(page)


def test_open_tabs_show_the_consent_of_a_study_that_takes_over(full_run, open_page, tmp_path):
    studies = []
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        design = f'consent = "The {name} terms"\npreliminary = []\norder = ["transcription"]'
        studies.append(make_study(tmp_path / name, full_run, design))

    def start(page):
        page.get_by_label("I have read this").check()
        page.get_by_role("button", name="Start").click()

    with serving(studies[0]) as (_, url):
        waiting, answering = open_page(url), open_page(url)
        expect(waiting.locator("main")).to_contain_text("The old terms")
        start(answering)
        fill_in_one(answering)
    with serving(studies[1], port=urlsplit(url).port):
        start(waiting)
        answering.get_by_role("button", name="Next").click()
        for page in (waiting, answering):
            expect(page.locator("main")).to_contain_text("The new terms")
            expect(page.get_by_label("I have read this")).not_to_be_checked()
        assert stored(studies[1]) == []

        start(waiting)
        fill_in_one(waiting)
        waiting.reload()  # The session stands, and so does what was typed.
        expect(waiting.get_by_role("textbox").first).to_have_value("the cat")
        answer(waiting)
        expect(waiting.get_by_role("heading")).to_have_text("Thank you")
        assert "the cat" not in waiting.evaluate("JSON.stringify(localStorage)")


def fill_in_one(page):
    expect(page.locator("#progress")).to_have_text("Question 1 of 1")
    fill_in(page)
