//! All that is outside a trial's runs: it answers their calls from the case's script.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use stepkeep_agent::{Action, DataFolder, Host, ModelCall, SimpleAction, StandIns, Tool, ToolContext, is_summary_call};
use stepkeep_core::{Data, EffectId, Env, Failure, FailureKind, TryError, Usage, json};
use stepkeep_engine::{Context, EngineError, Keyring, random_hex};
use stepkeep_llm::{Completion, Message, ModelReply, Request};
use stepkeep_manifest::test::{Reply, ToolScript};
use tokio::sync::Notify;

use crate::history::Tasks;
use crate::matching::{fits, names_place};

/// The world of each run that is under way, by the run's nonce. One host serves all trials, since a Python file is loaded
/// for only one.
#[derive(Default)]
pub struct Worlds(Mutex<HashMap<String, Weak<World>>>);

impl Worlds {
    /// Makes a host fit for tests. It keeps no file, and its links and secrets need no settings.
    pub fn install(host: &mut Host) -> Result<Arc<Self>, EngineError> {
        let worlds = Arc::<Self>::default();
        host.stand_ins = Some(worlds.clone());
        host.data_folder = DataFolder::default();
        host.keyring = Keyring::of_env(&Env::from_iter([("STEPKEEP_SECRET_KEY", random_hex(32)?)]));
        host.public_url.get_or_insert("http://localhost".into());
        Ok(worlds)
    }

    pub(crate) fn add(&self, nonce: &str, world: &Arc<World>) {
        self.0.lock().insert(nonce.into(), Arc::downgrade(world));
    }

    pub(crate) fn remove(&self, nonce: &str) {
        self.0.lock().remove(nonce);
    }

    fn of(&self, cx: &Context) -> Option<Arc<World>> {
        self.0.lock().get(&cx.run().nonce)?.upgrade()
    }
}

impl StandIns for Worlds {
    fn tool(&self, cx: &Context, tool: &Tool) -> Option<Arc<dyn Action>> {
        // Code that outlives its trial must not reach a real tool either.
        let world = self.of(cx).unwrap_or_default();
        let needs_none = tool.is_composite() || tool.action.is_self_contained();
        let is_real = tool.is_lookup()
            || (!world.tools.stand_ins.contains_key(&tool.name) && (needs_none || world.is_live(tool)));
        if is_real { None } else { Some(Arc::new(StandInAction { world, is_idempotent: tool.idempotent })) }
    }

    fn tools_of_server(&self, cx: &Context, server: &str) -> Option<Value> {
        self.of(cx)?.tools.servers.get(server).map(|tools| Value::clone(tools))
    }

    fn model(&self, call: ModelCall<'_>) -> Option<Result<Completion, TryError>> {
        self.of(call.cx)?.reply(&call)
    }
}

#[derive(Default)]
pub(crate) struct World {
    tools: ToolScript,
    state: Mutex<State>,
    fault_found: Notify,
}

#[derive(Default)]
struct State {
    /// This turn's, each with whether it has been given.
    replies: Option<Vec<(Reply, bool)>>,
    tasks: Tasks,
    /// How many tries each stand-in has answered, by its tool and its position.
    uses: HashMap<(String, usize), u64>,
    /// The last try of each call in this turn, with the position that the journal had reached by then.
    last_tries: HashMap<EffectId, (u64, Given)>,
    writes: Vec<Write>,
    /// The trial cannot go on.
    fault: Option<String>,
    has_crashed: bool,
    /// That crash has cut a write off, which is not settled yet.
    is_in_doubt: bool,
}

/// Which part of the script has answered a try.
#[derive(Clone)]
enum Given {
    Reply(usize),
    StandIn { tool: String, at: usize },
}

/// A write that a stand-in has carried out.
pub(crate) struct Write {
    pub(crate) tool: String,
    pub(crate) args: Data,
    call: EffectId,
    idempotency_key: String,
}

