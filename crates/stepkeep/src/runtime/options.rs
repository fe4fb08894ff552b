//! Starting a run with more than its input.

use serde_json::Value;
use stepkeep_core::{Labels, Settings};
use stepkeep_engine::RunSecrets;
use stepkeep_runtime::{RunRequest, with_attachments};

use super::{Run, Runtime, service, start};
use crate::{Attachment, Error, Flow, Json};

/// The options of [`Runtime::start_with`].
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    id: Option<String>,
    user: Option<String>,
    topic: Option<String>,
    context: Option<Value>,
    secrets: RunSecrets,
    labels: Labels,
    attachments: Vec<Value>,
    by: Option<String>,
}

impl RunOptions {
    /// As for [`Runtime::start_as`].
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Who the run is for.
    pub fn user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// It takes a turn on this [topic](crate::Topic) of the user's.
    pub fn topic(self, topic: impl Into<String>) -> Self {
        Self { topic: Some(topic.into()), ..self }
    }

    /// An object for steps and tools to read. No model is sent it, except by [`Agent::context_prompt`](crate::Agent::context_prompt).
    pub fn context(self, context: Value) -> Self {
        Self { context: Some(context), ..self }
    }

    /// A value for [tools alone](crate::Try::secret). It is stored encrypted under `STEPKEEP_SECRET_KEY`.
    pub fn secret(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.secrets.insert(name.into(), value.into());
        self
    }

    /// A name and a value to [find it by](crate::RunFilter::label).
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }

    /// Adds an image or a PDF to the input's `attachments`, where an agent finds it.
    pub fn attach(mut self, attachment: Attachment) -> Self {
        self.attachments.push(attachment.0);
        self
    }

    /// Who starts it, and so cannot be one of its [`Approvers`](crate::Approvers). The default is `host`.
    pub fn by(self, who: impl Into<String>) -> Self {
        Self { by: Some(who.into()), ..self }
    }
}

impl Runtime {
    /// As [`Runtime::start`], with a user, a context, secrets or attachments.
    pub async fn start_with<I: Json>(&self, options: RunOptions, flow: &Flow<I>, input: I) -> Result<Run, Error> {
        let RunOptions { id, user, topic, context, secrets, labels, attachments, by } = options;
        let settings = Settings { user, topic, labels, context: context.map(Into::into), ..self.0.settings().clone() };
        let input = with_attachments(flow.input(&input)?, attachments).map_err(Error::of_runtime)?;
        let request = RunRequest::new(flow.program.clone(), id, input, settings);
        start(&service(&self.0, by), request.map_err(Error::of_runtime)?.with_secrets(secrets)).await
    }
}
