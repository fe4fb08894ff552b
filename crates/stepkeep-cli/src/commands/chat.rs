//! `chat`: each message is a run on one topic.

use std::io::IsTerminal;
use std::sync::Arc;

use console::style;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use serde_json::{Value, json};
use stepkeep_core::{Settings, Topic};
use stepkeep_media::MediaError;
use stepkeep_runtime::{
    DrivenBy, Intent, Kind, Options, Program, RunRequest, Runtime, Service, check_requirements, with_attachments,
};
use stepkeep_store::ConversationFilter;

use crate::args::{Chat, context_argument};
use crate::drive::ForegroundRun;
use crate::error::{Error, Exit};
use crate::project::Project;
use crate::stops::Stops;
use crate::terminal;

const HELP: &str = "End a line with \\ to go on in the next. Ctrl+C cancels a turn. /attach FILE adds an image or a PDF to the next message, /history shows all, and /quit or Ctrl+D leaves.";

/// How many earlier messages are shown at the start.
const RECAP: usize = 6;

pub(crate) async fn chat(project: &Project, args: Chat) -> Result<Exit, Error> {
    let program = project.program(&args.file, args.options.tools.as_deref())?;
    let name = &program.info().name;
    terminal::diagnose(&program.info().warnings);
    if program.info().kind == Kind::Flow {
        return Err(Error::Input(format!("`{}` is a flow, and only an agent or a team can chat; use `run`", name)));
    }
    let user = Settings { user: args.user, ..Settings::default() }.user().into();
    let topic = Topic { user, name: args.topic.unwrap_or(name.into()) };
    let on_topic = Settings { user: Some(topic.user.clone()), topic: Some(topic.name.clone()), ..Settings::default() };
    let settings = Settings {
        context: context_argument(args.values.context)?,
        labels: args.values.labels.into_iter().collect(),
        ..project.settings(&args.options, on_topic)
    };
    let secrets = project.secrets(&args.values.secrets)?;
    check_requirements(&*program, &settings)?;
    let runtime = project.runtime_with_store(Options::default())?;
    let service = project.service(&runtime, None);
    let mut editor = DefaultEditor::new().map_err(|error| Error::System(std::io::Error::other(error)))?;
    project.screen.log(terminal::clean(&format!("{} with {}, on the topic {}. {HELP}", topic.user, name, topic.name)));
    project.screen.clear();
    if program.agents().iter().all(|agent| agent.stateless) {
        terminal::note("its manifest keeps no conversation, so each message stands alone");
    }
    if project.screen.is_live() {
        recap(&service, &topic, RECAP).await?;
    }
    // A script that pipes messages in must learn of a turn that failed.
    let mut exit = Exit::Completed;
    let terminations = Stops::listen_for_termination()?;
    let mut attached = Vec::new();
    loop {
        // A turn that was left at a gate, or that crashed, comes first.
        while let Some(open) = service.topic_holder(&topic).await? {
            let run = ForegroundRun::of_stored_run(project, &runtime, &open.id).await?;
            terminal::note(&format!("run {} is unfinished on this topic, and comes first", open.id));
            if run.finish(Intent::Start, None).await? == Exit::Unfinished {
                return Ok(Exit::Unfinished);
            }
        }
        let restore = terminal::save_modes();
        let typed = tokio::select! {
            biased;
            () = terminations.first().cancelled_owned() => {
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
            Some("/history") => recap(&service, &topic, usize::MAX).await?,
            Some(line) if line.starts_with("/attach ") => {
                match attach(line["/attach ".len()..].trim().trim_matches(['"', '\''])).await {
                    Ok(file) => attached.push(file),
                    Err(error) => terminal::note(&error.to_string()),
                }
            }
            Some(other) if other.strip_prefix('/').is_some_and(|word| word.chars().all(char::is_alphabetic)) => {
                terminal::note(HELP)
            }
            Some(message) => {
                let input = with_attachments(Arc::new(json!({"message": message})), std::mem::take(&mut attached))?;
                let request =
                    RunRequest::new(program.clone(), None, input, settings.clone())?.with_secrets(secrets.clone());
                match take_turn(project, &runtime, program.clone(), request, &terminations).await? {
                    Exit::Unfinished => return Ok(Exit::Unfinished),
                    Exit::Failed if !std::io::stdin().is_terminal() => exit = Exit::Failed,
                    _ => {}
                }
            }
        }
    }
}

/// The file is checked now, so that a bad one does not make the next message fail.
async fn attach(path: &str) -> Result<Value, MediaError> {
    let file = stepkeep_media::read(path.as_ref())?;
    stepkeep_media::check_inline(&file).await?;
    Ok(file)
}

/// Ctrl+C cancels the turn, and SIGTERM leaves it to be resumed.
async fn take_turn(
    project: &Project,
    runtime: &Runtime,
    program: Arc<dyn Program>,
    request: RunRequest,
    terminations: &Stops,
) -> Result<Exit, Error> {
    let service = project.service(runtime, None);
    let started = service.start(request, DrivenBy::Caller).await?;
    let id = started.handle.id();
    let run = ForegroundRun::new(project, runtime, id, program)?;
    let mut report = run.drive(Intent::Start, started.leased).await?;
    if run.was_interrupted() && terminations.count() == 0 && !report.status.has_ended() {
        service.cancel(id, false).await?;
        report = service.report(id).await?;
        if !report.status.has_ended() {
            // It has calls to undo.
            report = ForegroundRun::of_stored_run(project, runtime, id).await?.drive(Intent::Continue, None).await?;
        }
    }
    run.conclude(&report)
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

async fn recap(service: &Service, topic: &Topic, count: usize) -> Result<(), Error> {
    let (user, topic) = (Some(topic.user.clone()), Some(topic.name.clone()));
    let filter = ConversationFilter { remote: user.clone(), user, topic, ..ConversationFilter::default() };
    let found = service.conversations(filter).await?;
    let mut messages: Vec<_> = found.into_iter().flat_map(|(_, conversation)| conversation.messages).collect();
    messages.sort_by_key(|message| message.time);
    for message in &messages[messages.len().saturating_sub(count)..] {
        terminal::print(&style(terminal::clean(&format!("{}: {}", message.from, message.text))).dim().to_string())?;
    }
    Ok(())
}
