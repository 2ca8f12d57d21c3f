//! `volery plan` and `volery schedule`. Each change is a call of the tool that an agent would use.

use clap::{ArgGroup, Args, Subcommand};
use serde_json::{Value, json};
use volery_core::{AgendaAnswer, Outlook};
use volery_project::{Command, PlanView, ProjectDir, Receipt, ScheduleView, TaskCommand, View};
use volery_spec::text::one_line;
use volery_spec::{Invalid, Priority, Tool};

use crate::exit::Failure;
use crate::output::note;
use crate::project::Context;
use crate::show::{self, clock, indent};
use crate::tasks::ScheduledTaskFlags;

const LINE_CHARS: usize = 60;

#[derive(Debug, Subcommand)]
pub enum PlanVerb {
    /// Show the open plan
    Show {
        /// Also show archived plans
        #[arg(long)]
        all: bool,
    },
    /// Create a plan. Its owner is nudged to keep working while items are open
    Create {
        /// The plan's title
        title: String,
        /// The items. Each line of each argument becomes one item
        #[arg(required = true)]
        items: Vec<String>,
        #[command(flatten)]
        settings: PlanSettings,
        /// Abandon the open plan, if there is one
        #[arg(long)]
        replace: bool,
    },
    /// Add items to the open plan, or change its settings
    #[command(visible_alias = "add", arg_required_else_help = true)]
    Update {
        /// The items to add
        items: Vec<String>,
        /// A new title
        #[arg(long)]
        title: Option<String>,
        #[command(flatten)]
        settings: PlanSettings,
        /// Replace all the plan's items with these
        #[arg(long, requires = "items")]
        replace: bool,
    },
    /// Set an item's status
    Mark {
        /// The item's id or number
        item: String,
        /// The new status. `tbd` reopens the item
        #[arg(value_parser = ["done", "wont_do", "tbd"], default_value = "done")]
        status: String,
        /// A note to keep with the item. An empty note removes it
        #[arg(long)]
        note: Option<String>,
    },
    /// Archive the open plan
    Close {
        /// Close the plan even though items are open
        #[arg(long)]
        abandon: bool,
        /// The reason, which is kept with the plan
        #[arg(long)]
        reason: Option<String>,
    },
}

#[derive(Debug, Args)]
pub struct PlanSettings {
    /// The agent that owns the plan and is nudged [default: the coordinator]
    #[arg(long, value_name = "AGENT")]
    to: Option<String>,
    /// Instructions to repeat in each nudge. Empty text removes them
    #[arg(long, value_name = "TEXT")]
    instructions: Option<String>,
    /// The shortest time between two nudges [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = millis)]
    cooldown: Option<u64>,
    /// Stop after this many nudges [default: 0, for no limit]
    #[arg(long, value_name = "N")]
    max_nudges: Option<u64>,
}

#[derive(Debug, Subcommand)]
pub enum ScheduleVerb {
    /// List the active schedules
    List {
        /// Also list the schedules that ended most recently
        #[arg(long)]
        all: bool,
    },
    /// Send a message or start a task later, once or repeatedly
    Add(Box<AddArgs>),
    /// Cancel a schedule
    Cancel {
        /// The schedule's number, as `volery schedule` lists it
        id: u64,
    },
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("when").required(true))]
pub struct AddArgs {
    /// The message, or with --task the objective
    text: String,
    /// Send it once, at a time such as 2030-01-31T09:00
    #[arg(long, group = "when", value_name = "TIME")]
    at: Option<String>,
    /// Send it once, after a delay such as 90m
    #[arg(long, group = "when", value_name = "DURATION", value_parser = millis)]
    after: Option<u64>,
    /// Send it repeatedly, at an interval such as 2h
    #[arg(long, group = "when", value_name = "DURATION", value_parser = millis)]
    every: Option<u64>,
    /// Send it repeatedly, by a cron expression such as '30 9 * * mon-fri'
    #[arg(long, group = "when", value_name = "EXPRESSION")]
    cron: Option<String>,
    /// The time at which --every or --cron starts
    #[arg(long, value_name = "TIME", conflicts_with_all = ["at", "after"])]
    start_at: Option<String>,
    /// The time zone, such as Europe/Paris [default: this machine's]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// Who gets the message [default: the coordinator]
    #[arg(long, value_name = "AGENT|#CHANNEL")]
    to: Option<String>,
    /// P0 interrupts the agent, P1 reaches it at its next tool call, P2 and P3 wait until it is
    /// quiet
    #[arg(long, default_value = "P3")]
    priority: Priority,
    /// Hold the message back while the recipient is working
    #[arg(long)]
    wait_for_quiet: bool,
    #[command(flatten)]
    task: ScheduledTaskFlags,
}

