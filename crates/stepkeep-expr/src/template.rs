//! Compiled templates and conditions, and values that hold templates.

use std::collections::HashSet;
use std::sync::Arc;

use minijinja::{Environment, ErrorKind, Expression};
use serde_json::Value;
use stepkeep_core::{Data, Env, json};

use crate::language::{TEXT, URL, XML, finish_url};
use crate::rewrite::{Source, rewrite};
use crate::values::{to_data, too_large};
use crate::{ExprError, MAX_RESULT, Names, Path, meter};

const NAME: &str = "text";

#[derive(Clone)]
pub struct Template {
    compiled: Arc<Compiled>,
    paths: Arc<[Path]>,
}

struct Compiled {
    written: String,
    /// The names that MiniJinja finds in it. It does not look inside a value that is sliced, as in `input.name[:3]`.
    unsliced_names: HashSet<String>,
    kind: Kind,
    escape: Escape,
}

#[derive(Clone, Copy, PartialEq)]
enum Escape {
    None,
    Url,
    Xml,
}

enum Kind {
    Literal(Data),
    Expression(Box<Expression<'static, 'static>>),
    Template(Box<Environment<'static>>),
}

impl Template {
    /// A variable that is not set is an error only when the template is filled.
    pub fn new(text: &str, env: &Env) -> Result<Self, ExprError> {
        Self::compile(text, false, Escape::None, env)
    }

    /// Its values are percent-encoded, and its own text and variables are not. One that is a single
    /// `{{ }}` is the whole URL.
    pub fn url(text: &str, env: &Env) -> Result<Self, ExprError> {
        Self::compile(text, false, Escape::Url, env)
    }

    /// Its values are escaped for XML, on the same terms.
    pub fn xml(text: &str, env: &Env) -> Result<Self, ExprError> {
        Self::compile(text, false, Escape::Xml, env)
    }

    fn compile(text: &str, bare: bool, escape: Escape, env: &Env) -> Result<Self, ExprError> {
        let language: &'static Environment<'static> = match escape {
            Escape::None => &TEXT,
            Escape::Url => &URL,
            Escape::Xml => &XML,
        };
        let (source, mut uses) = rewrite(text, bare, env)?;
        let (kind, unsliced_names) = match source {
            Source::Literal(text) => (Kind::Literal(Arc::new(text.into())), HashSet::new()),
            Source::Expression(source) => {
                let expression = language.compile_expression_owned(source)?;
                let free = expression.undeclared_variables(false);
                (Kind::Expression(Box::new(expression)), free)
            }
            Source::Template(source) => {
                let mut holder = language.clone();
                holder.add_template_owned(NAME, source)?;
                let free = holder.get_template(NAME)?.undeclared_variables(false);
                (Kind::Template(Box::new(holder)), free)
            }
        };
        let mut state = language.empty_state();
        for filter in &uses.filters {
            if state.apply_filter(filter, &[]).is_err_and(|error| error.kind() == ErrorKind::UnknownFilter) {
                return Err(ExprError(format!("there is no filter `{filter}`")));
            }
        }
        for test in &uses.tests {
            if state.perform_test(test, &[]).is_err_and(|error| error.kind() == ErrorKind::UnknownTest) {
                return Err(ExprError(format!("there is no test `{test}`")));
            }
        }
        uses.paths.retain(|path| {
            let is_free = unsliced_names.contains(&path.root) || !uses.bound.contains(&path.root);
            is_free && language.globals().all(|(name, _)| name != path.root)
        });
        let compiled = Compiled { written: text.into(), unsliced_names, kind, escape };
        Ok(Self { compiled: Arc::new(compiled), paths: uses.paths.into() })
    }

    /// The same, but with only its [`Self::unsliced_paths`].
    pub fn without_sliced_names(self) -> Self {
        let paths = self.unsliced_paths().cloned().collect();
        Self { paths, compiled: self.compiled }
    }

    /// As its author wrote it.
    pub fn written(&self) -> &str {
        &self.compiled.written
    }

    /// Whether it is exactly one `{{ }}`.
    pub fn is_expression(&self) -> bool {
        matches!(self.compiled.kind, Kind::Expression(_))
    }

