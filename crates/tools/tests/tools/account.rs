//! A host process that runs as a given user, with an environment of its own.
//!
//! The scratch folder is that user's home folder, so the workspace lies below it, as is usual.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use volery_spec::{Backend, BackendKind, Tool};
use volery_testkit::have;

use crate::scratch::{Scratch, call, context};

const UNUSED_UID: u32 = 61_234;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum User {
    Root,
    Other,
}

pub struct Account {
    pub scratch: Scratch,
    uid: Option<u32>,
    pub env: Vec<(&'static str, String)>,
}

impl Account {
    /// Hands over the scratch folder with all that is in it so far.
    pub fn new(scratch: Scratch, user: User) -> Option<Self> {
        let is_root = rustix::process::geteuid().is_root();
        if user == User::Root && !have("root", is_root) {
            return None;
        }
        let uid = (user == User::Other && is_root).then_some(UNUSED_UID);
        scratch.put(".rustup/toolchains/test/.keep", "");
        if let Some(uid) = uid {
            succeed(Command::new("chown").arg("-R").arg(format!("{uid}:{uid}")).arg(&scratch.root));
        }
        // Only now, because a hard link shares its owner with the original.
        link_or_copy(&std::env::current_exe().unwrap(), &scratch.root.join("host"));
        let home = scratch.root.display().to_string();
        let path = format!("{home}/.rustup/toolchains/test/bin:/usr/bin:/bin");
        Some(Self { scratch, uid, env: vec![("HOME", home), ("PATH", path)] })
    }

    /// Puts the Rust toolchain into the scratch home, where the other user can reach it.
    pub fn install_rust(&self) {
        let sysroot = succeed(Command::new("rustc").args(["--print", "sysroot"]));
        for part in ["bin", "lib"] {
            let target = self.scratch.root.join(".rustup/toolchains/test").join(part);
            link_or_copy(&Path::new(sysroot.trim()).join(part), &target);
        }
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env.clone()).current_dir(&self.scratch.root);
        if let Some(uid) = self.uid {
            command.uid(uid).gid(uid);
        }
        command
    }

    /// `sandbox` is `bubblewrap`, `landlock` or `none`.
    pub fn call(&self, sandbox: &str, tool: Tool, arguments: Value) -> String {
        let allow_hosts = &self.scratch.context.allow_hosts;
        let request = json!([sandbox, tool, arguments, allow_hosts]).to_string();
        succeed(self.command(self.scratch.root.join("host")).args(["--host", &request]))
    }
}

fn link_or_copy(source: &Path, target: &Path) {
    let script = r#"cp -Rl "$0" "$1" 2>/dev/null || { rm -rf "$1"; cp -R "$0" "$1"; }"#;
    succeed(Command::new("sh").args(["-c", script]).arg(source).arg(target));
}

#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn backend(sandbox: &str) -> Backend {
    match sandbox {
        "none" => Backend { kind: BackendKind::Unconfined, ..Backend::default() },
        name => serde_json::from_value(json!({"sandbox": name})).unwrap(),
    }
}

/// The other end of [`Account::call`].
pub fn host_if_asked() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [flag, request] = &arguments[..] else { return };
    if flag == "--host" {
        let (sandbox, tool, arguments, allow_hosts): (String, Tool, Value, _) =
            serde_json::from_str(request).unwrap();
        let sandbox = volery_sandbox::choose(&backend(&sandbox)).unwrap();
        let mut context = context(&std::env::current_dir().unwrap(), sandbox);
        context.allow_hosts = allow_hosts;
        // Masking must not be what keeps a key from showing.
        context.secrets = Default::default();
        print!("{}", call(&context, tool, &arguments).text);
        std::process::exit(0);
    }
}
