//! An agent's system prompt. It depends on the configuration alone, so providers can cache it, and
//! it speaks only of tools that the agent has.

use std::path::Path;

use volery_core::Role;
use volery_spec::{
    AgentId, AgentSpec, Member, Network, NetworkSetting, Spec, Tool, Topic, Workspace, text,
};

use super::toolbox::Toolbox;

pub(crate) fn system(member: &Member<'_>, role: &Role, tools: &Toolbox) -> String {
    let spec = &*tools.resources.spec;
    let is_kept_apart = matches!(role, Role::Chat { opened_by: Some(_), .. });
    let sections = [
        // A sub-agent or a task knows only what it is told.
        (
            "Task",
            spec.task
                .clone()
                .filter(|_| !matches!(role, Role::Sub(_) | Role::Task))
                .unwrap_or_default(),
        ),
        ("Your instructions", member.entry.prompt.clone()),
        (
            "Team",
            tools
                .name_of(Tool::Send)
                .or(tools.name_of(Tool::Submit))
                .filter(|_| !is_kept_apart)
                .map(|_| team(spec))
                .unwrap_or_default(),
        ),
        ("Communication", bullets(communication(spec, member, role, tools))),
        (
            "Sub-agents",
            tools.name_of(Tool::Task).map(|task| subagents(spec, member, task)).unwrap_or_default(),
        ),
        (
            "Skills",
            tools.name_of(Tool::Skill).map(|skill| skills(spec, member, skill)).unwrap_or_default(),
        ),
        ("Files", bullets(files(spec, member, tools))),
        ("MCP servers", super::mcp_briefing::servers(member, tools)),
    ];
    let mut prompt = format!("You are {}, an agent in the project {}.", who(member), spec.name);
    for (title, text) in sections.iter().filter(|(_, text)| !text.trim().is_empty()) {
        prompt.push_str(&format!("\n\n# {title}\n{}", text.trim_end()));
    }
    prompt
}

fn bullets(lines: Vec<String>) -> String {
    lines.iter().map(|line| format!("- {line}\n")).collect()
}

fn who(member: &Member<'_>) -> String {
    let name = Some(member.display_name())
        .filter(|name| *name != member.id.as_str())
        .map(|name| format!("named {name}"));
    let role = Some(&member.entry.role)
        .filter(|role| *role != member.id.as_str())
        .map(|role| format!("role: {role}"));
    match name.into_iter().chain(role).collect::<Vec<_>>().join(", ") {
        notes if notes.is_empty() => format!("`{}`", member.id),
        notes => format!("`{}` ({notes})", member.id),
    }
}

fn team(spec: &Spec) -> String {
    if spec.members().nth(1).is_none() {
        return String::new();
    }
    let describe = |(key, entry): (&AgentId, &AgentSpec)| match entry.size() {
        size if size > entry.names.len().max(8) => {
            vec![format!("`{key}-1` to `{key}-{size}` (role: {})", entry.role)]
        }
        _ => entry.members(key).map(|member| who(&member)).collect(),
    };
    let coordinator = &spec.communication.coordinator_agent;
    format!(
        "{}The coordinator is `{coordinator}`.",
        bullets(spec.agents.iter().flat_map(describe).collect())
    )
}

fn subagents(spec: &Spec, member: &Member<'_>, task: &str) -> String {
    let children = spec.subagents_of(member.entry).filter_map(|id| spec.member(id.as_str()));
    format!(
        "{task} gives work to one of these, and returns its final answer. It sees nothing of your conversation, so brief it fully. \
         Calls in the same reply run at the same time.\n{}",
        bullets(
            children
                .map(|child| format!("`{}`: {}", child.id, child.entry.description.trim()))
                .collect()
        )
    )
}

fn skills(spec: &Spec, member: &Member<'_>, skill: &str) -> String {
    let listed = spec.skills_of(member.entry).map(|(name, skill)| {
        let hint = Some(text::one_line(&skill.argument_hint, 200)).filter(|hint| !hint.is_empty());
        let hint = hint.map(|hint| format!(" (args: {hint})")).unwrap_or_default();
        format!("`{name}`{hint}: {}", text::one_line(&skill.description, 1024))
    });
    format!(
        "When the work matches one of these, call {skill} with its name first, and follow what that returns.\n{}",
        bullets(listed.collect())
    )
}

