//! The system calls that a container may make: those that both Docker and Podman allow a process
//! without capabilities, less those that the local sandbox shuts.

use std::io::{self, Write};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::engine::Engine;

// Linux's numbers, which differ from libc's on macOS.
const ENOSYS: u32 = 38;
const AF_UNIX: u64 = 1;
const AF_INET: u64 = 2;
const AF_INET6: u64 = 10;
const AF_NETLINK: u64 = 16;
const NETLINK_ROUTE: u64 = 0;
/// Every `CLONE_NEW*` that `clone` takes.
const NEW_NAMESPACES: u64 = 0x7E02_0000;
/// The arguments of `personality` that are allowed: Linux and 32-bit Linux, each also with an old
/// version number, and the query.
const PERSONALITIES: [u64; 5] = [0, 8, 0x2_0000, 0x2_0008, 0xFFFF_FFFF];

/// Programs work without these calls if they get ENOSYS. Older engines would say EPERM.
const ABSENT: &str =
    "io_uring_setup io_uring_enter io_uring_register add_key request_key keyctl clone3";

/// Must last until the container has started.
pub(super) struct SeccompProfile {
    pub security_option: String,
    _file: Option<NamedTempFile>,
}

impl SeccompProfile {
    /// `None` if the engine has no seccomp, or a profile from its administrator, which may be
    /// stricter than ours.
    pub fn of(engine: &Engine) -> io::Result<Option<Self>> {
        if !engine.has_stock_seccomp() {
            return Ok(None);
        }
        let text = profile().to_string();
        if !engine.is_podman {
            return Ok(Some(Self { security_option: format!("seccomp={text}"), _file: None }));
        }
        // Podman takes only a path.
        let mut file = NamedTempFile::new()?;
        file.write_all(text.as_bytes())?;
        let security_option = format!("seccomp={}", file.path().display());
        Ok(Some(Self { security_option, _file: Some(file) }))
    }
}

fn profile() -> Value {
    let is = |index: u8, value: u64| json!({"index": index, "value": value, "op": "SCMP_CMP_EQ"});
    let allow = |name: &str, tests: &[Value]| json!({"names": [name], "action": "SCMP_ACT_ALLOW", "args": tests});
    let lines = include_str!("syscalls.txt").lines().filter(|line| !line.starts_with('#'));
    let plain: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    let absent: Vec<_> = ABSENT.split(' ').collect();
    let no_namespace =
        json!({"index": 0, "value": NEW_NAMESPACES, "valueTwo": 0, "op": "SCMP_CMP_MASKED_EQ"});
    let mut rules = vec![
        json!({"names": plain, "action": "SCMP_ACT_ALLOW"}),
        json!({"names": absent, "action": "SCMP_ACT_ERRNO", "errnoRet": ENOSYS}),
        // Before Linux 4.8, a tracer could take a call past the filter.
        json!({"names": ["ptrace"], "action": "SCMP_ACT_ALLOW", "includes": {"minKernel": "4.8"}}),
        allow("clone", &[no_namespace]),
        allow("socket", &[is(0, AF_NETLINK), is(2, NETLINK_ROUTE)]),
        allow("socketpair", &[is(0, AF_UNIX)]),
        // A process sets only its own limits. A CPU limit of zero would kill the supervisor.
        allow("prlimit64", &[is(0, 0)]),
        allow("prlimit64", &[is(2, 0)]),
    ];
    rules.extend([AF_UNIX, AF_INET, AF_INET6].map(|family| allow("socket", &[is(0, family)])));
    rules.extend(PERSONALITIES.map(|kind| allow("personality", &[is(0, kind)])));
    json!({
        "defaultAction": "SCMP_ACT_ERRNO",
        "defaultErrnoRet": ENOSYS,
        "archMap": [
            {"architecture": "SCMP_ARCH_X86_64", "subArchitectures": ["SCMP_ARCH_X86"]},
            {"architecture": "SCMP_ARCH_AARCH64", "subArchitectures": ["SCMP_ARCH_ARM"]},
        ],
        "syscalls": rules,
    })
}
