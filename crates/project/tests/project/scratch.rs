//! A registered project in a temporary folder, whose journal a test writes input by input.

use std::fs;
use std::sync::Arc;

use tempfile::TempDir;
use volery_config::Source;
use volery_core::{Content, Input, Project, UnroutedMessage};
use volery_project::{Home, Origin, ProjectDir, View, now};
use volery_spec::Priority;
use volery_store::{JournalEntry, Writer};

const CONFIG: &str = "
name: garden
task: Plant the beds.
backend: {runner: {model: ollama/qwen}}
agents: {pm: {prompt: Lead.}, digger: {prompt: Dig.}}
";

pub struct Scratch {
    pub folder: TempDir,
    pub home: Home,
    pub origin: Origin,
    pub dir: ProjectDir,
    project: Project,
    journal: Writer,
}

impl Scratch {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let (root, home) = (folder.path().join("root"), Home(folder.path().join("state")));
        fs::create_dir(&root).unwrap();
        fs::write(root.join("volery.yaml"), CONFIG).unwrap();
        let loaded = volery_config::load(&Source::at(root), &|_| None).unwrap();
        let origin =
            Origin { root: loaded.root, file: None, sources: loaded.sources, fork_of: None };
        let dir = home.register("garden", &origin).unwrap();
        let journal = Writer::open(&dir.journal()).unwrap();
        let mut scratch = Self { folder, home, origin, dir, project: Project::default(), journal };
        scratch.decide(Input::Configure(Arc::new(loaded.spec)), None);
        scratch.commit();
        scratch
    }

    pub fn view(&self) -> View {
        View::open(&self.dir).unwrap()
    }

    pub fn send(&mut self, to: &str, text: &str) {
        let body = self.journal.last_content_id().unwrap().issue();
        let message = UnroutedMessage { to: Some(to.into()), priority: Priority::P2, body };
        self.decide(Input::Send(message), Some((body, Content::Text(text.into()))));
    }

    pub fn commit(&mut self) {
        self.journal.commit(self.project.changes()).unwrap();
        self.project.mark_saved();
    }

    fn decide(&mut self, input: Input, text: Option<(volery_core::ContentId, Content)>) {
        let at = now();
        let events = self.project.apply(at, &input).unwrap().events;
        self.journal
            .append(&JournalEntry { at, input, contents: Vec::from_iter(text), events })
            .unwrap();
    }
}
