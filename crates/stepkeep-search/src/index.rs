//! The index of one folder. It is only a cache: processes share it, and one that is damaged is made anew.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;
use stepkeep_core::json;
use tantivy::directory::MmapDirectory;
use tantivy::schema::{Field, STORED, STRING, Schema, Value};
use tantivy::{Index, IndexReader, IndexWriter, ReloadPolicy, TantivyDocument, TantivyError, Term, doc};
use tokio::runtime::Handle;

use crate::documents::{self, Stamp};
use crate::vectors::{self, Vectors};
use crate::watcher::Watcher;
use crate::{Embed, Passage, Query, SearchError, Source, words};

/// Raise it when passages or words are made in another way.
const VERSION: u32 = 2;

/// So many files go into one commit, so that an index which is cut off keeps most of its work.
const FILES_PER_COMMIT: usize = 1000;

/// For the embedding model. Nearly all servers accept this many.
const TEXTS_PER_REQUEST: usize = 32;

/// How far down each ranking is read for fusion.
const CANDIDATES: usize = 100;

/// What the index has of each file. It is committed with the passages.
type Files = BTreeMap<String, IndexedFile>;

#[derive(Serialize, Deserialize)]
struct IndexedFile {
    stamp: Stamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fault: Option<String>,
}

#[derive(Clone, Copy)]
struct Fields {
    file: Field,
    words: Field,
    passage: Field,
    vector: Field,
}

pub(crate) struct FolderIndex {
    source: Source,
    /// Only the process that has locked this file may write to the index.
    lock: PathBuf,
    index: Index,
    reader: IndexReader,
    fields: Fields,
    vectors: Vectors,
    /// With the folder that it watches, since the root may be a link that is moved.
    watcher: Option<(PathBuf, Watcher)>,
    /// What is wrong with each file that could not be read.
    unread: Vec<String>,
}

impl FolderIndex {
    pub(crate) fn open(cache: &Path, source: Source) -> Result<Self, SearchError> {
        let name = json::digest(&json!([VERSION, format!("{source:?}")]));
        let (folder, lock) = (cache.join(&name), cache.join(format!("{name}.lock")));
        let mut schema = Schema::builder();
        let fields = Fields {
            file: schema.add_text_field("file", STRING),
            words: schema.add_text_field("words", words::ranked_text()),
            passage: schema.add_text_field("passage", STORED),
            vector: schema.add_bytes_field("vector", STORED),
        };
        let schema = schema.build();
        let open = || -> Result<_, TantivyError> {
            std::fs::create_dir_all(&folder)?;
            let builder = Index::builder().schema(schema.clone()).tokenizers(source.language.tokenizers());
            let index = builder.open_or_create(MmapDirectory::open(&folder)?)?;
            let reader: IndexReader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
            Ok((index, reader))
        };
        std::fs::create_dir_all(cache)?;
        let _writing = lock_file(&lock)?;
        let (index, reader) = match open() {
            Ok((index, reader)) if index.validate_checksum().is_ok_and(|damaged| damaged.is_empty()) => (index, reader),
            _ => {
                std::fs::remove_dir_all(&folder)?;
                open()?
            }
        };
        Ok(Self { source, lock, index, reader, fields, vectors: Vectors::default(), watcher: None, unread: Vec::new() })
    }

    pub(crate) fn unread(&self) -> &[String] {
        &self.unread
    }

    /// It must be called on a blocking thread of Tokio's.
    pub(crate) fn refresh(&mut self, embed: Option<&Embed>) -> Result<(), SearchError> {
        let root =
            self.source.root.canonicalize().map_err(|error| SearchError::Folder(self.source.root.clone(), error))?;
        if self.watcher.as_ref().is_some_and(|(watched, watcher)| *watched == root && watcher.is_unchanged()) {
            return Ok(());
        }
        let _writing = lock_file(&self.lock)?;
        let mut watcher = Watcher::new();
        let found = documents::list(&root, &mut watcher)?;
        let payload = self.index.load_metas()?.payload.unwrap_or_default();
        let mut files: Files = serde_json::from_str(&payload).unwrap_or_default();
        let gone = files.keys().filter(|file| !found.contains_key(*file));
        let changed = found.iter().filter(|(file, stamp)| files.get(*file).is_none_or(|known| known.stamp != **stamp));
        let stale: Vec<_> = gone.chain(changed.map(|(file, _)| file)).cloned().collect();

        if !stale.is_empty() {
            let mut writer = self.index.writer_with_num_threads(1, 2 * words::WRITER_MEMORY)?;
            for batch in stale.chunks(FILES_PER_COMMIT) {
                let mut passages = Vec::new();
                for file in batch {
                    writer.delete_term(Term::from_field_text(self.fields.file, file));
                    files.remove(file);
                    let Some(&stamp) = found.get(file) else { continue };
                    let mut fault = None;
                    match documents::read(&root, file) {
                        Ok(read) => passages.extend(read),
                        Err(reason) => fault = Some(reason),
                    }
                    files.insert(file.clone(), IndexedFile { stamp, fault });
                    while passages.len() >= TEXTS_PER_REQUEST {
                        self.add(&writer, &passages.split_off(passages.len() - TEXTS_PER_REQUEST), embed)?;
                    }
                }
                self.add(&writer, &passages, embed)?;
                let mut commit = writer.prepare_commit()?;
                commit.set_payload(&serde_json::to_string(&files).map_err(std::io::Error::other)?);
                commit.commit()?;
            }
            writer.wait_merging_threads()?;
        }
        self.reader.reload()?;
        self.unread = files.into_values().filter_map(|file| file.fault).collect();
        self.watcher = Some((root, watcher));
        Ok(())
    }

    fn add(&self, writer: &IndexWriter, passages: &[Passage], embed: Option<&Embed>) -> Result<(), SearchError> {
        let vectors = match embed {
            Some(embed) if !passages.is_empty() => {
                let texts = passages.iter().map(Passage::with_heading).collect();
                Handle::current().block_on(embed(texts)).map_err(SearchError::Embedding)?
            }
            _ => vec![Vec::new(); passages.len()],
        };
        for (passage, vector) in passages.iter().zip(vectors) {
            writer.add_document(doc!(
                self.fields.file => passage.file.as_str(),
                self.fields.words => passage.words(),
                self.fields.passage => json!(passage).to_string(),
                self.fields.vector => vectors::to_stored(&vector),
            ))?;
        }
        Ok(())
    }

    pub(crate) fn search(&mut self, query: &Query, vector: Option<Vec<f32>>) -> Result<Vec<Passage>, SearchError> {
        let searcher = self.reader.searcher();
        let best = match vector {
            None => words::best(&searcher, self.fields.words, &query.text, query.limit)?,
            Some(vector) => {
                let by_words = words::best(&searcher, self.fields.words, &query.text, CANDIDATES)?;
                let by_meaning = self.vectors.nearest(&searcher, self.fields.vector, &vector, CANDIDATES)?;
                vectors::fuse([by_words, by_meaning], query.limit)
            }
        };
        let read = |address| {
            let stored: TantivyDocument = searcher.doc(address)?;
            let json = stored.get_first(self.fields.passage).and_then(|json| json.as_str()).unwrap_or_default();
            Ok(serde_json::from_str(json).map_err(std::io::Error::other)?)
        };
        best.into_iter().map(read).collect()
    }
}

/// Waits for the lock, which lasts until the file is dropped.
fn lock_file(lock: &Path) -> std::io::Result<File> {
    let file = File::create(lock)?;
    file.lock().map(|()| file)
}
