//! Keeps each agent's background processes from one activation to the next.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use futures_util::future::join_all;
use parking_lot::Mutex;
use volery_core::{Agent, Content, Input, ProcessEnd, ProcessOp, Project};
use volery_sandbox::ExitStatus;
use volery_spec::AgentId;
use volery_tools::{ProcessChange, ProcessExit, Processes, ToolContext};

use crate::committer::Committer;
use crate::sink::Sink;

/// The start or the end of a process.
pub(crate) struct ProcessReport {
    agent: AgentId,
    processes: Arc<Processes>,
    number: u32,
    change: ProcessChange,
}

#[derive(Default)]
pub(crate) struct ProcessRegistry {
    /// Only the agents that have started one.
    by_agent: Mutex<HashMap<AgentId, Arc<Processes>>>,
    reports: OnceLock<Sink<Box<ProcessReport>>>,
}

impl ProcessRegistry {
    pub fn listen(&self, reports: Sink<Box<ProcessReport>>) {
        self.reports.get_or_init(|| reports);
    }

    /// Gives a new activation the agent's processes, and the sandbox and proxy of those that run.
    pub fn attach(&self, id: &AgentId, agent: &Agent, context: &mut ToolContext) {
        let Some(reports) = self.reports.get().cloned() else { return };
        context.processes = self.by_agent.lock().get(id).cloned().unwrap_or_else(|| {
            let id = id.clone();
            Arc::new(Processes::new(agent.last_process, move |processes, number, change| {
                reports.send(ProcessReport { agent: id.clone(), processes, number, change }.into())
            }))
        });
        let running = context.processes.surroundings();
        if let Some(running) = running.filter(|it| it.spec.confines_like(&context.spec)) {
            (context.sandbox, context.proxy) = (running.sandbox, running.proxy);
        }
    }

    pub fn receive(&self, report: ProcessReport, committer: &mut Committer) {
        let ProcessReport { agent, processes, number, change } = report;
        let op = match change {
            ProcessChange::Started(command) => {
                self.by_agent.lock().insert(agent.clone(), processes);
                ProcessOp::Started { agent, number, command: committer.masked(command) }
            }
            ProcessChange::Ended(ProcessExit { status, last_words, is_told }) => {
                let end = match status {
                    Ok(ExitStatus::Exited(code)) => ProcessEnd::Exited(code),
                    Ok(ExitStatus::Signalled(signal)) => ProcessEnd::Signalled(signal),
                    Ok(ExitStatus::TimedOut) => ProcessEnd::TimedOut,
                    Ok(ExitStatus::Stopped) => ProcessEnd::Stopped,
                    Err(error) => ProcessEnd::Failed(committer.masked(error.to_string())),
                };
                let output = Some(last_words).filter(|text| !is_told && !text.is_empty());
                let output = output.map(|text| committer.keep(Content::Text(text)));
                ProcessOp::Ended { agent, number, end, output, is_told }
            }
        };
        // Refused if the host is closing, which has recorded the end already.
        let _ = committer.decide(Input::Process(op.into()));
    }

    pub fn stop(&self, agent: &AgentId, number: u32) {
        self.by_agent.lock().get(agent).iter().for_each(|processes| processes.stop(number));
    }

    pub async fn stop_all(&self) {
        self.by_agent.lock().values().for_each(|processes| processes.stop_all());
        self.stopped().await;
        self.by_agent.lock().clear();
    }

    /// Waits for those that have been told to stop by now.
    pub fn stopped(&self) -> impl Future<Output = ()> + Send + use<> {
        let all = join_all(self.by_agent.lock().values().map(|processes| processes.stopped()));
        async { drop(all.await) }
    }

    /// Frees the output of agents that no longer exist.
    pub fn forget_gone(&self, project: &Project) {
        self.by_agent.lock().retain(|id, processes| {
            project.agent(id.as_str()).is_some() || processes.surroundings().is_some()
        });
    }
}
