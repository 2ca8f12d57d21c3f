//! Which risky settings the user has trusted, for each root. `docs/reference/trust.md` is the manual.
//!
//! Files become a configuration that can run only through [`check`]. What is pinned was trusted
//! when it was pinned, and is checked again when a host starts, since its scripts may have changed.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use volery_config::risks::{self, Readers, Risk, RiskKind};
use volery_config::{Loaded, Source, variable};
use volery_fs::make_private;
use volery_spec::text::hex;
use volery_spec::{AdapterProtocol, AgentKind, Spec};

pub use crate::untrusted::{RiskListing, Untrusted};
use crate::{Error, Home, ProjectDir, View, at};

const VARIABLE: &str = "VOLERY_TRUST";

/// One root's record: a file with the digest of each trusted setting, one to a line.
pub struct Trust {
    file: PathBuf,
    digests: HashSet<String>,
}

/// Outside every project's state folder, which a repository's own files can move.
pub fn folder() -> Result<PathBuf, Error> {
    Ok(Home::from_env()?.path().join("trust"))
}

/// Whether the variable for CI trusts everything.
pub fn is_blanket() -> bool {
    variable(VARIABLE).is_some_and(|value| value == "1")
}

impl Trust {
    /// `root` is canonical.
    pub fn of(root: &Path) -> Result<Self, Error> {
        let file = folder()?.join(hex(&Sha256::digest(root.as_os_str().as_encoded_bytes())[..16]));
        let digests = match fs::read_to_string(&file) {
            Ok(text) => text.lines().map(String::from).collect(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                from_before_trust(root).into_iter().map(|risk| risk.digest).collect()
            }
            Err(error) => return Err(at(&file)(error)),
        };
        Ok(Self { file, digests })
    }

    pub fn has(&self, risk: &Risk) -> bool {
        risk.is_users_own || self.digests.contains(&risk.digest)
    }

    /// The risks that are not trusted, without duplicates.
    pub fn lacking(&self, risks: &[Risk]) -> Vec<Risk> {
        let mut seen = HashSet::new();
        risks.iter().filter(|it| !self.has(it) && seen.insert(&it.digest)).cloned().collect()
    }

    /// Trusts the risks. The first call creates the record. From then on, a project of this root is
    /// not trusted merely because an older release registered it.
    pub fn grant<'a>(&mut self, risks: impl IntoIterator<Item = &'a Risk>) -> Result<(), Error> {
        let line = |digest: &String| format!("{digest}\n");
        let save = || {
            if !self.file.exists() {
                let folder = self.file.parent().unwrap_or(&self.file);
                make_private(folder)?;
                let mut first = tempfile::NamedTempFile::new_in(folder)?;
                first.write_all(self.digests.iter().map(line).collect::<String>().as_bytes())?;
                match first.persist_noclobber(&self.file) {
                    Err(lost) if !self.file.exists() => return Err(lost.error),
                    _ => {}
                }
            }
            let new = risks.into_iter().filter(|risk| self.digests.insert(risk.digest.clone()));
            match new.map(|risk| line(&risk.digest)).collect::<String>() {
                lines if lines.is_empty() => Ok(()),
                // Appending loses nothing that another process grants meanwhile.
                lines => File::options().append(true).open(&self.file)?.write_all(lines.as_bytes()),
            }
        };
        save().map_err(at(&self.file))
    }

    pub fn revoke(mut self) -> Result<(), Error> {
        self.grant([])?;
        fs::write(&self.file, "").map_err(at(&self.file))
    }

    /// Passes if all are trusted. A host checks what is pinned against the record alone, so what
    /// passes as the user's own, or by the variable, is recorded too.
    pub fn require(root: &Path, risks: &[Risk]) -> Result<(), Error> {
        let checked = Self::of(root).and_then(|mut trust| match trust.lacking(risks) {
            lacking if lacking.is_empty() || is_blanket() => trust.grant(risks),
            risks => {
                // Record an older project's settings now, so that a later edit is not trusted with
                // them.
                if !trust.digests.is_empty() {
                    trust.grant([])?;
                }
                Err(Untrusted { root: root.into(), file: None, risks }.into())
            }
        });
        // A machine for CI may have nowhere to keep the record.
        checked.or_else(|error| if is_blanket() { Ok(()) } else { Err(error) })
    }
}

/// A project that a release without trust registered is trusted as it stands.
fn from_before_trust(root: &Path) -> Vec<Risk> {
    // A state folder inside the repository may have been cloned with it, so it proves nothing.
    let repository = root.ancestors().find(|it| it.join(".git").exists()).unwrap_or(root);
    let is_moved =
        risks::of_server(root, &variable).iter().any(|it| it.effect == RiskKind::MovesState);
    let home =
        Home::named_by(root).ok().filter(|it| !is_moved || !it.path().starts_with(repository));
    let as_it_stands = |dir: ProjectDir| {
        let origin = dir.origin().ok().filter(|origin| origin.root == root)?;
        let pinned = View::open(&dir).ok()?.spec().ok()?;
        let mut risks = risks::of_spec(&pinned, root);
        risks.extend(risks::of_server(root, &variable));
        risks.extend(of_coding_clis(&pinned, root, Work::Any));
        let files = volery_config::load_or_default(&origin.source(dir.name()), &variable).ok();
        risks.extend(files.filter(|it| it.spec == *pinned).into_iter().flat_map(|it| it.risks));
        Some(risks)
    };
    home.iter().flat_map(Home::projects).filter_map(as_it_stands).flatten().collect()
}

