//! What the parser finds in a command line, and the settings that it parses with.

use brush_parser::ParserOptions;
use serde::{Deserialize, Serialize};
use volery_spec::CommandWords;

/// The grammar backtracks, so its time can grow exponentially with the number of groups.
pub(super) const MAX_GROUPS: usize = 8;

/// The fields mean what those of `volery_spec::CommandLine` do.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ParsedLine {
    pub(crate) commands: Vec<CommandWords>,
    pub(crate) targets: Vec<RedirectFile>,
    pub(crate) unsure: bool,
    pub(crate) indirect: bool,
    pub(crate) mentioned: Vec<CommandWords>,
    /// Whether relative targets may lie elsewhere than they seem to.
    pub(crate) changes_folder: bool,
}

/// The file of a redirect.
#[derive(Serialize, Deserialize)]
pub(crate) struct RedirectFile {
    /// `None` if it takes an expansion to tell.
    pub(crate) path: Option<String>,
    pub(crate) writes: bool,
}

/// The options with which `bash -c` starts.
pub(super) fn options() -> ParserOptions {
    ParserOptions { enable_extended_globbing: false, ..ParserOptions::default() }
}
