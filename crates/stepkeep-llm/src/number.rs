//! Numbers in settings, which may stand in quotes.

use std::num::NonZeroU64;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use stepkeep_core::json;

fn read<'de, D: Deserializer<'de>, T: std::str::FromStr>(
    number: D,
    what: &str,
    fits: fn(&T) -> bool,
) -> Result<T, D::Error> {
    let text = json::to_text(&Value::deserialize(number)?);
    text.trim().parse().ok().filter(fits).ok_or_else(|| D::Error::custom(format!("expected {what}")))
}

pub(crate) fn limit<'de, D: Deserializer<'de>>(number: D) -> Result<Option<NonZeroU64>, D::Error> {
    read(number, "a whole number of 1 or more", |_| true).map(Some)
}

pub(crate) fn price<'de, D: Deserializer<'de>>(number: D) -> Result<f64, D::Error> {
    read(number, "a price of 0 or more", |dollars: &f64| dollars.is_finite() && *dollars >= 0.0)
}
