//! Runs a pack's controller module, which sees the system, its own code and its own state.

use std::fs::{self, File};
use std::io;
use std::time::Duration;

use serde_json::{Value, json};
use volery_sandbox::{FileView, SandboxCommand, Visible};

use super::bridge::PackBridge;
use super::copies;
use super::failure::PackFailure;
use super::process::PackProcess;

const TIMEOUT: Duration = Duration::from_secs(60);
/// A pack's calls take turns, so that they do not overwrite each other's state. But one that hangs
/// holds up the next no longer than this.
const LONGEST_TURN: Duration = Duration::from_secs(5);

impl PackBridge {
    pub(super) async fn run_controller(
        &self,
        name: &str,
        input: Value,
    ) -> Result<Value, PackFailure> {
        let pack = &*self.pack;
        let Some(module) = &pack.manifest.controller else {
            return Ok(
                json!({"output": format!("{} has no controller module.", pack.manifest.id)}),
            );
        };
        let state = pack.dir.path().join("toolpack-state").join(&pack.manifest.id);
        let mut hidden = volery_config::secrets::files(&pack.spec);
        hidden.extend(pack.dir.home().private_folders());
        let visible = vec![
            Visible { path: pack.code.clone()?, alias: Some(pack.alias()), writable: false },
            Visible { path: state.clone(), alias: None, writable: true },
        ];
        let command = SandboxCommand {
            script: String::new(),
            cwd: state.clone(),
            home: state.clone(),
            env: pack.env.clone()?,
            view: FileView { visible, hidden, ..FileView::default() },
            denied: Default::default(),
            guarded: None,
            network: pack.settings.network,
            proxy: None,
        };

        // The lock is a file, because an entry runs in whichever process asks for it.
        let lock = copies::folder(&pack.dir).join(format!("{}.lock", pack.manifest.id));
        let waiting = tokio::task::spawn_blocking(move || {
            fs::create_dir_all(state)?;
            File::create(lock).and_then(|file| file.lock().map(|()| file))
        });
        let turn = waiting.await.unwrap_or_else(|panic| Err(io::Error::other(panic)));
        let turn = turn.map_err(PackFailure::StateFolder)?;

        let (sandbox, job) =
            (pack.sandbox().as_ref().map_err(Clone::clone)?, self.job(module, name, input));
        let timeout = pack.timeout_or(TIMEOUT);
        let process = PackProcess { pack, sandbox, secrets: &self.secrets, command, timeout };
        let mut running = Box::pin(process.node(&job, self));
        if let Ok(outcome) = tokio::time::timeout(LONGEST_TURN, &mut running).await {
            return outcome;
        }
        drop(turn);
        running.await
    }

    /// The first line that `glue.mjs` reads, which says what to call.
    pub(super) fn job(&self, module: &str, name: &str, input: Value) -> Value {
        json!({
            "role": self.role,
            "module": module,
            "name": name,
            "input": input,
            "project": self.pack.spec.name,
            "toolpackId": self.pack.manifest.id,
            "agentId": self.caller.as_ref().map(|caller| &caller.agent),
            "activationId": self.caller.as_ref().map(|caller| caller.activation.to_string()),
        })
    }
}
