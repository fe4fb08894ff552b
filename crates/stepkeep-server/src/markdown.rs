//! Markdown as a tree of known tags and plain text.
//!
//! The page builds its elements from this and never parses HTML, so there is nothing to sanitise: HTML in the source stays
//! text, and an image is only its address.

use pulldown_cmark::{Event, Options, Parser, Tag};
use schemars::JsonSchema;
use serde::Serialize;

use crate::diffs::{self, Piece};

/// What is nested deeper loses its tags, and keeps its text.
const MAX_DEPTH: usize = 24;

#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "MarkdownNode")]
pub(crate) enum Node {
    Text(String),
    Element(Element),
}

#[derive(Debug, Default, Serialize, JsonSchema)]
#[schemars(rename = "MarkdownElement")]
pub(crate) struct Element {
    /// An HTML tag's name, or `diff`, `link` or `image`.
    tag: &'static str,
    /// The address of a link or an image, as it was written, or the first number of a list.
    target: Option<String>,
    children: Vec<Node>,
}

pub(crate) fn read(text: &str) -> Vec<Node> {
    let nodes = diffs::split(text).into_iter().flat_map(|piece| match piece {
        Piece::Prose(prose) => read_prose(&prose),
        Piece::Diff(diff) => vec![holding("diff", diff)],
    });
    nodes.collect()
}

fn read_prose(text: &str) -> Vec<Node> {
    let (mut current, mut parents, mut too_deep) = (Element::default(), Vec::new(), 0);
    for event in Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        match event {
            Event::Start(_) if parents.len() == MAX_DEPTH => too_deep += 1,
            Event::End(_) if too_deep > 0 => too_deep -= 1,
            Event::Start(tag) => {
                let inner = element(tag, &current);
                parents.push(std::mem::replace(&mut current, inner));
            }
            Event::End(_) => {
                let inner = std::mem::replace(&mut current, parents.pop().unwrap_or_default());
                current.children.push(Node::Element(inner));
            }
            Event::Code(code) => current.children.push(holding("code", code.into_string())),
            Event::Rule => current.children.push(Node::Element(Element { tag: "hr", ..Element::default() })),
            Event::SoftBreak | Event::HardBreak => current.add_text("\n"),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => current.add_text(&text),
            // Their options are off.
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) | Event::TaskListMarker(_) => {}
        }
    }
    current.children
}

fn element(tag: Tag<'_>, parent: &Element) -> Element {
    let (tag, target) = match tag {
        // A heading of the text must not pass for one of the page.
        Tag::Heading { .. } => ("h3", None),
        Tag::Paragraph | Tag::HtmlBlock => ("p", None),
        Tag::BlockQuote(_) => ("blockquote", None),
        Tag::CodeBlock(_) => ("pre", None),
        Tag::List(Some(first)) => ("ol", Some(first.to_string())),
        Tag::List(None) => ("ul", None),
        Tag::Item => ("li", None),
        Tag::Table(_) => ("table", None),
        Tag::TableHead => ("thead", None),
        Tag::TableRow => ("tr", None),
        Tag::TableCell if parent.tag == "thead" => ("th", None),
        Tag::TableCell => ("td", None),
        Tag::Emphasis => ("em", None),
        Tag::Strong => ("strong", None),
        Tag::Strikethrough => ("s", None),
        Tag::Link { dest_url, .. } => ("link", Some(dest_url.into_string())),
        Tag::Image { dest_url, .. } => ("image", Some(dest_url.into_string())),
        _ => ("span", None),
    };
    Element { tag, target, children: Vec::new() }
}

fn holding(tag: &'static str, text: String) -> Node {
    Node::Element(Element { tag, target: None, children: vec![Node::Text(text)] })
}

impl Element {
    fn add_text(&mut self, more: &str) {
        match self.children.last_mut() {
            Some(Node::Text(text)) => text.push_str(more),
            _ => self.children.push(Node::Text(more.into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn html_stays_text() {
        let tree = json!(read("a <img src=x> *b*"));
        assert_eq!((&tree[0]["children"][0], &tree[0]["children"][1]["tag"]), (&json!("a <img src=x> "), &json!("em")));
    }

    #[test]
    fn deep_nesting_keeps_its_text() {
        let written = json!(read(&format!("{}deep", ">".repeat(100_000)))).to_string();
        assert!(written.contains("deep") && written.matches("blockquote").count() == MAX_DEPTH);
    }
}