impl World {
    pub(crate) fn new(tools: ToolScript) -> Self {
        Self { tools, ..Self::default() }
    }

    pub(crate) fn begin_turn(&self, replies: Option<&[Reply]>) {
        let replies = replies.map(|replies| replies.iter().map(|reply| (reply.clone(), false)).collect());
        let state = &mut *self.state.lock();
        *state = State { replies, uses: std::mem::take(&mut state.uses), ..State::default() };
    }

    /// The positions of this turn's replies that no model call has taken.
    pub(crate) fn unused_replies(&self) -> Vec<usize> {
        let state = self.state.lock();
        state.replies.iter().flatten().enumerate().filter(|(_, (_, is_given))| !is_given).map(|(at, _)| at).collect()
    }

    /// Those of this turn's steps and undos.
    pub(crate) fn take_writes(&self) -> Vec<Write> {
        std::mem::take(&mut self.state.lock().writes)
    }

    pub(crate) fn fault(&self) -> Option<String> {
        self.state.lock().fault.clone()
    }

    pub(crate) async fn await_fault(&self) {
        self.fault_found.notified().await;
    }

    pub(crate) fn note_crash(&self) {
        self.state.lock().has_crashed = true;
    }

    pub(crate) fn set_in_doubt(&self, is_in_doubt: bool) {
        self.state.lock().is_in_doubt = is_in_doubt;
    }

    /// For a try that began at position `seq`, and whose outcome a crash has lost. Returns what a tool answered, if it was reached.
    pub(crate) fn lost_answer(&self, call: &EffectId, seq: u64) -> Option<Result<Value, TryError>> {
        match self.state.lock().last_tries.get(call) {
            Some((position, Given::StandIn { tool, at })) if *position >= seq => {
                Some(self.tools.stand_ins[tool][*at].answer.clone())
            }
            _ => None,
        }
    }

    /// Puts the answer that a crash has lost back into the script, for the next try.
    pub(crate) fn give_again(&self, call: &EffectId, seq: u64) {
        let state = &mut *self.state.lock();
        match state.last_tries.remove(call).filter(|(position, _)| *position >= seq) {
            Some((_, Given::Reply(at))) => {
                if let Some(replies) = &mut state.replies {
                    replies[at].1 = false;
                }
            }
            Some((_, Given::StandIn { tool, at })) => *state.uses.entry((tool, at)).or_insert(1) -= 1,
            None => {}
        }
    }

    /// By its own name, or by that of its MCP server.
    fn is_live(&self, tool: &Tool) -> bool {
        self.tools.live.contains(&tool.name) || tool.server().is_some_and(|server| self.tools.live.contains(server))
    }

    fn stop(&self, state: &mut State, fault: String) -> TryError {
        state.fault.get_or_insert(fault.clone());
        self.fault_found.notify_one();
        Failure::new(FailureKind::Fail, fault).into()
    }

    fn reply(&self, call: &ModelCall<'_>) -> Option<Result<Completion, TryError>> {
        let (id, place, position) = (call.cx.id(call.key), call.cx.place().to_string(), call.cx.position());
        let state = &mut *self.state.lock();
        let replies = state.replies.as_mut()?;
        if is_summary_call(&id.key) {
            let reply = ModelReply { text: "A summary of the earlier work.".into(), ..ModelReply::default() };
            return Some(Ok(with_usage(Completion::new(reply, None), call)));
        }
        let (task, asked) = (state.tasks.number(&place, &id), last_user_text(call.request));
        let is_for_this_call = |reply: &Reply| {
            reply.step.as_ref().is_none_or(|step| names_place(step, &place))
                && reply.task.is_none_or(|number| number == task)
                && reply.when.as_ref().is_none_or(|text| asked.contains(text))
        };
        let Some(at) = replies.iter().position(|(reply, is_given)| !is_given && is_for_this_call(reply)) else {
            let asked = json::excerpt(asked, 80);
            return Some(Err(
                self.stop(state, format!("`model` has no reply left for step `{place}`, which was asked: {asked}"))
            ));
        };
        replies[at].1 = true;
        let answer = replies[at].0.answer.clone();
        state.last_tries.insert(id, (position, Given::Reply(at)));
        Some(answer.map(|completion| with_usage(completion, call)))
    }

