//! The tools of files, for code.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use stepkeep_agent::{Action, Host, Invocation, Tool};
use stepkeep_core::{Data, Failure, FailureKind};
use stepkeep_manifest::DeclaredTools;
use stepkeep_schema::Schema;

use crate::{Error, Kind, Program};

/// Makes tools of any type from a list of declarations, as they stand under `tools` in a file. Their credentials are
/// kept out of every run that the host drives from now on.
pub fn declare_tools(declarations: &Value, host: &Arc<Host>) -> Result<Vec<Tool>, Error> {
    let DeclaredTools { tools, credentials, missing_requirements } =
        DeclaredTools::read(declarations, host).map_err(Error::File)?;
    if !missing_requirements.is_empty() {
        return Err(Error::MissingRequirements(missing_requirements));
    }
    host.add_credentials(credentials);
    host.undos.lock().add(&tools);
    Ok(tools)
}

/// A tool that runs a program as a child. `input_schema` counts for a flow that has none of its own.
pub fn child_tool(name: &str, program: Arc<dyn Program>, input_schema: Option<Data>) -> Tool {
    let one_argument = |name: &str, schema: &Value| {
        Arc::new(json!({"type": "object", "required": [name], "properties": {name: schema}}))
    };
    let info = program.info();
    // Arguments are always an object, so any other input is one of them.
    let (parameters, is_wrapped) = match info.input_schema.clone().or(input_schema) {
        _ if info.kind != Kind::Flow => (Some(one_argument("message", &json!({"type": "string"}))), false),
        Some(schema) if schema.get("type").is_some_and(|kind| kind != "object") => {
            (Some(one_argument("input", &schema)), true)
        }
        schema => (schema, false),
    };
    Tool {
        description: info.description.clone(),
        parameters: parameters.and_then(|schema| Schema::new(schema).ok()),
        ..Tool::new(name, ChildProgram { program: program.clone(), is_wrapped })
    }
}

struct ChildProgram {
    program: Arc<dyn Program>,
    is_wrapped: bool,
}

impl ChildProgram {
    fn input(&self, tool: &Tool, arguments: &Data) -> Result<Data, Failure> {
        let input = if self.is_wrapped { Arc::new(arguments["input"].clone()) } else { arguments.clone() };
        self.program.accept(input).map_err(|fault| {
            Failure::new(FailureKind::Schema, format!("the arguments do not fit `{}`: {fault}", tool.name))
        })
    }
}

#[async_trait]
impl Action for ChildProgram {
    async fn call(&self, invocation: Invocation<'_>) -> Result<Data, Failure> {
        // Nobody is asked to approve what cannot run.
        self.input(invocation.tool, &invocation.arguments)?;
        let (cx, arguments) = invocation.approved().await?;
        cx.child("flow", self.program.flow(invocation.host), self.input(invocation.tool, &arguments)?).await
    }
}
