"""The live page, in a real browser. Most tests share a daemon, and each has its own hosts."""

import re
import signal
from contextlib import ExitStack
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser import tab
from tests.daemon import running, telemetry

START = 1_767_571_200  # 2026-01-05 00:00 UTC
MARKUP = '<img src=x onerror="document.title=1">, &amp;#?/%'
LONG_HOSTS = [f"{'h' * 69}{end}" for end in "12"]
LONG_FIELDS = [f"{'f' * 69}{end}" for end in "12"]
HOSTS = ["spiky", "noisy", "quiet", "first", "second", "moved", "gone", MARKUP, *LONG_HOSTS]
PHONE = {"viewport": {"width": 390, "height": 800}}
TOKEN = "sesame"
SOON = 10_000  # milliseconds, for a sign that the data is old

expect.set_options(timeout=60_000)


class Fleet:
    """A daemon whose hosts report every 10 s. `faults` holds the values that hosts are held at."""

    def __init__(self, daemon):
        self.daemon, self.client, self.faults = daemon, daemon.client, {}
        self.round, self._rng = 0, np.random.default_rng(0)

    def send(self, rounds, faults=None):
        """A fault of None makes its host silent."""
        self.faults |= faults or {}
        steps = range(self.round, self.round + rounds)
        hosts = [host for host in HOSTS if self.faults.get(host, {}) is not None]
        self.client.send([self._record(it, step) for step in steps for it in hosts], sync=True)
        self.round += rounds

    def _record(self, host, step):
        normal, cpu = self._rng.normal, self._rng.normal(50, 10)
        record = {"host": host, "t": START + 10 * step, "watts": normal(3000, 30), "cpu": cpu}
        record |= {name: normal(20, 1) for name in (MARKUP, *LONG_FIELDS)}
        record |= {"zone": self._rng.choice(["a", MARKUP]).item(), f"id{MARKUP}": f"{host}{step}"}
        return record | {"load": MARKUP if cpu > 60 else "calm"} | self.faults.get(host, {})

    def incident_of(self, host):
        return self.client.incidents(key=host)["incidents"][0]["incident"]


@pytest.fixture(scope="module")
def fleet():
    with running("serve", "--key=host", "--time=t", "--target=load") as daemon:
        fleet = Fleet(daemon)
        fleet.send(400)
        fleet.send(1, {"spiky": {"watts": 12345}})
        fleet.send(100, {"spiky": {}, "gone": None})
        long = {host: {name: 99} for host, name in zip(LONG_HOSTS, LONG_FIELDS, strict=True)}
        fleet.send(5, long | {MARKUP: {MARKUP: 99}})
        yield fleet


@pytest.fixture
def blank(browser):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(tab(browser, **options))


@pytest.fixture
def visit(blank, fleet):
    def visit(address, **options):
        page = blank(**options)
        page.goto(f"{fleet.daemon.url}/{address}")
        return page

    return visit


def row(page, host):
    return page.locator(".row:visible", has=page.get_by_role("link", name=host, exact=True))


def pixels(canvas, colour):
    """How many of a canvas's pixels have this opaque colour."""
    count = """(canvas, colour) => {
        const { width, height } = canvas;
        const copy = new OffscreenCanvas(width, height).getContext("2d");
        copy.drawImage(canvas, 0, 0);
        const { data } = copy.getImageData(0, 0, width, height);
        const matches = (at) =>
            data[at + 3] > 200 && colour.every((it, i) => Math.abs(data[at + i] - it) < 4);
        return data.filter((_, at) => at % 4 === 0 && matches(at)).length;
    }"""
    return canvas.evaluate(count, list(bytes.fromhex(colour)))


def every_view(fleet, host, fields):
    """Each address, with an element that shows once it is drawn."""
    chosen = "&".join(f"field={quote(name, '')}" for name in fields)
    return {
        "#/": "#incidents .row",
        f"#/incidents/{fleet.incident_of(host)}": "#incident-charts canvas",
        "#/keys": "#keys a",
        f"#/keys/{quote(host, '')}?{chosen}": "#key-charts canvas",
        f"#/model?{chosen}&key={quote(host, '')}": "#density canvas",
    }


