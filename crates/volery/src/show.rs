//! Formats a project's views as text for the terminal.

use std::collections::BTreeMap;

use console::{Alignment, Style, measure_text_width, pad_str};
use serde::Serialize;
use serde_json::Value;
use volery_core::{EventKind, Message, Outlook, Status, Usage};
pub use volery_project::cost;
use volery_project::{
    ActivationView, AgentStatus, AgentView, ApprovalView, BudgetView, EventView, HistoryEntry,
    HistoryItem, MessageView, PlanView, PlatformFault, RefusedView, StatusView, Time, Tone, now,
    span,
};
use volery_spec::Limits;
use volery_spec::text::one_line;

const PLAN_TITLE_CHARS: usize = 60;

/// Local time of day, with the date unless it is today.
pub fn clock(time: Time) -> String {
    let zone = jiff::tz::TimeZone::system();
    let local = jiff::Timestamp::from_millisecond(time.0.0)
        .unwrap_or_default()
        .to_zoned_datetime(zone.clone());
    let is_today = local.date() == jiff::Timestamp::now().to_zoned_datetime(zone).date();
    local.strftime(if is_today { "%H:%M:%S" } else { "%Y-%m-%d %H:%M:%S" }).to_string()
}

pub fn count(number: u64) -> String {
    match number {
        ..1_000 => number.to_string(),
        1_000..1_000_000 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.2}M", number as f64 / 1e6),
    }
}

fn tokens(usage: Usage) -> String {
    let about = if usage.estimated { "~" } else { "" };
    let cached = if usage.cached_input > 0 {
        format!(" ({} cached)", count(usage.cached_input))
    } else {
        String::new()
    };
    format!("{about}{} in{cached}, {} out", count(usage.input), count(usage.output))
}

pub fn usage(usage: Usage) -> String {
    format!("{}, {}", tokens(usage), cost(usage))
}

/// A table of spend by agent and model, the most expensive first. Past `most` rows, the rest are
/// summed by model.
pub fn spend(status: &StatusView, most: usize) -> String {
    let by_agent = status.agents.iter().filter(|agent| !agent.id.is_instance()).flat_map(|agent| {
        agent.usage_by_model.iter().map(|(model, usage)| (agent.id.as_str(), model, *usage))
    });
    let of_tasks =
        status.task_usage_by_model.iter().map(|(model, usage)| ("(tasks)", model, *usage));
    let of_user = status.user_usage_by_model.iter().map(|(model, usage)| ("(you)", model, *usage));
    let mut rows: Vec<_> = by_agent.chain(of_tasks).chain(of_user).collect();
    rows.sort_by_key(|(_, _, usage)| std::cmp::Reverse((usage.usd, usage.total())));
    let mut others = BTreeMap::<&String, Usage>::new();
    for (_, model, usage) in rows.split_off(most.min(rows.len())) {
        *others.entry(model).or_default() += usage;
    }
    rows.extend(others.into_iter().map(|(model, usage)| ("(others)", model, usage)));
    let row = |agent: &str, model: &str, usage: Usage| {
        let input = format!("{}{}", if usage.estimated { "~" } else { "" }, count(usage.input));
        [
            agent.into(),
            model.into(),
            input,
            count(usage.cached_input),
            count(usage.output),
            cost(usage),
        ]
    };
    let total = (rows.len() > 1).then(|| row("(all)", "", status.usage));
    let rows = rows.into_iter().map(|(agent, model, usage)| row(agent, model, usage)).chain(total);
    table(["AGENT", "MODEL", "INPUT", "CACHED", "OUTPUT", "COST"], rows)
}

