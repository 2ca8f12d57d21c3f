//! An agent's shell, in a real sandbox.

use std::fs;
use std::path::{Path, PathBuf};

use volery_sandbox::{
    Denied, FileView, Guard, Guarded, Owner, ProcessOutput, Sandbox, SandboxCommand, Temp, Visible,
};
use volery_spec::{Backend, BackendKind, LocalSandbox, Network};
use volery_worktrees::{GitAccess, GitPlace, Tree};

use crate::scene::Scene;

pub const SANDBOXES: [LocalSandbox; 2] = [LocalSandbox::Bubblewrap, LocalSandbox::Landlock];

pub fn open(sandbox: LocalSandbox) -> Option<Sandbox> {
    let settings = Backend { sandbox, ..Backend::default() };
    let opened = volery_sandbox::backend(BackendKind::Local).open(&settings, Owner::default());
    volery_testkit::have(&format!("{sandbox:?}"), opened.is_ok());
    opened.ok()
}

/// The commands of one activation.
pub struct AgentShell {
    pub sandbox: Sandbox,
    git: GitAccess,
    workspace: PathBuf,
    state: PathBuf,
}

impl Scene {
    pub fn shell(&self, tree: &Tree) -> AgentShell {
        self.shell_below(tree, &tree.path)
    }

    pub fn shell_below(&self, tree: &Tree, workspace: &Path) -> AgentShell {
        let place = GitPlace::Worktree { checkout: self.top.clone(), tree: tree.clone() };
        self.shell_at(place, workspace)
    }

    pub fn shell_in_checkout(&self, workspace: &Path) -> AgentShell {
        self.shell_at(GitPlace::Checkout(workspace.into()), workspace)
    }

    /// A worktree in which an agent has run `script` in the sandbox.
    pub async fn confined(&self, name: &str, script: &str) -> Tree {
        let tree = self.repo.create(self.plan(name)).await.unwrap();
        self.shell(&tree).sh(script).await;
        tree
    }

    fn shell_at(&self, place: GitPlace, workspace: &Path) -> AgentShell {
        let state = self.root.path().join("state");
        let git = GitAccess::new(place, state.join("agent/git"));
        AgentShell { sandbox: self.sandbox.separate(), git, workspace: workspace.into(), state }
    }
}

impl AgentShell {
    pub async fn command(&self, script: &str) -> SandboxCommand {
        let [home, temp] = ["agent/home", "agent/tmp"].map(|name| self.state.join(name));
        [&home, &temp].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        let writable = |path: &PathBuf| Visible { path: path.clone(), alias: None, writable: true };
        let isolation = self.sandbox.isolation();
        let top = self.git.top_above(&self.workspace).unwrap_or(&self.workspace);
        let command = SandboxCommand {
            script: script.into(),
            cwd: self.workspace.clone(),
            view: FileView {
                visible: vec![writable(top), writable(&home)],
                hidden: vec![self.state.clone()],
                temp: Some(Temp { path: temp, is_tmp: isolation.has_mounts() }),
                ..FileView::default()
            },
            home,
            env: Vec::new(),
            denied: Denied::default(),
            guarded: Some(Guarded {
                secret_files: Vec::new(),
                guard: Guard::new(self.state.clone()),
                folders: vec![top.clone()],
            }),
            network: Network::Off,
            proxy: None,
        };
        self.git.grant(command, isolation).await.unwrap()
    }

    pub async fn attempt(&self, script: &str) -> ProcessOutput {
        let command = self.command(script).await;
        self.sandbox.run(command, volery_testkit::PATIENCE, 1 << 16).await.unwrap()
    }

    /// Every step must succeed, and nothing may be undone.
    pub async fn sh(&self, script: &str) -> String {
        let output = self.attempt(&format!("set -e; {script}")).await;
        assert!(output.status.is_success() && output.undone.is_none(), "{script}: {output:?}");
        output.stdout.head.trim_end().into()
    }
}
