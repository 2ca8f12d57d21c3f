//! The names that other agents' tools have taught models.
//!
//! They count only in a model's call. Rules and lists of tools use Volery's own names, and the gate
//! judges the tool that was meant.

use super::registry::Tool;
use crate::text::is_same_name;

impl Tool {
    /// The tool that a model means by `name`, in any spelling.
    pub fn meant_by(name: &str) -> Option<Self> {
        let name = name.strip_prefix("functions.").unwrap_or(name);
        Self::ALL.into_iter().find(|tool| {
            let others = tool.other_names().iter().copied();
            others.chain([tool.name()]).chain(tool.alias()).any(|it| is_same_name(it, name))
        })
    }

    fn other_names(self) -> &'static [&'static str] {
        match self {
            Self::FileRead => &["read", "view", "view_file", "view_image", "notebook_read"],
            Self::FileWrite => &["write", "create_file", "write_to_file"],
            Self::FilePatch => &[
                "edit",
                "multi_edit",
                "file_edit",
                "apply_patch",
                "patch",
                "replace",
                "str_replace",
            ],
            Self::Shell => &[
                "bash",
                "shell",
                "exec_command",
                "shell_command",
                "run_shell_command",
                "run_command",
                "execute_command",
            ],
            Self::ShellProcess => &["write_stdin", "bash_output"],
            Self::WebFetch => &["fetch"],
            Self::Ls => &["list", "list_dir", "list_directory", "list_files"],
            Self::Grep => &["grep_search", "grep_files", "search_file_content"],
            Self::Todos => &["todo_write", "update_plan"],
            Self::Task => &["agent"],
            Self::Send => &["send_message"],
            _ => &[],
        }
    }
}
