//! tmux, zellij and herdr. Each pane has a server of its own, so the user's are never touched.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::process::Command;
use tokio::time::{sleep, timeout};
use volery_spec::text::hex;
use volery_spec::{PaneBackend, text};

use crate::screen::DEFAULT_SIZE;
use crate::{ChosenBackend, runtime_folder};

const PATIENCE: Duration = Duration::from_secs(30);
/// What a server gets of this process's environment. herdr finds its sessions by the first three.
const PASSED_ON: [&str; 6] = ["HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "PATH", "LANG", "USER"];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MuxSession {
    pub backend: PaneBackend,
    pub program: PathBuf,
    name: String,
    /// The name that the user sees.
    label: String,
    /// Holds the sockets, until the pane is closed.
    pub sockets: PathBuf,
    env: BTreeMap<String, String>,
}

impl MuxSession {
    pub fn plan(choice: &ChosenBackend, label: &str, folder: &Path) -> Self {
        let digest = Sha256::digest(folder.as_os_str().as_encoded_bytes());
        let id = hex(&digest[..6]);
        let plain = |letter: char| if letter.is_alphanumeric() { letter } else { '-' };
        let passed = |name: &str| Some((name.to_owned(), std::env::var(name).ok()?));
        Self {
            backend: choice.backend,
            program: choice.program.clone(),
            name: format!("v{id}"),
            label: format!("volery-{}", label.chars().take(40).map(plain).collect::<String>()),
            sockets: runtime_folder().join(id),
            env: PASSED_ON.into_iter().filter_map(passed).collect(),
        }
    }

    /// Starts the server, with `command` in its one pane.
    pub async fn open(&self, command: &[String]) -> io::Result<()> {
        match self.backend {
            PaneBackend::Tmux => self.open_tmux(command).await,
            PaneBackend::Zellij => self.open_zellij(command).await,
            PaneBackend::Herdr => self.open_herdr(command).await,
        }
    }

    /// Ends the server, if there is one.
    pub async fn end(&self) {
        let _ = match self.backend {
            PaneBackend::Tmux => self.run(&["-S", &self.file("tmux"), "kill-server"]).await,
            PaneBackend::Zellij => self.run(&["kill-session", &self.name]).await,
            PaneBackend::Herdr => self.run(&["session", "stop", &self.name]).await,
        };
        let _ = fs::remove_dir_all(&self.sockets);
    }

