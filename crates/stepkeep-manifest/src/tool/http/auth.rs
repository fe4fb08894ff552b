//! `auth`: the credential that a call carries.

use std::path::PathBuf;

use stepkeep_agent::ToolContext;
use stepkeep_core::{Failure, FailureKind, TryError};
use stepkeep_expr::{Template, variables};
use stepkeep_tools::{ClientCredentials, basic_auth};

use crate::fields::Shape::{Choice, MapOf, Names, Object, Text};
use crate::fields::{Shape, table};
use crate::reader::Reader;
use crate::yaml::{Kind, Node};

pub(super) const SHAPE: Shape = Object(table! {
    "type": Choice(&["bearer", "token", "apikey", "basic", "oauth2", "none"]), "`apikey` is sent as X-API-Key. Default: bearer.";
    "credentials": Text, "bearer, apikey: the variable that holds it, as VAR or env:VAR.";
    "tokenPath": Text, "bearer, apikey: a file that holds it, and is read for each call.";
    "username": Text, "basic: the user's name.";
    "password": Text, "basic: the password, as a ${VARIABLE}.";
    "token_url": Text, "oauth2: where tokens are granted. An MCP server can name it by itself.";
    "client_id": Text, "oauth2: the client's id.";
    "client_secret": Text, "oauth2: its secret, as a ${VARIABLE}.";
    "scopes": Names, "oauth2: the scopes to ask for.";
    "params": MapOf(&Text), "oauth2: more fields for the token's request, such as `audience`.";
});

#[derive(Clone)]
pub(super) enum Auth {
    /// A header's name, and its value with the variable that holds the credential.
    Variable(&'static str, Template),
    File(TokenFile),
    /// Encoded for its header.
    Basic(String),
    Client(ClientCredentials),
}

pub(super) struct Credential {
    pub(super) header: (String, String),
    /// The part that no variable holds, and that the run therefore would not keep out of its journal.
    pub(super) secret: String,
}

impl Auth {
    /// `refused` is the secret that the server has just turned away.
    pub(super) async fn credential(&self, cx: &ToolContext<'_>, refused: Option<&str>) -> Result<Credential, TryError> {
        let (header, prefix, secret) = match self {
            Self::Variable(header, value) => {
                return Ok(Credential { header: (header.to_string(), cx.fill(value)?), secret: String::new() });
            }
            Self::File(file) => (file.header, file.prefix, file.read()?),
            Self::Basic(encoded) => ("authorization", "Basic ", encoded.clone()),
            Self::Client(client) => {
                let token = cx.host.tokens.get(client, refused, &cx.host.client, cx.bounds.timeout).await?;
                ("authorization", "Bearer ", token)
            }
        };
        Ok(Credential { header: (header.into(), format!("{prefix}{secret}")), secret })
    }

    /// What tells this credential from others, so that they do not share cached results.
    pub(super) fn identity(&self, names: &stepkeep_expr::Names) -> Option<String> {
        match self {
            Self::Variable(_, value) => value.text(names).ok(),
            Self::File(file) => file.read().ok(),
            Self::Basic(encoded) => Some(encoded.clone()),
            Self::Client(client) => Some(client.identity()),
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

impl Reader<'_> {
    pub(super) fn auth(&mut self, auth: &Node) -> Option<Auth> {
        let (header, prefix) = match auth.get("type").and_then(Node::text).unwrap_or("bearer").to_lowercase().as_str() {
            "none" => return None,
            "bearer" | "token" => ("authorization", "Bearer "),
            "apikey" | "api_key" => ("x-api-key", ""),
            "basic" | "oauth2" if !self.loader.definition.edition.shapes_http_requests() => return None,
            "basic" => return self.leniently(|reader| reader.basic(auth)),
            "oauth2" => {
                return self.leniently(|reader| {
                    reader.required(auth, "token_url");
                    reader.client_credentials(auth).map(Auth::Client)
                });
            }
            other => {
                self.error_if_strict(
                    &auth.span,
                    format!("`auth` of type `{other}` is not sent; write the header under `headers`"),
                );
                return None;
            }
        };
        if auth.is_map() && auth.get("credentials").is_none() && auth.get("tokenPath").is_none() {
            self.warn(&auth.span, "this `auth` has neither `credentials` nor `tokenPath`, so nothing is sent")
                .help("give one of them, or write `type: basic` or `type: oauth2`");
        }
        if let Some(value) = auth.get("credentials").and_then(|node| self.credentials(node, header, prefix)) {
            return Some(Auth::Variable(header, value));
        }
        let node = auth.get("tokenPath")?;
        let path = self.fixed_text("tokenPath", node)?;
        if path.chars().all(|c| c.is_ascii_uppercase() || c == '_') {
            self.warn(&node.span, "this is read as the name of a file")
                .help(format!("for a variable, write `credentials: {path}`"));
        }
        let file = TokenFile { path: self.folder.join(path), header, prefix };
        self.loader.needs.tokens.push(file.clone());
        Some(Auth::File(file))
    }

    fn credentials(&mut self, node: &Node, header: &str, prefix: &str) -> Option<Template> {
        let written = self.written(node)?;
        let value = if written.contains("${") {
            written.into()
        } else {
            format!("${{{}}}", written.trim_start_matches("env:"))
        };
        let text = format!("{prefix}{value}");
        if variables(&text).next().is_none() {
            self.error_if_strict(
                &node.span,
                "`credentials` must name a variable, such as API_TOKEN, so nothing is sent",
            );
            return None;
        }
        self.note_credentials(header, &text);
        self.template(&Node { span: node.span.clone(), kind: Kind::Scalar { text: text.into(), quoted: true } }, &[])
    }

    /// Some APIs take a key as the user's name, with no password.
    fn basic(&mut self, auth: &Node) -> Option<Auth> {
        let user = self.required(auth, "username")?;
        let password = match auth.get("password") {
            Some(password) => self.secret("password", password)?,
            None => {
                self.note_credentials("key", user.text().unwrap_or_default());
                String::new()
            }
        };
        Some(Auth::Basic(basic_auth(&self.fixed_text("username", user)?, &password)))
    }

    pub(in crate::tool) fn client_credentials(&mut self, auth: &Node) -> Option<ClientCredentials> {
        let (id, secret) = (self.required(auth, "client_id"), self.required(auth, "client_secret"));
        let scopes = self.plain_names(auth.get("scopes"));
        let mut fields = Vec::new();
        if !scopes.is_empty() {
            fields.push(("scope".into(), scopes.join(" ")));
        }
        for entry in self.map(auth.get("params")) {
            self.note_credentials(&entry.name, entry.value.text().unwrap_or_default());
            fields.push((entry.name.to_string(), self.fixed_text("params", &entry.value)?));
        }
        Some(ClientCredentials {
            token_url: auth.get("token_url").and_then(|url| self.fixed_text("token_url", url)).unwrap_or_default(),
            client_id: self.fixed_text("client_id", id?)?,
            client_secret: self.secret("client_secret", secret?)?,
            fields,
        })
    }

    fn secret(&mut self, field: &str, node: &Node) -> Option<String> {
        let written = self.written(node)?;
        self.note_credentials(field, written);
        if variables(written).next().is_none() {
            self.warn(&node.span, format!("this `{field}` is written out, so it is stored with each run"))
                .help("write it as a ${VARIABLE}");
        }
        self.fixed_text(field, node)
    }

    fn fixed_text(&mut self, field: &str, node: &Node) -> Option<String> {
        self.refuse_template(field, node);
        self.text(node)
    }
}
