//! The `tasks` of a YAML backlog.

use std::collections::HashSet;

use super::{WrittenTask, empty_objective, names};
use crate::report::{Location, Reporter, quote};
use crate::settings::Cursor;
use crate::syntax::{Node, NodeKind, Style};

pub(super) fn read<'a>(
    document: &'a Node,
    top: Cursor<'a>,
    report: &mut Reporter,
) -> Vec<WrittenTask<'a>> {
    let (mut tasks, all) = (Vec::new(), top.get("tasks"));
    for (name, entry) in document.get("tasks").into_iter().flat_map(Node::entries) {
        if let Err(reason) = names::valid_task(name) {
            report.error(entry.key, format!("invalid task name {}", quote(name))).help(reason);
        }
        let at = all.get(name);
        let objective = at.text().or(at.get("objective").text()).unwrap_or_default().trim();
        if objective.is_empty() && !at.get("objective").is_doubtful() {
            empty_objective(entry.key, report);
        }
        check_comment(entry.value.get("objective").unwrap_or(&entry.value), report);
        tasks.push(WrittenTask {
            name: name.into(),
            location: entry.key,
            objective: objective.into(),
            after: after(&entry.value),
            options: Some((&entry.value, at)),
            outline: None,
        });
    }
    if tasks.is_empty() && !all.is_doubtful() {
        report
            .error(document.get("tasks").unwrap_or(document).location, "this backlog has no tasks")
            .help("under `tasks:`, write a line such as `parser: Parse weeks in durations.`");
    }
    tasks
}

/// YAML would cut `Fix issue #12` short, and the agent would be paid to guess.
fn check_comment(objective: &Node, report: &mut Reporter) {
    let Location { file, end, .. } = objective.location;
    let rest = report.file(file).text.get(end..).unwrap_or_default();
    let comment = rest.trim_start_matches([' ', '\t']).strip_prefix('#');
    let is_plain = objective.as_scalar().is_some_and(|it| it.style == Style::Plain);
    if is_plain && comment.is_some_and(|it| it.starts_with(char::is_alphanumeric)) {
        report
            .error(objective.location, "YAML ends this objective at the `#`")
            .help("put the objective in quotes, or a space after the `#` of a comment");
    }
}

/// Each name once. They are taken as written, since a task may be called `null`.
fn after(task: &Node) -> Vec<(String, Location)> {
    let Some(NodeKind::List(items)) = task.get("after").map(|node| &node.kind) else {
        return Vec::new();
    };
    let mut seen = HashSet::new();
    let written = items.iter().filter(|item| !item.is_blank());
    let names = written.filter_map(|item| Some((&*item.as_scalar()?.text, item.location)));
    names.filter(|(name, _)| seen.insert(*name)).map(|(name, at)| (name.into(), at)).collect()
}
