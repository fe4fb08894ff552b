//! How much of a tool's limits is in use. It is one item for each tool's name, so all processes share it.
//!
//! Stores hold the types here that are serialized: add to them, and change nothing.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stepkeep_core::{Timestamp, json, parse_duration};

/// If a call is this late for its reservation, the queue counts as abandoned, and new calls no longer go behind it.
const MAX_LATENESS: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub struct CallLimits {
    pub rate: Option<Rate>,
    pub concurrency: Option<NonZeroU32>,
    /// The longest that one try can take.
    pub timeout: Duration,
}

/// At most so many calls in any span of this length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    calls: NonZeroU32,
    per: Duration,
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a rate; write at least one call and a span of time, as in 5/s, 100/m, 1000/h or 3/10s")]
pub struct BadRate(String);

impl Rate {
    pub fn new(calls: u32, per: Duration) -> Option<Self> {
        if per < Duration::from_millis(1) {
            return None;
        }
        Some(Self { calls: calls.try_into().ok()?, per })
    }

    pub fn calls(self) -> u32 {
        self.calls.get()
    }

    pub fn per(self) -> Duration {
        self.per
    }

    /// A little longer than `per`, since a receiver counts a call when it arrives, and some calls take longer to arrive.
    fn span(self) -> Duration {
        self.per.saturating_add((self.per / 50).min(Duration::from_secs(1)))
    }

    /// The time between two calls that are evenly spread.
    fn interval(self) -> Duration {
        self.span() / self.calls.get()
    }
}

impl FromStr for Rate {
    type Err = BadRate;

    fn from_str(text: &str) -> Result<Self, BadRate> {
        let read = || {
            let (calls, per) = text.split_once('/')?;
            let per = per.trim();
            let one = if per.starts_with(char::is_alphabetic) { "1" } else { "" };
            Self::new(calls.trim().parse().ok()?, parse_duration(&format!("{one}{per}")).ok()?)
        };
        read().ok_or_else(|| BadRate(json::excerpt(text, 60)))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.calls, stepkeep_core::format_duration(self.per))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LimitState {
    pub(crate) slots: Vec<Slot>,
    /// By the length of their span, in milliseconds.
    windows: BTreeMap<u64, Window>,
}

/// One of the calls that `max_concurrency` allows at a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Slot {
    pub(crate) run: String,
    pub(crate) call: String,
    /// The lease and the try that hold it. With none, it is kept for a call that has been woken.
    pub(crate) holder: Option<(u64, u32)>,
    pub(crate) expires: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Window {
    /// How many calls were let through by each of these times, in milliseconds. Oldest first.
    sent: Vec<(i64, u32)>,
    /// The latest time that has been reserved for a call.
    #[serde(rename = "last_turn")]
    last_reservation: Timestamp,
    /// When the next call that has a reservation should come.
    expected: Timestamp,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    Admitted,
    NoSlot,
    /// This time is reserved for it, after all earlier reservations.
    Reserved(Timestamp),
    /// It keeps its reservation, and asks again at this time.
    NotBefore(Timestamp),
}

impl LimitState {
    /// `reservation` is the time that the call was given earlier, and has waited for.
    pub(crate) fn admit(
        &mut self,
        limits: CallLimits,
        slot: Slot,
        reservation: Option<Timestamp>,
        now: Timestamp,
    ) -> Admission {
        self.slots.retain(|other| other.expires > now && other.call != slot.call);
        if !self.has_free_slot(limits) {
            return Admission::NoSlot;
        }
        if let Some(rate) = limits.rate {
            let window = self.windows.entry(rate.per.as_millis().try_into().unwrap_or(u64::MAX)).or_default();
            match window.admit(rate, reservation, now) {
                Admission::Admitted => {}
                refused => return refused,
            }
        }
        if limits.concurrency.is_some() {
            self.slots.push(slot);
        }
        Admission::Admitted
    }

