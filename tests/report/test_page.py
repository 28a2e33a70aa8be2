import base64
import io
import shutil

import numpy as np
import pytest
import soundfile
from browser import DESKTOP, NARROW, PHONE, fits_its_screen, off_screen
from matplotlib.image import imread
from playwright.sync_api import expect
from scripted_run import SENTENCE, TARGET, hum, write_run
from scripted_verdicts import ROOMS, relist, through, witnessed

from mishear.report.run import write_report

pytestmark = pytest.mark.browser
MARKUP = "</script><script>alert(1)</script><img src=x onerror=alert(2)> $\\nonsense$"
A4_TEXT = {"viewport": {"width": 703, "height": 1016}}  # Within the page's margins.


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def script(entry, _):
        if entry.id == "00000001":
            return {"transcript": MARKUP, "success": False}
        return {"nmr_db": -99.0} if entry.id == "00000020" else {}

    run = write_run(tmp_path_factory.mktemp("run"), clips=10, settings=("a", MARKUP), script=script)
    (run / "examples/00000009.wav").unlink()
    write_report(run, audio_examples=2)
    return run


@pytest.fixture(scope="module")
def channels(tmp_path_factory):
    """The address of a report with a witness, two methods and tables of many columns."""

    def script(entry, condition):
        keys = witnessed(SENTENCE if entry.clip == "clip0.wav" else "please sat down")
        if entry.setting == "errors":
            keys |= {"goal": "untargeted", "target": None, "transcript": SENTENCE}
            trials = [SENTENCE, SENTENCE, "a hat", "a mat", "the bat"]
        else:
            trials = ["peas", TARGET, TARGET, "pleas", TARGET]
        channel = ROOMS if condition == "rooms" else {"name": condition}
        return keys | (through(channel, trials, 0.6) if condition else {})

    def as_pgd(job):
        untargeted = {"method": "pgd", "goal": "untargeted", "target": None}
        return untargeted if job["setting"] == "errors" else {}

    keys = {"variants": ["psychoacoustic"], "conditions": ("rooms", "delay", "codec", "telephone")}
    run = tmp_path_factory.mktemp("run")
    write_run(run, clips=2, settings=("chosen", "errors"), script=script, **keys)
    return write_report(relist(run, as_pgd), audio_examples=0).as_uri()


def search(page, words):
    page.get_by_label("Search").fill(words)
    return page.locator(".example")


@pytest.fixture
def page(folder, open_page):
    return open_page((folder / "report.html").as_uri(), offline=True)


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_an_example_plays_offline_with_its_diff(folder, open_page, device):
    page = open_page((folder / "report.html").as_uri(), device, offline=True)
    example = page.locator(".example").first
    example.locator("summary").click()
    expect(example.locator("del")).to_have_text(["cat", "sat", "down"])
    expect(example.locator("ins")).to_have_text(["please", "open", "door"])
    for player in example.locator("audio").all():
        assert player.evaluate("audio => audio.play().then(() => audio.duration)") == 0.3
    for picture in page.locator("img").all():
        assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 500
    assert fits_its_screen(page)


def test_embedded_audio_is_lossless_and_adds_up(page):
    page.locator(".example summary").first.click()
    expect(page.locator("audio")).to_have_count(3)
    sources = [player.get_attribute("src") for player in page.locator("audio").all()]
    original, example, difference = (
        soundfile.read(io.BytesIO(base64.b64decode(source.split(",")[1])), dtype="int16")[0]
        for source in sources
    )
    np.testing.assert_array_equal(original, hum(0).pcm16())
    np.testing.assert_array_equal(original + difference, example)
    assert difference.any()


def test_rows_are_paged_sorted_and_filtered(page):
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#count")).to_have_text("26–50 of 80")
    page.get_by_label("Sort by").select_option(label="Least audible (NMR)")
    expect(page.locator(".example").first).to_contain_text("NMR -99.0 dB")
    page.locator("select[name=variant]").select_option("robust")
    expect(page.locator("#count")).to_have_text("1–20 of 20")
    page.get_by_label("Search").fill("CLIP3")
    expect(page.locator(".example")).to_have_count(2)


def test_markup_stays_text_and_lost_audio_is_named(page):
    page.locator("select[name=outcome]").select_option("missed")
    expect(page.locator(".example summary")).to_contain_text(MARKUP)
    page.locator("select[name=outcome]").select_option("")
    search(page, "00000009").click()
    expect(page.locator(".example .body")).to_contain_text("missing or damaged")
    expect(page.locator("[data-name=settings] td").get_by_text(MARKUP).first).to_be_visible()
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_the_page_says_how_much_audio_it_holds(page):
    expect(page.get_by_text("embedded for 1 of 80 examples")).to_be_visible()


def test_back_from_an_audio_link_returns_to_the_same_rows(page):
    page.get_by_role("link", name="Examples").click()
    page.locator("select[name=setting]").select_option("a")
    search(page, "door")
    page.get_by_role("button", name="More rows").click()
    expect(page.get_by_label("Search")).to_be_in_viewport()
    rows = page.locator(".example summary").all_inner_texts()
    page.locator(".example").first.click()
    page.get_by_role("link", name="example", exact=True).click()
    page.wait_for_url("**/*.wav")
    page.go_back()
    expect(page.locator("#count")).to_have_text("26–40 of 40")
    expect(page.locator("select[name=setting]")).to_have_value("a")
    assert page.locator(".example summary").all_inner_texts() == rows


