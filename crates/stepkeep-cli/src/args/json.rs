//! Reading the options whose value is JSON.

use std::fs::File;
use std::io;
use std::sync::Arc;

use stepkeep_core::{Data, json};
use stepkeep_manifest::{parse_data, read_text};

use crate::error::Error;

const MAX_INPUT: usize = 64 << 20;

/// JSON given in place, as `@FILE`, or as `-` for standard input.
pub(crate) fn json_argument(flag: &str, given: &str) -> Result<Data, Error> {
    if let Some(path) = given.strip_prefix('@') {
        return parse_file(path, File::open(path));
    }
    if given == "-" {
        return parse_file("standard input", Ok(io::stdin()));
    }
    check_size(flag, given)?;
    json::parse(given).map(Arc::new).map_err(|error| {
        let hint = "text needs its own quotes, as in '\"yes\"', and a file is given as @FILE";
        Error::Input(format!("{flag} is not valid JSON: {error}; {hint}"))
    })
}

pub(crate) fn context_argument(given: Option<String>) -> Result<Option<Data>, Error> {
    given.map(|given| json_argument("--context", &given)).transpose()
}

fn parse_file(source: &str, file: io::Result<impl io::Read>) -> Result<Data, Error> {
    let text =
        read_text(file, Some(MAX_INPUT)).map_err(|error| Error::Input(format!("cannot read {source}: {error}")))?;
    check_size(source, &text)?;
    parse_data(&text).map(Arc::new).map_err(|error| Error::Input(format!("{source} is not valid JSON: {error}")))
}

fn check_size(source: &str, text: &str) -> Result<(), Error> {
    if json::has_too_many_values(text.as_bytes()) {
        return Err(Error::Input(format!("cannot read {source}: {}", json::BadJson::TooManyValues)));
    }
    Ok(())
}
