//! The first page of the help, which has the commands in groups.

use clap::Command;

const GROUPS: &[(&str, &[&str])] = &[
    ("Write and test", &["init", "check", "graph", "test", "case", "replay", "schema"]),
    ("Run", &["run", "chat", "resume", "steer", "cancel", "fork", "upgrade"]),
    ("Decide", &["gates", "approve", "reject", "answer", "signal"]),
    ("Look", &["runs", "show", "events", "export", "attachment", "usage", "conversations", "memories"]),
    ("Serve", &["serve", "mcp", "worker", "workers", "tokens"]),
    ("Tend the store", &["backup", "migrate", "rm", "prune", "forget"]),
    ("Set up", &["models", "login", "logout", "completions"]),
];

/// Clap has only one list of commands, so the groups are written into its template.
pub(super) fn with_groups(root: Command) -> Command {
    let (heading, literal) = (root.get_styles().get_header(), root.get_styles().get_literal());
    let width = root.get_subcommands().map(|command| command.get_name().len()).max().unwrap_or(0);
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (group, names) in GROUPS {
        template += &format!("\n{heading}{group}:{heading:#}\n");
        for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
            let about = command.get_about().unwrap_or_default();
            template += &format!("  {literal}{:width$}{literal:#}  {about}\n", command.get_name());
        }
    }
    template += &format!("\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    root.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::args::Args;

    #[test]
    fn every_command_is_in_one_group() {
        let root = Args::command();
        let mut commands: Vec<_> = root.get_subcommands().map(Command::get_name).collect();
        let mut grouped: Vec<_> = GROUPS.iter().flat_map(|(_, names)| *names).copied().collect();
        commands.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, commands);
    }
}
