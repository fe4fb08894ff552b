//! What the targets share.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use serde_json::{Value, json};
use stepkeep_llm::{Completion, Message, ModelError, ModelReply, Request, ToolSpec, Wire};

/// Changes a whole line, or a value in a line of JSON. Changed bytes alone seldom get past the syntax.
pub fn mutate(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let chance = &mut Rng::with_seed(seed.into());
    let mut lines: Vec<_> = data[..size].split(|byte| *byte == b'\n').map(Vec::from).collect();
    let (at, other) = (chance.usize(..lines.len()), chance.usize(..lines.len()));
    match (chance.u8(..10), json_in(&lines[at])) {
        (0, _) => lines.insert(at, lines[other].clone()),
        (1, _) => lines.swap(at, other),
        (2, _) => drop(lines.remove(at)),
        (3..7, Some((start, mut value))) => {
            let odd = json!([null, true, 0, 1, 2, 3, -1, 0.5, u32::MAX, u64::MAX, "", "a", "é/", [], {}]);
            let mut donor = json_in(&lines[other]).filter(|_| chance.bool()).map_or(odd, |(_, value)| value);
            *part(&mut value, chance) = part(&mut donor, chance).take();
            lines[at].splice(start.., value.to_string().into_bytes());
        }
        _ => return libfuzzer_sys::fuzzer_mutate(data, size, max_size),
    }
    let joined = lines.join(&b'\n');
    let size = joined.len().min(max_size);
    data[..size].copy_from_slice(&joined[..size]);
    size
}

fn json_in(line: &[u8]) -> Option<(usize, Value)> {
    let start = line.iter().position(|byte| *byte == b'{')?;
    Some((start, serde_json::from_slice(&line[start..]).ok()?))
}

fn part<'a>(value: &'a mut Value, chance: &mut Rng) -> &'a mut Value {
    let len = value.as_array().map(Vec::len).or(value.as_object().map(|fields| fields.len())).unwrap_or(0);
    if len == 0 || chance.u8(..8) == 0 {
        return value;
    }
    match value {
        Value::Object(fields) => part(fields.values_mut().nth(chance.usize(..len)).unwrap(), chance),
        items => part(&mut items[chance.usize(..len)], chance),
    }
}

/// Lengths of pieces, which follow from the input so that a crash repeats.
pub fn lengths(data: &[u8]) -> impl FnMut() -> usize + use<> {
    let mut chance = Rng::with_seed(data.iter().map(|byte| u64::from(*byte)).sum());
    let longest = 1 << chance.u8(..7);
    move || chance.usize(..=longest)
}

pub fn request(parameters: Value) -> Request {
    let tool = ToolSpec { name: "f".into(), description: String::new(), parameters: Arc::new(parameters) };
    Request { tools: vec![tool], ..Request::default() }
}

/// Also returns the text that was streamed.
pub fn decode<'a>(wire: Wire, chunks: impl IntoIterator<Item = &'a [u8]>) -> (Result<Completion, ModelError>, String) {
    let streamed = Mutex::new(String::new());
    let decoded = wire.decode(&request(Value::Null), chunks, &|text| streamed.lock().unwrap().push_str(text));
    (decoded, streamed.into_inner().unwrap())
}

/// The request that sends a reply back to the model that wrote it.
pub fn echo(wire: Wire, reply: &ModelReply) -> Value {
    let reply = Message::Assistant(ModelReply { model: "some:model".into(), ..reply.clone() });
    wire.encode(&Request { messages: vec![Arc::new(reply)], ..Request::default() }, &"some:model".parse().unwrap())
}
