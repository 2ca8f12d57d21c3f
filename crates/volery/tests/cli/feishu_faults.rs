//! The bridge to Feishu when things go wrong.

use std::collections::BTreeMap;

use volery_testkit::ModelServer;
use volery_testkit::feishu::{APP_SECRET, SendFault};

use crate::feishu::{Scene, echo};
use crate::harness::*;

const HASTY: &str = "outbound: { pollIntervalMs: 5 }";

#[test]
fn a_long_answer_survives_refusals_and_lost_answers_whole_and_in_order() {
    let scene = Scene::new(SOLO, HASTY);
    let (feishu, _served) = (&scene.feishu, scene.serve());
    let send_faults = [SendFault::RateLimited(0), SendFault::AnswerLost, SendFault::Page(502)];
    feishu.set(|setup| setup.send_faults.extend(send_faults));
    let long: String = (0..20_000).map(|line| format!("wren {line}\n")).collect();
    feishu.say("oc_a", "ou_ann", "List them");
    scene.project.server.next().say(long.trim());
    feishu.say("oc_a", "ou_ann", "Thanks");
    scene.project.server.next().say("Welcome");
    let seen = feishu.until("both", |seen| seen.texts_in("oc_a").contains(&"[solo] Welcome"));
    assert!(seen.sent.len() > 2);
    assert!(seen.texts_in("oc_a").concat() == format!("[solo] {}[solo] Welcome", long.trim()));
}

#[test]
fn one_chat_that_waits_or_is_gone_does_not_hold_the_others() {
    let scene =
        Scene::echoing("inbound: { teamChat: oc_a }, outbound: { defaultReceiveId: oc_home }");
    let (feishu, mut served) = (&scene.feishu, scene.serve());
    feishu.set(|setup| setup.send_faults.push_back(SendFault::RateLimited(3600)));
    feishu.set(|setup| setup.left.push("oc_gone".into()));
    feishu.say("oc_a", "ou_ann", "First");
    served.process.stderr.wait_for("will try again");
    feishu.say("oc_a", "ou_ann", "Second");
    feishu.say("oc_gone", "ou_ann", "Anybody?");
    scene.await_events(&["platform.outbound_failed"]);
    feishu.set(|setup| setup.recalled.push("om_in3".into()));
    feishu.say("oc_b", "ou_bob", "Recalled");
    let sent = feishu.next_sent();
    assert_eq!((&*sent.chat, &*sent.text, sent.reply_to), ("oc_b", "[solo] re: Recalled", None));

    drop(served);
    let _served = scene.serve();
    assert_eq!(scene.next(), ["oc_a", "[solo] re: First"]);
    assert_eq!(scene.next(), ["oc_a", "[solo] re: Second"]);
}

#[test]
fn bad_credentials_and_missing_scopes_name_the_fix_and_lose_nothing() {
    let mut scene = Scene::echoing(HASTY);
    scene.project.env.pop();
    scene.serve().process.stderr.wait_for("set the variable FEISHU_APP_SECRET");

    scene.project.env.push(("FEISHU_APP_SECRET", "a-wrong-secret".into()));
    let mut served = scene.serve();
    served.process.stderr.wait_for("team: chat: ");
    let fault = scene.project.json(&["status"])[0]["platform_faults"][0]["fault"].clone();
    has(&fault.as_str().unwrap().to_lowercase(), "secret");
    has(&scene.project.spawn(&["doctor"]).stdout.whole(), fault.as_str().unwrap());
    has(&served.page("/projects/team"), "chat needs your attention");
    scene.project.exits(0, &["send", "solo", "Still there?"]);
    scene.await_events(&["re: Still there?"]);
    drop(served);
    lacks(&scene.project.stored(), "a-wrong-secret");

    scene.project.env.push(("FEISHU_APP_SECRET", APP_SECRET.into()));
    scene.feishu.set(|setup| setup.scopes.clear());
    let mut served = scene.serve();
    scene.feishu.say("oc_a", "ou_ann", "Hello");
    served.process.stderr.wait_for("im:message");
    scene.feishu.until("some retries", |seen| seen.send_attempts > 3);
    scene.await_events(&["platform.inbound_reaction_failed"]);
    scene.feishu.set(|setup| setup.scopes.push("im:message"));
    assert_eq!(scene.next(), ["oc_a", "[solo] re: Hello"]);
    scene.feishu.say("oc_a", "ou_ann", "React to this");
    served.process.stderr.wait_for("is working again");
    let faults = scene.events("platform.fault");
    let of_sending = faults.iter().map(ToString::to_string).filter(|it| !it.contains("reactions"));
    assert_eq!(of_sending.filter(|it| it.contains("im:message")).count(), 1);
    assert!(faults.last().unwrap()["fault"].is_null());
}

