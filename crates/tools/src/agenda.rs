//! The arguments of the plan and schedule tools. The core carries them out.

use volery_spec::text::one_line;
use volery_spec::{AgendaOp, Cadence, ItemStatus, PlanEdit, Priority, ScheduleOrder, Start, Tool};

use crate::arguments::{Arguments, Result, bad};
use crate::definitions::Kind::{Choice, Flag, Integer, Text};
use crate::definitions::{Parameter, optional, required};

const MAX_NAME_BYTES: usize = 300;
const MAX_LINE_BYTES: usize = 1000;
const MAX_TEXT_BYTES: usize = 16_384;

type Op = AgendaOp<String>;

const TARGET: Parameter = optional("targetAgent", Text, "Who is nudged. Default: the coordinator");
const INSTRUCTIONS: Parameter = optional("instructions", Text, "Repeated in each nudge");
const COOLDOWN: Parameter = optional("nudgeCooldownMs", Integer, "Default 60000");
const MAX_NUDGES: Parameter = optional("maxNudges", Integer, "Default 0: no limit");

pub(crate) const CREATE: &[Parameter] = &[
    required("title", Text, ""),
    required("itemsText", Text, "One item on each line"),
    TARGET,
    INSTRUCTIONS,
    COOLDOWN,
    MAX_NUDGES,
    optional("replaceActive", Flag, "Abandon an unfinished plan"),
];

pub(crate) const STATUS: &[Parameter] = &[optional("includeArchived", Flag, "")];

pub(crate) const UPDATE: &[Parameter] = &[
    optional("title", Text, ""),
    optional("itemsText", Text, "One item on each line"),
    optional("itemMode", Choice(&["append", "replace"]), "Default append"),
    optional("targetAgent", Text, "Who is nudged"),
    INSTRUCTIONS,
    optional("clearInstructions", Flag, ""),
    optional("nudgeCooldownMs", Integer, ""),
    optional("maxNudges", Integer, "0: no limit"),
];

pub(crate) const ITEM: &[Parameter] = &[
    required("status", Choice(&["tbd", "done", "wont_do"]), ""),
    optional("itemId", Text, "Such as item_2. Give this or `itemIndex`"),
    optional("itemIndex", Integer, "From 1"),
    optional("text", Text, "Rewords the item"),
    optional("note", Text, ""),
    optional("clearNote", Flag, ""),
];

pub(crate) const CLOSE: &[Parameter] = &[
    optional("status", Choice(&["done", "abandoned"]), "Default done, which needs no item tbd"),
    optional("reason", Text, ""),
];

macro_rules! schedule_parameters {
    ($($own:expr,)*) => {
        &[
            required("body", Text, ""),
            $($own,)*
            optional("timezone", Text, "An IANA name. Default UTC"),
            optional("recipient", Text, "An agent id or `user`. Default: the coordinator"),
            optional("channel", Text, "In place of `recipient`"),
            optional("sender", Text, "A label. Default scheduler"),
            optional("priority", Choice(&["P0", "P1", "P2", "P3"]), "Default P3"),
            optional("waitForQuiet", Flag, "Hold it while the recipient is at work"),
        ]
    };
}

pub(crate) const ONCE: &[Parameter] = schedule_parameters![
    optional("at", Text, "ISO 8601. Give this or a delay, whose parts add up"),
    optional("afterMs", Integer, ""),
    optional("afterSeconds", Integer, ""),
    optional("afterMinutes", Integer, ""),
    optional("afterHours", Integer, ""),
    optional("afterDays", Integer, ""),
];

pub(crate) const RECURRING: &[Parameter] = schedule_parameters![
    optional("everyMs", Integer, ""),
    optional("everyMinutes", Integer, ""),
    optional("everyHours", Integer, ""),
    optional("everyDays", Integer, ""),
    optional("weekday", Choice(&["sun", "mon", "tue", "wed", "thu", "fri", "sat"]), ""),
    optional("time", Text, "HH:MM, on `weekday` or else daily"),
    optional("cron", Text, "Five fields"),
    optional("startAt", Text, "ISO 8601"),
];

pub(crate) const LIST: &[Parameter] = &[optional("includeInactive", Flag, "")];
pub(crate) const CANCEL: &[Parameter] = &[required("id", Text, "")];

const DELAYS: [(&str, u64); 5] = [
    ("afterMs", 1),
    ("afterSeconds", 1000),
    ("afterMinutes", 60_000),
    ("afterHours", 3_600_000),
    ("afterDays", 86_400_000),
];

const INTERVALS: [(&str, u64); 4] = [
    ("everyMs", 1),
    ("everyMinutes", 60_000),
    ("everyHours", 3_600_000),
    ("everyDays", 86_400_000),
];

