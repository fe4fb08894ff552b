"""Starting, finding and reading runs."""

import re
from datetime import date, timedelta

from harness import says, until
from pages import lose_next_answer, press, shop, shows_status
from playwright.sync_api import expect
from served import ASK, ECHO, runs, start

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script><a href="javascript:ran=1">x</a>'
MARKDOWN = "[a](javascript:ran=1) [b](//127.0.0.1/b) ![c](ui/icon.svg?c) <ui/icon.svg?d> [docs](https://docs.example)"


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
    for address, shown in [
        ("runs", "completed"),
        ("start", "Start a run"),
        ("usage", "Tokens"),
        ("workers", "idle"),
        ("x", "no such page"),
    ]:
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
    expect(page.get_by_text("A fork of ann:1")).to_be_visible()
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


def test_markdown_from_a_model_loads_nothing_and_links_only_to_the_web(page, project, outside, visit):
    outside.model, asked = lambda messages: says(MARKDOWN), []
    project.write("talker", "Agent", "role: You talk.")
    page.on("request", lambda request: asked.append(request.url))
    visit("runs/talker", "talker")
    expect(page.locator(".output")).to_contain_text("[Image, not loaded] c (ui/icon.svg?c)")
    expect(page.locator(".output")).to_contain_text("docs (https://docs.example)")
    assert [link.get_attribute("href") for link in page.locator(".output a").all()] == ["https://docs.example"]
    assert not [url for url in asked if "icon.svg?" in url]


def test_runs_are_searched_and_told_apart(page, project, visit):
    (project.folder / "stepkeep.toml").write_text('[prices."openai:m"]\ninput = 100\noutput = 200\n')
    project.write("talker", "Agent", "role: You talk.")
    server, rows = visit("runs"), page.locator(".runs a")
    start(server, "talker", id="first", user="cy", input={"message": "Where is order A-1042?"}, labels={"team": "eu"})
    start(server, "talker", id="second", user="dee", input={"message": "Cancel it"})
    expect(rows.last).to_contain_text(
        re.compile(r"first.*team=eu.*Where is order A-1042\?cy.*\d m?s · \$0.0020completed")
    )
    today = date.fromisoformat(page.evaluate("new Date().toLocaleDateString('sv')"))
    for label, text, found in [
        ("Search", "a-1042", ["first"]),
        ("Search", "sec", ["second"]),
        ("User", "dee", ["second"]),
        ("Label", "team=eu", ["first"]),
        ("From", str(today + timedelta(days=1)), []),
        ("To", str(today), ["second", "first"]),
    ]:
        page.goto(f"{server.url}/#/workers")
        page.get_by_role("link", name="Runs").click()
        page.get_by_label(label, exact=True).fill(text)
        page.keyboard.press("Enter")
        expect(page).to_have_url(re.compile(label.lower()))
        expect(rows.locator(".id")).to_have_text(found)


def test_usage_is_totalled_and_charted(page, project, visit):
    (project.folder / "stepkeep.toml").write_text('[prices."openai:m"]\ninput = 100\noutput = 200\n')
    project.write("talker", "Agent", "role: You talk.")
    server = visit("usage")
    expect(page.get_by_text("Nothing has run")).to_be_visible()
    for user in "cy", "cy", "dee":
        server.reaches(start(server, "talker", user=user, input={"message": "Hi"}), "completed")
    page.reload()
    expect(page.locator(".totals")).to_contain_text("Runs3Failures0Tokens45Cost$0.0060")
    expect(page.get_by_role("img", name="Cost by day, at most $0.00")).to_be_visible()
    expect(page.get_by_label("By model").locator("tbody tr")).to_have_text("openai:m345$0.0060")
    page.get_by_label("By user").get_by_role("link", name="cy").click()
    expect(page.locator(".runs a")).to_have_count(2)


def test_a_failure_leads_to_its_item(page, project, outside, visit):
    outside.api = lambda request: (404, "No such city.") if "city=3" in request.path.split("?") else "ok"
    spec = """
        tools: [{type: http, name: look, endpoint: "${API}/look"}]
        steps: {look: {start: true, for_each: "{{ range(150) | list }}", tool: look, args: {city: "{{ item }}"}}}
    """
    project.write("tour", "Flow", spec)
    visit("runs/tour", "tour")
    expect(page.locator(".input")).to_contain_text("Hello")
    expect(page.locator(".failure")).to_contain_text("Item 3 was sent asCity3")
    press(page, "Show where it failed")
    expect(page.locator(".row details[open]")).to_contain_text(re.compile("item 3.*No such city", re.DOTALL))
    page.get_by_label("Only failed").check()
    expect(page.locator(".row .title")).to_have_text(["look", "tool look"])


