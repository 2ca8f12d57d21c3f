//! Writes the fork's journal, by deciding the original's inputs again up to an event.
//!
//! The inputs are rewritten to have the fork's name, and its state folder in every path. So an
//! agent that repeats a path from its history, or a call that waits for approval, reaches the
//! fork's files and not the original's.

use std::sync::Arc;

use volery_core::{BridgeEvent, Content, DeliveryResult, Fork, Input, Project, Reply, Timestamp};
use volery_project::{Error, ProjectDir, at};
use volery_spec::Spec;
use volery_store::{JournalEntry, Reader, Writer};

use crate::replay::{Replayer, StringEdit, are_alike, rewritten};

const INPUTS_TO_A_COMMIT: usize = 4096;

/// Rewrites paths from the original's state folder to the fork's.
pub(super) struct PathRewriter {
    name: String,
    /// Pairs of old and new folder: as configured, and with symlinks resolved.
    folders: Vec<(String, String)>,
}

impl PathRewriter {
    pub fn between(parent: &ProjectDir, fork: &ProjectDir) -> Result<Self, Error> {
        let written = parent.home().projects_folder();
        let real = written.canonicalize().map_err(at(&written))?;
        let pair = |projects: std::path::PathBuf| {
            let folder = |dir: &ProjectDir| projects.join(dir.name()).display().to_string();
            (folder(parent), folder(fork))
        };
        let mut folders = Vec::from([written, real].map(pair));
        folders.dedup();
        Ok(Self { name: fork.name().into(), folders })
    }

    /// `None` if the text names nothing in the original's folder.
    pub fn text(&self, text: &str) -> Option<String> {
        let named = self.folders.iter().filter(|(from, _)| text.contains(from));
        let moved = named.fold(None, |moved: Option<String>, (from, to)| {
            Some(with_folder_replaced(moved.as_deref().unwrap_or(text), from, to))
        });
        moved.filter(|moved| moved != text)
    }

    fn spec(&self, spec: &Spec) -> Arc<Spec> {
        Arc::new(Spec { name: self.name.clone(), ..spec.clone() })
    }

    fn entry(&self, entry: JournalEntry) -> Result<JournalEntry, Error> {
        let edit: StringEdit<'_> = &|_, text| self.text(text);
        let input = match entry.input {
            Input::Configure(spec) => Input::Configure(self.spec(&spec)),
            other => rewritten(other, edit)?,
        };
        let content = |(id, content)| {
            let moved = match content {
                Content::Proposal { spec, diff } => {
                    Content::Proposal { spec: self.spec(&spec), diff }
                }
                // Native reasoning is left unchanged, since a provider accepts it only as it signed
                // it.
                Content::Reply(mut reply) => {
                    let native = reply.native.take();
                    Content::Reply(Reply { native, ..rewritten(reply, edit)? })
                }
                other => rewritten(other, edit)?,
            };
            Ok((id, moved))
        };
        let contents = entry.contents.into_iter().map(content).collect::<Result<_, Error>>()?;
        Ok(JournalEntry { input, contents, ..entry })
    }
}

/// Replaces the folder, except where it is the start of a longer name, as `k1` is of `k10` and
/// `k1.old`. A full stop that ends a sentence does not count.
fn with_folder_replaced(text: &str, from: &str, to: &str) -> String {
    let mut parts = text.split(from);
    let mut replaced = parts.next().unwrap_or_default().to_owned();
    for rest in parts {
        let goes_on = rest
            .trim_start_matches('.')
            .starts_with(|c: char| c.is_alphanumeric() || "_-".contains(c));
        replaced.extend([if goes_on { from } else { to }, rest]);
    }
    replaced
}

pub(super) struct JournalCopy {
    /// The original as it stood at `last_seq`.
    pub original: Replayer,
    pub project: Project,
    pub last_seq: u64,
    pub last_time: Timestamp,
}

impl JournalCopy {
    /// Copies up to the end of the decision that has this event in it.
    pub fn of(
        from: &Reader,
        event: Option<u64>,
        moved: &PathRewriter,
        mut to: Writer,
    ) -> Result<Self, Error> {
        let last = from.last_seq()?;
        let event = event.unwrap_or(last);
        if !(1..=last).contains(&event) {
            return Err(Error::Usage(format!(
                "there is no event {event}: the last is {last}. `volery events` lists them."
            )));
        }
        let (mut original, mut project) = (Replayer::default(), Project::default());
        let mut last_time = Timestamp::default();
        for (count, recorded) in from.entries().enumerate() {
            let recorded = recorded?;
            // A preview has no event, and belongs to the approval before it.
            let is_preview = matches!(recorded.entry.input, Input::Previewed { .. });
            if original.last_seq() >= event && !is_preview {
                break;
            }
            original.confirm(&recorded.entry).map_err(|difference| {
                Error::NotReady(format!(
                    "the run, which Volery {} recorded, does not replay up to event {event}, so it can be forked only before this difference. {difference}",
                    recorded.version
                ))
            })?;
            let mut entry = moved.entry(recorded.entry)?;
            match project.apply(entry.at, &entry.input) {
                Ok(decision) if are_alike(&decision.events, &entry.events) => {
                    entry.events = decision.events;
                }
                _ => {
                    return Err(Error::NotReady(format!(
                        "the decision that ends at event {} depends on the path of the state folder, \
                         so the run can be forked only before it",
                        original.last_seq()
                    )));
                }
            }
            to.append(&entry)?;
            last_time = entry.at;
            if (count + 1).is_multiple_of(INPUTS_TO_A_COMMIT) {
                commit(&mut project, &mut to)?;
            }
        }
        commit(&mut project, &mut to)?;
        Ok(Self { last_seq: original.last_seq(), last_time, original, project })
    }

    /// Adds the inputs that separate the fork from the original, and empties its outbox.
    pub fn detach(&mut self, fork: Fork, journal: &mut Writer) -> Result<(), Error> {
        self.decide(Input::Forked(fork.into()), journal)?;
        // The loop ends, since these inputs queue nothing new.
        let platforms: Vec<_> =
            self.project.spec().platforms.iter().map(|it| it.id.clone()).collect();
        for platform in platforms {
            while let Some((queued, _)) = journal.outbox_fronts(&platform)?.pop() {
                let result = DeliveryResult::Skipped("it is for the original to send".into());
                let event = BridgeEvent::SendAttempted {
                    platform: platform.clone(),
                    entry_seq: queued.seq,
                    result,
                };
                self.decide(Input::Bridge(event.into()), journal)?;
            }
        }
        commit(&mut self.project, journal)
    }

    fn decide(&mut self, input: Input, journal: &mut Writer) -> Result<(), Error> {
        let at = volery_project::now();
        let events = self.project.apply(at, &input)?.events;
        Ok(journal.append(&JournalEntry { at, input, contents: Vec::new(), events })?)
    }
}

fn commit(project: &mut Project, journal: &mut Writer) -> Result<(), Error> {
    journal.commit(project.changes())?;
    project.mark_saved();
    Ok(())
}
