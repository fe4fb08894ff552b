//! Budgets that span runs. They are counted in the store, by the day in UTC and by an agent's name or a user's.

use std::time::Duration;

use stepkeep_core::{Failure, FailureKind, Spend, Timestamp, TryError, json};
use stepkeep_engine::Context;
use stepkeep_store::{StoreError, Tallied, Tally};

const DAY: Duration = Duration::from_secs(86_400);

/// Begins the account of a user. No agent's account can begin with it.
const USER_PREFIX: &str = "\nuser ";

#[derive(Clone, Debug, Default)]
pub struct Daily {
    pub account: String,
    pub tokens: Option<u64>,
    pub nano_usd: Option<u64>,
}

/// What a try holds of a day's budget. One that is never settled has spent all of it.
pub(crate) struct Reservation<'a> {
    daily: &'a Daily,
    day: Timestamp,
    spend: Spend,
}

impl Daily {
    /// The same limits, on an account that does not show whose it is.
    pub(crate) fn of_user(&self, user: &str) -> Self {
        Self { account: format!("{USER_PREFIX}{}", json::sha256(user.as_bytes())), ..self.clone() }
    }

    fn holder(&self) -> String {
        if self.account.starts_with(USER_PREFIX) { "the run's user".into() } else { format!("`{}`", self.account) }
    }

    pub(crate) async fn reserve(&self, cx: &Context, estimate: Spend) -> Result<Reservation<'_>, TryError> {
        let millis = cx.now().millis();
        let day = Timestamp::from_millis(millis - millis % DAY.as_millis() as i64);
        let mut held = Reservation { daily: self, day, spend: Spend::default() };
        let tokens = ("tokens", self.tokens, Spend { nano_usd: 0, ..estimate }, 1.0);
        let cost = ("dollars", self.nano_usd, Spend { tokens: 0, ..estimate }, 1e9);
        for (unit, limit, spend, scale) in [tokens, cost] {
            let Some(limit) = limit else { continue };
            let amount = spend.tokens + spend.nano_usd;
            let error = match held.add(cx, unit, signed(amount), Some(signed(limit))).await {
                Ok(Tallied::Added) => {
                    held.spend += spend;
                    continue;
                }
                Ok(Tallied::Refused(used)) => {
                    let [limit, used, next] = [limit as f64, used as f64, amount as f64].map(|count| count / scale);
                    let advice = if next > limit {
                        "raise the limit or lower `llm.maxTokens`, and fork the run".into()
                    } else {
                        format!("resume the run once calls under way have ended, or else after {}", day.plus(DAY))
                    };
                    let message = format!(
                        "{} has used {used} of its {limit} {unit} a day, and the next call may take {next}; {advice}",
                        self.holder()
                    );
                    Failure::new(FailureKind::Limit, message).into()
                }
                Err(error) => {
                    TryError::Transient { failure: Failure::new(FailureKind::Limit, error.to_string()), after: None }
                }
            };
            held.settle(cx, Spend::default()).await;
            return Err(error);
        }
        Ok(held)
    }
}

impl Reservation<'_> {
    /// If the store fails here, the estimate stands.
    pub(crate) async fn settle(self, cx: &Context, used: Spend) {
        let tokens = ("tokens", self.daily.tokens, used.tokens, self.spend.tokens);
        for (unit, limit, used, held) in [tokens, ("dollars", self.daily.nano_usd, used.nano_usd, self.spend.nano_usd)]
        {
            if limit.is_some() && used != held {
                let _ = self.add(cx, unit, signed(used) - signed(held), None).await;
            }
        }
    }

    async fn add(&self, cx: &Context, unit: &str, amount: i64, limit: Option<i64>) -> Result<Tallied, StoreError> {
        let key = serde_json::json!([self.daily.account, unit, self.day]).to_string();
        cx.ledger().tally(Tally { key, amount, limit, now: cx.now(), expires: self.day.plus(2 * DAY) }).await
    }
}

/// Capped far below `i64::MAX`, so that the store's sums cannot overflow.
fn signed(count: u64) -> i64 {
    count.min(1 << 60).cast_signed()
}
