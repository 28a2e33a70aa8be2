import base64
import io

import numpy as np
import pytest
import soundfile
from browser import DESKTOP, PHONE, fits_its_screen
from playwright.sync_api import expect
from scripted_run import hum, write_run

from mishear.report.run import write_report

pytestmark = pytest.mark.browser
MARKUP = "</script><script>alert(1)</script><img src=x onerror=alert(2)> $\\nonsense$"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def script(entry, _):
        if entry.id == "00000001":
            return {"transcript": MARKUP, "success": False}
        return {"nmr_db": -99.0} if entry.id == "00000020" else {}

    run = write_run(tmp_path_factory.mktemp("run"), clips=10, settings=("a", MARKUP), script=script)
    (run / "examples/00000001.wav").unlink()
    write_report(run, audio_examples=2)
    return run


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
        assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 900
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
    page.locator(".example summary").click()
    expect(page.locator(".example summary")).to_contain_text(MARKUP)
    expect(page.locator(".example .body")).to_contain_text("missing or damaged")
    expect(page.locator("[data-name=settings] td").get_by_text(MARKUP).first).to_be_visible()
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_the_page_says_how_much_audio_it_holds(page):
    expect(page.get_by_text("embedded for 1 of 80 examples")).to_be_visible()
