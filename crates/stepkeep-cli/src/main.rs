use std::process::ExitCode;

/// A run's records are made on one thread and freed on another, which is slow in the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    stepkeep_cli::main(std::env::args_os().collect(), None).into()
}
