//! The settings that are valid but whose features are not built. Building one deletes its row.

use volery_spec::{Backend, BackendKind, Http, Spec, ToolPattern, Toolpack, Workspace};

use crate::report::Report;
use crate::settings::At;

/// Keys that `Spec` has no field for, by the type that would hold them.
const KEYS: &[(&str, &[&str])] = &[
    (
        "Spec",
        &["project", "tui", "submit", "teams", "adapters", "multiplexer", "strategies", "hooks"],
    ),
    ("AgentSpec", &["agent_kind"]),
];

/// Keys of `project` other than `id`.
pub const PROJECT_KEYS: &[&str] = &["name"];

pub const TOOLS: &[&str] = &[
    "plan.create",
    "plan.status",
    "plan.update",
    "plan.set_item_status",
    "plan.close",
    "schedule.once",
    "schedule.recurring",
    "schedule.list",
    "schedule.cancel",
];

type IsUsed = fn(&Spec) -> bool;

/// Settings outside lists and maps, each with the test for whether it asks for its feature.
const SETTINGS: &[(&str, IsUsed)] = &[
    ("backend.image", |s| s.backend.image.is_some()),
    ("backend.controller_url", |s| s.backend.controller_url.is_some()),
    ("backend.docker.network", |s| s.backend.docker.network.is_some()),
    ("backend.docker.proxy", |s| s.backend.docker.proxy != Backend::default().docker.proxy),
    ("observability.http.host", |s| s.observability.http.host != Http::default().host),
    ("observability.http.port", |s| s.observability.http.port != Http::default().port),
];

pub fn keys_of(section: &str) -> &'static [&'static str] {
    KEYS.iter().find(|(name, _)| *name == section).map_or(&[], |(_, keys)| keys)
}

fn find_keys(section: &str, at: At, report: &mut Report) {
    for key in keys_of(section).iter().filter(|key| at.get(key).is_written()) {
        report.unsupported(at.get(key).key(), &format!("`{key}`"));
    }
}

pub fn find(spec: &Spec, top: At, report: &mut Report) {
    find_keys("Spec", top, report);
    for (path, _) in SETTINGS.iter().filter(|(_, is_used)| is_used(spec)) {
        report.unsupported(top.path(path).key(), &format!("`{path}`"));
    }
    if spec.backend.kind == BackendKind::DockerChat && top.path("backend.kind").is_written() {
        report.unsupported(top.path("backend.kind"), "`backend.kind: docker-chat`");
    }
    for (pack, at) in top.path("tools.toolpacks").zip(&spec.tools.toolpacks) {
        if matches!(pack, Toolpack::Local(_)) {
            report.unsupported(at, "a local toolpack in `tools.toolpacks`");
        }
    }
    for (_, at) in top.get("platforms").zip(&spec.platforms).filter(|(p, _)| p.enabled) {
        report.unsupported(at, "an enabled entry of `platforms`");
    }
    for (key, agent) in &spec.agents {
        let at = top.get("agents").get(key.as_str());
        find_keys("AgentSpec", at, report);
        if agent.workspace == Workspace::Worktree {
            report.unsupported(at.get("workspace"), "`workspace: worktree`");
        }
        for (pattern, at) in at.get("tools").zip(&agent.tools).filter(|(p, _)| names_tool(p)) {
            report.unsupported(at, &format!("the tool {}", at.show(pattern.as_str())));
        }
    }
}

fn names_tool(pattern: &ToolPattern) -> bool {
    pattern.as_str() != "*" && TOOLS.iter().any(|name| pattern.matches_name(name))
}
