use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use volery_sandbox::Sandbox;
use volery_worktrees::{Advanced, CreateOptions, Error, MergeStyle, Repo, Tree};

/// A checkout with one commit, and no user name in its configuration.
pub struct Scene {
    pub root: TempDir,
    pub top: PathBuf,
    pub repo: Repo,
    pub sandbox: Sandbox,
}

impl Scene {
    pub async fn new() -> Self {
        let root = TempDir::new().unwrap();
        let top = root.path().join("my project");
        fs::create_dir(&top).unwrap();
        sh(
            &top,
            "git init -qb main; mkdir src; echo a >a; echo b >b; echo lib >src/lib
             printf '.venv/\n*.log\nbuild/\n' >.gitignore; git add -A; git commit -qm first",
        );
        let repo = Repo::open(&top.join("src")).await.unwrap();
        Self { repo, root, top, sandbox: Sandbox::unconfined() }
    }

    pub fn plan(&self, name: &str) -> CreateOptions {
        plan(self.root.path(), name)
    }

    /// A worktree in which an agent has run `script`.
    pub async fn worked(&self, name: &str, script: &str) -> Tree {
        let tree = self.repo.create(self.plan(name)).await.unwrap();
        sh(&tree.path, script);
        tree
    }

    pub async fn committed(&self, name: &str, script: &str) -> String {
        self.repo.commit(&self.worked(name, script).await, name).await.unwrap().commit
    }

    pub fn sh(&self, script: &str) -> String {
        sh(&self.top, script)
    }

    /// The checkout's `HEAD`, index and files.
    pub fn fingerprint(&self) -> String {
        self.sh("git rev-parse HEAD; cksum .git/index
                 find . -name .git -prune -o -type f -exec cksum {} + | sort")
    }
}

pub fn plan(root: &Path, name: &str) -> CreateOptions {
    CreateOptions {
        confined_setup: None,
        keeps_conflicts: false,
        path: root.join("state/trees").join(name),
        branch: format!("volery/{name}"),
        from: Vec::new(),
        setup: Vec::new(),
        env: [("PATH".into(), std::env::var("PATH").unwrap())].into(),
    }
}

pub fn sh(folder: &Path, script: &str) -> String {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-ec", script]).current_dir(folder).env_clear();
    shell.env("PATH", std::env::var_os("PATH").unwrap());
    for role in ["AUTHOR", "COMMITTER"] {
        shell.env(format!("GIT_{role}_NAME"), "T").env(format!("GIT_{role}_EMAIL"), "t@localhost");
    }
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}

/// Merges into the checkout by the merge queue's steps, and returns the commit if one was needed.
pub async fn merge(repo: &Repo, tree: &Tree, message: &str) -> Result<Option<String>, Error> {
    let (work, tip) = (repo.commit(tree, message).await?.commit, repo.head().await?);
    let merged = repo.stack(&tip, &work, MergeStyle::Merge(message)).await?;
    if let Some(commit) = &merged {
        assert_eq!(repo.advance(&tip, commit).await?, Advanced::Done);
    }
    Ok(merged)
}
