//! `stepkeep._native`: the border between the Python package and the runtime. None of it is promised.
//!
//! Values cross as JSON text. Rust threads do not wait for the interpreter: they leave calls in the [`bridge`], which
//! the package's event loop makes. The exceptions are in [`rules`]. No function here blocks while it holds the GIL.

mod bridge;
mod callback;
mod command;
mod effects;
mod error;
mod hooks;
mod host;
mod json;
mod model;
mod programs;
mod rules;
mod run;
mod runtime;
mod step;
mod tools;

/// As in the command.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        bridge::{Bridge, Operation},
        callback::Reply,
        command::main,
        effects::Effect,
        error::NativeError,
        host::Host,
        programs::{Program, draw},
        rules::check_template,
        run::{Run, Watch},
        runtime::Runtime,
        step::Attempt,
        tools::{Agent, Tool, check_rate},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const MAX_ATTACHMENT: usize = stepkeep_media::MAX_FILE;
}