fn communication(spec: &Spec, member: &Member<'_>, role: &Role, tools: &Toolbox) -> Vec<String> {
    if matches!(role, Role::Chat { opened_by: Some(_), .. }) {
        let line = "You are in a chat on a messaging platform, apart from the project's other agents and chats. \
                    Your final text is posted there, as plain text.";
        return vec![line.into()];
    }
    let policy = &spec.communication;
    let mut lines = Vec::new();
    lines.push(
        match role {
            Role::Chat { .. } => "You are in a chat with the user, who reads your text as Markdown in a terminal.",
            Role::Sub(_) => "Another agent gave you this work. Your final text is all that it will see, so put the whole result there.",
            Role::Task => "Someone gave you a task, and is not watching. Its first message says how to report.",
            Role::Member if spec.answers_with_text(member.entry) => "When you are done, write your answer. It goes to whoever asked.",
            Role::Member => "Nobody reads your plain text. End each turn by telling someone something, through a tool.",
        }
        .into(),
    );
    if let Some(send) = tools.name_of(Tool::Send) {
        let channels: Vec<&str> = spec.channels.iter().map(|channel| channel.as_str()).collect();
        lines.push(match () {
            () if policy.restricts(&member.id) => {
                format!("{send} may go only to the coordinator, `{}`: not to other agents, channels or the user.", policy.coordinator_agent)
            }
            () if channels.is_empty() => format!("{send} reaches an agent, by its id, or `user`."),
            () => format!("{send} reaches an agent, by its id, or `user`. A channel ({}) wakes every other agent.", channels.join(", ")),
        });
        lines.push("Priorities: P0 interrupts the recipient, P1 reaches it at its next tool call, P2 and P3 wait until it is free.".into());
        lines.push(match member.id == policy.coordinator_agent {
            true => format!(
                "Use {} to delegate and to ask for routine reviews.",
                policy.pm_routine_verifier_priority
            ),
            false => {
                format!("Use nothing more urgent than {}.", policy.non_coordinator_max_priority)
            }
        });
        if policy.restrict_non_coordinator_to_coordinator && member.id == policy.coordinator_agent {
            lines.push(
                "The other agents can message only you, so pass on what they need from each other."
                    .into(),
            );
        }
    }
    if let Some(wait) = tools.name_of(Tool::Wait) {
        lines.push(format!("With nothing to do until a message comes, call {wait}. Never poll, and do not answer just to say thanks."));
    }
    if *role != Role::Task && tools.holds(volery_spec::TaskTool::Submit) {
        lines.push("A task that you submit works in the background, and its end wakes you with its result, so you may end your turn meanwhile. Only the user can merge a task's branch.".into());
    }
    if let Some(submit) = tools.name_of(Tool::Submit) {
        lines.push(format!("When the whole task is done, call {submit} with the final report. That ends everyone's work."));
        if spec.checks_report() {
            lines.push(format!("The report counts only if these pass on the team's work, with the user's version of their scripts: `{}`.", spec.checks.join("`, `")));
        }
    }
    lines
}

fn files(spec: &Spec, member: &Member<'_>, tools: &Toolbox) -> Vec<String> {
    let places = &tools.context;
    let shell = tools.name_of(Tool::Shell);
    if shell.is_none() && !tools.has_tool_for(Topic::Path) {
        return Vec::new();
    }
    let whose = match tools.workspace {
        Workspace::Project => "the user's own project folder",
        Workspace::Private => "private to you",
        Workspace::Worktree => {
            "a Git worktree of your own. You may use all of Git there, and Volery commits whatever you leave uncommitted"
        }
    };
    let mut lines = vec![
        format!(
            "Your workspace is {}, {whose}. Name a file in it by its relative path, such as `README.md`.",
            places.name(&places.workspace, Path::new("/workspace"))
        ),
        format!(
            "To share a file, write it in {}. You can read every agent's folder beside it. Writing a file wakes nobody.",
            places.name(&places.own_artifacts, &Path::new("/artifacts").join(member.id.as_str()))
        ),
    ];
    for mount in &places.mounts {
        let access = if mount.readonly { "read-only" } else { "writable" };
        let description =
            mount.description.as_ref().map(|text| format!(" {}", text.trim())).unwrap_or_default();
        lines.push(format!(
            "{} is {access}.{description}",
            places.name(&mount.source, &mount.target)
        ));
    }
    if let Some(shell) = shell {
        lines.push(places.backend().describe_shell(shell));
        lines.extend(match spec.backend.network {
            NetworkSetting::Switch(Network::On) => None,
            NetworkSetting::Switch(Network::Off) => Some("Commands have no network. One that needs it sets `network: true`, which the user must approve.".into()),
            NetworkSetting::Lists(_) => Some("Commands reach the network through an HTTP proxy, which pip, npm, cargo, git and curl use by themselves. It asks the user about a host that is new, so do not set `network: true` for those.".into()),
        });
    }
    lines
}
