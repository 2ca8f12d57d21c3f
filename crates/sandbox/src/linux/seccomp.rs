//! The system calls that a command may not make, or must leave to the broker.
//!
//! The filter is assembled here because seccompiler has no action that notifies a listener, and
//! libseccomp is a C library that a fresh machine lacks.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, EACCES,
    ENOPROTOOPT, ENOSYS, EOPNOTSUPP, EPERM, c_int, c_long, c_ulong, sock_filter,
};
use volery_spec::Network;

use super::rules::{ABI_SCOPES, ABI_TRUNCATE, ABI_UNIX_PATHS};
use super::{broker, holes};

/// `AUDIT_ARCH_*`. On any other processor every call is refused, so the probe fails.
const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") {
    0xC000_003E
} else if cfg!(target_arch = "aarch64") {
    0xC000_00B7
} else {
    0
};
/// x32 calls share the architecture of x86-64 and start at this number.
const X32: u32 = 0x4000_0000;

// The same on every architecture, and not yet in libc for all of them.
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const FILE_SETATTR: c_long = 469;
const FS_IOC_SETFLAGS: u32 = 0x4008_6602;
const FS_IOC_FSSETXATTR: u32 = 0x401C_5820;
const FS_IOC_ENABLE_VERITY: u32 = 0x4080_6685;
const FIOSETOWN: u32 = 0x8901;
const SIOCSPGRP: u32 = 0x8902;
const F_SETOWN_EX: c_int = 15;

#[derive(Clone, Copy)]
enum FilterAction {
    Allow,
    Fail(c_int),
    AskBroker,
}
use FilterAction::{Allow, AskBroker, Fail};

/// Holds if the low half of an argument, masked, has a value.
#[derive(Clone, Copy)]
struct Test {
    argument: u32,
    mask: u32,
    value: u32,
}

fn is(argument: u32, value: c_int) -> Test {
    masked(argument, -1, value)
}

fn masked(argument: u32, mask: c_int, value: c_int) -> Test {
    Test { argument, mask: mask.cast_unsigned(), value: value.cast_unsigned() }
}

/// The first rule that matches decides. A call that matches none is allowed.
pub(super) struct Filter(Vec<sock_filter>);

impl Filter {
    /// Under bubblewrap: closes what namespaces do not separate.
    pub(super) fn for_namespaces(unix_sockets: bool) -> Self {
        let mut filter = Self::common();
        filter.sockets(true, unix_sockets);
        filter.finish()
    }

    /// Under Landlock: closes what this version of it does not cover.
    pub(super) fn for_landlock(network: Network, abi: i32, has_holes: bool) -> Self {
        let mut filter = Self::common();
        if network == Network::Off {
            filter.loopback_only();
        }
        filter.sockets(network == Network::On, abi >= ABI_UNIX_PATHS);
        // Should the broker die, a listener of the command's own would answer in its place.
        let listens = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int;
        filter.rule(libc::SYS_seccomp, &[masked(1, listens, listens)], Fail(libc::EBUSY));

        filter.all(broker::FILE_CALLS, AskBroker);
        #[cfg(target_arch = "x86_64")]
        filter.all(&[libc::SYS_utime, libc::SYS_utimes, libc::SYS_futimesat], Fail(ENOSYS));
        // Programs carry on without attributes when told that the file system has none.
        let set = [libc::SYS_setxattr, libc::SYS_lsetxattr, libc::SYS_fsetxattr, SETXATTRAT];
        let remove =
            [libc::SYS_removexattr, libc::SYS_lremovexattr, libc::SYS_fremovexattr, REMOVEXATTRAT];
        filter.all(&[&set[..], &remove, &[FILE_SETATTR]].concat(), Fail(EOPNOTSUPP));
        filter
            .ioctls(&[FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR, FS_IOC_ENABLE_VERITY], Fail(EOPNOTSUPP));

        // This machine's System V objects and message queues are open to any process of their user.
        let shared_memory = [libc::SYS_shmget, libc::SYS_shmat, libc::SYS_shmctl];
        let semaphores =
            [libc::SYS_semget, libc::SYS_semop, libc::SYS_semtimedop, libc::SYS_semctl];
        let messages = [libc::SYS_msgget, libc::SYS_msgsnd, libc::SYS_msgrcv, libc::SYS_msgctl];
        let queues = [libc::SYS_mq_open, libc::SYS_mq_unlink];
        filter.all(&[&shared_memory[..], &semaphores, &messages, &queues].concat(), Fail(ENOSYS));

        // A CPU limit of zero would kill the supervisor as surely as a signal.
        filter.rule(libc::SYS_prlimit64, &[is(0, 0)], Allow);
        filter.rule(libc::SYS_prlimit64, &[], Fail(EPERM));

        if abi < ABI_SCOPES {
            filter.all(broker::SIGNAL_CALLS, AskBroker);
            filter.rule(libc::SYS_pidfd_send_signal, &[], Fail(ENOSYS));
            // The owner of a descriptor gets a signal whenever it is ready.
            filter.rule(libc::SYS_fcntl, &[is(1, libc::F_SETOWN)], Fail(EPERM));
            filter.rule(libc::SYS_fcntl, &[is(1, F_SETOWN_EX)], Fail(EPERM));
            filter.ioctls(&[FIOSETOWN, SIOCSPGRP], Fail(EPERM));
        }
        if abi < ABI_TRUNCATE {
            filter.rule(libc::SYS_truncate, &[], Fail(EACCES));
            filter.rule(libc::SYS_openat2, &[], Fail(ENOSYS));
            // Linux truncates even when the file is not opened for writing.
            for mode in [libc::O_RDONLY, libc::O_ACCMODE] {
                let (mask, value) = (libc::O_ACCMODE | libc::O_TRUNC, mode | libc::O_TRUNC);
                filter.rule(libc::SYS_openat, &[masked(2, mask, value)], Fail(EACCES));
                #[cfg(target_arch = "x86_64")]
                filter.rule(libc::SYS_open, &[masked(1, mask, value)], Fail(EACCES));
            }
        }
        if has_holes {
            filter.rule(libc::SYS_openat2, &[], Fail(ENOSYS));
            // Landlock refuses no such descriptor, and the broker cannot hand one over.
            filter.rule(libc::SYS_openat, &[masked(2, libc::O_PATH, libc::O_PATH)], Allow);
            #[cfg(target_arch = "x86_64")]
            filter.rule(libc::SYS_open, &[masked(1, libc::O_PATH, libc::O_PATH)], Allow);
            filter.all(holes::CALLS, AskBroker);
        }
        filter.finish()
    }

