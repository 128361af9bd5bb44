//! Denies the system calls that lead out of a Landlock domain.
//!
//! Sockets are judged here on every kernel, so that an entry means the same on all of them.

use std::collections::BTreeMap;

use libc::{c_int, c_long};
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule, apply_filter, sock_filter,
};

use super::Plan;

/// The first Landlock ABIs that cover these.
const ABI_FOR_TRUNCATION: u8 = 3;
const ABI_FOR_SIGNALS: u8 = 6;

/// Other processes' memory, the user's keyring, System V IPC, and the kernel's insides.
#[rustfmt::skip]
const NEVER: &[c_long] = &[
    libc::SYS_ptrace, libc::SYS_process_vm_readv, libc::SYS_process_vm_writev, libc::SYS_pidfd_getfd,
    libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key,
    libc::SYS_shmget, libc::SYS_shmat, libc::SYS_shmctl, libc::SYS_semget, libc::SYS_semop, libc::SYS_semtimedop,
    libc::SYS_semctl, libc::SYS_msgget, libc::SYS_msgsnd, libc::SYS_msgrcv, libc::SYS_msgctl,
    libc::SYS_mq_open, libc::SYS_mq_unlink,
    libc::SYS_bpf, libc::SYS_perf_event_open, libc::SYS_userfaultfd,
];

/// A ring opens sockets without a system call that a filter could see.
const IO_URING: [c_long; 3] =
    [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];

/// Ways to name the process that a descriptor signals, which `libc` does not have everywhere.
const F_SETOWN_EX: c_int = 15;
const FIOSETOWN: c_int = 0x8901;
const SIOCSPGRP: c_int = 0x8902;
/// The rest of a socket's type is flags.
const SOCKET_TYPE: u64 = 0xf;

/// An argument's position, and what is to hold of it.
type Condition = (u8, SeccompCmpOp, c_int);

/// By system call, the cases in which it fails. With none listed, it always does.
#[derive(Default)]
struct Refusals(BTreeMap<c_long, Vec<Vec<Condition>>>);

pub fn restrict(plan: &Plan) -> Result<(), seccompiler::Error> {
    let (mut denied, mut absent) = (Refusals::default(), Refusals::default());
    denied.always(NEVER);
    absent.always(&IO_URING);
    denied.sockets(plan.sandbox.network);
    // Typing into a terminal, and setting the limits of another process.
    denied.when(libc::SYS_ioctl, &[(1, Eq, libc::TIOCSTI as c_int)]);
    denied.when(libc::SYS_ioctl, &[(1, Eq, libc::TIOCLINUX as c_int)]);
    denied.when(libc::SYS_prlimit64, &[(0, Ne, 0)]);
    if plan.abi < ABI_FOR_TRUNCATION {
        denied.truncation();
        // Its flags are behind a pointer.
        absent.always(&[libc::SYS_openat2]);
    }
    if plan.abi < ABI_FOR_SIGNALS {
        denied.signals();
    }
    if plan.is_download {
        denied.always(&[libc::SYS_setsid, libc::SYS_setpgid]);
    }
    apply_filter(&only_native_numbers())?;
    apply_filter(&absent.failing_with(libc::ENOSYS)?)?;
    apply_filter(&denied.failing_with(libc::EPERM)?)
}

impl Refusals {
    fn always(&mut self, calls: &[c_long]) {
        self.0.extend(calls.iter().map(|&call| (call, Vec::new())));
    }

    fn when(&mut self, call: c_long, conditions: &[Condition]) {
        self.0.entry(call).or_default().push(conditions.into());
    }

    /// Never a Unix socket: behind those are our control socket, the session bus and the display.
    fn sockets(&mut self, network: bool) {
        if network {
            let is_not_ip = [(0, Ne, libc::AF_INET), (0, Ne, libc::AF_INET6)];
            // Resolvers ask netlink which addresses the machine has.
            for other in [(0, Ne, libc::AF_NETLINK), (2, Ne, libc::NETLINK_ROUTE)] {
                self.when(libc::SYS_socket, &[&is_not_ip[..], &[other]].concat());
            }
        } else {
            self.always(&[libc::SYS_socket]);
        }
        // Runtimes use a pair as a pipe. One for datagrams could still send to any address.
        self.when(libc::SYS_socketpair, &[(0, Ne, libc::AF_UNIX)]);
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            self.when(libc::SYS_socketpair, &[(1, MaskedEq(SOCKET_TYPE), kind)]);
        }
    }

    /// Leaves only the ways that need the right to write.
    fn truncation(&mut self) {
        self.always(&[libc::SYS_truncate]);
        let mask = MaskedEq((libc::O_TRUNC | libc::O_WRONLY | libc::O_RDWR) as u64);
        for not_for_writing in [libc::O_RDONLY, libc::O_WRONLY | libc::O_RDWR] {
            let flags = not_for_writing | libc::O_TRUNC;
            self.when(libc::SYS_openat, &[(2, mask.clone(), flags)]);
            #[cfg(target_arch = "x86_64")]
            self.when(libc::SYS_open, &[(1, mask.clone(), flags)]);
        }
    }

    /// A filter cannot tell the server's children from strangers, so it leaves the server itself,
    /// its group, and the signals that end nothing: 0, and the one that Go schedules with.
    fn signals(&mut self) {
        let server = rustix::process::getpid().as_raw_pid();
        let stranger = (0, Ne, server);
        self.when(libc::SYS_kill, &[stranger.clone(), (0, Ne, -server), (0, Ne, 0), (1, Ne, 0)]);
        self.when(libc::SYS_tgkill, &[stranger.clone(), (2, Ne, libc::SIGURG)]);
        for call in [libc::SYS_tkill, libc::SYS_rt_sigqueueinfo, libc::SYS_rt_tgsigqueueinfo] {
            self.when(call, std::slice::from_ref(&stranger));
        }
        self.always(&[libc::SYS_pidfd_send_signal]);
        // Joining the daemon's group would make that its own.
        self.when(libc::SYS_setpgid, &[(1, Ne, 0)]);
        for command in [libc::F_SETOWN, F_SETOWN_EX] {
            self.when(libc::SYS_fcntl, &[(1, Eq, command)]);
        }
        for request in [FIOSETOWN, SIOCSPGRP] {
            self.when(libc::SYS_ioctl, &[(1, Eq, request)]);
        }
    }

    fn failing_with(self, errno: c_int) -> Result<BpfProgram, BackendError> {
        // Only the low half counts, as for the kernel: the high half could hide a value.
        let condition = |(argument, comparison, value): Condition| {
            let value = value.cast_unsigned().into();
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)
        };
        let rule = |case: Vec<Condition>| {
            SeccompRule::new(case.into_iter().map(condition).collect::<Result<_, _>>()?)
        };
        let rules = self.0.into_iter().map(|(call, cases)| {
            Ok((call, cases.into_iter().map(rule).collect::<Result<_, _>>()?))
        });
        SeccompFilter::new(
            rules.collect::<Result<_, BackendError>>()?,
            SeccompAction::Allow,
            SeccompAction::Errno(errno.cast_unsigned()),
            std::env::consts::ARCH.try_into()?,
        )?
        .try_into()
    }
}

/// x86-64 has every call a second time, for x32, under a number that the lists above would miss.
fn only_native_numbers() -> [sock_filter; 4] {
    const X32: u32 = 0x4000_0000;
    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE, X32, 1),
        step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS.cast_unsigned(), 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ]
}
