use std::sync::Arc;
use std::time::Duration;

use stepkeep_manifest::{self as manifest, BadTrigger, Schedule, Webhook};

use crate::{Error, ErrorKind, Json, Status, data};

/// What starts runs of a flow by itself. Give it to [`Flow::trigger`](crate::Flow::trigger).
///
/// It fires while its runtime is in [`work`](crate::Runtime::work) or `serve`, and once, however many processes
/// share the store.
pub struct Trigger(pub(crate) Result<manifest::Trigger, Error>);

impl Trigger {
    /// At minute, hour, day, month and weekday, as in `0 9 * * MON-FRI`, in a zone such as `UTC` or `Europe/Paris`.
    /// Ticks that were missed collapse into one.
    pub fn cron(pattern: &str, timezone: &str, input: impl Json) -> Self {
        Self::on_schedule(Schedule::cron(pattern, Some(timezone)), input)
    }

    /// At an interval of a second or more, from when a runtime first saw the trigger.
    pub fn every(interval: Duration, input: impl Json) -> Self {
        Self::on_schedule(Schedule::every(interval), input)
    }

    /// When a run of the flow with this name ends with this status. The input is that run, as `show --json` prints it.
    pub fn after(flow: &str, status: Status) -> Self {
        let status = status.to_stored();
        if !status.has_ended() {
            return Self(Err(Error::new(ErrorKind::Refused, "`after` needs a status that a run ends with")));
        }
        Self(Ok(manifest::Trigger::After { flow: flow.into(), status }))
    }

    /// Under `serve`, at `POST /hooks/NAME`. The body is the input. A request is signed with the secret as GitHub,
    /// Stripe, Slack or Standard Webhooks do, or has it as its bearer token.
    pub fn webhook(name: &str, secret: impl Into<String>) -> Self {
        let webhook = Webhook::new(name.into(), Ok(secret.into())).map_err(refused);
        Self(webhook.and_then(|webhook| match &webhook.secret {
            Ok(_) => Ok(manifest::Trigger::Webhook(Arc::new(webhook))),
            Err(why) => Err(Error::new(ErrorKind::Refused, format!("the webhook `{name}` cannot be used: {why}"))),
        }))
    }

    /// For `webhook`: fires only for the events of these names, such as `push`.
    pub fn events(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        if let Ok(manifest::Trigger::Webhook(webhook)) = &mut self.0 {
            Arc::make_mut(webhook).events = names.into_iter().map(Into::into).collect();
        }
        self
    }

    /// For `cron` and `every`: fires even while the last tick's run is unfinished. Otherwise such a tick is skipped.
    pub fn overlap(mut self) -> Self {
        if let Ok(manifest::Trigger::Clock { overlap, .. }) = &mut self.0 {
            *overlap = true;
        }
        self
    }

    fn on_schedule(schedule: Result<Schedule, BadTrigger>, input: impl Json) -> Self {
        let trigger = || {
            Ok(manifest::Trigger::Clock {
                schedule: schedule.map_err(refused)?,
                input: data::write(&input)?,
                overlap: false,
            })
        };
        Self(trigger())
    }
}

fn refused(fault: BadTrigger) -> Error {
    Error::new(ErrorKind::Refused, format!("this trigger cannot be used: {fault}"))
}
