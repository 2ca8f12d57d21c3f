//! Checks what a shape cannot: that names refer to something, and that settings fit together.
//!
//! The checks run even when other errors were found. So they judge only what is written, and report
//! something as missing only if no other error could be hiding it.

mod agents;
mod backend;
mod coders;
mod commands;
mod delegation;
mod messaging;
mod models;
mod mounts;
mod permissions;
mod services;
mod tasks;
mod tiers;
mod tools;

use volery_spec::{AgentId, AgentSpec, McpServer, Spec, USER};

use crate::Env;
use crate::names::is_variable_name;
use crate::report::{ProblemSubject, Reporter};
use crate::settings::Cursor;

pub fn run(spec: &Spec, top: Cursor, env: Env, report: &mut Reporter) {
    let mut checker = Checker { spec, top, report };
    checker.agents();
    checker.models();
    checker.tools();
    checker.permissions();
    checker.delegation();
    checker.services();
    checker.backend();
    checker.mounts(env);
    checker.messaging();
    checker.coders();
    checker.tasks();
    checker.commands();
}

/// Checks the engines, the role and the commands that one section of a backlog names.
pub fn backlog_section(spec: &Spec, at: Cursor, report: &mut Reporter) {
    let mut checker = Checker { spec, top: Cursor::top(None), report };
    let texts = |key| at.get(key).items().filter_map(|at| Some((at.text()?, at)));
    texts("agent").for_each(|(kind, at)| checker.kind_reference(&kind.into(), at));
    texts("checks").for_each(|(command, at)| checker.command(command, at));
    checker.role_reference(at.get("role").text().map(AgentId::from).as_ref(), at.get("role"));
}

type AgentEntry<'a> = (&'a AgentId, &'a AgentSpec, Cursor<'a>);

/// Every agent and profile, with where it is written.
pub fn entries<'a>(spec: &'a Spec, top: Cursor<'a>) -> impl Iterator<Item = AgentEntry<'a>> {
    let profiles = spec.profiles.iter();
    agent_entries(spec, top)
        .chain(profiles.map(move |(id, it)| (id, it, top.get("profiles").get(id.as_str()))))
}

/// The agents of the team and on standby, but for discovered ones, which no setting holds.
fn agent_entries<'a>(spec: &'a Spec, top: Cursor<'a>) -> impl Iterator<Item = AgentEntry<'a>> {
    let placed = move |key, all: &'a indexmap::IndexMap<AgentId, AgentSpec>| {
        all.iter().map(move |(id, entry)| (id, entry, top.get(key).get(id.as_str())))
    };
    placed("agents", &spec.agents)
        .chain(placed("standby", &spec.standby).filter(|it| it.2.is_written()))
}

/// Checks one server that is not among the project's settings.
pub fn mcp_server(name: &str, server: &McpServer, at: Cursor, report: &mut Reporter) {
    Checker { spec: &Spec::default(), top: Cursor::top(None), report }.mcp_server(name, server, at);
}

struct Checker<'a> {
    spec: &'a Spec,
    top: Cursor<'a>,
    report: &'a mut Reporter,
}

impl<'a> Checker<'a> {
    fn entries(&self) -> impl Iterator<Item = AgentEntry<'a>> + use<'a> {
        entries(self.spec, self.top)
    }

    /// Whether `id` is an agent, or might be one once another error is fixed.
    fn may_be_agent(&self, id: &str) -> bool {
        let agents = self.top.get("agents");
        let is_unclear = |key: &str| agents.get(key).get("count").is_doubtful();
        self.spec.member(id).is_some()
            || is_unclear(id)
            || id.rsplit_once('-').is_some_and(|(key, _)| is_unclear(key))
    }

    fn unknown_agent(
        &mut self,
        id: &str,
        at: impl Into<ProblemSubject>,
        shown: &str,
        also: &[&str],
    ) {
        // For an entry with a `count`, the first few ids and the last are enough to suggest from.
        let ids = self.spec.agents.iter().flat_map(|(key, entry)| {
            let first = entry.members(key).take(8).map(|member| member.id.to_string());
            first.chain((entry.size() > 8).then(|| format!("{key}-{}", entry.size())))
        });
        let choices = ids.chain(also.iter().map(|name| name.to_string()));
        self.report.error(at, format!("unknown agent {shown}")).suggest(id, choices);
    }

    fn agent_reference(&mut self, id: &str, at: Cursor) {
        self.reference(id, at, &[]);
    }

    fn recipient_reference(&mut self, id: &str, at: Cursor) {
        self.reference(id, at, &[USER]);
    }

    fn reference(&mut self, id: &str, at: Cursor, also: &[&str]) {
        // A project with no agents still renders the default coordinator, and must load again.
        let is_idle_default = self.spec.agents.is_empty() && id == "pm";
        if !at.is_written() || also.contains(&id) || is_idle_default {
        } else if self.spec.member(id).is_some() && !self.spec.is_on_team(id) {
            self.report
                .error(at, format!("{} is on standby, and not on the team", at.show(id)))
                .help("put its file in `.volery/agents`, without `joins_team: false`");
        } else if !self.may_be_agent(id) {
            self.unknown_agent(id, at, &at.show(id), also);
        }
    }

    /// A key pasted where its variable's name belongs is a common slip, so the value is not shown.
    fn variable_name(&mut self, name: Option<&str>, section: Cursor, path: &str) {
        let at = section.path(path);
        if let Some(location) =
            at.location().filter(|_| name.is_some_and(|name| !is_variable_name(name)))
        {
            self.report.conceal(location);
            self.report
                .error(at, format!("`{path}` must be the name of an environment variable"))
                .help("write the name alone, such as `MY_KEY`, with no `${}` and not its value");
        }
    }
}
