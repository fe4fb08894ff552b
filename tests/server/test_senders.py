"""Webhooks as GitHub, GitLab, Stripe, Slack and Standard Webhooks send them."""

import base64
import hmac
import json
import time
from functools import partial
from urllib.parse import urlencode

import pytest
from served import hooked, problem, runs

SECRET, OTHER = (f"whsec_{base64.b64encode(key * 4).decode()}" for key in (b"current!", b"another!"))
FORM = "application/x-www-form-urlencoded"
TOLD = "webhook: in, input: {event: '{{ event }}', body: '{{ input }}'}"


def digest(key, text):
    return hmac.digest(key, text.encode(), "sha256")


# Each returns the body and the headers of one try at a delivery.


def github(event, delivery, secret=SECRET, age=0, body='{"n": 1}'):
    signature = f"sha256={digest(secret.encode(), body).hex()}"
    return body, {"x-github-event": event, "x-github-delivery": delivery, "x-hub-signature-256": signature}


def gitlab(event, delivery, secret=SECRET, age=0):
    return '{"n": 1}', {"x-gitlab-event": event, "idempotency-key": delivery, "x-gitlab-token": secret}


def stripe(event, delivery, secret=SECRET, age=0):
    """It signs with two secrets, as it does while one replaces the other."""
    body, at = json.dumps({"id": delivery, "type": event, "n": 1}), int(time.time()) - age
    signatures = [f"v1={digest(key.encode(), f'{at}.{body}').hex()}" for key in (OTHER, secret)]
    return body, {"stripe-signature": ",".join([f"t={at}", *signatures])}


def slack(event, delivery, secret=SECRET, age=0):
    body = {"type": "event_callback", "event_id": delivery, "event": {"type": event}, "n": 1}
    return from_slack(json.dumps(body), secret, age)


def from_slack(body, secret=SECRET, age=0):
    at = str(int(time.time()) - age)
    signature = f"v0={digest(secret.encode(), f'v0:{at}:{body}').hex()}"
    return body, {"x-slack-request-timestamp": at, "x-slack-signature": signature}


def standard(event, delivery, secret=SECRET, age=0, prefix="webhook"):
    body, at = json.dumps({"type": event, "n": 1}), str(int(time.time()) - age)
    keys = [base64.b64decode(key.removeprefix("whsec_")) for key in (OTHER, secret)]
    signatures = " ".join(f"v1,{base64.b64encode(digest(key, f'{delivery}.{at}.{body}')).decode()}" for key in keys)
    return body, {f"{prefix}-id": delivery, f"{prefix}-timestamp": at, f"{prefix}-signature": signatures}


TIMED = [stripe, slack, standard, pytest.param(partial(standard, prefix="svix"), id="svix")]


def post(server, body, headers, kind="application/json"):
    return server.send("/hooks/in", body.encode(), headers | {"content-type": kind})


def outputs(server):
    """Oldest first."""
    return [server.reaches(run["id"], "completed")["output"] for run in reversed(runs(server))]


@pytest.fixture
def server(project):
    return hooked(project, TOLD, secret=SECRET)


@pytest.mark.parametrize("sender", [github, gitlab, *TIMED])
def test_each_delivery_of_a_listed_event_starts_one_run(project, sender):
    server = hooked(project, f"{TOLD}, events: [paid, sent]", secret=SECRET)
    tries = [("paid", "a", 60), ("paid", "a", 0), ("lost", "b", 0), ("sent", "c", 0), ("paid", "d", 0)]
    statuses = [post(server, *sender(event, delivery, age=age)).status for event, delivery, age in tries]
    assert statuses == ([200] * 5 if sender is slack else [201, 200, 200, 201, 201])
    assert [(told["event"], told["body"]["n"]) for told in outputs(server)] == [("paid", 1), ("sent", 1), ("paid", 1)]


@pytest.mark.parametrize("sender", [github, gitlab, *TIMED])
def test_another_secret_or_a_changed_body_is_refused(server, sender):
    assert problem(post(server, *sender("paid", "a", secret=OTHER))) == 401
    if sender is not gitlab:
        body, headers = sender("paid", "a")
        assert problem(post(server, body.replace('"n": 1', '"n": 2'), headers)) == 401
    assert runs(server) == []


@pytest.mark.parametrize("sender", TIMED)
def test_a_signed_time_must_be_within_five_minutes(server, sender):
    for age in 360, -360:
        refused = post(server, *sender("paid", "a", age=age))
        assert problem(refused) == 401 and "clocks" in refused.json["detail"]
    assert runs(server) == []
    for age in 240, -240:
        post(server, *sender("paid", str(age), age=age))
    assert len(runs(server)) == 2


def test_githubs_form_is_read_as_json_and_a_condition_sees_the_event(project):
    server = hooked(project, "webhook: in, if: \"event == 'push' and input.ref == 'refs/heads/main'\"", secret=SECRET)
    push = {"ref": "refs/heads/main", "message": "crème & 1+1=2, 100%"}
    for event, outcome in ("create", "skipped"), ("push", "started"):
        delivery = github(event, event, body=urlencode({"payload": json.dumps(push)}))
        assert post(server, *delivery, FORM).json["outcome"] == outcome
    assert outputs(server) == [push]


def test_a_check_of_the_address_is_answered_if_signed_and_starts_no_run(server):
    ping = post(server, *github("ping", "a"))
    assert (ping.status, ping.json["outcome"]) == (200, "skipped")
    check = json.dumps({"type": "url_verification", "challenge": "say-this"})
    answer = post(server, *from_slack(check))
    assert (answer.status, answer.headers.get_content_type(), answer.text) == (200, "text/plain", "say-this")
    for unproven in github("ping", "b", secret=OTHER), from_slack(check, secret=OTHER):
        assert problem(post(server, *unproven)) == 401
    assert runs(server) == []


def test_slacks_commands_and_buttons_get_an_empty_answer_and_lose_their_token(server):
    command, button = {"command": "/deploy", "text": "shop now"}, {"type": "block_actions", "actions": [{"value": 1}]}
    token = {"token": "an-older-credential"}
    for form in command | token, {"payload": json.dumps(button | token)}:
        delivery = from_slack(urlencode(form))
        for answer in post(server, *delivery, FORM), post(server, *delivery, FORM):
            assert (answer.status, answer.text) == (200, "")
    assert outputs(server) == [{"event": "/deploy", "body": command}, {"event": "block_actions", "body": button}]
