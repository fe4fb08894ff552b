//! Waiting for a call that its server has turned into a task. Each pause is a timer and each look a recorded read, so
//! the wait holds no process.

use std::time::Duration;

use serde_json::{Value, json};
use stepkeep_core::{Data, EffectKind, Failure, FailureKind, json};
use stepkeep_engine::{Approval, Call, Retry, Wait};

use super::exchange::{Answers, Exchange, TASK};
use super::server_for;

const MIN_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(300);

/// A server may be away for about an hour before its task counts as lost.
const POLL_RETRY: Retry = Retry::times(60);

impl Exchange<'_> {
    /// `again` is the call that made the task.
    pub(super) async fn await_task(&self, key: &str, created: &Value, again: &Call) -> Result<Data, Failure> {
        let id = created["taskId"].as_str().unwrap_or_default();
        // A call that is made again gets another task.
        let key = format!("{key}.task.{:.8}", json::digest(&id.into()));
        let (mut task, mut waited, mut answers) = (created.clone(), Duration::ZERO, Answers::new());
        let mut number = 0u64;
        loop {
            number += 1;
            let key = format!("{key}.{number}");
            let responses = self.answer_all(&key, &task, &mut answers).await?;
            // The pause grows with the wait, so that a task of days takes few entries.
            let asked = Duration::from_millis(task["pollIntervalMs"].as_u64().unwrap_or(1000));
            let pause = asked.max(waited / 10).clamp(MIN_PAUSE, MAX_PAUSE);
            self.cx.wait(&format!("{key}.pause"), Wait::For(pause)).await?;
            waited += pause;

            let output = match self.poll(&key, id, responses).await {
                Err(failure) if failure.kind != FailureKind::Changed => {
                    return self.settle_lost(&key, again, &failure).await;
                }
                output => output?,
            };
            let Some(now) = output.get(TASK) else { return Ok(output) };
            if let Some(status @ ("failed" | "cancelled")) = now["status"].as_str() {
                let why = now["error"]["message"].as_str().or(now["statusMessage"].as_str());
                let mut message = why.map_or(format!("its task was {status}"), |why| json::excerpt(why, 2000));
                if !again.effect.is_read() && !again.chosen_by_model {
                    let step = self.cx.step();
                    message += &format!("; a resume does not make this write again, but `fork --from {step}` does");
                }
                return Err(Failure::new(FailureKind::Tool, message).caused_by(self.cx.key(self.invocation.key)));
            }
            task = now.clone();
        }
    }

    async fn poll(&self, key: &str, id: &str, responses: Value) -> Result<Data, Failure> {
        let name = format!("task of {}", self.invocation.tool.name);
        let call = Call::new(EffectKind::Tool, name, json!({"task": id, "answers": responses}));
        let send = |_| async {
            let (servers, bounds) = (&self.invocation.host.mcp, self.invocation.bounds());
            let server = server_for(self.tool.server.as_deref(), self.cx)?;
            self.to_record(servers.poll(&server, id, responses.clone(), bounds).await).await
        };
        self.cx.call(key, Call { retry: POLL_RETRY, approval: Approval::Never, ..call }, send).await
    }

    /// The server took the call, and cannot say what came of it. A read is sent again, and a write is in doubt.
    async fn settle_lost(&self, key: &str, again: &Call, why: &Failure) -> Result<Data, Failure> {
        let key = format!("{key}.lost");
        let doubt = format!("its server took it as a task, and cannot say how that ended: {why}");
        let call = Call { doubt: Some(doubt), context: json!("lost"), ..again.clone() };
        self.cx.call(&key, call, |attempt| self.send(&key, attempt, json!({}))).await
    }
}
