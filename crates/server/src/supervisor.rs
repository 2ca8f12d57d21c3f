//! Keeps one project running. The server becomes its host if no other process is, and otherwise
//! follows that process.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::sync::Notify;
use volery_core::Outlook;
use volery_project::{Command, Error, HostStatus};
use volery_runtime::Client;
use volery_sandbox::controller_url;
use volery_spec::StepFailure;

use crate::controller::Controllers;
use crate::{
    Bridging, Hosting, HostingState, ProjectHandle, ProjectRegistry, SchedulerMode, bridge,
    disk_space,
};

/// How long to ignore file events, since the server's own attempt to read a journal causes some.
const ECHO_TIME: Duration = Duration::from_millis(200);
/// If a host ran this long before the disk filled again, the backoff starts from the beginning.
const RECOVERY_TIME: Duration = Duration::from_secs(600);

struct ProjectSupervisor {
    project: Arc<ProjectHandle>,
    registry: Arc<ProjectRegistry>,
    controllers: Arc<Controllers>,
    /// Notified when the project has a new configuration or a new host.
    reconfigured: Notify,
    /// Notified in the same cases, and after a commit without a host, which may have changed the
    /// configuration.
    may_be_reconfigured: Notify,
}

/// Why the server could not host the project, and the journal's last event at the time, if it was
/// readable.
struct HostFailure {
    reason: String,
    seq: Option<u64>,
    /// If so, free space also leads to another try.
    is_disk_full: bool,
}

/// Returns once the registry has closed or the project is gone, and the server has stopped hosting
/// it.
pub(crate) async fn supervise(
    project: Arc<ProjectHandle>,
    registry: Arc<ProjectRegistry>,
    controllers: Arc<Controllers>,
) {
    let supervisor = ProjectSupervisor {
        project,
        registry,
        controllers,
        reconfigured: Notify::new(),
        may_be_reconfigured: Notify::new(),
    };
    tokio::select! {
        () = supervisor.keep_hosted() => {}
        () = supervisor.keep_controller() => {}
        () = supervisor.keep_bridged() => {}
    }
    supervisor.publish(supervisor.project.hosting_state().seq, Hosting::Nobody { reason: None });
}

impl ProjectSupervisor {
    async fn keep_hosted(&self) {
        let (dir, mut failure) = (self.project.dir(), None::<HostFailure>);
        let (mut is_unreadable, mut full_disks, mut has_space_again) = (false, 0, false);
        loop {
            let (started, may_retry) = (Instant::now(), std::mem::take(&mut has_space_again));
            let reach = async {
                // A try takes the project's lock, which causes a file event. To avoid a loop, only
                // a new commit leads to another try after a failure.
                let would_fail_again = match &failure {
                    Some(failure) => !may_retry && failure.seq == self.last_seq().await.ok(),
                    None => false,
                };
                // A fork that has not been run is not hosted, since that would start its MCP
                // servers and apply edits to the files.
                let is_dormant = self.project.read(|view| Ok(view.head()?.is_dormant));
                let may_host = self.registry.scheduling() == SchedulerMode::On && !would_fail_again;
                match may_host && !(dir.is_fork() && is_dormant.await.unwrap_or(false)) {
                    true => Client::for_server(dir).await,
                    false => Client::attach(dir, true).await,
                }
            };
            let reached = tokio::select! {
                biased;
                () = self.should_stop() => return,
                reached = reach => reached,
            };
            if may_retry && matches!(reached, Ok(Some(_))) {
                self.announce("running again, since the disk has free space");
                failure = None;
            }
            let error = match reached {
                Ok(Some(client)) => match self.follow(client).await {
                    Ok(()) => {
                        failure = None;
                        continue;
                    }
                    Err(error) => Some(error),
                },
                Ok(None) => None,
                Err(error) => Some(error),
            };
            let read = self.last_seq().await;
            let seq = read.as_ref().ok().copied();
            if let Some(error) = error.filter(|_| self.project.is_current()) {
                let reason = match &error {
                    Error::DiskFull(folder) => disk_space::advice(folder),
                    other => other.to_string(),
                };
                if failure.as_ref().is_none_or(|earlier| earlier.reason != reason) {
                    self.announce(&format!("not running: {reason}"));
                }
                let is_disk_full = matches!(error, Error::DiskFull(_));
                let is_in_a_row = is_disk_full && started.elapsed() < RECOVERY_TIME;
                full_disks = if is_in_a_row { full_disks + 1 } else { 1 };
                failure = Some(HostFailure { reason, seq, is_disk_full });
            }
            let reason = failure
                .as_ref()
                .map(|failure| failure.reason.clone())
                .or(read.err().map(Into::into));
            self.publish(seq.unwrap_or_default(), Hosting::Nobody { reason });
            self.may_be_reconfigured.notify_one();
            let was_unreadable = std::mem::replace(&mut is_unreadable, seq.is_none());
            let recheck = async {
                // Reading an old journal takes the lock to migrate it, which may fail each time.
                if seq.is_none() {
                    tokio::time::sleep(ECHO_TIME).await;
                    self.project.recheck_requested().now_or_never();
                    // A journal that is still being created is unreadable too, and its file event
                    // may just have been discarded. So look once more.
                    if !was_unreadable || matches!(Client::attach(dir, false).await, Ok(Some(_))) {
                        return;
                    }
                }
                self.project.recheck_requested().await;
            };
            let is_disk_full = failure.as_ref().is_some_and(|failure| failure.is_disk_full);
            tokio::select! {
                () = recheck => {}
                () = disk_space::wait_for(dir.path(), full_disks), if is_disk_full => has_space_again = true,
                () = self.should_stop() => return,
            }
        }
    }

