//! Adding a message to the turn that a run's agent is taking.

use std::sync::Arc;

use serde_json::Value;
use stepkeep_core::{Attachment, Steering};
use stepkeep_engine::random_hex;

use super::{Service, ServiceFuture};
use crate::{Error, Permission};

#[derive(Clone, Debug, Default)]
pub struct SteeringRequest {
    pub text: String,
    pub attachments: Vec<Value>,
    pub interrupt: bool,
    /// What tells a repeat of this message from another.
    pub delivery: Option<String>,
}

impl Service {
    /// It is refused if the turn ends first.
    pub fn steer<'a>(&'a self, id: &'a str, request: SteeringRequest) -> ServiceFuture<'a, ()> {
        Box::pin(async move {
            let SteeringRequest { mut text, attachments, interrupt, delivery } = request;
            self.authorize(Permission::Start, id).await?;
            self.authorize_mail(id).await?.redact_text(&mut text);
            if text.trim().is_empty() && attachments.is_empty() {
                return Err(Error::InvalidRequest("the message is empty; to end the turn, cancel its run".into()));
            }
            let mut attachments = Arc::new(attachments.into());
            self.keep_attachments(&mut attachments, id).await?;
            let delivery = match delivery {
                Some(delivery) => delivery,
                None => random_hex(12)?,
            };
            // The prefix keeps these ids apart from those of signals, or a user could have a signal dropped as a repeat.
            let delivery = format!("message {delivery}");
            let message = Steering { delivery, text, attachments: Attachment::all_in(&attachments), interrupt };
            self.engine().steer(id, message, self.who().name()).await?;
            self.runtime.worker().wake();
            Ok(())
        })
    }
}
