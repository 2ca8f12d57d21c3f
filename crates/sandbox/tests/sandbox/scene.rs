//! A scratch folder with a workspace in it, and a back end to run commands there.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tempfile::TempDir;
use volery_sandbox::{
    Child, ChildInput, ChildOutput, ExitStatus, FileView, InputMode, OutputMode, ProcessOutput,
    RunError, Sandbox, SandboxCommand, SpawnOptions, Visible, choose,
};
use volery_spec::{Backend, BackendKind, LocalSandbox, Network};
use volery_testkit::{Image, have};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Bubblewrap,
    Landlock,
    /// As on Linux 6.1, where seccomp and the broker do more of the work.
    OldLandlock,
    Unconfined,
    /// With Debian's programs, on the engine's default network.
    Docker,
    Busybox,
}

const TIMEOUT: Duration = Duration::from_secs(60);
const KEEP_BYTES: usize = 10_000;

pub const ALL: &[Kind] =
    &[Kind::Bubblewrap, Kind::Landlock, Kind::OldLandlock, Kind::Unconfined, Kind::Docker];
pub const CONFINED: &[Kind] = &[Kind::Bubblewrap, Kind::Landlock, Kind::OldLandlock, Kind::Docker];
pub const LOCAL: &[Kind] = &[Kind::Bubblewrap, Kind::Landlock];
pub const MOUNTING: &[Kind] = &[Kind::Bubblewrap, Kind::Docker];
pub const DOCKER: &[Kind] = &[Kind::Docker];
pub const LANDLOCK: &[Kind] = &[Kind::Landlock, Kind::OldLandlock];
pub const UNCONFINED: &[Kind] = &[Kind::Unconfined];
pub const BUBBLEWRAP: &[Kind] = &[Kind::Bubblewrap];

/// Each is made when a test first needs it, and `main` removes them.
pub static IMAGES: Mutex<[Option<Arc<Image>>; 2]> = Mutex::new([None, None]);

pub fn in_docker(image: &str) -> Backend {
    Backend { kind: BackendKind::DockerChat, image: Some(image.into()), ..Backend::default() }
}

impl Kind {
    /// `None` if it needs one that cannot be made.
    fn image(self) -> Option<Option<Arc<Image>>> {
        let (slot, make): (_, fn() -> _) = match self {
            Self::Docker => (0, Image::debian),
            Self::Busybox => (1, Image::busybox),
            _ => return Some(None),
        };
        let image = &mut IMAGES.lock().unwrap_or_else(PoisonError::into_inner)[slot];
        *image = image.take().or_else(|| make().map(Arc::new));
        image.clone().map(Some)
    }

    fn sandbox(self, image: &str) -> Option<Sandbox> {
        let named = |sandbox| choose(&Backend { sandbox, ..Backend::default() });
        let chosen = match self {
            Self::Bubblewrap => named(LocalSandbox::Bubblewrap),
            Self::Landlock => named(LocalSandbox::Landlock),
            Self::OldLandlock => Sandbox::landlock_up_to(2),
            Self::Unconfined => Ok(Sandbox::unconfined()),
            Self::Docker | Self::Busybox => choose(&in_docker(image)),
        };
        if let Err(error) = &chosen {
            have(&format!("a sandbox ({error})"), false);
        }
        chosen.ok()
    }
}

pub struct Scene {
    pub kind: Kind,
    pub sandbox: Sandbox,
    pub image: Option<Arc<Image>>,
    pub root: PathBuf,
    pub workspace: PathBuf,
    _folder: TempDir,
}

impl Scene {
    pub fn new(kind: Kind) -> Option<Self> {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let workspace = root.join("work");
        fs::create_dir(&workspace).unwrap();
        let image = kind.image()?;
        let sandbox = kind.sandbox(image.as_ref().map_or("", |image| &image.0))?;
        let sandbox = already_used(sandbox, &workspace);
        Some(Self { kind, sandbox, image, root, workspace, _folder: folder })
    }