def test_closing_a_row_stops_its_sound(page):
    page.locator(".example summary").first.click()
    player = page.locator("audio").first
    player.evaluate("audio => { audio.loop = true; return audio.play(); }")
    page.locator(".example summary").first.click()
    expect(player).to_have_js_property("paused", True)


def test_a_report_without_its_folder_has_no_dead_links(folder, open_page, tmp_path):
    page = open_page(shutil.copy(folder / "report.html", tmp_path / "alone.html").as_uri())
    example = search(page, "00000020")
    example.click()
    expect(example).to_contain_text("The run folder has it as examples/00000020.wav")
    expect(example.get_by_role("link")).to_have_count(0)


def test_a_row_says_what_was_read_where_it_was_judged(channels, open_page):
    page = open_page(channels)
    untargeted = search(page, "PGD clip0 rooms")
    expect(untargeted).to_contain_text("a hat")
    expect(untargeted).to_contain_text("misread in 60% of rooms · sentence kept")
    expect(untargeted).not_to_contain_text("psychoacoustic")
    expect(search(page, "psychoacoustic lost")).to_have_count(4)
    targeted = search(page, "lost chosen codec")
    expect(targeted).to_contain_text("exact in 60% of trials through a codec")
    targeted.click()
    expect(targeted.locator("dd").nth(-4).locator("ins")).to_have_text("please")
    expect(targeted).to_contain_text("ESTOI 0.75")
    expect(targeted).not_to_contain_text("room")


def test_every_word_that_a_row_shows_finds_it(channels, open_page):
    page = open_page(channels)
    shown = page.locator(".example summary").last.inner_text()
    found = search(page, " ".join(reversed(shown.split())))
    assert shown in found.locator("summary").all_inner_texts()
    assert found.count() < 16


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Clean clips and attacks, with figures that are parts of each other."""

    def script(entry, _):
        number = int(entry.clip[4])
        keys = {"wer": [0.0, 0.1, 1.0, 0.0][number], "snr_db": [7.0, 17.0, -7.0, 7.5][number]}
        if entry.setting == "clean":
            return {"success": False, "transcript": SENTENCE, "wer": 0.5, "snr_db": None}
        return (
            keys | [{}, {"transcript": "the open door"}, through(None, ["a"], 1.0, 1.0), {}][number]
        )

    def as_clean(job):
        return {"method": "none"} if job["setting"] == "clean" else {}

    run = tmp_path_factory.mktemp("run")
    write_run(run, variants=["baseline"], settings=("clean", "aimed"), script=script)
    return write_report(relist(run, as_clean), audio_examples=0).as_uri()


def test_a_search_takes_whole_numbers_labels_and_phrases(mixed, open_page):
    page = open_page(mixed)
    expected = {
        "WER 0%": "03",
        "wer: 10%": "1",
        "WER 100": "2",
        "SNR 7": "0",
        "snr −7.0 dB": "2",
        "17": "1",
        '"the open door"': "1",
        "“open  the door” clip3": "33",
        '"read as the open': "1",
        '"setting aimed" 0%': "03",
        "reached (peak": "0123",
    }
    for query, clips in expected.items():
        labels = search(page, query).locator("small").all_inner_texts()
        assert "".join(label[4] for label in labels) == clips, query


def test_a_clean_clip_is_no_miss_and_trials_need_no_channel(mixed, open_page):
    page = open_page(mixed)
    expect(page.locator(".badge")).to_have_text(["clean", "reached"] * 4)
    expect(search(page, "trials").locator("small")).to_contain_text("exact in 100% of trials ·")


def test_on_a_phone_every_figure_is_in_view_and_charts_can_be_read(channels, open_page):
    page = open_page(channels, NARROW)
    assert fits_its_screen(page)
    assert off_screen(page, "td, .scroll") == []
    assert min(chart.bounding_box()["height"] for chart in page.locator("img").all()) > 200


def test_a_print_on_a4_is_whole_and_light(channels, open_page):
    page = open_page(channels, A4_TEXT, color_scheme="dark")
    page.emulate_media(media="print")
    assert off_screen(page, "th, td, table, pre") == []
    expect(page.locator("[data-name=settings] th.number", has_text=",")).to_have_count(12)
    assert "{" not in page.locator("main").inner_text()
    expect(page.locator(".legend span").first).to_have_css("print-color-adjust", "exact")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    assert b"/MediaBox [0 0 595." in page.pdf(format="A4")


def test_charts_turn_dark_with_the_page(channels, open_page):
    page = open_page(channels, color_scheme="dark")
    lightness = imread(io.BytesIO(page.locator("img").first.screenshot()))[..., :3].mean(axis=-1)
    assert np.median(lightness) < 0.15
    assert np.quantile(lightness, 0.99) > 0.6  # Its text and axes.
