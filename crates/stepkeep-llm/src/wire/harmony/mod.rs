//! Harmony, the prompt format of gpt-oss, over a raw completions endpoint.

mod parse;
mod render;
mod types;

use serde_json::{Value, json};

pub(super) use self::parse::Parser;
use super::history::History;
use crate::Request;

const START: &str = "<|start|>";
const CHANNEL: &str = "<|channel|>";
const CONSTRAIN: &str = "<|constrain|>";
const MESSAGE: &str = "<|message|>";
const END: &str = "<|end|>";
const CALL: &str = "<|call|>";
const RETURN: &str = "<|return|>";
const TOKENS: [&str; 7] = [START, CHANNEL, CONSTRAIN, MESSAGE, END, CALL, RETURN];

/// Left to itself, a completions endpoint may stop after 16.
const DEFAULT_MAX_TOKENS: u64 = 8192;

pub(super) fn encode(request: &Request, history: &History<'_>, model: &str) -> Value {
    let sampling = &request.sampling;
    json!({
        "model": model,
        "prompt": render::prompt(request, history),
        "stream": true,
        "stream_options": {"include_usage": true},
        "max_tokens": sampling.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "frequency_penalty": sampling.frequency_penalty,
        "presence_penalty": sampling.presence_penalty,
        // The control tokens must come back. vLLM reads the first of these, and llama.cpp the second.
        "skip_special_tokens": false,
        "preserved_tokens": TOKENS,
    })
}
