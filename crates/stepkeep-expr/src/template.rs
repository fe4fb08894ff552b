//! Compiled templates and conditions, and values that hold templates.

use std::collections::HashSet;
use std::sync::Arc;

use minijinja::{Environment, ErrorKind, Expression};
use serde_json::Value;
use stepkeep_core::{Data, Env, json};

use crate::language::{TEXT, URL, finish_url};
use crate::rewrite::{Source, rewrite};
use crate::values::{to_data, too_large};
use crate::{ExprError, MAX_RESULT, Names, Path, meter};

const NAME: &str = "text";

#[derive(Clone)]
pub struct Template(Arc<Compiled>);

struct Compiled {
    written: String,
    paths: Vec<Path>,
    kind: Kind,
    is_url: bool,
}

enum Kind {
    Literal(Data),
    Expression(Box<Expression<'static, 'static>>),
    Template(Box<Environment<'static>>),
}

impl Template {
    /// A variable that is not set is an error only when the template is filled.
    pub fn new(text: &str, env: &Env) -> Result<Self, ExprError> {
        Self::compile(text, false, false, env)
    }

    /// Its values are percent-encoded, and its own text and variables are not. One that is a single
    /// `{{ }}` is the whole URL.
    pub fn url(text: &str, env: &Env) -> Result<Self, ExprError> {
        Self::compile(text, false, true, env)
    }

    fn compile(text: &str, bare: bool, is_url: bool, env: &Env) -> Result<Self, ExprError> {
        let language: &'static Environment<'static> = if is_url { &URL } else { &TEXT };
        let (source, mut uses) = rewrite(text, bare, env)?;
        let (kind, free) = match source {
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
        uses.paths.retain(|path| free.contains(&path.root) && language.globals().all(|(name, _)| name != path.root));
        Ok(Self(Arc::new(Compiled { written: text.into(), paths: uses.paths, kind, is_url })))
    }

    /// As its author wrote it.
    pub fn written(&self) -> &str {
        &self.0.written
    }

    pub fn paths(&self) -> &[Path] {
        &self.0.paths
    }

    /// A template that is exactly one `{{ }}` keeps its value's type.
    pub fn value(&self, names: &Names) -> Result<Data, ExprError> {
        let filled = meter::limited(|| match &self.0.kind {
            Kind::Literal(text) => Ok(text.clone()),
            Kind::Expression(expression) => expression.eval(names.to_value()).and_then(|value| to_data(&value)),
            Kind::Template(holder) => holder.get_template(NAME).and_then(|template| {
                let mut text = template.render(names.to_value())?;
                if self.0.is_url {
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
        let template = Template::compile(text.trim(), !text.trim_start().starts_with("{{"), false, env)?;
        match template.0.kind {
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
        match self {
            Self::Literal(_) => true,
            Self::Template(template) => template.paths().is_empty(),
            Self::List(items) => items.iter().all(Self::is_literal),
            Self::Map(fields) => fields.iter().all(|(_, field)| field.is_literal()),
        }
    }

    pub fn reads(&self, name: &str) -> bool {
        match self {
            Self::Literal(_) => false,
            Self::Template(template) => template.paths().iter().any(|path| path.root == name),
            Self::List(items) => items.iter().any(|item| item.reads(name)),
            Self::Map(fields) => fields.iter().any(|(_, field)| field.reads(name)),
        }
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