    fn answer(&self, cx: &ToolContext<'_>, is_idempotent: bool) -> Result<Value, TryError> {
        let (tool, call, position) = (cx.tool_name(), cx.call_id(), cx.engine().position());
        let is_notice_or_verify = !cx.engine().is_in_step() && !call.is_in_undo();
        let state = &mut *self.state.lock();
        // No script can know whether a call that a crash has cut off took effect, so the trial settles it as a person would.
        if call.key.starts_with("verify.") && state.is_in_doubt {
            return Err(Failure::new(FailureKind::Tool, "it is not asked after a test's crash").into());
        }
        let stand_ins = self.tools.stand_ins.get(tool).map_or(&[][..], |stand_ins| stand_ins);
        let found = stand_ins.iter().enumerate().find(|(at, stand_in)| {
            let uses = state.uses.get(&(tool.into(), *at));
            let is_used_up = stand_in.times.zip(uses).is_some_and(|(times, uses)| *uses >= times);
            !is_used_up && stand_in.args.as_ref().is_none_or(|args| fits(&cx.arguments, args))
        });
        let Some((at, stand_in)) = found else {
            // Such as the notice of the gate that the crash has opened.
            if state.has_crashed && is_notice_or_verify {
                return Ok(Value::Null);
            }
            let args = json::excerpt(&cx.arguments.to_string(), 200);
            let fault = if stand_ins.is_empty() {
                format!(
                    "`{tool}` was called with {args}, and has no stand-in; add one under `tools`, or list it under `live`"
                )
            } else {
                format!("`{tool}` was called with {args}, and none of its stand-ins fits that, or has `times` left")
            };
            return Err(self.stop(state, fault));
        };
        *state.uses.entry((tool.into(), at)).or_default() += 1;
        state.last_tries.insert(call.clone(), (position, Given::StandIn { tool: tool.into(), at }));

        let is_same = |write: &Write| write.call == call && write.idempotency_key == cx.idempotency_key;
        let is_safe_repeat = is_idempotent && state.writes.iter().any(is_same);
        if !cx.effect.is_read() && !is_notice_or_verify && stand_in.answer.is_ok() && !is_safe_repeat {
            let idempotency_key = cx.idempotency_key.clone();
            state.writes.push(Write { tool: tool.into(), args: cx.arguments.clone(), call, idempotency_key });
        }
        stand_in.answer.clone()
    }
}

struct StandInAction {
    world: Arc<World>,
    is_idempotent: bool,
}

#[async_trait]
impl SimpleAction for StandInAction {
    async fn send(&self, cx: &ToolContext<'_>) -> Result<Value, TryError> {
        let answer = self.world.answer(cx, self.is_idempotent);
        if self.world.fault().is_some() {
            // The trial is over. Returning the error would only send it to a real model, at a cost.
            std::future::pending::<()>().await;
        }
        Ok(cx.keep_attachments(answer?).await)
    }
}

fn last_user_text(request: &Request) -> &str {
    let mut texts = request.messages.iter().filter_map(|message| match &**message {
        Message::User { text, .. } => Some(text.as_str()),
        _ => None,
    });
    texts.next_back().unwrap_or_default()
}

/// An estimate, so that budgets and `max_cost_usd` have something to count.
fn with_usage(mut completion: Completion, call: &ModelCall<'_>) -> Completion {
    completion.usage.get_or_insert_with(|| {
        let output_tokens = Request::tokens_in(Message::Assistant(completion.reply.clone()).bytes());
        let usage = Usage { input_tokens: call.request.input_tokens(), output_tokens, ..Usage::default() };
        Usage { cost_nano_usd: call.host.models.estimate(call.models, &usage).ok(), ..usage }
    });
    completion
}
