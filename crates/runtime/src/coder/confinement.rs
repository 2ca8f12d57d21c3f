//! Puts a coding CLI in its agent's sandbox, with a private home and a proxy of its own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::task::JoinSet;
use volery_coders::{CliHome, CliSandbox, Launch};
use volery_proxy::{AgentProxy, NetworkRules, QUIET_PROXY_URL, Unlisted};
use volery_sandbox::{Guard, Guarded, Owner, Program, SandboxCommand, TerminalJob, Visible};
use volery_spec::{AdapterProtocol, AgentId, Network, NotReady, SiteAccess};
use volery_tools::ToolContext;
use volery_worktrees::GitAccess;

use super::launch::LaunchPlan;
use super::{TurnEvent, container, gateway, tool_server};
use crate::agent::Resources;

const BRIEFING: &str = "You run in a sandbox, and reach the network only through the proxy that \
    `https_proxy` names. If it refuses a host, say so rather than look for a way round.";

/// How long a pane's CLI is still served after its task has ended. It needs the answer to its report.
const LAST_WORDS: Duration = Duration::from_secs(5);
/// After a check of the protected paths, the guard rests this many times as long.
const GUARD_REST: u32 = 20;

/// What a confined CLI needs of this process. Dropping it leaves the CLI with no way out.
pub(super) struct Confined {
    pub proxy: Arc<AgentProxy>,
    /// What the user should know of its home.
    pub notices: Vec<String>,
    resources: Arc<Resources>,
    /// The agent's folder in the state folder.
    folder: PathBuf,
    /// The environment that it would have had outside.
    user_env: BTreeMap<String, String>,
    tool_returned: Arc<Notify>,
    _checks: JoinSet<()>,
}

/// `is_new` is false for a pane that runs already, which needs only its proxy again.
pub(super) async fn confine(
    resources: Arc<Resources>,
    agent: AgentId,
    LaunchPlan { mut launch, folders, context, written_env, is_read_only }: LaunchPlan,
    is_new: bool,
    emit: impl Fn(TurnEvent) + Clone + Send + Sync + 'static,
) -> Result<(Launch, Confined), NotReady> {
    launch.rules = resources.spec.permissions.clone();
    let context = Arc::new(ToolContext { proxy: None, ..ToolContext::clone(&context) });
    let mut command = context.command().await.map_err(NotReady::new)?;
    if is_read_only {
        command.view.visible.iter_mut().for_each(|it| it.writable &= it.path == context.home);
        // So that the CLI's own settings allow nothing that the gate has not seen.
        launch.rules.ask.get_or_insert_default().push("*".into());
    }
    let prepare = move || {
        let mut home = CliHome::gather(&launch, &written_env, &resources.project)?;
        let mut rules = NetworkRules::clone(&context.network_rules);
        if is_read_only {
            only_download(&mut rules);
        }
        rules.intercepted.extend(tool_server::intercept(&launch));
        rules.intercepted.extend(gateway::intercept(&resources, &mut launch, &mut home, emit)?);
        let proxy = resources.proxies.for_agent(&agent, rules);
        let proxy = Arc::new(proxy.in_folder(launch.scratch.join("proxy")));
        let link = proxy.link().map_err(|error| format!("the proxy did not start: {error}"))?;
        if is_new {
            home.write(&context.home)?;
        }

        let (mut installation, backend) = (launch.installation(), context.backend());
        let checkout = resources.project.canonicalize().unwrap_or(resources.project.clone());
        if !backend.uses_local_programs() {
            installation.paths.retain(|path| !is_led_out_of(&checkout, path));
            let adapter = resources.spec.adapter(&launch.kind);
            let cli = (&mut installation, &mut launch);
            container::mount_programs(backend, &adapter, cli, &mut command);
        }
        let own = [launch.scratch.clone(), launch.server.command.clone()];
        let users = home.shared.iter().chain(&installation.paths);
        show(&mut command, users.filter(|path| !is_led_out_of(&checkout, path)).chain(&own));
        command.view.hidden.extend(home.private);
        // A CLI names its files by the folder that it starts in.
        command.cwd = launch.cwd.clone();
        (command.network, command.proxy) = (Network::Off, Some(link));

        let user_env = std::mem::replace(&mut launch.env, home.env);
        tool_server::point_at(&mut launch);
        launch.env.insert("HOME".into(), context.home.to_string_lossy().into());
        // A plain command may be no model, and its input must stay the prompt.
        if launch.adapter.protocol != Some(AdapterProtocol::Command) {
            let own = launch.instructions.trim_end();
            launch.instructions = format!("{own}\n\n{BRIEFING}").trim_start().into();
        }
        let (tool_returned, mut checks) = (Arc::new(Notify::new()), JoinSet::new());
        if let Some(guarded) = command.guarded.clone() {
            checks.spawn(keep_checking(guarded, context.git.clone(), tool_returned.clone()));
        }
        let (sandbox, quiet_proxy) = (context.sandbox.clone(), QUIET_PROXY_URL.into());
        launch.sandbox = Some(CliSandbox { sandbox, command, installation, quiet_proxy });
        let (notices, folder) = (home.notices, folders.folder);
        let confined = Confined {
            proxy,
            notices,
            resources,
            folder,
            user_env,
            tool_returned,
            _checks: checks,
        };
        Ok((launch, confined))
    };
    tokio::task::spawn_blocking(prepare).await.map_err(NotReady::new)?
}

