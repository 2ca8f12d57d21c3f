//! Runs `backend.setup` in a new workspace.
//!
//! The setup may download from any public host, so it gets that right only while no agent has had a
//! hand in what it reads: the files are the user's commit, and the home folder is new.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use volery_proxy::{NetworkRules, Unlisted};
use volery_spec::{AgentId, Network, NetworkSetting, StepFailure};
use volery_tools::{Shell, ToolContext};

use crate::agent::{Abilities, AgentFolders, Resources};

const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
const OUTPUT_BYTES: usize = 4000;

/// In an agent's folder while only a setup has written to its home.
const UNTOUCHED: &str = "home-is-new";
/// In an agent's folder once its private workspace has been set up.
const DONE: &str = "workspace-is-set-up";

#[derive(Clone)]
pub(super) struct Setup {
    resources: Arc<Resources>,
    agent: AgentId,
}

impl Setup {
    /// `None` if there is nothing to run. The user has not agreed to the commands running with their
    /// own rights, so that is also so where the configured sandbox does not work.
    pub fn of(resources: &Arc<Resources>, agent: &AgentId) -> Option<Self> {
        let backend = &resources.spec.backend;
        (!backend.setup.is_empty() && (resources.is_confined() || !backend.kind.confines()))
            .then(|| Self { resources: resources.clone(), agent: agent.clone() })
    }

    /// The error has the failed command's output.
    pub async fn run(&self, folders: &AgentFolders) -> Result<(), StepFailure> {
        let abilities = Abilities { runs_commands: true, ..Abilities::default() };
        let mut context = self.resources.context(&self.agent, folders, abilities)?;
        let untouched = folders.folder.join(UNTOUCHED);
        if mark_if_new(&context.home, &untouched) {
            self.open_downloads(&mut context);
        }
        let ran = self.run_commands(&Arc::new(context)).await;
        // After a failure in a worktree no agent runs, so the next try finds the home as new.
        if ran.is_ok() || folders.tree.is_none() {
            let _ = fs::remove_file(untouched);
        }
        ran
    }

    /// Several instances of an agent may share the workspace. The first runs the setup, and the others
    /// wait for it.
    pub async fn run_once(&self, folders: &AgentFolders) -> Result<(), StepFailure> {
        let (folder, done) = (folders.folder.clone(), folders.folder.join(DONE));
        let locking = tokio::task::spawn_blocking(move || lock(folder)).await;
        let _lock =
            locking.unwrap_or_else(|panic| Err(panic.into())).map_err(|it| it.to_string())?;
        if done.exists() {
            return Ok(());
        }
        let ran = self.run(folders).await;
        fs::write(&done, "").map_err(|error| format!("{}: {error}", done.display()))?;
        ran
    }

    fn open_downloads(&self, context: &mut ToolContext) {
        if context.network == Network::On {
            return;
        }
        let rules =
            NetworkRules { unlisted: Unlisted::Download, ..(*context.network_rules).clone() };
        let remembers = self.resources.spec.backend.network != NetworkSetting::OFF;
        let proxy = self.resources.proxies.for_setup(&self.agent, rules, remembers);
        context.proxy = Some(Arc::new(proxy));
    }

    async fn run_commands(&self, context: &Arc<ToolContext>) -> Result<(), StepFailure> {
        let Resources { spec, pinned, .. } = &*self.resources;
        for (command, shown) in spec.backend.setup.iter().zip(&pinned.backend.setup) {
            let shell = Shell {
                command: command.clone(),
                cwd: None,
                timeout: TIME_LIMIT,
                max_output_bytes: OUTPUT_BYTES,
                network: false,
            };
            shell.check(context).await.map_err(|output| {
                format!("the setup command `{shown}` failed; correct `backend.setup`\n{output}")
            })?;
        }
        Ok(())
    }
}

/// Returns whether no agent has used the home. The marker keeps that known if the setup is killed.
fn mark_if_new(home: &Path, marker: &Path) -> bool {
    let mark = || {
        volery_fs::make_private(marker.parent().unwrap_or(marker))?;
        fs::write(marker, "")
    };
    if home.exists() { marker.exists() } else { mark().is_ok() }
}

fn lock(folder: PathBuf) -> std::io::Result<fs::File> {
    volery_fs::make_private(&folder)?;
    let file = fs::File::create(folder.join("setup.lock"))?;
    file.lock().map(|()| file)
}
