"""The page, in Chromium."""

import csv
import re
import signal

import pytest
from playwright.sync_api import expect

from jobledger.connectors.base import SourceSettings
from jobledger.schemas.batch import Batch, Coverage, Gap
from jobledger.schemas.errors import UnavailableError
from jobledger.schemas.times import now_ms
from jobledger.web import api, changes
from tests.support.browser import chromium, sign_in
from tests.web.conftest import start_run
from tests.web.jobs import EXECUTE, HOUR, MARCH, SMALL, SUBMIT, TERMINATE, job

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    """A test also fails on a script error, a breach of the content policy, or another host."""
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(60_000)
        page, faults = context.new_page(), []
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        page.on("pageerror", faults.append)
        page.on(
            "console", lambda line: re.search("Policy|Trusted", line.text) and faults.append(line)
        )
        yield page
    assert faults == []
    assert [url for url in page.requested if not url.startswith("http://127.0.0.1:")] == []


@pytest.fixture
def small(session, site, page, monkeypatch):
    monkeypatch.setattr(changes, "PACE", 0)
    session.send(SMALL)
    sign_in(page, site.url, site.token)
    expect(page.locator("#core_hours")).to_have_text("16")
    return page


def expect_rows(page, panel, *rows):
    expect(page.locator(f"#{panel} tbody tr")).to_have_text(list(rows), use_inner_text=True)


def bars(page, panel):
    chart = "Chart.getChart(canvas).data"
    return page.locator(f"#{panel} canvas").evaluate(
        f"canvas => [{chart}.labels, {chart}.datasets.map(it => [it.label, it.data])]"
    )


def set_hidden(page, hidden):
    """Headless Chromium never hides a tab."""
    page.evaluate(
        """value => {
            Object.defineProperty(document, "hidden", { value, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
        }""",
        hidden,
    )


def test_run_updates_the_page_without_a_reload_when_an_event_is_appended(cli, page):
    process, site, log = start_run(cli)
    sign_in(page, site.url, site.token)
    expect(page.get_by_text("The ledger is empty")).to_be_visible()
    page.evaluate("window.isFirstLoad = true")
    with log.open("a", buffering=1) as events:
        events.write(SUBMIT)
        expect(page.locator("#jobsets")).to_contain_text("0 of 1")
        events.write(EXECUTE + TERMINATE)
        expect(page.locator("#jobsets")).to_contain_text("1 of 1")
    expect(page.locator("#core_hours")).to_have_text("12")
    assert page.evaluate("window.isFirstLoad")
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0
    expect(page.locator("#status")).to_have_text("Not updating; trying again")


def test_the_panels_show_the_ledgers_figures(session, small):
    expect_rows(small, "usage", "physics 11 69%", "biology 4 25%", "(none) 1 6%")
    assert bars(small, "usage")[0][0] == "1 Mar, 10:00"
    expect(small.locator("#waits tbody tr").first).to_have_text(
        "From submission 4 30 min 30 min 30 min 30 min", use_inner_text=True
    )
    # Ada used 2 of 8 core-hours, and Cy 3 of 4. Memory is unknown, which is not 0.
    unknown = "\N{EN DASH}"
    expect_rows(
        small, "waste", f"ada 6 0 25% {unknown}", f"cy 1 0 75% {unknown}", f"bob 0 0 100% {unknown}"
    )
    coverage = [Coverage("log", MARCH, MARCH + 126 * HOUR)]
    gap = Gap("log", MARCH + 50 * HOUR, MARCH + 51 * HOUR, "rotated away")
    running = job("3.0", 121, None, account="biology", queue="long")
    session.send([running, Batch("ap1", "htcondor", coverage=coverage, gaps=[gap])])
    expect_rows(small, "queues", "ap1 long 1 0")
    expect(small.locator("#core_hours")).to_have_text("21")
    expect(small.locator("#notes")).to_contain_text("rotated away")
    days, series = bars(small, "usage")
    assert days == [f"{day} Mar" for day in range(1, 7)]
    assert series[:2] == [["physics", [8, 3, 0, 0, 0, 0]], ["biology", [2, 2, 0, 0, 0, 5]]]


