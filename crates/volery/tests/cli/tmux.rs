//! A real terminal to type into and read, on a tmux server of the test's own.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::harness::{Process, Project};

pub struct Tmux {
    socket: PathBuf,
    /// Attached in control mode, so it reports each time that the pane gets output.
    client: Process,
}

impl Tmux {
    /// `None` if there is no tmux. The pane ends with the line `exit CODE`.
    pub fn start(project: &Project, args: &[&str]) -> Option<Self> {
        let socket = project.scratch.path().join(format!("tmux-{}", fastrand::u32(..)));
        let mut tmux = project
            .command_of(volery_testkit::program("tmux")?, &["-u", "-f", "/dev/null", "-C", "-S"]);
        tmux.arg(&socket).args(["new-session", "-x", "100", "-y", "50", "sh", "-c"]);
        tmux.args([
            r#"trap : INT; "$0" "$@"; echo "exit $?"; read _"#,
            env!("CARGO_BIN_EXE_volery"),
        ])
        .args(args);
        let mut client = Process::spawn(tmux.env("LANG", "C.UTF-8").stdin(Stdio::piped()));
        client.stdout.wait_for("%session-changed");
        Some(Self { socket, client })
    }

    fn run(&self, args: &[&str]) -> String {
        let output = Command::new("tmux")
            .args([OsStr::new("-u"), OsStr::new("-S"), self.socket.as_ref()])
            .args(args)
            .output()
            .unwrap();
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Waits until the screen satisfies `holds`, and returns it.
    #[track_caller]
    pub fn until(&mut self, holds: impl Fn(&str) -> bool) -> String {
        // A screen with a clock on it never falls silent.
        let deadline = Instant::now() + volery_testkit::PATIENCE;
        loop {
            let screen = self.run(&["capture-pane", "-p"]).trim_end().to_owned();
            if holds(&screen) {
                return screen;
            }
            assert!(Instant::now() < deadline, "the screen stays at:\n{screen}");
            self.client.stdout.wait_for("%output");
        }
    }

    #[track_caller]
    pub fn shows(&mut self, part: &str) -> String {
        self.until(|screen| screen.contains(part))
    }

    /// Waits for an empty prompt, and returns the screen.
    #[track_caller]
    pub fn ready(&mut self) -> String {
        self.until(|screen| screen.ends_with("\n>"))
    }

    pub fn press(&self, key: &str) {
        self.run(&["send-keys", key]);
    }

    pub fn type_text(&self, text: &str) {
        self.run(&["send-keys", "-l", text]);
    }

    pub fn paste(&self, text: &str) {
        self.run(&["set-buffer", text, ";", "paste-buffer", "-p"]);
    }

    pub fn type_line(&self, text: &str) {
        self.run(&["send-keys", "-l", text, ";", "send-keys", "Enter"]);
    }

    pub fn coloured(&self) -> String {
        self.run(&["capture-pane", "-p", "-e"])
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        self.run(&["kill-server"]);
    }
}
