//! How much room one endpoint has, and whether it is healthy.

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
    /// After repeated failures: how long it is left alone for, and until when.
    cooldown: Option<(Duration, Instant)>,
    /// Set by a server's `Retry-After`.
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
            cooldown: None,
            paused_until: None,
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.max_concurrency.is_some_and(|most| self.in_flight >= most)
    }

    /// For choosing between endpoints: its share in use with one more call, and how many calls it has had.
    pub(super) fn load(&self) -> (u64, u64) {
        ((self.in_flight + 1) * 1_000_000 / self.max_concurrency.unwrap_or(256), self.tickets)
    }

    pub(super) fn paused_until(&self, now: Instant) -> Option<Instant> {
        self.paused_until.filter(|until| *until > now)
    }

    pub(super) fn cooling_until(&self, now: Instant) -> Option<Instant> {
        self.cooldown.map(|(_, until)| until).filter(|until| *until > now)
    }

    /// When its rate limits will let a call of this size through, if not now. One that is larger
    /// than a whole minute's tokens goes alone.
    pub(super) fn limited_until(&self, tokens: u64, now: Instant) -> Option<Instant> {
        let (mut requests, mut sum) = (1, tokens);
        for (time, tokens) in self.recent.iter().rev().take_while(|(time, _)| *time + MINUTE > now) {
            requests += 1;
            sum = sum.saturating_add(*tokens);
            if self.requests_per_minute.is_some_and(|most| requests > most)
                || self.tokens_per_minute.is_some_and(|most| sum > most)
            {
                return Some(*time + MINUTE);
            }
        }
        None
    }

    /// Returns the call's ticket.
    pub(super) fn admit(&mut self, tokens: u64, now: Instant) -> u64 {
        self.in_flight += 1;
        self.tickets += 1;
        while self.recent.front().is_some_and(|(time, _)| *time + MINUTE <= now) {
            self.recent.pop_front();
        }
        if self.requests_per_minute.is_some() || self.tokens_per_minute.is_some() {
            self.recent.push_back((now, tokens));
        }
        // This call is the probe, and the others stay away for a longer cooldown unless it succeeds.
        if let Some((cooldown, _)) = self.cooldown.filter(|(_, until)| *until <= now) {
            let cooldown = (cooldown * 2).min(MINUTE);
            self.cooldown = Some((cooldown, now + cooldown));
        }
        self.tickets
    }

    pub(super) fn release(&mut self) {
        self.in_flight -= 1;
    }

    pub(super) fn record_result(&mut self, ticket: u64, result: &Result<Completion, ModelError>, now: Instant) {
        match result {
            Err(ModelError { retry_after: Some(pause), class: Class::RateLimit | Class::Transient, .. }) => {
                self.paused_until = self.paused_until.max(Some(now + MAX_PAUSE.min(*pause)));
            }
            Err(error) if error.is_endpoint_fault() => {
                self.failures = self.failures.saturating_add(1);
                if self.cooldown.is_none() && self.failures >= FAILURE_THRESHOLD {
                    self.cooldown = Some((FIRST_COOLDOWN, now + FIRST_COOLDOWN));
                }
            }
            _ => (self.failures, self.cooldown) = (0, None),
        }
        // The call was counted by an estimate of its tokens. What it really used replaces that.
        let used = result.as_ref().ok().and_then(|completion| completion.usage);
        let counted =
            usize::try_from(self.tickets - ticket).ok().and_then(|back| self.recent.iter_mut().nth_back(back));
        if let (Some(used), Some((_, tokens))) = (used, counted) {
            *tokens = used.input_tokens.saturating_add(used.output_tokens);
        }
    }
}
