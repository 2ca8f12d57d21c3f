//! An offline host, for replay. It has a core, a journal in memory and the agents' sessions, so it builds
//! each request with the code that a real host uses, and sends none.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use volery_core::{
    Content, ContentId, Event, EventKind, Input, Intent, Phase, Project, Refusal, Reply,
    RequestEstimate,
};
use volery_project::{Error, ProjectDir};
use volery_spec::{AgentId, NotReady, Tool};
use volery_store::{JournalEntry, Reader, Writer};

use crate::agent::{AgentSessions, Resources, ToolJob, Toolbox};
use crate::coder::Launcher;

/// Stands for the state folder of an export that names none.
const STATE: &str = "/state";

pub struct OfflineHost {
    pub project: Project,
    journal: Writer,
    last_seq: u64,
    dir: ProjectDir,
    root: PathBuf,
    resources: Arc<Resources>,
    sessions: AgentSessions,
    estimates: HashMap<AgentId, RequestEstimate>,
    /// The size here of each agent's last answered request. The recorded size has the tools of
    /// MCP servers in it.
    counted: HashMap<AgentId, u64>,
}

impl OfflineHost {
    /// `state` is the state folder that the record names.
    pub fn new(name: &str, root: &Path, state: Option<&Path>) -> Result<Self, Error> {
        let state = state.unwrap_or(STATE.as_ref()).into();
        let (project, dir) = (Project::default(), ProjectDir::loose(name, state));
        Ok(Self {
            resources: Resources::offline(project.spec(), &dir, root.into()).into(),
            project,
            journal: Writer::open(Path::new(":memory:"))?,
            last_seq: 0,
            dir,
            root: root.into(),
            sessions: AgentSessions::default(),
            estimates: HashMap::new(),
            counted: HashMap::new(),
        })
    }

    pub fn journal(&self) -> &Reader {
        &self.journal
    }

    pub(crate) fn toolbox(&mut self, id: &AgentId) -> Option<Arc<Toolbox>> {
        let session = self.sessions.of(id, &self.resources, &self.project);
        session.ok().map(|session| session.toolbox.clone())
    }

    /// Sizes up the agent's next request. On an error, why it could not be made.
    pub fn estimate(&mut self, id: &AgentId) -> Result<Result<RequestEstimate, NotReady>, Error> {
        let Some(mut agent) = self.project.agent(id.as_str()).cloned() else {
            return Ok(Err(format!("`{id}` is not in the configuration").into()));
        };
        if let Some((context, bytes)) = agent.context.as_mut().zip(self.counted.get(id)) {
            context.bytes = *bytes;
        }
        let session = self.sessions.of(id, &self.resources, &self.project);
        let estimate = match (session, agent.activation()) {
            (Ok(session), Some(activation)) => {
                session.estimate(&agent, activation, self.project.head(), &self.journal)?
            }
            (Ok(_), None) => Err(format!("`{id}` is not at work").into()),
            (Err(missing), _) => Err(missing),
        };
        self.estimates.extend(estimate.iter().map(|estimate| (id.clone(), *estimate)));
        Ok(estimate)
    }

    /// Decides on the entry's input, and gives the events that it leads to here.
    pub fn play(&mut self, mut entry: JournalEntry) -> Result<Result<Vec<Event>, Refusal>, Error> {
        self.load_skills(&mut entry)?;
        entry.events = match self.project.apply(entry.at, &entry.input) {
            Ok(decision) => decision.events,
            Err(refusal) => return Ok(Err(refusal)),
        };
        self.project.mark_saved();
        self.journal.append(&entry)?;
        for Event { agent, kind } in &entry.events {
            self.last_seq += 1;
            match (agent, kind) {
                (None, EventKind::Configured) => {
                    self.resources =
                        Resources::offline(self.project.spec(), &self.dir, self.root.clone())
                            .into();
                }
                (None, EventKind::HostStarted) => self.sessions = AgentSessions::default(),
                (None, _) => {}
                (Some(agent), kind) => {
                    if let (EventKind::ModelReplied { .. }, Some(estimate)) =
                        (kind, self.estimates.get(agent))
                    {
                        self.counted.insert(agent.clone(), estimate.bytes);
                    }
                    self.sessions.absorb(agent, (self.last_seq, kind), &self.journal)?;
                }
            }
        }
        Ok(Ok(entry.events))
    }

