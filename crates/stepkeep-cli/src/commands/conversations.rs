//! `conversations`.

use console::style;
use serde_json::json;
use stepkeep_agent::ConversationReport;
use stepkeep_runtime::Deletion;
use stepkeep_store::ConversationFilter;

use crate::args::{ConversationAction, Conversations};
use crate::error::{Error, Exit};
use crate::project::Project;
use crate::terminal::{self, clean, counted};

const NONE: &str = "There are no such conversations.";

pub(crate) async fn conversations(project: &Project, args: Conversations) -> Result<Exit, Error> {
    let Conversations { action, user, topic, owner, remote } = args;
    let filter = ConversationFilter { user, topic, owner, remote, ..ConversationFilter::default() };
    if action == ConversationAction::Delete {
        return delete(project, filter).await;
    }
    let found = project.service(&project.runtime()?, None).conversations(filter).await?;
    let found: Vec<_> = found.into_iter().map(|(_, conversation)| conversation).collect();
    if project.json {
        return terminal::print_json(&found);
    }
    if action == ConversationAction::Show && !found.is_empty() {
        return terminal::print(&found.iter().map(in_full).collect::<Vec<_>>().join("\n\n"));
    }
    let rows = found.into_iter().map(|ConversationReport { owner, remote, topic, user, mut messages }| {
        let count = messages.len().to_string();
        let last = messages.pop().map(|last| stepkeep_core::json::excerpt(&last.text, 50));
        vec![user, topic, owner, remote, count, last.unwrap_or_default()]
    });
    terminal::print_table(&["USER", "TOPIC", "OWNER", "REMOTE", "MESSAGES", "LAST"], rows.collect(), NONE)
}

fn in_full(ConversationReport { owner, remote, topic, user, messages }: &ConversationReport) -> String {
    let head = style(clean(&format!("{owner} with {remote}, on {user}'s topic {topic}"))).bold();
    let messages = messages.iter().map(|message| {
        let about = style(clean(&format!("{} in {}", message.time, message.run))).dim();
        let mut text = message.text.clone();
        text.extend(message.attachments.iter().map(|attachment| format!("\n[Attached: {}]", attachment.name)));
        text += if message.partial { " [cut short]" } else { "" };
        format!("\n{} {about}\n  {}", style(clean(&message.from)).cyan(), clean(&text).replace('\n', "\n  "))
    });
    format!("{head}{}", messages.collect::<String>())
}

async fn delete(project: &Project, filter: ConversationFilter) -> Result<Exit, Error> {
    if [&filter.user, &filter.topic, &filter.owner, &filter.remote].iter().all(|given| given.is_none()) {
        return Err(Error::Input("say which to delete, with --user, --topic, --owner or --remote".into()));
    }
    let runtime = project.runtime()?;
    let (deleted, kept) = match project.service(&runtime, None).delete_conversations(filter).await? {
        Deletion::Done { deleted, kept } => (deleted, kept),
        Deletion::Refused { topic, holder } => {
            let (topic, cancel) = (topic.name, project.command(&format!("cancel {holder}")));
            return Err(Error::Input(format!(
                "a run holds the topic `{topic}`, so nothing was deleted; end it first: {cancel}"
            )));
        }
    };
    for topic in kept {
        terminal::note(&format!("a run has just taken the topic `{}`, so it is kept", topic.name));
    }
    runtime.engine().store().compact().await?;
    if project.json {
        return terminal::print_json(&json!({"deleted": deleted}));
    }
    terminal::print(&format!("Deleted {}.", counted(deleted as u64, "conversation")))
}
