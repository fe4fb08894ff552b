//! Faults in a file, shown at their place.

use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::yaml::Span;

/// More than this many would only scroll the first ones away.
const MAX_SHOWN: usize = 100;

#[derive(Debug)]
pub(crate) struct Source {
    /// Its path, as the user would write it.
    pub(crate) name: String,
    pub(crate) text: String,
}

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub is_error: bool,
    pub message: String,
    pub help: Option<String>,
    pub(crate) place: Option<(Arc<Source>, Span)>,
}

#[derive(Clone, Debug, Default)]
pub struct Diagnostics(pub(crate) Vec<Diagnostic>);

/// A part of a file, for a fault that is found after it has been read.
#[derive(Clone, Debug)]
pub struct Location(pub(crate) Arc<Source>, pub(crate) Span);

impl Location {
    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic {
            is_error: true,
            message: message.into(),
            help: None,
            place: Some((self.0.clone(), self.1.clone())),
        }
    }
}

impl Diagnostic {
    /// For a file that is not YAML, such as settings.
    pub fn error_in(name: &str, text: &str, span: std::ops::Range<usize>, message: &str) -> Self {
        let source = Arc::new(Source { name: name.into(), text: text.into() });
        Self { is_error: true, message: message.into(), help: None, place: Some((source, span)) }
    }

    /// For a fault that has no place.
    pub fn error(message: String) -> Self {
        Self { is_error: true, message, help: None, place: None }
    }

    pub(crate) fn help(&mut self, help: impl Into<String>) {
        self.help = Some(help.into());
    }

    /// The file, and the line and column counted from 1.
    pub fn position(&self) -> Option<(&str, usize, usize)> {
        let (source, span) = self.place.as_ref()?;
        let before = source.text.get(..span.start)?;
        Some((&source.name, before.matches('\n').count() + 1, before.rsplit('\n').next()?.chars().count() + 1))
    }

    pub fn render(&self, color: bool) -> String {
        let level = if self.is_error { Level::ERROR } else { Level::WARNING };
        let mut group = Group::with_title(level.primary_title(&self.message));
        if let (Some((source, span)), Some((name, line, _))) = (&self.place, self.position()) {
            let start = source.text[..span.start].rfind('\n').map_or(0, |at| at + 1);
            let text = source.text[start..].split('\n').next().unwrap_or_default();
            let from = span.start - start;
            // Only the first line of the span is shown.
            let end = span.end.saturating_sub(start);
            let to = if end >= from && text.is_char_boundary(end) { end } else { text.len() };
            let snippet = Snippet::source(text).path(name).line_start(line).fold(false);
            group = group.element(snippet.annotation(AnnotationKind::Primary.span(from..to)));
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(help));
        }
        if color { Renderer::styled() } else { Renderer::plain() }.render(&[group])
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl FromIterator<Diagnostic> for Diagnostics {
    fn from_iter<I: IntoIterator<Item = Diagnostic>>(diagnostics: I) -> Self {
        Self(diagnostics.into_iter().collect())
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, diagnostics: I) {
        self.0.extend(diagnostics);
    }
}

impl Diagnostics {
    pub fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.0.iter()
    }

    pub fn errors(&self) -> usize {
        self.iter().filter(|diagnostic| diagnostic.is_error).count()
    }

    /// Errors first, each kind in the order of the files' lines.
    pub fn sort(&mut self) {
        let key = |d: &Diagnostic| {
            (!d.is_error, d.place.as_ref().map(|(source, span)| (source.name.clone(), span.start)), d.message.clone())
        };
        self.0.sort_by_cached_key(key);
        // What an anchor holds is read once for each alias.
        self.0.dedup_by_key(|diagnostic| key(diagnostic));
    }

    pub fn render(&self, color: bool) -> String {
        let mut text: String =
            self.iter().take(MAX_SHOWN).map(|diagnostic| diagnostic.render(color) + "\n\n").collect();
        if self.0.len() > MAX_SHOWN {
            text += &format!("… and {} more\n", self.0.len() - MAX_SHOWN);
        }
        text
    }
}
