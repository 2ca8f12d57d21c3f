//! What one agent's tools may reach.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use url::Url;
use volery_proxy::{AgentProxy, Destination, NetworkRules, SiteGate};
use volery_sandbox::{
    Denied, FileView, Guard, Guarded, Layout, Sandbox, SandboxBackend, SandboxCommand, Temp,
    Visible,
};
use volery_secrets::Secrets;
use volery_spec::{Mount, Network, Spec, ToolError, Workspace};
use volery_worktrees::GitAccess;

use crate::processes::Processes;
use crate::read_log::ReadLog;

pub(crate) type TextResult = Result<String, ToolError>;

/// The folders, secrets and sandbox of one agent. Building it does no I/O, since its folders are made
/// when a tool first needs them.
///
/// All paths are absolute. It has no `Debug`, as `env` may hold secrets.
#[derive(Clone)]
pub struct ToolContext {
    /// For the rules and the tools' settings.
    pub spec: Arc<Spec>,
    pub workspace: PathBuf,
    pub kind: Workspace,
    /// The user's checkout, which may or may not be the workspace.
    pub project: PathBuf,
    pub reads: Arc<ReadLog>,
    /// Whether it, or an agent that it works for, can read the user's files.
    pub reads_project: bool,
    /// The `HOME` of the agent's commands.
    pub home: PathBuf,
    /// The `TMPDIR` of the agent's commands. It is kept as long as `home`.
    pub temp: PathBuf,
    /// The parent of every agent's artifact folder. Readable.
    pub artifacts: PathBuf,
    /// The agent's own folder in `artifacts`. Writable.
    pub own_artifacts: PathBuf,
    pub mounts: Vec<Mount>,
    /// More folders to read, such as skills', by their real paths. One that is gone, or that lies
    /// in a writable folder, is passed over.
    pub readable: Vec<PathBuf>,
    /// Unreadable even inside a visible folder: project state, key files, the socket folder.
    pub hidden: Vec<PathBuf>,
    /// Read-only even inside a writable folder. They need not exist. The sandbox adds Git's own files.
    pub protected: Vec<PathBuf>,
    pub env: Vec<(String, String)>,
    pub network: Network,
    /// The web tools keep to these too.
    pub network_rules: Arc<NetworkRules>,
    /// Tells the web tools of the sites that the project remembers.
    pub site_gate: Option<Arc<dyn SiteGate>>,
    /// The way out for its commands, if `network` is off and they have one.
    pub proxy: Option<Arc<AgentProxy>>,
    /// Non-public hosts that the web tools may reach, as `host` or `host:port`.
    pub allow_hosts: Vec<String>,
    /// `tools.http.headers`, with their placeholders filled in.
    pub http_headers: Vec<(String, String)>,
    pub secrets: Arc<Secrets>,
    pub sandbox: Sandbox,
    pub guard: Guard,
    pub processes: Arc<Processes>,
    pub git: Arc<GitAccess>,
}

impl ToolContext {
    /// A command in the workspace with the agent's rights. It has no script yet.
    pub async fn command(self: &Arc<Self>) -> Result<SandboxCommand, ToolError> {
        let prepare = |context: &Self| {
            context.create_folders()?;
            let link = context.proxy.as_deref().map(AgentProxy::link).transpose();
            let link = link.map_err(|error| format!("the proxy did not start: {error}"))?;
            Ok((context.view(), link, context.secret_files()))
        };
        let (view, proxy, secret_files) = self.off_thread(prepare).await?;
        // `home` and `temp` are not guarded: test suites make repositories with hooks there, and no
        // person runs Git in them.
        let mounts = self.mounts.iter().filter(|mount| !mount.readonly).map(|mount| &mount.source);
        let top = self.git.top_above(&self.workspace).unwrap_or(&self.workspace);
        let folders = mounts.chain([top, &self.own_artifacts]).cloned().collect();

        let command = SandboxCommand {
            script: String::new(),
            cwd: self.start().into(),
            home: self.home.clone(),
            env: self.env.clone(),
            view,
            denied: Denied::of(&self.spec.permissions, &self.workspace),
            guarded: Some(Guarded { guard: self.guard.clone(), folders, secret_files }),
            network: self.network,
            proxy,
        };
        let granted = self.git.grant(command, self.sandbox.isolation()).await;
        let command = granted.map_err(|error| format!("Git could not be set up: {error}"))?;
        // Git's settings have a substitute if they hold credentials. Landlock shows the original.
        let settings = command.view.substitutes.iter().filter(|it| it.path.ends_with("config"));
        for setting in settings {
            self.secrets.learn_file(&setting.path);
        }
        Ok(command)
    }

    /// Whether `backend.network` names the URL's host.
    pub(crate) fn lists(&self, url: &Url) -> bool {
        Destination::of(url).is_some_and(|server| self.network_rules.listing(&server).is_some())
    }

