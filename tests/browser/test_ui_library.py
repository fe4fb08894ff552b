"""A flow that is written in Rust and served by its own program."""

import subprocess

import pytest
from harness import ROOT, TOKEN, Service, until
from pages import press
from playwright.sync_api import expect


@pytest.fixture
def example(project):
    """The library's `serve` example, which `cargo test` builds."""
    command = [ROOT / "target/debug/examples/serve", "127.0.0.1:0"]
    process = subprocess.Popen(command, cwd=project.folder, env=project.env, stdout=subprocess.PIPE, text=True)
    project.processes.append(process)
    return Service(process, url=process.stdout.readline().removeprefix("Open ").partition("/#")[0])


def test_a_cron_trigger_starts_it_a_pool_writes_and_the_page_approves(page, example):
    (flow,) = example.send("/v1/flows").json["flows"]
    assert (flow["triggers"], flow["input_schema"]["required"]) == (["cron * * * * * in UTC"], ["topic"])
    assert example.send("/v1/runs", {"flow": flow["name"], "input": {"topic": 7}}).status == 422

    gate = until(lambda: example.send("/v1/gates").json["gates"], seconds=90)[0]
    page.goto(f"{example.url}/#token={TOKEN}")
    page.get_by_label("Your name").fill("Ann")
    press(page, "Sign in")
    card = page.get_by_role("article", name=f" in {gate['run']}")
    expect(card).to_contain_text("The tide turns at six. (Written on ")
    press(card, "Approve")
    assert example.reaches(gate["run"], "completed")["usage"]["model_calls"] == 1
    assert example.process.stdout.readline().startswith("Sent: The tide turns")
    assert "stepkeep_runs_ended_total" in example.send("/metrics").text
