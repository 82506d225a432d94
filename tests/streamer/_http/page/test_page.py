"""The live page, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import chromium
from tests.daemon import running, telemetry

MARKUP = '<img src=x onerror="document.title=1">, &amp;'
TOKEN = "sesame"
expect.set_options(timeout=120_000)


@pytest.fixture
def page():
    with chromium() as browser:
        page, faults = browser.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda it: "Failed to load" in it.text or faults.append(it.text))
        yield page
        assert not faults


def marked(records):
    """With markup in a field's name, a label, a key, a class and a field that is left out."""
    return [
        {
            MARKUP: it["cpu"],
            "watts": it["watts"],
            "zone": it["zone"] + MARKUP,
            f"id{MARKUP}": f"u{n}",
        }
        | {"host": f"{n % 2}{MARKUP}", "state": MARKUP if it["cpu"] > 55 else "calm"}
        for n, it in enumerate(records)
    ]


def test_from_the_token_and_warm_up_to_an_explained_alert(page):
    with running("serve", "--key", "host", "--target", "state", token=TOKEN) as daemon:
        asked, records = [], marked(telemetry(1500))
        page.on("request", lambda request: asked.append(request.url))
        daemon.client.send(records[:40], sync=True)
        assert page.goto(daemon.url).status == 401
        for token, answer in (("wröng", "That token is wrong."), (TOKEN, "40 of 128 records")):
            page.get_by_label("Bearer token").fill(token)
            page.get_by_role("button").click()
            expect(page.get_by_text(answer)).to_be_visible()

        daemon.client.send([*records[40:], records[0] | {MARKUP: 50, "watts": 400}], sync=True)
        alert = page.locator("#alerts tbody tr").first
        # A field that stands out by itself is given its own range, which is truly 53 to 147.
        usual = r"(4[7-9]|5\d)(\.\d+)? to (14[1-9]|15[0-3])"
        expect(alert).to_contain_text(re.compile(f"watts 400 is high; expected {usual}"))
        expect(alert).to_contain_text(f"0{MARKUP}")
        expect(page.locator("#grid th").first).to_have_text(MARKUP)
        expect(page.locator("#ignored")).to_contain_text(f"id{MARKUP}")
        expect(page.locator("#density circle")).to_have_count(600)
        for part in ("#density image", "#density .anomaly", "#weights polygon", "#gain polyline"):
            expect(page.locator(part).first).to_be_attached()

        page.locator("#key").fill(f"1{MARKUP}")
        page.keyboard.press("Enter")
        expect(page.locator("#density circle")).to_have_count(300)
        for x, y, part in [
            (MARKUP, "(nothing)", "polyline"),
            ("zone", "(nothing)", ".model"),
            ("zone", "watts", "image.banded"),
        ]:
            page.locator("#x").select_option(label=x)
            page.locator("#y").select_option(label=y)
            expect(page.locator(f"#density {part}").first).to_be_attached()
        assert "NaN" not in page.locator("#main").inner_html()
        assert (page.locator("img").count(), page.title()) == (0, "anydensity")
        assert all(url.startswith((daemon.url, "data:")) and TOKEN not in url for url in asked)

        page.reload()
        expect(page.locator("#state")).to_have_text("ready")
        assert daemon.http.get("/page/recent").status_code == 401
        assert "token" in daemon.http.get("/").json()["detail"]
        daemon.stop()
        expect(page.locator("#state")).to_have_text("unreachable")


def test_with_no_token_it_opens_at_once_and_labels_a_narrow_field_far_from_zero(page):
    with running("serve") as daemon:
        daemon.client.send([{"bytes": 1e9 + it["cpu"] / 10} for it in telemetry(500)], sync=True)
        policy = page.goto(daemon.url).headers["content-security-policy"]
        assert policy.startswith("default-src 'none'")
        expect(page.locator("#density")).to_contain_text("1,000,000,004")
        expect(page.locator("#login")).to_be_hidden()
