//! The thread that reads a host's committed events from the journal, and exports them as spans.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};
use volery_store::{Reader, Window};
use volery_tools::Secrets;

use crate::export::{Collector, report_loss};
use crate::settings::{TraceSettings, settings};
use crate::tracer::Tracer;

/// The longest that a slow collector can delay the host's exit.
const EXIT_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone)]
struct JournalHead {
    /// The last event that is committed.
    seq: u64,
    /// `None` if the host never ran agents. It then knows no secrets to mask, so it exports no
    /// content.
    secrets: Option<Arc<Secrets>>,
}

struct JournalFollower {
    settings: &'static TraceSettings,
    project: String,
    journal: PathBuf,
    /// The last event that has been read.
    cursor: u64,
    head: watch::Receiver<JournalHead>,
}

/// The host's handle on the thread that exports its traces.
pub struct Traces {
    head: watch::Sender<JournalHead>,
    /// `None` once the thread has been started.
    follower: Option<JournalFollower>,
    /// Closes when that thread is done.
    done: Option<oneshot::Receiver<()>>,
}

impl Traces {
    /// Prepares to trace the events after `seq`. Returns `None` unless the environment turns traces
    /// on.
    pub fn after(seq: u64, project: &str, journal: PathBuf) -> Option<Self> {
        let settings = settings()?;
        let (sender, head) = watch::channel(JournalHead { seq, secrets: None });
        let follower =
            JournalFollower { settings, project: project.into(), journal, cursor: seq, head };
        Some(Self { head: sender, follower: Some(follower), done: None })
    }

    /// Tells the thread that the events up to `seq` are committed. It never blocks.
    pub fn committed(&mut self, seq: u64, secrets: &Arc<Secrets>) {
        self.head.send_if_modified(|head| {
            head.secrets = Some(secrets.clone());
            std::mem::replace(&mut head.seq, seq) != seq
        });
        self.start();
    }

    /// Exports the remaining events up to `seq`, and gives up after a short grace period.
    pub async fn finish(mut self, seq: u64) {
        self.head.send_modify(|head| head.seq = seq);
        if self.follower.as_ref().is_some_and(|follower| follower.cursor < seq) {
            self.start();
        }
        drop(self.head);
        if let Some(done) = self.done {
            let _ = done.await;
        }
    }

    fn start(&mut self) {
        let Some(follower) = self.follower.take() else { return };
        let (settings, (working, done)) = (follower.settings, oneshot::channel());
        self.done = Some(done);
        let thread = std::thread::Builder::new().name("traces".into()).spawn(move || {
            if let Err(error) = follower.run() {
                report_loss(settings, &error.to_string());
            }
            drop(working);
        });
        if let Err(error) = thread {
            report_loss(settings, &error.to_string());
        }
    }
}

impl JournalFollower {
    fn run(self) -> Result<(), Box<dyn Error>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut host = self.head.clone();
        let outcome = runtime.block_on(async {
            let grace_over = async {
                host_end(&mut host).await;
                sleep(EXIT_GRACE).await;
            };
            tokio::select! {
                outcome = self.follow() => outcome,
                () = grace_over => Err("the collector had not accepted them all when Volery exited".into()),
            }
        });
        // A name lookup cannot be cancelled, and must not be waited for.
        runtime.shutdown_background();
        outcome
    }

    async fn follow(mut self) -> Result<(), Box<dyn Error>> {
        let journal = Reader::open(&self.journal)?;
        let collector = Collector::new(self.settings)?;
        let mut tracer = Tracer::new(&journal, &self.project, self.settings)?;
        let mut batch = Vec::new();
        loop {
            let is_last = self.head.has_changed().is_err();
            let JournalHead { seq, secrets } = self.head.borrow_and_update().clone();
            tracer.mask_with(secrets);
            while self.cursor < seq {
                let window =
                    Window::After { cursor: self.cursor, limit: (seq - self.cursor).min(256) };
                let records = journal.events(None, window)?;
                self.cursor = records.last().map_or(seq, |record| record.seq);
                for record in records {
                    batch.extend(tracer.handle(&record)?);
                    if batch.len() >= self.settings.batch {
                        collector.send(std::mem::take(&mut batch)).await;
                    }
                }
                // Yield, so that the grace period can interrupt a long backlog.
                tokio::task::yield_now().await;
            }
            if !batch.is_empty() {
                collector.send(std::mem::take(&mut batch)).await;
            }
            if is_last {
                return Ok(());
            }
            let _ = self.head.changed().await;
            let _ = timeout(self.settings.delay, host_end(&mut self.head)).await;
        }
    }
}

async fn host_end(head: &mut watch::Receiver<JournalHead>) {
    while head.changed().await.is_ok() {}
}