    pub(crate) fn has_free_slot(&self, limits: CallLimits) -> bool {
        limits.concurrency.is_none_or(|limit| self.slots.len() < limit.get() as usize)
    }
}

impl Window {
    /// A reservation only says when to ask again. The count enforces the limit, so calls that all come late make no
    /// burst.
    fn admit(&mut self, rate: Rate, reservation: Option<Timestamp>, now: Timestamp) -> Admission {
        self.sent.retain(|(time, _)| Timestamp::from_millis(*time).plus(rate.span()) > now);
        let free_at = self.free_at(rate).unwrap_or(now);
        // The calls with reservations may all have been cancelled.
        let has_queue = self.last_reservation > now && now <= self.expected.plus(rate.interval()).plus(MAX_LATENESS);
        if free_at == now && (reservation.is_some() || !has_queue) {
            self.count(rate, now);
            return Admission::Admitted;
        }
        if reservation.is_some_and(|reservation| now.since(reservation) <= rate.span()) {
            self.expected = self.expected.max(free_at);
            return Admission::NotBefore(free_at);
        }
        if has_queue {
            self.last_reservation = self.last_reservation.plus(rate.interval()).max(free_at);
        } else {
            (self.last_reservation, self.expected) = (free_at, free_at);
        }
        Admission::Reserved(self.last_reservation)
    }

    /// `None` if there is room now.
    fn free_at(&self, rate: Rate) -> Option<Timestamp> {
        let mut newer = 0u32;
        let (time, _) = self.sent.iter().rfind(|(_, count)| {
            newer = newer.saturating_add(*count);
            newer >= rate.calls.get()
        })?;
        Some(Timestamp::from_millis(*time).plus(rate.span()))
    }

    /// Times are rounded up to a hundredth of the span, which keeps the item small at any rate.
    fn count(&mut self, rate: Rate, now: Timestamp) {
        let grain = i64::try_from(rate.per.as_millis() / 100).unwrap_or(i64::MAX).clamp(1, 60_000);
        let time = (now.millis() / grain + 1) * grain;
        match self.sent.last_mut() {
            Some((last, count)) if *last >= time => *count += 1,
            _ => self.sent.push((time, 1)),
        }
        self.expected = now.plus(rate.interval());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: i64) -> Timestamp {
        Timestamp::from_millis(millis)
    }

    /// When each call is let through. Each comes back `lateness` after it was told to.
    fn sends(rate: &str, arrivals: impl Iterator<Item = i64>, mut lateness: impl FnMut() -> i64) -> Vec<i64> {
        let (rate, mut window, mut sent) = (rate.parse().unwrap(), Window::default(), Vec::new());
        let mut calls: BTreeMap<_, _> = arrivals.zip(0..).map(|arrival| (arrival, None)).collect();
        while let Some(((now, number), reservation)) = calls.pop_first() {
            match window.admit(rate, reservation, at(now)) {
                Admission::Reserved(reservation) => {
                    calls.insert((reservation.millis() + lateness(), number), Some(reservation))
                }
                Admission::NotBefore(time) => calls.insert((time.millis() + lateness(), number), reservation),
                _ => {
                    sent.push(now);
                    None
                }
            };
        }
        sent
    }

    #[test]
    fn no_span_has_more_calls_than_the_limit_however_late_they_come() {
        for seed in 0..50 {
            let mut chance = fastrand::Rng::with_seed(seed);
            let (calls, most_late) = (chance.usize(1..30), [1, 80, 5000][chance.usize(..3)]);
            let arrivals: Vec<_> = (0..200).map(|_| chance.i64(1..4000)).collect();
            let sent =
                sends(&format!("{calls}/s"), arrivals.into_iter(), || chance.i64(..most_late).rem_euclid(most_late));
            assert_eq!(sent.len(), 200);
            assert!(sent.windows(calls + 1).all(|span| span[calls] - span[0] > 1000), "seed {seed}");
        }
    }

    #[test]
    fn a_backlog_gets_nine_tenths_of_the_rate() {
        let sent = sends("20/s", std::iter::repeat_n(1, 1020), || 30);
        assert!(sent[1019] < 50_000 * 100 / 90, "{}", sent[1019]);
    }

    #[test]
    fn reservations_that_nobody_comes_for_hold_no_call_up() {
        let (rate, mut window) = ("1/s".parse().unwrap(), Window::default());
        for _ in 0..1000 {
            window.admit(rate, None, at(1));
        }
        assert_eq!(window.admit(rate, None, at(5000)), Admission::Admitted);
    }

    #[test]
    fn rates_are_read_in_every_documented_form() {
        for (text, calls, seconds) in [("5/s", 5, 1), ("100 / min", 100, 60), ("3/10s", 3, 10), ("9/day", 9, 86_400)] {
            assert_eq!(text.parse().ok(), Rate::new(calls, Duration::from_secs(seconds)), "{text}");
        }
        for text in ["", "5", "0/s", "-1/s", "1.5/s", "5/", "5/0s", "5/month", "fast"] {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
    }
}
