//! Records what an agent is told of its surroundings, before its request is sized up.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use volery_core::{Content, ContextNote, Input};
use volery_project::Error;
use volery_spec::AgentId;

use super::{Executor, ExecutorEvent};
use crate::agent::Briefing;
use crate::committer::Committer;

impl Executor {
    /// Returns whether the conversation is up to date. Whatever else the agent lacks, its estimate
    /// reports.
    pub(super) fn brief(&mut self, id: &AgentId, committer: &mut Committer) -> Result<bool, Error> {
        let project = committer.project();
        let (Ok(session), Some(agent)) = (self.session(id, project), project.agent(id.as_str()))
        else {
            return Ok(true);
        };
        match session.briefing(agent, project.head(), committer.journal())? {
            Briefing::Ready(news) if news.is_empty() => return Ok(true),
            Briefing::Ready(news) => {
                for warning in news.iter().filter_map(|it| it.warning.as_ref()) {
                    if self.given_warnings.insert(warning.clone()) {
                        committer.decide(Input::Notice(warning.clone()))?;
                    }
                }
                let notes = news.into_iter().map(|it| ContextNote {
                    topic: it.topic,
                    text: committer.keep(Content::Text(it.text)),
                });
                let notes = notes.collect();
                committer.decide(Input::Briefed { agent: id.clone(), notes })?;
            }
            Briefing::Survey(survey) => {
                let events = self.events.clone();
                self.tasks.spawn(async move {
                    let _ = AssertUnwindSafe(survey).catch_unwind().await;
                    events.send(ExecutorEvent::Surveyed);
                });
            }
        }
        Ok(false)
    }
}
