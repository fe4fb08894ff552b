//! A run's questions, as the forms that a client shows its user.

use std::sync::Arc;

use rmcp::model::{
    ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema, InputRequest,
};
use serde::Deserialize;
use serde_json::{Value, json};
use stepkeep_core::{Approvers, Decision, GateKind, json};
use stepkeep_engine::{GateDecision, GateReport, Report};
use stepkeep_runtime::{Error, Permission, Service};
use stepkeep_schema::{fill_defaults, flatten};

const FIELD: &str = "answer";

/// A gate that a client may answer.
pub(super) struct Question<'a> {
    pub(super) gate: &'a GateReport,
}

/// A form is flat, and has only simple fields.
enum Form {
    /// The question's own schema is already a form.
    Own(ElicitationSchema),
    /// The answer is its one field.
    Value(ElicitationSchema),
    /// The answer is written into its one field as JSON.
    Json(ElicitationSchema),
}

/// An answer proves only that the client has given it, and not which person. So no approval is among these, nor a question
/// that only wants a yes, nor one for the staff.
pub(super) fn open_questions<'a>(service: &Service, report: &'a Report) -> Vec<Question<'a>> {
    let is_for_client = |gate: &&GateReport| {
        let is_theirs = match gate.approvers {
            None => true,
            Some(Approvers::User) => report.user == service.who().name(),
            Some(Approvers::Staff { .. }) => false,
        };
        gate.kind == GateKind::Question && !gate.is_yes_or_no && is_theirs && service.who().may(Permission::Decide)
    };
    report.gates.iter().filter(is_for_client).map(|gate| Question { gate }).collect()
}

impl Question<'_> {
    /// A question without a schema takes text, which cannot be mistaken for an approval.
    pub(super) fn schema(&self) -> Value {
        self.gate.schema.as_deref().map_or(json!({"type": "string"}), flatten)
    }

    pub(super) fn elicitation(&self) -> ElicitRequestParams {
        let (Form::Own(requested_schema) | Form::Value(requested_schema) | Form::Json(requested_schema)) = self.form();
        ElicitRequestParams::FormElicitationParams { meta: None, message: self.gate.prompt.clone(), requested_schema }
    }

    pub(super) fn input_request(&self) -> InputRequest {
        InputRequest::Elicitation(ElicitRequest::new(self.elicitation()))
    }

    fn form(&self) -> Form {
        let schema = self.schema();
        let with_field = |field: &Value| json!({"type": "object", "required": [FIELD], "properties": {FIELD: field}});
        if let Ok(form) = ElicitationSchema::deserialize(&schema) {
            return Form::Own(form);
        }
        let mut field = schema.clone();
        if field["enum"].as_array().is_some_and(|choices| choices.iter().all(Value::is_string)) {
            field["type"] = "string".into();
        }
        if let Ok(form) = ElicitationSchema::deserialize(with_field(&field)) {
            return Form::Value(form);
        }
        let as_json =
            with_field(&json!({"type": "string", "description": format!("JSON that fits this schema: {schema}")}));
        Form::Json(ElicitationSchema::deserialize(as_json).expect("one field of text is a form"))
    }

    /// Returns `false` if the user has dismissed the form, which leaves the question open.
    pub(super) async fn apply_form(&self, service: &Service, result: ElicitResult) -> Result<bool, Error> {
        let mut content = result.content.unwrap_or(json!({}));
        match (result.action, self.form()) {
            (ElicitationAction::Accept, Form::Own(_)) => {
                fill_defaults(&self.schema(), &mut content);
                self.answer(service, content).await?;
            }
            (ElicitationAction::Accept, Form::Value(_)) => self.answer(service, content[FIELD].clone()).await?,
            (ElicitationAction::Accept, Form::Json(_)) => {
                let value = json::parse(content[FIELD].as_str().unwrap_or_default());
                self.answer(
                    service,
                    value.map_err(|fault| Error::InvalidRequest(format!("the answer is not JSON: {fault}")))?,
                )
                .await?;
            }
            (ElicitationAction::Decline, _) => self.decide(service, Decision::Reject { reason: None }).await?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) async fn answer(&self, service: &Service, value: Value) -> Result<(), Error> {
        if self.gate.schema.is_none() && !value.is_string() {
            return Err(Error::InvalidRequest("the answer must be text".into()));
        }
        if json::too_deep(&value) {
            return Err(Error::InvalidRequest("the answer is nested too deeply".into()));
        }
        self.decide(service, Decision::Answer { value: Arc::new(value) }).await
    }

    async fn decide(&self, service: &Service, decision: Decision) -> Result<(), Error> {
        service.decide(&self.gate.run, GateDecision::new(Some(self.gate.id), decision)).await
    }
}
