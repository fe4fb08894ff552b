"""Metrics, logs and traces, read by the libraries that their consumers use."""

import base64
import json
from datetime import datetime

import pytest
from google.protobuf.json_format import ParseDict
from harness import TOKEN, calls, says, until
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from served import CALL, DEPLOYER, ECHO, TALKER, decide, logged, serve, start

PRIVATE = "private-prompt", "private-argument", "private-result", "private-answer"


def deploy(project, outside):
    """One run, with two calls to the model and an approved one to a tool."""
    prompt, argument, result, answer = PRIVATE
    outside.model = lambda messages: says(answer) if messages[-1]["role"] == "tool" else calls(deploy={"to": argument})
    outside.api = lambda request: result
    server = serve(project, deployer=DEPLOYER)
    server.reaches(start(server, "deployer", id="the-run", input={"message": prompt}), "waiting")
    decide(server, "the-run")
    until(lambda: logged(server.process, "run ended"))
    return server


def spans(server, outside):
    """All that the server has sent by the time that it stops. OTLP's JSON has hex where protobuf's has Base64."""
    server.process.terminate()
    assert server.process.wait(60) == 0

    def with_base64(fields):
        ids = fields.keys() & {"traceId", "spanId", "parentSpanId"}
        return fields | {name: base64.b64encode(bytes.fromhex(fields[name])).decode() for name in ids}

    sent = [json.loads(hit.text, object_hook=with_base64) for hit in outside.hits("/v1/traces")]
    resources = [resource for body in sent for resource in ParseDict(body, ExportTraceServiceRequest()).resource_spans]
    return [span for resource in resources for scope in resource.scope_spans for span in scope.spans]


def test_metrics_count_the_work(project, outside):
    (project.folder / "stepkeep.toml").write_text('[prices."openai:m"]\ninput = 1000\noutput = 2000\n')
    text = deploy(project, outside).send("/metrics").text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def total(metric, **labels):
        return sum(s.value for s in samples if s.name == f"stepkeep_{metric}" and labels.items() <= s.labels.items())

    assert total("runs_ended_total", flow="deployer", status="completed") == 1
    assert total("gates_opened_total", kind="approval") == total("visits_total") == 1
    assert [total("call_seconds_count", kind=kind, outcome="ok") for kind in ("model", "tool")] == [2, 1]
    assert [total("tokens_total", direction=direction) for direction in ("input", "output")] == [20, 10]
    assert total("cost_usd_total") == pytest.approx(0.04)
    assert total("request_seconds_count", route="/v1/runs", status="201") == 1
    assert "the-run" not in text


def test_logs_are_json_without_prompts_or_the_token(project, outside):
    process = deploy(project, outside).process
    text = (project.folder / ".log0").read_text()
    for line in map(json.loads, text.splitlines()):
        assert datetime.fromisoformat(line["time"]) and line["level"] in ("info", "warn", "error") and line["message"]
    assert [line["run"] for words in ("gate opened", "run ended") for line in logged(process, words)] == ["the-run"] * 2
    assert not [private for private in (*PRIVATE, TOKEN) if private in text]


def test_a_run_is_one_trace(project, outside):
    project.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": outside.url, "OTEL_EXPORTER_OTLP_HEADERS": "x-team=a%20b"}
    found = spans(deploy(project, outside), outside)
    by_id = {span.span_id: span for span in found}
    assert len(by_id) == len(found) and {len(span_id) for span_id in by_id} == {8}
    assert [len(trace) for trace in {span.trace_id for span in found}] == [16]
    assert [span.name for span in found if span.parent_span_id not in by_id] == ["invoke_agent deployer"]
    assert all(0 < span.start_time_unix_nano <= span.end_time_unix_nano for span in found)
    made = [span for span in found if span.name.startswith(("chat", "execute_tool"))]
    assert [span.name for span in made] == ["chat m", "execute_tool deploy", "chat m"]
    facts = {fact.key: fact.value for fact in made[0].attributes}
    assert (facts["gen_ai.provider.name"].string_value, facts["gen_ai.usage.input_tokens"].int_value) == ("openai", 10)
    assert outside.hits("/v1/traces")[0].headers["x-team"] == "a b"


