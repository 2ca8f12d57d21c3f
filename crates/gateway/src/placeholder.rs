//! What a sandbox holds in the place of a secret.

/// It is the same in every turn, since a pane outlives the process that started it.
pub(crate) fn placeholder(name: &str) -> String {
    format!("volery-placeholder-{}", name.to_lowercase())
}
