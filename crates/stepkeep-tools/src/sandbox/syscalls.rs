//! The system calls that a sandbox refuses: the ways out that Landlock does not close on every kernel.

use std::collections::BTreeMap;

use seccompiler::SeccompCmpOp::{MaskedEq, Ne};
use seccompiler::{
    BpfProgram, Error, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

#[rustfmt::skip]
const REFUSED: &[libc::c_long] = &[
    // It can open sockets without asking.
    libc::SYS_io_uring_setup,
    // Other processes.
    libc::SYS_ptrace, libc::SYS_process_vm_readv, libc::SYS_process_vm_writev, libc::SYS_pidfd_getfd,
    // What the user's processes share outside any file.
    libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key, libc::SYS_mq_open, libc::SYS_mq_unlink,
    libc::SYS_shmget, libc::SYS_shmat, libc::SYS_shmctl,
    libc::SYS_msgget, libc::SYS_msgsnd, libc::SYS_msgrcv, libc::SYS_msgctl,
    libc::SYS_semget, libc::SYS_semop, libc::SYS_semtimedop, libc::SYS_semctl,
    // Large parts of the kernel that no ordinary program needs.
    libc::SYS_bpf, libc::SYS_perf_event_open, libc::SYS_userfaultfd, libc::SYS_unshare, libc::SYS_setns, libc::SYS_syslog,
];

/// With this bit, x86-64 takes the same calls by a second way.
const X32: i64 = 0x4000_0000;

/// The bits of a socket's type that are not flags.
const SOCKET_TYPE: u64 = 0xf;

/// For the calling thread.
pub(super) fn restrict(allows_network: bool) -> Result<(), Error> {
    // A call with no rules is always refused.
    let mut refused: BTreeMap<i64, Vec<SeccompRule>> = REFUSED.iter().map(|call| (*call, Vec::new())).collect();
    // Never a Unix socket, since the services behind those, such as Docker, act outside the sandbox.
    let not_internet = rule(&[(0, Ne, libc::AF_INET), (0, Ne, libc::AF_INET6)])?;
    refused.insert(libc::SYS_socket, if allows_network { vec![not_internet] } else { Vec::new() });
    // Either half of such a pair could be connected anew.
    let datagrams = [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| rule(&[(1, MaskedEq(SOCKET_TYPE), kind)]));
    refused.insert(libc::SYS_socketpair, datagrams.into_iter().collect::<Result<_, _>>()?);
    // The limits of any process but its own.
    refused.insert(libc::SYS_prlimit64, vec![rule(&[(0, Ne, 0)])?]);
    if cfg!(target_arch = "x86_64") {
        refused.extend(refused.clone().into_keys().map(|call| (call | X32, Vec::new())));
    }

    let denial = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    let filter = SeccompFilter::new(refused, SeccompAction::Allow, denial, std::env::consts::ARCH.try_into()?)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}

/// It applies if all of these hold, each for the argument at its position.
fn rule(conditions: &[(u8, SeccompCmpOp, libc::c_int)]) -> Result<SeccompRule, Error> {
    let conditions = conditions.iter().map(|(position, compare, value)| {
        SeccompCondition::new(*position, SeccompCmpArgLen::Dword, compare.clone(), value.cast_unsigned().into())
    });
    Ok(SeccompRule::new(conditions.collect::<Result<_, _>>()?)?)
}
