//! Calls that the runtime makes when their time comes: notices, reminders, undos and verifies.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use serde_json::{Map, Value, json};
use stepkeep_core::{Data, Failure};
use stepkeep_engine::{self as engine, Context, GateReport};
use stepkeep_expr::{Names, Pattern};
use stepkeep_schema::fill_defaults;

use crate::{Caller, Host, Rule, Tool, arguments};

#[derive(Clone)]
pub struct PlannedCall {
    pub tool: Tool,
    args: Rule<Data>,
    /// A parameter that it needs, and that nothing would fill.
    pub(crate) unfilled: Option<String>,
}

impl PlannedCall {
    pub fn new(tool: Tool, args: Option<Pattern>) -> Self {
        Self { tool, args: Arc::new(move |names| arguments(args.as_ref(), names)), unfilled: None }
    }

    /// For code. Each parameter gets the argument of its name in the call of `original`, but one called `output` gets that
    /// call's result.
    pub fn by_name(tool: Tool, original: &Tool) -> Self {
        let (own, known) = (tool.schema(), original.schema());
        let required = own["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let unfilled = required.filter(|name| *name != "output").find(|name| known["properties"].get(name).is_none());
        let unfilled = unfilled.map(String::from);
        let args = move |names: &Names| {
            let mut values = Value::clone(&names.get("args"));
            fill_defaults(&known, &mut values);
            let mut args = parameters_from(&own, &values);
            if own["properties"].get("output").is_some() {
                args.insert("output".into(), Value::clone(&names.get("output")));
            }
            Ok(Arc::new(args.into()))
        };
        Self { tool, args: Arc::new(args), unfilled }
    }

    pub(crate) async fn make(&self, cx: &Context, host: &Arc<Host>, key: &str, names: &Names) -> Result<Data, Failure> {
        self.tool.call(cx, host, key, (self.args)(names)?, Caller::Step).await
    }
}

/// Those of `values` that the schema has a parameter for.
fn parameters_from(schema: &Value, values: &Value) -> Map<String, Value> {
    let names = schema["properties"].as_object().into_iter().flat_map(Map::keys);
    names.filter_map(|name| Some((name.clone(), values.get(name)?.clone()))).collect()
}

/// Makes an agent's `on_gate` call and then its flow's, even if the first fails.
pub async fn send_notices(
    notices: [Option<&PlannedCall>; 2],
    cx: &Context,
    host: &Arc<Host>,
    names: Names,
    gate: &GateReport,
) -> Result<(), Failure> {
    let (names, mut told) = (names.with("gate", &Arc::new(json!(gate))), Ok(()));
    for (key, notice) in ["agent", "flow"].into_iter().zip(notices) {
        if let Some(notice) = notice {
            told = told.and(notice.make(cx, host, key, &names).await.map(drop));
        }
    }
    told
}

/// A call that is made if a gate is still open after this long.
#[derive(Clone)]
pub struct Reminder {
    pub after: Duration,
    pub call: Arc<PlannedCall>,
}

impl Reminder {
    /// For code. The tool's parameters get the gate's fields of their names.
    pub fn by_name(after: Duration, tool: Tool) -> Self {
        let schema = tool.schema();
        let args = Arc::new(move |names: &Names| Ok(Arc::new(parameters_from(&schema, &names.get("gate")).into())));
        Self { after, call: Arc::new(PlannedCall { tool, args, unfilled: None }) }
    }

    /// As the engine takes them. Their arguments see `names` and `gate`.
    pub fn bind(reminders: &[Self], host: &Arc<Host>, names: &Names) -> Vec<engine::Reminder> {
        let bind = |reminder: &Self| {
            let bound = Arc::new((reminder.call.clone(), host.clone(), names.clone()));
            let send = move |cx: Context, gate: GateReport| {
                let bound = bound.clone();
                async move {
                    let (call, host, names) = &*bound;
                    call.make(&cx, host, "call", &names.clone().with("gate", &Arc::new(json!(gate)))).await.map(drop)
                }
                .boxed()
            };
            engine::Reminder { after: reminder.after, send: Arc::new(send) }
        };
        reminders.iter().map(bind).collect()
    }
}
