//! A plan and four schedules run through a month in which the clocks change, with kills and outages.
//! The due times are worked out here by plain arithmetic, with no cron or zone library.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;
use volery_core::*;
use volery_spec::{ItemStatus, PlanEdit};

use super::disk::Disk;
use crate::agenda_harness::*;
use crate::harness::*;

const MONTH: u64 = 31 * DAY;
const INTERVAL: u64 = 7 * HOUR + 13_000;
const ONCE: u64 = 17 * DAY + 1;
const COOLDOWN: u64 = 26 * HOUR;
const ITEMS: usize = 15;

/// Each starts at midnight UTC on a Monday. Berlin's clocks change at 01:00 UTC on its 14th day.
const SEASONS: [(&str, u64, u64); 2] =
    [("2027-03-15T00:00Z", HOUR, 2 * HOUR), ("2027-10-18T00:00Z", 2 * HOUR, HOUR)];
const CHANGE: u64 = 13 * DAY + HOUR;

/// When Berlin's clocks first show this time or a later one. Both count from the start.
fn berlin(clock: u64, before: u64, after: u64) -> u64 {
    if clock - before < CHANGE { clock - before } else { (clock - after).max(CHANGE) }
}

/// The host is killed at the start of each, and is back at its end.
struct Outages(Vec<(u64, u64)>);

impl Outages {
    /// Some begin just as a schedule has fired, before its recipient has answered.
    fn new(rng: &mut Rng) -> Self {
        let (mut all, mut from) = (Vec::new(), 0);
        while from < MONTH - 8 * DAY {
            let start = from + rng.u64(1..3 * DAY);
            let start = if rng.bool() { start.next_multiple_of(INTERVAL) } else { start };
            let longest = [MINUTE, 5 * HOUR, 3 * DAY][rng.usize(..3)];
            from = start + rng.u64(1..longest);
            all.push((start, from));
        }
        Self(all)
    }

    fn first_up(&self, due: u64) -> u64 {
        self.0.iter().find(|(start, end)| *start < due && due < *end).map_or(due, |(_, end)| *end)
    }
}

struct Month {
    rig: Rig,
    disk: Disk,
    rng: Rng,
    start: Timestamp,
    /// By schedule, and under 0 for the plan: when each was sent.
    sent: BTreeMap<u64, Vec<u64>>,
    seen: usize,
    kills: usize,
}

impl Month {
    fn commit(&mut self) {
        self.disk.save(&mut self.rig.project);
        for event in &self.rig.events[self.seen..] {
            let key = match &event.kind {
                EventKind::SignalCreated(signal) => match signal.cause {
                    Cause::Plan { .. } => 0,
                    Cause::Scheduled { schedule, .. } => schedule.0,
                    _ => continue,
                },
                _ => continue,
            };
            self.sent.entry(key).or_default().push(self.rig.now.since(self.start));
        }
        self.seen = self.rig.events.len();
    }

    /// What was not committed is lost.
    fn restart(&mut self) {
        self.kills += 1;
        self.rig.events.truncate(self.seen);
        self.rig.project = self.disk.open();
        self.rig.apply(Input::HostLost);
        self.rig.apply(Input::HostStarted);
        self.commit();
    }

    /// Commits, or is killed just before or just after that.
    fn end_step(&mut self) {
        let result = self.rng.u8(..10);
        if result != 0 {
            self.commit();
        }
        if result < 2 {
            self.restart();
        }
    }

    fn run_until(&mut self, end: u64) {
        let end = self.start.plus(end);
        loop {
            let deadline = self.rig.project.next_deadline().filter(|due| *due <= end);
            if deadline.is_some_and(|due| due <= self.rig.now) {
                self.rig.apply(Input::Tick);
            } else if self.rig.now == end {
                return;
            } else if self.rig.is_thinking("b") {
                self.rig.reply("b", [WAIT]);
            } else if self.rig.is_thinking("a") {
                let next = ITEMS - self.rig.project.plan().unwrap().headline().open + 1;
                self.rig.reply("a", [call(mark(next, ItemStatus::Done)), WAIT]);
            } else {
                self.rig.now = deadline.unwrap_or(end);
                continue;
            }
            self.end_step();
        }
    }
}

#[test]
fn a_plan_and_schedules_fire_exactly_as_due_through_a_month_of_restarts() {
    let seeds = std::env::var("VOLERY_SIMULATION_SEEDS").map_or(40, |it| it.parse().unwrap());
    for seed in 0..seeds {
        let (start, before, after_change) = SEASONS[seed as usize % 2];
        let mut rng = Rng::with_seed(seed);
        let outages = Outages::new(&mut rng);
        let mut rig = Rig::new(with_packs(json!({})));
        rig.now = time(start);
        rig.wake("pm");
        let orders = [
            cron("b", "30 2 * * *", "Europe/Berlin"),
            cron("b", "0 9 * * mon", "Europe/Berlin"),
            every("b", INTERVAL),
            after("b", ONCE),
        ];
        let plan = create(PlanEdit { cooldown_ms: Some(COOLDOWN), ..edit("a", ITEMS) });
        let calls = orders.map(Op::Schedule).into_iter().chain([plan]).map(call).chain([WAIT]);
        rig.reply("pm", calls.collect::<Vec<_>>());

        let (start, disk, sent) = (rig.now, Disk::default(), BTreeMap::new());
        let mut month = Month { rig, disk, rng, start, sent, seen: 0, kills: 0 };
        month.commit();
        for (from, to) in &outages.0 {
            month.run_until(*from);
            month.rig.now = start.plus(*to);
            month.restart();
        }
        month.run_until(MONTH);

        let local = |clock| berlin(clock, before, after_change);
        let next_nudge = |last: &u64| Some(outages.first_up(last + COOLDOWN));
        let due: [Vec<u64>; 5] = [
            std::iter::successors(Some(0), next_nudge).take(ITEMS).collect(),
            (0..31).map(|day| local(day * DAY + 150 * MINUTE)).collect(),
            (0..5).map(|week| local(week * 7 * DAY + 9 * HOUR)).collect(),
            (1..=MONTH / INTERVAL).map(|count| count * INTERVAL).collect(),
            vec![ONCE],
        ];
        for (key, due) in (0..).zip(due) {
            let mut expected: Vec<u64> = due.iter().map(|due| outages.first_up(*due)).collect();
            expected.dedup();
            assert_eq!(month.sent[&key], expected, "seed {seed}, number {key}");
        }
        let delivered = |agent| month.rig.deliveries(agent).concat().len();
        assert_eq!((delivered("a"), delivered("b")), (ITEMS, month.rig.firings()), "seed {seed}");
        assert_eq!(month.rig.project.plan().unwrap().headline().status, PlanStatus::Done);
        assert!(month.kills > 20, "seed {seed}");
    }
}
