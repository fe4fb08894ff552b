//! The built binary, as real processes on a real store, against servers on loopback.

#![cfg(test)]
#![cfg(unix)]

mod bad_input;
mod calls;
mod conversations;
mod crashes;
mod files;
mod rust_runs;
mod server;
mod shell;
mod storage;
mod terminal;
