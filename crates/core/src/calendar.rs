//! When a schedule is due. Time zones come from the database in the binary, so every machine gives
//! the same answer.

use std::sync::LazyLock;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::civil::DateTime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use volery_spec::{Cadence, Invalid, Start, text};

use crate::Timestamp;

const SHORTEST_INTERVAL_MS: u64 = 1000;
const FURTHEST_MS: u64 = 10 * 366 * 86_400_000;
/// A time that has only just passed was meant as "now".
const GRACE_MS: u64 = 60_000;

static ZONES: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

pub fn zone(name: &str) -> Result<TimeZone, Invalid> {
    let known = ZONES.get(name).ok().filter(|zone| !zone.is_unknown());
    Ok(known.ok_or_else(|| {
        let names: Vec<String> = ZONES.available().map(|name| name.as_str().into()).collect();
        let names = || names.iter().map(String::as_str);
        let is_its_city = |zone: &&str| {
            zone.rsplit_once('/').is_some_and(|(_, city)| city.eq_ignore_ascii_case(name))
        };
        let nearest = names().find(is_its_city).or_else(|| text::nearest(name, names()));
        format!(
            "there is no time zone `{}`; write an IANA name, such as `{}`",
            text::one_line(name, 60),
            nearest.unwrap_or("Europe/Berlin")
        )
    })?)
}

fn cron(expression: &str) -> Result<Cron, Invalid> {
    // The parser would read a step of `*/90` minutes as every hour, so such steps are refused.
    for (field, span) in expression.split_whitespace().zip([60, 24, 31, 12, 7]) {
        let mut steps =
            field.split(',').filter_map(|part| part.split_once('/')?.1.parse::<u32>().ok());
        if let Some(step) = steps.find(|step| *step > span) {
            return Err(format!(
                "a `cron` step of {step} does not fit its field; use an interval instead"
            )
            .into());
        }
    }
    let parser = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .sloppy_ranges(true);
    // When the clocks change, a time in the skipped hour fires once at its end, and a time in the
    // repeated hour fires once.
    Ok(parser.fixed_time_rule(FixedTimeRule::All).build().parse(expression).map_err(|error| {
        format!(
            "`cron` takes five fields (minute, hour, day, month, weekday), as in `30 9 * * mon-fri`: {}",
            text::one_line(&error.to_string(), 160)
        )
    })?)
}

fn next_match(cron: &Cron, zone: TimeZone, after: Timestamp) -> Option<Timestamp> {
    let after = jiff::Timestamp::from_second(after.0.div_euclid(1000)).ok()?;
    let next = cron.find_next_occurrence(&after.to_zoned_datetime(zone), false).ok()?;
    Some(Timestamp(next.timestamp().as_millisecond()))
}

/// Counted from `due` and not from `now`, so that lateness does not add up.
fn next_step(due: Timestamp, interval: u64, now: Timestamp) -> Timestamp {
    due.plus((now.since(due) / interval + 1).saturating_mul(interval))
}

fn instant(written: &str, zone: &TimeZone) -> Result<Timestamp, Invalid> {
    let local = || zone.to_timestamp(written.parse::<DateTime>()?);
    let time = match written.contains('[') {
        true => DateTimeParser::new()
            .parse_zoned_datetime_with(&ZONES, written)
            .map(|time| time.timestamp()),
        false => written.parse::<jiff::Timestamp>().or_else(|_| local()),
    };
    Ok(time.map(|time| Timestamp(time.as_millisecond())).map_err(|_| {
        format!(
            "`{}` is not a time; write one like `2030-01-31T09:00:00Z`, or `2030-01-31T09:00` with `timezone`",
            text::one_line(written, 60)
        )
    })?)
}

pub fn first_due(
    cadence: &Cadence,
    start: Option<&Start>,
    zone: TimeZone,
    now: Timestamp,
) -> Result<Timestamp, Invalid> {
    let start = match start {
        Some(Start::At(written)) => Some(instant(written, &zone)?),
        Some(Start::AfterMs(delay)) => Some(now.plus(*delay)),
        None => None,
    };
    let due = match (cadence, start) {
        (Cadence::Once, Some(start)) if now.since(start) > GRACE_MS => {
            return Err(format!("{start} is in the past; it is now {now}").into());
        }
        (Cadence::Once, start) => start.unwrap_or(now),
        (Cadence::EveryMs(..SHORTEST_INTERVAL_MS), _) => {
            return Err("the shortest interval is one second".into());
        }
        (Cadence::EveryMs(_), Some(start)) if now.since(start) <= GRACE_MS => start,
        (Cadence::EveryMs(interval), start) => next_step(start.unwrap_or(now), *interval, now),
        (Cadence::Cron(expression), start) => {
            let after = start.map_or(now, |start| Timestamp(start.0 - 1).max(now));
            next_match(&cron(expression)?, zone, after)
                .ok_or("that `cron` expression never matches a date")?
        }
    };
    let interval = if let Cadence::EveryMs(interval) = cadence { *interval } else { 0 };
    match due.since(now).max(interval) {
        ..=FURTHEST_MS => Ok(due),
        _ => Err("a schedule can look ten years ahead at most".into()),
    }
}

/// Returns the first firing after `now`, so that all missed firings collapse into one.
pub fn next_due(
    cadence: &Cadence,
    timezone: &str,
    due: Timestamp,
    now: Timestamp,
) -> Option<Timestamp> {
    match cadence {
        Cadence::Once => None,
        Cadence::EveryMs(interval) => Some(next_step(due, *interval, now)),
        Cadence::Cron(expression) => next_match(&cron(expression).ok()?, zone(timezone).ok()?, now),
    }
}
