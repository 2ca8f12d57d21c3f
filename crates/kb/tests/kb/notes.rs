//! A scratch project with notes in `notes/`.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;
use volery_kb::{Hit, NoteIndex};
use volery_spec::KnowledgeBase;

pub struct ScratchNotes {
    pub note_index: NoteIndex,
    pub scratch: TempDir,
}

impl ScratchNotes {
    pub fn with(notes: &[(&str, &str)]) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let note_index = NoteIndex {
            root: scratch.path().join("root"),
            settings: KnowledgeBase { corpus_dir: Some("notes".into()), ..Default::default() },
            file: scratch.path().join("kb/default.sqlite"),
            admits: Arc::new(|_| true),
            observer: Arc::new(|_| {}),
        };
        let scratch = Self { note_index, scratch };
        fs::create_dir_all(scratch.path("")).unwrap();
        notes.iter().for_each(|(name, text)| scratch.write(name, text));
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.note_index.root.join("notes").join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub async fn hits(&self, query: &str) -> Vec<Hit> {
        self.note_index.search(query, None, None).await.unwrap().hits
    }

    pub async fn find(&self, query: &str) -> String {
        locations(&self.hits(query).await)
    }
}

/// Such as `a.md:3 b.md:1`.
pub fn locations(hits: &[Hit]) -> String {
    let location =
        |hit: &Hit| format!("{}:{}", hit.file.strip_prefix("notes").unwrap().display(), hit.line);
    hits.iter().map(location).collect::<Vec<_>>().join(" ")
}