    pub fn paths(&self) -> &[Path] {
        &self.paths
    }

    /// Leaves out a name that is read only inside a slice.
    pub fn unsliced_paths(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().filter(|path| self.compiled.unsliced_names.contains(&path.root))
    }

    /// A template that is exactly one `{{ }}` keeps its value's type.
    pub fn value(&self, names: &Names) -> Result<Data, ExprError> {
        let filled = meter::limited(|| match &self.compiled.kind {
            Kind::Literal(text) => Ok(text.clone()),
            Kind::Expression(expression) => expression.eval(names.to_value()).and_then(|value| to_data(&value)),
            Kind::Template(holder) => holder.get_template(NAME).and_then(|template| {
                let mut text = template.render(names.to_value())?;
                if self.compiled.escape == Escape::Url {
                    text = finish_url(&text)?;
                }
                if text.len() > MAX_RESULT { Err(too_large()) } else { Ok(Arc::new(text.into())) }
            }),
        });
        filled.map_err(|error| {
            ExprError(format!("in `{}`: {}", json::excerpt(self.written(), 80), ExprError::from(error)))
        })
    }

    pub fn text(&self, names: &Names) -> Result<String, ExprError> {
        self.value(names).map(|value| json::to_text(&value))
    }
}

/// A bare expression, taken as true or false.
#[derive(Clone)]
pub struct Condition(pub Template);

impl Condition {
    /// Braces around the whole of it are a natural slip, and mean the same.
    pub fn new(text: &str, env: &Env) -> Result<Self, ExprError> {
        let template = Template::compile(text.trim(), !text.trim_start().starts_with("{{"), Escape::None, env)?;
        match template.compiled.kind {
            Kind::Expression(_) => Ok(Self(template)),
            _ => Err(ExprError("a condition is one expression, written without `{{ }}`".into())),
        }
    }

    pub fn holds(&self, names: &Names) -> Result<bool, ExprError> {
        Ok(match &*self.0.value(names)? {
            Value::Null => false,
            Value::Bool(holds) => *holds,
            Value::Number(number) => number.as_f64() != Some(0.0),
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
        })
    }
}

/// A value whose strings are templates.
#[derive(Clone)]
pub enum Pattern {
    Literal(Data),
    Template(Template),
    List(Vec<Self>),
    Map(Vec<(String, Self)>),
}

impl Default for Pattern {
    fn default() -> Self {
        Self::Literal(Data::default())
    }
}

impl Pattern {
    /// Whether it reads nothing from the run.
    pub fn is_literal(&self) -> bool {
        self.paths().is_empty()
    }

    /// All that its templates read.
    pub fn paths(&self) -> Vec<&Path> {
        self.templates().into_iter().flat_map(Template::paths).collect()
    }

    /// The [`Template::unsliced_paths`] of all its templates.
    pub fn unsliced_paths(&self) -> Vec<&Path> {
        self.templates().into_iter().flat_map(Template::unsliced_paths).collect()
    }

    fn templates(&self) -> Vec<&Template> {
        match self {
            Self::Literal(_) => Vec::new(),
            Self::Template(template) => vec![template],
            Self::List(items) => items.iter().flat_map(Self::templates).collect(),
            Self::Map(fields) => fields.iter().flat_map(|(_, field)| field.templates()).collect(),
        }
    }

    pub fn reads(&self, name: &str) -> bool {
        self.paths().iter().any(|path| path.root == name)
    }

    pub fn value(&self, names: &Names) -> Result<Data, ExprError> {
        let owned = |pattern: &Self| pattern.value(names).map(Arc::unwrap_or_clone);
        let value: Value = match self {
            Self::Literal(value) => return Ok(value.clone()),
            Self::Template(template) => return template.value(names),
            Self::List(items) => items.iter().map(owned).collect::<Result<_, _>>()?,
            Self::Map(fields) => {
                fields.iter().map(|(key, field)| Ok((key.clone(), owned(field)?))).collect::<Result<_, ExprError>>()?
            }
        };
        if json::too_deep(&value) {
            return Err(ExprError(format!("the value passes the limit of {} levels", json::MAX_DEPTH)));
        }
        Ok(Arc::new(value))
    }
}
