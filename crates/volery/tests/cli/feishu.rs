//! The bridge to Feishu, against a stand-in: its settings, and where messages go.

use serde_json::Value;
use volery_testkit::feishu::{APP_ID, APP_SECRET, Message, SendFault, StandIn};
use volery_testkit::{Exchange, ModelServer};

use crate::harness::*;
use crate::serve_hosting::assert_idle;
use crate::served::Served;

/// A project whose only platform is the stand-in.
pub struct Scene {
    pub project: Project,
    pub feishu: StandIn,
}

/// Answers each message with its first line.
pub fn echo(request: Exchange) -> Option<Exchange> {
    let answer = format!("re: {}", request.last().lines().nth(1).unwrap());
    request.say(&answer);
    None
}

impl Scene {
    /// `more` is further keys of the platform.
    pub fn new(team: &str, more: &str) -> Self {
        Self::served_by(ModelServer::start(), team, more)
    }

    pub fn echoing(more: &str) -> Self {
        Self::served_by(ModelServer::with(echo), SOLO, more)
    }

    pub fn served_by(server: ModelServer, team: &str, more: &str) -> Self {
        let mut project = Project::served_by(server, "");
        project.env.push(("FEISHU_APP_ID", APP_ID.into()));
        project.env.push(("FEISHU_APP_SECRET", APP_SECRET.into()));
        let scene = Self { project, feishu: StandIn::start() };
        scene.configure(team, more);
        scene.project.exits(0, &["start"]);
        scene
    }

    /// Everybody is admitted, unless `more` has a list.
    pub fn configure(&self, team: &str, more: &str) {
        let more = match (more.contains("allowedSenders"), more.contains("inbound: {")) {
            (true, _) => more.into(),
            (_, true) => more.replace("inbound: {", "inbound: { allowedSenders: ['*'],"),
            _ => format!("inbound: {{ allowedSenders: ['*'] }}, {more}"),
        };
        let url = self.feishu.url();
        let platform = format!("{{ id: chat, kind: feishu, domain: '{url}', {more} }}");
        self.project.configure(&format!("{team}\nplatforms: [{platform}]"));
        self.project.exits(0, &["init", "volery.yaml"]);
    }

    pub fn serve(&self) -> Served {
        self.project.serve_with(&["--port", "0"])
    }

    /// The chat and the text of the bot's next message.
    #[track_caller]
    pub fn next(&self) -> [String; 2] {
        let sent = self.feishu.next_sent();
        [sent.chat, sent.text]
    }

    #[track_caller]
    pub fn await_events(&self, parts: &[&str]) {
        let parts: Vec<String> = parts.iter().map(|part| (*part).into()).collect();
        self.project.spawn(&["events", "--follow", "--json"]).stdout.wait_for_all(&parts);
    }

    pub fn events(&self, kind: &str) -> Vec<Value> {
        let all = self.project.json(&["events", "--limit", "10000"]).into_iter();
        all.filter(|event| event["type"] == kind).collect()
    }
}

#[test]
fn a_mention_in_a_group_is_answered_once_and_then_all_is_still() {
    let scene = Scene::echoing("");
    let (feishu, served) = (&scene.feishu, scene.serve());
    feishu.deliver(&Message::private("oc_p", "ou_ann", "psst"));
    feishu.deliver(&Message::in_group("oc_a", "ou_ann", "chatter"));
    let id = feishu.say("oc_a", "ou_ann", "How many?");
    let sent = feishu.next_sent();
    assert_eq!((sent.text.as_str(), sent.reply_to), ("[solo] re: How many?", Some(id.clone())));
    scene.await_events(&[
        "platform.inbound\"",
        "platform.inbound_reaction\"",
        "platform.outbound\"",
    ]);
    assert_idle(&served);

    drop(served);
    feishu.redeliver(&id);
    let _served = scene.serve();
    feishu.say("oc_a", "ou_ann", "And now?");
    assert_eq!(scene.next(), ["oc_a", "[solo] re: And now?"]);
    let messages = scene.project.json(&["messages"]);
    assert_eq!(messages.len(), 4);
    assert_eq!([&messages[0]["sender"], &messages[0]["priority"]], ["user", "P2"]);
    has(messages[0]["body"].as_str().unwrap(), &format!("message_id: {id}\nchat_id: oc_a"));
    let reactions = feishu.until("two reactions", |seen| seen.reactions.len() >= 2).reactions;
    assert_eq!(reactions[0], (id.clone(), "Typing".into()));
    assert_ne!(reactions[1].0, id);
    lacks(&scene.project.stored(), APP_SECRET);
}

