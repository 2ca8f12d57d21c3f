//! The configuration, the sandboxes, the keys and the journals.

use std::collections::BTreeSet;
use std::path::Path;

use volery_config::Loaded;
use volery_project::resolver::{Resolver, app_secret};
use volery_project::trust::{self, Trust, Work};
use volery_project::{Error, PlatformFault, ProjectDir};
use volery_runtime::Client;
use volery_sandbox::{HealthCheck, Severity};
use volery_spec::{PlatformSpec, Spec, Vendor};
use volery_store::Reader;

use super::{Finding, State};
use crate::health::{JournalHealth, model_faults};

/// Less free space than this is a warning, since a full disk stops the host.
const LEAST_FREE_MIB: u64 = 200;

pub(super) fn configuration(loaded: &Loaded) -> Finding {
    let found = |detail: String| Finding::ok("project", "configuration", detail);
    let lacking =
        Trust::of(&loaded.root).map(|it| it.lacking(&trust::risks_of(loaded, Work::Tasks)));
    match &loaded.sources[..] {
        _ if lacking.is_ok_and(|risks| !risks.is_empty()) && !trust::is_blanket() => found(
            "has settings that you have not trusted".into(),
        )
        .with_remedy(State::Warning, "read them with `volery check`, then run `volery trust`"),
        [] => found("none; tasks need none, and `volery init` writes one".into()),
        _ => found(format!("{} in {}", loaded.spec.name, loaded.root.display())),
    }
}

pub(super) fn missing_mounts(spec: &Spec) -> Vec<Finding> {
    let own = spec.roles().into_values().flat_map(|agent| &agent.mounts);
    let sources: BTreeSet<_> =
        spec.backend.docker.mounts.iter().chain(own).map(|mount| &mount.source).collect();
    let state = if volery_sandbox::backend(spec.backend.kind).requires_mount_sources() {
        State::Fault
    } else {
        State::Warning
    };
    let missing = sources.into_iter().filter(|source| !source.exists()).map(|source| {
        Finding::ok("project", "mount", format!("{} does not exist", source.display()))
            .with_remedy(state, "create it, or remove it from `mounts`")
    });
    missing.collect()
}

pub(super) async fn sandboxes(spec: &Spec) -> Vec<Finding> {
    let finding = |HealthCheck { subject, detail, problem }| {
        let found = Finding::ok("sandbox", subject, detail);
        match problem {
            None => found,
            Some((Severity::Unused, remedy)) => found.with_remedy(State::Absent, remedy),
            Some((Severity::Warning, remedy)) => found.with_remedy(State::Warning, remedy),
            Some((Severity::Fault, remedy)) => found.with_remedy(State::Fault, remedy),
        }
    };
    volery_sandbox::check_health(&spec.backend).await.into_iter().map(finding).collect()
}

/// For these, a command runs another program of the same name, or none.
pub(super) fn unseen_programs(spec: &Spec, root: &Path) -> Vec<Finding> {
    let kind = spec.backend.kind;
    if !(kind.confines() && volery_sandbox::backend(kind).uses_local_programs()) {
        return Vec::new();
    }
    let mounts: Vec<_> = spec.backend.docker.mounts.iter().map(|it| &*it.source).collect();
    let unseen = volery_sandbox::unseen_on_path(root, &mounts).into_iter().map(|path| {
        Finding::ok("sandbox", "PATH", format!("commands cannot see {}", path.display()))
            .with_remedy(
                State::Warning,
                "if agents need it and it holds no secret, add it to `backend.docker.mounts`",
            )
    });
    unseen.collect()
}

/// Checks only that each key is set, since trying one would cost money.
pub(super) fn keys(spec: &Spec) -> Vec<Finding> {
    let is_set = |name: &&&str| std::env::var(name).is_ok_and(|value| !value.trim().is_empty());
    let set: Vec<&str> = Vendor::ALL
        .iter()
        .flat_map(|vendor| vendor.key_variables)
        .filter(is_set)
        .copied()
        .collect();
    let vendors = match set.is_empty() {
        true => Finding::ok("keys", "vendors", "none is set").lacking(
            false,
            "a coding CLI needs none; for a model, set one such as ANTHROPIC_API_KEY",
        ),
        false => Finding::ok("keys", "vendors", set.join(", ")),
    };
    let finding = |(subject, fault): (String, Option<String>)| match fault {
        None => Finding::ok("keys", &subject, "has its key and URL"),
        Some(why) => Finding::ok("keys", &subject, why)
            .with_remedy(State::Fault, "export it in the shell that starts Volery"),
    };
    let headers = Resolver::default().check_headers(spec).err();
    let headers = headers.map(|why| ("headers".to_owned(), Some(why.to_string())));
    [vendors]
        .into_iter()
        .chain(model_faults(spec).into_iter().chain(headers).map(finding))
        .collect()
}

