import pytest
from browser import DESKTOP, PHONE, fits_its_screen
from playwright.sync_api import expect
from scripted_study import make_study, serving

from mishear.study.analysis import analyse_study

pytestmark = pytest.mark.browser
DESIGN = """
title = "<b>Ears</b>"
clean = { each = 1, versions = ["original", "robust"] }
identical = { each = 1, versions = "original" }
original = { each = 1, versions = "baseline" }
abx = { each = 1, versions = "combined" }
ranking.shown = 1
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
        group.get_by_role("radio").nth(at if page.locator(".rank").count() else 0).check()
    for box in page.get_by_role("textbox").all():
        box.fill("the cat")


def answer(page):
    fill_in(page)
    page.get_by_role("button", name="Next").click()


def answers_of(study, page):
    code = page.locator("code").inner_text()
    return [row for row in analyse_study(study).rows if row["listener"] == code]


def test_a_listener_finishes_on_a_phone(served, open_page):
    study, url = served
    page = open_page(url, PHONE)
    expect(page.get_by_role("heading")).to_have_text("<b>Ears</b>")
    begin(page)
    for number in range(1, QUESTIONS + 1):
        at_question(page, number)
        assert fits_its_screen(page)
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
            if at == 0:
                page.get_by_role("heading").focus()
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
