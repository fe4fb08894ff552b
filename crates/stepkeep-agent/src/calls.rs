//! Making the calls that a model has chosen, and wording what comes of them.

use std::sync::Arc;

use futures::future::join_all;
use stepkeep_core::{Data, Failure, FailureKind};
use stepkeep_engine::Context;
use stepkeep_llm::{ModelReply, ToolCall, ToolResult};

use crate::conversation::LineContent;
use crate::tool::{edited_arguments, find};
use crate::transcript::Transcript;
use crate::window::FullResult;
use crate::{Agent, Caller, Host, Tool, attachments};

impl Agent {
    /// Makes a reply's calls at once. The results are in call order, however they finish.
    pub(crate) async fn make_calls(
        &self,
        cx: &Context,
        host: &Arc<Host>,
        reply: &ModelReply,
        transcript: &Transcript,
    ) -> Result<Vec<FullResult>, Failure> {
        let (number, history, window) = (transcript.calls(), &transcript.history, transcript.window());
        let share = window.map(|window| window.share(reply.calls.len()));
        history.add_line(cx, &LineContent::Calls { number, reply: reply.clone() });
        let results = reply.calls.iter().enumerate().map(|(position, call)| async move {
            let key = format!("tool.{number}.{position}");
            let tool = match window {
                Some(window) if call.name == window.reader().name => Ok(window.reader()),
                _ => find(&self.tools, &call.name),
            };
            let outcome = match &tool {
                _ if reply.cut => Err(Failure::new(
                    FailureKind::Model,
                    "your turn was cut at the token limit, so none of its calls was made; write less",
                )),
                Ok(tool) => make_call(cx, host, &key, tool, call).await,
                Err(failure) => Err(failure.clone()),
            };
            let full = FullResult::new(self.result_for_model(cx, &key, call, outcome)?, tool.ok());
            // The conversation's copy names no reader, since a later turn cannot read the rest.
            let result = share.map_or_else(|| full.result.clone(), |share| full.shown(share, None));
            for file in full.result.attachments.iter().filter(|file| !result.attachments.contains(file)) {
                cx.warn(format!("`{}` has no room in the window of `{}`, and was left out", file.name, self.name));
            }
            history.add_line(cx, &LineContent::Result { number, position, result });
            Ok(full)
        });
        join_all(results).await.into_iter().collect()
    }

    fn result_for_model(
        &self,
        cx: &Context,
        key: &str,
        call: &ToolCall,
        outcome: Result<Data, Failure>,
    ) -> Result<ToolResult, Failure> {
        if outcome.is_err() && cx.part(key).wrote() {
            cx.warn(format!(
                "`{}` failed after one of the calls inside it had taken effect; \
                 if the model called it again, check that this did not happen twice",
                call.name
            ));
        }
        let mut result = match outcome {
            Ok(output) => {
                let (text, attachments) = attachments::for_model(&output);
                ToolResult { text, attachments, failed: false }
            }
            // The code no longer matches the journal, and no model can mend that.
            Err(failure) if failure.kind == FailureKind::Changed => return Err(failure),
            Err(failure) => match &self.fallback_text {
                Some(fallback) => ToolResult::failure(format!("{}\n{fallback}", failure.message)),
                None => ToolResult::failure(failure.message),
            },
        };
        if let Some(edited) = edited_arguments(cx, key)
            && call.parsed().is_ok_and(|written| written != *edited)
        {
            result.text += &format!("\n[The arguments were changed to {edited} before the call.]");
        }
        Ok(result)
    }
}

async fn make_call(cx: &Context, host: &Arc<Host>, key: &str, tool: &Tool, call: &ToolCall) -> Result<Data, Failure> {
    let arguments = if cx.run().settings.edition.mends_model_output() { call.unwrapped() } else { call.parsed() };
    let arguments = arguments.map_err(|fault| Failure::new(FailureKind::Schema, fault))?;
    tool.call(cx, host, key, Arc::new(arguments), Caller::Model).await
}
