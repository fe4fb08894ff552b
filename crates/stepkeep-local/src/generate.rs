//! Writing one reply, token by token, within its grammar.

use std::path::Path;
use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::TokEnv;
use llguidance::{Matcher, ParserFactory};
use stepkeep_core::Usage;
use stepkeep_llm::{Class, Completion, ModelError, Request};
use tokio::sync::mpsc::UnboundedSender;

use crate::download::{CONFIG, TOKENIZER, WEIGHTS};
use crate::invalid;
use crate::llama::{self, Config, Llama};
use crate::prompt::Prompt;
use crate::vocabulary::Vocabulary;

const DEFAULT_MAX_TOKENS: u64 = 512;

/// How many tokens of a prompt are read between checks for a stop.
const PROMPT_CHUNK: usize = 256;

pub(crate) struct Generator {
    llama: Llama,
    vocabulary: Arc<Vocabulary>,
    grammars: ParserFactory,
}

impl Generator {
    pub(crate) fn load(folder: &Path) -> Result<Self, ModelError> {
        let bad_file =
            |file: &str, why: &dyn std::fmt::Display| invalid(format!("{}: {why}", folder.join(file).display()));
        let read = |file| std::fs::read(folder.join(file)).map_err(|error| bad_file(file, &error));
        let config: Config = serde_json::from_slice(&read(CONFIG)?).map_err(|error| bad_file(CONFIG, &error))?;
        if config.model_type != "llama" || config.rope_scaling.is_some() {
            return Err(bad_file(CONFIG, &"only plain Llama models run here; serve this one with llama.cpp or Ollama"));
        }
        let llama = llama::weights(read(WEIGHTS)?).and_then(|weights| Llama::new(config, &weights));
        let llama = llama.map_err(|error| bad_file(WEIGHTS, &error))?;
        let vocabulary = Arc::new(Vocabulary::load(&folder.join(TOKENIZER), llama.config.vocab_size)?);
        let mut grammars = ParserFactory::new_simple(&(vocabulary.clone() as TokEnv)).map_err(invalid)?;
        grammars.quiet();
        Ok(Self { llama, vocabulary, grammars })
    }

    /// Stops early once nobody listens to `texts`.
    pub(crate) fn complete(
        &mut self,
        request: &Request,
        texts: &UnboundedSender<String>,
    ) -> Result<Completion, ModelError> {
        let prompt = Prompt::new(request);
        let tokens = self.vocabulary.prompt(&prompt.lines());
        let context = self.llama.config.max_position_embeddings;
        if tokens.len() >= context {
            return Err(ModelError::new(
                Class::Overflow,
                format!("the prompt has {} tokens, and the local model reads {context}", tokens.len()),
            ));
        }
        let limit = request.sampling.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS).min((context - tokens.len()) as u64);
        let parser = |grammar| self.grammars.create_parser(TopLevelGrammar::from_lark(grammar));
        // A schema that the grammar engine cannot express still gets well-formed JSON.
        let mut matcher = Matcher::new(parser(prompt.grammar(true)).or_else(|_| parser(prompt.grammar(false))));

        let mut unread = self.llama.rewind(&tokens).to_vec();
        let mut usage = Usage {
            input_tokens: tokens.len() as u64,
            cached_tokens: (tokens.len() - unread.len()) as u64,
            ..Usage::default()
        };
        let (mut written, mut streamed) = (Vec::new(), 0);
        let cut = loop {
            if matcher.is_stopped() && !matcher.is_error() {
                break false;
            }
            if usage.output_tokens >= limit {
                break true;
            }
            let mut logits = Vec::new();
            for chunk in unread.chunks(PROMPT_CHUNK) {
                if texts.is_closed() {
                    return Err(invalid("the call was stopped"));
                }
                logits = self.llama.read(chunk).map_err(invalid)?;
            }
            let allowed = matcher.compute_mask_or_eos().map_err(invalid)?;
            let choices = (0..).zip(logits).filter(|(token, _)| allowed.is_allowed(*token));
            let Some(token) =
                sample(choices, request.sampling.temperature).filter(|token| *token != self.vocabulary.end)
            else {
                break false;
            };
            matcher.consume_token(token).map_err(invalid)?;
            // Where the grammar leaves no choice, the tokens are read in one pass and not sampled.
            unread = [vec![token], matcher.consume_ff_tokens()].concat();
            usage.output_tokens += unread.len() as u64;
            written.extend(unread.iter().flat_map(|token| self.vocabulary.bytes(*token)));
            let whole = written.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            if let Some(more) = prompt.answer_in(whole).and_then(|answer| answer.get(streamed..)) {
                streamed += more.len();
                let _ = texts.send(more.into());
            }
        };
        Ok(Completion::new(prompt.reply(&String::from_utf8_lossy(&written), cut), Some(usage)))
    }
}

/// The likeliest token, or with a temperature a draw by the Gumbel trick.
fn sample(logits: impl Iterator<Item = (u32, f32)>, temperature: Option<f64>) -> Option<u32> {
    let noise = || match temperature {
        Some(temperature) if temperature > 0.0 => -temperature * (-fastrand::f64().ln()).ln(),
        _ => 0.0,
    };
    logits
        .map(|(token, logit)| (token, f64::from(logit) + noise()))
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .map(|(token, _)| token)
}
