//! The `schedule.*` tools. The core carries them out.

use schemars::JsonSchema;
use serde::Deserialize;
use volery_spec::{AgendaOp, Cadence, Priority, ScheduleRequest, Start};

use crate::arguments::{Result, Text, TextOrJson, UnitCount, bad};
use crate::invocation::{Arguments, Invocation};

const SECOND_MS: u64 = 1000;
const MINUTE_MS: u64 = 60 * SECOND_MS;
const HOUR_MS: u64 = 60 * MINUTE_MS;
const DAY_MS: u64 = 24 * HOUR_MS;

type BodyText = Text<16_384>;
type ScheduleText = Text<300>;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct OnceArgs {
    body: BodyText,
    /// ISO 8601. Give this or a delay, whose parts add up
    at: Option<ScheduleText>,
    after_ms: Option<UnitCount>,
    after_seconds: Option<UnitCount>,
    after_minutes: Option<UnitCount>,
    after_hours: Option<UnitCount>,
    after_days: Option<UnitCount>,
    #[serde(flatten)]
    delivery: DeliveryArgs,
}

impl Arguments for OnceArgs {
    const DESCRIPTION: &str = "Send a message later. It can be to yourself.";

    fn invocation(self) -> Result<Invocation> {
        let delay = total_ms([
            (self.after_ms, 1),
            (self.after_seconds, SECOND_MS),
            (self.after_minutes, MINUTE_MS),
            (self.after_hours, HOUR_MS),
            (self.after_days, DAY_MS),
        ]);
        let start = match (self.at, delay) {
            (Some(at), None | Some(0)) => Start::At(at.trimmed()),
            (None, Some(delay)) => Start::AfterMs(delay),
            _ => return bad("give either `at` or a delay, such as `afterMinutes`"),
        };
        self.delivery.schedule(self.body, Cadence::Once, Some(start))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct RecurringArgs {
    body: BodyText,
    every_ms: Option<UnitCount>,
    every_minutes: Option<UnitCount>,
    every_hours: Option<UnitCount>,
    every_days: Option<UnitCount>,
    #[schemars(extend("enum" = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"]))]
    weekday: Option<String>,
    /// HH:MM, on `weekday` or else daily
    time: Option<ScheduleText>,
    /// Five fields
    cron: Option<ScheduleText>,
    /// ISO 8601
    start_at: Option<ScheduleText>,
    #[serde(flatten)]
    delivery: DeliveryArgs,
}

impl Arguments for RecurringArgs {
    const DESCRIPTION: &str = "Send a message again and again. Give one of: an interval, whose \
                               parts add up; `time`; `cron`.";

    fn invocation(self) -> Result<Invocation> {
        let interval = total_ms([
            (self.every_ms, 1),
            (self.every_minutes, MINUTE_MS),
            (self.every_hours, HOUR_MS),
            (self.every_days, DAY_MS),
        ]);
        let cadence = match (interval, self.weekday, self.time, self.cron) {
            (Some(interval), None, None, None) => Cadence::EveryMs(interval),
            (None | Some(0), None, None, Some(cron)) => Cadence::Cron(cron.on_one_line()),
            (None | Some(0), weekday, Some(time), None) => {
                at_time(&time.trimmed(), weekday.as_deref().unwrap_or("*"))?
            }
            _ => {
                return bad(
                    "give exactly one of: an interval, such as `everyHours`; `time`, with \
                            or without `weekday`; `cron`",
                );
            }
        };
        let start = self.start_at.map(|at| Start::At(at.trimmed()));
        self.delivery.schedule(self.body, cadence, start)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct DeliveryArgs {
    /// An IANA name. Default UTC
    timezone: Option<ScheduleText>,
    /// An agent id or `user`. Default: the coordinator
    recipient: Option<ScheduleText>,
    /// In place of `recipient`
    channel: Option<ScheduleText>,
    /// A label. Default scheduler
    sender: Option<ScheduleText>,
    /// Default P3
    priority: Option<Priority>,
    /// Hold it while the recipient is at work
    #[serde(default)]
    wait_for_quiet: bool,
}

impl DeliveryArgs {
    fn schedule(
        self,
        body: BodyText,
        cadence: Cadence,
        start: Option<Start>,
    ) -> Result<Invocation> {
        let to = match (self.recipient, self.channel) {
            (Some(_), Some(_)) => return bad("give `recipient` or `channel`, and not both"),
            (None, Some(channel)) => Some(channel.as_channel()),
            (recipient, None) => recipient.map(Text::trimmed),
        };
        Ok(Invocation::agenda(AgendaOp::Schedule(ScheduleRequest {
            body: body.0,
            to,
            sender: self.sender.map(Text::trimmed),
            priority: self.priority.unwrap_or(Priority::P3),
            waits_for_quiet: self.wait_for_quiet,
            cadence,
            start,
            timezone: self.timezone.map(Text::trimmed),
            task: None,
        })))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ScheduleListArgs {
    #[serde(default)]
    include_inactive: bool,
}

impl Arguments for ScheduleListArgs {
    const DESCRIPTION: &str = "List the schedules, and tell the time.";

    fn invocation(self) -> Result<Invocation> {
        Ok(Invocation::agenda(AgendaOp::ListSchedules { with_inactive: self.include_inactive }))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ScheduleCancelArgs {
    id: TextOrJson,
}

impl Arguments for ScheduleCancelArgs {
    const DESCRIPTION: &str = "End a schedule.";

    fn invocation(self) -> Result<Invocation> {
        Ok(Invocation::agenda(AgendaOp::CancelSchedule(self.id.as_id("schedule")? as u64)))
    }
}

/// Adds up amounts, each with its unit in milliseconds. `None` if none is given.
fn total_ms<const N: usize>(parts: [(Option<UnitCount>, u64); N]) -> Option<u64> {
    let in_ms =
        |(amount, unit): (Option<UnitCount>, u64)| Some((amount?.0 * unit as f64).round() as u64);
    parts.into_iter().filter_map(in_ms).reduce(u64::saturating_add)
}

fn at_time(time: &str, weekday: &str) -> Result<Cadence> {
    let parts = time.split_once(':').filter(|(_, minute)| minute.len() == 2);
    match parts.map(|(hour, minute)| (hour.parse::<u8>(), minute.parse::<u8>())) {
        Some((Ok(hour @ ..24), Ok(minute @ ..60))) => {
            Ok(Cadence::Cron(format!("{minute} {hour} * * {weekday}")))
        }
        _ => bad("`time` must be HH:MM, from 00:00 to 23:59"),
    }
}
