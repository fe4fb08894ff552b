//! Reading a PDF within a bound on memory.

use std::cell::Cell;

use lopdf::{DecompressError, Document, LoadOptions, Object, ObjectId};

use crate::Fault;

pub(crate) const MAX_PAGES: usize = 1000;

/// The parser takes over a hundred bytes for each token of a file's structure, however short that is.
const MAX_TOKENS: usize = 3_000_000;

/// How large one stream of objects, and the drawing commands of one page, may be when unpacked.
const MAX_OBJECT_STREAM: usize = 8 << 20;
const MAX_PAGE: usize = 2 << 20;

/// Pages after this many bytes of text are left out.
const MAX_TEXT: usize = 8 << 20;

thread_local! {
    /// The tokens counted in the file that is being loaded. The parser's filter is a plain function, with no state.
    static TOKENS: Cell<usize> = const { Cell::new(0) };
}

pub(crate) fn count_pages(bytes: &[u8]) -> Result<u32, Fault> {
    load(bytes).map(|(_, pages)| pages)
}

/// A page that is only a picture, or whose fonts do not say what their letters are, gives no text.
pub fn text_of_pages(bytes: &[u8]) -> Result<Vec<String>, Fault> {
    let (document, pages) = load(bytes)?;
    let mut texts = Vec::new();
    let mut size = 0;
    for page in 1..=pages {
        let text: String = document.extract_text_chunks_with_limit(&[page], MAX_PAGE).into_iter().flatten().collect();
        size += text.len();
        if size > MAX_TEXT {
            break;
        }
        texts.push(text);
    }
    Ok(texts)
}

/// Returns the document, and how many pages it has.
fn load(bytes: &[u8]) -> Result<(Document, u32), Fault> {
    if is_cut(bytes) {
        return Err(Fault::Damaged("its end is missing".into()));
    }
    TOKENS.set(count_tokens(bytes));
    if TOKENS.get() > MAX_TOKENS {
        return Err(Fault::TooComplex);
    }
    let options = LoadOptions {
        filter: Some(keep_within_token_limit),
        ..LoadOptions::with_max_decompressed_size(MAX_OBJECT_STREAM)
    };
    let document = match Document::load_mem_with_options(bytes, options) {
        _ if TOKENS.get() > MAX_TOKENS => return Err(Fault::TooComplex),
        Ok(document) if document.is_encrypted() => return Err(Fault::Encrypted),
        Ok(document) => document,
        Err(lopdf::Error::Decompress(DecompressError::MemoryLimitExceeded { .. })) => return Err(Fault::TooComplex),
        Err(error) => return Err(Fault::Damaged(stepkeep_core::json::excerpt(&error.to_string(), 200))),
    };
    match document.page_iter().take(MAX_PAGES + 1).count() {
        0 => Err(Fault::Damaged("it has no pages".into())),
        pages if pages > MAX_PAGES => Err(Fault::TooManyPages),
        pages => Ok((document, pages as u32)),
    }
}

/// The parser accepts a truncated file, so this checks that an end marker follows the last object. A file may have
/// several such markers, and other data after the last.
fn is_cut(bytes: &[u8]) -> bool {
    let last = |mark: &[u8]| bytes.windows(mark.len()).rposition(|found| found == mark);
    last(b"%%EOF") <= last(b" 0 obj")
}

/// Counts the tokens that are packed into an object, before they are parsed. Past the limit, every object is dropped.
fn keep_within_token_limit(id: ObjectId, object: &mut Object) -> Option<(ObjectId, Object)> {
    if let Object::Stream(stream) = object
        && stream.dict.has_type(b"ObjStm")
        && TOKENS.get() <= MAX_TOKENS
        && let Ok(unpacked) = stream.get_plain_content_with_limit(MAX_OBJECT_STREAM)
    {
        TOKENS.set(TOKENS.get() + count_tokens(&unpacked));
    }
    (TOKENS.get() <= MAX_TOKENS).then(|| (id, object.clone()))
}

/// At least as many as the parser finds. It counts without parsing, and so needs no memory.
fn count_tokens(bytes: &[u8]) -> usize {
    let is_space = |byte: u8| byte == 0 || byte.is_ascii_whitespace();
    let begins_token = |pair: &&[u8]| b"[(</+-.".contains(&pair[1]) || (is_space(pair[0]) && !is_space(pair[1]));
    bytes.windows(2).filter(begins_token).count()
}