    /// Writes a file below the scratch folder.
    pub fn file(&self, name: &str, content: &str) -> PathBuf {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn command(&self, script: &str) -> SandboxCommand {
        command(&self.workspace, script)
    }

    pub fn try_run(&self, command: SandboxCommand) -> Result<ProcessOutput, RunError> {
        run_in(&self.sandbox, command)
    }

    pub async fn running(&self, command: SandboxCommand) -> Result<ProcessOutput, RunError> {
        self.sandbox.run(command, TIMEOUT, KEEP_BYTES).await
    }

    pub fn run_within(&self, timeout: Duration, command: SandboxCommand) -> ProcessOutput {
        block_on(self.sandbox.run(command, timeout, KEEP_BYTES)).unwrap()
    }

    /// Starts a command whose standard input and output are pipes.
    pub fn spawn(&self, command: SandboxCommand) -> (Child, ChildInput, ChildOutput) {
        let captured = SpawnOptions::captured(KEEP_BYTES).with_timeout(TIMEOUT);
        let options =
            SpawnOptions { stdin: InputMode::Piped, stdout: OutputMode::Piped, ..captured };
        let mut child = self.sandbox.spawn(command, options).unwrap();
        let (input, output) = child.take_stdio().unwrap();
        (child, input, output)
    }

    pub fn run(&self, command: SandboxCommand) -> ProcessOutput {
        self.try_run(command).unwrap()
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn output(&self, command: SandboxCommand) -> String {
        succeeded(self.run(command))
    }

    /// Each script fails in the sandbox and then succeeds without one.
    #[track_caller]
    pub fn denies(&self, base: &SandboxCommand, scripts: &[&str]) {
        for script in scripts {
            let command = SandboxCommand { script: (*script).into(), ..base.clone() };
            let confined = self.run(command.clone());
            assert_ne!(confined.status, ExitStatus::Exited(0), "{script}: {confined:?}");
            let free = run_in(&Sandbox::unconfined(), command).unwrap();
            assert_eq!(free.status, ExitStatus::Exited(0), "with no sandbox, {script}: {free:?}");
        }
    }

    /// A host process of this executable that runs `script`, and prints its output.
    pub fn host(&self, executable: &Path, script: &str) -> std::process::Command {
        let mut host = std::process::Command::new(executable);
        host.arg("--host").arg(format!("{:?}", self.kind)).arg(&self.workspace).arg(script);
        host.arg(self.image.as_ref().map_or("", |image| &image.0));
        host
    }

    /// Makes the FIFO `alive` in the workspace, for [`HOLD`].
    pub fn liveness(&self) -> Liveness {
        let path = self.workspace.join("alive");
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        let (events, heard) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let mut fifo = BufReader::new(File::open(path).unwrap());
            fifo.read_line(&mut String::new()).unwrap();
            let _ = events.send(());
            fifo.read_to_end(&mut Vec::new()).unwrap();
            let _ = events.send(());
        });
        Liveness(heard)
    }
}

/// Leaves a process that is in a session of its own, ignores TERM and holds the FIFO and stderr.
pub const HOLD: &str = r#"exec 3> alive
    read -r < <(setsid -f sh -c 'trap "" TERM; echo up >&3; echo; exec sleep 600')"#;

/// Tells when the holders of a FIFO have started and ended, in whatever namespace they are.
pub struct Liveness(std::sync::mpsc::Receiver<()>);

impl Liveness {
    #[track_caller]
    pub fn wait(&self, event: &str) {
        self.0.recv_timeout(Duration::from_secs(20)).expect(event);
    }
}

pub fn visible(path: &Path, alias: Option<&str>, writable: bool) -> Visible {
    Visible { path: path.into(), alias: alias.map(PathBuf::from), writable }
}

fn command(workspace: &Path, script: &str) -> SandboxCommand {
    SandboxCommand {
        script: script.into(),
        cwd: workspace.into(),
        home: workspace.into(),
        env: Vec::new(),
        view: FileView {
            visible: vec![visible(workspace, Some("/workspace"), true)],
            ..FileView::default()
        },
        denied: Default::default(),
        guarded: None,
        network: Network::Off,
        proxy: None,
    }
}

/// Most calls of an activation find a bubblewrap sandbox waiting, so the tests' calls do too.
fn already_used(sandbox: Sandbox, workspace: &Path) -> Sandbox {
    if sandbox.isolation() != volery_sandbox::Isolation::Bubblewrap {
        return sandbox;
    }
    let own = sandbox.separate();
    succeeded(run_in(&own, command(workspace, "")).unwrap());
    own
}

#[track_caller]
fn succeeded(finished: ProcessOutput) -> String {
    assert_eq!(finished.status, ExitStatus::Exited(0), "{finished:?}");
    finished.stdout.head
}

pub fn run_in(sandbox: &Sandbox, command: SandboxCommand) -> Result<ProcessOutput, RunError> {
    block_on(sandbox.run(command, TIMEOUT, KEEP_BYTES))
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

/// The other end of [`Scene::host`]. It says `ready`, then waits for its input to end.
pub fn host_if_asked() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [flag, kind, workspace, script, image] = &arguments[..] else { return };
    if flag == "--host" {
        let sandbox =
            ALL.iter().find(|it| format!("{it:?}") == *kind).unwrap().sandbox(image).unwrap();
        println!("ready");
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        let sandbox = already_used(sandbox, workspace.as_ref());
        print!("{}", succeeded(run_in(&sandbox, command(workspace.as_ref(), script)).unwrap()));
        std::process::exit(0);
    }
}
