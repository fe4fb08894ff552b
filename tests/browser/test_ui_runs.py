"""Starting, finding and reading runs."""

import re

from pages import press, shop, shows_status
from playwright.sync_api import expect

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script><a href="javascript:ran=1">x</a>'


def test_markup_is_inert_and_every_page_fits_a_phone(page, project, outside, visit):
    def is_harmless(shown):
        expect(page.locator("main")).to_contain_text(shown)
        expect(page.locator("main :is(img, script, [href^=javascript])")).to_have_count(0)
        assert page.evaluate("[window.ran, document.documentElement.scrollWidth]") == [None, 320]

    page.set_viewport_size({"width": 320, "height": 640})
    shop(project, outside, answer=MARKUP, note=MARKUP + "w" * 200)
    outside.api = lambda request: MARKUP
    server = visit("chat")
    page.get_by_label("Message").fill(MARKUP)
    press(page, "Send")
    expect(page.get_by_role("article")).to_be_visible()
    is_harmless(MARKUP)
    page.get_by_role("link", name="Inbox").click()
    expect(page.get_by_role("heading", name="Inbox")).to_be_visible()
    press(page, "Edit")
    is_harmless("<img src=x")
    page.get_by_role("article").get_by_role("link").click()
    press(page, "Approve")
    shows_status(page, "completed")
    expect(page.locator(".row")).to_have_count(5)
    for row in page.locator(".row summary").all():
        row.click()
    is_harmless(MARKUP)
    for tab in ["Messages", "State"]:
        press(page, tab)
        is_harmless(MARKUP)
    for address, shown in [("runs", "completed"), ("start", "Start a run"), ("workers", "idle"), ("x", "no such page")]:
        page.goto(f"{server.url}/#/{address}")
        is_harmless(shown)


def test_start_resume_fork_and_cancel(page, project, outside, visit):
    spec = """
        input: {type: object, required: [city], properties: {city: {type: string}}}
        tools: [{type: http, name: look, endpoint: "${API}/look", retry: 1}]
        steps:
          look: {start: true, tool: look, args: {city: "{{ input.city }}"}}
          confirm: {listen: look, ask: Go?}
    """
    project.write("trip", "Flow", spec)
    project.write("needy", "Flow", spec.replace("API", "ABSENT"))
    project.write("broken", "Flow", "steps: {a: {strat: true}}")
    outside.api = lambda request: (500, "down")
    visit("start")
    expect(page.get_by_role("link", name="needy")).to_contain_text("ABSENT is not set")
    expect(page.get_by_text("there is no field `strat`")).to_be_visible()
    page.get_by_role("link", name="trip").click()
    page.get_by_label("city").fill("Oslo")
    page.get_by_text("Options").click()
    page.get_by_label("Run id").fill("ann:1")
    press(page, "Start")
    shows_status(page, "failed")
    expect(page.locator("g.step.failed")).to_contain_text("look")

    outside.api = lambda request: "sunny"
    press(page, "Resume")
    expect(page.locator("g.step.completed")).to_contain_text("look")
    expect(page.locator("g.step.waiting")).to_contain_text("confirm")

    press(page, "Fork")
    page.get_by_label("Run live from").select_option("confirm")
    press(page, "Start the fork")
    expect(page.get_by_text("Forked from ann:1")).to_be_visible()
    expect(page.locator(".row.tool")).to_contain_text("reused")
    press(page, "Cancel run")
    press(page, "Cancel it")
    shows_status(page, "cancelled")
    expect(page.get_by_text("Ann cancelled the run")).to_be_visible()
    assert [hit.path for hit in outside.hits("/look")] == ["/look?city=Oslo"] * 2


def test_runs_are_filtered_and_paged(page, project, visit):
    project.write("quick", "Flow", "steps: {a: {start: true, value: 1}}")
    project.write("slow", "Flow", "steps: {a: {start: true, ask: 'Go?'}}")
    server = visit("runs", "slow")
    for _ in range(52):
        server.send("/v1/runs", {"flow": "quick"})
    rows = page.locator(".runs a")
    page.get_by_label("Flow").select_option("quick")
    expect(rows).to_have_count(50)
    page.get_by_role("link", name="Next page").click()
    expect(rows).to_have_count(2)
    page.goto(f"{server.url}/#/runs?status=waiting")
    expect(rows).to_have_text([re.compile("slow.*waiting")])


def test_a_run_of_ten_thousand_visits_keeps_the_page_small(page, project, visit):
    # Loops side by side share their commits, and so end sooner than one long loop.
    loop = "  NAME: {start: true, add: {n: 1}, route: [{if: visits.NAME < 500, goto: NAME}]}\n"
    project.write("long", "Flow", "state: {n: 0}\nsteps:\n" + "".join(loop.replace("NAME", f"s{n}") for n in range(20)))
    visit("runs/long", "long")
    expect(page.get_by_text("9,901–10,000 of 10,000")).to_be_visible()
    assert page.evaluate("document.querySelectorAll('*').length") < 1500

    press(page, "First")
    press(page, "Later")
    page.locator(".row summary").first.click()
    press(page, "Show the state after this step")
    expect(page.locator(".row").first).to_contain_text(re.compile(r'"n": \d{2,3}\s'))
    expect(page.locator(".row")).to_have_count(100)
