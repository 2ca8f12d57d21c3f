use serde_json::json;
use volery_platforms::{ConnectionState, Credentials, PlatformError, SendTarget};
use volery_testkit::feishu::{APP_SECRET, SendFault, Setup, StandIn};

use crate::bot::{Bot, entry};

#[track_caller]
fn needs_person(fault: PlatformError, fix: &str) {
    assert!(matches!(&fault, PlatformError::NeedsPerson(why) if why.contains(fix)), "{fault:?}");
    for secret in [APP_SECRET, "standin-ticket", "t-standin"] {
        assert!(!fault.to_string().contains(secret), "{fault}");
    }
}

#[track_caller]
fn first_fault(bot: &Bot) -> PlatformError {
    let ConnectionState::Down(fault) = bot.link() else { panic!("it connected") };
    fault
}

#[test]
fn a_connection_names_the_fix_and_comes_up_once_it_is_made() {
    type Break = fn(&mut Setup, bool);
    let cases: [(Break, &str); 4] = [
        (|it, on| it.secret = if on { "new" } else { APP_SECRET }.into(), "id or secret is wrong"),
        (|it, on| it.is_on_other_domain = on, "set `domain` to `lark`"),
        (|it, on| it.has_bot = !on, "add the Bot feature"),
        (|it, on| it.has_too_many_connections = on, "stop other programs"),
    ];
    for (broken, fix) in cases {
        let feishu = StandIn::start();
        feishu.set(|it| broken(it, true));
        let bot = Bot::of(&feishu).listening();
        needs_person(first_fault(&bot), fix);
        feishu.set(|it| broken(it, false));
        let id = feishu.say("oc_team", "ou_ann", "hello");
        assert_eq!(bot.settle().id, id);
    }
}

#[test]
fn a_send_names_the_fix() {
    type Break = fn(&mut Setup);
    let cases: [(Break, &str); 4] = [
        (|it| it.secret = "new".into(), "id or secret is wrong"),
        (|it| it.is_on_other_domain = true, "check that `domain`"),
        (|it| it.has_bot = false, "add the Bot feature"),
        (|it| it.scopes.clear(), "lacks the scope im:message or im:message:send_as_bot: add it"),
    ];
    for (broken, fix) in cases {
        let feishu = StandIn::start();
        feishu.set(broken);
        needs_person(Bot::of(&feishu).post("hello", "1").unwrap_err(), fix);
    }
}

#[test]
fn a_reaction_names_its_own_scope() {
    let feishu = StandIn::start();
    feishu.set(|it| it.scopes = vec!["im:message:send_as_bot"]);
    let (bot, id) = (Bot::of(&feishu), feishu.say("oc_team", "ou_ann", "hello"));
    needs_person(bot.react(&id).unwrap_err(), "im:message.reactions:write_only");
    bot.post("hello", "1").unwrap();
}

#[test]
fn another_server_is_told_from_feishu() {
    let feishu = StandIn::start();
    let bot = Bot::at(&format!("{}/elsewhere/", feishu.url()), json!({})).listening();
    needs_person(first_fault(&bot), "HTTP 404 Not Found, and not as Feishu does: set `domain`");
    needs_person(bot.post("hello", "1").unwrap_err(), "set `domain`");
}

#[test]
fn a_target_that_is_gone_is_told_from_a_bad_message_and_an_outage() {
    let feishu = StandIn::start();
    let bot = Bot::at(&feishu.url(), json!({"outbound": {"default_receive_id": "oc_left"}}));
    let recalled = feishu.say("oc_team", "ou_ann", "oops");
    feishu.set(|it| (it.recalled, it.left) = (vec![recalled.clone()], vec!["oc_left".into()]));
    assert!(matches!(
        bot.send(&SendTarget::ReplyTo(recalled), "a", "1"),
        Err(PlatformError::Gone(_))
    ));
    let left = bot.send(&SendTarget::Chat("oc_left".into()), "a", "1");
    assert!(
        matches!(left, Err(PlatformError::Gone(why)) if why.contains("not in the chat: add it"))
    );
    needs_person(bot.send(&SendTarget::Fallback, "a", "1").unwrap_err(), "not in the chat: add it");

    let after = |send_faults: &[SendFault]| {
        feishu.set(|it| it.send_faults.extend(send_faults));
        bot.post("a", "1").unwrap_err()
    };
    for passing in [SendFault::Refused(230020), SendFault::Refused(230049), SendFault::Page(502)] {
        assert!(matches!(after(&[passing]), PlatformError::Retry { .. }), "{passing:?}");
    }
    assert!(matches!(after(&[SendFault::Refused(99991663); 2]), PlatformError::Retry { .. }));
    assert!(matches!(after(&[SendFault::Refused(230022)]), PlatformError::Rejected(_)));
    assert!(matches!(after(&[SendFault::Refused(99992361)]), PlatformError::Gone(_)));
    needs_person(after(&[SendFault::Refused(99991401)]), "IP allow-list");
    needs_person(after(&[SendFault::Refused(4242)]), "code 4242");
    assert_eq!(feishu.record().sent, []);
}

#[test]
fn credentials_come_from_the_file_and_then_from_variables() {
    let read = |fields, missing: &str| {
        let variable =
            |name: &str| Some(if name == missing { " ".into() } else { format!("${name}") });
        let reveal = |it: &volery_spec::Secret| Ok(format!("<{it}>"));
        let it = Credentials::read(&entry(fields), variable, reveal)?;
        Ok::<_, PlatformError>(json!([it.app_id, it.app_secret, it.bot_id, it.fallback]))
    };
    let defaults = json!(["$FEISHU_APP_ID", "$FEISHU_APP_SECRET", "$FEISHU_BOT_OPEN_ID", null]);
    assert_eq!(read(json!({}), ""), Ok(defaults));
    let fields =
        json!({"app_id": "a", "app_secret": "s", "outbound": {"default_receive_id_env": "TO"}});
    assert_eq!(read(fields, "FEISHU_BOT_OPEN_ID"), Ok(json!(["a", "<s>", null, "$TO"])));
    let unset = read(json!({"app_secret_env": "MINE"}), "MINE").unwrap_err();
    needs_person(unset, "set the variable MINE, or `app_secret`");
    needs_person(read(json!({"domain": "larkk"}), "").unwrap_err(), "set `domain`");
}
