//! Who goes next, and where. It reads no clock and wakes nobody.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use super::endpoint::Endpoint;

/// A longer pause is waited out by the run, on a durable timer, and not in memory.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// How many conversations' endpoints are remembered. Forgetting one only costs a cache miss.
const MAX_CONVERSATIONS: usize = 10_000;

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
type Verdict = Result<(usize, u64), Unavailable>;

pub(super) struct Queue<Waiter> {
    pub(super) endpoints: Vec<Endpoint>,
    /// The runs take turns, so one with a thousand calls holds up no other.
    runs: VecDeque<(String, VecDeque<(Demand, Waiter)>)>,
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
            // A call that has been failed by one endpoint has already waited its turn.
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
    ) -> (Vec<(Waiter, Verdict)>, Option<Instant>) {
        let (mut pass, mut grants, mut turn) = (Pass { now, wake: None, claimed: Vec::new() }, Vec::new(), 0);
        while let Some((run, mut calls)) = self.runs.remove(turn) {
            let mut found = None;
            // With every endpoint full, only a call that has tried them all can be answered, and it is in front.
            let reach = if self.endpoints.iter().all(Endpoint::is_full) { 1 } else { calls.len() };
            for (at, (demand, waiter)) in calls.iter().enumerate().take(reach) {
                let verdict =
                    if has_left(waiter) { Some(Err(Unavailable(None))) } else { self.place(demand, &mut pass) };
                if let Some(verdict) = verdict {
                    found = Some((at, verdict));
                    break;
                }
            }
            match found {
                Some((at, verdict)) => {
                    grants.extend(calls.remove(at).map(|(_, waiter)| (waiter, verdict)));
                    self.runs.extend((!calls.is_empty()).then_some((run, calls)));
                }
                None => {
                    self.runs.insert(turn, (run, calls));
                    turn += 1;
                }
            }
        }
        (grants, pass.wake)
    }

    /// `None` if the call must wait.
    fn place(&mut self, demand: &Demand, pass: &mut Pass) -> Option<Verdict> {
        let now = pass.now;
        let untried = || self.endpoints.iter().enumerate().filter(|(at, _)| !demand.tried.contains(at));
        let down_until = |endpoint: &Endpoint| endpoint.paused_until(now).max(endpoint.resting_until(now));
        let back = untried().filter_map(|(_, endpoint)| down_until(endpoint)).min();
        let mut open: Vec<_> = untried().filter(|(_, endpoint)| down_until(endpoint).is_none()).collect();
        if open.is_empty() {
            let gives_up = demand.has_fallback || !demand.tried.is_empty();
            // With nowhere else to go, an endpoint that is merely failing is still worth a try.
            open.extend(untried().filter(|(_, endpoint)| !gives_up && endpoint.paused_until(now).is_none()));
            if gives_up || (open.is_empty() && back.is_none_or(|back| back > now + MAX_WAIT)) {
                return Some(Err(Unavailable(back.map(|back| back - now))));
            }
        }
        pass.wake_by(back);
        open.retain(|(at, endpoint)| {
            let is_free = !endpoint.is_full() && !pass.claimed.contains(at);
            let limited = is_free.then(|| endpoint.limited_until(demand.tokens, now)).flatten();
            pass.wake_by(limited);
            pass.claimed.extend(limited.map(|_| *at));
            is_free && limited.is_none()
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
