//! The one way in for a user's file, however their editor saved it.

use std::io::{self, Read};

/// For a file that Stepkeep parses as a definition or as settings.
pub(crate) const MAX_FILE: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("there is no such file")]
    Missing,
    #[error(transparent)]
    Io(io::Error),
    #[error("it is larger than the limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("line {0} is neither UTF-8 nor UTF-16; save the file as UTF-8")]
    Encoding(usize),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound { Self::Missing } else { Self::Io(error) }
    }
}

/// Reads up to `limit` bytes of UTF-8 or UTF-16, and returns them with no byte-order mark and no CR.
pub fn read_text(source: io::Result<impl Read>, limit: Option<usize>) -> Result<String, ReadError> {
    let (limit, mut bytes) = (limit.unwrap_or(MAX_FILE), Vec::new());
    source?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(ReadError::TooLarge(limit));
    }
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let mut text = String::new();
        for letter in char::decode_utf16(bytes.chunks(2).map(|pair| pair.try_into().map_or(0xD800, unit))) {
            text.push(letter.map_err(|_| ReadError::Encoding(text.matches('\n').count() + 1))?);
        }
        Ok(text)
    };
    let text = match bytes.as_slice() {
        [0xFF, 0xFE, ..] | [1..=255, 0, ..] => utf16(u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, 1..=255, ..] => utf16(u16::from_be_bytes),
        _ => str::from_utf8(&bytes).map(String::from).map_err(|error| {
            ReadError::Encoding(bytes[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count() + 1)
        }),
    }?;
    Ok(text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_common_encoding_reads_the_same() {
        let saved = "a: Grüße 😀\r\nb: 1\r\n";
        for text in [saved.to_owned(), format!("\u{FEFF}{saved}")] {
            let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
            for bytes in [text.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
                assert_eq!(read_text(Ok(&bytes[..]), None).unwrap(), "a: Grüße 😀\nb: 1\n");
            }
        }
        assert!(matches!(read_text(Ok(&b"a: 1\nb: Gr\xFC\xDFe"[..]), None), Err(ReadError::Encoding(2))));
        assert!(matches!(read_text(Ok(io::repeat(b' ')), None), Err(ReadError::TooLarge(MAX_FILE))));
    }
}
