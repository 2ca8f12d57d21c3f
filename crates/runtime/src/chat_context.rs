//! What a user shows a chat's agent: files, which are read with the agent's own rights, and the output
//! of the user's commands. Both are masked as its tools' results are.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use volery_core::{Image, Project};
use volery_project::{Error, ProjectDir, at};
use volery_sandbox::{Captured, ExitStatus, Program, SpawnOptions};
use volery_spec::{AgentId, CallFacts, Ruling, Tool, ToolError};
use volery_tools::{Invocation, ToolContext, ToolImage, bounded, watching};

use crate::agent::{Abilities, Resources};
use crate::connector::{IfNoHost, connector};
use crate::network::Proxies;
use crate::sink::Sink;

/// Of each end of a command's output.
const KEPT_BYTES: usize = 128 << 10;

/// It lives in the front end, and needs no host.
pub struct ChatContext(Arc<ToolContext>);

/// Whether naming a file counts as allowing a read that would ask.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Consent {
    /// A person named it.
    Given,
    /// The name came from a script's input, which may be anyone's text.
    Unknown,
}

/// What `file.read` gives.
pub struct FileContent {
    pub text: String,
    pub image: Option<Image>,
}

/// Both end with how the command ended.
pub struct CommandOutput {
    pub for_user: String,
    pub for_agent: String,
}

impl ChatContext {
    pub fn open(dir: &ProjectDir, project: &Project, agent: &AgentId) -> Result<Self, Error> {
        let proxies = Proxies::new(dir, Sink::new(tokio::sync::mpsc::unbounded_channel().0));
        let host = connector(dir, IfNoHost::OnlyCommit);
        let resources = Resources::new(project.spec().clone(), dir, host, proxies, None)?;
        let abilities = Abilities { runs_commands: false, reads_project: true };
        let folders = resources.folders(project, agent)?;
        Ok(Self(Arc::new(resources.context(agent, &folders, abilities)?)))
    }

    pub fn workspace(&self) -> &Path {
        &self.0.workspace
    }

    /// Reads a file or lists a folder. An image may also lie outside the agent's folders, as a
    /// screenshot does, if a person gave its real place.
    pub async fn read(
        &self,
        path: &Path,
        lines: Option<RangeInclusive<usize>>,
        consent: Consent,
    ) -> Result<FileContent, ToolError> {
        let own = read(&self.0, path, lines, consent).await;
        if own.is_err()
            && consent == Consent::Given
            && let Some(real) = self.outside_project(path)
        {
            let context =
                ToolContext { readable: vec![real.clone()], ..ToolContext::clone(&self.0) };
            if let Ok(image @ FileContent { image: Some(_), .. }) =
                read(&Arc::new(context), &real, None, consent).await
            {
                return Ok(image);
            }
        }
        own
    }

    /// The real path of a file that is not hidden, and that no link in the project leads to.
    fn outside_project(&self, path: &Path) -> Option<PathBuf> {
        let ToolContext { workspace, project, hidden, .. } = &*self.0;
        let lies_in = |real: &Path, folder: &PathBuf| {
            folder.canonicalize().is_ok_and(|folder| real.starts_with(folder))
        };
        let mut steps = path.ancestors().filter_map(|step| step.canonicalize().ok());
        let passes_project = steps.any(|it| lies_in(&it, workspace) || lies_in(&it, project));
        let real = path.canonicalize().ok().filter(|real| real.is_file())?;
        (!passes_project && !hidden.iter().any(|folder| lies_in(&real, folder))).then_some(real)
    }

    /// Refuses a file that the agent may not be shown, for an editor that sends its text along.
    pub fn check(&self, path: &Path) -> Result<(), ToolError> {
        let ToolContext { hidden, spec, kind, .. } = &*self.0;
        let real = path.canonicalize().unwrap_or_else(|_| path.into());
        if hidden.iter().any(|it| real.starts_with(it.canonicalize().as_ref().unwrap_or(it))) {
            return Err(format!("{}: it is hidden from agents", path.display()).into());
        }
        if volery_secrets::is_secret_file(&real) {
            self.0.secrets.learn_file(&real);
        }
        let touches = self.0.path_targets(&[path.into()]);
        let facts = CallFacts { touches, ..CallFacts::new(Tool::FileRead.into(), *kind) };
        allowed(spec.judge(&facts), path, Consent::Given)
    }

    /// Masks text that did not come through [`Self::read`].
    pub async fn masked(&self, text: String) -> String {
        self.0.learn_secrets(false).await;
        self.0.masked(text)
    }

