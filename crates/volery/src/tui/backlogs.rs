//! Backlogs as rows, each followed by its tasks under their names.

use std::cmp::Reverse;

use volery_project::{BacklogStatus, BacklogView, Error, ItemState, ItemView};
use volery_service::Accounts;
use volery_spec::text::one_line;

use super::model::{Indicator, OnPress, Row, RowId, UiAction};
use super::rows::{ABOUT_CHARS, RowReader, binding, cost};

/// The most backlogs that are listed, and the most tasks under them all.
const BACKLOGS: usize = 10;
const ITEMS: usize = 400;

/// Also returns how many backlogs and tasks were left out. `tasks` has the rows that are read already.
pub fn read(
    reader: &RowReader<'_>,
    tasks: &[Row],
    accounts: &mut Accounts,
) -> Result<(Vec<Row>, usize), Error> {
    let mut teams: Vec<_> = reader.project.teams().filter(|it| it.backlog.is_some()).collect();
    teams.sort_by_key(|team| (team.completed_at.is_some(), Reverse(team.number)));
    let (mut rows, mut room, mut left_out) =
        (Vec::new(), ITEMS, teams.len().saturating_sub(BACKLOGS));
    for team in teams.into_iter().take(BACKLOGS) {
        let mut backlog = accounts.read(reader.view, team.id.as_str())?;
        rows.push(backlog_row(reader, &backlog));
        if backlog.tasks.len() > room {
            backlog.tasks.sort_by_key(|item| {
                indicator_of(item.status) == Indicator::Idle || item.status == ItemState::Landed
            });
            left_out += backlog.tasks.drain(room..).len();
        }
        room -= backlog.tasks.len();
        for item in &backlog.tasks {
            rows.extend(item_row(reader, item, tasks)?);
        }
    }
    Ok((rows, left_out))
}

fn backlog_row(reader: &RowReader<'_>, backlog: &BacklogView) -> Row {
    let BacklogView { team_id, branch, status, .. } = backlog;
    let indicator = match status {
        BacklogStatus::Running => Indicator::Busy,
        BacklogStatus::InputRequired => Indicator::NeedsPerson,
        BacklogStatus::Landed => Indicator::Good,
        BacklogStatus::Halted | BacklogStatus::Incomplete => Indicator::Bad,
    };
    let question = format!("Cancel the backlog for {branch}? Running its file again resumes it.");
    let cancel = OnPress::Confirm(question, UiAction::CancelTeam(team_id.clone()));
    let is_open = backlog.ended_at.is_none();
    let (landed, all) = (backlog.count(ItemState::Landed), backlog.tasks.len());
    let file = backlog.file.file_name().unwrap_or_default().display();
    Row {
        about: format!("{landed} of {all} landed · {file}"),
        cost: cost(backlog.usage),
        bindings: Vec::from_iter(is_open.then(|| binding('c', "cancel", cancel))),
        ..reader.row(RowId::Backlog(team_id.clone()), branch, status, indicator)
    }
}

/// `None` for a task that has been cleaned up, which only the account still lists.
fn item_row(reader: &RowReader<'_>, item: &ItemView, tasks: &[Row]) -> Result<Option<Row>, Error> {
    let Some(task) = item.task_id.as_ref().and_then(|id| reader.project.task(id.as_str())) else {
        return Ok(None);
    };
    let Row { since, pending_reply, bindings, .. } =
        match tasks.iter().find(|row| row.name == task.id.as_str()) {
            Some(row) => row.clone(),
            None => reader.task(task)?,
        };
    let about = match (&item.needs, &item.why) {
        (Some(need), _) => need.message.clone(),
        (None, Some(why)) => why.clone(),
        _ if item.status == ItemState::Waiting => format!("after {}", item.after.join(", ")),
        _ => item.objective.clone(),
    };
    let (id, indicator) = (RowId::Item(task.id.clone()), indicator_of(item.status));
    Ok(Some(Row {
        about: one_line(&about, ABOUT_CHARS),
        cost: cost(item.usage),
        since,
        pending_reply,
        bindings,
        ..reader.row(id, &item.name, item.status, indicator)
    }))
}

fn indicator_of(state: ItemState) -> Indicator {
    use ItemState::*;
    match state {
        Landed => Indicator::Good,
        Merging | InReview | Checking | Working => Indicator::Busy,
        InputRequired => Indicator::NeedsPerson,
        Queued | Waiting | HeldUp => Indicator::Idle,
        Failed => Indicator::Bad,
    }
}
