//! Reads the sub-agents, skills and MCP servers that people keep for other programs.
//!
//! Nobody wrote these files for Volery. So the project's own definitions win, a fault only leaves its
//! file out, and no key is read that would give a right. A server is the exception, and needs trust.

mod agents;
mod servers;

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use volery_secrets::{Literal, MASK, is_secret_file};
use volery_spec::{AgentSpec, Spec, ToolName};

use crate::folder::search_paths::{
    MCP_FILE, OtherFolder, SKILL_FILE, other_agent_folders, other_skill_folders, skill_file,
    skills_below,
};
use crate::folder::skills;
use crate::report::Reporter;
use crate::root::real;
use crate::{Diagnostic, DiagnosticLevel, Diagnostics, Env};

const MAX_REMARKS: usize = 12;

/// What a load took from such files.
#[derive(Default)]
pub struct Discovered {
    pub skills: Vec<String>,
    pub is_any: bool,
}

/// Adds to a `spec` that has all of its own.
pub fn add(spec: &mut Spec, root: &Path, env: Env, report: &mut Reporter) -> Discovered {
    let mut reader = OtherReader { root, report, remarks: IndexSet::new(), first: None };
    let size = |spec: &Spec| spec.standby.len() + spec.skills.len() + spec.mcp_servers.len();
    let (before, own_skills) = (size(spec), spec.skills.len());
    // A coding CLI reads these files itself.
    if own_loops(spec).next().is_some() {
        if spec.discovery.agents {
            other_agent_folders(root, env).iter().for_each(|it| reader.agents(spec, it));
        }
        if spec.discovery.mcp_servers {
            reader.servers(spec, env);
        }
        if spec.discovery.skills {
            other_skill_folders(root, env).iter().for_each(|it| reader.skills(spec, it));
        }
    }
    reader.finish();
    let skills = spec.skills.keys().skip(own_skills).cloned().collect();
    Discovered { skills, is_any: size(spec) > before }
}

/// The notices that may say why an agent or a server among the `errors` is unknown.
pub fn left_out(report: &Reporter, errors: &Diagnostics) -> Vec<Diagnostic> {
    let is_any_unknown = errors.iter().any(|it| it.message.starts_with("unknown "));
    let is_about_them = |file: &str| file.contains(".claude/agents/") || file.ends_with(MCP_FILE);
    let mut notices = report.finish(DiagnosticLevel::Notice).list;
    notices.retain(|it| {
        is_any_unknown
            && it.file.as_deref().is_some_and(is_about_them)
            && it.message.contains("left out")
    });
    notices
}

/// The configured agents and roles that work on the built-in loop.
fn own_loops(spec: &Spec) -> impl Iterator<Item = &AgentSpec> {
    let agents = spec.agents.values().chain(spec.standby.values().filter(|it| !it.discovered));
    let for_tasks = spec.submit.agent.as_ref().is_some_and(|kind| kind.is_built_in());
    let roles = spec.roles().into_values().filter(move |_| for_tasks);
    agents.filter(|it| it.coder().is_none()).chain(roles)
}

/// Whether an agent could call a tool of this server.
fn is_wanted(spec: &Spec, server: &str) -> bool {
    let starts = [format!("mcp.{server}."), format!("mcp__{server}__")];
    let listed = spec.agents.values().flat_map(|it| &it.subagents);
    let listed = listed.filter_map(|id| spec.standby.get(id));
    own_loops(spec).chain(listed).flat_map(|agent| &agent.tools).any(|pattern| {
        pattern.matches(&ToolName::mcp(server, ""))
            || starts.iter().any(|start| pattern.as_str().starts_with(start))
    })
}

struct OtherReader<'a> {
    root: &'a Path,
    report: &'a mut Reporter,
    /// What has no effect. A collection repeats it in every file, so it is told once.
    remarks: IndexSet<String>,
    first: Option<PathBuf>,
}

impl OtherReader<'_> {
    fn skills(&mut self, spec: &mut Spec, folder: &OtherFolder) {
        // Links often lead to one skill by two ways.
        let mut seen: IndexSet<_> =
            spec.skills.values().filter_map(|it| it.folder.clone()).collect();
        for (name, path) in skills_below(&folder.path, None).0 {
            let file = skill_file(&path);
            if spec.skills.contains_key(&name) || !seen.insert(real(&path)) {
                continue;
            }
            // Agents can read all of a skill's folder, and no rule keeps its text from them.
            let is_skill =
                real(&file).file_name().is_some_and(|it| it.eq_ignore_ascii_case(SKILL_FILE));
            let is_apart = is_skill && !self.root.starts_with(real(&path));
            if !(is_apart && self.stays_within(folder, &path) && self.stays_within(folder, &file)) {
                self.leave_out(&file, "it is a link that leads elsewhere");
                continue;
            }
            let mut scratch = Reporter::default();
            let Some(mut skill) = skills::read(&name, &path, spec, &mut scratch) else {
                if let Some(why) = scratch.finish(DiagnosticLevel::Notice).list.pop() {
                    self.report.notice(&*file, why.message);
                }
                continue;
            };
            // It could name a provider that the user never chose.
            skill.model.take_if(|name| !spec.backend.runner.models.presets.contains_key(name));
            for text in [&mut skill.description, &mut skill.instructions, &mut skill.argument_hint]
            {
                mask(text);
            }
            self.remark(folder, &file, &scratch, |message| message.contains("has no effect"));
            spec.skills.insert(name, skill);
        }
    }

    /// Whether the path is the user's own, or no link takes it out of the repository's ordinary files.
    fn stays_within(&self, folder: &OtherFolder, path: &Path) -> bool {
        let real = real(path);
        let Some(top) = &folder.repository else { return true };
        let within = real.strip_prefix(top);
        within.is_ok_and(|it| it.iter().all(|part| part != ".git")) && !is_secret_file(&real)
    }

    fn leave_out(&mut self, file: &Path, why: &str) {
        self.report.notice(file, format!("this file is left out: {why}"));
    }

    /// Keeps the chosen notices of `scratch`. The user's own files would repeat theirs in every project.
    fn remark(
        &mut self,
        folder: &OtherFolder,
        file: &Path,
        scratch: &Reporter,
        is_chosen: fn(&str) -> bool,
    ) {
        for notice in scratch.finish(DiagnosticLevel::Notice).list {
            if folder.repository.is_some() && is_chosen(&notice.message) {
                self.first.get_or_insert_with(|| file.into());
                self.remarks.insert(notice.message);
            }
        }
    }

    fn finish(self) {
        let Some(first) = self.first else { return };
        let more = if self.remarks.len() > MAX_REMARKS { "; …" } else { "" };
        let remarks: Vec<_> = self.remarks.into_iter().take(MAX_REMARKS).collect();
        self.report
            .notice(&*first, "a part of the files for other programs is not used")
            .help(format!("{}{more}", remarks.join("; ")));
    }
}

/// The first error of a trial, on one line.
fn first_error(scratch: &Reporter) -> Option<String> {
    let error = scratch.finish(DiagnosticLevel::Error).list.into_iter().next()?;
    Some(error.line.map_or(String::new(), |line| format!("line {line}: ")) + &error.message)
}

/// A `Spec` holds no secret, and these are mostly examples that need no notice.
fn mask(text: &mut String) {
    for literal in Literal::in_prose(text).into_iter().rev() {
        text.replace_range(literal.span, MASK);
    }
}