def test_a_spike_has_its_exact_value_and_stays_marked_after_a_thousand_records(visit, fleet):
    page, number = visit(""), fleet.incident_of("spiky")
    expect(page.locator("#incidents .row").first).to_have_class(re.compile("open"))
    expect(row(page, "gone")).to_contain_text("Silent")
    spike = re.compile(r"watts 12,345 is high; expected 2,9\d\d to 3,\d\d\d")
    expect(row(page, "spiky")).to_contain_text(spike)
    row(page, "spiky").locator(".finding").first.click()
    expect(page).to_have_url(re.compile(f"#/incidents/{number}$"))
    expect(page.locator("#incident-summary")).to_contain_text(spike)
    expect(page.locator(".band-readout").first).to_contain_text("01:06:40 UTC: 12,345, expected")
    assert pixels(page.locator("#incident-charts canvas").first, "c9361c") > 200
    page.get_by_role("link", name="Density").click()
    expect(page.locator("#density-text")).to_contain_text(spike)
    assert pixels(page.locator("#density canvas"), "c9361c") > 50


def test_an_address_keeps_a_view_and_its_choices(visit):
    page = visit("#/keys")
    page.get_by_label("Search keys").fill("SPI")
    expect(page.locator("#keys a")).to_have_text(["spiky"])
    page.reload()
    expect(page.get_by_label("Search keys")).to_have_value("SPI")
    page.locator("#keys a").click()
    expect(page.locator("#key-note")).to_contain_text("violet band is the forecast")
    names = page.locator("#key-charts .band-name")
    expect(names).to_have_count(4)
    page.locator("#key-fields [aria-current=true]").first.click()
    expect(names).to_have_count(3)
    page.get_by_label("Forecast").select_option("1h")
    other = visit("#" + page.url.partition("#")[2])
    expect(other.locator("#key-charts .band-name")).to_have_text(names.all_text_contents())
    expect(other.get_by_label("Forecast")).to_have_value("1h")
    assert pixels(other.locator("#key-charts canvas").first, "8c6bd6") > 20

    page.get_by_role("link", name="Model").click()
    page.locator("#density-fields").get_by_role("link", name="zone").click()
    page.get_by_label("Key", exact=True).fill("quiet")
    page.reload()
    expect(page.locator("#density-note")).to_contain_text("Up: zone")
    expect(page.get_by_label("Key", exact=True)).to_have_value("quiet")


def test_what_does_not_exist_gets_a_message_and_fields_are_sorted_and_searched(visit):
    page = visit("#/keys/oi")
    expect(page.locator("#message")).to_contain_text("There is no key “oi”")
    page.locator("#message").get_by_role("link", name="noisy").click()
    chips = page.locator("#key-fields a")
    expect(chips).to_have_text([MARKUP, "cpu", *LONG_FIELDS, "watts"])
    for address, place, text in [
        ("#/model?key=nobody", "#density-text", "There is no key “nobody”. None has it"),
        ("#/model?field=nothing", "#density-text", "There is no field “nothing”"),
        ("#/model?field=cpu&find=WAT", "#density-fields", re.compile("^cpuwatts$")),
        ("#/keys?search=nobody", "#keys", "No key has “nobody” in its name"),
        ("#/?search=nobody", "#incidents", "No open incident has “nobody”"),
        ("#/incidents/99999", "#message", "There is no incident 99999"),
        ("#/elsewhere", "#message", "There is nothing at this address"),
    ]:
        page.evaluate("address => location.hash = address", address)
        expect(page.locator(place)).to_contain_text(text)
        if "nobody" in address:
            expect(page.locator("#density")).to_be_hidden()


def test_seventy_bad_records_are_one_row_and_hide_no_other_host(visit, fleet):
    fleet.send(3, {"quiet": {"watts": 100}})
    fleet.send(70, {"noisy": {"watts": 9000}})
    page = visit("#/")
    expect(row(page, "quiet")).to_contain_text("watts 100 is ")
    expect(row(page, "noisy")).to_have_count(1)


def test_a_selection_stays_as_incidents_open_and_resolve(visit, fleet):
    fleet.send(2, {"first": {"watts": 7777}})
    page = visit("#/")
    row(page, "first").locator(".finding").first.select_text()
    selected = page.evaluate("String(getSelection())")
    assert "7,777" in selected
    fleet.send(2, {"second": {"watts": 8888}})
    expect(row(page, "second")).to_be_visible()
    assert page.evaluate("String(getSelection())") == selected
    fleet.client.accept(fleet.incident_of("first"))
    expect(row(page, "first")).to_contain_text("accepted")
    assert page.evaluate("String(getSelection())") == selected