pub fn budget(BudgetView { window, spent, usd, tokens }: &BudgetView) -> String {
    let usd = if usd.0 == 0 { spent.usd.to_string() } else { format!("{} of {usd}", spent.usd) };
    let tokens = match tokens {
        Some(0) => format!("{} tokens", count(spent.tokens)),
        Some(most) => format!("{} of {} tokens", count(spent.tokens), count(*most)),
        None => format!(
            "{} of {} unpriced tokens",
            count(spent.unpriced),
            count(Limits::UNPRICED_TOKENS)
        ),
    };
    format!(
        "{usd} and {tokens}{}",
        if window.0 == 0 { String::new() } else { format!(" in the last {window}") }
    )
}

/// An enum's name, as `--json` spells it.
pub fn name(value: &impl Serialize) -> String {
    let value = serde_json::to_value(value).unwrap_or_default();
    value.get("type").unwrap_or(&value).as_str().unwrap_or_default().into()
}

pub fn indent(text: &str, margin: &str) -> String {
    text.lines().map(|line| format!("\n{margin}{line}")).collect()
}

pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows: Vec<[String; N]> = [heading.map(String::from)].into_iter().chain(rows).collect();
    let width =
        |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| pad_str(cell, width, Alignment::Left, None))
            .collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn style(tone: Tone) -> Style {
    let plain = Style::new().for_stderr();
    match tone {
        Tone::Detail | Tone::Aside => plain.dim(),
        Tone::Action => plain.cyan(),
        Tone::Speech => plain,
        Tone::Good => plain.green(),
        Tone::Warning => plain.yellow(),
        Tone::Bad => plain.red(),
    }
}

pub fn diff_style(line: &str) -> Style {
    style(match line.chars().next() {
        Some('+') => Tone::Good,
        Some('-') => Tone::Bad,
        Some('@') => Tone::Aside,
        _ => Tone::Speech,
    })
}

/// The agent or sender that an event is about.
pub fn actor(event: &EventView) -> String {
    match (&event.agent, &event.kind) {
        (Some(agent), _) => agent.to_string(),
        (None, EventKind::MessageCreated(Message { from, .. })) => from.to_string(),
        (None, _) => "-".into(),
    }
}

pub fn event(event: &EventView) -> String {
    format!(
        "{:>5}  {}  {:<20}  {:<10}  {}",
        event.seq,
        clock(event.at),
        name(&event.kind),
        actor(event),
        event.summary
    )
}

pub fn message(message: &MessageView) -> String {
    let MessageView { id, at, from, to, priority, body, .. } = message;
    format!("{id}  {}  {from} -> {to}  {priority}{}", clock(*at), indent(body, "    "))
}

pub fn activation(activation: &ActivationView) -> String {
    let ActivationView { id, agent, status, started_at, ended_at, woken_by, ending, totals } =
        activation;
    let took = span(ended_at.map_or_else(now, |at| at.0).since(started_at.0));
    let agent = agent.as_ref().map(ToString::to_string).unwrap_or_default();
    let ending = ending.as_ref().map(|ending| format!("; {ending}")).unwrap_or_default();
    format!(
        "{id:>4}  {}  {agent:<10}  {:<9}  {took:>6}  {:>3} calls  {}  woken for {woken_by}{ending}",
        clock(*started_at),
        name(status),
        totals.tool_calls,
        usage(totals.usage)
    )
}

pub fn history(entry: &HistoryEntry) -> String {
    let (role, text) = match &entry.item {
        HistoryItem::User { text } => ("receives".into(), indent(text, "    ")),
        HistoryItem::Reasoning { text } => ("thinks".into(), indent(text, "    ")),
        HistoryItem::Assistant { text } => ("says".into(), indent(text, "    ")),
        HistoryItem::ToolCall { name, arguments, .. } => {
            (format!("calls {name}"), self::arguments(arguments))
        }
        HistoryItem::ToolResult { text, .. } => ("result".into(), indent(text, "    ")),
        HistoryItem::Summary { text, .. } => {
            ("its older turns are replaced by".into(), indent(text, "    "))
        }
        HistoryItem::Note { text } => (text.clone(), String::new()),
    };
    format!("{}  {role}{text}", clock(entry.at))
}

