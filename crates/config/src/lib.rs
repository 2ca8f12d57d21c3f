//! Files to one validated spec, with every problem found in one pass.
//!
//! | Step | Module | Result |
//! |---|---|---|
//! | Read and parse, follow imports | `syntax` | A tree that knows where each value stands |
//! | Respell keys, expand short forms, apply `extends` | `assemble` | One tree with only known keys |
//! | Fill placeholders, check types | `conform` | Typed values, and secrets as references |
//! | Add the config folders, which take the same three steps | `folder`, `merge` | One set of settings |
//! | Merge the layers of each profile for tasks | `folder::roles`, `left_out` | One entry for each role |
//! | Deserialize, fill in what depends on other settings | `defaults` | A `Spec` |
//! | Add what other programs' files hold | `discovery` | More sub-agents, skills and servers |
//! | Check names and combinations | `checks` | Diagnostics |
//!
//! No step stops at a problem. What is wrong is marked as broken, so that later steps neither trust
//! it nor complain about it again. The steps learn the keys from `Spec`'s schema (`shape`).
//!
//! A backlog file takes the first three steps too, with keys of its own (`backlog`).

mod assemble;
pub mod backlog;
mod checks;
mod claude_agent;
mod conform;
mod defaults;
mod diagnostics;
mod discovery;
mod draft;
mod folder;
mod left_out;
mod load;
mod merge;
mod names;
mod placeholders;
mod read;
mod redact;
mod reference;
mod render;
mod report;
pub mod risks;
mod root;
mod schema;
pub mod secrets;
mod settings;
mod shape;
mod shipped_packs;
mod shorthand;
mod spec_json;
mod syntax;
pub mod toolpacks;

pub use diagnostics::{Diagnostic, DiagnosticLevel, Diagnostics};
pub use draft::FileDraft;
pub use folder::server::{Serving, serving, state_home};
pub use folder::{SECTIONS, config_folder, find_root, watched};
pub use load::{DraftCheck, Loaded, Source, load, load_draft, load_or_default};
pub use names::valid_name;
pub use read::plain_text;
pub use render::{json_without_secrets, render, render_without_secrets};
pub use root::{CONFIG_FOLDERS, PROJECT_FILES};
pub use schema::schema;
pub use secrets::{HIDDEN, lines_hold_secret};
pub use syntax::written_values;

/// Looks up an environment variable.
pub type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The [`Env`] of this process.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}
