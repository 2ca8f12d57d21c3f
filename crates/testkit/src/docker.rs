//! Images for the real Docker engine, made from this machine's own files.

use std::path::Path;
use std::process::{Command, Output};
use std::sync::atomic::{AtomicU32, Ordering};

use crate::have;

const BUSYBOX: &str = r#"mkdir bin; cp /bin/busybox bin
    for name in $(bin/busybox --list); do [ -e "bin/$name" ] || ln -s busybox "bin/$name"; done"#;

/// Debian's programs with the libraries that they load, and those of Perl and Python.
const DEBIAN: &str = r#"mkdir -p usr/bin; ln -s usr/bin bin
    for name in sh bash awk cat chmod chown cp env find git grep head id ln ls mkdir mktemp mv \
        perl prlimit python3 readlink rm setsid sleep stat tar timeout touch unshare wc yes; do
        cp "/usr/bin/$name" usr/bin
    done
    tar -c --exclude=test --exclude='config-*' /usr/lib/python3.* /usr/lib/*/perl-base \
        /usr/lib/locale/C.utf8 | tar -x
    ldd usr/bin/* usr/lib/python3.*/lib-dynload/* | grep -o '[[:space:]]/[^ ]*' | sort -u |
        xargs cp -L --parents -t ."#;

/// Runs the `docker` command, which must succeed, and returns its output.
#[track_caller]
pub fn docker(args: &[&str]) -> String {
    let output = try_docker(args).unwrap();
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().into()
}

fn try_docker(args: &[&str]) -> Option<Output> {
    Command::new("docker").args(args).output().ok()
}

/// A test image. Dropping it removes the image and its containers.
pub struct Image(pub String);

impl Image {
    /// Nothing but a static BusyBox.
    pub fn busybox() -> Option<Self> {
        Self::busybox_and("")
    }

    /// `script` then changes the image's files, in whose top folder it runs.
    pub fn busybox_and(script: &str) -> Option<Self> {
        have("busybox-static", Path::new("/bin/busybox").exists()).then_some(())?;
        Self::import(&format!("{BUSYBOX}\n{script}"))
    }

    pub fn debian() -> Option<Self> {
        have("Debian's Python", Path::new("/usr/lib/python3").exists()).then_some(())?;
        Self::import(DEBIAN)
    }

    fn import(fill: &str) -> Option<Self> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let is_running = try_docker(&["version"]).is_some_and(|it| it.status.success());
        have("a Docker engine", is_running).then_some(())?;
        let name =
            format!("volery-test:{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let script = format!(
            "set -e; umask 022; cd \"$(mktemp -d)\"; trap 'rm -rf \"$PWD\"' EXIT; chmod 755 .
            {fill}
            tar -c . | docker import --change 'LABEL test={name}' - {name}"
        );
        let made = Command::new("sh").args(["-c", &script]).output().unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        Some(Self(name))
    }

    pub fn exists(name: &str) -> bool {
        try_docker(&["image", "inspect", name]).is_some_and(|it| it.status.success())
    }

    /// The ids of its containers, running or not.
    pub fn containers(&self) -> Vec<String> {
        let listed = try_docker(&["ps", "-aq", "--filter", &format!("ancestor={}", self.0)]);
        let listed = listed.map(|it| it.stdout).unwrap_or_default();
        String::from_utf8_lossy(&listed).lines().map(Into::into).collect()
    }

    /// The engine's `wait` does not wait for removal, so this polls until no container is left.
    #[track_caller]
    pub fn wait_until_unused(&self) {
        let deadline = std::time::Instant::now() + crate::PATIENCE;
        while let [left, ..] = &self.containers()[..] {
            assert!(std::time::Instant::now() < deadline, "the container {left} is left");
        }
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        let deadline = std::time::Instant::now() + crate::PATIENCE;
        while let Some(id) =
            self.containers().pop().filter(|_| std::time::Instant::now() < deadline)
        {
            try_docker(&["rm", "--force", &id]);
        }
        try_docker(&["rmi", &self.0]);
    }
}