@pytest.mark.parametrize("setting", ["", "false", "0", "true"])
def test_prompts_are_traced_only_if_asked_for(project, outside, setting):
    project.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = outside.url
    project.env["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = setting
    text = str(spans(deploy(project, outside), outside))
    assert "chat m" in text and [private in text for private in PRIVATE] == [setting == "true"] * 4


def test_a_revived_run_repeats_no_span_id(project, outside):
    project.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = outside.url
    outside.api = lambda request: (400, "no") if request.path == "/call" and len(outside.hits("/call")) == 1 else "ok"
    server = serve(project, call=CALL)
    run = server.reaches(start(server, "call"), "failed")["id"]
    server.send(f"/v1/runs/{run}/resume", {})
    server.reaches(run, "completed")
    ids = [span.span_id for span in spans(server, outside)]
    assert len(set(ids)) == len(ids)


@pytest.mark.parametrize(("status", "tries"), [(503, 2), (429, 2), (400, 1)])
def test_a_batch_is_sent_again_only_if_that_may_help(project, outside, status, tries):
    project.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = outside.url
    outside.api = lambda request: (status, "no") if len(outside.requests) == 1 else {}
    server = serve(project, echo=ECHO)
    start(server, "echo")
    first = until(lambda: outside.requests)[0]
    start(server, "echo", id="a-later-run")
    until(lambda: any("a-later-run" in hit.text for hit in outside.requests))
    assert [hit.text for hit in outside.requests].count(first.text) == tries


@pytest.mark.parametrize(("variable", "service"), [("", "listed"), ("named", "named")])
def test_traces_take_their_own_headers_and_the_resources_attributes(project, outside, variable, service):
    project.env |= {
        "OTEL_EXPORTER_OTLP_ENDPOINT": outside.url,
        "OTEL_EXPORTER_OTLP_HEADERS": "x-key=general,x-general=1",
        "OTEL_EXPORTER_OTLP_TRACES_HEADERS": "x-key=Basic%20a2V5==, x-team=tea",
        "OTEL_RESOURCE_ATTRIBUTES": "service.name=listed,service.version=2,team=a%2Cb",
        "OTEL_SERVICE_NAME": variable,
    }
    start(serve(project, echo=ECHO), "echo")
    sent = until(lambda: outside.hits("/v1/traces"))[0]
    assert [sent.headers[name] for name in ("x-key", "x-team", "x-general")] == ["Basic a2V5==", "tea", None]
    facts = {fact["key"]: fact["value"] for fact in sent.json["resourceSpans"][0]["resource"]["attributes"]}
    expected = {"service.name": service, "service.version": "2", "team": "a,b"}
    assert facts == {name: {"stringValue": text} for name, text in expected.items()}


def test_a_span_has_cached_and_reasoning_tokens_and_the_model_that_answered(project, outside):
    project.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = outside.url
    reply = says("hi") | {"model": "m-2026-01-01"}
    reply["usage"]["prompt_tokens_details"] = {"cached_tokens": 7}
    reply["usage"]["completion_tokens_details"] = {"reasoning_tokens": 3}
    outside.model = lambda messages: reply
    server = serve(project, talker=TALKER)
    server.reaches(start(server, "talker"), "completed")
    [chat] = [span for span in spans(server, outside) if span.name == "chat m"]
    facts = {fact.key.removeprefix("gen_ai."): fact.value for fact in chat.attributes}
    assert [facts[f"{side}.model"].string_value for side in ("request", "response")] == ["m", "m-2026-01-01"]
    assert {name: value.int_value for name, value in facts.items() if name.startswith("usage.")} == {
        "usage.input_tokens": 10,
        "usage.output_tokens": 5,
        "usage.cache_read.input_tokens": 7,
        "usage.reasoning.output_tokens": 3,
    }
