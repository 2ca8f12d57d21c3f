//! What counts as a secret, and how it is kept out of text. `docs/reference/secrets.md` is the manual.
//!
//! | Module | Knows a secret by |
//! |---|---|
//! | `names` | The name that it stands under, such as `DB_PASSWORD` |
//! | `forms` | Its own form, such as `ghp_…` or a PEM block |
//! | `marks` | The text around it, such as `--token …` or a URL's account |
//! | `values` | All three, for the value of a variable or a header |
//! | `literals` | The same, within a command, an argument or a prompt |
//! | `files` | The file that holds it, such as `.env` |
//!
//! [`Secrets`] masks the values that these find, and `scan` keeps it up to date with a folder.
//! `encodings` finds them in a request that is about to leave.

mod encodings;
mod files;
mod forms;
mod literals;
mod marks;
mod mask;
mod names;
mod scan;
mod scan_state;
mod values;

pub use files::is_secret_file;
pub use forms::{credential_spans, holds_credential};
pub use literals::{Literal, is_plain};
pub use marks::{marked_spans, secret_spans, url_spans};
pub use mask::{MASK, SecretValue, Secrets};
pub use names::{is_generated, is_opaque, is_secret_under};
pub use values::secrets_in;