    pub fn attach_command(&self) -> Vec<String> {
        let (tmux, config) = (self.file("tmux"), self.file("config.kdl"));
        let (unset, args): (&[_], &[_]) = match self.backend {
            PaneBackend::Tmux => (&["TMUX"], &["-S", &tmux, "attach-session"]),
            PaneBackend::Zellij => {
                (&["ZELLIJ", "ZELLIJ_SESSION_NAME"], &["--config", &config, "attach", &self.name])
            }
            PaneBackend::Herdr => (
                &["HERDR_ENV", "HERDR_SOCKET_PATH", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"],
                &["session", "attach", &self.name],
            ),
        };
        let mut words = vec!["/usr/bin/env".to_owned()];
        words.extend(unset.iter().flat_map(|name| ["-u", name]).map(String::from));
        words.extend(self.address().map(|(name, value)| format!("{name}={value}")));
        words.push(self.program.to_string_lossy().into_owned());
        words.extend(args.iter().copied().map(String::from));
        words
    }

    /// The variables by which a client finds the server.
    fn address(&self) -> impl Iterator<Item = (String, String)> {
        let zellij = (self.backend == PaneBackend::Zellij)
            .then(|| ("ZELLIJ_SOCKET_DIR".to_owned(), self.sockets.to_string_lossy().into_owned()));
        let herdr = self.env.clone().into_iter().filter(|(name, _)| {
            self.backend == PaneBackend::Herdr && PASSED_ON[..3].contains(&name.as_str())
        });
        herdr.chain(zellij)
    }

    async fn open_tmux(&self, command: &[String]) -> io::Result<()> {
        let config = self.file("tmux.conf");
        let settings = "set -s escape-time 10\nset -g status-left-length 50\n\
                        set -g window-status-current-format ''\n\
                        set -g status-right 'Ctrl-b d detaches'\n";
        fs::write(&config, settings)?;
        let (socket, rows, columns) =
            (self.file("tmux"), DEFAULT_SIZE.0.to_string(), DEFAULT_SIZE.1.to_string());
        let mut args = vec!["-u", "-S", &socket, "-f", &config, "new-session", "-d"];
        args.extend(["-s", &self.label, "-x", &columns, "-y", &rows, "--"]);
        args.extend(command.iter().map(String::as_str));
        self.run(&args).await.map(drop)
    }

    async fn open_zellij(&self, command: &[String]) -> io::Result<()> {
        // JSON's strings are KDL's too.
        let quoted = |text: &str| Value::from(text).to_string();
        let words: Vec<_> = command.iter().map(|word| quoted(word)).collect();
        let (layout, config) = (self.file("layout.kdl"), self.file("config.kdl"));
        let title = quoted(&format!("{} (Ctrl-g Ctrl-o d detaches)", self.label));
        let (program, args) = (&words[0], words[1..].join(" "));
        let pane = format!("pane name={title} command={program} close_on_exit=true");
        fs::write(&layout, format!("layout {{\n{pane} {{\nargs {args}\n}}\n}}\n"))?;
        let settings = "default_mode \"locked\"\nsession_serialization false\n\
                        disable_session_metadata true\nshow_startup_tips false\n\
                        show_release_notes false\n";
        fs::write(&config, format!("default_layout {}\n{settings}", quoted(&layout)))?;
        self.run(&["--config", &config, "attach", "--create-background", &self.name])
            .await
            .map(drop)
    }

    async fn open_herdr(&self, command: &[String]) -> io::Result<()> {
        let mut server = self.command(&["--session", &self.name, "server"]);
        let mut server = server.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        tokio::spawn(async move { server.wait().await });
        let create = ["--session", &self.name, "workspace", "create", "--cwd", "/"];
        let create = [&create[..], &["--label", &self.label]].concat();
        let mut created = self.run(&create).await;
        // The server gives no sign that it is ready.
        for _ in 0..100 {
            if created.is_ok() {
                break;
            }
            sleep(Duration::from_millis(100)).await;
            created = self.run(&create).await;
        }
        let reply: Value = serde_json::from_str(&created?)?;
        let pane = reply["result"]["root_pane"]["pane_id"].as_str();
        let pane = pane.ok_or_else(|| io::Error::other(format!("no pane id in {reply}")))?;
        // herdr only types into a shell.
        let words = command.iter().map(|word| format!(" {}", text::shell_word(word)));
        let line = format!("exec{}", words.collect::<String>());
        self.run(&["--session", &self.name, "pane", "run", pane, &line]).await.map(drop)
    }

    pub fn file(&self, name: &str) -> String {
        self.sockets.join(name).to_string_lossy().into_owned()
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(args).env_clear().envs(&self.env).envs(self.address()).env("SHELL", "/bin/sh");
        command.current_dir("/").stdin(Stdio::null()).process_group(0);
        command
    }

    async fn run(&self, args: &[&str]) -> io::Result<String> {
        // Files, since a server that the command leaves behind could hold a pipe open.
        let capture = || tempfile::tempfile_in(&self.sockets).or_else(|_| tempfile::tempfile());
        let (stdout, stderr) = (capture()?, capture()?);
        let mut command = self.command(args);
        command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).kill_on_drop(true);
        let status = timeout(PATIENCE, command.status()).await??;
        let read =
            |mut file: File| io::Seek::rewind(&mut file).and_then(|()| io::read_to_string(file));
        if status.success() {
            return read(stdout);
        }
        let said = format!("{} {} ({status})", read(stderr)?, read(stdout)?);
        Err(io::Error::other(text::one_line(&said, 500)))
    }
}