/// Lists every argument in full. Each line of a long value is prefixed with a bar, so that it
/// cannot pass for another argument.
pub fn arguments(value: &Value) -> String {
    fn write(value: &Value, path: &str, into: &mut String) {
        let child = |key: &dyn std::fmt::Display| {
            if path.is_empty() { key.to_string() } else { format!("{path}.{key}") }
        };
        match value {
            Value::Object(fields) => fields
                .iter()
                .for_each(|(key, value)| write(value, &child(&key.escape_debug()), into)),
            Value::Array(items) => {
                (1..).zip(items).for_each(|(number, item)| write(item, &child(&number), into))
            }
            Value::String(text) if text.contains('\n') => {
                into.push_str(&format!("\n    {path}:{}", indent(text, "      | ")))
            }
            Value::String(text) => into.push_str(&format!("\n    {path}: {text}")),
            other => into.push_str(&format!("\n    {path}: {other}")),
        }
    }
    let mut text = String::new();
    write(value, "", &mut text);
    text
}

pub fn approval(approval: &ApprovalView) -> String {
    let detail = approval
        .diff
        .as_ref()
        .map_or_else(|| arguments(&approval.arguments), |diff| indent(diff, "    "));
    let notes = approval_notes(approval).map(|note| format!("\n  {note}"));
    approval.heading() + &detail + &notes.collect::<String>()
}

/// Says what allowing it more than once would cover, and how long it waits.
pub fn approval_notes(approval: &ApprovalView) -> impl Iterator<Item = String> {
    let refusal =
        approval.refused_at.map(|at| format!("With no answer, it is refused at {}", clock(at)));
    approval.offer_in_words().into_iter().chain(refusal).map(|note| note.replace('\n', "\\n"))
}

/// `None` if nothing was refused.
pub fn refused(refused: &RefusedView) -> Option<String> {
    let lines = indent(&refused.lines().join("\n"), "    ");
    (!refused.is_empty()).then(|| format!("Refused, because nobody was there to answer:{lines}"))
}

/// Whether there is work to do, and no process to do it.
fn lacks_host(status: &StatusView) -> bool {
    let has_work = match status.outlook {
        Outlook::NotStarted => status.task_counts.keys().any(|state| state.is_live()),
        outlook => matches!(outlook, Outlook::Working | Outlook::Waiting),
    };
    has_work && !status.hosted
}

pub fn state(status: &StatusView) -> String {
    let has_tasks = status.task_counts.keys().any(|state| state.is_live());
    let detail = match status.outlook {
        _ if lacks_host(status) => return "on hold, with no process running it".into(),
        Outlook::NotStarted | Outlook::Quiet if !status.approvals.is_empty() => {
            "waiting for approval"
        }
        Outlook::NotStarted if has_tasks => "with tasks under way",
        Outlook::NotStarted if status.status == Status::Initialized => {
            return status.status.to_string();
        }
        Outlook::NotStarted if status.agents.iter().any(|agent| agent.id.is_instance()) => {
            "all quiet"
        }
        Outlook::NotStarted if status.status == Status::Running => {
            "waiting for its first run or message"
        }
        Outlook::NotStarted | Outlook::Stopped | Outlook::Reported => {
            return status.status.to_string();
        }

        Outlook::Working => "at work",
        Outlook::Waiting if !status.limits_reached.is_empty() => "waiting for room in the budget",
        Outlook::Waiting => "waiting for a retry, nudge or schedule",
        Outlook::NeedsApproval => "waiting for approval",
        Outlook::Failed => "an agent has failed",
        Outlook::Stalled if status.report_blocked_by.is_some() => {
            "its report was turned down too often"
        }
        Outlook::Stalled => "gone quiet without finishing",
        Outlook::Quiet => "all quiet",
        Outlook::Paused => "paused",
        Outlook::Limited => "paused by a limit",
    };
    let unattended = if status.unattended { " unattended" } else { "" };
    format!("{}{unattended}, {detail}", status.status)
}