/// Checks only that the credentials are set. If the platform rejected them, the journal says so.
pub(super) fn platforms(spec: &Spec) -> Vec<Finding> {
    let finding = |platform: &PlatformSpec| {
        let has_id = platform.app_id.is_some() || std::env::var(&platform.app_id_env).is_ok();
        let no_id = (!has_id).then(|| format!("{} is not set", platform.app_id_env));
        match no_id.or(app_secret(platform).err().map(String::from)) {
            None => Finding::ok("platforms", &platform.id, "has its app id and secret"),
            Some(why) => Finding::ok("platforms", &platform.id, why)
                .with_remedy(State::Warning, "export it in the shell that starts `volery serve`"),
        }
    };
    spec.enabled_platforms().map(finding).collect()
}

fn platform_faults(dir: &ProjectDir) -> Vec<Finding> {
    let faults = Reader::open(&dir.journal())
        .and_then(|journal| Ok(volery_project::view::faults(&*journal.spec()?, &journal.head()?)));
    let finding = |PlatformFault { platform, fault }| {
        let detail = format!("failed when `volery serve` last connected {} to it", dir.name());
        Finding::ok("platforms", &platform, detail).with_remedy(State::Fault, fault)
    };
    faults.into_iter().flatten().map(finding).collect()
}

/// Checks the journals of this folder's projects, or of all projects if it has none.
pub(super) async fn journals(only: Option<ProjectDir>, root: &Path) -> Result<Vec<Finding>, Error> {
    let home = only
        .as_ref()
        .map_or_else(|| volery_project::trust::home_of(root), |dir| Ok(dir.home().clone()))?;
    let projects = match (only, home.projects_at(root)) {
        (Some(dir), _) => vec![dir],
        (None, near) if near.is_empty() => home.projects(),
        (None, near) => near,
    };
    let mut findings = vec![state_folder(home.path())];
    for dir in projects {
        findings.push(journal(&dir).await);
        findings.extend(platform_faults(&dir));
    }
    Ok(findings)
}

fn state_folder(path: &Path) -> Finding {
    let found =
        |detail: &str| Finding::ok("state", "folder", format!("{}, {detail}", path.display()));
    let existing = path.ancestors().find(|folder| folder.exists()).unwrap_or(path);
    if !existing.is_dir() || rustix::fs::access(existing, rustix::fs::Access::WRITE_OK).is_err() {
        return found("cannot be written")
            .with_remedy(State::Fault, "set VOLERY_HOME to a folder of yours on a local disk");
    }
    match volery_project::disk::free_bytes(existing).map(|free| free >> 20) {
        Ok(free) if free < LEAST_FREE_MIB => found(&format!("{free} MiB free"))
            .with_remedy(State::Warning, "free some space, or set VOLERY_HOME"),
        Ok(free) => found(&format!("{:.1} GiB free", free as f64 / 1024.0)),
        Err(error) => found(&error.to_string())
            .with_remedy(State::Fault, "set VOLERY_HOME to a folder on a local disk"),
    }
}

async fn journal(dir: &ProjectDir) -> Finding {
    let (name, found) = (dir.name(), |detail: &str| Finding::ok("journal", dir.name(), detail));
    let (events, was_hosted, has_tasks) = match JournalHealth::of(dir) {
        JournalHealth::Intact { events, was_hosted, has_tasks } => (events, was_hosted, has_tasks),
        JournalHealth::Older => {
            return found("has an older format, and is migrated when it is next opened");
        }
        JournalHealth::Newer(why) => {
            return found(&why).with_remedy(State::Fault, "use the newer Volery that wrote it");
        }
        JournalHealth::Damaged(why) => {
            let remedy = format!(
                "move {} away or `volery remove` it; then `volery restore` a backup, or start a new run",
                dir.path().display()
            );
            return found(&format!("is damaged: {why}")).with_remedy(State::Fault, remedy);
        }
    };
    let sound = format!("intact, {events} events");
    match Client::attach(dir, false).await {
        Ok(Some(_)) => found(&format!("{sound}; the project is running")),
        Ok(None) if has_tasks => found(&format!("{sound}; no process is running its tasks"))
            .with_remedy(State::Warning, format!("continue with `volery task resume -p {name}`")),
        Ok(None) if was_hosted => found(&format!("{sound}; its last run was interrupted"))
            .with_remedy(State::Warning, format!("continue with `volery run -p {name}`")),
        Ok(None) => found(&sound),
        Err(error) => found(&error.to_string())
            .with_remedy(State::Fault, "end that process; nothing that it acknowledged is lost"),
    }
}
