//! Turns an author's text into the MiniJinja source that is compiled.
//!
//! `a.b[c]` becomes `(a|_at("a", "b", …))`, since MiniJinja itself does not name a missing path, and
//! accepts one inside a list or a filter. Literal text and variables become string expressions, so that
//! a variable's value is never read as source.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use serde_json::Value;
use stepkeep_core::Env;

use crate::ExprError;
use crate::variables::{Piece, Unset, pieces};

/// Stands for a variable while the text is split into tokens. Each is `MARK`, a number, and `_`.
const MARK: &str = "_stepkeep_variable_";

/// The most tokens in one tag, and the deepest brackets. Parsing recurses, and must not overflow.
const MAX_TOKENS: usize = 500;
const MAX_BRACKETS: usize = 24;

/// Each `elif` is parsed inside the one before it, and MiniJinja does not count that as nesting.
const MAX_ELIFS: usize = 100;

const KEYWORDS: &[&str] =
    &["and", "or", "not", "in", "is", "if", "else", "recursive", "true", "false", "none", "True", "False", "None"];

/// A name that an expression reads, with the keys after it as far as they are literal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    pub root: String,
    pub keys: Vec<String>,
}

pub(crate) enum Source {
    Literal(String),
    Expression(String),
    Template(String),
}

#[derive(Default)]
pub(crate) struct Uses {
    pub(crate) paths: Vec<Path>,
    /// Every word that may be a name which the template binds itself, as `for` and `set` do.
    pub(crate) bound: Vec<String>,
    pub(crate) filters: Vec<String>,
    pub(crate) tests: Vec<String>,
}

/// A token, with its text.
type Word<'a> = (Token<'a>, &'a str);

struct Rewriter {
    variables: Vec<Result<String, Unset>>,
    uses: Uses,
}

/// `bare` text is one expression, with no braces around it.
pub(crate) fn rewrite(text: &str, bare: bool, env: &Env) -> Result<(Source, Uses), ExprError> {
    let mut rewriter = Rewriter { variables: Vec::new(), uses: Uses::default() };
    let mut marked = String::new();
    for piece in pieces(text) {
        match piece {
            Piece::Text(text) if !text.contains(MARK) => marked += text,
            _ => {
                marked += &format!("{MARK}{}_", rewriter.variables.len());
                rewriter.variables.push(piece.value(env).map(String::from));
            }
        }
    }
    let syntax = SyntaxConfig::builder().keep_trailing_newline(true).trim_blocks(true).build()?;
    let text_of = |from: u32, to: u32| marked.get(from as usize..to as usize).unwrap_or_default();
    let words =
        tokenize(&marked, bare, syntax).map(|token| token.map(|(t, at)| (t, text_of(at.start_offset, at.end_offset))));
    let words: Vec<Word<'_>> = words.collect::<Result<_, _>>()?;
    if words.windows(2).filter(|pair| matches!(pair, [(Token::BlockStart, _), (_, "elif")])).count() > MAX_ELIFS {
        return Err(ExprError(format!("it passes the limit of {MAX_ELIFS} `elif` tags for one template")));
    }
    let is_tag_end = |(token, _): &Word<'_>| matches!(token, Token::VariableEnd | Token::BlockEnd);
    let source = match words.as_slice() {
        _ if bare => Source::Expression(rewriter.tag(&words)?),
        [] => Source::Literal(String::new()),
        [(Token::TemplateData(text), _)] if rewriter.variables.is_empty() => Source::Literal((*text).into()),
        [(Token::VariableStart, _), inner @ .., (Token::VariableEnd, _)] if !inner.iter().any(is_tag_end) => {
            Source::Expression(rewriter.tag(inner)?)
        }
        _ => Source::Template(
            words.split_inclusive(is_tag_end).map(|part| rewriter.part(part)).collect::<Result<_, _>>()?,
        ),
    };
    Ok((source, rewriter.uses))
}