def test_a_childs_step_has_the_childs_state_and_graph(page, project, visit):
    project.write("inner", "Flow", "state: {whose: child}\nsteps: {deep: {start: true, value: 1}}")
    project.write("outer", "Flow", "state: {whose: parent}\nsteps: {call: {start: true, flow: inner.yaml}}")
    visit("runs/outer", "outer")
    page.locator(".row.child summary").click()
    expect(page.locator(".row.child g.step.completed")).to_contain_text("deep")
    page.locator(".row.visit summary").last.click()
    press(page, "Show the state after this step")
    expect(page.locator(".row.visit").last).to_contain_text('"whose": "child"')


def test_a_run_says_why_it_is_queued(page, project, visit):
    project.write(
        "needy", "Flow", "tools: [{type: http, name: a, endpoint: '${ABSENT}'}]\nsteps: {a: {start: true, tool: a}}"
    )
    visit("runs/needy", "needy")
    expect(page.get_by_text(re.compile("It is queued, since .*ABSENT"))).to_be_visible()


def test_resume_and_upgrade_are_offered_only_where_they_can_work(page, project, visit):
    project.write("strict", "Flow", "steps: {a: {start: true, route: [{fail: Never.}]}}")
    project.write("ask", "Flow", ASK)
    server = visit("runs/strict", "strict", "ask")
    expect(page.get_by_text("A resume would only fail again.")).to_be_visible()
    expect(page.get_by_role("button", name="Resume")).to_have_count(0)
    page.goto(f"{server.url}/#/runs/ask")
    expect(page.get_by_role("article")).to_be_visible()
    expect(page.get_by_role("button", name="Upgrade")).to_have_count(0)
    project.write("ask", "Flow", ASK.replace("}}", "}, then: {listen: ask, value: fixed}}"))
    page.reload()
    press(page, "Upgrade")
    expect(page.get_by_role("dialog")).to_contain_text("step `then` is new")
    press(page, "Upgrade it")
    expect(page.locator("g.step")).to_have_count(2)
    press(page, "Approve")
    expect(page.locator(".output")).to_contain_text("fixed")


def test_a_fork_refuses_a_broken_file_and_is_compared_with_its_original(page, project, visit):
    spec = """
        agents: {a: {role: a}}
        steps: {one: {start: true, agent: a, prompt: same}, two: {listen: one, agent: a, prompt: old}}
    """
    project.write("draft", "Flow", spec)
    server = visit("runs/draft", "draft")
    shows_status(page, "completed")
    project.write("draft", "Flow", spec.replace("listen", "lisen"))
    press(page, "Fork")
    press(page, "Start the fork")
    expect(page.get_by_role("dialog")).to_contain_text("there is no field `lisen`")
    project.write("draft", "Flow", spec.replace("old", "new"))
    lose_next_answer(page, "/fork")
    press(page, "Start the fork")
    expect(page.get_by_role("dialog")).to_contain_text("it will not be done twice")
    press(page, "Start the fork")
    expect(page.locator(".output")).to_contain_text("re: new")
    assert len(runs(server)) == 2

    page.get_by_role("link", name="Compare with it").click()
    expect(page.locator("section", has_text="The result").locator("del, ins")).to_have_text(["-re: old", "+re: new"])
    expect(page.get_by_text("Steps and calls: 2 the same, 2 different, 1 reused.")).to_be_visible()
    page.get_by_role("link", name="draft").click()
    expect(page.get_by_text("Its forks:")).to_be_visible()


def test_a_second_press_of_start_starts_nothing(page, project, visit):
    project.write("echo", "Flow", "input: {type: object, properties: {city: {type: string}}}\n" + ECHO)
    server = visit("start/echo")
    page.get_by_label("City").fill("Oslo")
    page.get_by_role("link", name="Workers").click()
    expect(page.get_by_role("heading", name="Workers")).to_be_visible()
    page.go_back()
    lose_next_answer(page, r"/v1/runs\?")
    press(page, "Start")
    expect(page.get_by_text("It may have arrived.")).to_be_visible()
    press(page, "Start")
    shows_status(page, "completed")
    assert [run["output"] for run in runs(server)] == [{"city": "Oslo"}]


def test_a_second_press_of_send_the_event_sends_nothing(page, project, visit):
    project.write("twice", "Flow", "steps: {a: {start: true, wait: {event: go}}, b: {listen: a, wait: {event: go}}}")
    server = visit("runs/twice", "twice")
    page.route(re.compile("/outcome"), lambda route: route.abort())
    lose_next_answer(page, "/signals/")
    first = page.get_by_role("article").first
    press(first, "Send the event")
    expect(first).to_contain_text("No answer came")
    with page.expect_response(re.compile("/signals/")):
        press(first, "Send the event")
    assert until(lambda: server.send("/v1/runs/twice").json["gates"])[0]["step"] == "b"