    fn common() -> Self {
        let mut filter = Self(vec![
            load(4),
            jump(BPF_JEQ, ARCHITECTURE, 1, 0),
            give(Fail(ENOSYS)),
            load(0),
            jump(BPF_JGE, X32, 0, 1),
            give(Fail(ENOSYS)),
        ]);
        // io_uring would make sockets unseen by this filter. Keyrings hold the user's secrets.
        let io_uring =
            [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];
        filter.all(&io_uring, Fail(ENOSYS));
        filter.all(&[libc::SYS_add_key, libc::SYS_request_key, libc::SYS_keyctl], Fail(ENOSYS));
        filter.all(&[libc::SYS_bpf, libc::SYS_syslog], Fail(EPERM));
        // A new user namespace brings capabilities. The flags of clone3 are out of a filter's
        // reach, and libc answers ENOSYS by using clone.
        let new_user = [masked(0, libc::CLONE_NEWUSER, libc::CLONE_NEWUSER)];
        filter.rule(libc::SYS_unshare, &new_user, Fail(EPERM));
        filter.rule(libc::SYS_clone, &new_user, Fail(EPERM));
        filter.rule(libc::SYS_clone3, &[], Fail(ENOSYS));
        filter
    }

    /// Leaves TCP to the broker, and closes the ways in which a socket could get past it.
    fn loopback_only(&mut self) {
        use libc::{IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, SOL_SOCKET};
        for family in [libc::AF_INET, libc::AF_INET6] {
            for protocol in [0, IPPROTO_TCP] {
                let tcp = [is(0, family), masked(1, 0xF, libc::SOCK_STREAM), is(2, protocol)];
                self.rule(libc::SYS_socket, &tcp, AskBroker);
            }
        }
        // Servers list the interfaces as they start. A netlink address is too short for TCP.
        self.rule(libc::SYS_socket, &[is(0, libc::AF_NETLINK), is(2, libc::NETLINK_ROUTE)], Allow);
        self.rule(libc::SYS_bind, &[is(2, size_of::<libc::sockaddr_nl>() as c_int)], Allow);
        self.all(&[libc::SYS_bind, libc::SYS_listen, libc::SYS_connect], AskBroker);

        // TCP Fast Open connects without `connect`.
        for (call, flags) in
            [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
        {
            let fast_open = masked(flags, libc::MSG_FASTOPEN, libc::MSG_FASTOPEN);
            self.rule(call, &[fast_open], Fail(EOPNOTSUPP));
        }
        let mut options = |level, names: &[c_int], verdict| {
            for name in names {
                self.rule(libc::SYS_setsockopt, &[is(1, level), is(2, *name)], verdict);
            }
        };
        options(IPPROTO_TCP, &[libc::TCP_FASTOPEN_CONNECT, libc::TCP_ULP], Fail(ENOPROTOOPT));
        // It would let a command take over the port of a server of the user's. Many servers set it
        // with no need, so it seems to succeed.
        options(SOL_SOCKET, &[libc::SO_REUSEPORT], Fail(0));
        // Others can give a packet a route of its own.
        let harmless =
            [libc::IP_TOS, libc::IP_TTL, libc::IP_RECVERR, libc::IP_BIND_ADDRESS_NO_PORT];
        options(IPPROTO_IP, &harmless, Allow);
        options(
            IPPROTO_IPV6,
            &[libc::IPV6_V6ONLY, libc::IPV6_TCLASS, libc::IPV6_UNICAST_HOPS],
            Allow,
        );
        for level in [IPPROTO_IP, IPPROTO_IPV6] {
            self.rule(libc::SYS_setsockopt, &[is(1, level)], Fail(ENOPROTOOPT));
        }
    }

    fn sockets(&mut self, internet: bool, unix: bool) {
        if internet {
            self.rule(libc::SYS_socket, &[is(0, libc::AF_INET)], Allow);
            self.rule(libc::SYS_socket, &[is(0, libc::AF_INET6)], Allow);
            let interfaces = [is(0, libc::AF_NETLINK), is(2, libc::NETLINK_ROUTE)];
            self.rule(libc::SYS_socket, &interfaces, Allow);
        }
        if unix {
            self.rule(libc::SYS_socket, &[is(0, libc::AF_UNIX)], Allow);
            self.rule(libc::SYS_socketpair, &[is(0, libc::AF_UNIX)], Allow);
        } else {
            // One end of a datagram pair could still send to any address.
            for kind in [libc::SOCK_STREAM, libc::SOCK_SEQPACKET] {
                self.rule(
                    libc::SYS_socketpair,
                    &[is(0, libc::AF_UNIX), masked(1, 0xF, kind)],
                    Allow,
                );
            }
        }
        self.all(&[libc::SYS_socket, libc::SYS_socketpair], Fail(EACCES));
    }

    fn ioctls(&mut self, requests: &[u32], verdict: FilterAction) {
        for request in requests {
            self.rule(libc::SYS_ioctl, &[is(1, request.cast_signed())], verdict);
        }
    }

    fn all(&mut self, calls: &[c_long], verdict: FilterAction) {
        for call in calls {
            self.rule(*call, &[], verdict);
        }
    }

    /// Each rule starts with the call's number loaded, and leaves it so.
    fn rule(&mut self, call: c_long, tests: &[Test], verdict: FilterAction) {
        let mut body = vec![give(verdict)];
        for test in tests {
            let check = [
                load(16 + 8 * test.argument),
                statement(BPF_ALU | BPF_AND | BPF_K, test.mask),
                jump(BPF_JEQ, test.value, 0, body.len() as u8),
            ];
            body.splice(..0, check);
        }
        if !tests.is_empty() {
            body.push(load(0));
        }
        self.0.push(jump(BPF_JEQ, call as u32, 0, body.len() as u8));
        self.0.extend(body);
    }

    fn finish(mut self) -> Self {
        self.0.push(give(Allow));
        self
    }

    pub(super) fn install(&self) -> io::Result<()> {
        self.install_with(0).map(drop)
    }

    #[expect(unsafe_code)]
    pub(super) fn install_with_listener(&self) -> io::Result<OwnedFd> {
        let listens = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        // From Linux 5.19. Without it, a signal can restart a call that the broker has made.
        let waits = libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        let listener =
            self.install_with(listens | waits).or_else(|_| self.install_with(listens))?;
        // SAFETY: with that flag the result is a new descriptor, which nothing else owns.
        Ok(unsafe { OwnedFd::from_raw_fd(listener) })
    }

    #[expect(unsafe_code)]
    fn install_with(&self, flags: c_ulong) -> io::Result<c_int> {
        let program =
            libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // SAFETY: the kernel only reads the program, which outlives the call.
        let result = unsafe {
            libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                flags,
                &raw const program,
            )
        };
        if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as c_int) }
    }
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

/// Loads the word at this offset of `struct seccomp_data`.
fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn jump(comparison: u32, k: u32, skip_if_true: u8, skip_if_false: u8) -> sock_filter {
    sock_filter {
        jt: skip_if_true,
        jf: skip_if_false,
        ..statement(BPF_JMP | comparison | BPF_K, k)
    }
}

fn give(verdict: FilterAction) -> sock_filter {
    let action = match verdict {
        Allow => libc::SECCOMP_RET_ALLOW,
        Fail(errno) => libc::SECCOMP_RET_ERRNO | errno.cast_unsigned(),
        AskBroker => libc::SECCOMP_RET_USER_NOTIF,
    };
    statement(BPF_RET | BPF_K, action)
}
