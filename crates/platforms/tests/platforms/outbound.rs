use std::time::Duration;

use serde_json::json;
use volery_platforms::{PlatformError, SendTarget};
use volery_testkit::feishu::{MAX_BODY_BYTES, SendFault, StandIn};

use crate::bot::Bot;

#[test]
fn each_target_is_reached() {
    let feishu = StandIn::start();
    let asked = feishu.say("oc_asked", "ou_ann", "hello");
    let outbound =
        json!({"default_receive_id": "a@example.com", "default_receive_id_type": "email"});
    let bot = Bot::at(&feishu.url(), json!({"outbound": outbound}));
    for (target, chat, id_type, reply_to) in [
        (SendTarget::ReplyTo(asked.clone()), "oc_asked", None, Some(&asked)),
        (SendTarget::Chat("oc_other".into()), "oc_other", Some("chat_id"), None),
        (SendTarget::Fallback, "a@example.com", Some("email"), None),
    ] {
        let id = bot.send(&target, "a \"word\"\n", chat).unwrap();
        let sent = feishu.next_sent();
        assert_eq!((sent.id, sent.text.as_str()), (id, "a \"word\"\n"));
        assert_eq!((sent.chat.as_str(), sent.id_type.as_deref()), (chat, id_type));
        assert_eq!(sent.reply_to.as_ref(), reply_to);
    }
    assert_eq!(feishu.record().tokens, 1);
    assert!(matches!(
        Bot::of(&feishu).send(&SendTarget::Fallback, "a", "b"),
        Err(PlatformError::Gone(_))
    ));
    let odd = SendTarget::ReplyTo(format!("{asked}/reply?"));
    assert!(matches!(bot.send(&odd, "a", "b"), Err(PlatformError::Gone(_))));
}

#[test]
fn the_reaction_is_the_configured_one() {
    let feishu = StandIn::start();
    let id = feishu.say("oc_team", "ou_ann", "hello");
    let fields = json!({"inbound": {"reaction_ack": {"emoji_type": "OK"}}});
    Bot::at(&feishu.url(), fields).react(&id).unwrap();
    assert_eq!(feishu.record().reactions, [(id, "OK".into())]);
}

#[test]
fn a_send_that_is_repeated_arrives_once() {
    let feishu = StandIn::start();
    feishu.set(|it| it.send_faults = [SendFault::RateLimited(7), SendFault::AnswerLost].into());
    let (bot, key) = (Bot::of(&feishu), "k".repeat(200));
    let seven = Some(Duration::from_secs(7));
    assert!(
        matches!(bot.post("one", &key), Err(PlatformError::Retry { after, .. }) if after == seven)
    );
    assert!(matches!(bot.post("one", &key), Err(PlatformError::Retry { after: None, .. })));
    let arrived = feishu.next_sent();
    assert_eq!(Bot::of(&feishu).post("one", &key), Ok(arrived.id));
    bot.post("two", &format!("{key}2")).unwrap();
    assert_eq!(feishu.record().texts_in("oc_team"), ["one", "two"]);
}

#[test]
fn a_refused_token_is_replaced() {
    let feishu = StandIn::start();
    let bot = Bot::of(&feishu);
    bot.post("one", "1").unwrap();
    feishu.expire_tokens();
    bot.post("two", "2").unwrap();
    bot.post("three", "3").unwrap();
    let record = feishu.record();
    assert_eq!((record.tokens, record.send_attempts, record.sent.len()), (2, 4, 3));
}

#[test]
fn a_token_near_its_end_is_replaced_before_it_is_refused() {
    let feishu = StandIn::start();
    feishu.set(|it| it.token_seconds = 300);
    let bot = Bot::of(&feishu);
    bot.post("one", "1").unwrap();
    feishu.expire_tokens();
    bot.post("two", "2").unwrap();
    let record = feishu.record();
    assert_eq!((record.tokens, record.send_attempts), (2, 2));
}

#[test]
fn long_text_is_split_to_fit_as_it_is_encoded() {
    let every_ascii: String = ('\0'..='\x7f').collect();
    for unit in ["a", "飞🐦", "\"\\", "\u{1}", "\t", &every_ascii, "a line of words\n", "word "]
    {
        let feishu = StandIn::start();
        let (bot, text) = (Bot::of(&feishu), unit.repeat(160_000 / unit.len()));
        let parts = bot.platform.split(&text);
        for (number, part) in parts.iter().enumerate() {
            bot.post(part, &number.to_string()).unwrap();
        }
        let record = feishu.record();
        assert!(record.texts_in("oc_team").concat() == text, "{unit:?}");
        assert!(record.sent[0].body_bytes > MAX_BODY_BYTES / 100 * 97, "{unit:?}");
        if unit.ends_with(['\n', ' ']) {
            assert!(parts.iter().all(|part| part.ends_with(unit)), "{unit:?}");
        }
        assert!(matches!(bot.post(&text, "whole"), Err(PlatformError::Rejected(_))));
    }
}

#[test]
fn text_mentions_nobody() {
    let feishu = StandIn::start();
    let bot = Bot::of(&feishu);
    for (text, expected) in [
        (r#"<at user_id="all">all</at>"#, r#"＜at user_id="all">all</at>"#),
        ("<<AT\nid=all> < at/> <at", "<＜AT\nid=all> ＜ at/> ＜at"),
        ("@_all @_user_1", "＠_all ＠_user_1"),
        ("<atomic> a<b <飞 me@example.com <", "<atomic> a<b <飞 me@example.com <"),
    ] {
        bot.post(text, text).unwrap();
        assert_eq!(feishu.next_sent().text, expected);
    }
}

#[test]
fn no_cut_leaves_a_mention() {
    let feishu = StandIn::start();
    let bot = Bot::of(&feishu);
    // Control characters fill a part with the fewest bytes of text.
    let filler = "\u{1}".repeat(30_000);
    let filler = "\u{1}".repeat(bot.platform.split(&filler)[0].len() - 3);
    let shifted = (0..30).map(|by| format!("{filler}{}<at\tid=all><atx", "x".repeat(by)));
    for (case, text) in shifted.chain(["<at>@_all".repeat(20_000)]).enumerate() {
        let parts = bot.platform.split(&text);
        for (number, part) in parts.iter().enumerate() {
            bot.post(part, &format!("{case}.{number}")).unwrap();
            let sent = feishu.next_sent().text.replace("<atx", "");
            assert!(!sent.contains("<at") && !sent.contains("@_all"), "case {case}");
        }
    }
}
