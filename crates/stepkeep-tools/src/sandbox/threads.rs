//! Threads that have lost their privileges and the refused system calls.
//!
//! Installing a seccomp filter takes a third as long as starting a program, and a new thread inherits one for nothing.
//! So one thread installs each filter, stays, and starts all the others.

use std::sync::OnceLock;
use std::sync::mpsc::{Sender, channel};
use std::thread::Builder;

use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

use super::{SandboxError, syscalls};

type Work = Box<dyn FnOnce() + Send>;

/// If no thread can be started, the work is dropped.
pub(super) fn spawn(allows_network: bool, work: Work) -> Result<(), SandboxError> {
    static ONLINE: OnceLock<Sender<Work>> = OnceLock::new();
    static OFFLINE: OnceLock<Sender<Work>> = OnceLock::new();

    let kept = if allows_network { &ONLINE } else { &OFFLINE };
    let parent = match kept.get() {
        Some(parent) => parent,
        None => {
            let started = start_parent(allows_network)?;
            kept.get_or_init(|| started)
        }
    };
    parent.send(work).map_err(SandboxError::from_cause)
}

fn start_parent(allows_network: bool) -> Result<Sender<Work>, SandboxError> {
    let (parent, queue) = channel::<Work>();
    let (report, outcome) = channel();
    let serve = move || {
        let restricted = restrict(allows_network);
        let is_restricted = restricted.is_ok();
        if report.send(restricted).is_ok() && is_restricted {
            for work in queue {
                drop(Builder::new().spawn(work));
            }
        }
    };
    Builder::new().name("stepkeep-sandbox".into()).spawn(serve).map_err(SandboxError::from_cause)?;
    outcome.recv().map_err(SandboxError::from_cause)?.map(|()| parent)
}

fn restrict(allows_network: bool) -> Result<(), SandboxError> {
    syscalls::restrict(allows_network).map_err(SandboxError::from_cause)?;
    // The filter has ruled new privileges out, so not even root gets these back.
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })
        .map_err(SandboxError::from_cause)
}
