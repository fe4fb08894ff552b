//! `on_gate`, and what the expressions of a flow can read.

use std::sync::Arc;

use serde_json::json;
use stepkeep_core::{Data, Failure, FailureKind, Graph, View, json};
use stepkeep_engine::{Context, GateReport};
use stepkeep_expr::{Names, Pattern};

use crate::{Caller, Host, Tool};

/// A call that tells someone of a gate.
#[derive(Clone)]
pub struct Notice {
    pub tool: Tool,
    pub args: Option<Pattern>,
}

impl Notice {
    /// Gives an agent's notice and then its flow's, even if the first fails.
    pub async fn give(
        notices: [Option<&Self>; 2],
        cx: &Context,
        host: &Host,
        names: Names,
        gate: &GateReport,
    ) -> Result<(), Failure> {
        let (names, mut told) = (names.with("gate", &Arc::new(json!(gate))), Ok(()));
        for (key, notice) in ["agent", "flow"].into_iter().zip(notices) {
            let Some(Self { tool, args }) = notice else { continue };
            let call = async { tool.call(cx, host, key, arguments(args.as_ref(), &names)?, Caller::Step).await };
            told = told.and(call.await.map(drop));
        }
        told
    }
}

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
