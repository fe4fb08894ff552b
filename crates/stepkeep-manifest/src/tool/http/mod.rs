//! Tools of type `http`, and what those of type `openapi` share with them.

mod action;
mod auth;
mod paging;
mod written;

use std::sync::Arc;

use stepkeep_agent::Tool;
use stepkeep_expr::Template;

pub(super) use self::action::{Http, Mapping, Settings};
pub(crate) use self::auth::TokenFile;
use self::paging::Paged;
pub(super) use self::written::Format;
use self::written::{FORMATS, METHODS};
use super::{Declaration, ToolType};
use crate::fields::Shape::{Any, Choice, Flag, MapOf, Text};
use crate::fields::{Expression, Table, table};
use crate::in_scope::{CALL, SECRETS};
use crate::reader::Reader;
use crate::yaml::Node;

pub(super) const TYPE: ToolType = ToolType::new("http", FIELDS, read);

const FIELDS: Table = table! {
    "endpoint": Text, "http, mcp: the URL. Each value in it is percent-encoded. openapi: what paths are added to.", Expression::Template(&[CALL, SECRETS]);
    "method": Choice(METHODS), "http: the method. Default: GET.";
    "headers": MapOf(&Text), "http, openapi, mcp: headers to send.", Expression::Template(&[CALL, SECRETS]);
    "body": Any, "http: the body. Default: the arguments that nothing else reads.", Expression::Template(&[CALL]);
    "body_format": Choice(FORMATS), "http: how the body is sent. Default: as `Content-Type` says, or else json.";
    "auth": auth::SHAPE, "http, openapi, mcp: a credential to send.";
    "full_response": Flag, "http, openapi: the output is {status, headers, body}.";
    "paging": paging::SHAPE, "http, openapi: reads all pages of a list.";
};

fn read(reader: &mut Reader<'_>, fields: Declaration<'_>) -> Vec<Tool> {
    reader.one_tool(fields, |reader, name| {
        let Some(endpoint) = fields.get("endpoint") else {
            reader.error_if_strict(&fields.0.span, "this `http` tool has no `endpoint`, and so no implementation");
            return None;
        };
        let endpoint = reader.endpoint(endpoint);
        let mapping = Arc::new(reader.written_request(fields));
        let settings = reader.http_settings(fields);
        let tool = reader.http_tool(name, Http { endpoint: endpoint?, settings, mapping }, fields);
        if let Some(paging) = fields.get("paging")
            && !tool.effect.is_read()
        {
            reader.error_if_strict(&paging.span, "`paging` has no effect on a tool whose `effect` is not `read`");
        }
        Some(tool)
    })
}

impl Reader<'_> {
    pub(super) fn endpoint(&mut self, node: &Node) -> Option<Template> {
        let written = node.text().unwrap_or_default();
        self.note_credentials_in_query(written);
        if !["http://", "https://", "${", "{{"].iter().any(|start| written.to_lowercase().starts_with(start)) {
            self.error_if_strict(&node.span, "an endpoint must begin with http:// or https://");
        }
        self.compile(node, &[CALL, SECRETS].concat(), Template::url)
    }

    pub(super) fn http_settings(&mut self, fields: Declaration<'_>) -> Settings {
        Settings {
            auth: fields.get("auth").and_then(|auth| self.auth(auth)),
            headers: self.templates(fields.get("headers"), CALL),
            full_response: fields.get("full_response").and_then(|flag| self.flag(flag)).unwrap_or(false),
        }
    }

    /// Only a read is paged.
    pub(super) fn http_tool(&mut self, name: &str, http: Http, fields: Declaration<'_>) -> Tool {
        let tool = self.with_declared_effect(Tool::new(name, http.clone()), fields);
        let Some(node) = fields.get("paging").filter(|_| tool.effect.is_read()) else { return tool };
        if http.settings.full_response {
            self.error_if_strict(
                &node.span,
                "a list of several pages has no one status, so `full_response` has no effect",
            );
        }
        // These expressions may read arguments that `paging.next` adds, so they are not checked against the schema.
        let mentioned = self.mentions.len();
        let paging = self.leniently(|reader| reader.paging(node));
        self.mentions.truncate(mentioned);
        match paging {
            Some(paging) => Tool { action: Arc::new(Paged { http, paging: Arc::new(paging) }), ..tool },
            None => tool,
        }
    }
}