def test_the_buttons_accept_an_incident_and_begin_and_end_maintenance(visit, fleet):
    fleet.send(3, {"moved": {"watts": 6000}})
    page = visit(f"#/incidents/{(number := fleet.incident_of('moved'))}")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Accept as normal").click()
    expect(page.locator("#incident-title .badge")).to_have_text("resolved")
    assert fleet.client.incident(number)["reason"] == "accepted"

    page.locator("#incident-actions select").select_option("8h")
    page.locator("#incident-actions").get_by_role("button", name="Start maintenance").click()
    expect(page.locator("#notices")).to_contain_text("moved is in maintenance until")
    [window], now = fleet.client.model()["maintenance"], page.evaluate("Date.now() / 1000")
    assert window["until"] - now == pytest.approx(8 * 3600, abs=120)
    end = page.locator("#notices").get_by_role("button", name="End maintenance")
    page.route("**/v1/admin/resume*", lambda route: route.fulfill(status=502), times=1)
    end.click()
    expect(page.locator("#outcome")).to_contain_text("That may not have been done")
    end.click()
    expect(page.locator("#notices")).to_be_hidden()
    assert fleet.client.model()["maintenance"] == []


def test_a_suspended_daemon_is_noticed_within_seconds(visit, fleet):
    page = visit("#/")
    expect(row(page, "gone")).to_be_visible()
    fleet.daemon.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("#state")).to_have_text("stale", timeout=SOON)
        expect(page.locator("#stale")).to_contain_text(re.compile("does not answer.* old.* UTC"))
    finally:
        fleet.daemon.process.send_signal(signal.SIGCONT)
    expect(page.locator("#state")).to_have_text("ready")


@pytest.mark.parametrize(
    ("address", "route", "status", "body"),
    [
        ("#/", "v1/incidents", 502, "<html>Bad Gateway</html>"),
        ("#/", "v1/model", 503, '{"detail": "overloaded"}'),
        ("#/keys/quiet", "v1/forecast", 503, "upstream is down"),
    ],
)
def test_a_failing_route_is_named_and_never_looks_calm(blank, fleet, address, route, status, body):
    page = blank()
    page.route(f"**/{route}*", lambda it: it.fulfill(status=status, body=body))
    page.goto(f"{fleet.daemon.url}/{address}")
    expect(page.locator("#stale")).to_contain_text(f"/{route} answered {status}", timeout=SOON)
    expect(page.locator("#state")).to_have_text("stale")
    assert not re.search("No incident|JSON|token", page.locator("body").inner_text())
    page.unroute_all()
    expect(page.locator("#stale")).to_be_hidden()
    expect(page.locator(".view:visible")).to_have_count(1)


def test_long_names_are_whole_on_a_phone(visit, fleet):
    page = visit("#/", **PHONE)
    for host, field in zip(LONG_HOSTS, LONG_FIELDS, strict=True):
        expect(row(page, host)).to_contain_text(f"{field} 99 is ")
    overflowing = """() => [...document.querySelectorAll("body *:not(.scroll *, .uplot *)")]
        .filter((it) => it.getBoundingClientRect().right > 390
            || it.scrollWidth > it.clientWidth + 1)
        .filter((it) => it.checkVisibility() && !it.matches(".scroll, input"))
        .map((it) => it.outerHTML.slice(0, 80))"""
    for address, drawn in every_view(fleet, LONG_HOSTS[1], LONG_FIELDS).items():
        page.evaluate("address => location.hash = address", address)
        expect(page.locator(drawn).first).to_be_visible()
        assert page.evaluate(overflowing) == []
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert re.search(f"{LONG_HOSTS[1]}|{LONG_FIELDS[1]}", page.locator("main").inner_text())


def test_names_stay_text_and_nothing_is_loaded_from_outside_a_proxys_prefix(blank, fleet):
    page, asked, prefix = blank(), [], f"{fleet.daemon.url}/behind/"

    def proxy(route):
        asked.append(route.request.url)
        route.fulfill(response=route.fetch(url=route.request.url.replace("/behind/", "/", 1)))

    page.route(f"{prefix}**", proxy)
    page.on("request", lambda request: asked.append(request.url))
    assert page.goto(prefix).headers["content-security-policy"].startswith("default-src 'none'")
    for address, drawn in every_view(fleet, MARKUP, [MARKUP, "zone"]).items():
        page.evaluate("address => location.hash = address", address)
        expect(page.locator(drawn).first).to_be_visible()
        assert MARKUP in page.locator("main").inner_text()
        assert not re.search("NaN|undefined|null", page.locator("body").inner_text())
    expect(page.locator("#ignored")).to_contain_text(f"id{MARKUP}")
    page.get_by_role("link", name="Keys").click()
    page.locator("#keys").get_by_role("link", name=MARKUP).click()
    expect(page.locator("#key-title h2")).to_have_text(MARKUP)
    assert (page.locator("img").count(), page.title().endswith("anydensity")) == (0, True)
    assert all(url.startswith((prefix, "data:")) for url in asked)
    page.unroute_all(behavior="ignoreErrors")


