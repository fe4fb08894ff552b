//! Limits on visits, model calls, tokens and cost.

use async_trait::async_trait;
use stepkeep_core::{Account, EffectKind};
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
            let Some((verdict, may_fit)) =
                cx.budgets().iter().find_map(|budget| excess(budget, &cx.account(budget), call))
            else {
                return Verdict::Continue;
            };
            // Calls under way mostly use less than they hold, so nobody is asked until they end.
            if !(may_fit && cx.await_spending().await) {
                return verdict;
            }
        }
    }
}

/// Also says whether the call would fit but for what other calls hold.
fn excess(budget: &Budget, account: &Account, call: &Call) -> Option<(Verdict, bool)> {
    let calls = allowed(account, "model_calls", budget.limits.model_calls);
    if account.model_calls >= calls {
        return Some((over(budget, "model_calls", format!("The `model_calls` limit of {calls} is reached")), false));
    }
    let (spent, held, next) = (account.spent, account.reserved, call.estimate);
    let tokens = ("tokens", budget.limits.tokens, [spent.tokens, held.tokens, next.tokens], 1.0);
    let cost = ("cost_usd", budget.limits.nano_usd, [spent.nano_usd, held.nano_usd, next.nano_usd], 1e9);
    [tokens, cost].into_iter().find_map(|(name, limit, [spent, held, next], unit)| {
        let (allowed, needed) = (allowed(account, name, limit), spent.saturating_add(next));
        let [shown_limit, used, next] = [allowed, spent.saturating_add(held), next].map(|amount| amount as f64 / unit);
        (needed.saturating_add(held) > allowed).then(|| {
            let message = format!(
                "The `{name}` limit of {shown_limit} is reached: {used} is used, and the next call may take {next}"
            );
            (over(budget, name, message), needed <= allowed)
        })
    })
}

fn allowed(account: &Account, name: &str, limit: Option<u64>) -> u64 {
    limit.map_or(u64::MAX, |limit| limit.saturating_mul(1 + account.grants.get(name).copied().unwrap_or(0)))
}

fn over(budget: &Budget, limit: &'static str, message: String) -> Verdict {
    Verdict::OverBudget { budget: budget.clone(), limit, message }
}
