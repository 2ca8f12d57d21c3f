//! A launch in a scratch folder, and a turn that a test drives from its own thread.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread::JoinHandle;

use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use volery_coders::{
    CliAction, CliCall, CliEvent, Launch, PermissionAnswer, Prompt, ToolServer, TurnCommand,
    TurnOutcome,
};
use volery_testkit::PATIENCE;

pub const TOKEN: &str = "token-of-this-task";
pub const RULES: &str = "Follow the \"rules\" of the rookery.\nAll of them.";

pub struct Scene {
    pub launch: Launch,
    pub home: PathBuf,
    _folder: TempDir,
}

impl Scene {
    pub fn new(kind: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [home, cwd, scratch] = ["home", "work", "scratch"].map(|name| {
            let path = folder.path().canonicalize().unwrap().join(name);
            fs::create_dir(&path).unwrap();
            path
        });
        let env = [("PATH", "/usr/bin:/bin"), ("HOME", home.to_str().unwrap())];
        let launch = Launch {
            in_pane: false,
            in_worktree: false,
            sandbox: None,
            rules: Default::default(),
            paths: Default::default(),
            kind: serde_json::from_value(kind.into()).unwrap(),
            adapter: Default::default(),
            options: Default::default(),
            bypass: false,
            model: None,
            cwd,
            env: env.map(|(name, value)| (name.into(), value.into())).into(),
            instructions: RULES.into(),
            server: ToolServer {
                command: "/opt/volery".into(),
                args: vec!["mcp".into()],
                env: BTreeMap::from([("VOLERY_TOKEN".into(), TOKEN.into())]),
                url: None,
            },
            scratch,
            bookmark: None,
        };
        Self { launch, home, _folder: folder }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.launch.cwd.join(name)
    }

    /// The first prompt has the id 1.
    pub fn start(&self, text: &str) -> Running {
        let ((orders, inbox), (outbox, news)) = (unbounded_channel(), channel());
        let (cancel, cut) = oneshot::channel::<()>();
        let first = Prompt { id: 1, text: text.into() };
        let turn =
            volery_coders::run(self.launch.clone(), first, inbox, move |it| drop(outbox.send(it)));
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async {
                tokio::select! {
                    outcome = turn => Some(outcome),
                    _ = cut => None,
                }
            })
        });
        Running { orders: Some(orders), news, seen: Vec::new(), thread, _cancel_on_drop: cancel }
    }

    /// A command that hangs with a pipe open.
    pub fn hanging_command(&self) -> &'static str {
        let made = std::process::Command::new("mkfifo").arg(self.file("pipe")).status();
        assert!(made.unwrap().success());
        "sleep 600 > pipe"
    }

    /// Returns once that command runs. The function that it returns waits until it is gone.
    pub fn await_hanging(&self) -> impl FnOnce() + use<> {
        let (pipe, (signal, signals)) = (self.file("pipe"), channel());
        std::thread::spawn(move || {
            let mut pipe = fs::File::open(pipe).unwrap();
            signal.send(()).unwrap();
            std::io::copy(&mut pipe, &mut std::io::sink()).unwrap();
            signal.send(())
        });
        signals.recv_timeout(PATIENCE).expect("the command never ran");
        move || signals.recv_timeout(PATIENCE).expect("the command lives on")
    }
}

/// Dropping it drops the turn's future.
pub struct Running {
    pub orders: Option<UnboundedSender<TurnCommand>>,
    news: Receiver<CliEvent>,
    seen: Vec<CliEvent>,
    thread: JoinHandle<Option<TurnOutcome>>,
    _cancel_on_drop: oneshot::Sender<()>,
}

impl Running {
    pub fn order(&self, order: TurnCommand) {
        self.orders.as_ref().unwrap().send(order).unwrap();
    }

    pub fn steer(&self, id: u64, text: &str) {
        self.order(TurnCommand::Steer(Prompt { id, text: text.into() }));
    }

    #[track_caller]
    pub fn until<T>(&mut self, pick: impl Fn(&CliEvent) -> Option<T>) -> T {
        loop {
            let Ok(news) = self.news.recv_timeout(PATIENCE) else {
                panic!("the news never came: {:#?}", self.seen);
            };
            self.seen.push(news.clone());
            if let Some(picked) = pick(&news) {
                return picked;
            }
        }
    }

    #[track_caller]
    pub fn question(&mut self) -> (u64, CliCall, CliAction) {
        self.until(|news| match news.clone() {
            CliEvent::PermissionRequested { question, call, action } => {
                Some((question, call, action))
            }
            _ => None,
        })
    }

    /// Answers the next question.
    #[track_caller]
    pub fn answer(&mut self, answer: PermissionAnswer) -> (CliCall, CliAction) {
        let (question, call, action) = self.question();
        self.order(TurnCommand::Answer { question, answer });
        (call, action)
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        loop {
            match self.news.recv_timeout(PATIENCE) {
                Ok(news) => self.seen.push(news),
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => panic!("the turn never ended: {:#?}", self.seen),
            }
        }
        Finished { outcome: self.thread.join().unwrap().unwrap(), news: self.seen }
    }
}

#[derive(Debug)]
pub struct Finished {
    pub outcome: TurnOutcome,
    pub news: Vec<CliEvent>,
}

/// The fields of each piece of news that matches.
#[macro_export]
macro_rules! all {
    ($finished:expr, $pattern:pat => $picked:expr) => {
        ($finished.news.iter().cloned())
            .filter_map(|news| if let $pattern = news { Some($picked) } else { None })
            .collect::<Vec<_>>()
    };
}

impl Finished {
    #[track_caller]
    pub fn answered(self, text: &str) -> Self {
        assert_eq!(self.outcome, TurnOutcome::Answered(text.into()), "{:#?}", self.news);
        self
    }

    #[track_caller]
    pub fn failure(&self) -> &str {
        let TurnOutcome::Failed(why) = &self.outcome else { panic!("{self:#?}") };
        why
    }

    pub fn heard(&self) -> Vec<u64> {
        all!(self, CliEvent::Acked(id) => id)
    }

    pub fn questions(&self) -> usize {
        all!(self, CliEvent::PermissionRequested { .. } => ()).len()
    }

    pub fn bookmark(&self) -> Option<String> {
        all!(self, CliEvent::Bookmark(it) => it).pop()
    }

    /// Input and output.
    pub fn tokens(&self) -> (u64, u64) {
        let used = all!(self, CliEvent::Used { tokens, .. } => tokens);
        (used.iter().map(|it| it.input).sum(), used.iter().map(|it| it.output).sum())
    }

    /// In millionths of a dollar.
    pub fn cost(&self) -> Option<u64> {
        all!(self, CliEvent::Cost(usd) => (usd * 1e6).round() as u64).pop()
    }
}
