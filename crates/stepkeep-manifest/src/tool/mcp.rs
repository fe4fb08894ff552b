//! Tools of type `mcp`, and `.mcp.json`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use stepkeep_agent::{DeclaredServer, Mcp, Tool, Unbound};
use stepkeep_core::{Env, Secrets, json};
use stepkeep_expr::{Template, expand};
use stepkeep_tools::{ClientCredentials, McpServer, Program, Transport};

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
    if let Some(node) = fields.get("command") {
        reader.refuse_template("command", node);
    }
    for field in ["endpoint", "headers", "env"] {
        let node = fields.get(field);
        let values = node.into_iter().chain(node.into_iter().flat_map(Node::entries).map(|entry| &entry.value));
        for value in values.filter(|value| value.text().is_some_and(|text| !is_per_run(text))) {
            reader.refuse_template(field, value);
        }
    }
    vec![reader.mcp(fields)]
}

impl Reader<'_> {
    fn mcp(&mut self, fields: Declaration<'_>) -> Tool {
        let named = fields.get("server").or(fields.0.get("name"));
        let name = named.and_then(Node::text).unwrap_or("mcp").to_owned();
        let span = &named.unwrap_or(fields.0).span;
        let oauth = fields.get("auth").and_then(|auth| self.mcp_auth(auth));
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
        let mut server = entry.and_then(|(entry, folder)| self.server(&name, entry, &folder, oauth)).map_err(|why| {
            let message = format!("the MCP server `{name}` cannot be used: {why}");
            self.warn(span, &message);
            self.loader.needs.missing.insert(message);
        });
        if let Ok(server) = &mut server {
            self.confine(&mut server.fixed.transport, fields);
        }
        let tool = self.with_declared_effect(Tool::new(name, Unbound), fields);
        let mcp = Mcp {
            server: server.ok().map(Arc::new),
            include: self.plain_names(fields.include()),
            blocked,
            effect: fields.get("effect").map(|_| tool.effect),
            idempotent: fields.get("idempotent").map(|_| tool.idempotent),
            ..Mcp::default()
        };
        Tool::new(tool.name, mcp)
    }

    fn confine(&mut self, transport: &mut Transport, fields: Declaration<'_>) {
        match (transport, fields.get("sandbox")) {
            (Transport::Stdio(program), _) => {
                program.sandbox = self.sandbox_for_program(fields, program.folder.clone())
            }
            (Transport::Http { .. }, Some(asked)) => {
                self.error_if_strict(&asked.span, "`sandbox` has no effect on a server that is not started here");
            }
            (Transport::Http { .. }, None) => {}
        }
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

    /// The server's entry in `.mcp.json`, and the folder of that file. A run keeps no copy of the file, since it
    /// belongs to the machine, as `.env` does, and may hold credentials.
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
            if let Some(template) = find_unfilled(&entry) {
                return Err(format!(
                    "`{template}` in {} would not be filled; only `url`, `headers` and `env` can read `run`, `context` and `secrets`",
                    path.display()
                ));
            }
            let settings = ["env", "headers"].into_iter().filter_map(|field| entry[field].as_object()).flatten();
            let literal = settings.filter_map(|(name, value)| Some((name, value.as_str()?))).filter(|(name, value)| {
                Secrets::is_named_like_one(name) && !value.contains("${") && !is_per_run(value)
            });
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

    /// The values that differ from run to run are taken out of the entry, to be filled for each.
    fn server(
        &mut self,
        name: &str,
        mut entry: Value,
        folder: &Path,
        oauth: Option<ClientCredentials>,
    ) -> Result<DeclaredServer, String> {
        let env = self.loader.host.env.clone();
        self.note_credentials_in_query(entry["url"].as_str().unwrap_or_default());
        let url = entry["url"].as_str().filter(|url| is_per_run(url)).map(|url| Template::url(url, &env)).transpose();
        let field = if entry["command"].is_null() { "headers" } else { "env" };
        let mut settings = Vec::new();
        if let Some(written) = entry.get_mut(field).and_then(Value::as_object_mut) {
            for (name, value) in written.clone() {
                let Some(text) = value.as_str().filter(|text| is_per_run(text)) else { continue };
                self.need_variables(text);
                self.note_credentials(&name, text);
                written.shift_remove(&name);
                settings.push((name, Template::new(text, &env).map_err(|fault| fault.to_string())?));
            }
        }
        let fixed = McpServer { name: name.into(), transport: self.transport(&entry, folder, oauth)?, is_shared: true };
        Ok(DeclaredServer { fixed, url: url.map_err(|fault| fault.to_string())?, settings })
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
            return Ok(Transport::Stdio(Program { argv, env, folder, sandbox: None }));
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

/// Whether it is a template that reads only what a server can be given for each run.
fn is_per_run(text: &str) -> bool {
    Template::new(text, &Env::default()).is_ok_and(|template| {
        let paths = template.paths();
        !paths.is_empty() && paths.iter().all(|path| ["run", "context", "secrets"].contains(&path.root.as_str()))
    })
}

fn find_unfilled(entry: &Value) -> Option<&str> {
    entry.as_object()?.iter().find_map(|(field, value)| {
        let may_be_filled = ["url", "headers", "env"].contains(&field.as_str());
        let values = value.as_object().map_or_else(|| vec![value], |settings| settings.values().collect());
        values.into_iter().filter_map(find_template).find(|text| !(may_be_filled && is_per_run(text)))
    })
}

fn find_template(entry: &Value) -> Option<&str> {
    match entry {
        Value::String(text) if reads_run_data(text) => Some(text),
        Value::Array(items) => items.iter().find_map(find_template),
        Value::Object(fields) => fields.values().find_map(find_template),
        _ => None,
    }
}
