//! Routes for chats. A chat's messages are read through the history route, as for any agent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_core::{Project, Role};
use volery_project::wording::skill_request;
use volery_project::{AgentView, Command, UserMessage, View};
use volery_spec::{AgentId, Priority};

use super::Routes;
use super::extract::{ApiResult, IdempotencyKey, JsonBody, Nothing, PathId, ProjectScope};
use super::paging::{Page, Paged};
use super::steering::CommitReply;
use crate::{Code, Problem, uploads};

pub(super) fn routes(routes: Routes) -> Routes {
    routes
        .tag("Chats")
        .get("/chats", list, "List the chats; the cursor is the number after `~`")
        .post("/chats", open, "Open a chat")
        .get("/chats/{chat}", status, "What a chat is doing, and how full its context is")
        .post("/chats/{chat}/messages", say, "Send a message in a chat")
        .post("/chats/{chat}/interrupt", interrupt, "Interrupt a chat's turn")
        .post("/chats/{chat}/compact", compact, "Summarise a chat's conversation now")
        .post("/chats/{chat}/resume", resume, "Continue a turn that was interrupted")
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Chat")]
struct ChatItem {
    #[serde(flatten)]
    agent: AgentView,
    /// Whether the chat was interrupted in a turn, and waits to be resumed.
    shelved: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Opening")]
struct NewChat {
    /// The agent to talk to. By default the coordinator.
    agent: Option<AgentId>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Said")]
struct ChatMessage {
    /// The message. It can be left out if there are attachments or a skill.
    #[serde(default)]
    body: String,
    /// The ids of uploads.
    #[serde(default)]
    attachments: Vec<String>,
    /// One of the agent's skills, to apply to `body`.
    skill: Option<String>,
}

fn chat_named(project: &Project, name: &str) -> Result<AgentId, Problem> {
    match project.agent(name).map(|agent| &agent.role) {
        Some(Role::Chat { .. }) => Ok(name.into()),
        _ => Err(Problem::missing("chat", name)),
    }
}

/// Every chat, with the number in its id, in that order.
fn chats(view: &View, hosted: bool) -> Result<Vec<(u64, ChatItem)>, Problem> {
    let project = view.project()?;
    let chat = |agent: AgentView| {
        let Role::Chat { is_parked, .. } = project.agent(agent.id.as_str())?.role else {
            return None;
        };
        let number = agent.id.as_str().rsplit('~').next()?.parse().ok()?;
        Some((number, ChatItem { agent, shelved: is_parked }))
    };
    let mut chats: Vec<_> = view.status(hosted)?.agents.into_iter().filter_map(chat).collect();
    chats.sort_by_key(|(number, _)| *number);
    Ok(chats)
}

async fn known(scope: &ProjectScope, name: String) -> Result<AgentId, Problem> {
    scope.project.read(move |view| chat_named(&view.project()?, &name)).await
}

async fn list(scope: ProjectScope, Paged(cursor, _): Paged) -> ApiResult<Page<ChatItem>> {
    let hosted = scope.project.hosting_state().is_hosted();
    scope.read(move |view| Ok(cursor.cut(chats(view, hosted)?))).await
}

async fn status(scope: ProjectScope, PathId(name): PathId) -> ApiResult<ChatItem> {
    let hosted = scope.project.hosting_state().is_hosted();
    scope
        .read(move |view| {
            let mut chats = chats(view, hosted)?.into_iter().map(|(_, chat)| chat);
            chats
                .find(|chat| chat.agent.id.as_str() == name)
                .ok_or_else(|| Problem::missing("chat", name))
        })
        .await
}

async fn open(
    scope: ProjectScope,
    key: IdempotencyKey,
    JsonBody(NewChat { agent }): JsonBody<NewChat>,
) -> ApiResult<CommitReply> {
    let coordinator = |view: &View| Ok(view.spec()?.communication.coordinator_agent.clone());
    let agent = match agent {
        Some(agent) => agent,
        None => scope.project.read(coordinator).await?,
    };
    scope.commit(key, Command::OpenChat(agent)).await
}

async fn say(
    scope: ProjectScope,
    PathId(name): PathId,
    key: IdempotencyKey,
    JsonBody(said): JsonBody<ChatMessage>,
) -> ApiResult<CommitReply> {
    let dir = scope.project.dir().clone();
    let message = scope.project.read(move |view| {
        let project = view.project()?;
        let (chat, spec) = (chat_named(&project, &name)?, project.spec());
        let member = spec.member(chat.as_str()).ok_or_else(|| {
            Problem::new(
                Code::InvalidState,
                format!("`{}` is no longer in the configuration", chat.base()),
            )
        })?;
        let mut body = said.body;
        if let Some(wanted) = said.skill {
            let mut skills = spec.skills_for_user(member.entry);
            let (_, skill) = skills
                .find(|(name, _)| **name == wanted)
                .ok_or_else(|| Problem::missing("skill of this agent", &wanted))?;
            body = skill_request(&wanted, skill, Some(body.as_str()).filter(|it| !it.is_empty()));
        }
        let (text, attached) =
            uploads::attach(&dir, (spec, member.entry), body, &said.attachments)?;
        Ok(UserMessage { to: Some(name), priority: Priority::P1, text, attached })
    });
    scope.commit(key, Command::Converse(message.await?)).await
}

async fn interrupt(
    scope: ProjectScope,
    PathId(name): PathId,
    key: IdempotencyKey,
    _: JsonBody<Nothing>,
) -> ApiResult<CommitReply> {
    let outcome = scope.commit(key, Command::Interrupt(known(&scope, name).await?)).await;
    outcome.map_err(|problem| match problem.code {
        Code::InvalidState => Problem { message: "the chat is not in a turn".into(), ..problem },
        _ => problem,
    })
}

async fn compact(
    scope: ProjectScope,
    PathId(name): PathId,
    key: IdempotencyKey,
    _: JsonBody<Nothing>,
) -> ApiResult<CommitReply> {
    scope.commit(key, Command::Compact(known(&scope, name).await?)).await
}

async fn resume(
    scope: ProjectScope,
    PathId(name): PathId,
    key: IdempotencyKey,
    _: JsonBody<Nothing>,
) -> ApiResult<CommitReply> {
    scope.commit(key, Command::ResumeChat(known(&scope, name).await?)).await
}
