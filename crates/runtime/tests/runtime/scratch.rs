//! A project in a temporary folder, in which `pm` asks `digger` and then reports. The tests of
//! `service` and `admin` use it too.

use std::fs;
use std::sync::Arc;

use tempfile::TempDir;
use volery_config::Source;
use volery_core::Outlook;
use volery_project::{Command, Home, Origin, ProjectDir, UserMessage, View};
use volery_runtime::Client;
use volery_spec::Priority;

const CONFIG: &str = "
name: garden
task: Plant the beds.
backend:
  runner:
    model: scripted
    models:
      presets: {scripted: {provider: script, model: scripted}}
      providers:
        script:
          type: script
          script:
            pm:
              - calls:
                  - {tool: messages.send, args: {recipient: digger, body: Dig.}}
                  - {tool: coordination.wait_for_signal}
              - {expect: Dug., calls: [{tool: completion.submit, args: {report: Planted.}}]}
              - {expect: Water too., calls: [{tool: completion.submit, args: {report: Watered.}}]}
            digger:
              - {expect: Dig., calls: [{tool: messages.send, args: {recipient: pm, body: Dug.}}]}
              - {}
tools: {toolpacks: [core]}
agents:
  pm: {prompt: Lead., tools: [messages.send, coordination.wait_for_signal, completion.submit]}
  digger: {prompt: Dig., tools: [messages.send]}
";

pub struct Scratch {
    pub dir: ProjectDir,
    _folder: TempDir,
}

impl Scratch {
    /// Registered and configured. No agent has worked yet.
    pub async fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().join("root");
        fs::create_dir(&root).unwrap();
        fs::write(root.join("volery.yaml"), CONFIG).unwrap();
        let loaded = volery_config::load(&Source::at(root), &|_| None).unwrap();
        let origin =
            Origin { root: loaded.root, file: None, sources: loaded.sources, fork_of: None };
        let dir = Home(folder.path().join("state")).register("garden", &origin).unwrap();
        let configure = Command::Configure(Arc::new(loaded.spec));
        volery_runtime::for_user(&dir).commit(configure).await.unwrap();
        Self { dir, _folder: folder }
    }

    pub fn view(&self) -> View {
        View::open(&self.dir).unwrap()
    }

    /// Sends the command to a new host, which leaves once there is a report.
    pub async fn run_to_report(&self, command: Command) {
        let mut client = Client::open(&self.dir, true).await.unwrap();
        client.send(command).await.unwrap();
        client.go_live().await.unwrap();
        while matches!(client.host_status().outlook, Outlook::Working | Outlook::Waiting) {
            client.changed().await.unwrap();
        }
        assert_eq!(client.host_status().outlook, Outlook::Reported);
        client.close().await.unwrap();
    }
}

pub fn message(text: &str) -> UserMessage {
    UserMessage::new(Some("pm".into()), Priority::P2, text.into())
}