#[test]
fn a_missing_permission_keeps_the_message_and_one_for_reactions_holds_up_nothing() {
    let scene = Scene::echoing(HASTY);
    let (feishu, mut served) = (&scene.feishu, scene.serve());
    feishu.set(|setup| setup.scopes = vec!["im:message:send_as_bot"]);
    feishu.say("oc_a", "ou_ann", "First");
    assert_eq!(scene.next(), ["oc_a", "[solo] re: First"]);
    served.process.stderr.wait_for("reactions cannot be added, though messages still get through");
    has(&scene.project.exits(0, &["status"]).stdout, "im:message.reactions:write_only");

    feishu.set(|setup| setup.send_faults.extend([SendFault::Refused(230027); 1000]));
    feishu.say("oc_a", "ou_ann", "Second");
    served.process.stderr.wait_for("lacks a permission for this chat");
    feishu.set(|setup| setup.send_faults.clear());
    assert_eq!(scene.next(), ["oc_a", "[solo] re: Second"]);
}

#[test]
fn a_bridge_that_never_connects_is_a_fault() {
    let hangs_up = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (scene, address) = (Scene::echoing(""), hangs_up.local_addr().unwrap());
    std::thread::spawn(move || hangs_up.incoming().for_each(drop));
    let platform = format!("{{ id: chat, kind: feishu, domain: 'http://{address}' }}");
    scene.project.configure(&format!("{SOLO}\nplatforms: [{platform}]"));
    scene.project.exits(0, &["init", "volery.yaml"]);
    scene.serve().process.stderr.wait_for("cannot connect");
    has(&scene.project.exits(0, &["status"]).stdout, "chat needs your attention: cannot connect");
}

#[test]
fn a_second_server_bridges_only_once_the_first_is_gone() {
    let scene = Scene::echoing("");
    let mut first = scene.serve();
    first.process.stderr.wait_for("chat: connected");
    let mut second = scene.serve();
    second.process.stderr.wait_for("another `volery serve` is connected");
    assert_eq!(scene.feishu.record().connections, 1);
    drop(first);
    second.process.stderr.wait_for("chat: connected");
    scene.feishu.say("oc_a", "ou_ann", "Hello");
    assert_eq!(scene.next(), ["oc_a", "[solo] re: Hello"]);
}

#[test]
fn two_hundred_each_way_arrive_once_in_the_right_chat_through_cuts_and_kills() {
    const COUNT: usize = 200;
    let seed = std::env::var("VOLERY_BRIDGE_SEED").map_or(8, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let team = "agents: { solo: {} }\nscheduler: { maxSignalsPerActivation: 1 }";
    let scene = Scene::served_by(ModelServer::with(echo), team, HASTY);
    let (feishu, mut served) = (&scene.feishu, scene.serve());
    let mut asked = BTreeMap::new();
    while asked.len() < COUNT {
        for _ in 0..random.usize(5..25).min(COUNT - asked.len()) {
            let (chat, text) = (format!("oc_{}", random.u8(..5)), format!("bird {}", asked.len()));
            asked.insert(feishu.say(&chat, "ou_ann", &text), (chat, text));
        }
        feishu.redeliver(random.choice(asked.keys()).unwrap());
        let mishap = random.choice([SendFault::AnswerLost, SendFault::RateLimited(0)]).unwrap();
        feishu.set(|setup| setup.send_faults.push_back(mishap));
        // Strikes while some of the batch is on its way in, or on its way out.
        let (is_early, mark) = (random.bool(), asked.len() - random.usize(..5));
        feishu.until("progress", |seen| match is_early {
            true => seen.acknowledgements.len() >= mark,
            false => seen.sent.len() >= mark,
        });
        if random.u8(..3) == 0 {
            feishu.cut();
        } else {
            drop(served);
            served = scene.serve();
        }
    }
    feishu.until("every answer", |seen| seen.sent.len() >= COUNT);
    // Once these are through, so is all that was before them in their chats.
    for chat in (0..5).map(|chat| format!("oc_{chat}")) {
        asked.insert(feishu.say(&chat, "ou_ann", "last"), (chat.clone(), "last".into()));
        feishu.until("the last", |seen| seen.texts_in(&chat).contains(&"[solo] re: last"));
    }

    let sent = feishu.record().sent;
    assert_eq!(sent.len(), asked.len(), "seed {seed}");
    assert_eq!(scene.events("platform.inbound").len(), asked.len(), "seed {seed}");
    assert!(scene.events("host.lost").len() > 3, "seed {seed}");
    for answer in sent {
        let (chat, text) = asked.remove(&answer.reply_to.unwrap()).unwrap();
        assert_eq!((answer.chat, answer.text), (chat, format!("[solo] re: {text}")), "seed {seed}");
    }
}