    /// Lets the agent replace the files that were read, as if it had read them itself.
    pub fn mark_sent(&self) {
        self.0.reads.mark_sent();
    }

    /// Runs the user's own command, with the user's rights and no input, until it ends or `stop` does.
    pub async fn run_command(
        &self,
        command: &str,
        cwd: &Path,
        on_lines: impl FnMut(String),
        stop: impl Future<Output = ()>,
    ) -> Result<CommandOutput, Error> {
        let (context, secrets) = (&self.0, &self.0.secrets);
        let text = |text: std::ffi::OsString| text.into_string().ok();
        let env = std::env::vars_os().filter_map(|(name, value)| text(name).zip(text(value)));
        let name = std::env::var("SHELL").unwrap_or_else(|_| "sh".into());
        // One stream keeps the lines in their order. Not every shell can say so itself.
        let args = ["-c", r#"exec "$0" -c "$1" 2>&1"#, &name, command].map(String::from).into();
        let program = Program { name: "sh".into(), args, cwd: cwd.into(), env: env.collect() };
        // An agent's own commands never see these variables.
        secrets.add(program.env.iter().flat_map(|(name, it)| volery_secrets::secrets_in(name, it)));
        context.learn_secrets(false).await;

        let run = |watcher| async {
            let options = SpawnOptions::captured(KEPT_BYTES + secrets.margin());
            let mut child = program.spawn_watched(options, watcher)?;
            tokio::select! {
                _ = child.wait() => {}
                () = stop => child.stop(),
            }
            child.wait_with_output().await.map_err(std::io::Error::other)
        };
        let finished = watching(secrets, on_lines, run).await.map_err(at(cwd))?;
        context.learn_secrets(false).await;
        let Captured { head, tail, total_bytes } = finished.stdout;
        let output = match tail {
            None => secrets.mask(head),
            Some(tail) => format!(
                "{}\n[the middle of {total_bytes} bytes is omitted]\n{}",
                secrets.mask_head(&head, KEPT_BYTES),
                secrets.mask_tail(&tail, KEPT_BYTES)
            ),
        };
        let end = match finished.status {
            ExitStatus::Exited(code) => format!("[exit code {code}]"),
            ExitStatus::Signalled(signal) => format!("[killed by signal {signal}]"),
            ExitStatus::Stopped | ExitStatus::TimedOut => "[was stopped]".into(),
        };
        let gap = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
        let for_user = format!("{output}{gap}{end}");
        Ok(CommandOutput { for_agent: bounded(context, for_user.clone()).await, for_user })
    }
}

async fn read(
    context: &Arc<ToolContext>,
    path: &Path,
    lines: Option<RangeInclusive<usize>>,
    consent: Consent,
) -> Result<FileContent, ToolError> {
    // The tool lowers these to its own limits.
    let (offset, limit) =
        lines.map_or((1, 1 << 20), |lines| (*lines.start(), lines.end() - lines.start() + 1));
    let named = path.strip_prefix(&context.workspace).unwrap_or(path).to_string_lossy();
    let named = if named.is_empty() { ".".into() } else { named };
    let arguments = json!({"path": named, "offset": offset, "limit": limit, "maxBytes": 1 << 20});
    let Invocation::Action(action) = Invocation::parse(Tool::FileRead, &arguments)? else {
        return Err("it cannot be read".into());
    };
    let (exposure, targets) = action.exposure(context).unzip();
    let touches = targets.unwrap_or_else(|| action.targets(context));
    let facts =
        CallFacts { touches, exposure, ..CallFacts::new(Tool::FileRead.into(), context.kind) };
    allowed(context.spec.judge(&facts), Path::new(&*named), consent)?;
    let output = action.run(context.clone()).await;
    if output.failed {
        return Err(output.text.into());
    }
    let image = output.image.map(|ToolImage { media_type, base64 }| Image { media_type, base64 });
    Ok(FileContent { text: output.text, image })
}

fn allowed(ruling: Ruling, path: &Path, consent: Consent) -> Result<(), ToolError> {
    let why = match ruling {
        Ruling::Run => return Ok(()),
        Ruling::Ask { might_be_denied: false, .. } if consent == Consent::Given => return Ok(()),
        Ruling::Ask { .. } => "reading it needs an approval; ask the agent to read it".into(),
        Ruling::Deny(why) => why,
    };
    Err(format!("{}: {why}", path.display()).into())
}