pub(crate) fn parse(tool: Tool, arguments: &Arguments) -> Result<Op> {
    let flag = |name| arguments.flag(name).map(Option::unwrap_or_default);
    Ok(match tool {
        Tool::PlanCreate => Op::CreatePlan {
            title: arguments.filled("title", MAX_LINE_BYTES).map(|title| line(&title))?,
            edit: arguments.text("itemsText").and_then(|_| edit(arguments, true))?,
            replaces_active: flag("replaceActive")?,
        },
        Tool::PlanStatus => Op::ShowPlan { with_archived: flag("includeArchived")? },
        Tool::PlanUpdate => {
            let replaces_items = arguments.choice("itemMode")? == Some("replace");
            let title = optional_line(arguments, "title")?;
            let clears_instructions = clears(arguments, "instructions", "clearInstructions")?;
            let edit = PlanEdit { clears_instructions, ..edit(arguments, replaces_items)? };
            Op::UpdatePlan { title, edit, replaces_items }
        }
        Tool::PlanItem => set_item(arguments)?,
        Tool::PlanClose => Op::ClosePlan {
            abandons: arguments.choice("status")? == Some("abandoned"),
            reason: optional_line(arguments, "reason")?,
        },
        Tool::ScheduleOnce => schedule(arguments, Cadence::Once, Some(moment(arguments)?))?,
        Tool::ScheduleRecurring => {
            schedule(arguments, cadence(arguments)?, name(arguments, "startAt")?.map(Start::At))?
        }
        Tool::ScheduleList => Op::ListSchedules { with_inactive: flag("includeInactive")? },
        _ => match number(arguments, "id", "schedule")? {
            Some(id) => Op::CancelSchedule(id as u64),
            None => return arguments.missing("id"),
        },
    })
}

fn line(text: &str) -> String {
    one_line(text, MAX_LINE_BYTES)
}

fn optional_line(arguments: &Arguments, name: &str) -> Result<Option<String>> {
    Ok(arguments.optional(name, MAX_LINE_BYTES)?.as_deref().map(line))
}

fn name(arguments: &Arguments, name: &str) -> Result<Option<String>> {
    Ok(arguments.optional(name, MAX_NAME_BYTES)?.map(|text| text.trim().into()))
}

/// Empty text cannot ask for this, since some models give that for each argument they do not mean.
fn clears(arguments: &Arguments, name: &str, flag: &str) -> Result<bool> {
    match (arguments.flag(flag)?.unwrap_or_default(), arguments.text_or_json(name)) {
        (true, Some(_)) => bad(format!("give `{name}` or `{flag}`, and not both")),
        (clears, _) => Ok(clears),
    }
}

/// An id, with or without the word before its number.
fn number(arguments: &Arguments, name: &str, word: &str) -> Result<Option<usize>> {
    let Some(id) = arguments.text_or_json(name) else { return Ok(None) };
    let digits = id.trim().trim_start_matches(word).trim_start_matches(['_', ' ']);
    digits.parse().map(Some).or_else(|_| {
        bad(format!("`{}` is no {word}'s id, which is a number from the list", one_line(&id, 60)))
    })
}

fn edit(arguments: &Arguments, needs_items: bool) -> Result<PlanEdit<String>> {
    let text =
        arguments.optional("itemsText", Op::MOST_ITEMS * MAX_LINE_BYTES)?.unwrap_or_default();
    let lines = text.trim_start_matches('\u{feff}').lines().map(without_marker);
    let (items, ticks): (Vec<&str>, Vec<bool>) = lines.filter(|(item, _)| !item.is_empty()).unzip();
    if needs_items && items.is_empty() {
        return bad("`itemsText` must have at least one item, each on its own line");
    } else if items.len() > Op::MOST_ITEMS {
        return bad(format!("a plan holds {} items at most", Op::MOST_ITEMS));
    } else if items.iter().any(|item| item.len() > MAX_LINE_BYTES) {
        return bad(format!("an item has over {MAX_LINE_BYTES} bytes; put long text in a file"));
    }
    let count = |name| Ok(arguments.at_least(name, 0)?.map(|count| count as u64));
    Ok(PlanEdit {
        items: items.into_iter().map(line).collect(),
        ticked: (0..ticks.len()).filter(|index| ticks[*index]).collect(),
        owner: name(arguments, "targetAgent")?,
        instructions: arguments.optional("instructions", MAX_TEXT_BYTES)?,
        clears_instructions: false,
        cooldown_ms: count("nudgeCooldownMs")?,
        max_nudges: count("maxNudges")?,
    })
}