#[test]
fn the_settings_have_their_effect_and_a_change_restarts_the_bridge() {
    let scene = Scene::served_by(ModelServer::with(echo), "agents: { pm: {}, desk: {} }", "");
    let (feishu, mut served) = (&scene.feishu, scene.serve());
    served.process.stderr.wait_for("chat: connected");
    scene.configure(
        "agents: { pm: {}, desk: {} }",
        "inbound: { recipient: desk, sender: ops, priority: P1, includeMetadata: false,
           reactionAck: { enabled: false }, allowedChats: [oc_a], allowedSenders: [u_ann] },
         outbound: { recipient: ops, replyToLastInbound: false }",
    );
    served.process.stderr.wait_for("chat: connected");
    feishu.say("oc_b", "ou_ann", "Wrong room");
    feishu.say("oc_a", "ou_ann", "Hello");
    let sent = feishu.next_sent();
    assert_eq!((&*sent.chat, &*sent.text, sent.reply_to), ("oc_a", "[desk] re: Hello", None));
    served.process.stderr.wait_for("ignored oc_b");
    let first = &scene.project.json(&["messages"])[0];
    let fields = ["sender", "recipient", "priority", "body"].map(|key| &first[key]);
    assert_eq!(fields, ["ops", "desk", "P1", "Hello"]);
    assert_eq!(feishu.record().reactions, []);
}

#[test]
fn an_answer_returns_to_its_chat_although_another_has_spoken_since() {
    let team =
        "agents: { pm: { tools: [messages.send, coordination.wait_for_signal] }, scout: {} }";
    let scene = Scene::new(team, "");
    let (feishu, models, _served) = (&scene.feishu, &scene.project.server, scene.serve());
    let first = feishu.say("oc_a", "ou_ann", "Count the wrens");
    models.next_from("pm").calls([send("scout", "Count them"), wait()]);
    let scout = models.next_from("scout");
    feishu.say("oc_b", "ou_bob", "Hello");
    models.next_from("pm").calls([send("user", "Hello, Bob"), wait()]);
    assert_eq!(scene.next(), ["oc_b", "[pm] Hello, Bob"]);
    scout.say("Seven");
    models.next_from("pm").calls([send("user", "Seven wrens"), wait()]);
    let sent = feishu.next_sent();
    assert_eq!((&*sent.text, sent.reply_to), ("[pm] Seven wrens", Some(first)));
}

#[test]
fn what_a_run_wrote_goes_to_the_fallback_later_and_older_history_does_not() {
    let fallback = "inbound: { enabled: false },
      outbound: { defaultReceiveIdEnv: BOSS, defaultReceiveIdType: open_id }";
    let mut scene = Scene::echoing(&format!("enabled: false, {fallback}"));
    lacks(&scene.project.exits(0, &["run", "-m", "History"]).stderr, "volery serve");
    scene.configure(SOLO, fallback);
    has(&scene.project.exits(0, &["run", "-m", "News"]).stderr, "only `volery serve` connects");
    scene.project.exits(0, &["run", "-m", "More"]);

    let off = scene.project.serve_with(&["--port", "0", "--no-platforms"]);
    assert_idle(&off);
    assert_eq!(scene.feishu.record().tokens, 0);
    drop(off);

    scene.serve().process.stderr.wait_for("set the variable BOSS");
    scene.project.env.push(("BOSS", "ou_boss".into()));
    let _served = scene.serve();
    let sent = scene.feishu.next_sent();
    assert_eq!((&*sent.text, sent.id_type.as_deref()), ("[solo] re: News", Some("open_id")));
    assert_eq!(scene.next(), ["ou_boss", "[solo] re: More"]);
    assert_eq!(scene.feishu.record().connections, 0);
}

