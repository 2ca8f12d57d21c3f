//! `policy/`: the permissions, and limits that can only tighten those set elsewhere.

use std::path::Path;

use volery_spec::Limits;

use super::FolderReader;
use crate::report::{Location, Reporter};
use crate::settings::Cursor;
use crate::shape::Shape;

const PERMISSIONS: &str = "permissions.yaml";
const LIMITS: &str = "limits.yaml";

/// A limit that both `policy/limits.yaml` and `server/config.yaml` can set.
#[derive(Clone, Copy)]
pub enum PolicyLimit {
    Depth,
    Retries,
}

impl PolicyLimit {
    pub const ALL: [Self; 2] = [Self::Depth, Self::Retries];

    /// Its section in those files, and its key there and in `limits`.
    pub fn keys(self) -> (&'static str, &'static str) {
        match self {
            Self::Depth => ("agent", "max_depth"),
            Self::Retries => ("retry", "max_retries"),
        }
    }

    pub fn field(self) -> (&'static str, Shape) {
        let (section, key) = self.keys();
        let shape = match Shape::of_spec().child("limits").child(key) {
            Shape::Integer { max, .. } => Shape::Integer { min: 0, max: *max },
            other => other.clone(),
        };
        (section, Shape::section([(key, shape)], &[]))
    }

    fn value(self, limits: &mut Limits) -> &mut u32 {
        match self {
            Self::Depth => &mut limits.max_depth,
            Self::Retries => &mut limits.max_retries,
        }
    }
}

pub struct PolicyCap {
    limit: PolicyLimit,
    max: u32,
    location: Location,
}

impl PolicyCap {
    pub fn tighten(&self, limits: &mut Limits) {
        let value = self.limit.value(limits);
        if *value == 0 || self.max < *value {
            *value = self.max;
        }
    }

    /// Gives a notice if the cap has no effect, because the limit is already lower.
    pub fn report_if_unused(&self, limits: &Limits, report: &mut Reporter) {
        let value = *self.limit.value(&mut limits.clone());
        if value < self.max {
            let (section, key) = self.limit.keys();
            report
                .notice(
                    self.location,
                    format!("`{key}` stays at {value}: a policy can only lower it"),
                )
                .help(format!(
                    "raise `{section}.{key}` in `server/config.yaml`, or `limits.{key}`"
                ));
        }
    }
}

impl FolderReader<'_> {
    pub(super) fn policy(&mut self, folder: &Path) {
        for (name, file) in self.named_files(folder, "policy", &[PERMISSIONS, LIMITS]) {
            if name == LIMITS {
                self.limits(&file);
            } else if let Some(lists) =
                self.yaml(&file, Shape::of_spec().child("permissions"), "permissions")
            {
                self.add(&["permissions"], lists);
            }
        }
    }

    fn limits(&mut self, file: &Path) {
        let limits =
            self.yaml(file, &Shape::section(PolicyLimit::ALL.map(PolicyLimit::field), &[]), LIMITS);
        for limit in PolicyLimit::ALL {
            let (section, key) = limit.keys();
            let at = Cursor::top(limits.as_ref()).get(section).get(key);
            let max = at.value().and_then(|value| value.as_u64()?.try_into().ok());
            let written = max.filter(|max| *max > 0).zip(at.location());
            self.caps.extend(written.map(|(max, location)| PolicyCap { limit, max, location }));
        }
    }
}
