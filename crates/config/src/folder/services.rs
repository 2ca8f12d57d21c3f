//! `tools/*.yaml` and `mcps/<name>.yaml`: each file is one section of the project's settings.

use std::path::Path;

use super::FolderReader;
use crate::settings::Cursor;
use crate::shape::Shape;

const TOOL_FILES: [&str; 4] = ["http.yaml", "web_search.yaml", "wikipedia.yaml", "kb.yaml"];

impl FolderReader<'_> {
    pub(super) fn tools(&mut self, folder: &Path) {
        for (name, file) in self.named_files(folder, "tool", &TOOL_FILES) {
            let key = name.trim_end_matches(".yaml");
            let mut shape = Shape::of_spec().child("tools").child(key).clone();
            if key == "kb" {
                shape = shape.with_alias("corpus", "corpus_dir").with_field("splitter", Shape::Any);
            }
            let Some(mut tool) = self.yaml(&file, &shape, &name) else { continue };
            if let Some(splitter) = tool.take("splitter") {
                let message = "`splitter` has no effect: notes are split at every heading";
                self.report.notice(Cursor::top(Some(&splitter)).key(), message);
            }
            self.add(&["tools", key], tool);
        }
    }

    pub(super) fn mcp_servers(&mut self, folder: &Path) {
        let shape = Shape::of_spec().path("mcp_servers.*");
        for (name, file) in self.files(folder, &["yaml", "yml"]) {
            if let Some(server) = self.yaml(&file, shape, "the server") {
                self.add(&["mcp_servers", &name], server);
            }
        }
    }
}