/// The paragraphs of `volery status`.
pub struct StatusText {
    pub summary: String,
    /// A table, whose lines must not be wrapped.
    pub agents: Option<String>,
    pub notes: Vec<String>,
}

impl std::fmt::Display for StatusText {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.summary)?;
        self.agents.iter().chain(&self.notes).try_for_each(|paragraph| write!(f, "\n\n{paragraph}"))
    }
}

pub fn status(status: &StatusView, flag: &str) -> StatusText {
    let row = |agent: &AgentView| {
        let AgentView { id, role, status, pending_signals, detail, .. } = agent;
        [id.to_string(), role.clone(), name(status), pending_signals.to_string(), detail.clone()]
    };
    let mut summary = format!(
        "{}: {}\nroot    {}\nstate   {}\nbudget  {}",
        status.name,
        state(status),
        status.root.display(),
        status.state_folder.display(),
        budget(&status.budget),
    );
    if !status.task_counts.is_empty() {
        let counts = status.task_counts.iter().map(|(state, count)| format!("{count} {state}"));
        let counts = counts.collect::<Vec<_>>().join(", ");
        summary += &format!("\ntasks   {counts}; `volery task list{flag}` shows them");
    }
    summary += &agenda_lines(status, flag);
    // Quiet tasks are left out, since the queue may be long and is counted above.
    let is_shown =
        |agent: &&AgentView| agent.id.task().is_none() || agent.status != AgentStatus::Quiet;
    let agents = status.agents.iter().any(|agent| is_shown(&agent)).then(|| {
        let rows = status.agents.iter().filter(is_shown).map(row);
        table(["AGENT", "ROLE", "STATUS", "INBOX", ""], rows)
    });
    let mut notes = Vec::new();
    if status.usage.total() > 0 {
        notes.push(spend(status, usize::MAX));
    }
    for PlatformFault { platform, fault } in &status.platform_faults {
        notes.push(format!("{platform} needs your attention: {fault}"));
    }
    for limit in &status.limits_reached {
        notes.push(limit.message.clone());
    }
    notes.extend(refused(&status.refused));
    if !status.approvals.is_empty() {
        notes.push(format!("`volery approvals{flag}` shows the calls that wait for you."));
    } else if lacks_host(status) {
        let verb = if status.outlook == Outlook::NotStarted { "task resume" } else { "run" };
        notes.push(format!("Continue with `volery {verb}{flag}`."));
    } else if status.status == Status::Submitted {
        notes.push(format!("`volery run{flag}` prints the report. Answer it with `volery approve{flag}` or `volery request-changes{flag} TEXT`."));
    }
    StatusText { summary, agents, notes }
}

pub fn plan_headline(plan: &PlanView) -> String {
    let PlanView { title, status, open_items, items, target_agent, .. } = plan;
    let (title, status, total) = (one_line(title, PLAN_TITLE_CHARS), name(status), items.len());
    format!("{title} ({status}, {open_items} of {total} open, owner {target_agent})")
}

/// The lines of `volery status` about the plan and the schedules.
fn agenda_lines(status: &StatusView, flag: &str) -> String {
    let plan = status.plan.iter().map(|plan| format!("\nplan    {}", plan_headline(plan)));
    let soonest = status.schedules.iter().filter_map(|it| it.next_at).min_by_key(|at| at.0);
    let next = soonest.map_or("none is due".into(), |at| format!("next at {}", clock(at)));
    let count = status.schedules.len();
    let noun = if count == 1 { "schedule" } else { "schedules" };
    let schedules = format!("\ntimed   {count} {noun}, {next}; `volery schedule{flag}` lists them");
    plan.chain((count > 0).then_some(schedules)).collect()
}

pub fn projects(statuses: &[StatusView]) -> String {
    let row = |status: &StatusView| {
        [status.name.clone(), state(status), usage(status.usage), status.root.display().to_string()]
    };
    table(["PROJECT", "STATUS", "USAGE", "ROOT"], statuses.iter().map(row))
}
