//! Short texts from outside: times, names, addresses, headers and the spellings of a secret.

#![no_main]

#[allow(dead_code, reason = "it is private to its crate, and only a part of it reads text")]
#[path = "../../crates/stepkeep-server/src/webhooks/sender.rs"]
mod sender;

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use libfuzzer_sys::fuzz_target;
use stepkeep_core::{Env, GateId, Secrets, Timestamp, format_duration, json, parse_duration, parse_label};
use stepkeep_engine::{Keyring, Rate};
use stepkeep_http::parse_retry_after;
use stepkeep_llm::ModelName;
use stepkeep_store::without_password;
use stepkeep_tools::{Content, HttpAnswer, Output};

fuzz_target!(|text: &str| {
    times(text);
    let _ = (text.parse::<Rate>(), text.parse::<GateId>(), text.parse::<ModelName>(), parse_label(text));
    let _ = (json::parse(text), parse_retry_after(text), without_password(text));
    let _ = Keyring::of_env(&Env::from_iter([("STEPKEEP_SECRET_KEY", text)])).open(text, "owner");
    headers(text);
    if let Some((secret, rest)) = text.split_once('\n') {
        redact(secret, rest);
    }
});

fn times(text: &str) {
    if let Ok(time) = Timestamp::parse_time_or_date(text) {
        assert_eq!(time.to_string().parse().ok(), Some(time));
    }
    if let Ok(duration) = parse_duration(text) {
        format_duration(duration);
    }
}

fn headers(text: &str) {
    let header = |line: &str| {
        let (name, value) = line.split_once(": ")?;
        Some((name.parse::<HeaderName>().ok()?, value.parse::<HeaderValue>().ok()?))
    };
    let headers: HeaderMap = text.lines().filter_map(header).collect();
    let signed = sender::Sender::of(&headers).check_signature(b"{}", "whsec_c2VjcmV0", Timestamp::default());
    assert!(signed.is_err(), "a signature has been guessed");

    let (url, content) = ("http://host".parse().unwrap(), Content::Text(Output::default()));
    HttpAnswer { status: 200, url, headers: vec![("link".into(), text.into())], content }.next_link();
}

fn redact(secret: &str, text: &str) {
    let mut secrets = Secrets::default();
    secrets.add("KEY", secret);
    secrets.redact_text(&mut text.to_owned());
    secrets.trim_cut(&mut text.to_owned());
}