/// What a configuration is wanted for, which decides the coding CLIs that could start.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Agents,
    Tasks,
    /// Every coding CLI, for a list of all that could ever need trust.
    Any,
}

fn of_coding_clis(spec: &Spec, root: &Path, work: Work) -> Vec<Risk> {
    let mut kinds: Vec<_> = spec
        .agents
        .values()
        .chain(spec.standby.values())
        .filter_map(|it| it.coder())
        .cloned()
        .collect();
    if work != Work::Agents {
        let others = spec.agent_kinds().map(AgentKind::from).filter(|kind| !kind.is_built_in());
        kinds.extend(others.filter(|kind| crate::locate(spec, kind, root).is_ok()));
    }
    kinds.retain(|kind| spec.adapter(kind).protocol != Some(AdapterProtocol::Command));
    let readers = Readers { kinds, and_others: work == Work::Any };
    risks::of_coding_clis(spec.project_root.as_deref().unwrap_or(root), &readers, &variable)
}

pub fn risks_of(loaded: &Loaded, work: Work) -> Vec<Risk> {
    let of_clis = of_coding_clis(&loaded.spec, &loaded.root, work);
    loaded.risks.iter().cloned().chain(of_clis).collect()
}

/// Passes if the files may take effect. If not, it lists all that they lack for any work, so that
/// one answer is enough.
pub fn check(loaded: &Loaded, file: Option<&Path>, work: Work) -> Result<(), Error> {
    match Trust::require(&loaded.root, &risks_of(loaded, work)) {
        Err(Error::Untrusted(_)) => {
            let risks = Trust::of(&loaded.root)?.lacking(&risks_of(loaded, Work::Any));
            Err(Untrusted { root: loaded.root.clone(), file: file.map(Into::into), risks }.into())
        }
        other => other,
    }
}

/// Where the projects of this root keep their state. A setting that moves it must be trusted.
pub fn home_of(root: &Path) -> Result<Home, Error> {
    let mut risks = risks::of_server(root, &variable);
    risks.retain(|risk| risk.effect == RiskKind::MovesState);
    check_settings(root, &risks)?;
    Home::named_by(root)
}

/// As [`check`], for the few settings that are read without loading the project.
pub fn check_settings(root: &Path, risks: &[Risk]) -> Result<(), Error> {
    if risks.is_empty() {
        return Ok(());
    }
    Trust::require(root, risks).or_else(|error| {
        let source = Source { file: None, cwd: root.into(), name: None };
        if let Ok(loaded) = volery_config::load_or_default(&source, &variable) {
            check(&loaded, None, Work::Any)?;
        }
        Err(error)
    })
}

/// Passes if Volery may connect to the MCP server.
pub fn check_mcp_server(loaded: &Loaded, name: &str) -> Result<(), Error> {
    let setting = format!("mcp_servers.{name}");
    let risks: Vec<_> = loaded.risks.iter().filter(|it| it.setting == setting).cloned().collect();
    check_settings(&loaded.root, &risks)
}

/// Passes if a host or a server may act on the settings whose names start with `section`.
pub fn check_pinned(dir: &ProjectDir, spec: &Spec, section: &str) -> Result<(), Error> {
    let origin = dir.origin()?;
    let mut risks = risks::of_spec(spec, &origin.root);
    risks.retain(|risk| risk.setting.starts_with(section));
    match risks {
        risks if risks.is_empty() => Ok(()),
        risks => Trust::require(&origin.root, &risks).map_err(|error| match error {
            Error::Untrusted(it) => Untrusted { file: origin.file, ..*it }.into(),
            other => other,
        }),
    }
}

/// Trusts the risky settings in a diff from `old` to `new` that a person has allowed. Settings that
/// the diff did not show stay as they were.
pub fn approve(dir: &ProjectDir, old: &Spec, new: &Spec) -> Result<(), Error> {
    let origin = dir.origin()?;
    let files = volery_config::load_or_default(&origin.source(dir.name()), &variable).ok();
    let drawn_in = files.filter(|it| it.spec == *new).into_iter().flat_map(|it| it.risks);
    let drawn_in =
        drawn_in.filter(|it| matches!(it.effect, RiskKind::ReadsFiles | RiskKind::PassesSecret));
    let before = risks::of_spec(old, &origin.root);
    let after: Vec<_> = risks::of_spec(new, &origin.root).into_iter().chain(drawn_in).collect();
    let is_new = |risk: &&Risk| before.iter().all(|old| old.digest != risk.digest);
    Trust::of(&origin.root)?.grant(after.iter().filter(is_new))
}

/// Trusts what the user's own edit adds. A setting that was waiting for trust goes on waiting, also
/// if the edit changed a part of it.
pub fn grant_edit(before: &Loaded, after: &Loaded) -> Result<(), Error> {
    let mut trust = Trust::of(&after.root)?;
    let waiting = trust.lacking(&before.risks);
    trust.grant(after.risks.iter().filter(|new| waiting.iter().all(|it| it.setting != new.setting)))
}

/// The settings that a coding CLI would read in this folder, and that the user has not trusted.
pub fn lacking_for_cli(root: &Path, folder: &Path, kind: &AgentKind) -> Result<Vec<Risk>, Error> {
    match risks::of_coding_clis(folder, &Readers::of(kind), &variable) {
        risks if risks.is_empty() || is_blanket() => Ok(Vec::new()),
        risks => Ok(Trust::of(root)?.lacking(&risks)),
    }
}
