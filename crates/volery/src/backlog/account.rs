//! A backlog's account, as text for the terminal.

use volery_project::{BacklogView, ItemState, ItemView, cost};
use volery_spec::text::one_line;

use crate::show::{indent, refused, table};
use crate::tasks::show::{commit, need, or_dash, paragraphs};

const OBJECTIVE_CHARS: usize = 50;
const WHY_LINES: usize = 12;
const LINE_CHARS: usize = 160;

pub fn text(backlog: &BacklogView) -> String {
    let row = |item: &ItemView| {
        [
            item.name.clone(),
            item.status.to_string(),
            match (&item.commit, item.status) {
                (Some(id), _) => commit(id).into(),
                (None, ItemState::Landed) => "no change".into(),
                (None, _) => "-".into(),
            },
            or_dash(item.engine.as_ref()),
            or_dash((item.usage.total() > 0).then(|| cost(item.usage))),
            one_line(&item.objective, OBJECTIVE_CHARS),
        ]
    };
    let heading = ["TASK", "STATUS", "COMMIT", "ENGINE", "COST", "OBJECTIVE"];
    let spent = (backlog.usage.total() > 0).then(|| format!(" Cost: {}.", cost(backlog.usage)));
    let halted = backlog.halted.as_ref().map(|why| format!("It is halted:{}", shortened(why)));
    let tests = Some(backlog.tests.lines()).filter(|lines| !lines.is_empty());
    let tests = tests.map(|lines| format!("Existing tests:{}", indent(&lines.join("\n"), "    ")));
    let next = backlog.next.iter().map(|it| format!("`{}` {}.", it.command, it.effect));
    // The end of a long account is what stays on the screen.
    paragraphs(
        [table(heading, backlog.tasks.iter().map(row))]
            .into_iter()
            .chain(reasons(backlog))
            .chain(needs(backlog))
            .chain(tests)
            .chain(refused(&backlog.refused))
            .chain(halted)
            .chain([backlog.headline()
                + &spent.unwrap_or_default()
                + &indent(&next.collect::<Vec<_>>().join("\n"), "")]),
    )
}

fn reasons(backlog: &BacklogView) -> impl Iterator<Item = String> {
    backlog.tasks.iter().filter_map(|item| {
        let what = match item.status {
            ItemState::Failed => "did not land",
            _ if item.changed_nothing() => "changed nothing",
            _ => return None,
        };
        let why = shortened(item.why.as_deref()?);
        Some(format!("{} ({}) {what}:{why}", item.name, or_dash(item.task_id.as_ref())))
    })
}

/// A limit holds every task for the same reason.
fn needs(backlog: &BacklogView) -> impl Iterator<Item = String> {
    let mut needs: Vec<_> = backlog.needs().collect();
    needs.dedup_by_key(|it| (it.message.clone(), it.command.clone()));
    needs.into_iter().map(need)
}

/// The start of a failure names the check, and its end has the result.
fn shortened(why: &str) -> String {
    let mut lines: Vec<_> = why.trim().lines().map(|line| one_line(line, LINE_CHARS)).collect();
    if lines.len() > WHY_LINES {
        lines.splice(WHY_LINES / 3..lines.len() - 2 * WHY_LINES / 3, ["...".into()]);
    }
    indent(&lines.join("\n"), "    ")
}

pub fn list(backlogs: &[BacklogView]) -> String {
    let row = |it: &BacklogView| {
        let landed = format!("{} of {}", it.count(ItemState::Landed), it.tasks.len());
        let (id, file) = (it.team_id.to_string(), it.file.display().to_string());
        [id, it.status.to_string(), landed, cost(it.usage), it.branch.clone(), file]
    };
    table(["BACKLOG", "STATUS", "LANDED", "COST", "BRANCH", "FILE"], backlogs.iter().map(row))
}