/// Keeps the CLI from changing anything on another machine.
fn only_download(rules: &mut NetworkRules) {
    rules.listed.iter_mut().for_each(|site| site.access = SiteAccess::Download);
    rules.unlisted = match rules.unlisted {
        Unlisted::Open | Unlisted::Download => Unlisted::Download,
        Unlisted::Gated | Unlisted::Refused => Unlisted::Refused,
    };
}

/// Lets the command read those of the paths that exist. One in a folder that it has already keeps
/// that folder's rights.
fn show<'a>(command: &mut SandboxCommand, paths: impl Iterator<Item = &'a PathBuf>) {
    let given = command.view.visible.iter().map(|it| &it.path);
    let given: Vec<_> =
        given.flat_map(|it| it.canonicalize().into_iter().chain([it.clone()])).collect();
    let hidden: Vec<_> = command.view.hidden.iter().flat_map(|it| it.canonicalize()).collect();
    let is_given = |path: &PathBuf| {
        let is_open = |top: &PathBuf| {
            !hidden.iter().any(|closed| closed.starts_with(top) && path.starts_with(closed))
        };
        given.iter().any(|top| path.starts_with(top) && is_open(top))
    };
    for path in paths {
        // An agent could have made a link in a folder of its own.
        if !is_given(path) && path.canonicalize().is_ok_and(|real| !is_given(&real)) {
            command.view.visible.push(Visible { path: path.clone(), alias: None, writable: false });
        }
    }
}

/// Whether the path leaves the checkout by a link in it, which an agent could have made.
fn is_led_out_of(checkout: &Path, path: &Path) -> bool {
    let passes_link = |step: &Path| {
        let Ok(target) = step.read_link() else { return false };
        let Some(Ok(folder)) = step.parent().map(Path::canonicalize) else { return false };
        folder.starts_with(checkout) || is_led_out_of(checkout, &folder.join(target))
    };
    let leaves = |step: &Path| step.canonicalize().is_ok_and(|real| !real.starts_with(checkout));
    leaves(path) && path.ancestors().any(passes_link)
}

/// To the guard, a turn is one long command. This has it look after each tool call as well, and
/// gives the CLI's Git the branches that are new.
async fn keep_checking(guarded: Guarded, git: Arc<GitAccess>, tool_returned: Arc<Notify>) {
    loop {
        tool_returned.notified().await;
        git.refresh().await;
        let (guarded, started) = (guarded.clone(), Instant::now());
        let _ = tokio::task::spawn_blocking(move || guarded.check()).await;
        tokio::time::sleep(started.elapsed() * GUARD_REST).await;
    }
}

impl Confined {
    /// Has the guard undo any forbidden change, without holding up the CLI.
    pub fn check_soon(&self) {
        self.tool_returned.notify_one();
    }

    /// What a pane must run so that `program` is confined, also once this process has ended.
    pub fn for_pane(&self, program: &Program, launch: &Launch) -> Result<Program, NotReady> {
        let confined = launch.sandbox.as_ref().ok_or("it has no sandbox")?;
        let mut command = confined.command_for(program, launch)?;
        // The next project process would take records in the project's folder for abandoned ones.
        command.guarded.iter_mut().for_each(|it| it.guard = Guard::new(self.folder.clone()));
        let Owner { project, proxy, .. } = self.resources.owner.clone()?;
        let settings = self.resources.spec.backend.clone();
        let isolation = confined.sandbox.isolation();
        let job = TerminalJob { settings, project, proxy, isolation, command };
        let file = launch.scratch.with_added_extension("json");
        job.program(&file, self.user_env.clone())
            .map_err(|error| NotReady::new(error).about(file.display()))
    }

    pub fn let_finish(self) {
        let proxy = self.proxy;
        tokio::spawn(async move {
            tokio::time::sleep(LAST_WORDS).await;
            drop(proxy);
        });
    }
}