#[test]
fn a_new_run_does_not_use_the_keys_of_the_old_one() {
    let scene = Scene::echoing("outbound: { defaultReceiveId: oc_home }");
    let _served = scene.serve();
    for _ in 0..2 {
        scene.project.exits(0, &["run", "--new", "-m", "Again"]);
        assert_eq!(scene.next(), ["oc_home", "[solo] re: Again"]);
    }
}

#[test]
fn a_server_that_hosts_nothing_still_bridges() {
    let scene = Scene::echoing("");
    let served = scene.project.serve_with(&["--port", "0", "--no-scheduler"]);
    scene.feishu.await_acknowledgement(&scene.feishu.say("oc_a", "ou_ann", "Hello"));
    scene.project.exits(0, &["run"]);
    assert_eq!(scene.next(), ["oc_a", "[solo] re: Hello"]);
    assert_idle(&served);
}

#[test]
fn nothing_goes_out_with_outbound_off() {
    let scene = Scene::echoing("outbound: { enabled: false }");
    let _served = scene.serve();
    scene.feishu.say("oc_a", "ou_ann", "Hello");
    scene.await_events(&["activation.completed"]);
    assert!(scene.events("platform.queued").is_empty());
}

#[test]
fn the_app_secret_is_masked_in_what_tools_return() {
    let scene = Scene::new(SOLO, "");
    let _served = scene.serve();
    scene.feishu.say("oc_a", "ou_ann", "Look");
    let (start, end) = APP_SECRET.split_at(4);
    scene.project.server.next().calls([shell(&format!("echo is {start}''{end}"))]);
    let request = scene.project.server.next();
    has(request.last(), "is ");
    lacks(request.last(), APP_SECRET);
}

#[test]
fn a_new_run_counts_what_was_not_sent_and_drops_an_earlier_post() {
    let scene = Scene::echoing("");
    let (feishu, served) = (&scene.feishu, scene.serve());
    feishu.set(|setup| setup.send_faults.push_back(SendFault::RateLimited(3600)));
    let old = feishu.say("oc_a", "ou_ann", "Old");
    feishu.until("a try", |seen| seen.send_attempts == 1);
    drop(served);
    let afresh = || scene.project.exits(0, &["run", "--new", "-m", "Again"]).stderr;
    has(&afresh(), "will never be sent: 1.");
    lacks(&afresh(), "will never be sent");
    feishu.redeliver(&old);
    let _served = scene.serve();
    feishu.say("oc_a", "ou_ann", "New");
    assert_eq!(scene.next(), ["oc_a", "[solo] re: New"]);
    assert_eq!(scene.events("platform.inbound").len(), 1);
}

#[test]
fn a_new_run_by_the_api_counts_what_was_not_sent() {
    let scene = Scene::echoing("");
    let (feishu, served) = (&scene.feishu, scene.serve());
    feishu.set(|setup| setup.send_faults.push_back(SendFault::RateLimited(3600)));
    feishu.say("oc_a", "ou_ann", "Old");
    feishu.until("a try", |seen| seen.send_attempts == 1);
    let api = crate::api_client::Api::of(served);
    let archive = &api.post("/run", serde_json::json!({"new": true}))["archive"];
    assert_eq!(archive["unsent"], 1);
    assert!(
        std::path::Path::new(archive["path"].as_str().unwrap()).join("journal.sqlite").exists()
    );
    assert!(api.post("/run", serde_json::json!({}))["archive"].is_null());
}

#[test]
fn a_chat_that_is_taken_off_the_list_gets_nothing_that_was_queued() {
    let mut scene = Scene::echoing("");
    scene.project.env.push(("VOLERY_LOG", "volery::platform=debug".into()));
    let (feishu, mut served) = (&scene.feishu, scene.serve());
    feishu.set(|setup| setup.send_faults.push_back(SendFault::RateLimited(3600)));
    feishu.say("oc_a", "ou_ann", "Wrens");
    served.process.stderr.wait_for("send failed");
    scene.configure(SOLO, "inbound: { allowedChats: [oc_b] }");
    scene.await_events(&["no longer on `inbound.allowed_chats`"]);
    assert_eq!(feishu.record().sent, []);
    has(&served.process.stderr.so_far(), "post accepted");
    lacks(&served.process.stderr.so_far(), "Wrens");
}
