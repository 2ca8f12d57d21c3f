use volery_platforms::{Ack, ConnectionState, PlatformError};
use volery_testkit::feishu::StandIn;

use crate::bot::Bot;

#[test]
fn the_acknowledgement_is_the_inboxs_answer() {
    let feishu = StandIn::start();
    let bot = Bot::of(&feishu).listening();
    let id = feishu.say("oc_team", "ou_ann", "hello");
    bot.arrival().1.send(Ack::Failed).unwrap();
    let (again, answer) = bot.arrival();
    assert_eq!(again.id, id);
    assert_eq!(feishu.record().acknowledgements, [(id.clone(), 500)]);
    answer.send(Ack::Handled).unwrap();
    feishu.await_acknowledgement(&id);
}

#[test]
fn a_message_comes_again_if_the_connection_is_cut_before_its_answer() {
    let feishu = StandIn::start();
    let bot = Bot::of(&feishu).listening();
    let id = feishu.say("oc_team", "ou_ann", "hello");
    let (first, answer) = bot.arrival();
    feishu.cut();
    answer.send(Ack::Handled).unwrap();
    assert_eq!(bot.settle(), first);
    feishu.await_acknowledgement(&id);
    assert_eq!(bot.link(), ConnectionState::Connected);
    assert!(matches!(bot.link(), ConnectionState::Down(PlatformError::Retry { .. })));
    assert_eq!(bot.link(), ConnectionState::Connected);
}

#[test]
fn a_split_event_is_joined_and_acknowledged_once() {
    let feishu = StandIn::start();
    feishu.set(|it| it.frames_per_event = 50);
    let bot = Bot::of(&feishu).listening();
    let text = "飞书🐦".repeat(3000);
    let id = feishu.say("oc_team", "ou_ann", &text);
    assert_eq!(bot.settle().text, text);
    feishu.await_acknowledgement(&id);
    assert_eq!(feishu.record().acknowledgements, [(id, 200)]);
}

#[test]
fn an_event_in_too_many_pieces_gets_an_error() {
    let feishu = StandIn::start();
    feishu.set(|it| it.frames_per_event = 2000);
    let _bot = Bot::of(&feishu).listening();
    feishu.deliver_raw("many", format!("{{}}{}", " ".repeat(1998)).as_bytes());
    let record = feishu.until("an answer", |it| !it.acknowledgements.is_empty());
    assert_eq!(record.acknowledgements[0], ("many".into(), 500));
}

#[test]
fn an_unreadable_event_gets_an_error_and_one_of_another_kind_is_dropped() {
    let feishu = StandIn::start();
    feishu.deliver_raw("broken", b"\xff{");
    feishu.deliver_raw("other", br#"{"header": {"event_type": "im.chat.updated_v1"}}"#);
    let id = feishu.say("oc_team", "ou_ann", "hello");
    let bot = Bot::of(&feishu).listening();
    assert_eq!(bot.settle().id, id);
    feishu.await_acknowledgement(&id);
    let record = feishu.record();
    assert_eq!(record.acknowledgements[..2], [("broken".into(), 500), ("other".into(), 200)]);
    assert_eq!(record.connections, 1);
}

#[test]
fn pings_follow_the_pong_and_silence_ends_the_connection() {
    let feishu = StandIn::start();
    feishu.set(|it| it.ping_seconds = 1);
    let bot = Bot::of(&feishu).listening();
    assert_eq!(bot.link(), ConnectionState::Connected);
    feishu.until("a second ping", |it| it.pings >= 2);
    feishu.fall_silent();
    let id = feishu.say("oc_team", "ou_ann", "hello");
    let silent = PlatformError::Retry { why: "the connection went silent".into(), after: None };
    assert_eq!(bot.link(), ConnectionState::Down(silent));
    assert_eq!(bot.settle().id, id);
}

#[test]
fn an_outage_is_waited_out() {
    let feishu = StandIn::start();
    feishu.set(|it| it.is_down = true);
    let id = feishu.say("oc_team", "ou_ann", "hello");
    let bot = Bot::of(&feishu).listening();
    for link in [bot.link(), bot.link()] {
        assert!(
            matches!(link, ConnectionState::Down(PlatformError::Retry { why, .. }) if why.contains("503"))
        );
    }
    feishu.set(|it| it.is_down = false);
    assert_eq!(bot.settle().id, id);
}
