//! Routes that start, stop and send messages to the agent team.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_admin::launch::{self, Archive};
use volery_core::{MessageId, Outlook};
use volery_project::{Command, ProjectDir, Receipt, UserMessage, View};
use volery_service::Service;
use volery_spec::{AgentId, Priority, USER};

use super::Routes;
use super::extract::{ApiResult, IdempotencyKey, JsonBody, Nothing, ProjectScope, ShownCode};
use crate::{Code, Hosting, Problem, ProjectHandle, ProjectRegistry, setup};

const DISCOVERY_TIME: Duration = Duration::from_secs(30);

pub(super) fn routes(routes: Routes) -> Routes {
    routes
        .tag("Steering")
        .post("/run", run, "Reload the configuration, and start or resume the work")
        .post("/start", start, "Let a new or stopped project's agents work")
        .post("/pause", pause, "Pause the agent team until the next run")
        .post("/stop", stop, "Cancel the unfinished tasks, and interrupt all other work")
        .post("/approve", approve, "Accept the submitted report")
        .post("/request-changes", request_changes, "Send the submitted report back")
        .post("/messages", send, "Send a message to an agent or a channel")
}

/// Confirms that a command is recorded in the journal.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Committed")]
pub(super) struct CommitReply {
    message_id: Option<MessageId>,
    /// The chat that the command opened.
    #[serde(skip_serializing_if = "Option::is_none")]
    chat: Option<AgentId>,
    /// The last event's sequence number.
    seq: u64,
    outlook: Outlook,
    /// Whether a process is running the agents. If not, the project's `hosting` says why.
    hosted: bool,
    /// Whether an earlier request with the same Idempotency-Key had already done this.
    repeated: bool,
}

