//! A scratch project, and the `volery` processes that run in it.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};
use serde_json::{Value, json};
use tempfile::TempDir;
use volery_testkit::{ModelServer, PATIENCE};

pub const KEY: &str = "sk-dummy-0123456789";

const BASE: &str = "
name: team
task: Count the birds.
tools: { toolpacks: [core, shell, web] }
backend:
  runner:
    model: main
    models:
      providers:
        mock: { type: openai-compatible, baseURLEnv: MODEL_URL, apiKeyEnv: MODEL_KEY }
      presets:
        main: { provider: mock, model: wren }
";

/// One agent that answers with its text.
pub const SOLO: &str = "agents: { solo: { tools: [file.*, shell.exec] } }";

pub const PAIR: &str = "
agents:
  pm: { tools: [messages.send, coordination.wait_for_signal, completion.submit] }
  worker: { tools: [messages.send, coordination.wait_for_signal, file.*, shell.exec] }
";

pub fn send(to: &str, body: &str) -> (&'static str, Value) {
    ("messages_send", json!({"recipient": to, "body": body}))
}

pub fn wait() -> (&'static str, Value) {
    ("coordination_wait_for_signal", json!({"notifyPm": false}))
}

pub fn submit(report: &str) -> (&'static str, Value) {
    ("completion_submit", json!({"report": report}))
}

pub fn shell(command: &str) -> (&'static str, Value) {
    ("shell_exec", json!({"command": command}))
}

#[track_caller]
pub fn has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
pub fn lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}

pub struct Project {
    pub scratch: TempDir,
    pub server: ModelServer,
    pub env: Vec<(&'static str, String)>,
}

impl Project {
    /// `yaml` is laid over a base that points at the model server.
    pub fn new(yaml: &str) -> Self {
        Self::served_by(ModelServer::start(), yaml)
    }

    pub fn served_by(server: ModelServer, yaml: &str) -> Self {
        let env = vec![("MODEL_URL", server.url()), ("MODEL_KEY", KEY.into())];
        let project = Self { scratch: tempfile::tempdir().unwrap(), server, env };
        project.write("base.yaml", BASE);
        project.configure(yaml);
        project
    }

    pub fn configure(&self, yaml: &str) {
        self.write("volery.yaml", &format!("extends: @import(base.yaml)\n{yaml}\n"));
    }

    pub fn root(&self) -> PathBuf {
        self.scratch.path().join("root")
    }

    pub fn state(&self, path: &str) -> PathBuf {
        self.scratch.path().join("state/projects/team").join(path)
    }

    pub fn workspace(&self, agent: &str) -> PathBuf {
        self.state(&format!("agents/{agent}/workspace"))
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.command_of(env!("CARGO_BIN_EXE_volery").into(), args)
    }

    pub fn command_of(&self, binary: PathBuf, args: &[&str]) -> Command {
        let mut command = Command::new(binary);
        command
            .args(args)
            .current_dir(self.root())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command
            .env("HOME", self.scratch.path().join("home"))
            .env("VOLERY_HOME", self.scratch.path().join("state"));
        command.env("VOLERY_TRUST", "1");
        command.env("XDG_RUNTIME_DIR", self.scratch.path()).envs(self.env.clone());
        command
    }

    pub fn spawn(&self, args: &[&str]) -> Process {
        Process::spawn(&mut self.command(args))
    }

    /// Runs a command to its end, and checks its exit code.
    #[track_caller]
    pub fn exits(&self, code: i32, args: &[&str]) -> Ended {
        self.spawn(args).exits(code)
    }

    /// The JSON Lines of a command that succeeds.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Vec<Value> {
        let ended = self.exits(0, &[args, &["--json"]].concat());
        ended.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// One field of each line of a list.
    #[track_caller]
    pub fn column(&self, args: &[&str], field: &str) -> Vec<Value> {
        self.json(args).iter().map(|row| row[field].clone()).collect()
    }

