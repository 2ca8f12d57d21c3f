//! The slash commands that mean the same in a terminal and in an editor.

use volery_core::{ChatChange, Project};
use volery_project::wording::chat::{chat_so_far, handed_over};
use volery_project::wording::skill_request;
use volery_project::{Command, HistoryItem};
use volery_runtime::for_user;
use volery_service::{SubmitArgs, UndoTarget};
use volery_spec::{AgentId, ModelKind, Skill, Spec, text};

use super::ChatSession;
use crate::exit::Failure;
use crate::{show, undo};

const REST_OF_WORK: &str =
    "Do the work that the chat below has arrived at. If it ends with a plan, carry that out.";
/// How much a task is told of each call and result, and of the chat's start and end.
const STEP_BYTES: usize = 1 << 10;
const START_BYTES: usize = 12 << 10;
const END_BYTES: usize = 48 << 10;

/// Splits a slash command into its name and arguments. A message such as `/etc/hosts is empty` is
/// not one.
pub fn split_command(line: &str) -> Option<(&str, &str)> {
    let line = line.trim().strip_prefix('/')?;
    let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)).then(|| (name, rest.trim()))
}

impl ChatSession {
    pub async fn compact(&mut self) -> Result<(), Failure> {
        let id = self.id.clone().ok_or(Failure::usage("there is nothing to summarise yet"))?;
        self.send(Command::Compact(id)).await.map(drop)
    }

