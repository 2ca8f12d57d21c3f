//! `volery trust`, and the same question when another command meets an untrusted setting.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use serde_json::{Value, json};
use volery_config::Loaded;
use volery_config::risks::{self, Risk};
use volery_core::Refusal;
use volery_project::trust::{self, RiskListing, Trust, Untrusted, Work};
use volery_project::{Command, Error, Home, ProjectDir, View};
use volery_runtime::Client;

use crate::exit::{Exit, Failure};
use crate::output::note;
use crate::project::Context;
use crate::prompt::{ApprovalPrompt, confirm, is_declined_by_input};

#[derive(Args)]
pub struct TrustArgs {
    /// The project file, or the project's folder [default: volery.yaml]
    file: Option<PathBuf>,
    /// Withdraw your trust from every setting in this folder
    #[arg(long)]
    revoke: bool,
}

/// Without a terminal, running this command counts as consent, unless stdin gives another answer.
pub async fn command(context: &Context, args: TrustArgs) -> Result<Exit, Failure> {
    if context.agent_token()?.is_some() {
        let why = "only the user can trust a configuration";
        return Err(Error::from(Refusal::Forbidden(why.into())).into());
    }
    let source = match args.file.map(|file| context.cwd.join(file)) {
        Some(root) if root.is_dir() => Context { cwd: root, ..context.clone() }.source(None)?,
        file => context.source(file)?,
    };
    let loaded = volery_config::load_or_default(&source, &volery_config::variable)?;
    let mut trust = Trust::of(&loaded.root)?;
    if args.revoke {
        trust.revoke()?;
        note(format_args!("Nothing in {} is trusted now.", loaded.root.display()));
        return Ok(Exit::Done);
    }
    let mut risks = trust::risks_of(&loaded, Work::Any);
    // The pinned configuration needs trust too, since it stays in force while a change waits for
    // approval.
    let pinned = projects(&loaded).into_iter().filter_map(|dir| View::open(&dir).ok()?.spec().ok());
    risks.extend(pinned.flat_map(|spec| risks::of_spec(&spec, &loaded.root)));
    let own: Vec<_> = risks.iter().filter(|risk| risk.is_users_own).cloned().collect();
    trust.grant(&own)?;
    let untrusted =
        Untrusted { root: loaded.root.clone(), file: None, risks: trust.lacking(&risks) };
    if untrusted.risks.is_empty() {
        let found = match loaded.sources.first() {
            Some(file) => {
                format!("No setting needs your trust in the configuration at {}", file.display())
            }
            None => format!("{} has no volery.yaml, so nothing was checked", loaded.root.display()),
        };
        note(format_args!("{found}. For another project file, run `volery trust FILE`."));
        return Ok(Exit::Done);
    } else if !ApprovalPrompt::default().can_ask() {
        if is_declined_by_input() {
            let listing = RiskListing(&untrusted.risks);
            note(format_args!(
                "The answer on stdin was not yes, so these settings are not trusted:{listing}"
            ));
            return Ok(Exit::NeedsPerson);
        }
        trust.grant(&untrusted.risks)?;
        let words =
            format!("Trusted in {}:{}", loaded.root.display(), RiskListing(&untrusted.risks));
        context.output.table(&untrusted.risks, |_| words.clone(), "")?;
    } else if !ask(&untrusted).await? {
        return Ok(Exit::NeedsPerson);
    }
    // A running host has ignored these files as untrusted, and reads them again only after an edit.
    // So they are sent to it.
    for dir in projects(&loaded).into_iter().filter(|dir| dir.name() == loaded.spec.name) {
        if dir.origin()?.sources.first() == loaded.sources.first()
            && let Some(mut host) = Client::attach(&dir, false).await?
        {
            host.send(Command::Configure(Arc::new(loaded.spec.clone()))).await?;
        }
    }
    Ok(Exit::Done)
}

/// The projects of this root. There are none if the setting that names their state folder is
/// untrusted.
fn projects(loaded: &Loaded) -> Vec<ProjectDir> {
    let mut projects: Vec<_> =
        volery_project::trust::home_of(&loaded.root).iter().flat_map(Home::projects).collect();
    projects.retain(|dir| dir.origin().is_ok_and(|origin| origin.root == loaded.root));
    projects
}

/// Shows the settings at the terminal, and returns whether the user now trusts them.
pub async fn ask(Untrusted { root, risks, .. }: &Untrusted) -> Result<bool, Failure> {
    note(format_args!(
        "{} has settings that need your trust:{}\n",
        root.display(),
        RiskListing(risks)
    ));
    let is_trusted = confirm("Trust these settings?").await;
    match is_trusted {
        true => Trust::of(root)?.grant(risks)?,
        false => note("Nothing was started. `volery trust` asks again."),
    }
    Ok(is_trusted)
}

/// What `check` says of the risky settings.
pub struct TrustSummary {
    trusted: Vec<Risk>,
    waiting: Vec<Risk>,
}

impl TrustSummary {
    pub fn of(loaded: &Loaded) -> Result<Self, Failure> {
        let (trust, mut risks) = (Trust::of(&loaded.root)?, trust::risks_of(loaded, Work::Any));
        risks.retain(|risk| !risk.is_users_own);
        let waiting = if trust::is_blanket() { Vec::new() } else { trust.lacking(&risks) };
        risks.retain(|risk| !waiting.contains(risk));
        Ok(Self { trusted: risks, waiting })
    }

    /// The untrusted settings, in the same form as the other lines of `check --json`.
    pub fn notices(&self) -> Vec<Value> {
        let notice = |risk: &Risk| {
            let message = format!("`{}` is not trusted", risk.setting);
            json!({"severity": "notice", "message": message, "help": "run `volery trust`", "risk": risk})
        };
        self.waiting.iter().map(notice).collect()
    }
}

impl fmt::Display for TrustSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (state, risks) in
            [("are trusted", &self.trusted), ("wait for `volery trust`", &self.waiting)]
        {
            if !risks.is_empty() {
                write!(f, "\n\nRisky settings that {state}:{}", RiskListing(risks))?;
            }
        }
        Ok(())
    }
}
