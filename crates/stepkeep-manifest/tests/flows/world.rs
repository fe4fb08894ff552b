//! What outlives a process: the store, the clock, and the outside that tools and models stand for.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use stepkeep_agent::{Function, Host, Tool, with_policy};
use stepkeep_core::{
    Decision, Edition, Env, Failure, FailureKind, Impact, Mode, Past, Record, Secrets, Timestamp, TryError, Usage,
};
use stepkeep_engine::{Clock, DriveOptions, Engine, GateDecision, Identity, NewRun, Report, Stay};
use stepkeep_llm::{Completion, Message, Model, ModelError, ModelReply, OnText, Provider, Request, ToolCall};
use stepkeep_manifest::{Definition, Diagnostics, Manifest};
use stepkeep_store::MemoryStore;
use tokio::time::{Instant, sleep};

use crate::faulty::{Contact, Fault, Faulty, Trip};

type Script = dyn Fn(&Request) -> Result<ModelReply, ModelError> + Send + Sync;
type Service = dyn Fn(&str, &Value) -> Result<Value, String> + Send + Sync;

/// A call that reached the outside.
#[derive(Clone, Debug)]
pub(crate) struct Sent {
    pub(crate) name: &'static str,
    pub(crate) args: Value,
    pub(crate) key: String,
}

pub(crate) struct Outside {
    pub(crate) sent: Vec<Sent>,
    pub(crate) requests: Vec<Request>,
    /// By default a model repeats the last that it was told.
    pub(crate) script: Arc<Script>,
    /// By default a tool returns its argument `n`, or fails if it has `fail`. The error `lost` is no answer, and
    /// `busy` is worth another try.
    pub(crate) service: Arc<Service>,
    /// Draws how long each call takes, unless its argument `millis` says.
    pub(crate) chance: fastrand::Rng,
}

pub(crate) struct World {
    pub(crate) outside: Arc<Mutex<Outside>>,
    pub(crate) mode: Mode,
    pub(crate) topic: Option<String>,
    pub(crate) edition: Edition,
    store: MemoryStore,
    clock: Arc<TestClock>,
    host: Arc<Host>,
    folder: tempfile::TempDir,
}

pub(crate) fn says(text: &str) -> ModelReply {
    ModelReply { text: text.into(), ..ModelReply::default() }
}

pub(crate) fn calls(calls: &[(&str, Value)]) -> ModelReply {
    let call = |(name, args): &(&str, Value)| ToolCall {
        id: String::new(),
        name: (*name).into(),
        arguments: args.to_string(),
    };
    ModelReply { calls: calls.iter().map(call).collect(), ..ModelReply::default() }
}

pub(crate) fn last_told(request: &Request) -> String {
    match &**request.messages.last().unwrap() {
        Message::User { text, .. } => text.clone(),
        Message::Tool { results } => results.iter().map(|result| result.text.as_str()).collect::<Vec<_>>().join("|"),
        Message::Assistant(_) => panic!("the model is asked to answer itself"),
    }
}

impl World {
    /// `look` is a read, `pay` a write, and `put` an idempotent write.
    pub(crate) fn new(seed: u64) -> Self {
        let outside = Arc::new(Mutex::new(Outside {
            sent: Vec::new(),
            requests: Vec::new(),
            script: Arc::new(|request| Ok(says(&last_told(request)))),
            service: Arc::new(
                |_, args| if args["fail"] == true { Err("declined".into()) } else { Ok(args["n"].clone()) },
            ),
            chance: fastrand::Rng::with_seed(seed),
        }));
        let mut host = Host::new(Env::default());
        host.functions = vec![
            function("look", Impact::Read, &outside),
            function("pay", Impact::Destructive, &outside),
            function("put", Impact::Write, &outside).with_effect(Impact::Write, Some(true)),
        ];
        host.models.providers.insert("local".into(), Arc::new(Scripted(outside.clone())));
        // A dollar a token.
        host.models
            .prices
            .insert("local".parse().unwrap(), serde_json::from_value(json!({"input": 1e6, "output": 1e6})).unwrap());
        let (store, clock) = (MemoryStore::default(), Arc::new(TestClock(Instant::now())));
        Self {
            outside,
            mode: Mode::Ask,
            topic: None,
            edition: Edition::default(),
            store,
            clock,
            host: Arc::new(host),
            folder: tempfile::tempdir().unwrap(),
        }
    }

    pub(crate) fn script(&self, script: impl Fn(&Request) -> Result<ModelReply, ModelError> + Send + Sync + 'static) {
        self.outside.lock().script = Arc::new(script);
    }

    pub(crate) fn service(&self, service: impl Fn(&str, &Value) -> Result<Value, String> + Send + Sync + 'static) {
        self.outside.lock().service = Arc::new(service);
    }

