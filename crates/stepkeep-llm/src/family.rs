//! What each family of models takes. A model that is not here is asked as its format allows, and a
//! [`Profile`](crate::profile::Profile) learns the rest from its refusals.

use self::Quirk::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quirk {
    /// Refuses `temperature`, `top_p` and the penalties, unless it is told not to reason.
    NoSampling,
    /// Refuses `top_p` beside `temperature`.
    TemperatureOrTopP,
    NoPenalties,
    /// Wants a number of tokens to think with, and not a level.
    ThinkingBudget,
    /// Thinks unasked, and that counts towards its limit of tokens.
    AlwaysThinks,
    /// Can write no more than 4,096 tokens.
    ShortAnswers,
    /// In Chat Completions, refuses `max_tokens`, and may refuse tools.
    PrefersResponses,
    /// Wants `reasoning_content` on every reply that has calls.
    NeedsReasoningBack,
}

type Version = (u32, u32);

/// A word of the model's name, the first version that the row is for, and its quirks. The first row that fits counts.
#[rustfmt::skip]
const FAMILIES: &[(&str, Version, &[Quirk])] = &[
    ("claude",   (5, 0), &[NoSampling, AlwaysThinks]),
    ("claude",   (4, 7), &[NoSampling]),
    ("claude",   (4, 6), &[TemperatureOrTopP]),
    ("claude",   (4, 1), &[TemperatureOrTopP, ThinkingBudget]),
    ("claude",   (3, 5), &[ThinkingBudget]),
    ("claude",   (3, 0), &[ShortAnswers]),
    ("oss",      (0, 0), &[]),
    ("gpt",      (35, 0), &[]), // Azure's name for 3.5
    ("gpt",      (5, 6), &[NoSampling, PrefersResponses]),
    ("gpt",      (5, 1), &[PrefersResponses]),
    ("gpt",      (5, 0), &[NoSampling, PrefersResponses]),
    ("o1",       (0, 0), &[NoSampling, PrefersResponses]),
    ("o3",       (0, 0), &[NoSampling, PrefersResponses]),
    ("o4",       (0, 0), &[NoSampling, PrefersResponses]),
    ("gemini",   (3, 0), &[NoPenalties]),
    ("gemini",   (2, 5), &[NoPenalties, ThinkingBudget]),
    ("deepseek", (4, 0), &[NeedsReasoningBack]),
];

/// The name may have a cloud's prefixes and a date, as `eu.anthropic.claude-sonnet-4-20250514-v1:0` has.
pub(crate) fn quirks_of(model: &str) -> &'static [Quirk] {
    let name = model.to_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let fits = |family: &str, since: Version| {
        words.iter().position(|word| *word == family).is_some_and(|at| version(&words[at + 1..]) >= since)
    };
    FAMILIES.iter().find(|(family, since, _)| fits(family, *since)).map_or(&[], |(_, _, quirks)| quirks)
}

/// Reads the version from the words after the family's name. One other word may come first, as in `sonnet-4-5`.
fn version(words: &[&str]) -> Version {
    let number = |at: usize| words.get(at).filter(|word| word.len() <= 2)?.trim_start_matches('v').parse().ok();
    let starts_with_digit = words.first().is_some_and(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    let first = if starts_with_digit || number(0).is_some() { 0 } else { 1 };
    match number(first) {
        Some(major) => (major, number(first + 1).unwrap_or(0)),
        None => (0, 0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_is_known_by_any_of_its_names() {
        for (model, quirks) in [
            ("claude-sonnet-5-6", &[NoSampling, AlwaysThinks][..]),
            ("global.anthropic.claude-opus-6", &[NoSampling, AlwaysThinks]),
            ("anthropic/claude-haiku-4.5", &[TemperatureOrTopP, ThinkingBudget]),
            ("claude-sonnet-4-20250514", &[ThinkingBudget]),
            ("claude-3-haiku@20240307", &[ShortAnswers]),
            ("gpt-6-astra", &[NoSampling, PrefersResponses]),
            ("GPT-5.4-mini", &[PrefersResponses]),
            ("o4-mini", &[NoSampling, PrefersResponses]),
            ("models/gemini-2.5-flash", &[NoPenalties, ThinkingBudget]),
            ("deepseek-v4-pro", &[NeedsReasoningBack]),
            ("gpt-4o-05-13", &[]),
            ("gpt-35-turbo", &[]),
            ("gpt-oss-20", &[]),
            ("qwen3", &[]),
        ] {
            assert_eq!(quirks_of(model), quirks, "{model}");
        }
    }
}
