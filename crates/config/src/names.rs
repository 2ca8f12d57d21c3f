//! The rules for names that become folder names or variables, and a project's default name.

use std::path::Path;

use sha2::{Digest, Sha256};
use volery_spec::Invalid;
use volery_spec::text::{head, hex};

/// Leaves room, within a file name's 255 bytes, for a count or an extension.
const MAX_NAME_BYTES: usize = 128;

/// Checks that `name` is one safe path component. The error says why not, without repeating it.
pub fn valid_name(name: &str) -> Result<(), Invalid> {
    if name.len() > MAX_NAME_BYTES {
        return Err(format!("a name is at most {MAX_NAME_BYTES} bytes long").into());
    }
    valid_spelling(name)
}

/// The rules for a name, other than its length.
pub(crate) fn valid_spelling(name: &str) -> Result<(), Invalid> {
    let reason = if name.is_empty() {
        "a name cannot be empty".into()
    } else if !name.chars().all(is_name_char) {
        "a name has only letters, digits, `.`, `_` and `-`".into()
    } else if name.starts_with(['.', '-']) {
        "a name cannot start with `.` or `-`".into()
    } else {
        return Ok(());
    };
    Err(reason)
}

/// Many scripts need combining marks, which `char::is_alphanumeric` leaves out.
fn is_name_char(c: char) -> bool {
    unicode_ident::is_xid_continue(c) || c == '.' || c == '-'
}

pub(crate) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_variable_char)
}

pub(crate) fn is_variable_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// `project.id` or the root's name, plus a hash that tells copies of a project apart.
pub(crate) fn default_name(project_id: Option<&str>, root: &Path) -> String {
    let folder = root.file_name().unwrap_or_default().to_string_lossy();
    let label = project_id.unwrap_or(&folder).replace(|c| !is_name_char(c), "-");
    let label = match head(label.trim_matches(['.', '-']), MAX_NAME_BYTES / 2) {
        "" => "project",
        label => label,
    };
    let digest = Sha256::digest(root.as_os_str().as_encoded_bytes());
    let hash = hex(&digest[..4]);
    format!("{label}-{hash}")
}
