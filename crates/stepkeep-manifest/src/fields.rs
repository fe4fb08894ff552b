//! Every field of every file. The reader finds unknown fields by these tables, and the JSON Schema
//! is made from them.

use crate::in_scope::{
    self, AFTER, CALL, CHAIN, CONCURRENCY_KEY, DELIVERY, FLOW_OUTPUT, INBOX_RULE, ITEM, LINK, LISTENER, NOTICE, RUN,
    SECRETS, TOOL_REMINDER, UNDO, VERIFIED, VERIFY, VISIT,
};
use crate::tool::{ALL_FIELDS, TYPE_NAMES};

#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub(crate) name: &'static str,
    pub(crate) shape: Shape,
    pub(crate) doc: &'static str,
    pub(crate) expression: Option<Expression>,
}

/// How a field is worked out as the run goes, and the names that it may read.
#[derive(Clone, Copy)]
pub(crate) enum Expression {
    Template(&'static [in_scope::Names]),
    Condition(&'static [in_scope::Names]),
}

pub(crate) type Table = &'static [Field];

#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Any,
    Text,
    Number,
    Flag,
    Duration,
    /// One name, or a list of them.
    Names,
    Schema,
    Choice(&'static [&'static str]),
    Object(Table),
    ListOf(&'static Shape),
    MapOf(&'static Shape),
    Either(&'static [Shape]),
    /// It describes, and is not meant to have an effect.
    Note,
}

use Expression::{Condition, Template};
use Shape::{Any, Choice, Duration, Either, Flag, ListOf, MapOf, Names, Note, Number, Object, Schema, Text};

macro_rules! table {
    (@optional) => { None };
    (@optional $expression:expr) => { Some($expression) };
    ($($name:literal: $shape:expr, $doc:literal $(, $expression:expr)?;)*) => {
        &[$($crate::fields::Field {
            name: $name,
            shape: $shape,
            doc: $doc,
            expression: $crate::fields::table!(@optional $($expression)?),
        }),*]
    };
}
pub(crate) use table;

pub(crate) const EFFECTS: &[&str] = &["read", "write", "destructive"];

pub(crate) const STATE_MODES: &[&str] = &["stateless", "session", "long_running", "persistent"];
pub(crate) const STRATEGIES: &[&str] = &["sliding_window", "truncation", "summarization", "importance_weighted"];

const RETRY: Shape = Either(&[
    Number,
    Object(table! {
        "attempts": Number, "Tries in all, the first included.";
        "backoff": Duration, "The first pause. Each later one is twice as long.";
    }),
]);

pub(crate) const EXIT_CODES: Shape = Object(table! {
    "unknown": ListOf(&Number), "It cannot tell whether its work was done, so a write is in doubt.";
    "try_later": ListOf(&Number), "It did nothing, and is tried again. No other code then is.";
});

const LIMITS: Shape = Object(table! {
    "visits": Number, "Visits of steps. Default: 100,000.";
    "model_calls": Number, "Calls to models. Default: 200.";
    "tokens": Number, "Input and output tokens together.";
    "cost_usd": Number, "Cost in US dollars. Every model needs a price.";
    "on_exceed": Choice(&["ask", "fail"]), "Open a budget gate, which is the default, or fail the run.";
});

const APPROVERS: Shape = Either(&[
    Choice(&["user"]),
    Object(table! {
        "group": Text, "Only its members decide. Default: any named person who may decide gates.";
        "count": Number, "How many of them must agree. Default: 1.";
    }),
]);

/// A call that tells someone of a gate: the fields given, and then those that all have.
macro_rules! message {
    ([$($names:expr),*] $($more:tt)*) => { Object(table! {
        $($more)*
        "tool": Text, "A tool of `tools`.";
        "args": Any, "Its arguments.", Template(&[$($names,)* LINK]);
        "if": Either(&[Text, Flag]), "The call is made only if this holds.", Condition(&[$($names),*]);
        "link_for": Names, "The call is made for each of these people, with a signed link to the gate.", Template(&[$($names),*]);
        "link_expires": Duration, "How long such a link works. Default: 3d.";
    }) };
}

const ON_GATE: Shape = message!([NOTICE]);
const TOOL_REMINDERS: Shape = ListOf(&message!([TOOL_REMINDER] "after": Duration, "How long the gate has been open.";));
const STEP_REMINDERS: Shape =
    ListOf(&message!([VISIT, ITEM, &["gate"]] "after": Duration, "How long the gate has been open.";));

const TRIGGERS: Shape = ListOf(&Object(table! {
    "cron": Text, "Minute, hour, day, month and weekday.";
    "timezone": Text, "cron: such as Europe/Paris. Default: UTC.";
    "every": Duration, "An interval.";
    "overlap": Flag, "cron, every: fire even while the last tick's run is unfinished.";
    "input": Any, "webhook: the run's input, in place of the body. cron, every: the same, with no template.", Template(&[DELIVERY]);
    "after": Text, "The name of a flow. The input is its run, as `show --json` prints it.";
    "status": Choice(&["completed", "failed", "cancelled"]), "after: how that run must end. Default: completed.";
    "webhook": Text, "Serves POST /hooks/NAME. The body is the input.";
    "secret": Text, "webhook: what the body is signed with, or the bearer token.";
    "events": Names, "webhook: the names of the events that fire it. Default: all.";
    "if": Either(&[Text, Flag]), "webhook: it fires only if this holds.", Condition(&[DELIVERY]);
    "id": Text, "webhook: the run's id.", Template(&[DELIVERY]);
    "signal": Text, "webhook: sends the body to the run `id` as this event, and starts none.", Template(&[DELIVERY]);
}));

const GOVERNANCE: Shape = Object(table! {
    "authorization": Object(table! {
        "tool_permissions": ListOf(&Object(table! {
            "tool": Text, "A tool's name.";
            "requires_approval": Flag, "Its calls need approval in every mode.";
            "risk_level": Note, "";
        })), "Approvals, by tool.";
    }), "Permissions.";
});

/// Those of every tool. Each type adds its own.
pub(crate) const COMMON_TOOL: Table = table! {
    "type": Choice(&TYPE_NAMES), "How the tool is called. Default: function.";
    "name": Text, "What models and steps call it.";
    "description": Text, "What the model is told about it.";
    "enabled": Flag, "With false, it is left out.";
    "parameters": Schema, "A JSON Schema that its arguments are checked against.";
    "inputSchema": Schema, "The same as `parameters`.";
    "input_schema": Schema, "The same as `parameters`.";
    "effect": Choice(EFFECTS), "What it does to the world. Default: read for GET and HEAD, else destructive.";
    "idempotent": Flag, "Whether it is safe to repeat. Default: true for a read.";
    "idempotency_key": Text, "What tells its receiver of a repeat. Default: unique to the call.", Template(&[CALL]);
    "timeout": Duration, "For one try. Default: 60s.";
    "retry": RETRY, "Tries of one call. Default: 3 for an idempotent HTTP call, else 1.";
    "approval": Either(&[Choice(&["always", "never"]), Text]), "always, never, or which calls need it. Default: as the mode says.", Condition(&[CALL]);
    "approval_timeout": Duration, "An approval still open after this long is rejected.";
    "approvers": APPROVERS, "Who approves its calls, and settles those in doubt.";
    "parse": Flag, "With false, output stays text even if it is JSON.";
    "max_output": Number, "Bytes of output that are kept. Default: 1 MiB for a model, 16 MiB for a step.";
    "toolNames": Names, "The same as `include`.";
    "cache": Duration, "How long a read's result serves equal calls.";
    "once": Text, "A business key. Of all calls that have it, only the first is sent.", Template(&[CALL]);
    "undo": Object(table! {
        "tool": Text, "A tool beside this one.";
        "args": Any, "Its arguments.", Template(&[UNDO]);
    }), "Takes a successful call back if its run fails or is cancelled.";
    "verify": Object(table! {
        "tool": Text, "A read beside this tool.";
        "args": Any, "Its arguments.", Template(&[VERIFY]);
        "if": Either(&[Text, Flag]), "If it holds, the call has happened, and the read's output is its result.", Condition(&[VERIFIED]);
        "else": Choice(&["ask", "resend"]), "Open a gate, which is the default, or send the call again, once.";
    }), "Looks for a call that is in doubt.";
    "rate_limit": Text, "Such as 5/s or 100/m, for this tool's name in all runs.";
    "max_concurrency": Number, "The most calls at a time, for this tool's name in all runs.";
    "remind": TOOL_REMINDERS, "Calls to make while one of its gates stays open.";
    "config": Any, "Any of a tool's fields may stand in here.";
    "capabilities": Note, "";
    "version": Note, "";
    "output": Any, "chain: its result. Default: all of `calls`.", Template(&[CHAIN]);
    "output_schema": Note, "";
    "outputSchema": Note, "";
};

const TOOLS: Shape = ListOf(&Object(&ALL_FIELDS));

/// How a model is called, and then the fields given.
macro_rules! sampling {
    ($($more:tt)*) => { table! {
        "temperature": Number, "Sent with each call.";
        "maxTokens": Number, "The most tokens that one call may write.";
        "max_tokens": Number, "The same as `maxTokens`.";
        "topP": Number, "Sent with each call.";
        "top_p": Number, "The same as `topP`.";
        "frequencyPenalty": Number, "Sent with each call, where the format has it.";
        "frequency_penalty": Number, "The same as `frequencyPenalty`.";
        "presencePenalty": Number, "Sent with each call, where the format has it.";
        "presence_penalty": Number, "The same as `presencePenalty`.";
        "reasoning_effort": Text, "Such as low or high, for models that reason.";
        $($more)*
    } };
}

const MODEL: Shape = Either(&[
    Text,
    Object(sampling! {
        "provider": Text, "Such as openai or anthropic.";
        "name": Text, "The model's name at that provider.";
        "model": Text, "The same as `name`.";
        "parameters": Object(sampling! {}), "How it is called.";
    }),
]);

const LLM: Shape = Object(sampling! {
    "provider": Text, "Such as openai, anthropic, google, ollama or local.";
    "model": Text, "The model's name at that provider. With no provider: provider:name, or a pool.";
    "fallback_models": ListOf(&Either(&[Text, Object(table! {
        "provider": Text, "Its provider.";
        "model": Text, "Its name.";
    })])), "Models to try, in order, when this one cannot be reached.";
    "cost_tracking": Object(table! {
        "budget_limit_usd": Number, "A budget in dollars for one task.";
        "enabled": Note, "";
        "cost_allocation_tags": Note, "";
    }), "Cost is always tracked.";
    "retry_config": Object(table! {
        "max_attempts": Number, "Tries of one model call in all. Default: 3.";
        "initial_delay_ms": Number, "The first pause. Default: 500.";
        "backoff_strategy": Note, "";
    }), "Retries of model calls.";
});

/// An agent's fields, and then those given.
macro_rules! agent {
    ($($more:tt)*) => { table! {
        "role": Text, "The start of the system prompt.";
        "context_prompt": Text, "The end of the system prompt.", Template(&[RUN]);
        "prompts": Object(table! {
            "system": Either(&[Text, Object(table! { "template": Text, "The text."; "version": Note, ""; })]), "Follows `role` in the system prompt.";
            "few_shot_examples": ListOf(&Object(table! {
                "input": Text, "What a user says.";
                "output": Text, "What the agent answers.";
                "description": Note, "";
            })), "Exchanges that come before every task.";
        }), "More of the prompt.";
        "llm": LLM, "The model, and how it is called.";
        "model": MODEL, "Read where there is no `llm`.";
        "tools": TOOLS, "What the model may call.";
        "functions": TOOLS, "More tools.";
        "skills": Either(&[Text, Any]), "A folder of skills, each a folder with a SKILL.md.";
        "limits": LIMITS, "Budgets for one task.";
        "on_gate": ON_GATE, "A tool to call for each gate that opens.";
        "output_schema": Schema, "A JSON Schema that the answer must fit.";
        "cache": Duration, "How long an answer serves an identical request to the model.";
        "autonomy": Object(table! {
            "level": Text, "With `supervised`, every call needs approval.";
            "approval_required": Either(&[Flag, Names]), "Every call, or those of the tools named, needs approval in every mode.";
            "blocked_actions": Names, "Tools that are neither offered nor run.";
        }), "What the agent may do by itself.";
        "safety": Object(table! {
            "human_in_loop": Object(table! { "enabled": Flag, "Every call needs approval in every mode."; }), "Approvals.";
        }), "Protections.";
        "errorHandling": Object(table! {
            "retries": Number, "The default number of further tries of a model call or an idempotent tool call.";
            "fallback": Text, "Added to a failed tool's error, and the answer when no model can be reached.";
        }), "What happens when a call fails.";
        "triggers": TRIGGERS, "What starts a run under `serve`.";
        "timeout": Duration, "How long calls may be under way for one task. Waiting at gates does not count.";
        "state": Object(table! {
            "mode": Choice(STATE_MODES), "With `stateless`, no conversation is kept.";
            "context_window": Object(table! {
                "max_messages": Number, "The most messages in one request.";
                "max_tokens": Number, "The most tokens in one request, by an estimate.";
                "strategy": Choice(STRATEGIES), "With `summarization`, what is left out is summarised.";
            }), "How much of a conversation, and of a long task, the model is sent.";
        }), "Conversations.";
        "memory": Object(table! {
            "enabled": Flag, "With false, no conversation is kept.";
            "window_size": Number, "The same as `state.context_window.max_messages`.";
            "max_token_limit": Number, "The same as `state.context_window.max_tokens`.";
        }), "Conversations.";
        "governance": GOVERNANCE, "Approvals.";
        "constraints": Object(table! {
            "max_turns": Number, "A limit on model calls that fails the run.";
            "cost": Object(table! {
                "maxTokensPerRequest": Number, "A budget of tokens for one task.";
                "max_cost_per_task": Number, "A budget in dollars for one task.";
                "maxTokensPerDay": Number, "Tokens for all runs of this agent on one day, in UTC.";
                "maxCostPerDay": Number, "Dollars for all runs of this agent on one day, in UTC.";
                "currency": Text, "Only USD.";
            }), "Budgets.";
            "performance": Object(table! { "timeoutSeconds": Duration, "The same as `timeout`."; }), "Time.";
            "timeout_seconds": Duration, "The same as `timeout`.";
            "execution_timeout": Duration, "The same as `timeout`.";
        }), "Limits.";
        "reasoning": Object(table! { "max_steps": Number, "A limit on model calls that fails the run."; }), "Limits.";
        "lifecycle": Object(table! { "max_turns": Number, "A limit on model calls that fails the run."; }), "Limits.";
        "completion": Object(table! { "max_iterations": Number, "A limit on model calls that fails the run."; }), "Limits.";
        "description": Note, "What other roles of a team are told of it.";
        "taxonomy": Note, "";
        "capabilities": Note, "";
        "type": Note, "";
        "subtype": Note, "";
        "identity": Note, "";
        $($more)*
    } };
}

pub(crate) const AGENT: Table = agent! {};

const ROLE: Table = agent! {
    "file": Text, "An agent manifest, in place of the agent's own fields.";
    "talks_to": Names, "The roles and peers that it can send messages to.";
};

pub(crate) const AGENT_FILE: Table = table! {
    "apiVersion": Text, "ossa/v0.2 to ossa/v0.5, or ossa/v1.";
    "kind": Choice(&["Agent"]), "What the file holds.";
    "metadata": Note, "Its `name` names the agent.";
    "spec": Object(AGENT), "The agent.";
    "governance": GOVERNANCE, "Approvals.";
    "$schema": Note, "";
};

pub(crate) const INCLUDE: Table = table! { "file": Text, "An agent manifest, relative to this file."; };

pub(crate) const LISTEN: Table = table! {
    "any": Names, "Fires once for each emission of any of them.";
    "all": Names, "Fires when each has emitted since this step last fired.";
    "settled": Names, "Fires when one has emitted and nothing can still lead to any of them.";
    "first": Names, "Fires at the first emission, and withdraws the others.";
    "state": Text, "Fires each time a patch turns this condition true.", Condition(&[LISTENER]);
};

pub(crate) const WAIT: Table = table! {
    "for": Duration, "A duration.", Template(&[VISIT, ITEM]);
    "until": Text, "A time with its offset, as in 2030-01-31T09:00:00Z.", Template(&[VISIT, ITEM]);
    "event": Text, "The name of an event that `signal` sends.", Template(&[VISIT, ITEM]);
};

pub(crate) const ROUTE: Table = table! {
    "if": Either(&[Text, Flag]), "The rule applies if this holds. Default: always.", Condition(&[AFTER]);
    "goto": Names, "Starts these steps.";
    "emit": Names, "Emits these labels.";
    "halt": Any, "Completes the run with this output.", Template(&[AFTER]);
    "fail": Text, "Fails the run with this message.", Template(&[AFTER]);
};

pub(crate) const STEP: Table = table! {
    "description": Note, "For readers.";
    "start": Flag, "Runs when the flow starts.";
    "listen": Either(&[Names, Object(LISTEN)]), "The steps or labels that it runs after.";
    "agent": Text, "Gives `prompt` to this agent.";
    "prompt": Text, "The agent's task.", Template(&[VISIT, ITEM]);
    "expected_output": Text, "What the agent's answer should be, in words.", Template(&[VISIT, ITEM]);
    "attachments": Any, "Images and PDFs for the agent: templates that give attachments, paths, or {file: TEMPLATE}.", Template(&[VISIT, ITEM]);
    "schema": Schema, "A JSON Schema for the answer of an agent or a person.";
    "escalate": Object(table! {
        "to": Text, "The agent that takes over.";
        "if": Either(&[Text, Flag]), "It takes over if this holds. A failure escalates in any case.", Condition(&[VISIT, ITEM, &["output"]]);
    }), "Gives the task to a second agent.";
    "tool": Text, "Calls this tool.";
    "args": Any, "The arguments of a tool or a command.", Template(&[VISIT, ITEM]);
    "command": ListOf(&Text), "Runs this program. No shell reads it.", Template(&[VISIT, ITEM, &["args"]]);
    "effect": Choice(EFFECTS), "What the command does to the world. Default: destructive.";
    "idempotent": Flag, "Whether the command is safe to repeat.";
    "env": MapOf(&Text), "Variables for the command.", Template(&[RUN, SECRETS]);
    "parse": Flag, "With false, the command's output stays text even if it is JSON.";
    "exit_codes": EXIT_CODES, "What the command's exit codes mean.";
    "sandbox": Flag, "Confines the command to the flow's folder, which it can read, and the run's, which it can write.";
    "network": Flag, "In a sandbox: the command may use the network.";
    "readable": Names, "In a sandbox: more files and folders that the command may read and run.";
    "writable": Names, "In a sandbox: more that it may change.";
    "approve": Text, "Goes on only if a person approves. A rejection fails the step.", Template(&[VISIT, ITEM]);
    "ask": Text, "Asks a person. Their answer, a rejection too, is the output.", Template(&[VISIT, ITEM]);
    "remind": STEP_REMINDERS, "Calls to make while one of its gates stays open.";
    "approvers": APPROVERS, "Who decides its gate. A tool or a command then needs their approval.";
    "stream": Flag, "The run's user is shown what its agent writes, and can steer it.";
    "wait": Object(WAIT), "Waits for a time or an event.";
    "flow": Text, "Runs this file as a child run.";
    "input": Any, "The child run's input.", Template(&[VISIT, ITEM]);
    "value": Any, "Outputs this value.", Template(&[VISIT, ITEM]);
    "for_each": Any, "Does the action for each item of this list.", Template(&[VISIT]);
    "concurrency": Number, "How many items at once. Default: 16.";
    "retry": RETRY, "Attempts at the whole action.";
    "timeout": Duration, "Fails an attempt that takes longer, waiting included.";
    "on_error": Text, "The step to go to on a failure, or `continue`.";
    "set": MapOf(&Any), "Replaces keys of the state.", Template(&[AFTER]);
    "append": MapOf(&Any), "Adds one element to lists of the state.", Template(&[AFTER]);
    "extend": MapOf(&Any), "Adds a list's elements to lists of the state.", Template(&[AFTER]);
    "add": MapOf(&Any), "Adds to numbers of the state.", Template(&[AFTER]);
    "route": Either(&[ListOf(&Object(ROUTE)), Object(ROUTE)]), "The first rule that holds applies. With none, the step emits its name.";
};

pub(crate) const FLOW: Table = table! {
    "description": Note, "For readers.";
    "input": Schema, "A JSON Schema for the run's input.";
    "state": MapOf(&Any), "The state that a run begins with.";
    "limits": LIMITS, "Budgets for the run and its children.";
    "concurrency": Object(table! {
        "key": Text, "Which runs count together. Default: all.", Template(&[CONCURRENCY_KEY]);
        "limit": Number, "How many unfinished runs of one key go on at a time. Default: 1.";
    }), "Limits how many runs go on at a time. The others wait, in the order started.";
    "agents": MapOf(&Either(&[Object(AGENT), Object(INCLUDE)])), "The agents that steps name.";
    "tools": TOOLS, "The tools that steps name.";
    "on_gate": ON_GATE, "A tool to call for each gate that opens.";
    "triggers": TRIGGERS, "What starts a run under `serve`.";
    "steps": MapOf(&Object(STEP)), "The steps, by name.";
    "output": Any, "The run's output. Default: that of the visit that finished last.", Template(&[FLOW_OUTPUT]);
};

pub(crate) const FLOW_FILE: Table = table! {
    "apiVersion": Choice(&["stepkeep/v1"]), "The file's format.";
    "kind": Choice(&["Flow"]), "What the file holds.";
    "metadata": Note, "Its `name` names the flow.";
    "spec": Object(FLOW), "The flow.";
    "$schema": Note, "";
};

pub(crate) const TEAM_FILE: Table = table! {
    "apiVersion": Choice(&["stepkeep/v1"]), "The file's format.";
    "kind": Choice(&["Team"]), "What the file holds.";
    "metadata": Note, "Its `name` names the team.";
    "spec": Object(table! {
        "description": Note, "For readers, and for the teams that have it as a peer.";
        "roles": MapOf(&Object(ROLE)), "The agents, by name.";
        "peers": MapOf(&Text), "The files of other agents, teams or flows that roles can write to.";
        "inbox": ListOf(&Object(table! {
            "if": Either(&[Text, Flag]), "The rule applies if this holds. Default: always.", Condition(&[INBOX_RULE]);
            "to": Text, "The role that takes the message.";
        })), "The first rule that holds takes a message. Default: the first role takes all.";
        "limits": LIMITS, "Budgets for a message, and all that it leads to.";
        "tools": TOOLS, "The tools that `on_gate` can name.";
        "on_gate": ON_GATE, "A tool to call for each gate that opens.";
        "triggers": TRIGGERS, "What starts a run under `serve`.";
    }), "The team.";
    "$schema": Note, "";
};

pub(crate) const TOOLS_FILE: Table = table! {
    "tools": TOOLS, "Implementations for function tools of the same names.";
    "$schema": Note, "";
};

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The fields that have an effect. Those of a list's items, and what other pages describe, count as one.
    fn paths(table: Table, prefix: &str, found: &mut BTreeSet<String>) {
        for field in table {
            match field.shape {
                Note => {}
                Object(inner) if !["limits", "on_gate"].contains(&field.name) => {
                    paths(inner, &format!("{prefix}{}.", field.name), found)
                }
                _ => drop(found.insert(format!("{prefix}{}", field.name))),
            }
        }
    }

    #[test]
    fn the_manual_lists_exactly_the_fields_of_an_agent_that_have_an_effect() {
        let page = include_str!("../../../docs/reference/agents.md")
            .split("\n## ")
            .find(|part| part.starts_with("Fields"))
            .unwrap();
        let cells = page.lines().filter_map(|line| line.strip_prefix("| `")?.split(" | ").next());
        let listed: BTreeSet<_> = cells
            .flat_map(|cell| cell.split('`').step_by(2))
            .filter(|name| !name.is_empty())
            .map(String::from)
            .collect();
        let mut read = BTreeSet::new();
        paths(AGENT, "", &mut read);
        assert_eq!(listed.symmetric_difference(&read).collect::<Vec<_>>(), Vec::<&String>::new());
    }
}