impl From<Receipt> for CommitReply {
    fn from(Receipt { created, host_status }: Receipt) -> Self {
        Self {
            message_id: created.message,
            chat: created.chat,
            seq: host_status.seq,
            outlook: host_status.outlook,
            hosted: host_status.hosted,
            repeated: created.is_repeat,
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Started")]
struct RunReply {
    #[serde(flatten)]
    committed: CommitReply,
    /// Set if this request archived an earlier run.
    archive: Option<Archive>,
}

impl ProjectScope {
    /// Returns once the user's command is on disk, whichever process runs the project.
    pub async fn send(
        &self,
        IdempotencyKey(key): IdempotencyKey,
        command: Command,
    ) -> Result<Receipt, Problem> {
        let commit =
            async move |service: Service| Ok(service.with_key(key).commit(command).await?.receipt);
        Ok(self.delegate(commit).await?.0)
    }

    /// As [`Self::commit`], for an answer to an approval or a report.
    pub async fn answer(
        &self,
        IdempotencyKey(key): IdempotencyKey,
        ShownCode { shown }: ShownCode,
        command: Command,
    ) -> ApiResult<CommitReply> {
        let answer = async move |service: Service| {
            Ok(service.with_key(key).answer(shown.as_ref(), command).await?.receipt.into())
        };
        self.delegate(answer).await
    }

    pub async fn commit(&self, key: IdempotencyKey, command: Command) -> ApiResult<CommitReply> {
        Ok(Json(self.send(key, command).await?.into()))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Run")]
struct RunBody {
    /// A message to send. Without one, a new project's coordinator gets the configured `task`.
    body: Option<String>,
    /// An agent or a `#channel`. By default the coordinator.
    recipient: Option<String>,
    /// Archive the project's state first. This is refused while the project is working.
    #[serde(default)]
    new: bool,
    /// Refuse whatever would wait for approval. The project's status lists it.
    #[serde(default)]
    unattended: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Changes")]
struct ChangesBody {
    body: String,
    /// An agent or a `#channel`. By default the coordinator.
    recipient: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Message")]
pub(super) struct MessageBody {
    body: String,
    /// An agent. With neither this nor `channel`, the coordinator.
    recipient: Option<String>,
    channel: Option<String>,
    /// By default P2.
    priority: Option<Priority>,
    /// Can only be `user`.
    sender: Option<String>,
}

impl MessageBody {
    pub fn into_command(self) -> Result<Command, Problem> {
        if self.sender.is_some_and(|sender| sender != USER) {
            let problem =
                Problem::new(Code::PermissionDenied, "only the user can be a message's sender");
            return Err(problem.remedy("Leave `sender` out."));
        }
        let to = match (self.recipient, self.channel) {
            (Some(_), Some(_)) => {
                return Err(Problem::invalid("give `recipient` or `channel`, not both"));
            }
            (_, Some(channel)) if !channel.starts_with('#') => Some(format!("#{channel}")),
            (recipient, channel) => recipient.or(channel),
        };
        Ok(Command::Send(UserMessage::new(to, self.priority.unwrap_or(Priority::P2), self.body)))
    }
}

/// Waits until the server has found a project that was just registered, and has replaced `old` with
/// it.
pub(super) async fn wait_until_served(
    registry: &ProjectRegistry,
    name: &str,
    old: Option<&Arc<ProjectHandle>>,
) -> Result<Arc<ProjectHandle>, Problem> {
    let mut changes = registry.changes();
    loop {
        if let Ok(project) = registry.project(name)
            && project.hosting_state().hosting != Hosting::Unknown
            && old.is_none_or(|old| !Arc::ptr_eq(old, &project))
        {
            return Ok(project);
        }
        if tokio::time::timeout(DISCOVERY_TIME, changes.changed()).await.is_err() {
            return Err(Problem::new(
                Code::Unavailable,
                "the project is registered, but not yet served",
            ));
        }
    }
}

async fn run(
    mut scope: ProjectScope,
    key: IdempotencyKey,
    JsonBody(run): JsonBody<RunBody>,
) -> ApiResult<RunReply> {
    let RunBody { body, recipient, new, unattended } = run;
    if body.is_none() && recipient.is_some() {
        return Err(Problem::invalid("a `recipient` needs a `body`"));
    }
    let message = body.map(|text| UserMessage::new(recipient, Priority::P2, text));
    let (first, given_key) = (message.clone(), key.0.clone());
    let prepared = scope.detached(async move |dir| {
        // A repeated request must not archive the run that it started the first time.
        if given_key.map(|key| View::open(&dir)?.knows_key(&key)).transpose()? == Some(true) {
            return Ok(None);
        }
        prepare(&dir, first.as_ref(), new).await
    });
    let Json(archive) = prepared.await?;
    if archive.is_some() {
        scope.project =
            wait_until_served(&scope.registry, scope.project.name(), Some(&scope.project)).await?;
    }
    let command = match unattended {
        true => Command::RunUnattended(message, volery_core::UnattendedRun { yes: false }),
        false => Command::Run(message),
    };
    let Json(committed) = scope.commit(key, command).await?;
    Ok(Json(RunReply { committed, archive }))
}

async fn prepare(
    dir: &ProjectDir,
    message: Option<&UserMessage>,
    is_new: bool,
) -> Result<Option<Archive>, Problem> {
    let files = setup::load(&setup::source(dir)?)?;
    let (spec, origin) = (&files.loaded.spec, &files.origin);
    let archive = if is_new {
        launch::archive_and_register(dir.home(), &Arc::new(spec.clone()), origin, message).await?.1
    } else {
        let project = View::open(dir)?.project()?;
        launch::check_same_task((&project, &dir.origin()?), (spec, origin), message.is_some())?;
        None
    };
    match setup::apply(dir.home(), files).await?.approval {
        None => Ok(archive),
        Some(approval) => Err(Problem::new(
            Code::NeedsApproval,
            format!(
                "the configuration changed during a tool call, and waits for approval {approval}"
            ),
        )),
    }
}

async fn start(
    scope: ProjectScope,
    key: IdempotencyKey,
    _: JsonBody<Nothing>,
) -> ApiResult<CommitReply> {
    scope.commit(key, Command::Start).await
}

async fn pause(
    scope: ProjectScope,
    key: IdempotencyKey,
    _: JsonBody<Nothing>,
) -> ApiResult<CommitReply> {
    scope.commit(key, Command::Pause).await
}

async fn stop(
    scope: ProjectScope,
    key: IdempotencyKey,
    _: JsonBody<Nothing>,
) -> ApiResult<CommitReply> {
    scope.commit(key, Command::Stop).await
}

async fn approve(
    scope: ProjectScope,
    shown: ShownCode,
    key: IdempotencyKey,
    _: JsonBody<Nothing>,
) -> ApiResult<CommitReply> {
    scope.answer(key, shown, Command::Approve).await
}

async fn request_changes(
    scope: ProjectScope,
    shown: ShownCode,
    key: IdempotencyKey,
    JsonBody(changes): JsonBody<ChangesBody>,
) -> ApiResult<CommitReply> {
    let message = UserMessage::new(changes.recipient, Priority::P2, changes.body);
    scope.answer(key, shown, Command::RequestChanges(message)).await
}

async fn send(
    scope: ProjectScope,
    key: IdempotencyKey,
    JsonBody(message): JsonBody<MessageBody>,
) -> ApiResult<CommitReply> {
    scope.commit(key, message.into_command()?).await
}
