//! Tools of type `http`.

use std::path::PathBuf;

use async_trait::async_trait;
use percent_encoding::{CONTROLS, utf8_percent_encode};
use stepkeep_agent::{Destination, SimpleAction, Tool, ToolContext};
use stepkeep_core::{Failure, FailureKind, Impact, Secrets, TryError};
use stepkeep_expr::{Names, Template};
use stepkeep_http::Method;
use stepkeep_tools::{HttpCall, Output};

use super::{CALL, Declaration, ToolType};
use crate::fields::Shape::{Choice, MapOf, Object, Text};
use crate::fields::{Table, table};
use crate::reader::Reader;
use crate::yaml::{Kind, Node};

pub(super) const TYPE: ToolType = ToolType::new("http", FIELDS, read);

const METHODS: &[&str] = &["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"];

const FIELDS: Table = table! {
    "endpoint": Text, "http: the URL. `{{ args.x }}` in it is percent-encoded.";
    "method": Choice(METHODS), "http: the method. Default: GET.";
    "headers": MapOf(&Text), "http: headers to send.";
    "auth": Object(table! {
        "type": Choice(&["bearer", "token", "apikey", "none"]), "`apikey` is sent as X-API-Key, the others as a bearer token.";
        "credentials": Text, "The variable that holds it, as VAR or env:VAR.";
        "tokenPath": Text, "A file that holds it, and is read for each call.";
    }), "http: a credential to send.";
};

struct Http {
    method: Method,
    endpoint: Template,
    headers: Vec<(String, Template)>,
    token: Option<TokenFile>,
}

#[async_trait]
impl SimpleAction for Http {
    fn default_effect(&self) -> Impact {
        if matches!(self.method, Method::GET | Method::HEAD) { Impact::Read } else { Impact::Destructive }
    }

    fn open_files(&self) -> u32 {
        1
    }

    fn retries_by_default(&self) -> bool {
        true
    }

    fn destination(&self, names: &Names) -> Option<Destination> {
        let token = self.token.as_ref().map(TokenFile::read).transpose().ok()?;
        let templates = [&self.endpoint].into_iter().chain(self.headers.iter().map(|(_, value)| value));
        Destination::filled(format!("{} {token:?}", self.method), templates, names)
    }

    async fn send(&self, cx: &ToolContext<'_>) -> Result<Output, TryError> {
        let is_in_endpoint = |name: &String| {
            self.endpoint.paths().iter().any(|path| path.root == "args" && path.keys.first() == Some(name))
        };
        let mut arguments = cx.arguments.as_object().cloned().unwrap_or_default();
        arguments.retain(|name, _| !is_in_endpoint(name));

        let mut headers =
            vec![("idempotency-key".into(), utf8_percent_encode(&cx.idempotency_key, CONTROLS).to_string())];
        headers.extend(cx.fill_pairs(&self.headers)?);
        // The file may hold a newer token than the one that the run knows as a credential.
        let mut current = Secrets::default();
        if let Some(file) = &self.token {
            let token = file.read()?;
            current.add(&file.path.display().to_string(), &token);
            headers.push((file.header.into(), format!("{}{token}", file.prefix)));
        }

        let url = cx.fill(&self.endpoint)?;
        let call = HttpCall { method: self.method.clone(), url, headers, arguments, is_write: !cx.effect.is_read() };
        match call.send(&cx.host.client, cx.bounds).await {
            Ok(output) if self.token.is_some() => Ok(output.redacted(&current)),
            Ok(output) => Ok(output),
            Err(mut error) => {
                current.redact_text(&mut error.failure_mut().message);
                Err(error)
            }
        }
    }
}

/// A credential that is read for each call, since such files are rotated.
#[derive(Clone)]
pub(crate) struct TokenFile {
    pub(crate) path: PathBuf,
    header: &'static str,
    prefix: &'static str,
}