impl Rewriter {
    /// Rewrites some text, and the tag that follows it.
    fn part(&mut self, mut words: &[Word<'_>]) -> Result<String, ExprError> {
        let mut source = String::new();
        while let [(Token::TemplateData(text), _), rest @ ..] = words {
            source += &format!("{{{{ {}|safe }}}}", self.string(text));
            words = rest;
        }
        match words {
            [] => {}
            [(Token::VariableStart, _), inner @ .., (Token::VariableEnd, _)] => {
                source += &format!("{{{{ {} }}}}", self.tag(inner)?);
            }
            [(Token::BlockStart, _), inner @ .., (Token::BlockEnd, _)] => {
                check_tag_size(inner)?;
                // What a statement binds is left as it is written.
                let ends_head: fn(&Word<'_>) -> bool = match inner.first().map(|(_, text)| *text) {
                    Some("for") => |(_, text)| *text == "in",
                    Some("set" | "with") => |(token, _)| matches!(token, Token::Assign),
                    Some("if" | "elif") => |_| true,
                    _ => |_| false,
                };
                let (head, rest) = inner.split_at(inner.iter().position(ends_head).map_or(inner.len(), |at| at + 1));
                let head: Vec<_> = head.iter().map(|(_, text)| *text).collect();
                // `with a = 1, b = 2` binds after its head too.
                let assigned = rest.windows(2).filter(|pair| pair[1].1 == "=").map(|pair| pair[0].1);
                self.uses.bound.extend(head.iter().copied().chain(assigned).chain(["loop"]).map(String::from));
                source += &format!("{{% {} {} %}}", head.join(" "), self.expression(rest));
                // By setting a field of a namespace, a loop can nest a value without end, or put it inside itself. So the
                // field's depth is checked after each `set`.
                if let ["set", targets @ .., "="] = head.as_slice() {
                    let targets = targets.split(|word| ["(", ",", ")"].contains(word));
                    for field in targets.filter(|target| target.contains(&".")) {
                        source += &format!("{{% if {}|_shallow %}}{{% endif %}}", field.join(" "));
                    }
                }
            }
            _ => return Err(ExprError("a `{{` or `{%` is never closed".into())),
        }
        Ok(source)
    }

    fn tag(&mut self, words: &[Word<'_>]) -> Result<String, ExprError> {
        check_tag_size(words)?;
        Ok(self.expression(words))
    }

    fn expression(&mut self, words: &[Word<'_>]) -> String {
        let (mut source, mut at) = (Vec::new(), 0);
        while let Some((token, text)) = words.get(at) {
            let before = |back: usize| at.checked_sub(back).map_or("", |at| words[at].1);
            let after_pipe = before(1) == "|";
            let after_is = before(1) == "is" || (before(2), before(1)) == ("is", "not");
            let after_dot = before(1) == ".";
            at += 1;
            source.push(match token {
                Token::Str(text) => self.string(text),
                Token::String(text) => self.string(text),
                Token::Ident(name) if name.contains(MARK) => format!("({}|_typed)", self.string(name)),
                Token::Ident(name) if after_pipe => {
                    self.uses.filters.push((*name).into());
                    (*name).into()
                }
                Token::Ident(name) if after_is && *name != "not" => {
                    self.uses.tests.push((*name).into());
                    (*name).into()
                }
                Token::Ident("null") if !after_dot => "none".into(),
                Token::Ident(name) if !after_dot && !KEYWORDS.contains(name) && !starts_with(&words[at..], &["="]) => {
                    let (path, taken) = self.path(name, &words[at..]);
                    at += taken;
                    path
                }
                _ => (*text).into(),
            });
        }
        crate::compare::guarded(crate::products::charged(source)).join(" ")
    }

    /// Rewrites the path that begins at `root`. Also returns how many of the words after the root belong to the path.
    fn path(&mut self, root: &str, words: &[Word<'_>]) -> (String, usize) {
        let (mut rest, mut keys, mut literal) = (words, vec![Value::from(root).to_string()], Vec::new());
        loop {
            let (key, taken) = match rest {
                [(Token::Dot, _), (Token::Ident(_), _), (Token::ParenOpen, _), ..] => break,
                [(Token::Dot, _), (Token::Ident(key), _), ..] => {
                    literal.push(Some(*key));
                    (Value::from(*key).to_string(), 2)
                }
                [(Token::Dot, _), (Token::Int(index), _), ..] => {
                    literal.push(None);
                    (index.to_string(), 2)
                }
                [(Token::BracketOpen, _), ..] => {
                    let Some(inner) = subscript(rest) else { break };
                    literal.push(if let [(Token::Str(key), _)] = inner { Some(*key) } else { None });
                    (self.expression(inner), inner.len() + 2)
                }
                _ => break,
            };
            keys.push(key);
            rest = &rest[taken..];
        }
        let literal = literal.into_iter().map_while(|key| key.map(String::from));
        self.uses.paths.push(Path { root: root.into(), keys: literal.collect() });
        let guards: [&[&str]; 6] = [
            &["|", "default"],
            &["|", "d"],
            &["is", "defined"],
            &["is", "undefined"],
            &["is", "not", "defined"],
            &["is", "not", "undefined"],
        ];
        let filter = if guards.iter().any(|guard| starts_with(rest, guard)) { "_maybe" } else { "_at" };
        (format!("({root}|{filter}({}))", keys.join(", ")), words.len() - rest.len())
    }

    /// An expression for a text that may hold variables.
    fn string(&self, text: &str) -> String {
        let mut parts = text.split(MARK);
        let mut whole = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let marked = part
                .split_once('_')
                .and_then(|(at, rest)| Some((self.variables.get(at.parse::<usize>().ok()?)?, rest)));
            match marked {
                Some((Ok(value), rest)) => whole.extend([value, rest]),
                Some((Err(Unset(name)), _)) => return format!("(\"{name}\"|_unset)"),
                None => whole.extend([MARK, part]),
            }
        }
        Value::from(whole).to_string()
    }
}

fn starts_with(words: &[Word<'_>], texts: &[&str]) -> bool {
    words.iter().map(|(_, text)| text).take(texts.len()).eq(texts)
}

/// How deep in brackets each word leaves the expression.
fn depths<'a>(words: &'a [Word<'_>]) -> impl Iterator<Item = usize> + 'a {
    words.iter().scan(0_usize, |depth, (token, _)| {
        match token {
            Token::BracketOpen | Token::ParenOpen | Token::BraceOpen => *depth += 1,
            Token::BracketClose | Token::ParenClose | Token::BraceClose => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    })
}

/// What stands between the opening bracket and its match, unless that is a slice.
fn subscript<'a, 'b>(words: &'a [Word<'b>]) -> Option<&'a [Word<'b>]> {
    let inner = &words[1..depths(words).position(|depth| depth == 0)?];
    let is_slice =
        inner.iter().zip(depths(inner)).any(|((token, _), depth)| depth == 0 && matches!(token, Token::Colon));
    (!is_slice && !inner.is_empty()).then_some(inner)
}

fn check_tag_size(words: &[Word<'_>]) -> Result<(), ExprError> {
    if words.len() > MAX_TOKENS || depths(words).any(|depth| depth > MAX_BRACKETS) {
        let limit = format!("{MAX_TOKENS} tokens and {MAX_BRACKETS} nested brackets");
        return Err(ExprError(format!("it passes the limit of {limit} for one expression")));
    }
    Ok(())
}