fn millis(text: &str) -> Result<u64, Invalid> {
    let days = jiff::SpanRelativeTo::days_are_24_hours();
    let length = text.parse::<jiff::Span>().and_then(|span| span.to_duration(days));
    let millis = length.ok().and_then(|length| length.as_millis().try_into().ok());
    millis.ok_or_else(|| "write a length of time such as 30s, 90m, 1h30m or 7d".into())
}

impl PlanSettings {
    fn with(self, title: Option<String>, items: &[String], (key, value): (&str, Value)) -> Value {
        json!({
            "title": title,
            "itemsText": items.join("\n"),
            "targetAgent": self.to,
            "instructions": self.instructions,
            "nudgeCooldownMs": self.cooldown,
            "maxNudges": self.max_nudges,
            key: value,
        })
    }
}

pub async fn plan(context: &Context, verb: Option<PlanVerb>) -> Result<(), Failure> {
    let (tool, arguments) = match verb.unwrap_or(PlanVerb::Show { all: false }) {
        PlanVerb::Show { all } => return show_plans(context, all, usize::MAX),
        PlanVerb::Create { title, items, settings, replace } => (
            Tool::PlanCreate,
            settings.with(Some(title), &items, ("replaceActive", replace.into())),
        ),
        PlanVerb::Update { items, title, settings, replace } => {
            let mode = if replace { "replace" } else { "append" };
            let clears = is_blank(settings.instructions.as_deref());
            let mut arguments = settings.with(title, &items, ("itemMode", mode.into()));
            arguments["clearInstructions"] = clears.into();
            (Tool::PlanUpdate, arguments)
        }
        PlanVerb::Mark { item, status, note } => {
            let clears = is_blank(note.as_deref());
            (
                Tool::PlanItem,
                json!({"itemId": item, "status": status, "note": note, "clearNote": clears}),
            )
        }
        PlanVerb::Close { abandon, reason } => {
            let status = if abandon { "abandoned" } else { "done" };
            (Tool::PlanClose, json!({"status": status, "reason": reason}))
        }
    };
    let receipt = call(&context.project()?, tool, arguments).await?;
    show_plans(context, true, 1)?;
    if matches!(tool, Tool::PlanCreate | Tool::PlanUpdate) {
        say_if_owner_cannot_mark(context)?;
    }
    if tool == Tool::PlanCreate { say_if_idle(context, &receipt) } else { Ok(()) }
}

async fn call(dir: &ProjectDir, tool: Tool, arguments: Value) -> Result<Receipt, Failure> {
    Ok(volery_runtime::for_user(dir).commit(Command::Call { tool, arguments }).await?.receipt)
}

fn is_blank(given: Option<&str>) -> bool {
    given.is_some_and(|text| text.trim().is_empty())
}

fn say_if_owner_cannot_mark(context: &Context) -> Result<(), Failure> {
    let project = View::open(&context.project()?)?.project()?;
    let spec = project.spec();
    if let Some(owner) = project.plan().and_then(|plan| spec.member(plan.owner.as_str()))
        && !spec.grants(owner.entry, Tool::PlanItem)
    {
        note(format_args!(
            "{} does not have the tool `{}`, so it cannot mark items as done. Give it the tool, or use `volery plan mark`.",
            owner.id,
            Tool::PlanItem
        ));
    }
    Ok(())
}

fn show_plans(context: &Context, with_archived: bool, most: usize) -> Result<(), Failure> {
    let view = View::open(&context.project()?)?;
    let mut plans = view.plans(&view.project()?, with_archived)?;
    plans.truncate(most);
    let show = |plans: &[PlanView]| plans.iter().map(whole_plan).collect::<Vec<_>>().join("\n\n");
    Ok(context.output.table(&plans, show, "There is no open plan.")?)
}

pub async fn schedule(context: &Context, verb: Option<ScheduleVerb>) -> Result<(), Failure> {
    let dir = context.project()?;
    let is_addition = matches!(verb, Some(ScheduleVerb::Add(_)));
    let command = match verb.unwrap_or(ScheduleVerb::List { all: false }) {
        ScheduleVerb::List { all } => {
            let view = View::open(&dir)?;
            let rows = view.schedules(&view.project()?, all)?;
            return Ok(context.output.table(&rows, schedule_table, "There are no schedules.")?);
        }
        ScheduleVerb::Cancel { id } => {
            Command::Call { tool: Tool::ScheduleCancel, arguments: json!({"id": id}) }
        }
        ScheduleVerb::Add(args) => addition(*args)?,
    };
    let receipt = volery_runtime::for_user(&dir).commit(command).await?.receipt;
    if let Some(AgendaAnswer::Schedules { schedules, .. }) = receipt.created.answer.as_deref() {
        let view = View::open(&dir)?;
        let project = view.project()?;
        let rows: Vec<_> =
            schedules.iter().map(|it| view.schedule(&project, it)).collect::<Result<_, _>>()?;
        context.output.table(&rows, schedule_table, "")?;
    }
    if is_addition { say_if_idle(context, &receipt) } else { Ok(()) }
}

