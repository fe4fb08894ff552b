//! What goes over the wire, and what comes of each kind of answer.

use serde_json::json;

use crate::server::{Server, answer, never, says};
use crate::shell::{Shell, TOOLS, finish};

#[test]
fn a_write_with_no_definite_answer_is_in_doubt_and_any_other_fault_goes_to_the_model() {
    let cut_body = "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\npa".to_owned();
    for (reply, exit) in [
        (answer(502, ""), 3),
        (answer(504, ""), 3),
        (String::new(), 3),
        (cut_body, 3),
        (answer(503, ""), 0),
        (answer(400, ""), 0),
    ] {
        let (shell, case) = (Shell::new(), reply.clone());
        shell.agent(TOOLS);
        shell.server.agent(json!({"pay": {}, "look": {}}), move |_| reply.clone());
        shell.run("run agent.yaml go --mode auto", exit);
        let reads = if case.contains("400") { 1 } else { 3 };
        assert_eq!((shell.server.hits("/pay").len(), shell.server.hits("/look").len()), (1, reads), "{case}");
    }
}

#[test]
fn a_credential_is_sent_to_its_own_origin_and_kept_nowhere() {
    let (shell, other) = (Shell::new(), Server::start());
    shell.write(".env", "\u{FEFF}SHOP=open-sesame-123\r\n");
    shell.agent(r#"tools: [{type: http, name: look, endpoint: "${API}/look", headers: {x-api-key: "${SHOP}"}}]"#);
    let redirect = format!("HTTP/1.1 302 Found\r\nconnection: close\r\nlocation: {}/there\r\n\r\n", other.url);
    shell.server.agent(json!({"look": {}}), move |_| redirect.clone());
    other.script(|_| answer(200, "your key is open-sesame-123"));
    assert_eq!(shell.run("run agent.yaml open-sesame-123", 0).out, "your key is ${SHOP}\n");
    assert_eq!(shell.server.hits("/look")[0].header("x-api-key"), Some("open-sesame-123"));
    assert_eq!(other.hits("/there")[0].header("x-api-key"), None);
    let seen = String::from_utf8_lossy(&shell.stored()).into_owned() + &format!("{:?}", shell.server.hits("/v1"));
    assert!(seen.contains("your key is") && !seen.contains("sesame"));
}

#[test]
fn a_command_gets_its_arguments_as_text_and_no_credentials() {
    let (shell, text) = (Shell::new(), "a b; $(touch x) {{ 7*7 }} ${HOME}");
    shell.agent(r#"tools: [{type: command, name: echo, effect: read, command: [sh, -c, 'echo "$1|$SOME_KEY"; cat', sh, "{{ args.x }}"]}]"#);
    shell.server.agent(json!({"echo": {"x": text}}), |_| never());
    let printed = finish(shell.command("run agent.yaml go").env("SOME_KEY", "abcdefghij"), 0);
    assert_eq!(printed.out, format!("{text}|\n{}\n", json!({"x": text})));
}

#[test]
fn a_function_is_answered_by_the_caller_or_bound_by_a_tools_file() {
    let shell = Shell::new();
    shell.agent("tools: [{name: look, parameters: {type: object, required: [q]}}]");
    shell.write("tools.yaml", TOOLS);
    shell.server.agent(json!({"look": {"q": "a&b"}}), |request| answer(200, &request.path));
    assert_eq!(shell.json("run agent.yaml go --id r", 3)["gates"][0]["kind"], "tool");
    assert_eq!(shell.run("answer r --text sunny", 0).out, "sunny\n");
    assert_eq!(shell.run("run agent.yaml go --tools tools.yaml", 0).out, "/look?q=a%26b\n");
}

#[test]
fn edited_arguments_are_checked_run_and_told_to_the_model() {
    let shell = Shell::new();
    shell.agent(
        r#"tools: [{type: http, name: pay, method: POST, endpoint: "${API}/pay", parameters: {required: [sum]}}]"#,
    );
    shell.server.agent(json!({"pay": {"sum": 900}}), |_| answer(200, "paid"));
    shell.run("run agent.yaml go --id r", 3);
    assert!(shell.run(r#"approve r --args {"sun":9}"#, 2).err.contains("sum"));
    assert!(shell.run(r#"approve r --args {"sum":9}"#, 0).out.contains(r#"changed to {"sum":9}"#));
    assert_eq!(shell.server.hits("/pay")[0].body, json!({"sum": 9}));
}

#[test]
fn the_model_comes_from_the_flag_the_variable_or_the_settings_in_that_order() {
    let shell = Shell::new();
    shell.write("agent.yaml", "apiVersion: ossa/v0.4\nkind: Agent\nspec: {role: r}");
    shell.write(
        "stepkeep.toml",
        "model = \"openai:settings\"\n[prices.\"openai/settings\"]\ninput = 1000\noutput = 2000.0",
    );
    shell.server.script(|request| says(request.body["model"].as_str().unwrap()));
    let run = shell.json("run agent.yaml go", 0);
    assert_eq!((&run["output"], &run["usage"]["cost_usd"]), (&json!("settings"), &json!(0.02)));
    for (flag, model) in [("", "variable\n"), (" --model openai:flag", "flag\n")] {
        assert_eq!(
            finish(shell.command(&format!("run agent.yaml go{flag}")).env("STEPKEEP_MODEL", "openai:variable"), 0).out,
            model
        );
    }
}

#[test]
fn a_stream_that_stalls_fails_the_call_by_name() {
    let shell = Shell::new();
    shell.agent("errorHandling: {retries: 0}");
    shell.write("stepkeep.toml", "stall_timeout = \"100ms\"");
    shell.server.script(|_| never());
    assert!(shell.run("run agent.yaml go", 1).err.contains("stall_timeout"));
}

#[test]
fn a_pool_falls_back_and_models_says_why() {
    let (shell, down) = (Shell::new(), Server::start());
    down.script(|_| answer(503, "loading"));
    shell.agent("");
    let pool = format!(
        "endpoints = [{{model = 'openai:big', base_url = '{}'}}]\nfallback = ['openai:spare', 'fast']",
        down.url
    );
    shell.write("stepkeep.toml", format!("model = 'fast'\n[models.fast]\n{pool}"));
    shell.server.script(|request| says(request.body["model"].as_str().unwrap_or_default()));
    assert_eq!(shell.run("run agent.yaml go --model fast", 0).out, "spare\n");
    assert!(shell.run("run agent.yaml go --model fats", 2).err.contains("did you mean `fast`"));
    let probed = shell.json("models", 0);
    assert_eq!((&probed[0]["detail"], &probed[1]["ok"]), (&json!("HTTP 503: loading"), &json!(true)));
}

#[test]
fn a_server_that_refuses_a_native_schema_is_asked_without_it() {
    let shell = Shell::new();
    shell.agent("output_schema: {type: object, required: [a]}");
    let refusal = r#"{"error": {"message": "This response_format type is unavailable"}}"#;
    shell.server.script(|request| {
        if request.body["response_format"].is_null() { says("{\"a\": 1}") } else { answer(400, refusal) }
    });
    assert_eq!((shell.run("run agent.yaml go", 0).out.as_str(), shell.server.hits("/v1").len()), ("{\"a\":1}\n", 2));
}

#[test]
fn a_cached_read_serves_only_the_same_arguments_and_credentials() {
    let shell = Shell::new();
    shell.agent(
        r#"tools: [{type: http, name: look, endpoint: "${API}/look", headers: {authorization: "${WHO}"}, cache: 1h}]"#,
    );
    for (query, who, calls) in
        [("a", "ann-0123456", 1), ("a", "ann-0123456", 1), ("b", "ann-0123456", 2), ("a", "bob-0123456", 3)]
    {
        shell.server.agent(json!({"look": {"q": query}}), |request| answer(200, &request.path));
        assert_eq!(finish(shell.command("run agent.yaml go").env("WHO", who), 0).out, format!("/look?q={query}\n"));
        assert_eq!(shell.server.hits("/look").len(), calls);
    }
}

#[test]
fn a_complete_answer_is_kept_though_its_connection_breaks() {
    let shell = Shell::new();
    shell.agent("");
    shell.server.script(|_| says("whole").replace("connection: close", "content-length: 9999"));
    assert_eq!((shell.run("run agent.yaml go", 0).out.as_str(), shell.server.hits("/v1").len()), ("whole\n", 1));
}
