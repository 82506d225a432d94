"""The report, in a real browser."""

import csv
import io
from contextlib import closing

import pytest
from playwright.sync_api import expect

from streamer._reports.backtest import recording
from tests.backtests import FLAGS, SPIKE, at, backtest, fleet, write_lines

MARKUP = """</script><img src=x onerror="document.title=1">'&amp;{{7*7}}"""
HOSTS = [f"{MARKUP}{'w' * 70}{it}" for it in range(3)]
FITS = "document.documentElement.scrollWidth <= innerWidth"


@pytest.fixture
def show(browser):
    """Opens a report, which may neither raise an error nor ask for anything."""
    faults, pages = [], []

    def opened(path, **settings):
        pages.append(page := browser.new_page(**settings))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda it: it.url == path.as_uri() or faults.append(it.url))
        page.goto(path.as_uri())
        return page

    yield opened
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """With markup in the names of the source, the keys and a field, and in a note."""
    folder = tmp_path_factory.mktemp("marked")
    source = write_lines(folder / "<b>.jsonl", fleet(HOSTS, MARKUP))
    rows = [("start", "end", "host", "note"), (at(SPIKE - 2), at(SPIKE + 10), HOSTS[0], MARKUP)]
    rows += [(at(300), at(310), HOSTS[1], "quiet"), (at(300), at(310), MARKUP, "no such host")]
    with closing(io.StringIO()) as text:
        csv.writer(text).writerows(rows)
        return backtest(folder, source, *FLAGS, labels=text.getvalue())


def test_a_label_leads_to_its_incident_and_names_stay_text(show, marked):
    page = show(marked, timezone_id="Asia/Tokyo")
    assert page.title().endswith("<b>.jsonl")
    expect(page.locator("#labels .badge")).to_have_text(["missed", "unknown key", "caught"])
    expect(page.locator("#labels tbody tr").last).to_contain_text(MARKUP)
    spike = page.locator(".incident", has_text="is high")
    expect(spike.locator("canvas")).to_have_count(0)
    page.locator("#labels a").click()
    expect(spike.locator(".key")).to_have_text(HOSTS[0])
    expect(spike.locator("summary")).to_contain_text("2026-01-05 03:40:00")
    expect(spike.locator(".why")).to_contain_text(f"{MARKUP} is high: 12,345, expected 2,9")
    expect(spike.locator(".band-name")).to_have_text(MARKUP)
    expect(spike.locator("canvas")).to_be_visible()
    expect(page.locator("#span")).to_contain_text("All times are in UTC")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    policy = page.locator("meta[http-equiv]").get_attribute("content")
    assert policy.startswith("default-src 'none';")


def test_it_fits_a_phone_in_dark_mode(show, marked):
    page = show(marked, viewport={"width": 390, "height": 800}, color_scheme="dark")
    page.locator(".incident", has_text="is high").locator("summary").click()
    for plots in page.locator(".plots").all():
        plots.scroll_into_view_if_needed()
        expect(plots.locator("canvas").first).to_be_visible()
    assert page.evaluate(FITS)
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")


def test_it_reads_without_scripts(show, marked):
    page = show(marked, java_script_enabled=False)
    assert page.locator("#keys thead .number").all_inner_texts()[1:] == ["2025-12-29", "2026-01-05"]
    assert page.locator("#keys .all .number").all_inner_texts() == ["2", "0", "2"]
    assert page.locator(".why").first.inner_text().startswith("Silent")
    assert "1/week" in page.locator("#settings").inner_text()


def test_without_a_key_or_a_time_it_speaks_of_rows(show, tmp_path):
    source = write_lines(tmp_path / "in.jsonl", fleet(["only"]))
    page = show(backtest(tmp_path, source, "--ignore", "time", labels="start,end\n398,410\n"))
    expect(page.locator(".incident summary")).to_contain_text("row 400")
    expect(page.locator("#facts")).to_contain_text("Median delay2 rows")
    page.locator(".plots").scroll_into_view_if_needed()
    expect(page.locator(".band-readout")).to_contain_text("record")
    assert "week" not in page.locator("body").inner_text()


def test_without_incidents_it_says_so(show, tmp_path):
    source = write_lines(tmp_path / "in.jsonl", fleet(faults=False))
    page = show(backtest(tmp_path, source, *FLAGS))
    expect(page.locator("#incidents")).to_contain_text("no incident opened")
    expect(page.locator("#labels")).to_have_count(0)


def test_what_is_left_out_is_said(show, tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "MAX_LISTED", 4)
    monkeypatch.setattr(recording, "MAX_PLOT_BYTES", 50_000)
    records = list(fleet([f"web-{it}" for it in range(6)], faults=False))
    for host in range(6):
        records[6 * (SPIKE + 20 * host) + host]["load"] = 99999.0
    page = show(backtest(tmp_path, write_lines(tmp_path / "in.jsonl", records), *FLAGS))
    expect(page.locator(".incident .key")).to_have_text(["web-5", "web-4", "web-3", "web-2"])
    expect(page.locator("#incidents")).to_contain_text("The latest 4 of 6 incidents are listed")
    expect(page.locator("#incidents")).to_contain_text("the plots of 2 older incidents are left")
    expect(page.locator(".plots")).to_have_count(2)
