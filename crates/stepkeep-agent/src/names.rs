//! What the expressions of a flow can read, and the arguments that they make.

use std::sync::Arc;

use serde_json::json;
use stepkeep_core::{Data, Failure, FailureKind, Graph, View, json};
use stepkeep_engine::Context;
use stepkeep_expr::{Names, Pattern, Template};

pub fn names(cx: &Context, view: &View, graph: &Arc<Graph>) -> Names {
    Names::of(view, graph, cx.began()).in_run(cx.run()).with("last", cx.last())
}

pub fn arguments(args: Option<&Pattern>, names: &Names) -> Result<Data, Failure> {
    match args.map_or_else(|| Ok(Arc::new(json!({}))), |args| args.value(names))? {
        args if args.is_object() => Ok(args),
        other => {
            Err(Failure::new(FailureKind::Expression, format!("`args` must be a map, and is {}", json::kind(&other))))
        }
    }
}

/// The names that a tool's templates can read.
pub(crate) fn call_names(cx: &Context, arguments: &Data) -> Names {
    Names::default().in_run(cx.run()).with("args", arguments)
}

/// Only for a tool's address, headers and environment.
pub(crate) fn with_secrets(names: Names, cx: &Context) -> Names {
    names.with("secrets", &cx.run_secrets().to_data())
}

/// A template or a function.
pub type Rule<T> = Arc<dyn Fn(&Names) -> Result<T, Failure> + Send + Sync>;

/// Null gives an empty key, which is then refused. As text, it would make all calls that lack a key the same.
pub fn key_rule(template: Template) -> Rule<String> {
    Arc::new(move |names| {
        let key = template.value(names)?;
        Ok(if key.is_null() { String::new() } else { json::to_text(&key) })
    })
}
