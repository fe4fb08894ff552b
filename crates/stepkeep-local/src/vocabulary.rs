//! Between text and tokens, for the prompt and for the grammar.

use std::collections::HashMap;
use std::path::Path;

use llguidance::toktrie::{TokRxInfo, TokTrie, TokenId, TokenizerEnv};
use stepkeep_llm::ModelError;
use tokenizers::Tokenizer;

use crate::invalid;
use crate::prompt::Line;

pub(crate) struct Vocabulary {
    tokenizer: Tokenizer,
    trie: TokTrie,
    start: TokenId,
    pub(crate) end: TokenId,
}

impl Vocabulary {
    pub(crate) fn load(path: &Path, size: usize) -> Result<Self, ModelError> {
        let mut tokenizer =
            Tokenizer::from_file(path).map_err(|error| invalid(format!("{}: {error}", path.display())))?;
        // A control token in a user's or a tool's text stays text.
        tokenizer.set_encode_special_tokens(true);
        let (Some(start), Some(end)) = (tokenizer.token_to_id("<|im_start|>"), tokenizer.token_to_id("<|im_end|>"))
        else {
            return Err(invalid("it does not use the ChatML format; serve it with llama.cpp or Ollama instead"));
        };
        let (bytes, added) = (bytes_by_letter(), tokenizer.get_added_tokens_decoder());
        let word = |id: u32| match tokenizer.id_to_token(id) {
            Some(text) if added.contains_key(&id) => [&[TokTrie::SPECIAL_TOKEN_MARKER], text.as_bytes()].concat(),
            text => text.unwrap_or_default().chars().filter_map(|letter| bytes.get(&letter).copied()).collect(),
        };
        let size = u32::try_from(size).map_err(invalid)?;
        let trie = TokTrie::from(&TokRxInfo::new(size, end), &(0..size).map(word).collect::<Vec<_>>());
        Ok(Self { tokenizer, trie, start, end })
    }

    /// The conversation in ChatML, up to where the assistant begins.
    pub(crate) fn prompt(&self, lines: &[Line]) -> Vec<TokenId> {
        let mut tokens = Vec::new();
        for (role, text) in lines {
            tokens.push(self.start);
            tokens.extend(self.encode(&format!("{role}\n{text}")));
            tokens.push(self.end);
            tokens.extend(self.encode("\n"));
        }
        tokens.push(self.start);
        tokens.extend(self.encode("assistant\n"));
        tokens
    }

    /// Nothing, for a control token.
    pub(crate) fn bytes(&self, token: TokenId) -> &[u8] {
        if self.trie.is_special_token(token) { &[] } else { self.trie.token(token) }
    }

    fn encode(&self, text: &str) -> Vec<TokenId> {
        self.tokenizer
            .encode(text, false)
            .map_or_else(|_| self.trie.greedy_tokenize(text.as_bytes()), |encoded| encoded.get_ids().into())
    }
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<TokenId> {
        self.trie.tokenize_with_greedy_fallback(bytes, |text| self.encode(text))
    }
}

/// Byte-level vocabularies write a printable byte as itself, and the others as letters from U+0100 on.
fn bytes_by_letter() -> HashMap<char, u8> {
    let (printable, others): (Vec<u8>, Vec<u8>) =
        (0..=255).partition(|byte| matches!(byte, 33..=126 | 161..=172 | 174..));
    printable.into_iter().map(|byte| (char::from(byte), byte)).chain(('\u{100}'..).zip(others)).collect()
}