    /// The argument `n` of each call of a tool.
    pub(crate) fn sent(&self, name: &str) -> Value {
        self.outside.lock().sent.iter().filter(|sent| sent.name == name).map(|sent| sent.args["n"].clone()).collect()
    }

    pub(crate) fn model_calls(&self) -> usize {
        self.outside.lock().requests.len()
    }

    /// Writes a flow that has both tools, an agent `a` that has them too, and an agent `b`.
    pub(crate) fn write(&self, name: &str, spec: &str) -> Definition {
        let given =
            "tools: &t [{name: look}, {name: pay}]\n  agents: {a: {role: a, tools: *t}, b: {role: b, tools: *t}}";
        self.write_text(name, &format!("apiVersion: stepkeep/v1\nkind: Flow\nspec:\n  {given}\n{}\n", indented(spec)))
    }

    pub(crate) fn write_text(&self, name: &str, text: &str) -> Definition {
        std::fs::write(self.folder.path().join(name), text).unwrap();
        Definition::of_file(&self.folder.path().join(name))
    }

    pub(crate) fn try_load(&self, definition: Definition) -> Result<Manifest, Diagnostics> {
        Manifest::load(definition, &self.host)
    }

    pub(crate) fn load(&self, spec: &str) -> Manifest {
        self.try_load(self.write("flow.yaml", spec)).unwrap_or_else(|faults| panic!("{}", faults.render(false)))
    }

    /// A flow that declares its own tools.
    pub(crate) fn load_bare(&self, spec: &str) -> Manifest {
        self.load_text("flow.yaml", &format!("apiVersion: stepkeep/v1\nkind: Flow\nspec:\n{}\n", indented(spec)))
    }

    /// An agent `a` that has both tools.
    pub(crate) fn agent(&self, spec: &str) -> Manifest {
        let given = "role: a\n  tools: [{name: look}, {name: pay}]";
        self.load_text("a.yaml", &format!("apiVersion: ossa/v0.4\nkind: Agent\nspec:\n  {given}\n{}\n", indented(spec)))
    }

    pub(crate) fn write_team(&self, name: &str, spec: &str) -> Definition {
        self.write_text(name, &format!("apiVersion: stepkeep/v1\nkind: Team\nspec:\n{}\n", indented(spec)))
    }

    pub(crate) fn load_text(&self, name: &str, text: &str) -> Manifest {
        self.try_load(self.write_text(name, text)).unwrap_or_else(|faults| panic!("{}", faults.render(false)))
    }

    /// The texts of each conversation, by `owner>remote`.
    pub(crate) async fn conversations(&self) -> Value {
        let found = stepkeep_agent::ConversationReport::list(&self.store, Default::default()).await.unwrap();
        let texts = |messages: Vec<stepkeep_agent::MessageReport>| {
            messages.into_iter().map(|message| message.text).collect::<Value>()
        };
        found.into_iter().map(|(_, kept)| (format!("{}>{}", kept.owner, kept.remote), texts(kept.messages))).collect()
    }

    pub(crate) fn engine(&self) -> Engine {
        with_policy(Engine::new(Arc::new(self.store.connect()))).with_clock(self.clock.clone())
    }

    pub(crate) async fn start(&self, id: &str, manifest: &Manifest, past: Option<Past>) {
        self.start_with(id, manifest, json!({}), past).await;
    }

    /// Starts a fork, and does not drive it.
    pub(crate) async fn start_fork(&self, id: &str, original: &str, manifest: &Manifest, from: Option<&str>) {
        let past = self.engine().prepare_fork(original, &*manifest.flow(), from.map(String::from)).await.unwrap();
        self.start(id, manifest, Some(past)).await;
    }

    /// Decides the run's only gate, and drives it on.
    pub(crate) async fn go_on(&self, id: &str, manifest: &Manifest, decision: Decision) -> Report {
        self.engine().decide(id, GateDecision::new(None, decision), &Identity::trusted("test")).await.unwrap();
        self.drive(id, manifest).await
    }

    /// Sends a message in a run of the same name, and drives it.
    pub(crate) async fn tell(&self, manifest: &Manifest, message: &str) -> Report {
        self.start_with(message, manifest, json!({"message": message}), None).await;
        self.drive(message, manifest).await
    }

    pub(crate) async fn start_with(&self, id: &str, manifest: &Manifest, input: Value, past: Option<Past>) {
        let mut new = NewRun { past, ..NewRun::new(Some(id.into()), Arc::new(input)).unwrap() };
        (new.settings.mode, new.settings.topic, new.nonce) = (self.mode, self.topic.clone(), id.into());
        new.settings.edition = self.edition;
        self.engine().start(&*manifest.flow(), new, &Secrets::default()).await.unwrap();
    }

    /// Starts the run `r`, and drives it.
    pub(crate) async fn run(&self, manifest: &Manifest) -> Report {
        self.start("r", manifest, None).await;
        self.drive("r", manifest).await
    }