    /// A skill's text is recorded as a result or an objective, but comes from the configuration.
    fn load_skills(
        &mut self,
        JournalEntry { input, contents, .. }: &mut JournalEntry,
    ) -> Result<(), Error> {
        let is_skill = |intent: &Intent| intent.tool() == Some(Tool::Skill.into());
        match input {
            Input::ToolFinished { agent, call, output, failed: false, .. }
                if self.project.call(agent, *call).is_some_and(|call| is_skill(&call.intent)) =>
            {
                let (tool, call) = (Tool::Skill.into(), self.journal.call(*call)?);
                if let Some(Ok(ToolJob::Skill(text))) =
                    self.toolbox(agent).map(|it| it.job(&tool, &call))
                {
                    replace_text(contents, *output, text);
                }
            }
            Input::ModelReplied { agent, reply, .. }
                if reply.calls.iter().any(|it| is_skill(&it.0)) =>
            {
                let said = contents.iter().find(|(id, _)| *id == reply.id).cloned();
                let (Some((_, Content::Reply(said))), Some(toolbox)) = (said, self.toolbox(agent))
                else {
                    return Ok(());
                };
                let calls = reply.calls.iter_mut().zip(said.calls);
                for ((intent, _), call) in calls.filter(|((intent, _), _)| is_skill(intent)) {
                    let objective = match intent {
                        Intent::Delegate(delegation) => delegation.objective,
                        _ => reply.id,
                    };
                    let alone = Reply { calls: vec![call], ..Reply::default() };
                    let mut keep = |text| {
                        replace_text(contents, objective, text);
                        objective
                    };
                    if let Some(fresh) = toolbox.intents(&alone, &mut keep).pop() {
                        *intent = fresh;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// What the agent's model or coding CLI is sent, now that the core has asked for that.
    pub fn request(&mut self, id: &AgentId) -> Result<Value, Error> {
        let agent = self.project.agent(id.as_str());
        let Some((agent, activation)) = agent.and_then(|it| Some((it, it.activation()?))) else {
            return Ok(Value::Null);
        };
        if let Some(coding) = &activation.coding {
            let (resources, project) = (&self.resources, &self.project);
            let launcher = Launcher { resources, project, id, agent, activation, coding };
            return Ok(json!({
                "engine": coding.label(),
                "args": resources.spec.adapter(&coding.kind).args,
                "launch": launcher.briefing().map_or_else(|why| json!(why.to_string()), |it| json!(it)),
                "prompt": launcher.first_prompt(&self.journal)?,
            }));
        }
        let (Phase::Thinking(flight), Some(estimate)) = (&activation.phase, self.estimates.get(id))
        else {
            return Ok(Value::Null);
        };
        let lowered = Some(flight.cap).filter(|cap| *cap < flight.estimate.cap);
        let (model, cap) = (activation.model(), estimate.cap.min(lowered.unwrap_or(u32::MAX)));
        let session = self.sessions.of(id, &self.resources, &self.project);
        Ok(match session.and_then(|session| session.prepare(agent, model, cap)) {
            Ok((call, _)) => {
                let mut body: Value = serde_json::from_slice(call.body()).unwrap_or_default();
                // Google's protocol has the model in the URL, so add it for the comparison.
                let preset = self.resources.spec.backend.runner.models.preset(model);
                if let Some(body) = body.as_object_mut() {
                    body.entry("model")
                        .or_insert_with(|| json!(preset.as_ref().map(|it| it.api_id())));
                }
                body
            }
            Err(why) => json!({"error": why.to_string()}),
        })
    }
}

pub fn replace_text(contents: &mut [(ContentId, Content)], id: ContentId, text: String) {
    if let Some((_, Content::Text(old))) = contents.iter_mut().find(|(own, _)| *own == id) {
        *old = text;
    }
}
