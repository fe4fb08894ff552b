//! `on_gate`.

use std::sync::Arc;

use serde_json::json;
use stepkeep_core::Failure;
use stepkeep_engine::{Context, GateReport};
use stepkeep_expr::{Names, Pattern};

use crate::{Caller, Host, Tool, arguments};

/// A call that tells someone of a gate.
#[derive(Clone)]
pub struct Notice {
    pub tool: Tool,
    pub args: Option<Pattern>,
}

impl Notice {
    /// Gives an agent's notice and then its flow's, even if the first fails.
    pub async fn send(
        notices: [Option<&Self>; 2],
        cx: &Context,
        host: &Arc<Host>,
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
