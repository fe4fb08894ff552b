//! Any text, as what gpt-oss wrote: every split parses the same, and no control token gets from it into the next
//! prompt. Text that is JSON is also rendered as the schema of a tool.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use serde_json::{Value, json};
use stepkeep_fuzz::{decode, echo, lengths, mutate, request};
use stepkeep_llm::{Completion, ModelError, Wire};

fn parse(pieces: &[&str], finish: &str) -> (Result<Completion, ModelError>, String) {
    let choices = pieces.iter().map(|text| format!(r#""text":{}"#, json!(text)));
    let choices = choices.chain([format!(r#""finish_reason":"{finish}""#)]);
    let stream: String = choices.map(|choice| format!("data: {{\"choices\":[{{{choice}}}]}}\n\n")).collect();
    decode(Wire::Harmony, [stream.as_bytes()])
}

fn prompt(body: &Value) -> &str {
    body["prompt"].as_str().unwrap()
}

fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    if let Ok(schema) = stepkeep_core::json::parse(&text) {
        let body = Wire::Harmony.encode(&request(schema), &"some:model".parse().unwrap());
        // Two messages of three tokens each, and the start of the answer.
        assert_eq!(prompt(&body).matches("<|").count(), 7);
        return;
    }

    let (mut length, mut rest, mut pieces) = (lengths(data), &*text, Vec::new());
    while !rest.is_empty() {
        let (piece, more) = rest.split_at(rest.ceil_char_boundary(length()));
        pieces.push(piece);
        rest = more;
    }
    let finish = if data.len().is_multiple_of(4) { "length" } else { "stop" };
    let whole = parse(&[&text], finish);
    assert_eq!(parse(&pieces, finish), whole);

    let Ok(Completion { reply, .. }) = whole.0 else { return };
    let body = echo(Wire::Harmony, &reply);
    let thoughts = match &reply.native {
        Some(native) if !reply.calls.is_empty() => native.items.as_array().unwrap().len(),
        _ => 0,
    };
    let said = usize::from(reply.calls.is_empty() || !reply.text.is_empty());
    assert_eq!(prompt(&body).matches("<|").count(), 4 + 4 * (thoughts + said) + 9 * reply.calls.len());

    // A blank reply is sent with a placeholder for its text.
    if reply.calls.is_empty() && reply.text.trim().is_empty() {
        return;
    }
    // What is rendered reads back the same, as far as the result of the first call.
    let again = parse(&[prompt(&body).split_once("<|end|>").unwrap().1], "stop").0.unwrap().reply;
    assert_eq!(again.text, reply.text.replace("<|", "< |"));
    assert_eq!(again.calls.first().map(|call| call.echoed()), reply.calls.first().map(|call| call.echoed()));
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| { mutate(data, size, max_size, seed) });
