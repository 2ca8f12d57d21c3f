use serde_json::{Value, json};
use volery_core::*;
use volery_spec::Priority::*;
use volery_spec::{Cadence, ScheduleRequest, Start};

use crate::agenda_harness::*;
use crate::harness::*;

fn rig() -> Rig {
    Rig::new(with_packs(json!({})))
}

fn restricted() -> Value {
    with_packs(json!({"communication": {"restrict_non_coordinator_to_coordinator": true}}))
}

fn first_firings<const N: usize>(from: &str, order: ScheduleRequest<ContentId>, due: [&str; N]) {
    let mut rig = rig();
    rig.now = time(from);
    rig.schedule(order);
    let fired = [(); N].map(|()| {
        rig.next_timer();
        rig.reply("a", [WAIT]);
        rig.now.to_string()
    });
    assert_eq!(fired, due.map(|it| time(it).to_string()));
}

#[test]
fn a_skipped_hour_fires_once_and_so_does_a_repeated_one() {
    let new_york = |expression| cron("a", expression, "America/New_York");
    let (spring, autumn) = ("2027-03-14T00:00-05", "2027-11-07T00:00-04");
    first_firings(spring, new_york("30 2 * * *"), ["2027-03-14T03:00-04", "2027-03-15T02:30-04"]);
    first_firings(spring, new_york("*/20 2 * * *"), ["2027-03-14T03:00-04", "2027-03-15T02:00-04"]);
    first_firings(autumn, new_york("30 1 * * *"), ["2027-11-07T01:30-04", "2027-11-08T01:30-05"]);
    first_firings(autumn, new_york("0 * * * *"), ["2027-11-07T01:00-04", "2027-11-07T02:00-05"]);
    first_firings("2027-11-07T01:10-05", new_york("30 1 * * *"), ["2027-11-08T01:30-05"]);
}

#[test]
fn a_start_is_read_in_the_zone_and_anchors_the_interval() {
    let from = |start: &str, order| ScheduleRequest {
        start: Some(Start::At(start.into())),
        timezone: Some("asia/tokyo".into()),
        ..order
    };
    let now = "2027-01-10T00:00Z";
    first_firings(now, from("2027-01-11 09:00", after("a", 0)), ["2027-01-11T00:00Z"]);
    first_firings(now, from("2027-01-11T09:00Z", after("a", 0)), ["2027-01-11T09:00Z"]);
    first_firings(
        now,
        from("2027-01-11T09:00[Europe/Berlin]", after("a", 0)),
        ["2027-01-11T08:00Z"],
    );
    first_firings(now, from("2020-01-01T12:00", every("a", DAY)), ["2027-01-10T03:00Z"]);
    first_firings(now, from("2027-02-01", cron("a", "0 0 * * *", "")), ["2027-02-01T00:00+09"]);
}

#[test]
fn bad_orders_are_refused_with_the_reason() {
    let mut rig = rig();
    rig.now = time("2027-01-10T00:00Z");
    let at = |it: &str| ScheduleRequest { start: Some(Start::At(it.into())), ..after("a", 0) };
    for (order, why) in [
        (at("2027-01-09T00:00Z"), "it is now 2027-01-10"),
        (at("tomorrow"), "is not a time"),
        (after("a", u64::MAX), "ten years"),
        (every("a", u64::MAX), "ten years"),
        (every("a", 999), "one second"),
        (every("c", HOUR), "no recipient"),
        (cron("a", "* * * * * *", "UTC"), "five fields"),
        (cron("a", "*/0 漢 * * *", "UTC"), "five fields"),
        (cron("a", "0 0 30 2 *", "UTC"), "never"),
        (cron("a", "*/90 * * * *", "UTC"), "use an interval"),
        (cron("a", "0 9 * * *", "tokyo"), "`Asia/Tokyo`"),
        (cron("a", "0 9 * * *", "Europe/Berlim"), "`Europe/Berlin`"),
    ] {
        let error = rig.as_user(Op::Schedule(order)).unwrap_err();
        assert!(error.contains(why), "{error}");
    }
    assert!(rig.as_user(Op::CancelSchedule(1)).unwrap_err().contains("no schedule 1"));
    assert_eq!(rig.project.schedules().count(), 0);
}

