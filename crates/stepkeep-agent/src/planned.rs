//! Calls that the runtime makes when their time comes: notices, reminders, undos and verifies.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use serde_json::{Map, Value, json};
use stepkeep_core::{Data, Failure, FailureKind, json};
use stepkeep_engine::{self as engine, Context, GateLink, GateReport};
use stepkeep_expr::{Names, Pattern};
use stepkeep_schema::fill_defaults;

use crate::{Caller, Host, Rule, Tool, arguments};

#[derive(Clone)]
pub struct PlannedCall {
    pub tool: Tool,
    args: Rule<Data>,
    /// A parameter that it needs, and that nothing would fill.
    pub(crate) unfilled: Option<String>,
    pub links: Option<Links>,
    /// A notice or a reminder is made only if this holds.
    pub when: Option<Rule<bool>>,
}

/// The people who each get their own notice or reminder. Its arguments can read `approver` and that person's `link`.
#[derive(Clone)]
pub struct Links {
    /// One name, or a list of them.
    pub names: Rule<Data>,
    pub lifetime: Duration,
}

impl Links {
    pub fn fixed(names: &[&str]) -> Self {
        let names = Arc::new(json!(names));
        Self { names: Arc::new(move |_| Ok(names.clone())), lifetime: GateLink::DEFAULT_LIFETIME }
    }

    fn people(&self, names: &Names) -> Result<Vec<String>, Failure> {
        let given = (self.names)(names)?;
        let mut people = Vec::new();
        for name in given.as_array().map_or(std::slice::from_ref(&*given), Vec::as_slice) {
            let Some(name) = name.as_str() else {
                let message = format!("`link_for` must give names, and gave {}", json::kind(name));
                return Err(Failure::new(FailureKind::Expression, message));
            };
            if !people.iter().any(|earlier| earlier == name) {
                people.push(name.to_owned());
            }
        }
        Ok(people)
    }
}

impl PlannedCall {
    pub fn new(tool: Tool, args: Option<Pattern>) -> Self {
        Self::with_rule(tool, Arc::new(move |names| arguments(args.as_ref(), names)))
    }

    fn with_rule(tool: Tool, args: Rule<Data>) -> Self {
        Self { tool, args, unfilled: None, links: None, when: None }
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
        Self { unfilled, ..Self::with_rule(tool, Arc::new(args)) }
    }

    pub(crate) async fn make(&self, cx: &Context, host: &Arc<Host>, key: &str, names: &Names) -> Result<Data, Failure> {
        self.check().map_err(|why| Failure::new(FailureKind::Denied, why))?;
        self.tool.call(cx, host, key, (self.args)(names)?, Caller::Step).await
    }

    /// Refuses a tool that has approvers. A planned call opens no gate, so they would never be asked.
    pub fn check(&self) -> Result<(), String> {
        match self.tool.approvers {
            Some(_) => {
                Err(format!("`{}` has `approvers`, and nobody is asked about a call that is made here", self.tool.name))
            }
            None => Ok(()),
        }
    }

    /// Makes the call as a notice or a reminder of this gate. If one person's call fails, the others are still made.
    async fn notify(
        &self,
        cx: &Context,
        host: &Arc<Host>,
        key: &str,
        names: &Names,
        gate: &GateReport,
    ) -> Result<(), Failure> {
        let mut fields = json!(gate);
        if !cx.run().settings.edition.tells_of_approvers()
            && let Some(fields) = fields.as_object_mut()
        {
            fields.retain(|name, _| !["found", "approvers", "votes", "digest"].contains(&name.as_str()));
        }
        let names = names.clone().with("gate", &Arc::new(fields));
        if let Some(when) = &self.when
            && !when(&names)?
        {
            return Ok(());
        }
        let Some(links) = &self.links else { return self.make(cx, host, key, &names).await.map(drop) };
        let base = host.link_base().map_err(|why| Failure::new(FailureKind::Tool, why))?;
        let mut outcome = Ok(());
        for person in links.people(&names)? {
            let Some((cx, token)) = cx.with_link(gate, &person, links.lifetime)? else { continue };
            let key = format!("{key}.{:.12}", json::sha256(person.as_bytes()));
            let link = Arc::new(format!("{base}/#link={token}").into());
            let names = names.clone().with("link", &link).with("approver", &Arc::new(person.into()));
            outcome = outcome.and(self.make(&cx, host, &key, &names).await.map(drop));
        }
        outcome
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
    let mut outcome = Ok(());
    for (key, notice) in ["agent", "flow"].into_iter().zip(notices) {
        if let Some(notice) = notice {
            outcome = outcome.and(notice.notify(cx, host, key, &names, gate).await);
        }
    }
    outcome
}

/// A call that is made if a gate is still open after this long.
#[derive(Clone)]
pub struct Reminder {
    pub after: Duration,
    pub call: Arc<PlannedCall>,
}

impl Reminder {
    /// For code. The tool's parameters get the gate's fields of their names, and with `links`, also `link` and `approver`.
    pub fn by_name(after: Duration, tool: Tool, links: Option<Links>) -> Self {
        let schema = tool.schema();
        let args = Arc::new(move |names: &Names| {
            let mut values = Value::clone(&names.get("gate"));
            for name in ["link", "approver"] {
                values[name] = Value::clone(&names.get(name));
            }
            Ok(Arc::new(parameters_from(&schema, &values).into()))
        });
        Self { after, call: Arc::new(PlannedCall { links, ..PlannedCall::with_rule(tool, args) }) }
    }

    /// Converts reminders to the engine's form. Their arguments see `names` and `gate`.
    pub fn bind(reminders: &[Self], host: &Arc<Host>, names: &Names) -> Vec<engine::Reminder> {
        let bind = |reminder: &Self| {
            let bound = Arc::new((reminder.call.clone(), host.clone(), names.clone()));
            let send = move |cx: Context, gate: GateReport| {
                let bound = bound.clone();
                async move {
                    let (call, host, names) = &*bound;
                    call.notify(&cx, host, "call", names, &gate).await
                }
                .boxed()
            };
            engine::Reminder { after: reminder.after, send: Arc::new(send) }
        };
        reminders.iter().map(bind).collect()
    }
}
