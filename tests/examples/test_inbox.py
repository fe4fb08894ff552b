import json
from email import message_from_bytes, policy

import pytest
from harness import says, until

EXAMPLE = "inbox/flow.yaml"
TRIAGE = {
    "spring concert": ("customers", "1,000 A5 flyers cost 89 euros and take 3 working days."),
    "Menus cut wrong": ("customers", "We are sorry. We will reprint the menus free within 2 working days."),
    "Invoice": ("bills", ""),
    "Open on Saturday": ("customers", "We open Monday to Friday, 8:00 to 18:00."),
    "mailbox": ("spam", ""),
    "Print weekly": ("newsletters", ""),
}
DRAFTS = ["01-quote", "02-misprint", "04-hours"]


def clerk(messages):
    folder, reply = next(answer for words, answer in TRIAGE.items() if words in messages[1]["content"])
    return says(json.dumps({"folder": folder, "reply": reply}))


@pytest.fixture(autouse=True)
def model(outside):
    outside.model = clerk


def gates(run):
    return {gate["arguments"]["id"]: gate for gate in run["gates"]}


def held(example, folder):
    return sorted(path.stem for path in example.work.glob(f"{folder}/*.eml"))


@pytest.mark.parametrize("order", [DRAFTS, DRAFTS[::-1], DRAFTS[1:] + DRAFTS[:1]], ids="+".join)
def test_each_draft_is_sent_as_it_is_approved(example, project, order):
    waiting = gates(example.run(status=3))
    assert (sorted(waiting), held(example, "sent"), held(example, "filed/spam")) == (DRAFTS, [], ["05-phish"])
    for count, draft in enumerate(order, 1):
        project.run("approve", "demo", waiting[draft]["id"], status=0 if count == len(order) else 3)
        assert held(example, "sent") == held(example, "filed/customers") == sorted(order[:count])


def test_drafts_are_edited_rejected_and_approved_and_then_never_seen_again(example, project):
    waiting, by = gates(example.run(status=3)), ["--by", "owner"]
    edited = json.dumps(waiting["04-hours"]["arguments"] | {"body": "Yes, ring the bell at 10:00."})
    project.run("approve", "demo", waiting["04-hours"]["id"], "--args", edited, *by, status=3)
    project.run("reject", "demo", waiting["02-misprint"]["id"], "--reason", "I will phone them.", *by, status=3)
    run = project.run("approve", "demo", waiting["01-quote"]["id"], *by)

    assert [message["replied"] for message in run["output"]] == [True, False, False, True, False, False]
    assert held(example, "sent") == ["01-quote", "04-hours"]
    reply = message_from_bytes((example.work / "sent/04-hours.eml").read_bytes(), policy=policy.default)
    assert (reply["to"], reply["in-reply-to"]) == ("student@example.com", "<04-hours@example.com>")
    assert reply.get_content() == "Yes, ring the bell at 10:00.\n"
    assert example.run(id="next")["output"] == []
    example.record()


def test_a_message_that_fails_is_left_for_the_next_run(example, outside):
    outside.model = lambda messages: (400, {}) if "Invoice" in messages[1]["content"] else clerk(messages)
    assert sorted(gates(example.run(status=3))) == DRAFTS
    assert held(example, "filed/*") == ["05-phish", "06-newsletter"]


def test_the_schedule_takes_up_mail_that_comes_later(example, project):
    late = (example.folder / "mail/03-invoice.eml").rename(project.folder / "late.eml")
    project.env["INBOX_EVERY"] = "1s"
    server = project.serve(example.file)
    until(lambda: len(server.send("/v1/gates").json["gates"]) == len(DRAFTS))
    late.rename(example.folder / "mail/03-invoice.eml")
    for gate in server.send("/v1/gates").json["gates"]:
        assert server.send(f"/v1/runs/{gate['run']}/gates/{gate['id']}", {"decision": "approve"}).status == 200
    until(lambda: held(example, "filed/bills"))
    assert held(example, "sent") == DRAFTS
