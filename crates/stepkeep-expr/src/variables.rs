//! `${VAR}`, `${env.VAR}` and `${VAR:-default}`. `$${VAR}` is the text `${VAR}`.

use stepkeep_core::Env;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the variable {0} is not set; set it in the environment or in .env")]
pub struct Unset(pub String);

#[derive(Clone, Copy)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    Variable { name: &'a str, default: Option<&'a str> },
}

impl<'a> Piece<'a> {
    pub(crate) fn value(self, env: &'a Env) -> Result<&'a str, Unset> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Variable { name, default: Some(default) } => Ok(env.filled(name).unwrap_or(default)),
            Self::Variable { name, default: None } => env.get(name).ok_or_else(|| Unset(name.into())),
        }
    }
}

pub(crate) fn pieces(text: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut taken) = (Vec::new(), 0);
    // Without this bound, each unclosed default would be searched to the end of the text.
    let closable = &text[..text.rfind('}').map_or(0, |at| at + 1)];
    for (at, _) in closable.match_indices("${") {
        // It is inside the default of the variable before it.
        if at < taken {
            continue;
        }
        let Some((variable, len)) = variable(&closable[at + 2..]) else { continue };
        let end = at + 2 + len;
        match text[taken..at].strip_suffix('$') {
            Some(before) => pieces.extend([Piece::Text(before), Piece::Text(&text[at..end])]),
            None => pieces.extend([Piece::Text(&text[taken..at]), variable]),
        }
        taken = end;
    }
    pieces.push(Piece::Text(&text[taken..]));
    pieces
}

/// Reads what follows `${`, and returns its length with the closing brace.
fn variable(text: &str) -> Option<(Piece<'_>, usize)> {
    let body = text.strip_prefix("env.").unwrap_or(text);
    let (name, rest) = body.split_at(body.find(|c: char| !(c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_'))?);
    if name.is_empty() || name.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let (default, after) = match rest.strip_prefix(":-") {
        Some(rest) => rest.split_once('}').map(|(default, after)| (Some(default), after))?,
        None => (None, rest.strip_prefix('}')?),
    };
    Some((Piece::Variable { name, default }, text.len() - after.len()))
}

/// The variables that a text reads, each with whether it has a default.
pub fn variables(text: &str) -> impl Iterator<Item = (&str, bool)> {
    pieces(text).into_iter().filter_map(|piece| match piece {
        Piece::Variable { name, default } => Some((name, default.is_some())),
        Piece::Text(_) => None,
    })
}

pub fn expand(text: &str, env: &Env) -> Result<String, Unset> {
    pieces(text).into_iter().map(|piece| piece.value(env)).collect()
}
