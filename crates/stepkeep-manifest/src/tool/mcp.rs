//! Tools of type `mcp`, and `.mcp.json`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use stepkeep_agent::{Mcp, Tool, Unbound};
use stepkeep_core::{Secrets, json};
use stepkeep_expr::expand;
use stepkeep_tools::{ClientCredentials, McpServer, Transport};

use super::mcp_json::Entry;
use super::{Declaration, ToolType};
use crate::fields::Shape::Text;
use crate::fields::{Table, table};
use crate::reader::{Reader, reads_run_data};
use crate::text::ReadError;
use crate::yaml::{Node, Span};

pub(super) const TYPE: ToolType = ToolType {
    also_reads: &["endpoint", "headers", "command", "env", "include", "auth"],
    ignores_other_fields: true,
    ..ToolType::new("mcp", FIELDS, read)
};

const FIELDS: Table = table! {
    "server": Text, "mcp: an entry of .mcp.json. Or give `command` and `env`, or `endpoint` and `headers`.";
};

const FILE: &str = ".mcp.json";

fn read(reader: &mut Reader<'_>, fields: Declaration<'_>) -> Vec<Tool> {
    // One server is shared by all runs.
    for field in ["endpoint", "headers", "command", "env"] {
        if let Some(node) = fields.get(field) {
            reader.refuse_template(field, node);
        }
    }
    vec![reader.mcp(fields)]
}

impl Reader<'_> {
    fn mcp(&mut self, fields: Declaration<'_>) -> Tool {
        let named = fields.get("server").or(fields.0.get("name"));
        let name = named.and_then(Node::text).unwrap_or("mcp").to_owned();
        let (span, oauth) = (&named.unwrap_or(fields.0).span, fields.get("auth").and_then(|auth| self.mcp_auth(auth)));
        let entry = match fields.get("command").or(fields.get("endpoint")) {
            Some(_) => {
                let mut entry = serde_json::json!({"url": fields.get("endpoint").map(Node::as_written)});
                for field in ["command", "env", "headers"] {
                    entry[field] = fields.get(field).map(Node::as_written).into();
                }
                Ok((entry, self.folder.clone()))
            }
            None => self.listed(&name, span),
        };
        let disabled = entry.iter().filter_map(|(entry, _)| entry["disabledTools"].as_array()).flatten();
        let blocked = disabled.map(json::to_text).collect();
        let transport = entry.and_then(|(entry, folder)| self.transport(&entry, &folder, oauth));
        let server = transport.map(|transport| Arc::new(McpServer { name: name.clone(), transport })).map_err(|why| {
            let lack = format!("the MCP server `{name}` cannot be used: {why}");
            self.warn(span, &lack);
            self.loader.needs.missing.insert(lack);
        });
        let tool = self.with_declared_effect(Tool::new(name, Unbound), fields);
        let include =
            fields.get("include").or(fields.get("toolNames")).map(|names| self.names(names)).unwrap_or_default();
        let mcp = Mcp {
            server: server.ok(),
            include: include.into_iter().map(|(name, _)| name).collect(),
            blocked,
            effect: fields.get("effect").map(|_| tool.effect),
            idempotent: fields.get("idempotent").map(|_| tool.idempotent),
            ..Mcp::default()
        };
        Tool::new(tool.name, mcp)
    }

    fn mcp_auth(&mut self, auth: &Node) -> Option<ClientCredentials> {
        if auth.get("type").and_then(Node::text).is_some_and(|kind| kind.eq_ignore_ascii_case("oauth2")) {
            return self.leniently(|reader| reader.client_credentials(auth));
        }
        self.error_if_strict(
            &auth.span,
            "only `auth` of type `oauth2` is sent to an MCP server; write the header under `headers`",
        );
        None
    }

    /// Its entry, and that file's folder. `.mcp.json` belongs to the machine, as `.env` does, and may hold credentials.
    /// A run keeps no copy.
    fn listed(&mut self, name: &str, span: &Span) -> Result<(Value, PathBuf), String> {
        for folder in [self.folder.clone(), std::env::current_dir().unwrap_or_default()] {
            let path = folder.join(FILE);
            let text = match self.loader.read(&path) {
                Err(ReadError::Missing) => continue,
                text => text.map_err(|error| format!("cannot read {}: {error}", path.display()))?,
            };
            let listed =
                crate::parse_data(&text).map_err(|error| format!("{} is not valid JSON: {error}", path.display()))?;
            let Entry { fields: entry, ignored } = Entry::find(&listed, name, &folder, &self.loader.host.env)
                .map_err(|why| format!("{} {why}", path.display()))?;
            if !ignored.is_empty() {
                self.warn(
                    span,
                    format!("these fields of `{name}` in {FILE} have no effect here: {}", ignored.join(", ")),
                );
            }
            if let Some(template) = find_template(&entry) {
                return Err(format!(
                    "all runs share it, so `{template}` in {} would not be filled; write the value out, or use a ${{VARIABLE}}",
                    path.display()
                ));
            }
            let settings = ["env", "headers"].into_iter().filter_map(|field| entry[field].as_object()).flatten();
            let literal = settings
                .filter_map(|(name, value)| Some((name, value.as_str()?)))
                .filter(|(name, value)| Secrets::is_named_like_one(name) && !value.contains("${"));
            self.loader
                .needs
                .literal_credentials
                .extend(literal.map(|(name, value)| (name.clone(), value.trim_start_matches("Bearer ").into())));
            return Ok((entry, folder));
        }
        Err(format!(
            "give it a `command` or an `endpoint`, or list it in a {FILE} beside this file or in the working folder"
        ))
    }

    fn transport(
        &mut self,
        entry: &Value,
        folder: &Path,
        oauth: Option<ClientCredentials>,
    ) -> Result<Transport, String> {
        let list = |value: &Value| {
            value.as_array().cloned().unwrap_or_else(|| value.as_str().map(Value::from).into_iter().collect())
        };
        let argv: Vec<_> = [list(&entry["command"]), list(&entry["args"])]
            .concat()
            .iter()
            .map(|word| self.setting("", word))
            .collect();
        if !argv.is_empty() {
            let folder = entry.get("cwd").map_or(folder.into(), |cwd| folder.join(self.setting("", cwd)));
            self.loader.needs.folders.insert(folder.clone());
            let env = self.loader.host.inherited().into_iter().chain(self.settings(&entry["env"])).collect();
            return Ok(Transport::Stdio { argv, env, folder });
        }
        match entry.get("url").filter(|url| url.is_string()) {
            _ if entry["type"] == "sse" => {
                Err("the old `sse` transport is not supported; use its streamable HTTP address".into())
            }
            Some(url) => {
                Ok(Transport::Http { url: self.setting("", url), headers: self.settings(&entry["headers"]), oauth })
            }
            None => Err("it has neither a `command` nor a `url`".into()),
        }
    }

    fn settings(&mut self, map: &Value) -> Vec<(String, String)> {
        map.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), self.setting(name, value))).collect()
    }

    fn setting(&mut self, name: &str, value: &Value) -> String {
        let text = json::to_text(value);
        self.need_variables(&text);
        self.note_credentials(name, &text);

        expand(&text, &self.loader.host.env).unwrap_or(text)
    }
}

fn find_template(entry: &Value) -> Option<&str> {
    match entry {
        Value::String(text) if reads_run_data(text) => Some(text),
        Value::Array(items) => items.iter().find_map(find_template),
        Value::Object(fields) => fields.values().find_map(find_template),
        _ => None,
    }
}
