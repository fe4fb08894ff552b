//! What tokens cost.

use genai_prices::{PriceRequest, UsageKey};
use serde::Deserialize;
use stepkeep_core::Usage;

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

/// From the price list of the `genai-prices` crate.
pub(crate) fn listed(model: &ModelName, usage: &Usage) -> Option<u64> {
    let name = model.name.as_str();
    // Under `openai`, any other name is an open model on somebody's own server.
    let is_openais =
        (name.contains("gpt") && !name.contains("gpt-oss")) || matches!(name.as_bytes(), [b'o', b'0'..=b'9', ..]);
    let provider = match model.provider.as_str() {
        "openai" | "openai-chat" | "openai-responses" if is_openais => "openai",
        "xai" => "x-ai",
        vendor @ ("anthropic" | "azure" | "deepseek" | "google" | "groq" | "mistral" | "openrouter") => vendor,
        _ => return None,
    };
    let counts = [
        (UsageKey::INPUT_TOKENS, usage.input_tokens),
        (UsageKey::OUTPUT_TOKENS, usage.output_tokens),
        (UsageKey::CACHE_READ_TOKENS, usage.cached_tokens),
        (UsageKey::CACHE_WRITE_TOKENS, usage.cache_write_tokens),
    ];
    let counts = genai_prices::Usage::from(counts.map(|(key, count)| (key, count as f64)));
    let price = genai_prices::calculate(&PriceRequest::new(name, &counts).with_provider_id(provider)).ok()?;
    Some((price.total_price * 1e9).round() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listed_model_has_a_cost_and_any_other_has_none() {
        let cost = |model: &str, cached_tokens| {
            listed(&model.parse().unwrap(), &Usage { input_tokens: 1_000_000, cached_tokens, ..Usage::default() })
        };
        assert_eq!(cost("openai:gpt-4o-mini", 0), Some(150_000_000));
        assert_eq!(cost("openai:gpt-4o-mini", 1_000_000), Some(75_000_000));
        assert_eq!(cost("anthropic:claude-haiku-4-5", 0), Some(1_000_000_000));
        for unpriced in ["openai:qwen3-8b", "openai:gpt-oss-20b", "ollama:gpt-4o-mini", "anthropic:nonesuch"] {
            assert_eq!(cost(unpriced, 0), None, "{unpriced}");
        }
    }
}
