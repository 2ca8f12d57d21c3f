//! A project's rule on commands, hosts or tools, in the words of Claude Code's settings.

use volery_spec::{Rule, Tool};

/// Claude Code's tools, by the tool of ours that rules know them as.
const TOOLS: [(Tool, &[&str]); 5] = [
    (Tool::Shell, &["Bash", "Monitor", "PowerShell"]),
    (Tool::FileRead, &["Read", "Grep", "Glob"]),
    (Tool::FileWrite, &["Write"]),
    (Tool::FilePatch, &["Edit", "NotebookEdit"]),
    (Tool::WebFetch, &["WebFetch", "WebSearch"]),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fit {
    /// Every call that the rule may be about, since Volery then judges each.
    Wide,
    /// Only those that it is plainly about, since Claude Code's decision is final.
    Close,
}

/// Empty for a rule on paths.
pub(super) fn spelled(rule: &Rule, fit: Fit) -> Vec<String> {
    let is_about = |tool: Tool| rule.names(&tool.into());
    if let Some(prefix) = rule.command().filter(|_| is_about(Tool::Shell)) {
        return command(&prefix.0, fit).iter().map(|it| format!("Bash({it})")).collect();
    }
    if let Some(host) = rule.host().filter(|_| is_about(Tool::WebFetch)) {
        let name = host.0.split(':').next().unwrap_or_default();
        return vec![format!("WebFetch(domain:{name})")];
    }
    if rule.topic().is_some() {
        return Vec::new();
    }
    let alike = TOOLS.iter().filter(|(tool, _)| is_about(*tool)).flat_map(|(_, names)| *names);
    let pattern = rule.tool().map_or("", |pattern| pattern.as_str());
    let own = match pattern.strip_prefix("cli.").unwrap_or(pattern) {
        // Volery's own server fits this too.
        "*" => (fit == Fit::Wide).then(|| "mcp__*".into()),
        _ if !pattern.starts_with("cli.") => None,
        name => Some(match name.split_once('.') {
            Some((server, tool)) => format!("mcp__{server}__{tool}"),
            None => name.into(),
        }),
    };
    alike.map(|name| name.to_string()).chain(own).collect()
}

fn command(prefix: &str, fit: Fit) -> Vec<String> {
    let mut words = prefix.split_whitespace();
    let Some(program) = words.next().and_then(|it| it.rsplit('/').next()) else {
        return Vec::new();
    };
    let rest: Vec<_> = words.collect();
    match (fit, &rest[..]) {
        (Fit::Wide, []) => vec![format!("*{program}"), format!("*{program} *")],
        (Fit::Wide, _) => vec![format!("*{program} *{}*", rest.join("*"))],
        (Fit::Close, _) => {
            let rest: String = rest.iter().map(|word| format!(" {word}")).collect();
            let mut starts = vec![format!("{program}{rest}"), format!("/*/{program}{rest}")];
            starts.extend((!rest.is_empty()).then(|| format!("{program} -*{rest}")));
            starts.into_iter().flat_map(|start| [format!("{start} *"), start]).collect()
        }
    }
}