    pub(crate) async fn drive(&self, id: &str, manifest: &Manifest) -> Report {
        let driven = DriveOptions { resume: true, stay_for_timers: Stay::Always, ..DriveOptions::default() };
        within_a_year(self.engine().drive(id, manifest.flow(), driven)).await.unwrap();
        self.engine().report(id).await.unwrap()
    }

    /// Drives `r` in a process that meets a fault at one commit. Returns how many commits it tried.
    pub(crate) async fn drive_into(&self, manifest: &Manifest, commit: usize, fault: Fault) -> usize {
        let commits = Arc::new(AtomicUsize::new(0));
        let counted = commits.clone();
        let store = Faulty::new(&self.store, move |contact| match contact {
            // A commit takes time, in which calls can answer.
            Contact::Append => Trip {
                there: Duration::from_millis(2),
                fault: Some(fault).filter(|_| counted.fetch_add(1, Ordering::SeqCst) == commit),
                ..Trip::default()
            },
            _ => Trip::default(),
        });
        let engine = with_policy(Engine::new(store.clone())).with_clock(self.clock.clone());
        let is_new = !engine.report("r").await.unwrap().status.has_ended();
        tokio::select! {
            biased;
            () = store.died.notified() => {}
            driven = within_a_year(engine.drive("r", manifest.flow(), DriveOptions { resume: is_new, stay_for_timers: Stay::Always, ..DriveOptions::default() })) => drop(driven.unwrap()),
        }
        commits.load(Ordering::SeqCst)
    }

    pub(crate) async fn decide(&self, id: &str, gate: stepkeep_core::GateId, decision: Decision) {
        self.engine().decide(id, GateDecision::new(Some(gate), decision), &Identity::trusted("test")).await.unwrap();
    }

    pub(crate) async fn assert_replays(&self, manifest: &Manifest) {
        self.assert_run_replays("r", manifest).await;
    }

    pub(crate) async fn assert_run_replays(&self, id: &str, manifest: &Manifest) {
        let difference = Engine::replay(&self.records(id).await, manifest.flow(), Secrets::default()).await.unwrap();
        assert!(difference.is_none(), "{difference:?}");
    }

    pub(crate) async fn records(&self, id: &str) -> Vec<Record> {
        self.engine().records(id).await.unwrap()
    }
}

pub(crate) const REJECT: Decision = Decision::Reject { reason: None };
pub(crate) const APPROVE: Decision = Decision::Approve { args: None };

/// The clock jumps to the next timer when nothing can move, so a run that hangs ends up here at once.
async fn within_a_year<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(365 * 86_400), work).await.expect("the run hangs")
}

pub(crate) fn indented(spec: &str) -> String {
    let lines = || spec.lines().filter(|line| !line.trim().is_empty());
    let margin = lines().map(|line| line.len() - line.trim_start().len()).min().unwrap_or(0);
    lines().map(|line| format!("  {}", &line[margin..])).collect::<Vec<_>>().join("\n")
}

fn function(name: &'static str, effect: Impact, outside: &Arc<Mutex<Outside>>) -> Tool {
    let outside = outside.clone();
    let action = Function::new(move |cx| {
        let (request, idempotency_key) = (cx.arguments.clone(), cx.idempotency_key.clone());
        let mut outside = outside.lock();
        outside.sent.push(Sent { name, args: Value::clone(&request), key: idempotency_key });
        let (result, millis) =
            ((outside.service)(name, &request), request["millis"].as_u64().unwrap_or(outside.chance.u64(..50)));
        Box::pin(async move {
            sleep(Duration::from_millis(millis)).await;
            result.map_err(|message| {
                let failure = Failure::new(FailureKind::Tool, &message);
                match message.as_str() {
                    "lost" => TryError::Unanswered(failure),
                    "busy" => TryError::Transient { failure, after: None },
                    _ => TryError::Final(failure),
                }
            })
        })
    });
    Tool::new(name, action).with_effect(effect, None)
}

struct Scripted(Arc<Mutex<Outside>>);

impl Provider for Scripted {
    fn model(&self, _: &str) -> Result<Arc<dyn Model>, ModelError> {
        Ok(Arc::new(Self(self.0.clone())))
    }
}

#[async_trait]
impl Model for Scripted {
    async fn complete(&self, request: &Request, _: OnText<'_>) -> Result<Completion, ModelError> {
        self.0.lock().requests.push(request.clone());
        let millis = self.0.lock().chance.u64(..50);
        sleep(Duration::from_millis(millis)).await;
        let script = self.0.lock().script.clone();
        Ok(Completion::new(script(request)?, Some(Usage { input_tokens: 50, output_tokens: 50, ..Usage::default() })))
    }
}

pub(crate) struct TestClock(pub(crate) Instant);

impl Clock for TestClock {
    fn now(&self) -> Timestamp {
        Timestamp::default().plus(self.0.elapsed())
    }
}
