//! What calls use, and what budgets count.
//!
//! Journals hold the types here that are serialized: add to them, and change nothing.

use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// What a model reported for one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Those of the input that were read from the provider's cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cached_tokens: u64,
    /// Those of the input that were written to it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_write_tokens: u64,
    /// Those of the output that were spent on reasoning.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub reasoning_tokens: u64,
    /// In billionths of a dollar. An unpriced model has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost_nano_usd: Option<u64>,
}

/// Costs are counted in billionths of a dollar, so that their sums are exact.
pub fn to_nano_usd(dollars: f64) -> u64 {
    (dollars * 1e9).round() as u64
}

pub fn to_usd(nano_usd: u64) -> f64 {
    nano_usd as f64 / 1e9
}

impl Usage {
    pub fn cost_usd(&self) -> Option<f64> {
        self.cost_nano_usd.map(to_usd)
    }
}

impl Add for Usage {
    type Output = Self;

    /// One unknown cost makes the total unknown.
    fn add(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cached_tokens: self.cached_tokens.saturating_add(other.cached_tokens),
            cache_write_tokens: self.cache_write_tokens.saturating_add(other.cache_write_tokens),
            reasoning_tokens: self.reasoning_tokens.saturating_add(other.reasoning_tokens),
            cost_nano_usd: self.cost_nano_usd.zip(other.cost_nano_usd).map(|(a, b)| a.saturating_add(b)),
        }
    }
}

/// The quantities of a budget that are only estimated until a call answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spend {
    #[serde(skip_serializing_if = "is_zero")]
    pub tokens: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub nano_usd: u64,
}

impl Spend {
    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn release(&mut self, reserved: Self) {
        self.tokens = self.tokens.saturating_sub(reserved.tokens);
        self.nano_usd = self.nano_usd.saturating_sub(reserved.nano_usd);
    }
}

impl From<Usage> for Spend {
    fn from(usage: Usage) -> Self {
        let tokens = usage.input_tokens.saturating_add(usage.output_tokens);
        Self { tokens, nano_usd: usage.cost_nano_usd.unwrap_or(0) }
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        self.tokens = self.tokens.saturating_add(other.tokens);
        self.nano_usd = self.nano_usd.saturating_add(other.nano_usd);
    }
}
