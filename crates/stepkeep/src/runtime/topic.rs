use std::time::SystemTime;

use stepkeep_agent::{ConversationReport, MessageReport};
use stepkeep_core::Settings;
use stepkeep_store::ConversationFilter;

use super::report::system_time;
use super::{Run, Runtime};
use crate::{Attachment, Error, Flow, Json};

/// One user's topic. Its runs go one at a time, in the order started, and an agent or a team goes on with the
/// conversation that it has there.
#[derive(Clone)]
pub struct Topic {
    pub(super) runtime: Runtime,
    pub(super) settings: Settings,
}

/// What an agent or a role keeps of its messages with one party.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Conversation {
    /// Who keeps it: an agent, or a role as `team.role`.
    pub owner: String,
    /// The user, or another agent, role, team or flow.
    pub remote: String,
    /// Oldest first.
    pub messages: Vec<Said>,
}

/// One message of a [`Conversation`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Said {
    /// Who sent it.
    pub from: String,
    /// What was said.
    pub text: String,
    /// The id of the run that it was said in.
    pub run: String,
    /// When.
    pub time: SystemTime,
    /// The images and PDFs that came with it.
    pub attachments: Vec<Attachment>,
    /// It was cut short, and this much had been shown.
    pub partial: bool,
}

impl Topic {
    /// As [`Runtime::start`]. The run waits until those before it have ended.
    pub async fn start<I: Json>(&self, flow: &Flow<I>, input: I) -> Result<Run, Error> {
        self.runtime.start_new(None, &self.settings, flow, input).await
    }

    /// As [`Runtime::start_as`].
    pub async fn start_as<I: Json>(&self, id: &str, flow: &Flow<I>, input: I) -> Result<Run, Error> {
        self.runtime.start_new(Some(id.into()), &self.settings, flow, input).await
    }

    /// All of its conversations, in full.
    pub async fn conversations(&self) -> Result<Vec<Conversation>, Error> {
        let filter = ConversationFilter {
            user: self.settings.user.clone(),
            topic: self.settings.topic.clone(),
            ..Default::default()
        };
        let found = self.runtime.service().conversations(filter).await.map_err(Error::of_runtime)?;
        let found = found.into_iter().map(|(_, ConversationReport { owner, remote, messages, .. })| Conversation {
            owner,
            remote,
            messages: messages
                .into_iter()
                .map(|MessageReport { from, text, run, time, attachments, partial }| {
                    let attachments = attachments.iter().map(|stored| Attachment(serde_json::json!(stored))).collect();
                    Said { from, text, run, time: system_time(time), attachments, partial }
                })
                .collect(),
        });
        Ok(found.collect())
    }
}
