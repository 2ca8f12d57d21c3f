//! Runs checks in one folder, and words the result.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use volery_config::secrets::restore_command;
use volery_spec::{AgentId, StepFailure};
use volery_tools::{Shell, ToolContext};

use super::check_scripts::Scripts;
use crate::agent::{Abilities, AgentFolders, Resources};

const CHECK_TIME: Duration = Duration::from_secs(30 * 60);
const CHECK_OUTPUT_BYTES: usize = 16 << 10;
/// A shell's exit codes for a program that it cannot run, and for one that it cannot find.
const CANNOT_RUN: [i32; 2] = [126, 127];

#[derive(Clone)]
pub(super) struct CheckRun {
    pub resources: Arc<Resources>,
    /// The checks get this agent's variables and mounts.
    pub agent: AgentId,
    pub commands: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Checked {
    pub passed: bool,
    /// A check gave no answer: it is missing or timed out, or its workspace could not be made.
    pub is_broken: bool,
    pub output: String,
    /// What the work changed of the checks' scripts, and of the files that those call.
    pub changed_scripts: Vec<String>,
}

impl From<StepFailure> for Checked {
    fn from(why: StepFailure) -> Self {
        let output = format!("The checks could not run: {why}.\n");
        Self { passed: false, is_broken: true, output, changed_scripts: Vec::new() }
    }
}

impl CheckRun {
    /// The user has not agreed to checks that run with their own rights.
    pub fn require_sandbox(&self) -> Result<(), StepFailure> {
        match self.resources.is_confined() || !self.resources.spec.backend.kind.confines() {
            true => Ok(()),
            false => {
                Err("there is no working sandbox. Install bubblewrap, or set `backend.kind: host`"
                    .into())
            }
        }
    }

    pub fn context(&self, folders: &AgentFolders) -> Result<ToolContext, StepFailure> {
        let abilities = Abilities { runs_commands: true, ..Abilities::default() };
        Ok(self.resources.context(&self.agent, folders, abilities)?)
    }

    /// In a copy that holds no work, so that the user's scripts can be put back in it.
    pub async fn in_scratch(
        &self,
        folders: &AgentFolders,
        scripts: &Scripts,
    ) -> Result<Checked, StepFailure> {
        let restored = scripts.restore_in(&folders.workspace);
        let restored = restored.map_err(|error| format!("a script was not put back: {error}"))?;
        self.at(folders, scripts, &restored).await
    }

    pub async fn at(
        &self,
        folders: &AgentFolders,
        scripts: &Scripts,
        set_aside: &[&Path],
    ) -> Result<Checked, StepFailure> {
        let context = Arc::new(self.context(folders)?);
        let called = scripts.called_and_changed_in(&folders.workspace);
        let (mut failures, mut passes, mut is_broken) = (String::new(), String::new(), false);
        for command in &self.commands {
            let restored = restore_command(&self.resources.pinned, command);
            let (restored, secrets) = restored.map_err(StepFailure::new)?;
            self.resources.secrets.add(secrets);
            let shell = Shell {
                command: restored,
                cwd: None,
                timeout: CHECK_TIME,
                max_output_bytes: CHECK_OUTPUT_BYTES,
                network: false,
            };
            match shell.exit_code(&context).await {
                (Some(0), _) => passes.push_str(&format!("Passed: {command}\n")),
                (code, output) => {
                    is_broken |= code.is_none_or(|code| CANNOT_RUN.contains(&code));
                    failures.push_str(&format!("Failed: {command}\n{output}\n"));
                }
            }
        }
        let mut notes = String::new();
        for script in set_aside.iter().map(|it| it.display()) {
            notes += &format!(
                "The change to {script} was set aside: checks run the user's scripts, and the \
                 user's settings for what is tested and what passes.\n"
            );
        }
        for file in called.iter().map(|it| it.display()) {
            notes += &format!(
                "The checks ran the changed version of {file}, which a check's script calls. If it \
                 is a part of the check, and not the code under test, that may have weakened it.\n"
            );
        }
        let changed = set_aside.iter().chain(&called);
        Ok(Checked {
            passed: failures.is_empty(),
            is_broken,
            output: failures + &passes + &notes,
            changed_scripts: changed.map(|file| file.to_string_lossy().into()).collect(),
        })
    }
}
