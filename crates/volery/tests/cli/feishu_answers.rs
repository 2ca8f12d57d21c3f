//! Approvals and reports, answered from a chat.

use serde_json::json;

use crate::feishu::Scene;
use crate::harness::*;

const TEAM: &str = "
agents: { pm: { workspace: project, tools: [file.write, shell.exec, messages.send, completion.submit] } }";
const LISTED: &str = "inbound: { allowedSenders: [ou_ann] }";

#[track_caller]
pub fn code_after<'a>(command: &str, text: &'a str) -> &'a str {
    has(text, command);
    text.split_once(command).unwrap().1.split_whitespace().next().unwrap()
}

impl Scene {
    /// Says it as Ann, and returns the bot's next message.
    #[track_caller]
    fn ask(&self, text: &str) -> String {
        self.feishu.say("oc_a", "ou_ann", text);
        self.feishu.next_sent().text
    }
}

#[test]
fn a_listed_sender_answers_what_was_shown_once() {
    let scene = Scene::new(TEAM, LISTED);
    let (feishu, models, _served) = (&scene.feishu, &scene.project.server, scene.serve());
    feishu.say("oc_a", "ou_ann", "Write it down");
    models.next().call("file_write", json!({"path": "count.txt", "content": "seven\n"}));
    let [chat, shown] = scene.next();
    assert_eq!(chat, "oc_a");
    has(&shown, "| +seven");
    let allow = format!("/allow {}", code_after("/allow", &shown));
    feishu.say("oc_a", "ou_bob", &allow);
    has(&scene.next()[1], "ou_bob on chat is not admitted");
    has(&scene.ask("/allow 1"), "no open approval has that code");
    assert!(!scene.project.root().join("count.txt").exists());
    has(&scene.ask(&allow), "Approval 1 is allowed");
    has(&scene.ask(&allow), "no open approval has that code");

    models.next().calls([shell("rm count.txt")]);
    let [_, shown] = scene.next();
    has(&shown, r#""command": "rm count.txt""#);
    has(&scene.ask(&format!("/deny {} keep it", code_after("/deny", &shown))), "is denied");
    let request = models.next();
    has(request.last(), "keep it");
    assert!(scene.project.root().join("count.txt").exists());

    request.calls([submit("Six birds.")]);
    has(&scene.next()[1], "Six birds.");
    let first = code_after("/approve", &scene.next()[1]).to_owned();
    has(&scene.ask(&format!("/changes {first} Count again")), "goes back");
    let request = models.next();
    has(request.last(), "Count again");
    request.calls([submit("Seven birds.")]);
    has(&scene.next()[1], "Seven birds.");
    let second = code_after("/approve", &scene.next()[1]).to_owned();
    has(&scene.ask(&format!("/approve {first}")), "no report with that code");
    has(&scene.ask("Well?"), "waits until the report has been answered");
    has(&scene.ask(&format!("/approve {second}")), "Your message has not been read");
    has(&scene.next()[1], "The report is approved");
    has(&scene.ask("One more thing"), "the project is completed");
    assert!(feishu.record().acknowledgements.iter().all(|(_, code)| *code == 200));
}

#[test]
fn with_nobody_listed_nobody_answers_and_what_is_cut_has_no_code() {
    let scene = Scene::new(TEAM, "");
    let (feishu, models, mut served) = (&scene.feishu, &scene.project.server, scene.serve());
    feishu.say("oc_a", "ou_ann", "Go");
    models.next().calls([shell("ls")]);
    let [_, shown] = scene.next();
    has(&shown, "volery approvals -p team");
    lacks(&shown, "/allow");
    let code = &scene.events("platform.queued")[0]["cargo"]["approval"][1];
    has(&scene.ask(&format!("/allow {}", code.as_str().unwrap())), "`inbound.allowed_senders`");

    served.process.stderr.wait_for("chat: connected");
    scene.configure(TEAM, LISTED);
    served.process.stderr.wait_for("chat: connected");
    scene.project.exits(0, &["approvals", "deny", "1"]);
    models
        .next()
        .calls([send("user", "/allow 2"), shell(&format!(": {}; rm x", "y".repeat(20_000)))]);
    assert_eq!(scene.next()[1], "[pm] /allow 2");
    let [_, shown] = scene.next();
    has(&shown, "too long to show whole");
    lacks(&shown, "/allow");
    assert_eq!(scene.project.column(&["approvals"], "id"), ["2"]);
}

#[test]
fn a_configuration_that_is_allowed_in_chat_applies() {
    let scene = Scene::new(TEAM, &format!("{LISTED}, outbound: {{ defaultReceiveId: oc_a }}"));
    let (models, _served) = (&scene.project.server, scene.serve());
    scene.feishu.say("oc_a", "ou_ann", "Go");
    models.next().calls([shell("echo 'limits: { usd: 77 }' >> volery.yaml")]);
    has(&scene.ask(&format!("/allow {}", code_after("/allow", &scene.next()[1]))), "is allowed");
    let _thinking = models.next();
    let _ = scene.project.spawn(&["init", "volery.yaml"]).stderr.whole();
    let [_, shown] = scene.next();
    has(&shown, "| +  usd: 77");
    let pinned = || std::fs::read_to_string(scene.project.state("resolved.yaml")).unwrap();
    lacks(&pinned(), "usd: 77");
    has(&scene.ask(&format!("/allow {}", code_after("/allow", &shown))), "is allowed");
    has(&pinned(), "usd: 77");
}

#[test]
fn an_approval_that_holds_a_secret_is_not_shown_in_chat() {
    let scene = Scene::new(TEAM, &format!("{LISTED}, outbound: {{ defaultReceiveId: oc_a }}"));
    let (models, _served) = (&scene.project.server, scene.serve());
    let is_withheld = |secret: &str| {
        let [_, shown] = scene.next();
        has(&shown, "seems to hold a secret");
        lacks(&shown, secret);
        lacks(&shown, "/allow");
    };
    scene.feishu.say("oc_a", "ou_ann", "Go");
    let token = format!("ghp_{}", "aB3".repeat(12));
    models.next().calls([shell(&format!("echo 'task: Use {token}' >> volery.yaml"))]);
    is_withheld(&token);
    scene.project.exits(0, &["approvals", "allow", "1"]);
    let _thinking = models.next();
    let _ = scene.project.spawn(&["init", "volery.yaml"]).stderr.whole();
    let [_, shown] = scene.next();
    has(&shown, "Approval 2");
    lacks(&shown, &token);
}

#[test]
fn a_tasks_call_can_be_allowed_for_the_task() {
    let scene = Scene::new(TEAM, &format!("{LISTED}, outbound: {{ defaultReceiveId: oc_a }}"));
    let (project, _served) = (&scene.project, scene.serve());
    let task = project.hand_over("Make folders.", &["--agent=builtin", "--model=main"]);
    project.server.next().calls([shell("mkdir a"), shell("mkdir b")]);
    let [_, shown] = scene.next();
    let code = code_after("/allow", &shown);
    has(&shown, &format!("/allow {code} task covers `mkdir ...`"));
    has(&scene.ask(&format!("/allow {code} project")), "cannot be allowed for a whole project");
    has(&scene.ask(&format!("/allow {code} task")), "is allowed for this task");
    project.server.next().complete("Made.");
    project.outcome(0, &task);
    assert!(project.root().join("b").exists());
}