    /// Every byte in the project's state folder.
    pub fn stored(&self) -> String {
        let files = fs::read_dir(self.state(""))
            .unwrap()
            .flatten()
            .filter_map(|file| fs::read(file.path()).ok());
        files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect()
    }

    /// A pipe named `beacon` in the agent's workspace. The text of what a command writes to it
    /// shows that the command runs, and its end that every process which held it is gone.
    pub fn beacon(&self, agent: &str) -> Text {
        let path = self.workspace(agent).join("beacon");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, &path, 0o666.into()).unwrap();
        Text::from(move || File::open(path).unwrap())
    }
}

impl Project {
    /// The background host of each project that has one, by the project's name.
    pub fn background_hosts(&self) -> Vec<(String, Host)> {
        let host = |folder: &Path| {
            let address: Value =
                serde_json::from_slice(&fs::read(folder.join("host.json")).ok()?).ok()?;
            let socket = UnixStream::connect(address["socket"].as_str()?).ok()?;
            let pid = rustix::net::sockopt::socket_peercred(&socket).ok()?.pid;
            let arguments =
                fs::read_to_string(format!("/proc/{}/cmdline", pid.as_raw_pid())).ok()?;
            let handle = pidfd_open(pid, PidfdFlags::empty()).ok()?;
            arguments.contains(folder.to_str()?).then_some(Host(handle))
        };
        let folders =
            fs::read_dir(self.scratch.path().join("state/projects")).into_iter().flatten();
        let named =
            |it: fs::DirEntry| Some((it.file_name().into_string().ok()?, host(&it.path())?));
        folders.flatten().filter_map(named).collect()
    }
}

/// A background host would outlive the test, with its CLIs and panes.
impl Drop for Project {
    fn drop(&mut self) {
        if std::thread::panicking()
            && let Ok(events) = self.command(&["events", "-n", "40"]).output()
        {
            let _ = std::io::Write::write_all(&mut std::io::stderr(), &events.stdout);
        }
        let folders =
            fs::read_dir(self.scratch.path().join("state/projects")).into_iter().flatten();
        for folder in folders.flatten().filter(|folder| folder.path().join("tasks").exists()) {
            for args in [&["stop"][..], &["task", "cleanup", "--force"]] {
                let _ = self.command(args).arg("-p").arg(folder.file_name()).output();
            }
        }
        for (_, host) in self.background_hosts() {
            host.end(Signal::TERM);
        }
        if !std::thread::panicking() {
            self.assert_replays();
        }
    }
}

impl Project {
    /// So every test's run is a test of replay too. A journal that is broken or older promises nothing.
    fn assert_replays(&self) {
        let folders =
            fs::read_dir(self.scratch.path().join("state/projects")).into_iter().flatten();
        for folder in folders.flatten().filter(|it| it.path().join("journal.sqlite").exists()) {
            let mut replay = self.command(&["replay", "-p"]);
            let ended = replay.arg(folder.file_name()).current_dir(&self.scratch).output().unwrap();
            let [said, failure] =
                [&ended.stdout, &ended.stderr].map(|it| String::from_utf8_lossy(it));
            let is_promised = said.contains("recorded by this version");
            assert!(ended.status.success() || !is_promised, "{said}");
            lacks(&failure, "panicked");
        }
    }
}

pub struct Host(OwnedFd);

impl Host {
    /// Returns once it is gone.
    pub fn end(self, signal: Signal) {
        let _ = pidfd_send_signal(&self.0, signal);
        if !self.leaves() {
            let _ = pidfd_send_signal(&self.0, Signal::KILL);
        }
    }

    /// Waits for its process to end.
    pub fn leaves(&self) -> bool {
        let patience = PATIENCE.try_into().unwrap();
        poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&patience)) == Ok(1)
    }
}

/// A stream that a test can wait on.
pub struct Text {
    pieces: Receiver<Vec<u8>>,
    bytes: Vec<u8>,
    /// How far earlier waits have got.
    seen: usize,
}

