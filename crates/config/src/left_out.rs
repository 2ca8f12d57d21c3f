//! The user's own profiles that a project leaves out.
//!
//! Every project reads them, and one may be broken, or name a tool or adapter that only another
//! project has. That stops only a project whose configuration names the role. Any other is loaded
//! again without the file.

use std::path::Path;

use volery_spec::{AgentId, Position, Spec};

use crate::folder::roles::UserFile;
use crate::report::{Reporter, quote};
use crate::{DiagnosticLevel, Diagnostics};

/// Each file, with the reason.
#[derive(Default)]
pub struct LeftOut(Vec<(UserFile, String)>);

impl LeftOut {
    /// Leaves out the files whose errors would stop the project, and returns whether there were
    /// any.
    pub fn add_broken(&mut self, read: Vec<UserFile>, spec: &Spec, report: &Reporter) -> bool {
        let before = self.0.len();
        let is_needed = |id: &str| {
            !spec.agents.contains_key(id) && named_roles(spec).any(|role| role.as_str() == id)
        };
        for file in read.into_iter().filter(|file| !is_needed(&file.id)) {
            self.0.extend(report.first_error_in(&file.path, &file.files).map(|why| (file, why)));
        }
        self.0.len() > before
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|(file, _)| &*file.path)
    }

    /// Adds the notices about left-out files to `errors`, since a missing file may be why a role is
    /// unknown or lacks a field.
    pub fn beside(&self, mut errors: Diagnostics) -> Diagnostics {
        let mut report = Reporter::default();
        self.announce(&mut report);
        errors.list.extend(report.finish(DiagnosticLevel::Notice).list);
        errors
    }

    pub fn announce(&self, report: &mut Reporter) {
        for (file, why) in &self.0 {
            let message = format!("your profile {} is left out of this project", quote(&file.id));
            report.notice(&*file.path, message).help(why);
        }
    }
}

fn named_roles(spec: &Spec) -> impl Iterator<Item = &AgentId> {
    let slots = spec.strategies.values().flat_map(|strategy| strategy.recommended_team.values());
    let by_position = Position::ALL.into_iter().filter_map(|it| spec.teams.roles.of(it));
    slots.filter_map(|slot| slot.role.as_ref()).chain(by_position).chain(&spec.submit.role)
}
