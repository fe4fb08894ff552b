//! What tokens cost.

use std::sync::Arc;

use genai_prices::{Calculator, PriceRequest, UsageKey};
use serde::Deserialize;
use stepkeep_core::{Usage, to_nano_usd};

use crate::ModelName;

/// In US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: Dollars,
    output: Dollars,
    /// Without these, tokens read from or written to a cache cost the same as other input.
    cached: Option<Dollars>,
    cache_write: Option<Dollars>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
struct Dollars(#[serde(deserialize_with = "crate::number::price")] f64);

impl Price {
    pub const FREE: Self = Self { input: Dollars(0.0), output: Dollars(0.0), cached: None, cache_write: None };

    pub fn nano_usd(&self, usage: &Usage) -> u64 {
        let fresh = usage.input_tokens.saturating_sub(usage.cached_tokens).saturating_sub(usage.cache_write_tokens);
        let parts = [
            (fresh, self.input),
            (usage.cached_tokens, self.cached.unwrap_or(self.input)),
            (usage.cache_write_tokens, self.cache_write.unwrap_or(self.input)),
            (usage.output_tokens, self.output),
        ];
        parts.iter().map(|(tokens, price)| *tokens as f64 * price.0 * 1e3).sum::<f64>().round() as u64
    }
}

/// The list in the `genai-prices` crate, or a newer one of the same form.
#[derive(Clone, Default)]
pub struct PriceList(Option<Arc<Calculator>>);

/// Models that the crate's list lacks, at their makers' own prices for input, output, a read of the cache and a write.
#[rustfmt::skip]
const NEWER: &[(&str, [f64; 4])] = &[
    ("claude-fable-5-2",  [8.0, 40.0, 0.2, 10.0]),
    ("claude-mythos-5-2", [8.0, 40.0, 0.2, 10.0]),
    ("claude-opus-5-6",   [4.0, 20.0, 0.2, 5.0]),
    ("claude-sonnet-5-6", [2.0, 10.0, 0.1, 2.5]),
    ("gpt-6.2-astra",     [8.0, 40.0, 0.4, 10.0]),
    ("gpt-6.2-sol",       [2.0, 10.0, 0.1, 2.5]),
    ("gpt-6.3-astra",     [8.0, 40.0, 0.4, 10.0]),
    ("gemini-4-carbon",   [4.0, 20.0, 0.2, 4.0]),
    ("gemini-4-hydrogen", [1.5, 7.5, 0.075, 1.5]),
    ("gemini-4-neon",     [3.0, 15.0, 0.15, 3.0]),
    ("mistral-5-flash",   [0.21, 0.6, 0.025, 0.21]),
    ("mistral-5-nano",    [0.105, 0.3, 0.0125, 0.105]),
];

/// With more input than this, a GPT charges twice as much for it, and half as much again for its output.
const LONG_CONTEXT: u64 = 272_000;

impl PriceList {
    /// The error says what is wrong with it.
    pub fn from_json(text: &str) -> Result<Self, String> {
        Ok(Self(Some(Arc::new(Calculator::from_json(text).map_err(|error| error.to_string())?))))
    }

    pub(crate) fn cost(&self, model: &ModelName, usage: &Usage) -> Option<u64> {
        let provider = provider_in_list(model)?;
        let counts = [
            (UsageKey::INPUT_TOKENS, usage.input_tokens),
            (UsageKey::OUTPUT_TOKENS, usage.output_tokens),
            (UsageKey::CACHE_READ_TOKENS, usage.cached_tokens),
            (UsageKey::CACHE_WRITE_TOKENS, usage.cache_write_tokens),
        ];
        let counts = genai_prices::Usage::from(counts.map(|(key, count)| (key, count as f64)));
        let request = PriceRequest::new(&model.name, &counts).with_provider_id(provider);
        let listed = |list: &Calculator| Some(to_nano_usd(list.calculate(&request).ok()?.total_price));
        self.0
            .as_deref()
            .and_then(listed)
            .or_else(|| cost_of_newer(model, usage))
            .or_else(|| listed(Calculator::bundled()))
    }
}

fn cost_of_newer(model: &ModelName, usage: &Usage) -> Option<u64> {
    // Bedrock puts the maker's name first, and charges more for a model that is tied to a region.
    let name = match model.name.strip_prefix("global.") {
        Some(name) => name.split_once('.')?.1,
        None if model.provider == "bedrock" => return None,
        None => &model.name,
    };
    let is_named =
        |known: &str| name.strip_prefix(known).is_some_and(|date| date.chars().all(|c| "-@0123456789".contains(c)));
    let (_, [input, output, cached, written]) = NEWER.iter().find(|(known, _)| is_named(known))?;
    let is_long = name.starts_with("gpt") && usage.input_tokens > LONG_CONTEXT;
    let (for_input, for_output) = if is_long { (2.0, 1.5) } else { (1.0, 1.0) };
    let price = Price {
        input: Dollars(input * for_input),
        output: Dollars(output * for_output),
        cached: Some(Dollars(cached * for_input)),
        cache_write: Some(Dollars(written * for_input)),
    };
    Some(price.nano_usd(usage))
}

fn provider_in_list(model: &ModelName) -> Option<&str> {
    let name = model.name.as_str();
    // Under `openai`, any other name is an open model on somebody's own server.
    let is_openai_model =
        (name.contains("gpt") && !name.contains("gpt-oss")) || matches!(name.as_bytes(), [b'o', b'0'..=b'9', ..]);
    match model.provider.as_str() {
        "openai" | "openai-chat" | "openai-responses" if is_openai_model => Some("openai"),
        "bedrock" => Some("aws"),
        "vertex" => Some("google"),
        "xai" => Some("x-ai"),
        vendor @ ("anthropic" | "azure" | "deepseek" | "google" | "groq" | "mistral" | "openrouter") => Some(vendor),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listed_model_has_a_cost_and_any_other_has_none() {
        let cost = |model: &str, cached_tokens| {
            PriceList::default()
                .cost(&model.parse().unwrap(), &Usage { input_tokens: 1_000_000, cached_tokens, ..Usage::default() })
        };
        assert_eq!(cost("openai:gpt-4o-mini", 0), Some(150_000_000));
        assert_eq!(cost("openai:gpt-4o-mini", 1_000_000), Some(75_000_000));
        assert_eq!(cost("anthropic:claude-haiku-4-5", 0), Some(1_000_000_000));
        assert_eq!(cost("anthropic:claude-sonnet-5-6-20261201", 0), Some(2_000_000_000));
        assert_eq!(cost("bedrock:global.anthropic.claude-opus-5-6", 1_000_000), Some(200_000_000));
        assert_eq!(cost("azure:gpt-6.2-sol", 0), Some(4_000_000_000));
        assert_eq!(cost("vertex:claude-sonnet-5-6", 0), Some(2_000_000_000));
        for unpriced in [
            "openai:gpt-6.2-sol-pro",
            "openai:qwen3-8b",
            "openai:gpt-oss-20b",
            "ollama:gpt-4o-mini",
            "anthropic:nonesuch",
        ] {
            assert_eq!(cost(unpriced, 0), None, "{unpriced}");
        }
    }
}
