//! One agent's background processes. They outlast the activation that started them.

mod live;
mod process;
mod unread;

use std::sync::Arc;

use parking_lot::Mutex;
use volery_proxy::AgentProxy;
use volery_sandbox::{Child, Sandbox};
use volery_spec::{Spec, ToolError};

pub use self::live::watching;
pub use self::process::ProcessExit;
pub(crate) use self::process::{BackgroundCommand, Process, ProcessReading, Stay, Visit};

const MOST_RUNNING: usize = 8;
/// So many that have ended can still be read.
const MOST_ENDED: usize = 8;

type ProcessListener = Box<dyn Fn(Arc<Processes>, u32, ProcessChange) + Send + Sync>;

#[derive(Default)]
pub struct Processes {
    table: Mutex<ProcessTable>,
    listener: Option<ProcessListener>,
}

#[derive(Default)]
struct ProcessTable {
    last_number: u32,
    all: Vec<Arc<Process>>,
    surroundings: Option<Surroundings>,
}

/// What an agent's later commands must use to reach its running processes.
#[derive(Clone)]
pub struct Surroundings {
    pub sandbox: Sandbox,
    pub proxy: Option<Arc<AgentProxy>>,
    /// The configuration that they were made for.
    pub spec: Arc<Spec>,
}

pub enum ProcessChange {
    /// With its command, on one short line.
    Started(String),
    Ended(ProcessExit),
}

impl Processes {
    /// Numbers go on from `last_number`, and `listener` hears of each start and end.
    pub fn new(
        last_number: u32,
        listener: impl Fn(Arc<Self>, u32, ProcessChange) + Send + Sync + 'static,
    ) -> Self {
        let table = ProcessTable { last_number, ..ProcessTable::default() };
        Self { table: table.into(), listener: Some(Box::new(listener)) }
    }

    /// `None` unless a process is running.
    pub fn surroundings(&self) -> Option<Surroundings> {
        self.table.lock().surroundings.clone()
    }

    pub fn stop(&self, number: u32) {
        self.find(number).iter().for_each(|process| process.stop());
    }

    pub fn stop_all(&self) {
        self.table.lock().all.iter().for_each(|process| process.stop());
    }

    /// Waits for those that have been told to stop by now.
    pub fn stopped(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut stopping = self.table.lock().all.clone();
        stopping.retain(|process| process.is_stopping());
        async move {
            for process in stopping {
                process.ended().await;
            }
        }
    }

    /// The error is for the model.
    pub(crate) fn find(&self, number: u32) -> Result<Arc<Process>, ToolError> {
        let table = self.table.lock();
        let found = table.all.iter().find(|process| process.number == number).cloned();
        Ok(found.ok_or_else(|| match (1..=table.last_number).contains(&number) {
            true => {
                format!("Process {number} has ended, and its output is gone. {}", table.listed())
            }
            false => format!("You have no process {number}. {}", table.listed()),
        })?)
    }

    /// Why no further process may start, for the model.
    pub(crate) fn lack_of_room(&self) -> Option<String> {
        let table = self.table.lock();
        (table.running().count() >= MOST_RUNNING).then(|| {
            format!(
                "You may have {MOST_RUNNING} background processes. Stop one. {}",
                table.listed()
            )
        })
    }

    pub(crate) fn add(
        &self,
        started_as: BackgroundCommand,
        child: &mut Child,
        surroundings: Surroundings,
    ) -> Arc<Process> {
        let mut table = self.table.lock();
        if table.all.len() - table.running().count() >= MOST_ENDED
            && let Some(oldest) = table.all.iter().position(|process| !process.is_running())
        {
            table.all.remove(oldest);
        }
        table.last_number += 1;
        let process = Arc::new(Process::new(table.last_number, started_as, child.stdin.take()));
        table.all.push(process.clone());
        table.surroundings = Some(surroundings);
        process
    }

    pub(crate) fn announce(self: &Arc<Self>, number: u32, change: ProcessChange) {
        let mut table = self.table.lock();
        if table.running().next().is_none() {
            table.surroundings = None;
        }
        drop(table);
        if let Some(listener) = &self.listener {
            listener(self.clone(), number, change);
        }
    }
}

impl ProcessTable {
    fn running(&self) -> impl Iterator<Item = &Arc<Process>> {
        self.all.iter().filter(|process| process.is_running())
    }

    fn listed(&self) -> String {
        let named = self.running().map(|it| format!("{} `{}`", it.number, it.name()));
        match named.collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => "None is running.".into(),
            names => format!("Running: {names}"),
        }
    }
}
