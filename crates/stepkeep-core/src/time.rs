//! Points in time and durations, as the journal and users write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch. RFC 3339 in JSON.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
#[schemars(inline, description = "RFC 3339", extend("format" = "date-time"))]
#[serde(into = "String", try_from = "String")]
pub struct Timestamp(i64);

impl Timestamp {
    /// The year 9000: far enough for any deadline, and still printable.
    const LATEST: i64 = 221_845_392_000_000;

    pub fn from_millis(millis: i64) -> Self {
        Self(millis.clamp(0, Self::LATEST))
    }

    pub fn millis(self) -> i64 {
        self.0
    }

    /// The start of a day, counted from 1970 in UTC.
    pub fn of_day(day: i64) -> Self {
        Self::from_millis(day.saturating_mul(DAY_MILLIS))
    }

    pub fn day(self) -> i64 {
        self.0 / DAY_MILLIS
    }

    /// A time, or a date as its start in UTC.
    pub fn parse_time_or_date(text: &str) -> Result<Self, BadTime> {
        text.parse().or_else(|error| format!("{}T00:00:00Z", text.trim()).parse().or(Err(error)))
    }

    pub fn plus(self, duration: Duration) -> Self {
        Self::from_millis(self.0.saturating_add(millis(duration)))
    }

    pub fn minus(self, duration: Duration) -> Self {
        Self::from_millis(self.0.saturating_sub(millis(duration)))
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis((self.0 - earlier.0).max(0).unsigned_abs())
    }
}

const DAY_MILLIS: i64 = 86_400_000;

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", jiff::Timestamp::from_millisecond(self.0).map_err(|_| fmt::Error)?)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a time; write it with its offset, as in 2030-01-31T09:00:00Z")]
pub struct BadTime(String);

impl FromStr for Timestamp {
    type Err = BadTime;

    fn from_str(text: &str) -> Result<Self, BadTime> {
        let time: jiff::Timestamp = text.trim().parse().map_err(|_| BadTime(text.into()))?;
        Ok(Self::from_millis(time.as_millisecond()))
    }
}

impl TryFrom<String> for Timestamp {
    type Error = BadTime;

    fn try_from(text: String) -> Result<Self, BadTime> {
        text.parse()
    }
}

impl From<Timestamp> for String {
    fn from(time: Timestamp) -> Self {
        time.to_string()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a duration; write 500ms, 30s, 5m, 2h, 3d or a number of seconds")]
pub struct BadDuration(String);

/// Reads `90`, `1.5s` or `1h 30m`. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<Duration, BadDuration> {
    let bad = || BadDuration(text.into());
    let text = text.trim();
    if let Ok(seconds) = text.parse::<f64>() {
        return Duration::try_from_secs_f64(seconds).map_err(|_| bad());
    }
    let span: jiff::Span = text.parse().map_err(|_| bad())?;
    let signed = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).map_err(|_| bad())?;
    Duration::try_from(signed).map_err(|_| bad())
}

/// A short form for people, to two units at most.
pub fn format_duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let two = |big: u64, unit: &str, small: u64, small_unit: &str| match small {
        0 => format!("{big}{unit}"),
        _ => format!("{big}{unit} {small}{small_unit}"),
    };
    match seconds {
        0 => format!("{}ms", duration.subsec_millis()),
        1..60 if duration.subsec_millis() < 100 => format!("{seconds}s"),
        1..60 => format!("{seconds}.{}s", duration.subsec_millis() / 100),
        60..3600 => two(seconds / 60, "m", seconds % 60, "s"),
        3600..86_400 => two(seconds / 3600, "h", seconds % 3600 / 60, "m"),
        _ => two(seconds / 86_400, "d", seconds % 86_400 / 3600, "h"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_in_every_documented_form() {
        let forms = [("500ms", 500), ("30s", 30_000), ("1.5", 1500), ("3d", 259_200_000), ("1h 30m", 5_400_000)];
        for (text, millis) in forms {
            assert_eq!(parse_duration(text).unwrap(), Duration::from_millis(millis), "{text}");
        }
        for text in ["", "soon", "-1", "-5s", "1e400", "NaN", "2 months"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_deadline_past_the_calendar_still_round_trips() {
        let far = Timestamp::from_millis(1).plus(Duration::MAX);
        assert_eq!(far.to_string().parse::<Timestamp>().unwrap(), far);
    }
}