    /// Follows a host until it ends. Returns an error only if the server's own host failed; if
    /// another process fails, the project is simply free.
    async fn follow(&self, mut client: Client) -> Result<(), Error> {
        let hosting = if client.is_host() { Hosting::Server } else { Hosting::AnotherProcess };
        let (mut deltas, mut pins) = (client.deltas(), None);
        let mut may_start = self.registry.scheduling() == SchedulerMode::On;
        let stop = self.should_stop();
        tokio::pin!(stop);
        loop {
            let host_status = client.host_status();
            self.publish(host_status.seq, hosting.clone());
            if pins.replace(host_status.pins) != Some(host_status.pins) {
                self.reconfigured.notify_one();
                self.may_be_reconfigured.notify_one();
            }
            if may_start && self.runs_only_tasks(host_status).await {
                may_start = false;
                if let Err(Error::Refused(why)) = client.send(Command::Start).await {
                    self.announce(&format!(
                        "its agent team cannot start until its tasks have ended: {why}"
                    ));
                }
                continue;
            }
            loop {
                tokio::select! {
                    changed = client.changed() => match changed {
                        Ok(()) => break,
                        Err(Error::HostLeft) => return Ok(()),
                        Err(error) => return if client.is_host() { Err(error) } else { Ok(()) },
                    },
                    Some(delta) = deltas.next() => self.project.broadcast(delta),
                    () = &mut stop => return client.close().await,
                }
            }
        }
    }

    /// Whether a background host runs only the tasks while the agent team has work, as after an
    /// earlier server exited. It must then be told to start, unless a limit is reached: starting
    /// would lift that, which only the user may do.
    async fn runs_only_tasks(&self, host_status: HostStatus) -> bool {
        let is_so = self.project.read(|view| {
            Ok(view.project()?.head().only_tasks && view.status(true)?.limits_reached.is_empty())
        });
        host_status.is_for_tasks()
            && matches!(host_status.outlook, Outlook::Working | Outlook::Waiting)
            && is_so.await.unwrap_or(false)
    }

    /// Listens where the project's containers call. It never returns.
    async fn keep_controller(&self) {
        let (mut _held, mut announced) = (None, None);
        loop {
            self.reconfigured.notified().await;
            let url = self.project.read(|view| Ok(controller_url(&view.spec()?.backend))).await;
            let Ok(Some(url)) = url else {
                (_held, announced) = (None, None);
                continue;
            };
            let opened = self.controllers.open(&url, &self.registry).await;
            let line = match &opened {
                Ok(controller) => {
                    format!(
                        "containers that call {url} reach this server at {}",
                        controller.address
                    )
                }
                Err(why) => format!("cannot listen for containers that call {url}: {why}"),
            };
            _held = opened.ok();
            if announced.as_ref() != Some(&line) {
                self.announce(announced.insert(line));
            }
        }
    }

    /// Runs the bridges. It never returns, because `supervise` would then end before the host has
    /// closed.
    async fn keep_bridged(&self) {
        if self.registry.bridging == Bridging::On {
            tokio::select! {
                () = self.should_stop() => {}
                () = bridge::keep(&self.project, &self.registry, &self.may_be_reconfigured) => {}
            }
        }
        std::future::pending().await
    }

    async fn should_stop(&self) {
        tokio::select! {
            () = self.registry.closed() => {}
            () = self.project.retired() => {}
        }
    }

    async fn last_seq(&self) -> Result<u64, StepFailure> {
        Ok(self
            .project
            .read(|view| Ok(view.last_seq()?))
            .await
            .map_err(|problem| problem.message)?)
    }

    fn publish(&self, seq: u64, hosting: Hosting) {
        if self.project.publish(HostingState { seq, hosting }) {
            self.registry.mark_changed();
        }
    }

    fn announce(&self, line: &str) {
        self.registry.announce(format!("{}: {line}", self.project.name()));
    }
}