#[test]
fn nothing_fires_while_the_team_may_not_work_and_what_was_missed_fires_once() {
    let holds: [fn(&mut Rig); 5] = [
        |rig| drop(rig.apply(Input::Stop)),
        |rig| drop(rig.apply(Input::Pause)),
        |rig| drop([Input::HostStopped, Input::HostStartedForTasks].map(|it| rig.apply(it))),
        |rig| {
            rig.wake("pm");
            rig.reply("pm", [SUBMIT]);
        },
        |rig| {
            rig.apply(Input::Configure(spec(with_packs(json!({"limits": {"tokens": 1}})))));
            rig.wake("pm");
        },
    ];
    for hold in holds {
        let mut rig = rig();
        rig.schedule(every("a", HOUR));
        hold(&mut rig);
        assert_eq!((rig.project.next_deadline(), rig.project.needs_host()), (None, false));
        rig.now = rig.now.plus(DAY + 20 * MINUTE);
        rig.apply(Input::Configure(spec(with_packs(json!({})))));
        rig.apply(Input::Run { message: Some(draft("b", P3)) });
        assert_eq!((rig.next_timer(), rig.firings()), (0, 1));
        assert_eq!((rig.next_timer(), rig.firings()), (40 * MINUTE, 2));
    }
}

#[test]
fn a_busy_recipient_holds_one_that_waits_for_quiet_and_keeps_one_of_any_other() {
    let mut rig = rig();
    rig.wake("a");
    rig.schedule(ScheduleRequest { waits_for_quiet: true, priority: P1, ..after("a", 1) });
    assert_eq!(rig.project.next_deadline(), None);
    rig.schedule(every("a", MINUTE));
    (0..5).for_each(|_| assert_eq!(rig.next_timer(), MINUTE));
    assert_eq!(rig.project.inbox(&"a".into()).count(), 1);

    rig.as_user(Op::CancelSchedule(2)).unwrap();
    rig.reply("a", [WAIT]);
    assert_eq!(rig.next_timer(), 0);
    assert_eq!(rig.routes().pop().unwrap(), "scheduler>a P1");
    assert_eq!(rig.deliveries("a").len(), 2);
}

#[test]
fn the_policy_binds_the_creator() {
    let mut rig = Rig::new(restricted());
    rig.schedule(every("b", DAY));
    rig.wake("a");
    let named = |name: &str| ScheduleRequest { sender: Some(name.into()), ..after("pm", 1) };
    for (order, why) in [
        (after("b", 1), "only the coordinator"),
        (after("user", 1), "only the coordinator"),
        (after("#project", 1), "only the coordinator"),
        (ScheduleRequest { priority: P0, ..after("pm", 1) }, "no priority"),
        (ScheduleRequest { priority: P0, ..after("a", 1) }, "no priority"),
        (named("User"), "cannot send as"),
        (named("b"), "cannot send as"),
        (named("system"), "cannot send as"),
        (named("us\u{435}r"), "is a label"),
        (named("pm~1"), "is a label"),
    ] {
        let error = rig.as_agent("a", Op::Schedule(order)).unwrap_err();
        assert!(error.contains(why), "{error}");
    }
    assert!(rig.as_agent("a", Op::CancelSchedule(1)).unwrap_err().contains("your own"));
    rig.as_agent("a", Op::Schedule(named("nightly"))).unwrap();
    rig.as_agent("a", Op::Schedule(after("a", 1))).unwrap();
    rig.reply("a", [call(Op::ListSchedules { with_inactive: true })]);
    let Some(ToolOutcome::Agenda(answer)) = rig.outcomes("a").pop() else { panic!("no list") };
    let AgendaAnswer::Schedules { schedules, .. } = *answer else { panic!("no list") };
    assert_eq!(Vec::from_iter(schedules.iter().map(|it| it.id.0)), [2, 3]);
    rig.next_timer();
    assert_eq!(rig.routes()[1..], ["nightly>pm P3", "scheduler>a P3"]);
}

#[test]
fn a_configuration_that_would_not_allow_a_schedule_suspends_it() {
    let agents = |agents| with_packs(json!({"agents": agents}));
    for changes in [restricted(), agents(json!({"b": null})), agents(json!({"a": null})), json!({})]
    {
        let mut rig = rig();
        rig.wake("a");
        rig.reply("a", [call(Op::Schedule(every("b", HOUR))), WAIT]);
        assert_eq!(rig.project.outlook(), Outlook::Waiting);
        rig.apply(Input::Configure(spec(changes)));
        assert_eq!((rig.project.next_deadline(), rig.project.outlook()), (None, Outlook::Stalled));
        rig.apply(Input::Configure(spec(with_packs(json!({})))));
        assert_eq!((rig.next_timer(), rig.firings()), (HOUR, 1));
    }
}

