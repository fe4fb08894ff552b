//! Markdown as a tree of known tags and plain text.
//!
//! The page builds its elements from this and never parses HTML, so there is nothing to sanitise: HTML in the source stays
//! text, and an image is only its address.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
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
        Piece::Diff(diff) => vec![text_element("diff", diff)],
    });
    nodes.collect()
}

/// Text that would lose any of its words when read as Markdown stays one plain paragraph.
fn read_prose(text: &str) -> Vec<Node> {
    let events: Vec<_> =
        Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).into_offset_iter().collect();
    if loses_words(text, &events) {
        return vec![text_element("p", text.into())];
    }
    let (mut current, mut parents, mut too_deep) = (Element::default(), Vec::new(), 0);
    for (event, range) in events {
        match event {
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) if is_in_a_word(text, &range) => {
                current.add_text(&text[range][..1]);
            }
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) if is_in_a_word(text, &range) => {
                current.add_text(&text[range][..2]);
            }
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
            Event::Code(code) => current.children.push(text_element("code", code.into_string())),
            Event::Rule => current.children.push(Node::Element(Element { tag: "hr", ..Element::default() })),
            Event::SoftBreak | Event::HardBreak => current.add_text("\n"),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => current.add_text(&text),
            // Their options are off.
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) | Event::TaskListMarker(_) => {}
        }
    }
    current.children
}

/// Whether the marks are inside a word, as in `2*3*4` and `pkg/__init__.py`, and so are not meant as emphasis.
fn is_in_a_word(text: &str, emphasis: &Range<usize>) -> bool {
    let joins = |c: char| c.is_ascii_alphanumeric() || c == '/';
    let after = &text[emphasis.end..];
    text[..emphasis.start].ends_with(joins) || after.strip_prefix('.').unwrap_or(after).starts_with(joins)
}

/// Whether the tree would leave words out: those of a link's title or definition, or of a table's cell that has no column.
fn loses_words(text: &str, events: &[(Event<'_>, Range<usize>)]) -> bool {
    let mut is_shown = vec![false; text.len()];
    for (event, range) in events {
        let shown = match event {
            Event::Text(_) | Event::Code(_) | Event::Html(_) | Event::InlineHtml(_) => range.len(),
            Event::Start(Tag::Link { title, .. } | Tag::Image { title, .. }) if title.is_empty() => range.len(),
            // An item's number, and the language of a block.
            Event::Start(Tag::Item | Tag::CodeBlock(_)) => {
                let source = &text[range.clone()];
                let word = source.trim_start_matches([' ', '`', '~']);
                source.len() - word.trim_start_matches(|c: char| !c.is_whitespace()).len()
            }
            _ => 0,
        };
        is_shown[range.start..range.start + shown].fill(true);
    }
    text.char_indices().any(|(at, c)| c.is_alphanumeric() && !is_shown[at])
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

fn text_element(tag: &'static str, text: String) -> Node {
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
    fn what_a_text_says_is_not_changed() {
        let kept = [
            "Pay 2*3*4 for pkg/__init__.py",
            "__main__.py",
            "[Warning]: irreversible",
            "| a |\n|---|\n| 5 | 9000 |",
            "[a](b \"c\")",
        ];
        for text in kept {
            assert_eq!(json!(read(text)), json!([{"tag": "p", "target": null, "children": [text]}]));
        }
        let tags: Vec<_> = read("**Yes**.\n\n7. a\n8. [b](c)\n\n```sh\nls\n```\n> d")
            .iter()
            .map(|node| json!(node)["tag"].clone())
            .collect();
        assert_eq!(tags, ["p", "ol", "pre", "blockquote"]);
    }

    #[test]
    fn deep_nesting_keeps_its_text() {
        let written = json!(read(&format!("{}deep", ">".repeat(100_000)))).to_string();
        assert!(written.contains("deep") && written.matches("blockquote").count() == MAX_DEPTH);
    }
}