fn addition(args: AddArgs) -> Result<Command, Failure> {
    let timezone =
        args.timezone.or_else(|| jiff::tz::TimeZone::system().iana_name().map(String::from));
    let is_utc = || jiff::tz::TimeZone::system().to_offset(jiff::Timestamp::now()).is_zero();
    if timezone.is_none()
        && !is_utc()
        && (args.at.is_some() || args.cron.is_some() || args.start_at.is_some())
    {
        return Err(Failure::usage(
            "cannot tell this machine's time zone. Pass --timezone with a name such as Europe/Paris",
        ));
    }
    let mut arguments = json!({
        "body": args.text,
        "recipient": args.to,
        "priority": args.priority,
        "waitForQuiet": args.wait_for_quiet,
        "timezone": timezone,
    });
    let tool = if args.at.is_some() || args.after.is_some() {
        (arguments["at"], arguments["afterMs"]) = (args.at.into(), args.after.into());
        Tool::ScheduleOnce
    } else {
        (arguments["everyMs"], arguments["cron"]) = (args.every.into(), args.cron.into());
        arguments["startAt"] = args.start_at.into();
        Tool::ScheduleRecurring
    };
    Ok(match args.task.into_request(args.text) {
        Some(task) => Command::Task(TaskCommand::Schedule { tool, arguments, task: task.into() }),
        None => Command::Call { tool, arguments },
    })
}

fn say_if_idle(context: &Context, Receipt { host_status, .. }: &Receipt) -> Result<(), Failure> {
    let flag = context.project_flag(&context.project()?);
    match host_status.outlook {
        Outlook::Reported => note(format_args!(
            "The agent team has submitted its report, so this has no effect until you reopen the project with `volery run{flag} -m TEXT`."
        )),
        Outlook::Working | Outlook::Waiting
            if host_status.hosted && !host_status.is_for_tasks() => {}
        _ => note(format_args!(
            "This takes effect while `volery run{flag}` or `volery serve` runs the project."
        )),
    }
    Ok(())
}

/// Explains why an unfinished plan is not keeping its owner at work.
pub fn stalled_plan(plan: &PlanView, flag: &str) -> String {
    let why = match plan.max_nudges > 0 && plan.nudges >= plan.max_nudges {
        true => {
            format!(
                "has used all its nudges. Allow more with `volery plan{flag} update --max-nudges N`"
            )
        }
        false => "is making no progress".into(),
    };
    format!("The plan {} {why}.\n", show::plan_headline(plan))
}

fn whole_plan(plan: &PlanView) -> String {
    let archived = if plan.is_archived { ", archived" } else { "" };
    let mut text = format!("Plan {}{archived}: {}", plan.id, show::plan_headline(plan));
    for item in &plan.items {
        let note = item.note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
        text += &format!("\n  {:<8} {:<8} {}{note}", item.id, item.status, item.text);
    }
    for (label, words) in [("Instructions", &plan.instructions), ("Reason", &plan.reason)] {
        text.extend(words.as_ref().map(|words| format!("\n{label}:{}", indent(words, "  "))));
    }
    let most = (plan.max_nudges > 0).then(|| format!(" of {}", plan.max_nudges));
    let next = plan.next_nudge_at.map(|at| format!(", next at {}", clock(at)));
    format!(
        "{text}\nNudges: {}{}{}",
        plan.nudges,
        most.unwrap_or_default(),
        next.unwrap_or_default()
    )
}

fn schedule_table(schedules: &[ScheduleView]) -> String {
    let row = |it: &ScheduleView| {
        let next = match (&it.suspended, it.held_while) {
            (Some(why), _) => format!("suspended: {why}"),
            (None, Some(status)) => format!("none while the project is {status}"),
            (None, None) => it.next_at.map_or_else(|| show::name(&it.status), clock),
        };
        let (id, sent, body) = (it.id, it.firings, one_line(&it.body, LINE_CHARS));
        let (when, to, by) = (it.when.clone(), it.to.clone(), it.created_by.clone());
        [id.to_string(), when, next, sent.to_string(), to, by, body]
    };
    show::table(
        ["ID", "WHEN", "NEXT (LOCAL TIME)", "SENT", "TO", "SET BY", "MESSAGE"],
        schedules.iter().map(row),
    )
}
