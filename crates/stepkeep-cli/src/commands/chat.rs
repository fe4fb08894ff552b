//! `chat`: each message is a run on one topic.

use std::io::IsTerminal;
use std::sync::Arc;

use console::style;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use serde_json::json;
use stepkeep_agent::ConversationReport;
use stepkeep_core::{Settings, Topic};
use stepkeep_engine::{Engine, Leased, NewRun};
use stepkeep_manifest::{Definition, Kind};
use stepkeep_store::ConversationFilter;

use super::start::{manifest_of, refuse_lacks};
use crate::args::Chat;
use crate::drive::{Reason, drive, drive_with};
use crate::error::{Error, Exit};
use crate::project::Project;
use crate::stops::Stops;
use crate::{terminal, topic};

const HELP: &str =
    "End a line with \\ to go on in the next. Ctrl+C cancels a turn. /history shows all, and /quit or Ctrl+D leaves.";

/// How many earlier messages are shown at the start.
const RECAP: usize = 6;

pub(crate) async fn chat(project: &Project, args: Chat) -> Result<Exit, Error> {
    let manifest = project.load(Definition::of_file(&args.file).with_tools(args.options.tools.as_deref()))?;
    terminal::diagnose(&manifest.warnings);
    let (flow, secrets) = (manifest.flow(), manifest.secrets());
    if manifest.kind() == Kind::Flow {
        return Err(Error::Input(format!(
            "`{}` is a flow, and only an agent or a team can chat; use `run`",
            flow.name()
        )));
    }
    let user = Settings { user: args.user, ..Settings::default() }.user().into();
    let topic = Topic { user, name: args.topic.unwrap_or(flow.name().into()) };
    let on_topic = Settings { user: Some(topic.user.clone()), topic: Some(topic.name.clone()), ..Settings::default() };
    let settings = project.settings(&args.options, on_topic);
    refuse_lacks(&manifest, &settings)?;
    let engine = project.engine_for_new_run()?;
    let mut editor = DefaultEditor::new().map_err(|error| Error::System(std::io::Error::other(error)))?;
    project.screen.say(terminal::clean(&format!(
        "{} with {}, on the topic {}. {HELP}",
        topic.user,
        flow.name(),
        topic.name
    )));
    project.screen.clear();
    if manifest.agents().all(|agent| agent.stateless) {
        terminal::note("its manifest keeps no conversation, so each message stands alone");
    }
    if project.screen.is_live() {
        recap(&engine, &topic, RECAP).await?;
    }
    // A script that pipes messages in must learn of a turn that failed.
    let (mut exit, terminations) = (Exit::Completed, Stops::listen_for_termination()?);
    loop {
        // A turn that was left at a gate, or that crashed, comes first.
        while let Some(open) = topic::holder(&engine, &topic).await? {
            let manifest = manifest_of(project, &*engine.start_of(&open.id).await?)?;
            terminal::note(&format!("run {} has its turn on this topic, and comes first", open.id));
            if drive(project, &engine, &open.id, &manifest, Reason::Start, None).await? == Exit::Unfinished {
                return Ok(Exit::Unfinished);
            }
        }
        let restore = terminal::keep_modes();
        let typed = tokio::select! {
            biased;
            () = terminations.first() => {
                restore();
                return Ok(Exit::Unfinished);
            }
            typed = async { tokio::task::spawn_blocking(move || (read_message(&mut editor), editor)).await } => typed,
        };
        let message;
        (message, editor) = typed.map_err(|error| Error::System(error.into()))?;
        match message?.as_deref().map(str::trim) {
            None | Some("/quit" | "/exit") => return Ok(exit),
            Some("") => {}
            Some("/history") => recap(&engine, &topic, usize::MAX).await?,
            Some(other) if other.strip_prefix('/').is_some_and(|word| word.chars().all(char::is_alphabetic)) => {
                terminal::note(HELP)
            }
            Some(message) => {
                let new = NewRun::new(None, Arc::new(json!({"message": message})))?;
                let (id, definition) = (new.id.clone(), manifest.stored());
                let new = NewRun { settings: settings.clone(), definition, ..new };
                let (_, leased) = engine.start_to_drive(&*flow, new, &secrets).await?;
                match take_turn(project, &engine, &id, &manifest, leased, &terminations).await? {
                    Exit::Unfinished => return Ok(Exit::Unfinished),
                    Exit::Failed if !std::io::stdin().is_terminal() => exit = Exit::Failed,
                    _ => {}
                }
            }
        }
    }
}

/// Ctrl+C cancels it, and SIGTERM leaves it to be resumed.
async fn take_turn(
    project: &Project,
    engine: &Engine,
    id: &str,
    manifest: &stepkeep_manifest::Manifest,
    leased: Option<Leased>,
    terminations: &Stops,
) -> Result<Exit, Error> {
    let stops = Stops::listen()?;
    let (mut report, streamed) =
        drive_with(project, engine, id, manifest, Reason::Start, leased, stops.clone()).await?;
    if stops.count() > 0 && terminations.count() == 0 && !report.status.has_ended() {
        engine.cancel(id, &project.login(None)).await?;
        report = engine.report(id).await?;
    }
    terminal::conclude(project, &report, streamed.as_deref())
}

/// `None` at the end of input. Ctrl+C drops what has been typed.
fn read_message(editor: &mut DefaultEditor) -> Result<Option<String>, Error> {
    let mut message = String::new();
    loop {
        match editor.readline(if message.is_empty() { "> " } else { "… " }) {
            Ok(line) if line.ends_with('\\') => message.extend([&line[..line.len() - 1], "\n"]),
            Ok(line) => {
                message += &line;
                let _ = editor.add_history_entry(&message);
                return Ok(Some(message));
            }
            Err(ReadlineError::Interrupted) => message.clear(),
            Err(ReadlineError::Eof) => return Ok(None),
            Err(error) => return Err(Error::Input(format!("cannot read a message: {error}"))),
        }
    }
}

async fn recap(engine: &Engine, topic: &Topic, count: usize) -> Result<(), Error> {
    let (user, topic) = (Some(topic.user.clone()), Some(topic.name.clone()));
    let filter = ConversationFilter { remote: user.clone(), user, topic, ..ConversationFilter::default() };
    let found = ConversationReport::list(engine.store(), filter).await?;
    let mut messages: Vec<_> = found.into_iter().flat_map(|(_, conversation)| conversation.messages).collect();
    messages.sort_by_key(|message| message.time);
    for message in &messages[messages.len().saturating_sub(count)..] {
        terminal::print(&style(terminal::clean(&format!("{}: {}", message.from, message.text))).dim().to_string())?;
    }
    Ok(())
}
