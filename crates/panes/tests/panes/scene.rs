use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use volery_panes::{ChosenBackend, Pane, PaneEvent};
use volery_sandbox::Program;
use volery_spec::PaneBackend;
use volery_testkit::{PATIENCE, program, zellij};

/// A planned pane, which is closed when the test ends.
pub struct Scene {
    pub root: TempDir,
    pub choice: ChosenBackend,
    pub pane: Pane,
}

impl Scene {
    pub fn new(backend: PaneBackend) -> Option<Self> {
        let root = TempDir::with_prefix("it's a pane;").unwrap();
        let program = match backend {
            PaneBackend::Tmux => program("tmux")?,
            PaneBackend::Zellij => zellij()?,
            PaneBackend::Herdr => {
                program("tmux")?;
                let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/panes/herdr.sh");
                std::os::unix::fs::symlink(script, root.path().join("herdr")).unwrap();
                root.path().join("herdr")
            }
        };
        let choice = ChosenBackend { backend, program, fell_back: false };
        let pane = Pane::plan(&choice, "t.1: #(x);", &root.path().join("pane"));
        Some(Self { root, choice, pane })
    }

    pub fn program(&self, name: &str, args: &[&str]) -> Program {
        Program {
            name: name.into(),
            args: args.iter().copied().map(String::from).collect(),
            cwd: self.root.path().into(),
            env: [("PATH".into(), "/usr/bin:/bin".into())].into(),
        }
    }

    pub async fn start_sh(&self, script: &str) {
        self.pane.start(&self.program("sh", &["-c", script])).await.unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub async fn shows(&self, text: &str) -> String {
        until(text, async || self.pane.screen(200).await.unwrap(), |it| it.contains(text)).await
    }

    pub async fn exit(&self) -> Option<i32> {
        let mut watch = self.pane.watch();
        loop {
            if let PaneEvent::Exited(code) = watch.next().await {
                return code;
            }
        }
    }

    pub async fn dialog(&self, words: &str) {
        let mut watch = self.pane.watch();
        loop {
            match tokio::time::timeout(PATIENCE, watch.next()).await {
                Ok(PaneEvent::Dialog(text)) if text.contains(words) => return,
                Ok(PaneEvent::Dialog(_) | PaneEvent::NoDialog) => {}
                other => panic!("{other:?} on\n{}", self.pane.screen(60).await.unwrap()),
            }
        }
    }

    /// Attaches from inside a tmux of the person's own.
    pub fn attach(&self) -> Person {
        let person = Person(self.path("person"));
        let home = format!("HOME={}", self.root.path().display());
        let mut args = vec!["-u", "-f", "/dev/null", "new", "-d", "-x", "100", "-y", "35"];
        let attach = self.pane.attach_command();
        let attach: Vec<_> = [&home].into_iter().chain(&attach).map(|it| tmux_word(it)).collect();
        args.extend(["env"].into_iter().chain(attach.iter().map(String::as_str)));
        person.tmux(&args);
        person
    }
}

fn tmux_word(word: &str) -> String {
    word.strip_suffix(';').map_or(word.into(), |rest| format!("{rest}\\;"))
}

impl Drop for Scene {
    fn drop(&mut self) {
        let close = || crate::block_on(async { self.pane.close().await.unwrap() });
        std::thread::scope(|scope| drop(scope.spawn(close)));
    }
}

pub struct Person(PathBuf);

impl Person {
    fn tmux(&self, args: &[&str]) -> String {
        let output = Command::new("tmux").arg("-S").arg(&self.0).args(args).output().unwrap();
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub async fn sees(&self, text: &str) {
        until(text, async || self.tmux(&["capture-pane", "-p"]), |it| it.contains(text)).await;
    }

    /// A program may ignore keys for a moment after it opens a dialog.
    pub async fn presses_until(&self, key: &str, text: &str) {
        let press = async || {
            self.presses(key);
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.tmux(&["capture-pane", "-p"])
        };
        until(text, press, |it| it.contains(text)).await;
    }

    pub fn presses(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }
}

impl Drop for Person {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

/// For what sends no event.
pub async fn until<F: Future<Output = String>>(
    what: &str,
    look: impl Fn() -> F,
    is_wanted: impl Fn(&str) -> bool,
) -> String {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let seen = look().await;
        if is_wanted(&seen) {
            return seen;
        }
        assert!(Instant::now() < deadline, "waited for {what:?}, and saw:\n{seen}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
