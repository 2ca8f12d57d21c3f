use serde_json::{Value, json};
use volery_platforms::InboundMessage;
use volery_testkit::feishu::{BOT, Message, StandIn};

use crate::bot::Bot;

#[test]
fn a_message_comes_with_its_ids() {
    let feishu = StandIn::start();
    let bot = Bot::of(&feishu).listening();
    let parent = Some("om_earlier".into());
    let id = feishu.deliver(&Message { parent, ..Message::to_bot("oc_team", "ou_ann", "hello") });
    let metadata = [
        &format!("message_id: {id}"),
        "chat_id: oc_team",
        "chat_type: group",
        "sender_open_id: ou_ann",
        "sender_user_id: u_ann",
        "sender_union_id: on_ann",
        "root_id: om_earlier",
        "parent_id: om_earlier",
    ];
    let expected = InboundMessage {
        metadata: metadata.map(Into::into).into(),
        id,
        chat: "oc_team".into(),
        sender: ["ou_ann", "u_ann", "on_ann"].map(Into::into).into(),
        text: "hello".into(),
    };
    assert_eq!(bot.settle(), expected);
}

#[test]
fn filters_drop_and_acknowledge() {
    let to_bob = vec![("ou_bob".into(), "Bob".into())];
    let messages = [
        Message { sender_type: "app", ..Message::to_bot("oc_team", "ou_app", "robot") },
        Message::in_group("oc_team", "ou_ann", "plain"),
        Message::in_group("oc_team", "ou_ann", "@_all"),
        Message { mentions: to_bob, ..Message::in_group("oc_team", "ou_ann", "@_user_1") },
        Message::private("oc_ann", "ou_ann", "private"),
        Message::to_bot("oc_team", "ou_ann", "mention"),
    ];
    for (inbound, expected, lookups) in [
        (json!({}), &["mention"][..], 1),
        (json!({"group_message_mode": "all"}), &["plain", "@all", "@Bob", "mention"], 1),
        (json!({"allowed_chat_types": ["p2p"]}), &["private"], 1),
        (json!({"allowed_chat_types": ["group", "p2p"]}), &["private", "mention"], 1),
        (json!({"bot_open_id": "ou_bob"}), &[""], 0),
    ] {
        let feishu = StandIn::start();
        let bot = Bot::at(&feishu.url(), json!({"inbound": inbound})).listening();
        let ids = messages.each_ref().map(|message| feishu.deliver(message));
        for text in expected {
            assert_eq!(bot.settle().text, *text, "{inbound}");
        }
        ids.iter().for_each(|id| feishu.await_acknowledgement(id));
        assert_eq!(feishu.record().bot_lookups, lookups);
    }
}

/// The bot is `@_user_1`, and P2 to P11 follow.
fn check(cases: &[(&'static str, Value, &str)]) {
    let feishu = StandIn::start();
    let bot = Bot::of(&feishu).listening();
    let people = (2..=11).map(|number| (format!("ou_{number}"), format!("P{number}")));
    let mentions = [(BOT.into(), "Volery".into())].into_iter().chain(people).collect();
    let base = Message { mentions, ..Message::in_group("oc_team", "ou_ann", "") };
    for (kind, content, expected) in cases {
        feishu.deliver(&Message { kind, content: content.clone(), ..base.clone() });
        assert_eq!(bot.settle().text, *expected);
    }
}

#[test]
fn mention_keys_become_names() {
    check(&[
        ("text", json!({"text": "ask @_user_1 @_user_10 and @_user_2。"}), "ask @P10 and @P2。"),
        ("text", json!({"text": "@_user_1 @_user_12 a@_b @_"}), "@_user_12 a@_b @_"),
        ("text", json!({"text": "@_user_1"}), ""),
    ]);
}

#[test]
fn a_rich_post_becomes_text() {
    let text = |text| json!({"tag": "text", "text": text});
    let post = json!({"title": "Plan", "content": [
        [{"tag": "at", "user_id": "@_user_2", "user_name": ""}, text("0 things"),
         {"tag": "at", "user_id": "@_user_1", "user_name": "Volery"}],
        [{"tag": "text", "text": "old", "style": ["lineThrough"]},
         {"tag": "text", "text": " new ", "style": ["bold"]},
         {"tag": "a", "text": "here", "href": "https://example.com/a"}],
        [],
        [{"tag": "at", "user_id": "ou_3"}, {"tag": "at", "user_id": "ou_x", "user_name": "Xi"},
         {"tag": "at", "user_id": "@_all"}, {"tag": "emotion", "emoji_type": "SMILE"}],
        [text("run"), {"tag": "code_block", "language": "RUST", "text": "main();\n"}, text("then")],
        [{"tag": "hr"}],
        [{"tag": "img", "image_key": "img_1"}, {"tag": "media", "file_key": "file_1"}],
        [{"tag": "md", "text": "**hi** @_user_2"}, {"tag": "novel", "text": "x"}, 7],
    ]});
    let expected = "Plan\n@P20 things\n~~old~~ new [here](https://example.com/a)\n\n\
        @P3@Xi@all:SMILE:\nrun\n```rust\nmain();\n```\nthen\n---\n\
        [image: img_1][video: file_1]\n**hi** @P2[novel: x]";
    let version = |words| json!({"content": [[text(words)]]});
    let addressed = json!({"content": [[{"tag": "at", "user_id": "@_user_1"}, text(" approve")]]});
    check(&[
        ("post", post, expected),
        ("post", addressed, "approve"),
        ("post", json!({"en_us": version("hello"), "zh_cn": version("你好")}), "你好"),
        ("post", json!({"post": {"zh_cn": {}, "de_de": version("hallo")}}), "hallo"),
        ("post", json!({"content": "odd"}), ""),
    ]);
}

#[test]
fn other_messages_are_named() {
    let lines = json!([[{"tag": "text", "text": "Ship it"}]]);
    let place = json!({"name": "Office", "latitude": "1.5", "longitude": 2});
    check(&[
        ("image", json!({"image_key": "img_1"}), "[image: img_1]"),
        ("file", json!({"file_key": "file_1", "file_name": "a.pdf"}), "[file: a.pdf, file_1]"),
        ("audio", json!({"file_key": "file_2", "duration": 9}), "[audio: file_2]"),
        ("location", place, "[location: Office, 1.5, 2]"),
        (
            "vote",
            json!({"topic": "Lunch", "options": ["Rice", "Soup"]}),
            "[poll: Lunch, Rice, Soup]",
        ),
        ("interactive", json!({"title": "CI", "elements": lines}), "[card]\nCI\nShip it"),
        ("todo", json!({"summary": {"content": lines}}), "[task]\nShip it"),
        ("merge_forward", json!("Merged and Forwarded Message"), "[forwarded messages]"),
        ("novel", json!([]), "[novel]"),
    ]);
}
