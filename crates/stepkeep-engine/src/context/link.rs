//! Sending a [`GateLink`]. The journal has a placeholder in its place, which is replaced only as a call is sent.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use stepkeep_core::{Approvers, Data, Failure, FailureKind, GateKind, Secrets, json};

use super::Context;
use crate::{GateLink, GateReport};

pub(super) struct LinkToSend {
    placeholder: String,
    token: String,
    /// The run's, and the token.
    pub(super) secrets: Secrets,
}

impl Context {
    /// A context whose calls are sent with this person's token for the gate, wherever they have the placeholder that is
    /// returned with it. `None` if the gate is not for them.
    pub fn with_link(
        &self,
        gate: &GateReport,
        name: &str,
        lifetime: Duration,
    ) -> Result<Option<(Self, String)>, Failure> {
        let run = self.run();
        let is_for_user = gate.approvers == Some(Approvers::User);
        let has_started = gate.approvers.is_some() && !is_for_user && run.started_by.iter().any(|by| by == name);
        if gate.kind == GateKind::Event || is_for_user != (run.settings.user() == name) || has_started {
            return Ok(None);
        }
        let (issued, run_mark) = (self.now(), run.turn_prefix());
        let link = GateLink {
            run: run.id.clone(),
            run_mark,
            gate: gate.id,
            name: name.into(),
            issued,
            expires: issued.plus(lifetime),
        };
        let token = link.to_token(&self.shared.engine.keyring);
        let token =
            token.map_err(|error| Failure::new(FailureKind::Tool, format!("no link can be signed: {error}")))?;
        // Nobody who writes the rest of the message can guess it, and so put the token into an address of their own.
        let placeholder = format!("link-{:.20}", json::digest(&json!([run.nonce, gate.id, name])));

        let mut secrets = self.secrets().clone();
        secrets.add("link", &token);
        self.shared.lock().keep_out_of_journal("link", &token);
        let link = Some(Arc::new(LinkToSend { placeholder: placeholder.clone(), token, secrets }));
        Ok(Some((Self { link, ..self.clone() }, placeholder)))
    }

    /// A request as it is sent.
    pub(super) fn with_link_filled_in(&self, request: Data) -> Data {
        let Some(link) = &self.link else { return request };
        let filled = request.to_string().replace(&link.placeholder, &link.token);
        serde_json::from_str(&filled).unwrap_or(request)
    }
}
