//! From text to the words that are ranked. A query is only words, so any text is a valid one.

use std::collections::BTreeSet;
use std::str::FromStr;

use tantivy::collector::TopDocs;
use tantivy::query::BooleanQuery;
use tantivy::schema::{Field, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::tokenizer::{
    self, AsciiFoldingFilter, LowerCaser, RemoveLongFilter, SimpleTokenizer, Stemmer, StopWordFilter, TextAnalyzer,
    TokenizerManager,
};
use tantivy::{DocAddress, Index, ReloadPolicy, Searcher, TantivyDocument, Term, doc};

use crate::SearchError;

const ANALYZER: &str = "words";

/// In bytes.
const MAX_WORD: usize = 80;

/// In bytes. Tantivy refuses to build an index with less.
pub(crate) const WRITER_MEMORY: usize = 15_000_000;

/// It decides which words are one, such as "reset" and "resetting", and which are too common to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Language(tokenizer::Language);

impl Default for Language {
    fn default() -> Self {
        Self(tokenizer::Language::English)
    }
}

impl Language {
    #[rustfmt::skip]
    pub const NAMES: &[&str] = &[
        "Arabic", "Danish", "Dutch", "English", "Finnish", "French", "German", "Greek", "Hungarian", "Italian",
        "Norwegian", "Portuguese", "Romanian", "Russian", "Spanish", "Swedish", "Tamil", "Turkish",
    ];

    pub(crate) fn tokenizers(self) -> TokenizerManager {
        let analyzer = TextAnalyzer::builder(SimpleTokenizer::default())
            .filter(RemoveLongFilter::limit(MAX_WORD))
            .filter(LowerCaser)
            .filter(StopWordFilter::new(self.0).unwrap_or_else(|| StopWordFilter::remove([])))
            .filter(Stemmer::new(self.0))
            .filter(AsciiFoldingFilter)
            .build();
        let tokenizers = TokenizerManager::default();
        tokenizers.register(ANALYZER, analyzer);
        tokenizers
    }
}

impl FromStr for Language {
    type Err = serde_json::Error;

    /// One of [`Language::NAMES`].
    fn from_str(name: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(name.into()).map(Self)
    }
}

pub(crate) fn ranked_text() -> TextOptions {
    let indexing = TextFieldIndexing::default().set_tokenizer(ANALYZER).set_index_option(IndexRecordOption::WithFreqs);
    TextOptions::default().set_indexing_options(indexing)
}

/// The documents that have any word of the query, the best first.
pub(crate) fn best(
    searcher: &Searcher,
    field: Field,
    query: &str,
    limit: usize,
) -> Result<Vec<DocAddress>, SearchError> {
    let mut terms = BTreeSet::new();
    let mut analyzer = searcher.index().tokenizer_for_field(field)?;
    analyzer.token_stream(query).process(&mut |word| {
        terms.insert(Term::from_field_text(field, &word.text));
    });
    let query = BooleanQuery::new_multiterms_query(terms.into_iter().collect());
    let found = searcher.search(&query, &TopDocs::with_limit(limit.max(1)).order_by_score())?;
    Ok(found.into_iter().map(|(_, address)| address).collect())
}

/// The positions of the texts that have any word of the query, the best first. It is for a few short texts.
pub fn rank(query: &str, texts: &[&str], limit: usize) -> Result<Vec<usize>, SearchError> {
    let mut schema = Schema::builder();
    let field = schema.add_text_field("text", ranked_text());
    let index = Index::builder().schema(schema.build()).tokenizers(Language::default().tokenizers());
    let directory = tantivy::directory::RamDirectory::create();
    let mut writer = index.single_segment_index_writer::<TantivyDocument>(directory, WRITER_MEMORY)?;
    for text in texts {
        writer.add_document(doc!(field => *text))?;
    }
    let reader = writer.finalize()?.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
    // One segment numbers its documents as they were added.
    Ok(best(&reader.searcher(), field, query, limit)?.into_iter().map(|found| found.doc_id as usize).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_match_by_their_stems_and_any_text_is_a_query() {
        let texts = ["We never ask for a password", "Resetting your Password", "Café hours"];
        assert_eq!(rank("how do I reset a password?", &texts, 5).unwrap(), [1, 0]);
        assert_eq!(rank("cafe", &texts, 5).unwrap(), [2]);
        for query in ["", "\"", "a AND (b", "text:* OR -", "\0", "the"] {
            assert_eq!(rank(query, &texts, 5).unwrap(), [0; 0], "{query}");
        }
        assert_eq!(rank("cafe", &[], 5).unwrap(), [0; 0]);
    }

    #[test]
    fn each_listed_language_is_known() {
        assert!(Language::NAMES.iter().all(|name| name.parse::<Language>().is_ok()));
    }
}
