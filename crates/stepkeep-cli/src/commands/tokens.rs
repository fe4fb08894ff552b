//! `tokens`.

use serde_json::json;
use stepkeep_runtime::{Options, Person};

use crate::args::{NewToken, Tokens, context_argument};
use crate::error::{Error, Exit};
use crate::project::Project;
use crate::terminal::{self, clean, counted};

pub(crate) async fn tokens(project: &Project, args: Tokens) -> Result<Exit, Error> {
    match args {
        Tokens::Create(args) => create(project, args).await,
        Tokens::List => list(project).await,
        Tokens::Revoke { name } => revoke(project, &name).await,
    }
}

async fn create(project: &Project, args: NewToken) -> Result<Exit, Error> {
    let NewToken { name, role, groups, expires, flows, context } = args;
    let flows = if flows.is_empty() { None } else { Some(flows) };
    let mut person = Person { groups, flows, context: context_argument(context)?, ..Person::new(name, role) };
    // Before the store is opened, so that a refusal does not create one.
    person.check()?;
    let runtime = project.runtime_with_store(Options::default())?;
    person.expires = expires.map(|lifetime| runtime.now().plus(lifetime));
    let token = project.service(&runtime, None).create_token(&person).await?;
    if project.json {
        return terminal::print_json(&json!({"name": person.name, "token": token, "expires_at": person.expires}));
    }
    terminal::note("the store keeps only a hash of this token, so it cannot be shown again");
    terminal::print(&token)
}

async fn list(project: &Project) -> Result<Exit, Error> {
    let runtime = project.runtime()?;
    let tokens = project.service(&runtime, None).tokens().await?;
    if project.json {
        return terminal::print_json(&tokens);
    }
    let rows = tokens.into_iter().map(|token| {
        let expires = match token.expires_at {
            None => "never".into(),
            Some(at) if at <= runtime.now() => format!("{at} (expired)"),
            Some(at) => at.to_string(),
        };
        vec![
            token.name,
            token.role.to_string(),
            token.groups.join(", "),
            token.flows.unwrap_or_default().join(", "),
            expires,
        ]
    });
    terminal::print_table(&["NAME", "ROLE", "GROUPS", "FLOWS", "EXPIRES"], rows.collect(), "There are no named tokens.")
}

async fn revoke(project: &Project, name: &str) -> Result<Exit, Error> {
    let revoked = project.service(&project.runtime()?, None).revoke_tokens(name).await?;
    if project.json {
        return terminal::print_json(&json!({"revoked": revoked}));
    }
    terminal::print(&format!("Revoked {} of {}.", counted(revoked as u64, "token"), clean(name)))
}
