//! `policy/`: the permissions, and limits that can only tighten those set elsewhere.

use std::path::Path;

use volery_spec::Limits;

use super::Reader;
use crate::report::{Place, Report};
use crate::settings::At;
use crate::shape::Shape;

const PERMISSIONS: &str = "permissions.yaml";
const LIMITS: &str = "limits.yaml";

/// A limit that both `policy/limits.yaml` and `server/config.yaml` can set.
#[derive(Clone, Copy)]
pub enum Limit {
    Depth,
    Retries,
}

impl Limit {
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

pub struct Cap {
    limit: Limit,
    most: u32,
    place: Place,
}

impl Cap {
    pub fn tighten(&self, limits: &mut Limits) {
        let value = self.limit.value(limits);
        if *value == 0 || self.most < *value {
            *value = self.most;
        }
    }

    /// Says so if `limits`, already tightened, is below this.
    pub fn report_if_idle(&self, limits: &Limits, report: &mut Report) {
        let value = *self.limit.value(&mut limits.clone());
        if value < self.most {
            let (section, key) = self.limit.keys();
            report
                .notice(self.place, format!("`{key}` stays at {value}: a policy can only lower it"))
                .help(format!(
                    "raise `{section}.{key}` in `server/config.yaml`, or `limits.{key}`"
                ));
        }
    }
}

impl Reader<'_> {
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
        let limits = self.yaml(file, &Shape::section(Limit::ALL.map(Limit::field), &[]), LIMITS);
        for limit in Limit::ALL {
            let (section, key) = limit.keys();
            let at = At::top(limits.as_ref()).get(section).get(key);
            let most = at.value().and_then(|value| value.as_u64()?.try_into().ok());
            let written = most.filter(|most| *most > 0).zip(at.place());
            self.caps.extend(written.map(|(most, place)| Cap { limit, most, place }));
        }
    }
}
