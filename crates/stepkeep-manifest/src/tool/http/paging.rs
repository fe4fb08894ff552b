//! `paging`: one call that reads a list page by page. Each page is a recorded call of its own.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use stepkeep_agent::{Action, Caller, Destination, Invocation, SimpleAction, Tool, ToolContext};
use stepkeep_core::{Data, Failure, FailureKind, Impact, TryError, closest, json};
use stepkeep_engine::Approval;
use stepkeep_expr::{Condition, Names, Path, Pattern};
use stepkeep_http::Url;
use stepkeep_tools::{Content, HttpAnswer, HttpCall, Output};

use super::action::{Http, value_of};
use crate::fields::Shape::{Any, Choice, Either, Number, Object, Text};
use crate::fields::{Shape, table};
use crate::reader::Reader;
use crate::yaml::Node;

pub(super) const SHAPE: Shape = Either(&[
    Choice(&["link"]),
    Object(table! {
        "items": Text, "The list in each page, as a template over `body`. Default: the body itself.";
        "next": Any, "The next page's URL, or a map of its arguments. Default: the Link header.";
        "if": Text, "A condition that holds while there are more pages.";
        "max_pages": Number, "Default: 100.";
    }),
]);

const PAGE: &[&str] = &["body", "headers", "args", "run"];
const DEFAULT_MAX_PAGES: u64 = 100;

/// A page is parsed whole, whoever has called the tool.
const MAX_PAGE: usize = 16 << 20;

/// The argument that holds a later page's address.
const URL: &str = "$url";

#[derive(Default)]
pub(in crate::tool) struct Paging {
    items: Option<Pattern>,
    next: Option<Pattern>,
    when: Option<Condition>,
    max_pages: Option<u64>,
}

pub(super) struct Paged {
    pub(super) http: Http,
    pub(super) paging: Arc<Paging>,
}

#[async_trait]
impl Action for Paged {
    fn has_calls_inside(&self) -> bool {
        false
    }

    fn default_effect(&self) -> Impact {
        SimpleAction::default_effect(&self.http)
    }

    fn retries_by_default(&self) -> bool {
        true
    }

    fn open_files(&self) -> u32 {
        1
    }

    async fn call(&self, invocation: Invocation<'_>) -> Result<Data, Failure> {
        let (cx, name, limit) = (invocation.cx, &invocation.tool.name, invocation.bounds().max_output);
        let mut page = self.read_page(&invocation, 1, invocation.arguments.clone()).await?;
        if page.get("items").is_none() {
            return Ok(bounded(&invocation, page["body"].clone()));
        }
        let first = cx.rewritten(invocation.key).unwrap_or(invocation.arguments.clone());
        let (mut items, mut size, mut seen) = (Vec::new(), 0, HashSet::new());
        let max_pages = self.paging.max_pages.unwrap_or(DEFAULT_MAX_PAGES);
        for number in 2.. {
            items.extend(page["items"].as_array().into_iter().flatten().cloned());
            size += page["items"].to_string().len();
            let Some(next) = page["next"].as_object() else { break };
            if !seen.insert(json::digest(&page["next"])) {
                let message =
                    format!("page {} of `{name}` leads back to an earlier one; check `paging.next`", number - 1);
                return Err(Failure::new(FailureKind::Tool, message));
            }
            if number > max_pages || size > limit {
                let which = if size > limit { "`max_output`" } else { "`max_pages`" };
                cx.warn(format!("`{name}` has more pages, and stopped at its {which}, after {}", number - 1));
                if invocation.caller == Caller::Model {
                    items.push("[There are more items, which were not read.]".into());
                }
                break;
            }
            let mut arguments = first.as_object().cloned().unwrap_or_default();
            arguments.shift_remove(URL);
            arguments.extend(next.clone());
            page = self.read_page(&invocation, number, Arc::new(arguments.into())).await?;
        }
        Ok(bounded(&invocation, items.into()))
    }
}

impl Paged {
    async fn read_page(&self, of: &Invocation<'_>, number: u64, arguments: Data) -> Result<Data, Failure> {
        let mut tool = Tool { max_output: Some(MAX_PAGE), ..of.tool.clone() };
        let mut key = of.key.to_owned();
        if number > 1 {
            // It is the call that has already been let through, with arguments that the server has chosen.
            (tool.approval, tool.parameters) = (Approval::Never, None);
            key += &format!(".page.{number}");
        }
        let page = Page { http: self.http.clone(), paging: self.paging.clone(), is_first: number == 1 };
        Action::call(&page, Invocation { tool: &tool, key: &key, arguments, ..*of }).await
    }
}

/// A step gets whole pages, and a model no more than its limit.
fn bounded(invocation: &Invocation<'_>, value: Value) -> Data {
    let output = Output::of_text(&json::to_text(&value), invocation.bounds().max_output);
    if !output.cut || invocation.caller != Caller::Model {
        return Arc::new(value);
    }
    invocation.warn_of_limits(&output);
    Arc::new(output.into_value(false, invocation.cx.secrets()))
}

/// Its result has `items` and the `next` page's arguments, or else the `body` of an answer that is no list.
struct Page {
    http: Http,
    paging: Arc<Paging>,
    is_first: bool,
}

#[async_trait]
impl SimpleAction for Page {
    fn destination(&self, names: &Names) -> Option<Destination> {
        let mut destination = self.http.destination(names)?;
        destination.details.push(self.paging.identity());
        Some(destination)
    }

