//! `paging`: one call that reads a list page by page. Each page is a recorded call of its own.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use stepkeep_agent::{Action, Caller, Destination, Invocation, SimpleAction, Tool, ToolContext};
use stepkeep_core::{Data, Failure, FailureKind, Impact, Secrets, TryError, closest, json};
use stepkeep_engine::Approval;
use stepkeep_expr::{Condition, Names, Path, Pattern};
use stepkeep_http::Url;
use stepkeep_tools::{Content, HttpAnswer, HttpCall, Output};

use super::action::{Http, value_of};
use crate::fields::Shape::{Any, Choice, Either, Number, Object, Text};
use crate::fields::{Expression, Shape, table};
use crate::in_scope::PAGE;
use crate::reader::Reader;
use crate::yaml::Node;

pub(super) const SHAPE: Shape = Either(&[
    Choice(&["link"]),
    Object(table! {
        "items": Text, "The list in each page. Default: the body itself.", Expression::Template(&[PAGE]);
        "next": Any, "The next page's URL, or a map of its arguments. Default: the Link header.", Expression::Template(&[PAGE]);
        "if": Text, "It holds while there are more pages.", Expression::Condition(&[PAGE]);
        "max_pages": Number, "Default: 100.";
    }),
]);

const DEFAULT_MAX_PAGES: u64 = 100;

/// A page is parsed whole, whoever has called the tool.
const MAX_PAGE: usize = 16 << 20;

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
        let cx = invocation.cx;
        let name = &invocation.tool.name;
        let limit = invocation.bounds().max_output;
        let mut page = self.read_page(&invocation, 1, invocation.arguments.clone(), None).await?;
        if let Some(body) = page.body {
            return Ok(bounded(&invocation, body));
        }
        let first = cx.rewritten(invocation.key).unwrap_or(invocation.arguments.clone());
        let max_pages = self.paging.max_pages.unwrap_or(DEFAULT_MAX_PAGES);
        let mut items = Vec::new();
        let mut size = 0;
        let mut seen = HashSet::new();
        let mut number = 1;
        loop {
            size += json!(page.items).to_string().len();
            items.extend(page.items);
            let Some(next) = page.next else { break };
            if !seen.insert(json::digest(&json!(next))) {
                let message = format!("page {number} of `{name}` leads back to an earlier one; check `paging.next`");
                return Err(Failure::new(FailureKind::Tool, message));
            }
            if number >= max_pages || size > limit {
                let which = if size > limit { "`max_output`" } else { "`max_pages`" };
                cx.warn(format!("`{name}` has more pages, and stopped at its {which}, after {number}"));
                if invocation.caller == Caller::Model {
                    items.push("[There are more items, which were not read.]".into());
                }
                break;
            }
            number += 1;
            page = match next {
                NextPage::Url(url) => self.read_page(&invocation, number, first.clone(), Some(url)).await?,
                NextPage::Arguments(changed) => {
                    let mut arguments = first.as_object().cloned().unwrap_or_default();
                    arguments.extend(changed);
                    self.read_page(&invocation, number, Arc::new(arguments.into()), None).await?
                }
            };
        }
        Ok(bounded(&invocation, items.into()))
    }
}

impl Paged {
    async fn read_page(
        &self,
        of: &Invocation<'_>,
        number: u64,
        arguments: Data,
        url: Option<String>,
    ) -> Result<Page, Failure> {
        let mut tool = Tool { max_output: Some(MAX_PAGE), ..of.tool.clone() };
        let mut key = of.key.to_owned();
        if number > 1 {
            // The call was approved with its first page, and the server has chosen these arguments.
            tool.approval = Approval::Never;
            tool.parameters = None;
            key += &format!(".page.{number}");
        }
        let read = ReadPage { http: self.http.clone(), paging: self.paging.clone(), is_first: number == 1, url };
        let output = Action::call(&read, Invocation { tool: &tool, key: &key, arguments, ..*of }).await?;
        // A hook may have put anything in its place.
        Ok(Page::deserialize(&*output).unwrap_or_else(|_| Page::of_body(&output)))
    }
}

/// The recorded result of reading one page. Its tag tells a reader of the journal that this is not the call's whole result.
#[derive(Serialize, Deserialize)]
#[serde(tag = "$page", rename = "list")]
struct Page {
    items: Vec<Value>,
    next: Option<NextPage>,
    /// An answer that is no list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    body: Option<Value>,
}

