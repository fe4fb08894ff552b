//! YAML, and so JSON, as a tree that knows where each part was written.
//!
//! A scalar keeps its text. What it means is for the field that reads it to say, so `no` and `1.10`
//! stay text where text is expected.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle, StrInput};
use serde_json::Value;

const MAX_DEPTH: usize = 64;

/// With aliases expanded. Each 64 bytes of text count as one more value.
const MAX_VALUES: usize = 250_000;

pub(crate) type Span = Range<usize>;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) span: Span,
    pub(crate) kind: Kind,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Scalar { text: Rc<str>, quoted: bool },
    List(Rc<[Node]>),
    Map(Rc<[Entry]>),
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) name: Rc<str>,
    pub(crate) span: Span,
    pub(crate) value: Node,
}

pub(crate) struct Fault {
    pub(crate) span: Span,
    pub(crate) message: String,
}

impl Node {
    pub(crate) fn text(&self) -> Option<&str> {
        if let Kind::Scalar { text, .. } = &self.kind { Some(text) } else { None }
    }

    /// Empty unless it is a map.
    pub(crate) fn entries(&self) -> &[Entry] {
        if let Kind::Map(entries) = &self.kind { entries } else { &[] }
    }

    /// A list's items, or else the value itself as the only one.
    pub(crate) fn one_or_many(&self) -> &[Self] {
        if let Kind::List(items) = &self.kind { items } else { std::slice::from_ref(self) }
    }

    pub(crate) fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| &*entry.name == name)
    }

    /// A field that is null counts as left out.
    pub(crate) fn get(&self, name: &str) -> Option<&Self> {
        self.entry(name).map(|entry| &entry.value).filter(|value| !value.is_null())
    }

    /// The field at a dotted path.
    pub(crate) fn at(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, Self::get)
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self.kind, Kind::Map(_))
    }

    pub(crate) fn is_null(&self) -> bool {
        self.unquoted() == Some(Value::Null)
    }

    /// The null, truth value or number that an unquoted scalar spells, if it spells one.
    pub(crate) fn unquoted(&self) -> Option<Value> {
        let Kind::Scalar { text, quoted: false } = &self.kind else { return None };
        match &**text {
            "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
            "true" | "True" | "TRUE" => Some(true.into()),
            "false" | "False" | "FALSE" => Some(false.into()),
            // As in JSON: `007`, and a whole number that would lose digits, are text.
            text => text
                .parse::<serde_json::Number>()
                .ok()
                .filter(|n| !n.is_f64() || text.contains(['.', 'e', 'E']))
                .map(Value::Number),
        }
    }

    /// With every scalar as text, and its variables as they are written.
    pub(crate) fn as_written(&self) -> Value {
        match &self.kind {
            Kind::Scalar { text, .. } => (**text).into(),
            Kind::List(items) => items.iter().map(Self::as_written).collect(),
            Kind::Map(entries) => {
                entries.iter().map(|entry| (entry.name.to_string(), entry.value.as_written())).collect()
            }
        }
    }

    pub(crate) fn describe(&self) -> &'static str {
        match self.kind {
            _ if self.is_null() => "nothing",
            Kind::Scalar { .. } => "a single value",
            Kind::List(_) => "a list",
            Kind::Map(_) => "a map",
        }
    }
}

/// The documents of a text, each parsed only when it is asked for.
pub(crate) struct Documents<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    values: usize,
    max_values: usize,
}

/// A list or a map whose end has not been read yet.
struct Open {
    start: usize,
    /// The parser's number for its anchor, or 0 if it has none.
    anchor: usize,
    is_map: bool,
    children: Vec<Node>,
    /// How many values had been read when it began.
    values_before: usize,
    /// The levels of nesting in its deepest child.
    height: usize,
}

