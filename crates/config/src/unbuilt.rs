//! The settings that are valid but whose features are not built. Building one deletes its row.

use volery_spec::{Http, Spec};

use crate::report::Report;
use crate::settings::At;

type IsUsed = fn(&Spec) -> bool;

/// Settings outside lists and maps, each with the test for whether it asks for its feature.
const SETTINGS: &[(&str, IsUsed)] = &[
    ("observability.http.host", |s| s.observability.http.host != Http::default().host),
    ("observability.http.port", |s| s.observability.http.port != Http::default().port),
];

pub fn find(spec: &Spec, top: At, report: &mut Report) {
    for (path, _) in SETTINGS.iter().filter(|(_, is_used)| is_used(spec)) {
        report.unsupported(top.path(path).key(), &format!("`{path}`"));
    }
    for (_, at) in top.get("platforms").zip(&spec.platforms).filter(|(p, _)| p.enabled) {
        report.unsupported(at, "an enabled entry of `platforms`");
    }
}