impl Text {
    pub fn from<R: Read>(open: impl FnOnce() -> R + Send + 'static) -> Self {
        let (sender, pieces) = mpsc::channel();
        std::thread::spawn(move || {
            let (mut reader, mut buffer) = (open(), [0; 8192]);
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                let _ = sender.send(buffer[..length].to_vec());
            }
        });
        Self { pieces, bytes: Vec::new(), seen: 0 }
    }

    /// Returns false at the end of the stream.
    #[track_caller]
    fn read_on(&mut self) -> bool {
        match self.pieces.recv_timeout(PATIENCE) {
            Ok(piece) => self.bytes.extend(piece),
            Err(RecvTimeoutError::Disconnected) => return false,
            Err(RecvTimeoutError::Timeout) => {
                panic!("nothing more came after:\n{}", String::from_utf8_lossy(&self.bytes))
            }
        }
        true
    }

    /// Waits for the next appearance of `part`. Returns false if the stream ends first.
    #[track_caller]
    pub fn reaches(&mut self, part: &str) -> bool {
        loop {
            if let Some(place) = self.bytes[self.seen..]
                .windows(part.len())
                .position(|window| window == part.as_bytes())
            {
                self.seen += place + part.len();
                return true;
            }
            if !self.read_on() {
                return false;
            }
        }
    }

    #[track_caller]
    pub fn wait_for(&mut self, part: &str) {
        assert!(
            self.reaches(part),
            "{part:?} never came in:\n{}",
            String::from_utf8_lossy(&self.bytes)
        );
    }

    /// Waits until each has appeared, anywhere and in any order.
    #[track_caller]
    pub fn wait_for_all(&mut self, parts: &[String]) {
        for part in parts {
            self.seen = 0;
            self.wait_for(part);
        }
    }

    /// All that earlier waits have read.
    pub fn so_far(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    /// Waits for the end of the stream, and returns all of it.
    #[track_caller]
    pub fn whole(&mut self) -> String {
        while self.read_on() {}
        String::from_utf8_lossy(&self.bytes).into_owned()
    }
}

pub struct Process {
    child: Child,
    pub stdout: Text,
    pub stderr: Text,
}

pub struct Ended {
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        fn text(pipe: Option<impl Read + Send + 'static>) -> Text {
            Text::from(|| {
                pipe.map_or(Box::new(std::io::empty()) as Box<dyn Read>, |pipe| Box::new(pipe))
            })
        }
        let mut child = command.spawn().unwrap();
        Self { stdout: text(child.stdout.take()), stderr: text(child.stderr.take()), child }
    }

    /// Runs with a terminal as stdin and stderr. Returns the keyboard; `stderr` is the screen.
    pub fn on_terminal(command: Command) -> (Self, File) {
        Self::with_terminal(command, false)
    }

    /// The same, with stdout on it too.
    pub fn wholly_on_terminal(command: Command) -> (Self, File) {
        Self::with_terminal(command, true)
    }

    fn with_terminal(mut command: Command, has_stdout: bool) -> (Self, File) {
        use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
        let master =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let path = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
        let no_control = rustix::fs::OFlags::NOCTTY.bits().cast_signed();
        let terminal =
            File::options().read(true).write(true).custom_flags(no_control).open(path).unwrap();
        if has_stdout {
            command.stdout(terminal.try_clone().unwrap());
        }
        let mut process = Self::spawn(
            command.env("TERM", "xterm").stdin(terminal.try_clone().unwrap()).stderr(terminal),
        );
        let screen = File::from(master.try_clone().unwrap());
        process.stderr = Text::from(|| screen);
        (process, master.into())
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// `kill -9`.
    pub fn kill(self) {}

    #[track_caller]
    pub fn exits(mut self, code: i32) -> Ended {
        let ended = Ended { stderr: self.stderr.whole(), stdout: self.stdout.whole() };
        assert_eq!(
            self.child.wait().unwrap().code(),
            Some(code),
            "{}\n{}",
            ended.stderr,
            ended.stdout
        );
        ended
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
