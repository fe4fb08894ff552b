//! Where an MCP server is, for one run.

use std::borrow::Cow;

use stepkeep_core::{Failure, FailureKind};
use stepkeep_engine::Context;
use stepkeep_expr::{Names, Template};
use stepkeep_tools::{McpServer, Program, Transport};

use crate::names::with_secrets;

pub struct DeclaredServer {
    /// All that is the same for every run.
    pub fixed: McpServer,
    /// These two read `run`, `context` and `secrets`. Runs for which they come out the same share a connection.
    pub url: Option<Template>,
    /// Headers, or variables for a command.
    pub settings: Vec<(String, Template)>,
}

impl DeclaredServer {
    fn fill(&self, names: &Names) -> Result<McpServer, Failure> {
        let mut server = McpServer { is_shared: false, ..self.fixed.clone() };
        if let (Transport::Http { url, .. }, Some(template)) = (&mut server.transport, &self.url) {
            *url = template.text(names)?;
        }
        let (Transport::Http { headers: settings, .. } | Transport::Stdio(Program { env: settings, .. })) =
            &mut server.transport;
        for (name, value) in &self.settings {
            settings.push((name.clone(), value.text(names)?));
        }
        Ok(server)
    }
}

pub(super) fn server_for<'a>(
    declared: Option<&'a DeclaredServer>,
    cx: &Context,
) -> Result<Cow<'a, McpServer>, Failure> {
    let declared = declared.ok_or_else(|| Failure::new(FailureKind::Tool, "its MCP server is not in .mcp.json"))?;
    if declared.url.is_none() && declared.settings.is_empty() {
        return Ok(Cow::Borrowed(&declared.fixed));
    }
    declared.fill(&with_secrets(Names::default().in_run(cx.run()), cx)).map(Cow::Owned)
}