/// Takes off a bullet or a number, and a check box. Says whether that was ticked.
fn without_marker(line: &str) -> (&str, bool) {
    let line = line.trim();
    let (first, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let is_number = |digits: &str| !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit());
    let is_marker = ["-", "*", "+", "•"].contains(&first)
        || first.strip_suffix(['.', ')']).is_some_and(is_number);
    let item = if is_marker { rest.trim_start() } else { line };
    // With no space after it, `[x]` may be a link.
    match item.split_once(char::is_whitespace).unwrap_or((item, "")) {
        ("[x]" | "[X]", rest) => (rest.trim_start(), true),
        _ => (item.strip_prefix("[ ]").unwrap_or(item).trim_start(), false),
    }
}

fn set_item(arguments: &Arguments) -> Result<Op> {
    let status = match arguments.choice("status")? {
        Some("tbd") => ItemStatus::Tbd,
        Some("done") => ItemStatus::Done,
        Some(_) => ItemStatus::WontDo,
        None => return arguments.missing("status"),
    };
    // Some models fill every argument, with 0 for a number that they do not mean.
    let number = match (number(arguments, "itemId", "item")?, arguments.at_least("itemIndex", 0)?) {
        (Some(number), None | Some(0)) | (None, Some(number)) => number,
        (Some(by_id), Some(by_index)) if by_id == by_index => by_id,
        _ => return bad("give one of `itemId` and `itemIndex`"),
    };
    let (text, note) = (optional_line(arguments, "text")?, optional_line(arguments, "note")?);
    let clears_note = clears(arguments, "note", "clearNote")?;
    Ok(Op::SetItem { number, status, text, note, clears_note })
}

/// In milliseconds. `None` if no part is given.
fn sum(arguments: &Arguments, parts: &[(&str, u64)]) -> Result<Option<u64>> {
    parts.iter().try_fold(None, |sum: Option<u64>, (name, unit)| {
        let Some(count) = arguments.amount(name)? else { return Ok(sum) };
        Ok(Some(sum.unwrap_or(0).saturating_add((count * *unit as f64).round() as u64)))
    })
}

fn moment(arguments: &Arguments) -> Result<Start> {
    match (name(arguments, "at")?, sum(arguments, &DELAYS)?) {
        (Some(at), None | Some(0)) => Ok(Start::At(at)),
        (None, Some(delay)) => Ok(Start::AfterMs(delay)),
        _ => bad("give either `at` or a delay, such as `afterMinutes`"),
    }
}

fn cadence(arguments: &Arguments) -> Result<Cadence> {
    let interval = sum(arguments, &INTERVALS)?;
    let (weekday, time) = (arguments.choice("weekday")?, name(arguments, "time")?);
    match (interval, weekday, time, name(arguments, "cron")?) {
        (Some(interval), None, None, None) => Ok(Cadence::EveryMs(interval)),
        (None | Some(0), None, None, Some(cron)) => Ok(Cadence::Cron(line(&cron))),
        (None | Some(0), weekday, Some(time), None) => {
            let parts = time.split_once(':').filter(|(_, minute)| minute.len() == 2);
            match parts.map(|(hour, minute)| (hour.parse::<u8>(), minute.parse::<u8>())) {
                Some((Ok(hour @ ..24), Ok(minute @ ..60))) => {
                    Ok(Cadence::Cron(format!("{minute} {hour} * * {}", weekday.unwrap_or("*"))))
                }
                _ => bad("`time` must be HH:MM, from 00:00 to 23:59"),
            }
        }
        _ => bad(
            "give exactly one of: an interval, such as `everyHours`; `time`, with or without `weekday`; `cron`",
        ),
    }
}

fn schedule(arguments: &Arguments, cadence: Cadence, start: Option<Start>) -> Result<Op> {
    let to = match (name(arguments, "recipient")?, name(arguments, "channel")?) {
        (Some(_), Some(_)) => return bad("give `recipient` or `channel`, and not both"),
        (None, Some(channel)) => Some(format!("#{}", channel.trim_start_matches('#'))),
        (recipient, None) => recipient,
    };
    let priority = arguments.choice("priority")?.map(str::parse).transpose().or_else(bad)?;
    Ok(Op::Schedule(ScheduleOrder {
        body: arguments.filled("body", MAX_TEXT_BYTES)?,
        to,
        sender: name(arguments, "sender")?,
        priority: priority.unwrap_or(Priority::P3),
        waits_for_quiet: arguments.flag("waitForQuiet")?.unwrap_or_default(),
        cadence,
        start,
        timezone: name(arguments, "timezone")?,
    }))
}
