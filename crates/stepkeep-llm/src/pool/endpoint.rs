//! How much room one endpoint has, and whether it is well.

use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::time::Duration;

use tokio::time::Instant;

use super::EndpointSpec;
use crate::{Class, Completion, ModelError};

const MINUTE: Duration = Duration::from_secs(60);

/// After this many failures in a row, an endpoint is left alone but for a probe now and then.
const FAILURE_THRESHOLD: u32 = 3;
const FIRST_COOLDOWN: Duration = Duration::from_secs(2);

/// No pause is taken as longer than this, whatever a server says.
const MAX_PAUSE: Duration = Duration::from_secs(86_400);

pub(super) struct Endpoint {
    max_concurrency: Option<u64>,
    requests_per_minute: Option<u64>,
    tokens_per_minute: Option<u64>,
    in_flight: u64,
    /// Counts all calls, and so numbers them.
    tickets: u64,
    /// The last minute's calls, each with its time and its tokens.
    recent: VecDeque<(Instant, u64)>,
    failures: u32,
    /// How long it is resting for, and until when.
    rest: Option<(Duration, Instant)>,
    paused_until: Option<Instant>,
}

impl Endpoint {
    pub(super) fn new(spec: &EndpointSpec) -> Self {
        Self {
            max_concurrency: spec.max_concurrency.map(NonZeroU64::get),
            requests_per_minute: spec.requests_per_minute.map(NonZeroU64::get),
            tokens_per_minute: spec.tokens_per_minute.map(NonZeroU64::get),
            in_flight: 0,
            tickets: 0,
            recent: VecDeque::new(),
            failures: 0,
            rest: None,
            paused_until: None,
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.max_concurrency.is_some_and(|most| self.in_flight >= most)
    }

    /// For choosing between endpoints: its share in use with one more call, and how much it has had.
    pub(super) fn load(&self) -> (u64, u64) {
        ((self.in_flight + 1) * 1_000_000 / self.max_concurrency.unwrap_or(256), self.tickets)
    }

    pub(super) fn paused_until(&self, now: Instant) -> Option<Instant> {
        self.paused_until.filter(|until| *until > now)
    }

    pub(super) fn resting_until(&self, now: Instant) -> Option<Instant> {
        self.rest.map(|(_, until)| until).filter(|until| *until > now)
    }

    /// When its rate limits will let a call of this size through, if not now. One that is larger
    /// than a whole minute's tokens goes alone.
    pub(super) fn limited_until(&self, tokens: u64, now: Instant) -> Option<Instant> {
        let (mut requests, mut sum) = (1, tokens);
        let mut newest_first = self.recent.iter().rev().take_while(|(time, _)| *time + MINUTE > now);
        let too_many = newest_first.find(|(_, tokens)| {
            (requests, sum) = (requests + 1, sum.saturating_add(*tokens));
            self.requests_per_minute.is_some_and(|most| requests > most)
                || self.tokens_per_minute.is_some_and(|most| sum > most)
        });
        too_many.map(|(time, _)| *time + MINUTE)
    }

    /// Returns the call's ticket.
    pub(super) fn admit(&mut self, tokens: u64, now: Instant) -> u64 {
        (self.in_flight, self.tickets) = (self.in_flight + 1, self.tickets + 1);
        while self.recent.front().is_some_and(|(time, _)| *time + MINUTE <= now) {
            self.recent.pop_front();
        }
        if self.requests_per_minute.or(self.tokens_per_minute).is_some() {
            self.recent.push_back((now, tokens));
        }
        // This call is the probe, and the others stay away for a longer rest unless it succeeds.
        if let Some((rest, _)) = self.rest.filter(|(_, until)| *until <= now) {
            let rest = (rest * 2).min(MINUTE);
            self.rest = Some((rest, now + rest));
        }
        self.tickets
    }

    pub(super) fn release(&mut self) {
        self.in_flight -= 1;
    }

    pub(super) fn learn(&mut self, ticket: u64, result: &Result<Completion, ModelError>, now: Instant) {
        match result {
            Err(ModelError { retry_after: Some(pause), class: Class::RateLimit | Class::Transient, .. }) => {
                self.paused_until = self.paused_until.max(Some(now + MAX_PAUSE.min(*pause)));
            }
            Err(error) if error.is_the_endpoints() => {
                self.failures = self.failures.saturating_add(1);
                self.rest =
                    self.rest.or((self.failures >= FAILURE_THRESHOLD).then(|| (FIRST_COOLDOWN, now + FIRST_COOLDOWN)));
            }
            _ => (self.failures, self.rest) = (0, None),
        }
        let used = result.as_ref().ok().and_then(|completion| completion.usage);
        let counted =
            usize::try_from(self.tickets - ticket).ok().and_then(|back| self.recent.iter_mut().nth_back(back));
        if let (Some(used), Some((_, tokens))) = (used, counted) {
            *tokens = used.input_tokens.saturating_add(used.output_tokens);
        }
    }
}
