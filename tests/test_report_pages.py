"""Reports in Chromium: the answer is in a phone's first view, whatever the names and however many patients."""

import numpy as np
import pytest
from browsing import PHONE, chromium, new_page
from playwright.sync_api import expect
from test_corrected_counts import OTHER, PAPER, PLASMA, error_rates, result_of

import bench as cellbench
from bench.quality.judge import Verdict
from bench.quality.nuclei import FEATURES
from bench.quality.wording import differences
from bench.report.least_certain import LeastCertain
from bench.report.predict_page import prediction_document
from bench.report.wording import short_names

LONG = "Hospital Universitário Professor Edgard Santos, marrow aspirate {:03} <b>"
BLURRED = Verdict("outside", False, "marrow", 0.1, [], {}, 50, 9, ["bluer", "more blurred"])


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def show(browser, detector_run):
    counter = cellbench.load(detector_run)
    with new_page(browser, **PHONE) as page:

        def shown(patients):
            page.set_content(prediction_document(counter, patients, LeastCertain(counter.roles, 1), []).html())
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
            return page

        yield shown


def patient(quality=None):
    return result_of({PLASMA: 120, OTHER: 280}, error_rates(PAPER), quality=quality)


def test_a_warning_and_the_share_are_in_the_first_view_with_large_text(show):
    page = show({LONG.format(1): patient(BLURRED)})
    page.add_style_tag(content="html { font-size: 150% }")
    warning = "Don't rely on this count: the photos are bluer and more blurred than those that the model knows."
    expect(page.locator("h1 + p")).to_have_text(warning)
    expect(page.get_by_text("Plasma cells 30.0%")).to_be_in_viewport(ratio=1)


def test_each_of_200_patients_has_a_short_row_that_leads_to_the_raw_count(show):
    page = show(dict.fromkeys(map(LONG.format, range(200)), patient()))
    expect(page.get_by_text("200 patients, 200 settled")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("cell", name="10% or more, settled").first).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollHeight") < 200 * 100
    page.get_by_role("link", name="137").click()
    expect(page.get_by_role("heading", name=LONG.format(137))).to_be_in_viewport()
    expect(page.locator(":target").get_by_text("As counted: 120 of 400 (30.0%)")).to_be_in_viewport()


@pytest.mark.parametrize("pattern", ["{} " + "word " * 20, "word " * 20 + "{}", "word " * 10 + "{} " + "word " * 10])
def test_shortened_names_still_differ(pattern):
    short = short_names(map(pattern.format, range(30)), 22)
    assert (len(set(short)), max(map(len, short)) <= 24) == (30, True)


def test_a_side_effect_of_a_large_change_is_not_named():
    known, is_colour = np.full(len(FEATURES), 100.0), np.arange(len(FEATURES)) < 9
    is_sharpness = np.array(FEATURES) == "sharpness"
    medians = known - 30 * is_colour - is_sharpness
    assert differences(7 * is_colour + 1.2 * is_sharpness, medians, known) == ["darker"]
    assert differences(7 * is_colour + 5 * is_sharpness, medians, known) == ["darker", "more blurred"]