#[test]
fn an_agent_cannot_flood() {
    let mut rig = rig();
    rig.wake("a");
    let made = (0..25).filter(|_| rig.as_agent("a", Op::Schedule(every("user", 1000))).is_ok());
    assert_eq!(made.count(), 20);
    while rig.now < Timestamp(0).plus(HOUR) {
        rig.next_timer();
    }
    assert_eq!(rig.firings(), 100 + 360);
    assert!(rig.project.schedules().all(|it| it.firings > 20));
    rig.schedule(after("b", 1));
    assert_eq!(rig.next_timer(), 1);
}

#[test]
fn a_firing_is_progress_and_is_answered_to_whoever_asked() {
    let mut rig = Rig::new(with_packs(json!({"agents": {"b": {"tools": []}}})));
    rig.wake("a");
    rig.reply("a", [call(Op::Schedule(order("b", Cadence::EveryMs(HOUR)))), WAIT]);
    rig.next_timer();
    assert_eq!(rig.agent("b").hops, 0);
    rig.reply("b", []);
    assert_eq!(rig.routes()[1..], ["scheduler>b P3", "b>a P3"]);
}

#[test]
fn a_schedule_does_not_hide_that_its_recipient_needs_a_person() {
    let mut rig = Rig::new(with_packs(json!({"permissions": {"ask": ["schedule.*"]}})));
    rig.schedule(every("a", HOUR));
    rig.next_timer();
    rig.reply("a", [call(Op::CancelSchedule(1))]);
    assert_eq!(rig.project.outlook(), Outlook::NeedsApproval);
}

#[test]
fn an_agents_hasty_schedule_meets_the_hop_guard_and_a_slow_one_does_not() {
    let limits = || with_packs(json!({"limits": {"hops_without_progress": 6}}));
    for (order, is_held) in
        [(every("a", 1000), true), (after("a", 1000), true), (every("a", MINUTE), false)]
    {
        let mut rig = Rig::new(limits());
        rig.wake("a");
        for round in 0..10 {
            if rig.is_thinking("a") {
                let sets = round == 0 || order.cadence == Cadence::Once;
                rig.reply(
                    "a",
                    Vec::from_iter(
                        sets.then(|| call(Op::Schedule(order.clone()))).into_iter().chain([WAIT]),
                    ),
                );
                rig.next_timer();
            }
        }
        assert_eq!(rig.project.outlook() == Outlook::Limited, is_held, "{order:?}");
    }
}

#[test]
fn cancelling_withdraws_a_reminder_that_has_just_fired_but_not_the_users_schedule() {
    let mut rig = rig();
    rig.schedule(every("b", DAY));
    rig.wake("a");
    assert!(rig.as_agent("a", Op::CancelSchedule(1)).unwrap_err().contains("the user made"));
    rig.as_agent("a", Op::Schedule(after("a", 1))).unwrap();
    rig.next_timer();
    assert_eq!(rig.project.inbox(&"a".into()).count(), 1);
    rig.as_agent("a", Op::CancelSchedule(2)).unwrap();
    assert_eq!(rig.project.inbox(&"a".into()).count(), 0);
}

#[test]
fn a_channel_whose_members_all_need_a_person_is_not_waited_for() {
    let mut rig = Rig::new(with_packs(json!({"permissions": {"ask": ["schedule.*"]}})));
    rig.schedule(every("#project", HOUR));
    rig.next_timer();
    for agent in ["pm", "a", "b"] {
        rig.reply(agent, [call(Op::CancelSchedule(1))]);
    }
    assert_eq!(rig.project.outlook(), Outlook::NeedsApproval);
}

#[test]
fn the_schedules_that_are_kept_are_the_last_to_have_ended() {
    let mut rig = rig();
    rig.schedule(every("a", DAY));
    rig.schedule(after("a", HOUR));
    for _ in 3..=52 {
        rig.schedule(after("a", 1));
        rig.next_timer();
    }
    rig.next_timer();
    rig.as_user(Op::CancelSchedule(1)).unwrap();
    let kept = Vec::from_iter(rig.project.schedules().map(|it| it.id.0));
    assert_eq!(kept, Vec::from_iter([1, 2].into_iter().chain(5..=52)));
}