def test_filters_live_in_the_url_and_the_csv_follows_them(small):
    small.get_by_role("link", name="physics").click()
    expect(small.locator("#core_hours")).to_have_text("11")
    small.get_by_label("User", exact=True).fill("bob")
    small.keyboard.press("Enter")
    expect(small.locator("#core_hours")).to_have_text("3")
    assert small.url.endswith("/?account=physics&user=bob")
    small.reload()
    expect(small.get_by_label("Account", exact=True)).to_have_value("physics")
    expect(small.locator("#core_hours")).to_have_text("3")
    small.go_back()
    expect(small.locator("#core_hours")).to_have_text("11")
    with small.expect_download() as download:
        small.get_by_label("Usage as CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert {row["account"] for row in rows} == {"physics"}
    assert sum(float(row["core_hours"]) for row in rows) == 11
    small.get_by_role("button", name="Clear").click()
    expect(small.locator("#core_hours")).to_have_text("16")
    small.goto(f"{small.url}?from=1990-01-01&to=2030-01-01")
    expect(small.locator("#usage")).to_contain_text("per day, 1990-01-01 to 2029-12-31")


def test_a_bad_filter_says_what_to_type_and_hides_the_old_figures(site, small):
    for query, advice in (
        ("from=soon", "type it like 2027-01-31"),
        ("from=2026-03-02&to=2026-03-01", "`to` is exclusive"),
        ("timezone=Berlin", "such as Europe/Berlin"),
    ):
        small.goto(f"{site.url}?{query}")
        expect(small.locator("#problem")).to_contain_text(advice)
        expect(small.locator("#figures")).to_be_hidden()
    small.get_by_label("Time zone").fill("Asia/Tokyo")
    small.keyboard.press("Enter")
    small.get_by_label("Range").select_option("dates")
    small.get_by_label("From", exact=True).fill("2026-03-02")
    small.get_by_label("Before").fill("2026-03-03")
    expect(small.locator("#core_hours")).to_have_text("7")
    expect(small.locator("#problem")).to_be_hidden()


def test_a_job_named_script_stays_text_and_its_timeline_opens(session, site, page):
    name = "<script>window.ran = true</script><img src=x onerror='window.ran = true'>"
    texts = dict.fromkeys(("name", "user", "account", "queue", "source"), name)
    session.send([job("<i>/#&.0", 10, 2, cores=4, cpu_hours=1, **texts)])
    sign_in(page, f"{site.url}?waste=job", site.token)
    for panel in ("usage", "jobsets", "sources"):
        expect(page.locator(f"#{panel}")).to_contain_text(name)
    page.get_by_role("link", name="<i>/#&.0").click()
    expect(page.locator("#job")).to_contain_text(name)
    assert bars(page, "job")[1] == [
        ["queued", [{"x": [0, 1800], "y": "Waiting"}]],
        ["executing", [{"x": [1800, 9000], "y": "Run 1"}]],
    ]
    assert page.evaluate("window.ran") is None
    page.keyboard.press("Escape")
    expect(page).to_have_url(f"{site.url}?waste=job")
    page.get_by_label("Job id").fill("404.0")
    page.keyboard.press("Enter")
    expect(page.locator("#job .error")).to_contain_text("404.0")


def test_the_browser_keeps_no_token_and_sets_no_cookie(site, page):
    page.goto(site.url)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("That is not the token.")).to_be_visible()
    sign_in(page, site.url, site.token)
    kept = page.evaluate("JSON.stringify([sessionStorage, localStorage, token.value])")
    assert site.token not in kept + "".join(page.requested)
    assert page.context.cookies() == []
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_an_idle_page_asks_for_no_report_and_a_hidden_one_for_nothing(session, small, monkeypatch):
    monkeypatch.setattr(api, "WAIT_SECONDS", 0)
    set_hidden(small, False)
    expect(small.locator("[aria-busy=true]")).to_have_count(0)
    for is_settled in (False, True):
        small.requested.clear()
        for _ in range(3):
            small.wait_for_event("request", lambda request: "cursor=" in request.url)
        assert not is_settled or all("/api/changes" in url for url in small.requested)
    set_hidden(small, True)
    small.wait_for_timeout(100)  # for word of requests that were already made
    small.evaluate(
        "window.asked = 0; const real = fetch; fetch = (...all) => (asked++, real(...all)); 0"
    )
    session.send([job("3.0", 1, 5)])
    small.wait_for_timeout(1000)
    assert small.evaluate("asked") == 0
    set_hidden(small, False)
    expect(small.locator("#core_hours")).to_have_text("21")


def test_a_report_that_failed_says_so_and_is_asked_for_again(session, small, monkeypatch):
    def down(*_):
        raise UnavailableError("ClickHouse did not answer")

    with monkeypatch.context() as outage:
        outage.setattr(api, "answer", down)
        session.send([job("3.0", 1, 5)])
        expect(small.locator("#usage")).to_contain_text("ClickHouse did not answer")
        expect(small.locator("#status")).to_have_text("Not updating; trying again")
    expect(small.locator("#core_hours")).to_have_text("21")
    expect(small.locator("#status")).to_have_text("Up to date")


def test_a_configured_source_that_falls_silent_is_flagged(session, site, page):
    session.config.sources = [SourceSettings(name="ap1"), SourceSettings(name="new")]
    heard = Batch("new", "slurm", coverage=[Coverage("log", 0, now_ms())])
    stopped = Batch("ap1", "htcondor", coverage=[Coverage("log", 0, now_ms() - 72 * HOUR)])
    session.send([*SMALL, heard, stopped])
    sign_in(page, site.url, site.token)
    expect(page.locator("#sources .state")).to_have_text(["Silent for 3 days", "Not live", "Live"])
    expect(page.locator("#status")).to_have_text("A source is silent")


def test_nothing_is_wider_than_a_phone(small):
    small.set_viewport_size({"width": 360, "height": 700})
    expect(small.locator("[aria-busy=true]")).to_have_count(0)
    expect(small.locator("html")).to_have_js_property("scrollWidth", 360)