    /// Runs blocking work away from the async runtime's only thread, once the secrets are up to date.
    pub(crate) async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let context = Arc::clone(self);
        let done = tokio::task::spawn_blocking(move || {
            context.learn_secrets_quickly();
            work(&context)
        });
        done.await.map_err(|error| format!("the tool failed: {error}"))?
    }

    pub(crate) fn create_folders(&self) -> Result<(), ToolError> {
        for folder in [&self.workspace, &self.home, &self.temp, &self.own_artifacts] {
            // Checking first takes one system call, where creating takes two.
            if !folder.is_dir() {
                // A command may have put a symlink on the way to a workspace in a worktree.
                Layout::of(&self.basic_view()).map_err(|error| error.to_string())?;
                let failed =
                    |error: io::Error| format!("cannot create {}: {error}", folder.display());
                std::fs::create_dir_all(folder).map_err(failed)?;
            }
        }
        Ok(())
    }

    /// The view without the protected paths and the `readable` folders. It is quicker to build, and
    /// enough to judge most reads.
    pub fn basic_view(&self) -> FileView {
        let visible = |path: &Path, alias, writable| Visible { path: path.into(), alias, writable };
        let artifacts = PathBuf::from("/artifacts");
        let own_alias = self.own_artifacts.file_name().map(|name| artifacts.join(name));
        let folders = [
            visible(&self.workspace, Some("/workspace".into()), true),
            visible(&self.home, None, true),
            visible(&self.artifacts, Some(artifacts), false),
            visible(&self.own_artifacts, own_alias, true),
        ];
        let mounts = (self.mounts.iter())
            .map(|mount| visible(&mount.source, Some(mount.target.clone()), !mount.readonly));
        let top = self.git.top_above(&self.workspace).map(|top| visible(top, None, true));
        let is_tmp = self.sandbox.isolation().has_mounts();
        FileView {
            temp: Some(Temp { path: self.temp.clone(), is_tmp }),
            visible: folders.into_iter().chain(mounts).chain(top).collect(),
            hidden: self.hidden.clone(),
            checkout: Some(self.project.clone()),
            ..FileView::default()
        }
    }

    pub(crate) fn view(&self) -> FileView {
        let mut view = FileView { protected: self.protected.clone(), ..self.basic_view() };
        let readable = self.readable_beyond(&view);
        view.visible.extend(readable);
        view
    }

    /// The `readable` folders that lie outside every writable one. Inside one, a read-only rule would
    /// stop the file tools from writing, Landlock could not enforce it, and an agent could have made
    /// the folder a symlink.
    fn readable_beyond(&self, view: &FileView) -> Vec<Visible> {
        if self.readable.is_empty() {
            return Vec::new();
        }
        let writable = view.visible.iter().filter(|it| it.writable).map(|it| &it.path);
        let writable: Vec<_> =
            writable.flat_map(|it| it.canonicalize().into_iter().chain([it.clone()])).collect();
        let is_beyond = |path: &PathBuf| !writable.iter().any(|root| path.starts_with(root));
        let folders = self.readable.iter().filter(|path| is_beyond(path));
        let real = folders.filter_map(|path| path.canonicalize().ok()).filter(is_beyond);
        real.map(|path| Visible { path, alias: None, writable: false }).collect()
    }

    /// `path` as the agent's shell would expand its start.
    pub(crate) fn expanded(&self, path: &Path) -> PathBuf {
        let mut parts = path.iter();
        match parts.next().and_then(|start| start.to_str()) {
            Some("~" | "$HOME" | "${HOME}") => self.home.iter().chain(parts).collect(),
            Some("$TMPDIR" | "${TMPDIR}") => self.temp.iter().chain(parts).collect(),
            _ => path.into(),
        }
    }

    /// The back end that runs the agent's commands.
    pub fn backend(&self) -> &'static dyn SandboxBackend {
        volery_sandbox::backend(self.spec.backend.kind)
    }

    /// How a model is told of a folder.
    pub fn name(&self, path: &Path, alias: &Path) -> String {
        let keeps_path = self.backend().uses_aliases() && path == self.start();
        self.backend().describe_folder(path, if keeps_path { path } else { alias })
    }

    /// Where commands start. The workspace keeps its real path on every back end if Git must find
    /// folders outside it.
    pub fn start(&self) -> &Path {
        match self.backend().uses_aliases() && self.git.needs_real_path(&self.workspace) {
            true => &self.workspace,
            false => self.backend().command_path(&self.workspace, Path::new("/workspace")),
        }
    }

    /// The folders that the agent may use, as a list for an error message.
    pub(crate) fn places(&self, writable_only: bool) -> String {
        let places = self.basic_view().visible.into_iter().filter_map(|visible| {
            let alias = visible.alias.filter(|_| visible.writable || !writable_only)?;
            Some(self.name(&visible.path, &alias))
        });
        places.collect::<Vec<_>>().join(", ")
    }
}
