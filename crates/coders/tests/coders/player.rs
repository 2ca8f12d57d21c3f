//! A process that plays a CLI's side of a recording, and fails if the other side strays from it.

use std::collections::HashMap;
use std::fs;
use std::io::{Write, stdin, stdout};

use serde_json::{Value, json};

use crate::scene::Scene;

pub const PLAY: &str = "--play";
/// What must be as recorded, in each message that we send.
const CHECKED: [&str; 7] = [
    "/method",
    "/type",
    "/result",
    "/confirmed",
    "/message",
    "/params/sessionId",
    "/params/prompt",
];

/// `edit` changes the recording's text first.
pub fn load(scene: &mut Scene, name: &str, edit: impl FnOnce(String) -> String) -> Option<()> {
    let file = volery_testkit::shared(&format!("corpus/clis/{name}.jsonl"))?;
    let text = fs::read_to_string(file).unwrap();
    let text = edit(text).replace("/workspace", scene.launch.cwd.to_str().unwrap());
    fs::write(scene.home.join("recording"), text).unwrap();
    scene.launch.adapter.command = Some(std::env::current_exe().unwrap().display().to_string());
    scene.launch.adapter.args = vec![PLAY.into()];
    Some(())
}

/// The player's arguments, and then each message that it received.
pub fn received(scene: &Scene) -> Vec<Value> {
    let log = fs::read_to_string(scene.home.join("received")).unwrap();
    log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn play() {
    let home = std::env::home_dir().unwrap();
    let mut log = fs::File::create(home.join("received")).unwrap();
    writeln!(log, "{}", json!(std::env::args().skip(2).collect::<Vec<_>>().join(" "))).unwrap();
    let mut next = || {
        let line = stdin().lines().next()?.unwrap();
        writeln!(log, "{line}").unwrap();
        Some(serde_json::from_str::<Value>(&line).unwrap())
    };
    let (mut ids, mut client_id) = (HashMap::new(), Value::Null);
    for line in fs::read_to_string(home.join("recording")).unwrap().lines() {
        let mut record: Value = serde_json::from_str(line).unwrap();
        let mut recorded = record["msg"].take();
        if record["dir"] == "in" {
            let Some(sent) = next() else { return };
            client_id = sent["params"].get("clientUserMessageId").cloned().unwrap_or(client_id);
            for field in CHECKED {
                assert_eq!(sent.pointer(field), recorded.pointer(field), "{sent}");
            }
            if recorded["result"].is_object() || recorded["confirmed"].is_boolean() {
                assert_eq!(sent["id"], recorded["id"]);
            } else {
                ids.insert(recorded["id"].clone(), sent["id"].clone());
            }
        } else {
            let is_reply = recorded["method"].is_null() && !recorded["id"].is_null();
            if let Some(id) = ids.get(&recorded["id"]).filter(|_| is_reply) {
                recorded["id"] = id.clone();
            }
            if let Some(id) = recorded.pointer_mut("/params/item/clientId") {
                *id = client_id.clone();
            }
            writeln!(stdout().lock(), "{recorded}").unwrap();
        }
    }
    while next().is_some() {}
}
