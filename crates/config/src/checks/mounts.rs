//! Mounts: each target is a free, absolute path, and each source is likely to be meant.

use std::collections::HashSet;
use std::path::{Component, Path};

use volery_spec::Mount;

use super::Checker;
use crate::settings::Cursor;
use crate::{Env, root};

const RESERVED: [&str; 5] = ["/workspace", "/artifacts", "/activation", "/proc", "/dev"];

impl Checker<'_> {
    pub(super) fn mounts(&mut self, env: Env) {
        let home = env("HOME").map(|home| root::real(home.as_ref()));
        let home = home.as_deref();
        let at = self.top.path("backend.docker.mounts");
        let shared = self.mount_list(&self.spec.backend.docker.mounts, at, &HashSet::new(), home);
        for (_, agent, at) in self.entries() {
            self.mount_list(&agent.mounts, at.get("mounts"), &shared, home);
        }
    }

    /// Checks a list of mounts, and returns its targets.
    fn mount_list<'m>(
        &mut self,
        mounts: &'m [Mount],
        at: Cursor,
        taken: &HashSet<&Path>,
        home: Option<&Path>,
    ) -> HashSet<&'m Path> {
        let mut targets = HashSet::new();
        for (mount, at) in at.zip(mounts) {
            self.mount_source(mount, at.get("source"), home);
            let (target, at) = (mount.target.as_path(), at.get("target"));
            let shown = at.show(&target.to_string_lossy());
            if let Some(problem) = target_problem(target) {
                self.report
                    .error(at, format!("the mount target {shown} {problem}"))
                    .help("use a path such as `/mnt/reference`");
            } else if taken.contains(target) || !targets.insert(target) {
                self.report.error(at, format!("the mount target {shown} is used twice"));
            }
        }
        targets
    }

    fn mount_source(
        &mut self,
        Mount { source, readonly, .. }: &Mount,
        at: Cursor,
        home: Option<&Path>,
    ) {
        if source.as_os_str().is_empty() {
            self.report.error(at, "a mount's `source` cannot be empty");
        } else if source.to_str().is_none() {
            self.report.error(at, "the full path of this mount source is not valid UTF-8");
        } else if !source.exists() {
            let shown = at.show(&self.report.show_path(source));
            self.report
                .notice(at, format!("the mount source {shown} does not exist"))
                .help("a relative source starts at the top-level project file");
        } else if home.is_some_and(|home| home.starts_with(source)) {
            let access = if *readonly { "read" } else { "read and change" };
            self.report
                .notice(at, format!("this mount holds your home folder, so agents can {access} your SSH keys and sign-ins"))
                .help("mount only the folders that they need");
        }
    }
}

fn target_problem(target: &Path) -> Option<String> {
    if !target.has_root() {
        Some("is not absolute".into())
    } else if target.components().any(|part| part == Component::ParentDir) {
        Some("contains `..`".into())
    } else if target.parent().is_none() {
        Some("would hide the whole system".into())
    } else {
        let reserved = RESERVED.iter().find(|reserved| target.starts_with(reserved))?;
        Some(format!("lies in `{reserved}`, which is reserved"))
    }
}
