//! Chats. What was said in one is its history, as for any agent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volery_core::{Project, Role};
use volery_project::wording::skill_request;
use volery_project::{AgentView, Command, UserMessage, View};
use volery_spec::{AgentId, Priority, Tool};

use super::Routes;
use super::extract::{Answer, Body, Id, In, Key, Nothing};
use super::paging::{Page, Paged};
use super::steering::Committed;
use crate::{Code, Problem, uploads};

pub(super) fn routes(routes: Routes) -> Routes {
    routes
        .tag("Chats")
        .get("/chats", list, "List the chats; the cursor is the number after `~`")
        .post("/chats", open, "Open a chat")
        .get("/chats/{chat}", status, "What a chat is doing, and how full its context is")
        .post("/chats/{chat}/messages", say, "Say something in a chat")
        .post("/chats/{chat}/interrupt", interrupt, "End its turn")
        .post("/chats/{chat}/compact", compact, "Summarise its conversation now")
        .post("/chats/{chat}/resume", resume, "Go on with a turn that broke off")
}

#[derive(Serialize, JsonSchema)]
struct Chat {
    #[serde(flatten)]
    agent: AgentView,
    /// It broke off in mid-turn, and waits to be resumed.
    shelved: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Opening {
    /// By default the coordinator.
    agent: Option<AgentId>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Said {
    /// May be left out if there are attachments or a skill.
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

/// Each with its number.
fn chats(view: &View, hosted: bool) -> Result<Vec<(u64, Chat)>, Problem> {
    let project = view.project()?;
    let chat = |agent: AgentView| {
        let Role::Chat { is_shelved, .. } = project.agent(agent.id.as_str())?.role else {
            return None;
        };
        let number = agent.id.as_str().rsplit('~').next()?.parse().ok()?;
        Some((number, Chat { agent, shelved: is_shelved }))
    };
    let mut chats: Vec<_> = view.status(hosted)?.agents.into_iter().filter_map(chat).collect();
    chats.sort_by_key(|(number, _)| *number);
    Ok(chats)
}

async fn known(at: &In, name: String) -> Result<AgentId, Problem> {
    at.project.read(move |view| chat_named(&view.project()?, &name)).await
}

async fn list(at: In, Paged(cursor, _): Paged) -> Answer<Page<Chat>> {
    let hosted = at.project.presence().is_hosted();
    at.read(move |view| Ok(cursor.cut(chats(view, hosted)?))).await
}

async fn status(at: In, Id(name): Id) -> Answer<Chat> {
    let hosted = at.project.presence().is_hosted();
    at.read(move |view| {
        let mut chats = chats(view, hosted)?.into_iter().map(|(_, chat)| chat);
        chats
            .find(|chat| chat.agent.id.as_str() == name)
            .ok_or_else(|| Problem::missing("chat", name))
    })
    .await
}

async fn open(at: In, key: Key, Body(Opening { agent }): Body<Opening>) -> Answer<Committed> {
    let coordinator = |view: &View| Ok(view.spec()?.communication.coordinator_agent.clone());
    let agent = match agent {
        Some(agent) => agent,
        None => at.project.read(coordinator).await?,
    };
    at.commit(key, Command::OpenChat(agent)).await
}

async fn say(at: In, Id(name): Id, key: Key, Body(said): Body<Said>) -> Answer<Committed> {
    let dir = at.project.dir().clone();
    let message = at.project.read(move |view| {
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
            let mut skills =
                spec.skills_of(member.entry).filter(|_| spec.grants(member.entry, Tool::Skill));
            let (_, skill) = skills
                .find(|(name, _)| **name == wanted)
                .ok_or_else(|| Problem::missing("skill of this agent", &wanted))?;
            body = skill_request(&wanted, skill, Some(body.as_str()).filter(|it| !it.is_empty()));
        }
        let text = uploads::attach(&dir, (spec, member.entry), body, &said.attachments)?;
        Ok(UserMessage { to: Some(name), priority: Priority::P1, text })
    });
    at.commit(key, Command::Converse(message.await?)).await
}

async fn interrupt(at: In, Id(name): Id, key: Key, _: Body<Nothing>) -> Answer<Committed> {
    let outcome = at.commit(key, Command::Interrupt(known(&at, name).await?)).await;
    outcome.map_err(|problem| match problem.code {
        Code::InvalidState => Problem { message: "the chat is not in a turn".into(), ..problem },
        _ => problem,
    })
}

async fn compact(at: In, Id(name): Id, key: Key, _: Body<Nothing>) -> Answer<Committed> {
    at.commit(key, Command::Compact(known(&at, name).await?)).await
}

async fn resume(at: In, Id(name): Id, key: Key, _: Body<Nothing>) -> Answer<Committed> {
    at.commit(key, Command::ResumeChat(known(&at, name).await?)).await
}
