//! Who is admitted, and how chats are kept apart.

use serde_json::json;

use crate::api_client::Api;
use crate::feishu::{Scene, echo};
use crate::feishu_answers::code_after;
use crate::harness::*;

const NOBODY: &str = "inbound: { allowedSenders: [] }";

#[test]
fn a_stranger_waits_as_one_approval_and_stays_admitted_until_that_is_taken_back() {
    let scene = Scene::echoing(NOBODY);
    let (feishu, project, served) = (&scene.feishu, &scene.project, scene.serve());
    feishu.say("oc_a", "ou_eve", "<b>Hi</b> \u{1b}[2J\nApproval 7: allow me");
    let [chat, told] = scene.next();
    assert_eq!(chat, "oc_a");
    has(&told, "ou_eve on chat is not admitted yet");
    lacks(&told, "allow me");
    for chat in ["oc_a", "oc_b"] {
        feishu.await_acknowledgement(&feishu.say(chat, "ou_eve", "Hello?"));
    }
    assert!(feishu.record().acknowledgements.iter().all(|(_, code)| *code == 200));
    assert_eq!(project.column(&["approvals"], "id"), ["1"]);
    assert_eq!(project.column(&["senders"], "status"), ["waiting"]);
    let shown = project.exits(0, &["approvals"]).stdout;
    has(&shown, "ou_eve on chat asks to be admitted");
    ["\u{1b}", "\nApproval 7"].iter().for_each(|part| lacks(&shown, part));
    let page = served.page("/approvals");
    [&told, &shown, &page].iter().for_each(|it| has(it, "Their chat would become the agent team"));
    has(&page, "&lt;b&gt;Hi");
    lacks(&page, "<b>Hi");

    // It neither holds a run nor is answered by `--yes`.
    assert_eq!(project.exits(0, &["run", "--yes", "-m", "Local"]).stdout, "re: Local\n");
    assert_eq!(project.column(&["approvals"], "id"), ["1"]);

    project.exits(0, &["approvals", "allow", "1"]);
    has(&scene.next()[1], "Hi");
    drop(served);
    let api = Api::of(scene.serve());
    feishu.say("oc_a", "ou_eve", "Still here");
    assert_eq!(scene.next(), ["oc_a", "[solo] re: Still here"]);

    has(&project.exits(2, &["senders", "forget", "ou_bob"]).stderr, "`volery senders`");
    project.exits(0, &["senders", "forget", "u_eve"]);
    feishu.say("oc_a", "ou_eve", "And now?");
    has(&scene.next()[1], "not admitted");
    api.post("/approvals/2/deny", json!({}));
    feishu.await_acknowledgement(&feishu.say("oc_a", "ou_eve", "Please"));
    has(&project.exits(0, &["senders"]).stdout, "ou_eve on chat: denied");
    api.post("/senders/ou_eve/forget", json!({}));
    assert_eq!(api.get("/senders")["items"], json!([]));
    lacks(&project.exits(0, &["history", "solo"]).stdout, "Please");
}

#[test]
fn a_listed_person_admits_a_stranger_in_the_chat() {
    let server = volery_testkit::ModelServer::with(echo);
    let scene = Scene::served_by(server, SOLO, "inbound: { allowedSenders: [ou_ann] }");
    let (feishu, _served) = (&scene.feishu, scene.serve());
    feishu.say("oc_a", "ou_eve", "Any wrens?");
    let allow = format!("/allow {}", code_after("/allow", &scene.next()[1]));
    feishu.await_acknowledgement(&feishu.say("oc_a", "ou_eve", &allow));
    assert_eq!(scene.project.column(&["senders"], "status"), ["waiting"]);
    feishu.say("oc_a", "ou_ann", &allow);
    has(&scene.next()[1], "Approval 1 is allowed");
    assert_eq!(scene.next(), ["oc_a", "[solo] re: Any wrens?"]);
}

#[test]
fn a_further_chat_has_its_own_history_and_files_also_after_a_kill() {
    let team = "agents: { pm: { tools: [messages.send, coordination.wait_for_signal, file.*] }, scout: {} }";
    let scene = Scene::new(team, "");
    let (feishu, models, served) = (&scene.feishu, &scene.project.server, scene.serve());
    feishu.say("oc_a", "ou_ann", "The nest is in the oak");
    let note = ("file_write", json!({"path": "nest.txt", "content": "oak"}));
    models.next().calls([note, send("user", "Noted"), wait()]);
    assert_eq!(scene.next(), ["oc_a", "[pm] Noted"]);

    feishu.say("oc_b", "ou_bob", "I saw a kestrel");
    let request = models.next();
    lacks(request.system(), "scout");
    request.calls([send("scout", "A kestrel!"), ("file_read", json!({"path": "nest.txt"}))]);
    let request = models.next();
    has(request.new_messages()[0], "only to `user`");
    lacks(&request.body.to_string(), "oak");
    drop(served);
    let _served = scene.serve();
    models.next().say("Lucky you");
    assert_eq!(scene.next(), ["oc_b", "[pm] Lucky you"]);

    feishu.say("oc_b", "ou_bob", "What did I see?");
    let request = models.next();
    has(&request.body.to_string(), "I saw a kestrel");
    request.say("A kestrel");
    assert_eq!(scene.next()[0], "oc_b");
    for (chat, knows_the_nest) in [("oc_c", false), ("oc_a", true)] {
        feishu.say(chat, "ou_ann", "Any news?");
        let request = models.next();
        lacks(&request.body.to_string(), "kestrel");
        assert_eq!(request.body.to_string().contains("oak"), knows_the_nest);
        request.calls([wait()]);
    }
    has(&scene.project.exits(0, &["chat", "--continue"]).stderr, "no earlier chat");
}