    async fn send(&self, cx: &ToolContext<'_>) -> Result<Value, TryError> {
        let mut call = self.http.request(cx)?;
        if let (false, Some(url)) = (self.is_first, cx.arguments[URL].as_str()) {
            go_to(&mut call, url)?;
        }
        let answer = self.http.exchange(call, cx).await?;
        let link = answer.next_link().map(String::from);
        let HttpAnswer { url, headers, content, .. } = answer;
        let body = Arc::new(match content {
            Content::Text(text) => cx.read_as(text, true),
            binary => value_of(binary, cx),
        });
        let page = json!({"body": body, "headers": headers.into_iter().collect::<Value>()});
        let names = cx.names().clone().with("body", &body).with("headers", &Arc::new(page["headers"].clone()));
        let items = match &self.paging.items {
            Some(items) => items.value(&names).map_err(Failure::from)?,
            None => body.clone(),
        };
        let is_empty = items.is_null() || items.as_array().is_some_and(Vec::is_empty);
        let next = match self.paging.next(&page, &names, link, cx) {
            // Such as the id of the last item, where there is none.
            Err(_) if is_empty => Value::Null,
            next => next?,
        };
        let next = match next {
            Value::String(next) => json!({URL: url.join(&next).map_or(next, String::from)}),
            next => next,
        };
        match &*items {
            Value::Array(_) | Value::Null => Ok(json!({"items": items, "next": next})),
            _ if self.is_first && next.is_null() && self.paging.items.is_none() => Ok(json!({"body": body})),
            other => {
                let message =
                    format!("a page is {}, not a list; say where its list is in `paging.items`", json::kind(other));
                Err(Failure::new(FailureKind::Tool, message).into())
            }
        }
    }
}

/// The call's credentials go along, so the page must be at the same origin.
fn go_to(call: &mut HttpCall, next: &str) -> Result<(), Failure> {
    let urls = Url::parse(&call.url).ok().zip(Url::parse(next).ok());
    let Some((own, mut next)) = urls.filter(|(own, next)| own.origin() == next.origin()) else {
        let message = format!("the next page is not at the endpoint's origin: {}", json::excerpt(next, 200));
        return Err(Failure::new(FailureKind::Tool, message));
    };
    // The journal has the link with its credentials replaced.
    let is_credential = |name: &str, value: &str| value.contains("${") && own.query_pairs().any(|(own, _)| own == name);
    let mut pairs: Vec<_> =
        next.query_pairs().into_owned().filter(|(name, value)| !is_credential(name, value)).collect();
    let lacking: Vec<_> =
        own.query_pairs().into_owned().filter(|(own, _)| pairs.iter().all(|(name, _)| name != own)).collect();
    if !lacking.is_empty() {
        pairs.extend(lacking);
        next.query_pairs_mut().clear().extend_pairs(pairs);
    }
    (call.url, call.query) = (next.into(), Vec::new());
    Ok(())
}

impl Paging {
    /// A URL, a map of arguments, or null after the last page.
    fn next(&self, page: &Value, names: &Names, link: Option<String>, cx: &ToolContext<'_>) -> Result<Value, Failure> {
        if !self.when.as_ref().map_or(Ok(true), |when| when.holds(names))? {
            return Ok(Value::Null);
        }
        let Some(pattern) = &self.next else { return Ok(link.into()) };
        let next = match pattern.value(names) {
            Err(_) if pattern.paths().iter().any(|path| is_missing(path, page, cx)) => return Ok(Value::Null),
            next => Arc::unwrap_or_clone(next?),
        };
        let is_blank = |value: &Value| value.is_null() || value == "" || value == false;
        match next {
            next if is_blank(&next) || next.as_object().is_some_and(|fields| fields.values().any(is_blank)) => {
                Ok(Value::Null)
            }
            next @ (Value::String(_) | Value::Object(_)) => Ok(next),
            other => {
                let message =
                    format!("`paging.next` is {}; write a URL, or a map such as {{cursor: …}}", json::kind(&other));
                Err(Failure::new(FailureKind::Expression, message))
            }
        }
    }

    fn identity(&self) -> String {
        let patterns = [&self.items, &self.next].map(|pattern| format!("{:?}", pattern.as_ref().map(Pattern::paths)));
        format!("{patterns:?} {:?}", self.when.as_ref().map(|when| when.0.written()))
    }
}

/// Many APIs leave the cursor out of the last page. So a slip in its name would end the list in silence.
fn is_missing(path: &Path, page: &Value, cx: &ToolContext<'_>) -> bool {
    let Some(mut value) = page.get(&path.root) else { return false };
    for key in &path.keys {
        let Some(fields) = value.as_object() else { return value.is_null() };
        let Some(field) = fields.get(key) else {
            if let Some(near) = closest(key, fields.keys().map(String::as_str)) {
                cx.warn(format!("paging ended at a page that has no `{key}`; did you mean `{near}`?"));
            }
            return true;
        };
        value = field;
    }
    false
}

impl Reader<'_> {
    pub(super) fn paging(&mut self, node: &Node) -> Option<Paging> {
        if !node.is_map() {
            return self.choice(node, &["link"]).map(|_| Paging::default());
        }
        let mut pattern = |name| node.get(name).map(|written| self.pattern(written, PAGE));
        let (items, next) = (pattern("items"), pattern("next"));
        for (name, pattern) in [("items", &items), ("next", &next)] {
            if let (Some(written), true) = (node.get(name), pattern.as_ref().is_some_and(Pattern::is_literal)) {
                self.error(&written.span, format!("`{name}` reads nothing from the page"))
                    .help("write it as in \"{{ body.data }}\"");
            }
        }
        Some(Paging {
            items,
            next,
            when: node.get("if").and_then(|when| self.condition(when, PAGE)),
            max_pages: node.get("max_pages").and_then(|most| self.count(most, 1)),
        })
    }
}
