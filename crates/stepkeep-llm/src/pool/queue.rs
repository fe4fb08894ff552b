//! Who goes next, and where. It reads no clock and wakes nobody.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use super::endpoint::Endpoint;

/// A longer pause is waited out by the run, on a durable timer, and not in memory.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// How many conversations' endpoints are remembered. Forgetting one only costs a cache miss.
const MAX_CONVERSATIONS: usize = 10_000;

/// What a waiting call needs of an endpoint.
#[derive(Clone)]
pub(super) struct Demand {
    pub(super) conversation: String,
    pub(super) tokens: u64,
    pub(super) tried: Vec<usize>,
    pub(super) has_fallback: bool,
}

/// No endpoint will take the call. It may help to come back after this long.
pub(super) struct Unavailable(pub(super) Option<Duration>);

/// An endpoint, and the call's ticket there.
type Placement = Result<(usize, u64), Unavailable>;

pub(super) struct Queue<Waiter> {
    pub(super) endpoints: Vec<Endpoint>,
    /// The runs are served in rotation, so one with a thousand calls holds up no other.
    runs: VecDeque<(String, VecDeque<(Demand, Waiter)>)>,
    /// The endpoint that each conversation last used, which may still have its prompt cached.
    homes: HashMap<String, usize>,
}

/// What one pass over the queue has found.
struct Pass {
    now: Instant,
    wake: Option<Instant>,
    /// Endpoints whose rate limit an earlier call waits for. Smaller calls may not slip past it.
    claimed: Vec<usize>,
}

impl Pass {
    fn wake_by(&mut self, time: Option<Instant>) {
        self.wake = self.wake.into_iter().chain(time).min();
    }
}

impl<Waiter> Queue<Waiter> {
    pub(super) fn new(endpoints: Vec<Endpoint>) -> Self {
        Self { endpoints, runs: VecDeque::new(), homes: HashMap::new() }
    }

    pub(super) fn push(&mut self, run: &str, demand: Demand, waiter: Waiter) {
        match self.runs.iter_mut().find(|(waiting, _)| waiting == run) {
            // A call that has been failed by one endpoint has already queued once, and goes first.
            Some((_, calls)) if !demand.tried.is_empty() => calls.push_front((demand, waiter)),
            Some((_, calls)) => calls.push_back((demand, waiter)),
            None => self.runs.push_back((run.into(), [(demand, waiter)].into())),
        }
    }

    /// The waiters that can be answered now, and when time alone may change that.
    pub(super) fn dispatch(
        &mut self,
        now: Instant,
        has_left: impl Fn(&Waiter) -> bool,
    ) -> (Vec<(Waiter, Placement)>, Option<Instant>) {
        let mut pass = Pass { now, wake: None, claimed: Vec::new() };
        let mut grants = Vec::new();
        // The runs before this position have no call that can be answered now.
        let mut position = 0;
        while let Some((run, mut calls)) = self.runs.remove(position) {
            let mut found = None;
            // With every endpoint full, only a call that has tried them all can be answered, and it is in front.
            let reach = if self.endpoints.iter().all(Endpoint::is_full) { 1 } else { calls.len() };
            for (at, (demand, waiter)) in calls.iter().enumerate().take(reach) {
                let placement =
                    if has_left(waiter) { Some(Err(Unavailable(None))) } else { self.place(demand, &mut pass) };
                if let Some(placement) = placement {
                    found = Some((at, placement));
                    break;
                }
            }
            match found {
                Some((at, placement)) => {
                    grants.extend(calls.remove(at).map(|(_, waiter)| (waiter, placement)));
                    if !calls.is_empty() {
                        self.runs.push_back((run, calls));
                    }
                }
                None => {
                    self.runs.insert(position, (run, calls));
                    position += 1;
                }
            }
        }
        (grants, pass.wake)
    }

    /// `None` if the call must wait.
    fn place(&mut self, demand: &Demand, pass: &mut Pass) -> Option<Placement> {
        let now = pass.now;
        let untried = || self.endpoints.iter().enumerate().filter(|(at, _)| !demand.tried.contains(at));
        let down_until = |endpoint: &Endpoint| endpoint.paused_until(now).max(endpoint.cooling_until(now));
        let first_back_at = untried().filter_map(|(_, endpoint)| down_until(endpoint)).min();
        let mut open: Vec<_> = untried().filter(|(_, endpoint)| down_until(endpoint).is_none()).collect();
        if open.is_empty() {
            let gives_up = demand.has_fallback || !demand.tried.is_empty();
            // With nowhere else to go, an endpoint that is merely failing is still worth a try.
            open.extend(untried().filter(|(_, endpoint)| !gives_up && endpoint.paused_until(now).is_none()));
            if gives_up || (open.is_empty() && first_back_at.is_none_or(|time| time > now + MAX_WAIT)) {
                return Some(Err(Unavailable(first_back_at.map(|time| time - now))));
            }
        }
        pass.wake_by(first_back_at);
        open.retain(|(at, endpoint)| {
            if endpoint.is_full() || pass.claimed.contains(at) {
                return false;
            }
            let Some(limited_until) = endpoint.limited_until(demand.tokens, now) else { return true };
            pass.wake_by(Some(limited_until));
            pass.claimed.push(*at);
            false
        });
        let home = self.homes.get(&demand.conversation);
        let (at, _) = open.into_iter().min_by_key(|(at, endpoint)| (home != Some(at), endpoint.load()))?;
        if self.homes.len() >= MAX_CONVERSATIONS {
            self.homes.clear();
        }
        if self.endpoints.len() > 1 && !demand.conversation.is_empty() {
            self.homes.insert(demand.conversation.clone(), at);
        }
        Some(Ok((at, self.endpoints[at].admit(demand.tokens, now))))
    }
}