def test_times_are_in_utc_in_any_zone_and_charts_follow_dark_mode(visit, fleet):
    address, pictures = f"#/incidents/{fleet.incident_of('spiky')}", []
    for zone in "UTC", "Asia/Kathmandu":
        page = visit(address, timezone_id=zone)
        expect(page.locator("#incident-summary")).to_contain_text("2026-01-05 01:06:40 UTC")
        canvas = page.locator("#incident-charts canvas").first
        assert pixels(canvas, "1c2430") > 20
        pictures.append(canvas.evaluate("canvas => canvas.toDataURL()"))
    assert pictures[0] == pictures[1]
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    assert pixels(canvas, "1c2430") == 0 < pixels(canvas, "e3e7ee")


def test_the_model_has_a_grid_with_readable_bounds_weights_and_categories(visit):
    page = visit("#/model?field=zone")
    expect(page.locator("#grid td").first).to_have_text(re.compile(r"^up to (59|60)(\.\d\d?)?$"))
    expect(page.locator("#grid th").last).to_have_text(MARKUP)
    expect(page.locator("#density-note tr", has_text=MARKUP)).to_contain_text(re.compile(r"\d\d%"))
    assert pixels(page.locator("#weights canvas"), "2f7fd6") > 1000


def test_a_replica_points_to_its_publisher_and_has_no_buttons(blank, fleet):
    page, status = blank(), fleet.daemon.http.get("/page/status").json()
    status |= {"replica": True, "changeable": False}
    page.route("**/page/status", lambda route: route.fulfill(json=status))
    page.goto(fleet.daemon.url)
    expect(page.locator("#message")).to_contain_text("Incidents are on its publisher's page")
    page.get_by_role("link", name="Keys").click()
    expect(row(page, "quiet")).to_be_visible()
    expect(page.get_by_role("button")).to_have_count(0)
    expect(page.locator("[data-state=ok]")).to_have_count(0)


def test_many_keys_come_a_page_at_a_time(blank):
    with running("serve", "--key=host") as daemon:
        records = [it | {"host": f"host-{n % 120}"} for n, it in enumerate(telemetry(1200))]
        daemon.client.send(records, sync=True)
        page, seen = blank(), set()
        page.goto(f"{daemon.url}/#/keys")
        for place in "1 to 50", "51 to 100", "101 to 120":
            if seen:
                page.get_by_role("link", name="Next").click()
            expect(page.locator("#keys .pager")).to_contain_text(f"{place} of 120")
            seen |= {*page.locator("#keys .name").all_text_contents()}
        assert len(seen) == 120


def test_from_the_token_and_warm_up_to_an_incident_without_keys_or_times(blank):
    with running("serve", token=TOKEN) as daemon:
        page, asked = blank(), []
        records = [it | {"bytes": 1e9 + n % 7} for n, it in enumerate(telemetry(1500))]
        page.on("request", lambda request: asked.append(request.url))
        daemon.client.send(records[:40], sync=True)
        assert page.goto(daemon.url).status == 401
        for token, answer in (("wröng", "That token is wrong."), (TOKEN, "40 of 128 records")):
            page.get_by_label("Bearer token").fill(token)
            page.get_by_role("button").click()
            expect(page.get_by_text(answer)).to_be_visible()
        expect(page.locator("#incidents")).to_contain_text("once the warm-up is over")
        daemon.client.send(records[40:], sync=True)
        expect(page.get_by_text("No incident is open.")).to_be_visible()

        daemon.client.send([records[0] | {"bytes": 1e9 + 500}], sync=True)
        newest = page.locator(".row.open")
        exact = r"bytes 1,000,000,500 is high; expected [\d,.]{11,} to 1,000,000,0\d\d"
        expect(newest).to_contain_text(re.compile(exact))
        expect(newest.locator(".age")).to_have_text(re.compile(r"opened \d+ s ago"))
        newest.click()
        readout = page.locator("#incident-charts .band-readout").first
        expect(readout).to_contain_text("record 1,500: 1,000,000,500")
        page.get_by_role("link", name="Fields").click()
        page.reload()
        expect(page.locator("#key-note")).to_contain_text("A forecast needs --time")
        assert all(TOKEN not in url for url in asked)
        assert daemon.http.get("/page/status").status_code == 401
        daemon.stop()
        expect(page.locator("#state")).to_have_text("stale", timeout=SOON)
