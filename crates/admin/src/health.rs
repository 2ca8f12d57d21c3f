//! Whether a journal and the models of a project can be used. Nothing here changes a project or calls a provider.

use std::collections::BTreeMap;

use volery_core::Project;
use volery_project::ProjectDir;
use volery_project::resolver::Resolver;
use volery_spec::Spec;
use volery_store::{Error, Reader};

#[derive(Debug)]
pub enum JournalHealth {
    Intact { events: u64, was_hosted: bool, has_tasks: bool },
    Older,
    Newer(String),
    Damaged(String),
}

impl JournalHealth {
    /// Reads the whole journal.
    pub fn of(dir: &ProjectDir) -> Self {
        let examine = || {
            let journal = Reader::open(&dir.journal())?;
            if let Some(damage) = journal.damage()? {
                return Ok(JournalHealth::Damaged(damage));
            }
            let project = Project::restore(journal.snapshot()?);
            let (was_hosted, has_tasks) = (project.head().hosted, project.has_tasks_under_way());
            Ok(JournalHealth::Intact { events: journal.last_seq()?, was_hosted, has_tasks })
        };
        examine().unwrap_or_else(|error| match error {
            Error::TooOld => JournalHealth::Older,
            Error::TooNew(_) => JournalHealth::Newer(error.to_string()),
            other => JournalHealth::Damaged(other.to_string()),
        })
    }
}

/// Each model that an agent uses, with the reason if it cannot be used.
pub fn model_faults(spec: &Spec) -> BTreeMap<String, Option<String>> {
    let (mut resolver, mut found) = (Resolver::default(), BTreeMap::new());
    for agent in spec.agents.values().filter(|agent| agent.coder().is_none()) {
        for name in spec.backend.runner.models.candidates(&agent.model) {
            let fault = resolver.model(spec, &name, agent).err().map(String::from);
            found.insert(name, fault);
        }
    }
    found
}
