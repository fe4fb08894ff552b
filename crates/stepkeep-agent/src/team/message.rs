//! `send_message`. The recipient answers in a child run, so its calls, gates and budget are the run's.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use stepkeep_core::{Data, Failure, FailureKind, Parties, did_you_mean, json};
use stepkeep_engine::Context;
use stepkeep_schema::Schema;
use tokio::sync::Mutex;

use super::{Peer, Role, Team};
use crate::conversation::LineContent;
use crate::{Action, AgentFlow, Invocation, Tool};

pub const SEND_MESSAGE: &str = "send_message";

/// The action behind one role's `send_message`. It lasts for one turn.
pub(super) struct Messenger {
    team: Arc<Team>,
    sender: String,
    stateless: bool,
    /// Each has a lock, so that messages to one recipient go one at a time, in call order.
    recipients: Vec<(String, Mutex<()>)>,
}

impl Messenger {
    pub(super) fn tool(team: &Arc<Team>, role: &Role, sender: &str) -> Tool {
        let about = |name: &String| {
            let own = team.role(name).map(|role| &role.agent.description);
            match own.or_else(|| Some(&team.peers.iter().find(|peer| peer.name == *name)?.description)) {
                Some(description) if !description.is_empty() => format!("\n- {name}: {description}"),
                _ => format!("\n- {name}"),
            }
        };
        let parameters = json!({"type": "object", "required": ["to", "message"], "properties": {
            "to": {"type": "string", "description": format!("One of: {}", role.talks_to.join(", "))},
            "message": {"type": "string"},
        }});
        let recipients = role.talks_to.iter().map(|name| (name.clone(), Mutex::new(()))).collect();
        let messenger = Self { team: team.clone(), sender: sender.into(), stateless: role.agent.stateless, recipients };
        Tool {
            description: format!(
                "Sends a message, and returns the reply. You can write to:{}",
                role.talks_to.iter().map(about).collect::<String>()
            ),
            parameters: Schema::new(parameters).ok(),
            ..Tool::new(SEND_MESSAGE, messenger)
        }
    }

    async fn send(&self, cx: &Context, arguments: &Data) -> Result<Data, Failure> {
        let [to, text] = ["to", "message"].map(|field| arguments[field].as_str().unwrap_or_default());
        let refuse = |message: String| Failure::new(FailureKind::Tool, message);
        let Some((lock, peer)) = self.recipient(to) else {
            let hint = did_you_mean(to, self.recipients.iter().map(|(name, _)| name.as_str()));
            return Err(refuse(format!("you cannot write to `{}`; {hint}", json::excerpt(to, 100))));
        };
        let (recipient, input) = (peer.flow.name().to_owned(), (peer.input)(text));
        let senders: Vec<_> = cx.senders().iter().cloned().chain([self.sender.clone()]).collect();
        if senders.contains(&recipient) {
            return Err(refuse(format!(
                "`{to}` is waiting for your answer, and cannot take a message; say it in that answer"
            )));
        }
        let unfit = |fault| refuse(format!("`{to}` cannot take a message as its input: {fault}"));
        if let Some(schema) = &peer.schema {
            schema.check(&input).map_err(unfit)?;
        }

        let _guard = lock.lock().await;
        let ours = Parties { owner: self.sender.clone(), remote: recipient.clone() };
        let theirs = Parties { owner: recipient, remote: self.sender.clone() };
        let record = |here: LineContent, there: LineContent| {
            if !self.stateless {
                here.add_to(cx, &ours);
            }
            if !peer.converses {
                there.add_to(cx, &theirs);
            }
        };
        record(LineContent::Sent { text: text.into() }, LineContent::heard(text));
        let reply = cx.child_for(senders, "message", peer.flow, Arc::new(input)).await?;
        record(
            LineContent::Replied { text: json::to_text(&reply) },
            LineContent::Answered { text: json::to_text(&reply) },
        );
        Ok(reply)
    }

    fn recipient(&self, to: &str) -> Option<(&Mutex<()>, Peer)> {
        let own = to.strip_prefix(&self.team.name).and_then(|rest| rest.strip_prefix('.'));
        let (name, lock) = self.recipients.iter().find(|(name, _)| name == to || Some(name.as_str()) == own)?;
        let role = self.team.role(name).map(|role| Peer {
            name: name.clone(),
            description: String::new(),
            flow: Arc::new(AgentFlow::new(self.team.member(role), self.team.host.clone())),
            input: Peer::as_message,
            schema: None,
            converses: true,
        });
        Some((lock, role.or_else(|| self.team.peers.iter().find(|peer| peer.name == *name).cloned())?))
    }
}

#[async_trait]
impl Action for Messenger {
    async fn call(&self, invocation: Invocation<'_>) -> Result<Data, Failure> {
        let (cx, arguments) = invocation.approved().await?;
        self.send(&cx, &arguments).await
    }
}

impl Peer {
    pub fn as_message(text: &str) -> serde_json::Value {
        json!({"message": text})
    }
}
