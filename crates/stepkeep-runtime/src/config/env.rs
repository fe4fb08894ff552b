//! `.env`.

use std::collections::HashSet;
use std::path::Path;

use stepkeep_core::Env;

use super::{ConfigError, read_optional};

/// Replaces each literal `$` while `dotenvy` reads the text. Unicode reserves this noncharacter for internal uses.
const PLAIN_DOLLAR: &str = "\u{FDD0}";

/// The process's variables, which override those of the folder's `.env`.
pub fn read_env(folder: &Path) -> Result<Env, ConfigError> {
    let path = folder.join(".env");
    let text = with_plain_dollars(&read_optional(&path)?);
    // The line itself is not shown, since it may hold a credential.
    let invalid = |line: Option<usize>, why: &str| {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        ConfigError::Unreadable(format!("{}{line}: {why}", path.display()))
    };
    let from_file = dotenvy::from_read_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>().map_err(|error| {
        let at = match &error {
            dotenvy::Error::LineParse(line, _) => text.find(line.trim()),
            _ => None,
        };
        let line = at.map(|at| text[..at].matches('\n').count() + 1);
        invalid(line, "expected NAME=value; put a value with spaces or quotes in it inside quotes")
    })?;

    let mut names = HashSet::new();
    if let Some((twice, _)) = from_file.iter().find(|(name, _)| !names.insert(name)) {
        let sets_it = |line: &str| {
            line.split('=')
                .next()
                .is_some_and(|name| name.split_whitespace().last() == Some(twice) && !name.contains('#'))
        };
        let line = text.lines().zip(1..).filter(|(line, _)| sets_it(line)).nth(1).map(|(_, number)| number);
        return Err(invalid(line, &format!("{twice} is given twice, and programs differ on which counts; remove one")));
    }
    let from_file = from_file.into_iter().map(|(name, value)| (name.into(), value.replace(PLAIN_DOLLAR, "$").into()));
    Ok(Env::of_os(from_file.chain(std::env::vars_os())))
}

/// `dotenvy` would drop a `$word` that names no variable, which cuts a piece out of a password.
fn with_plain_dollars(text: &str) -> String {
    let (mut marked, mut earlier) = (String::new(), HashSet::new());
    for line in text.split_inclusive('\n') {
        let setting = line.split_once('=').filter(|(name, _)| !name.contains('#'));
        let is_double_quoted = setting.is_some_and(|(_, value)| value.trim_start().starts_with('"'));
        let mut pieces = line.split('$');
        marked += pieces.next().unwrap_or_default();
        for piece in pieces {
            let (name, rest) =
                piece.split_at(piece.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(piece.len()));
            // Without braces, `dotenvy` ends a name at its first `_`, and misses a closing quote after it.
            let is_set =
                !name.is_empty() && !name.contains('_') && (earlier.contains(name) || std::env::var_os(name).is_some());
            let is_escaped = marked.ends_with('\\');
            if is_set && is_double_quoted && !is_escaped {
                marked += &format!("${{{name}}}{rest}");
            } else {
                marked += if is_set || piece.starts_with('{') || is_escaped { "$" } else { PLAIN_DOLLAR };
                marked += piece;
            }
        }
        earlier.extend(setting.and_then(|(name, _)| name.split_whitespace().last()));
    }
    marked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dollar_is_kept_unless_a_variable_follows_it() {
        let folder = tempfile::tempdir().unwrap();
        for (written, value) in [
            ("r7Tq$wordy-0123", "r7Tq$wordy-0123"),
            ("\"$2b$10$N9qo$\"", "$2b$10$N9qo$"),
            ("'a$wordy ${SHOP}'", "a$wordy ${SHOP}"),
            ("a\\$SHOP", "a$SHOP"),
            ("${SHOP}/$SHOP", "corner/corner"),
        ] {
            std::fs::write(folder.path().join(".env"), format!("SHOP=corner\nSHOP_KEY={written}\n")).unwrap();
            assert_eq!(read_env(folder.path()).unwrap().get("SHOP_KEY"), Some(value));
        }
    }
}