    /// The skills that the user can have the agent follow.
    pub fn skills<'a>(&self, spec: &'a Spec) -> Vec<(&'a String, &'a Skill)> {
        let entry = spec.member(self.agent.as_str()).map(|member| member.entry);
        entry.into_iter().flat_map(|entry| spec.skills_for_user(entry)).collect()
    }

    /// The message that uses a skill, if the agent has one of that name.
    pub fn skill_message(&self, spec: &Spec, name: &str, args: &str) -> Option<String> {
        let (_, skill) = self.skills(spec).into_iter().find(|(own, _)| *own == name)?;
        Some(skill_request(name, skill, Some(args).filter(|args| !args.is_empty())))
    }

    /// The model of its next turn. It is empty if a coding CLI chooses.
    pub fn model(&self, project: &Project) -> String {
        let chosen = self.row(project).and_then(|row| row.chat.model.clone());
        chosen.unwrap_or_else(|| self.own_model(project.spec()))
    }

    fn own_model(&self, spec: &Spec) -> String {
        spec.member(self.agent.as_str()).map(|it| it.entry.model.clone()).unwrap_or_default()
    }

    /// The models to offer, with the one in use first. Any `<vendor>/<model>` can be set too.
    pub fn models(&self, project: &Project) -> Vec<String> {
        let spec = project.spec();
        let presets = spec.backend.runner.models.presets.iter();
        let presets =
            presets.filter(|(_, it)| it.kind != Some(ModelKind::Embedding)).map(|(name, _)| name);
        let in_use = spec.agents.values().filter(|it| it.coder().is_none()).map(|it| &it.model);
        let is_coder =
            spec.member(self.agent.as_str()).is_some_and(|it| it.entry.coder().is_some());
        let others = presets.chain(in_use).filter(|_| !is_coder).cloned();
        let mut models = Vec::new();
        for name in [self.model(project), self.own_model(spec)].into_iter().chain(others) {
            if !name.is_empty() && !models.contains(&name) {
                models.push(name);
            }
        }
        models
    }

    pub async fn set_model(&mut self, name: &str) -> Result<(), Failure> {
        let is_own = name == self.own_model(&*self.view.spec()?);
        self.change(ChatChange::Model((!is_own).then(|| name.into()))).await
    }

    /// What the chat has used with its sub-agents, and what is left of the project's budget.
    pub fn cost(&self) -> Result<String, Failure> {
        let project = self.view.project()?;
        let mut lines = Vec::new();
        match self.row(&project).filter(|row| !row.usage.is_empty()) {
            Some(row) => {
                lines.push(format!("This chat: {}", show::usage(row.total_usage())));
                let by_model = row.usage.iter();
                lines
                    .extend(by_model.map(|(model, it)| format!("  {model}: {}", show::usage(*it))));
            }
            None => lines.push("This chat has used nothing yet.".into()),
        }
        lines.push(format!("The project: {}", show::budget(&self.view.status(true)?.budget)));
        Ok(lines.join("\n"))
    }

    /// Takes back the chat's last turn that changed files. Nobody is asked, since that can be undone too.
    pub async fn undo(&self) -> Result<String, Failure> {
        let id = self.id.clone().ok_or_else(|| Failure::usage("there is nothing to undo"))?;
        let service = for_user(&self.dir);
        let plan = service.plan_undo(&UndoTarget::LastTurn(Some(id))).await.map_err(kept_open)?;
        Ok(undo::account(&service.undo(&plan).await.map_err(kept_open)?))
    }

    /// What the chat has changed in files, and has not been undone.
    pub async fn diff(&self) -> Result<Option<String>, Failure> {
        let Some(id) = &self.id else { return Ok(None) };
        let diff = for_user(&self.dir).changes_of(id).await.map_err(kept_open)?;
        Ok(Some(diff).filter(|diff| !diff.is_empty()))
    }

    /// Gives the work to a task in a worktree, on the same agent and model. Returns what to tell the
    /// user.
    pub async fn hand_over(&mut self, objective: &str) -> Result<String, Failure> {
        let project = self.view.project()?;
        let record = self.id.as_ref().map(|id| self.record(id)).transpose()?.unwrap_or_default();
        let objective = match objective {
            "" if record.is_empty() => return Err(Failure::usage("say what to do: /task TEXT")),
            "" => REST_OF_WORK,
            given => given,
        };
        let args = SubmitArgs {
            objective: objective.into(),
            context: (!record.is_empty()).then(|| chat_so_far(&record)),
            role: project.spec().member(self.agent.as_str()).map(|member| member.key.clone()),
            model: self.row(&project).and_then(|row| row.chat.model.clone()),
            worktree: Some(true),
            ..SubmitArgs::default()
        };
        let task = volery_runtime::for_user(&self.dir).submit(args).await?.task.task_id;
        self.handed_over.push(task.clone());
        if self.id.is_some() {
            self.change(ChatChange::Note(handed_over(&task, objective))).await?;
        }
        let flag = self.context.project_flag(&self.dir);
        Ok(format!(
            "Task {task} works in the background, on a branch from your last commit.\n\
             `volery task diff{flag} {task}` shows its work, and `volery task merge{flag} {task}` lands it."
        ))
    }

    /// The conversation as its agent has it now, with the calls cut short.
    fn record(&self, id: &AgentId) -> Result<String, Failure> {
        let summary = self.view.summary_before(id, u64::MAX >> 1)?.map(|entry| entry.item);
        let (mut parts, cursor) = match summary {
            Some(HistoryItem::Summary { text, next_seq }) => {
                (vec![text], next_seq.saturating_sub(1))
            }
            _ => (Vec::new(), 0),
        };
        let start = |whole: &str| match text::head(whole, STEP_BYTES) {
            start if start.len() < whole.len() => format!("{start}…"),
            whole => whole.to_owned(),
        };
        parts.extend(self.view.history(id, cursor)?.into_iter().filter_map(|entry| {
            Some(match entry.item {
                HistoryItem::User { text } => format!("[received]\n{text}"),
                HistoryItem::Assistant { text } => format!("[said]\n{text}"),
                HistoryItem::ToolCall { name, arguments, .. } => {
                    format!("[called {name} {}]", start(&arguments.to_string()))
                }
                HistoryItem::ToolResult { text, .. } => format!("[result]\n{}", start(&text)),
                _ => return None,
            })
        }));
        let whole = parts.join("\n\n");
        Ok(match whole.len() > START_BYTES + END_BYTES {
            true => format!(
                "{}\n[the middle of the chat is left out]\n{}",
                text::head(&whole, START_BYTES),
                text::tail(&whole, END_BYTES)
            ),
            false => whole,
        })
    }
}

/// Trouble with the checkpoints is no reason to end the chat.
fn kept_open(error: volery_project::Error) -> Failure {
    Failure::usage(error.to_string())
}
