//! Limits on visits, model calls, tokens and cost.

use async_trait::async_trait;
use stepkeep_core::{Account, EffectKind, Spend};
use stepkeep_engine::{Budget, Call, Context, Hook, Verdict};

pub(crate) struct Budgets;

#[async_trait]
impl Hook for Budgets {
    async fn before_step(&self, cx: &Context) -> Verdict {
        for (budget, ordinal) in cx.ordinals() {
            let allowed = allowed(&cx.account(budget), "visits", budget.limits.visits);
            if ordinal > allowed {
                return over(budget, "visits", format!("The `visits` limit of {allowed} is reached"));
            }
        }
        Verdict::Continue
    }

    async fn before_call(&self, cx: &Context, call: &Call) -> Verdict {
        if call.kind != EffectKind::Model {
            return Verdict::Continue;
        }
        if !call.priced && cx.budgets().iter().any(|budget| budget.limits.nano_usd.is_some()) {
            let name = &call.name;
            return Verdict::Deny(format!(
                "`{name}` has no price, so `cost_usd` cannot hold; add it to [prices] in stepkeep.toml"
            ));
        }
        loop {
            let found = cx.budgets().iter().find_map(|budget| excess(budget, &cx.account(budget), call));
            let Some(Excess { verdict, may_fit }) = found else { return Verdict::Continue };
            // Calls under way mostly use less than they have reserved, so nobody is asked until they end.
            if !(may_fit && cx.await_spending().await) {
                return verdict;
            }
        }
    }
}

/// A limit that a call would pass.
struct Excess {
    verdict: Verdict,
    /// Whether the call would fit but for what other calls have reserved.
    may_fit: bool,
}

fn excess(budget: &Budget, account: &Account, call: &Call) -> Option<Excess> {
    let calls = allowed(account, "model_calls", budget.limits.model_calls);
    if account.model_calls >= calls {
        let verdict = over(budget, "model_calls", format!("The `model_calls` limit of {calls} is reached"));
        return Some(Excess { verdict, may_fit: false });
    }
    // A message shows each amount divided by `scale`.
    let check = |name: &'static str, limit: Option<u64>, scale: f64, amount_of: fn(Spend) -> u64| {
        let [spent, reserved, next] = [account.spent, account.reserved, call.estimate].map(amount_of);
        let allowed = allowed(account, name, limit);
        let needed = spent.saturating_add(next);
        if needed.saturating_add(reserved) <= allowed {
            return None;
        }
        let [limit, used, next] = [allowed, spent.saturating_add(reserved), next].map(|amount| amount as f64 / scale);
        let message =
            format!("The `{name}` limit of {limit} is reached: {used} is used, and the next call may take {next}");
        Some(Excess { verdict: over(budget, name, message), may_fit: needed <= allowed })
    };
    check("tokens", budget.limits.tokens, 1.0, |spend| spend.tokens)
        .or_else(|| check("cost_usd", budget.limits.nano_usd, 1e9, |spend| spend.nano_usd))
}

/// Each grant at a budget gate allows as much again.
fn allowed(account: &Account, name: &str, limit: Option<u64>) -> u64 {
    limit.map_or(u64::MAX, |limit| limit.saturating_mul(1 + account.grants.get(name).copied().unwrap_or(0)))
}

fn over(budget: &Budget, limit: &'static str, message: String) -> Verdict {
    Verdict::OverBudget { budget: budget.clone(), limit, message }
}
