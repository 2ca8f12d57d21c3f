//! The programs that Volery starts, and their versions.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use volery_spec::{AgentKind, AgentSpec, NotReady, PaneBackend, Spec, Workspace, text};

use super::{Finding, State};

const VERSION_TIMEOUT: Duration = Duration::from_secs(20);

struct ProgramCheck {
    area: &'static str,
    subject: String,
    /// The program's path, or else the remedy for its absence.
    program: Result<PathBuf, NotReady>,
    /// The flag that prints its version. It is `None` for a program that the configuration names,
    /// which is not trusted to run.
    flag: Option<&'static str>,
    min_version: [u32; 2],
    is_needed: bool,
}

pub(super) async fn all(spec: &Spec, root: &Path) -> Vec<Finding> {
    let multiplexer =
        spec.multiplexer.filter(|it| it.strict || on_path(it.backend.name()).is_some());
    let pane = spec.multiplexer.map(|_| multiplexer.map_or(PaneBackend::Tmux, |it| it.backend));
    let in_panes = |backend: PaneBackend, flag, min_version| {
        tool("multiplexer", backend.name(), flag, min_version, pane == Some(backend), "panes")
    };
    let has_worktrees = spec.roles().values().any(|agent| agent.workspace == Workspace::Worktree);
    let is_local = volery_sandbox::backend(spec.backend.kind).uses_local_programs();
    let has_packs = spec.custom_packs().any(|(_, pack)| pack.needs_local_node(is_local));
    let mut checks = vec![
        tool("program", "git", "--version", [2, 38], has_worktrees, "worktrees"),
        tool("program", "node", "--version", [18, 0], has_packs, "toolpacks"),
        in_panes(PaneBackend::Tmux, "-V", [3, 0]),
        in_panes(PaneBackend::Zellij, "--version", [0, 43]),
        in_panes(PaneBackend::Herdr, "--version", [0, 5]),
    ];
    for kind in spec.agent_kinds().map(AgentKind::from).filter(|kind| !kind.is_built_in()) {
        let mut used = spec.agents.values().filter_map(AgentSpec::coder).chain(&spec.submit.agent);
        let program = volery_project::locate(spec, &kind, root);
        let is_left_to_image =
            program.is_err() && volery_project::program_for(spec, &kind, root).is_ok();
        checks.push(ProgramCheck {
            area: "coding CLI",
            subject: kind.to_string(),
            program,
            flag: spec.adapter(&kind).command.is_none().then_some("--version"),
            min_version: [0, 0],
            is_needed: !is_left_to_image && used.any(|used| *used == kind),
        });
    }
    let probes: Vec<_> = checks.into_iter().map(|checks| tokio::spawn(checks.examine())).collect();
    let mut findings = Vec::new();
    for probe in probes {
        findings.extend(probe.await);
    }
    findings
}

fn tool(
    area: &'static str,
    name: &str,
    flag: &'static str,
    min_version: [u32; 2],
    is_needed: bool,
    purpose: &str,
) -> ProgramCheck {
    let program = on_path(name).ok_or(format!("install {name} for {purpose}"));
    ProgramCheck {
        area,
        subject: name.into(),
        program: program.map_err(Into::into),
        flag: Some(flag),
        min_version,
        is_needed,
    }
}

fn on_path(name: &str) -> Option<PathBuf> {
    volery_sandbox::find_program(name, &std::env::var_os("PATH")?)
}

impl ProgramCheck {
    async fn examine(self) -> Finding {
        let Self { area, subject, min_version: [major, minor], is_needed, .. } = &self;
        let found = |detail: &str| Finding::ok(area, subject, detail);
        let (program, flag) = match (&self.program, self.flag) {
            (Err(remedy), _) => return found("not found").lacking(*is_needed, &**remedy),
            (Ok(program), None) => return found(&program.display().to_string()),
            (Ok(program), Some(flag)) => (program, flag),
        };
        let broken = if *is_needed { State::Fault } else { State::Warning };
        match version(program, flag).await {
            Err(why) => found(&why).with_remedy(broken, format!("reinstall {}", program.display())),
            Ok(line) if numbers(&line).is_some_and(|have| have < self.min_version) => {
                found(&line).with_remedy(broken, format!("upgrade it to {major}.{minor} or later"))
            }
            Ok(line) => found(&format!("{line}, {}", program.display())),
        }
    }
}

async fn version(program: &Path, flag: &str) -> Result<String, NotReady> {
    let mut command = tokio::process::Command::new(program);
    command.arg(flag).current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(VERSION_TIMEOUT, command.output())
        .await
        .map_err(|_| "does not answer")?;
    let output = output.map_err(|error| format!("does not start: {error}"))?;
    let first_line = |bytes| {
        text::one_line(String::from_utf8_lossy(bytes).lines().next().unwrap_or_default(), 120)
    };
    match output.status.success() {
        true => Ok(first_line(&output.stdout)),
        false => Err(format!("fails: {}", first_line(&output.stderr)).into()),
    }
}

/// The first two numbers of a version.
fn numbers(line: &str) -> Option<[u32; 2]> {
    let mut numbers =
        line.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    Some([numbers.next()?, numbers.next()?])
}