impl Page {
    fn of_body(body: &Value) -> Self {
        Self { items: Vec::new(), next: None, body: Some(body.clone()) }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum NextPage {
    Url(String),
    Arguments(Map<String, Value>),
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

struct ReadPage {
    http: Http,
    paging: Arc<Paging>,
    is_first: bool,
    /// In place of the endpoint.
    url: Option<String>,
}

#[async_trait]
impl SimpleAction for ReadPage {
    fn destination(&self, names: &Names) -> Option<Destination> {
        let mut destination = self.http.destination(names)?;
        destination.details.push(self.paging.identity());
        destination.details.extend(self.url.clone());
        Some(destination)
    }

    async fn send(&self, cx: &ToolContext<'_>) -> Result<Value, TryError> {
        let mut call = self.http.request(cx)?;
        if let Some(url) = &self.url {
            go_to(&mut call, url)?;
        }
        let answer = self.http.exchange(call, cx).await?;
        let link = answer.next_link().map(String::from);
        let HttpAnswer { url, headers, content, .. } = answer;
        let body = Arc::new(match content {
            Content::Text(text) => cx.read_as(text, true),
            binary => value_of(binary, cx),
        });
        if !self.is_first && *body == "" {
            return Ok(json!(Page { items: Vec::new(), next: None, body: None }));
        }
        let answer = json!({"body": body, "headers": headers.into_iter().collect::<Value>()});
        let names = cx.names().clone().with("body", &body).with("headers", &Arc::new(answer["headers"].clone()));
        let items = match &self.paging.items {
            Some(items) => items.value(&names).map_err(Failure::from)?,
            None => body.clone(),
        };
        let is_empty = items.is_null() || items.as_array().is_some_and(Vec::is_empty);
        let next = match self.paging.next(&answer, &names, link, cx) {
            _ if is_empty && self.paging.only_counts() => None,
            // Such as the id of the last item, where there is none.
            Err(_) if is_empty => None,
            Ok(Some(NextPage::Url(next))) => Some(NextPage::Url(url.join(&next).map_or(next, String::from))),
            next => next?,
        };
        match &*items {
            Value::Array(_) | Value::Null => {
                Ok(json!(Page { items: items.as_array().cloned().unwrap_or_default(), next, body: None }))
            }
            _ if self.is_first && next.is_none() && self.paging.items.is_none() => Ok(json!(Page::of_body(&body))),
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
    let Some((endpoint, mut next)) = urls.filter(|(endpoint, next)| endpoint.origin() == next.origin()) else {
        let message = format!("the next page is not at the endpoint's origin: {}", json::excerpt(next, 200));
        return Err(Failure::new(FailureKind::Tool, message));
    };
    for (name, value) in endpoint.query_pairs() {
        let needs_credential = match next.query_pairs().find(|(other, _)| *other == name) {
            // The journal has the link with its credentials replaced.
            Some((_, linked)) => linked.contains("${"),
            None => Secrets::is_named_like_one(&name),
        };
        if needs_credential {
            let others: Vec<_> = next.query_pairs().into_owned().filter(|(other, _)| *other != name).collect();
            next.query_pairs_mut().clear().extend_pairs(others).append_pair(&name, &value);
        }
    }
    call.url = next.into();
    call.query.clear();
    Ok(())
}

impl Paging {
    fn next(
        &self,
        answer: &Value,
        names: &Names,
        link: Option<String>,
        cx: &ToolContext<'_>,
    ) -> Result<Option<NextPage>, Failure> {
        if !self.when.as_ref().map_or(Ok(true), |when| when.holds(names))? {
            return Ok(None);
        }
        let Some(pattern) = &self.next else { return Ok(link.map(NextPage::Url)) };
        let next = match pattern.value(names) {
            Err(_) if pattern.paths().iter().any(|path| is_missing(path, answer, cx)) => return Ok(None),
            next => Arc::unwrap_or_clone(next?),
        };
        let is_blank = |value: &Value| value.is_null() || value == "" || value == false;
        match next {
            next if is_blank(&next) => Ok(None),
            Value::String(url) => Ok(Some(NextPage::Url(url))),
            Value::Object(arguments) if arguments.values().any(is_blank) => Ok(None),
            Value::Object(arguments) => Ok(Some(NextPage::Arguments(arguments))),
            other => {
                let message =
                    format!("`paging.next` is {}; write a URL, or a map such as {{cursor: …}}", json::kind(&other));
                Err(Failure::new(FailureKind::Expression, message))
            }
        }
    }

    /// Whether `next` is a counter, so that only an empty page can tell where the list ends.
    fn only_counts(&self) -> bool {
        self.when.is_none() && self.next.as_ref().is_some_and(|next| !next.reads("body") && !next.reads("headers"))
    }

    /// For the cache. A recorded page holds what these expressions made of the answer, and not the answer itself.
    fn identity(&self) -> String {
        let when = self.when.as_ref().map(|when| when.0.written());
        json!([self.items.as_ref().map(as_written), self.next.as_ref().map(as_written), when]).to_string()
    }
}

fn as_written(pattern: &Pattern) -> Value {
    match pattern {
        Pattern::Literal(value) => Value::clone(value),
        Pattern::Template(template) => template.written().into(),
        Pattern::List(items) => items.iter().map(as_written).collect(),
        Pattern::Map(fields) => fields.iter().map(|(name, field)| (name.clone(), as_written(field))).collect(),
    }
}

/// Many APIs leave the cursor out of the last page. A misspelt name looks the same, so a near miss is warned of.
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
            if let Some(written) = node.get(name)
                && pattern.as_ref().is_some_and(Pattern::is_literal)
            {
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

#[cfg(test)]
mod tests {
    use stepkeep_core::Env;
    use stepkeep_expr::Template;

    use super::*;

    #[test]
    fn expressions_that_read_the_same_names_do_not_share_cached_pages() {
        let pattern = |text: &str| Some(Pattern::Template(Template::new(text, &Env::default()).unwrap()));
        let identity =
            |items, next| Paging { items: pattern(items), next: pattern(next), ..Paging::default() }.identity();
        let plain = identity("{{ body.data }}", "{{ body.next }}");
        assert_eq!(plain, identity("{{ body.data }}", "{{ body.next }}"));
        assert_ne!(plain, identity("{{ body.data | sort }}", "{{ body.next }}"));
        assert_ne!(plain, identity("{{ body.data }}", "{{ body.next }}&all=true"));
    }
}
