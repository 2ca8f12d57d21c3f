//! The built-in loop's model requests and tool calls.

use volery_core::{Activation, Agent, Body, CallFacts, CallId, ModelJob, Reply, RequestId};
use volery_models::{Completion, ModelError, NextStep};
use volery_project::{DeltaKind, Error, LiveDelta};
use volery_spec::AgentId;

use super::{Executor, Finished};
use crate::agent::{OnOutput, RequestPurpose};
use crate::committer::Committer;
use crate::toolpacks::ToolCaller;

impl Executor {
    pub(super) fn call_model(
        &mut self,
        agent: &AgentId,
        request: RequestId,
        committer: &Committer,
    ) {
        let project = committer.project();
        let Some((state, flight)) =
            project.agent(agent.as_str()).zip(project.flight(agent, request))
        else {
            return;
        };
        let (deltas, speaker) = (self.host.deltas.clone(), agent.clone());
        let secrets = self
            .sessions
            .get(agent)
            .map_or(&self.resources, |session| &session.toolbox.resources)
            .secrets
            .clone();
        let model = state.activation().map_or("", Activation::model);
        let prepared = self
            .session(agent, project)
            .and_then(|session| session.prepare(state, model, flight.cap));
        if let Ok((call, _)) = &prepared {
            committer.meters.watch(agent, request, call.meter());
        }
        let mut offset = 0;
        let on_delta = move |delta: volery_models::Delta<'_>| {
            let (kind, text) = match delta {
                volery_models::Delta::Text(text) => (DeltaKind::Text, text),
                volery_models::Delta::Reasoning(text) => (DeltaKind::Reasoning, text),
                volery_models::Delta::Arguments(text) => (DeltaKind::Arguments, text),
            };
            if deltas.receiver_count() > 0
                && !text.is_empty()
                && flight.estimate.job != ModelJob::Summary
            {
                let _ = deltas.send(LiveDelta {
                    agent: speaker.clone(),
                    request,
                    kind,
                    offset,
                    text: text.into(),
                    call: None,
                });
            }
            offset += if kind == DeltaKind::Text { text.len() } else { 0 };
        };
        let start_permits = self.is_busy_elsewhere().then(|| self.start_permits.clone());
        let work = async move {
            let (call, purpose) = prepared?;
            if let Some(start_permits) = start_permits {
                let _place = start_permits.acquire().await;
                tokio::task::yield_now().await;
            }
            let meter = call.meter();
            match (call.send(on_delta).await, purpose) {
                // A model that declines to summarise would decline again, so an excerpt stands in.
                (
                    Err(ModelError { next: NextStep::Stop, billed: true, .. }),
                    purpose @ RequestPurpose::Summary(_),
                ) => {
                    let usage = meter.reported().unwrap_or(flight.estimate(flight.cap.into()));
                    Ok((Completion { reply: Reply::default(), usage }, purpose))
                }
                (answer, purpose) => Ok((answer?, purpose)),
            }
        };
        self.spawn(agent, work, move |agent, outcome| {
            match outcome.unwrap_or_else(|| {
                Err(ModelError::fatal("Volery itself failed while reading the reply"))
            }) {
                Ok((answer, purpose)) => Finished::Answered { agent, request, answer, purpose },
                Err(failure) => {
                    // Providers quote the key that they reject.
                    let failure = ModelError { message: secrets.mask(failure.message), ..failure };
                    Finished::NoAnswer { agent, request, failure }
                }
            }
        });
    }

    pub(super) fn run_tool(
        &mut self,
        agent: &AgentId,
        call: CallId,
        facts: &CallFacts,
        committer: &Committer,
    ) -> Result<(), Error> {
        let (project, arguments) = (committer.project(), committer.journal().call(call)?);
        let toolbox = self.session(agent, project).map(|session| session.toolbox.clone());
        let sandbox = toolbox.as_ref().ok().map(|toolbox| toolbox.context.sandbox.clone());
        let job = toolbox.map(|toolbox| (toolbox.cleared_job(&arguments, facts), toolbox));
        let row = project.call(agent, call);
        let may_touch_config = row.is_some_and(|row| row.may_touch_config(agent, project.spec()));
        let approved_diff = row.and_then(|row| row.shown).map(Body::Stored);
        let approved_diff =
            approved_diff.map(|diff| committer.journal().body(&diff)).transpose()?;
        let stamp = may_touch_config.then(|| self.reloader.stamp.renewed());
        let host = self.host.clone();
        let activation = project.agent(agent.as_str()).and_then(Agent::activation);
        let caller = ToolCaller {
            agent: agent.clone(),
            activation: activation.map(|it| it.id).unwrap_or_default(),
            call,
        };
        // Only a chat has someone who watches each step.
        let chat = project.chat_above(agent).and(project.agent(agent.as_str()));
        let on_output = chat.and_then(|row| self.output_deltas(agent, row.last_request, call));
        let diff = match &job {
            Ok((Ok(job), toolbox)) if chat.is_some() => {
                approved_diff.clone().or_else(|| job.preview(toolbox))
            }
            _ => None,
        };
        let changing = job.as_ref().ok().filter(|_| facts.tool.may_change_files());
        let changing =
            changing.map(|(_, it)| self.checkpoints.before(project, agent, it.context.clone()));
        let work = async move {
            match job {
                Ok((Ok(job), toolbox)) => {
                    let run = job.run(toolbox, caller, host, approved_diff, on_output);
                    let Some(mut changing) = changing else { return run.await };
                    changing.begin().await;
                    let output = run.await;
                    changing.finish().await;
                    output
                }
                Ok((Err(why), _)) => Err(why).into(),
                // The call needs an outcome. The agent's next request fails for the same reason, which
                // tells the user.
                Err(missing) => Err(missing.into()).into(),
            }
        };
        self.spawn(agent, work, move |agent, output| {
            if let Some(error) = sandbox.and_then(|sandbox| sandbox.take_fault()) {
                return Finished::ToolUnavailable { agent, call, error };
            }
            let broke =
                || Err("The tool broke down, and may have done part of its work.".into()).into();
            let touched_config = stamp.is_some_and(|stamp| stamp.has_changed());
            Finished::Tool {
                agent,
                call,
                output: output.unwrap_or_else(broke),
                diff,
                touched_config,
            }
        });
        Ok(())
    }

    /// `None` if nobody listens.
    fn output_deltas(&self, agent: &AgentId, request: RequestId, call: CallId) -> Option<OnOutput> {
        let (deltas, agent) = (self.host.deltas.clone(), agent.clone());
        let is_heard = deltas.receiver_count() > 0;
        let send = move |text| {
            let (agent, kind, call) = (agent.clone(), DeltaKind::Output, Some(call));
            let _ = deltas.send(LiveDelta { agent, request, kind, offset: 0, text, call });
        };
        is_heard.then(|| Box::new(send) as _)
    }
}
