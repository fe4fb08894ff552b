//! What tokens cost.

use serde::Deserialize;
use stepkeep_core::Usage;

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
#[serde(try_from = "f64")]
struct Dollars(f64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        if dollars.is_finite() && dollars >= 0.0 {
            Ok(Self(dollars))
        } else {
            Err("a price cannot be negative or infinite")
        }
    }
}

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