impl<'a> Documents<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, parser: Parser::new_from_str(text), values: 0, max_values: MAX_VALUES }
    }

    pub(crate) fn with_limit(self, max_values: usize) -> Self {
        Self { max_values, ..self }
    }

    pub(crate) fn next(&mut self) -> Result<Option<Node>, Fault> {
        let mut open = Vec::<Open>::new();
        // For each anchor: its node, and that node's count of values and height.
        let mut anchors = HashMap::<usize, (Node, usize, usize)>::new();
        while let Some(event) = self.parser.next_event() {
            let (event, span) = event
                .map_err(|error| syntax_fault(self.text, error.marker().byte_offset().unwrap_or(0), &error.info()))?;
            let span = span.byte_range().unwrap_or_default();
            let fault = |message: String| Fault { span: span.clone(), message };
            let too_deep = || fault(format!("this is nested deeper than the limit of {MAX_DEPTH} levels"));
            if let Some(tag) = event.tag().filter(|tag| !tag.is_yaml_core_schema()) {
                return Err(fault(format!(
                    "`{}` is a YAML tag, which has no meaning here; put the text in quotes",
                    tag.original()
                )));
            }
            let (anchor, values_before) = (event.anchor_id().unwrap_or(0), self.values);
            let (node, anchor, values_before, height) = match &event {
                Event::SequenceStart { .. } | Event::MappingStart { .. } if open.len() == MAX_DEPTH => {
                    return Err(too_deep());
                }
                Event::SequenceStart { .. } | Event::MappingStart { .. } => {
                    let is_map = matches!(event, Event::MappingStart { .. });
                    open.push(Open {
                        start: span.start,
                        anchor,
                        is_map,
                        children: Vec::new(),
                        values_before,
                        height: 0,
                    });
                    continue;
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    let Some(Open { start, anchor, is_map, children, values_before, height }) = open.pop() else {
                        continue;
                    };
                    let kind = if is_map { Kind::Map(entries(&children)?.into()) } else { Kind::List(children.into()) };
                    (Node { span: start..span.end.max(start), kind }, anchor, values_before, height + 1)
                }
                Event::Scalar { value, style, .. } => {
                    self.values += value.len() / 64;
                    let quoted = !matches!(style, ScalarStyle::Plain { .. })
                        || event.tag().is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                    // The parser writes `~` for a value that was left empty.
                    let text = if span.is_empty() && !quoted { "" } else { value };
                    (
                        Node { span: span.clone(), kind: Kind::Scalar { text: text.into(), quoted } },
                        anchor,
                        values_before,
                        0,
                    )
                }
                Event::Alias { anchor_id, .. } => {
                    let (node, values, height) = anchors
                        .get(anchor_id)
                        .ok_or_else(|| fault("this alias stands inside its own anchor".into()))?;
                    self.values += values;
                    (node.clone(), 0, values_before, *height)
                }
                _ => continue,
            };
            self.values += 1;
            if self.values > self.max_values {
                return Err(fault(format!(
                    "with its aliases expanded, the file passes the limit of {} values",
                    self.max_values
                )));
            }
            if open.len() + height > MAX_DEPTH {
                return Err(too_deep());
            }
            if anchor != 0 {
                anchors.insert(anchor, (node.clone(), self.values - values_before, height));
            }
            let Some(parent) = open.last_mut() else { return Ok(Some(node)) };
            parent.height = parent.height.max(height);
            parent.children.push(node);
        }
        Ok(None)
    }
}

/// `at` is where the parser has stopped, and `cause` is why.
fn syntax_fault(text: &str, at: usize, cause: &str) -> Fault {
    // The parser points at the value that a tab on a later line seems to continue, and not at the tab.
    if cause.contains("tab") {
        let mut tabs = text.match_indices('\t').map(|(tab, _)| tab).filter(|tab| *tab + 1 >= at);
        if let Some(tab) = tabs.find(|tab| text[..*tab].trim_end_matches(' ').ends_with('\n')) {
            return Fault {
                span: tab..tab,
                message: "this line is indented with a tab, and YAML takes only spaces".into(),
            };
        }
    }
    Fault { span: at..at, message: format!("this is not valid YAML: {cause}") }
}

/// Pairs keys with values, and then adds what `<<` merges in.
fn entries(children: &[Node]) -> Result<Vec<Entry>, Fault> {
    let mut entries = Vec::new();
    let mut merged = Vec::new();
    let mut seen = HashSet::new();
    for [key, value] in children.as_chunks().0 {
        let fault = |message: String| Fault { span: key.span.clone(), message };
        let Kind::Scalar { text: name, quoted } = &key.kind else {
            return Err(fault("a key must be text; if this is a template, put it in quotes: \"{{ … }}\"".into()));
        };
        if &**name == "<<" && !quoted {
            let maps = value.one_or_many();
            if !maps.iter().all(Node::is_map) {
                return Err(fault("`<<` merges a map, or a list of maps".into()));
            }
            merged.extend(maps.iter().flat_map(Node::entries));
        } else if seen.insert(name.clone()) {
            let span = if value.span.is_empty() { &key.span } else { &value.span }.clone();
            entries.push(Entry {
                name: name.clone(),
                span: key.span.clone(),
                value: Node { span, kind: value.kind.clone() },
            });
        } else {
            return Err(fault(format!("`{name}` is given twice here; keep one of them")));
        }
    }
    entries.extend(merged.into_iter().filter(|entry| seen.insert(entry.name.clone())).cloned());
    Ok(entries)
}