impl TokenFile {
    pub(crate) fn read(&self) -> Result<String, Failure> {
        let read = || {
            let found = self.path.metadata()?;
            if !found.is_file() || found.len() > 1 << 16 {
                return Err(std::io::Error::other("it is not a file of up to 64 KiB"));
            }
            std::fs::read_to_string(&self.path)
        };
        let unreadable = |error| {
            Failure::new(FailureKind::Tool, format!("cannot read the token in {}: {error}", self.path.display()))
        };
        Ok(read().map_err(unreadable)?.trim_start_matches('\u{FEFF}').trim().into())
    }
}

fn read(reader: &mut Reader<'_>, fields: Declaration<'_>) -> Vec<Tool> {
    reader.one_tool(fields, |reader, name| {
        let tool = Tool::new(name, reader.http(fields)?);
        Some(reader.with_declared_effect(tool, fields))
    })
}

impl Reader<'_> {
    fn http(&mut self, fields: Declaration<'_>) -> Option<Http> {
        let Some(node) = fields.get("endpoint") else {
            self.object(&fields.0.span, "this `http` tool has no `endpoint`, and so no implementation");
            return None;
        };
        let written = node.text().unwrap_or_default();
        for (name, value) in written.split(['?', '&']).skip(1).filter_map(|parameter| parameter.split_once('=')) {
            self.note_credentials(name, value);
        }
        if !["http://", "https://", "${", "{{"].iter().any(|start| written.to_lowercase().starts_with(start)) {
            self.object(&node.span, "an endpoint must begin with http:// or https://");
        }
        let method = fields.get("method").and_then(|method| self.choice(method, METHODS)?.parse().ok());
        let auth = fields.get("auth").and_then(|auth| Some((auth, self.auth_header(auth)?)));
        let mut headers: Vec<_> =
            auth.and_then(|(auth, header)| self.credentials(auth.get("credentials")?, header)).into_iter().collect();
        let token = auth.filter(|_| headers.is_empty()).and_then(|(auth, (header, prefix))| {
            let node = auth.get("tokenPath")?;
            self.refuse_template("tokenPath", node);
            let path = self.text(node)?;
            if path.chars().all(|c| c.is_ascii_uppercase() || c == '_') {
                self.warn(&node.span, "this is read as the name of a file")
                    .help(format!("for a variable, write `credentials: {path}`"));
            }
            Some(TokenFile { path: self.folder.join(path), header, prefix })
        });
        self.loader.needs.tokens.extend(token.clone());
        headers.extend(self.templates(fields.get("headers"), CALL));
        Some(Http {
            method: method.unwrap_or(Method::GET),
            endpoint: self.compile(node, CALL, Template::url)?,
            headers,
            token,
        })
    }

    /// The header that a credential goes in, and what stands before it there.
    fn auth_header(&mut self, auth: &Node) -> Option<(&'static str, &'static str)> {
        match auth.get("type").and_then(Node::text).unwrap_or("bearer").to_lowercase().as_str() {
            "none" => None,
            "bearer" | "token" => Some(("authorization", "Bearer ")),
            "apikey" | "api_key" => Some(("x-api-key", "")),
            other => {
                self.object(
                    &auth.span,
                    format!("`auth` of type `{other}` is not sent; write the header under `headers`"),
                );
                None
            }
        }
    }

    fn credentials(&mut self, node: &Node, (header, prefix): (&str, &str)) -> Option<(String, Template)> {
        let written = self.written(node)?;
        let value = if written.contains("${") {
            written.into()
        } else {
            format!("${{{}}}", written.trim_start_matches("env:"))
        };
        let text = format!("{prefix}{value}");
        if stepkeep_expr::variables(&text).next().is_none() {
            self.object(&node.span, "`credentials` must name a variable, such as API_TOKEN, so nothing is sent");
            return None;
        }
        self.note_credentials(header, &text);
        let node = Node { span: node.span.clone(), kind: Kind::Scalar { text: text.into(), quoted: true } };
        Some((header.into(), self.template(&node, &[])?))
    }
}
