//! The Markdown layout of a long prompt.

pub fn bullets(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    lines.into_iter().map(|line| format!("- {}\n", line.as_ref().trim())).collect()
}

/// Leaves out the sections that are empty.
pub fn with_sections<const N: usize>(mut text: String, sections: [(&str, String); N]) -> String {
    for (title, body) in sections.iter().filter(|(_, body)| !body.trim().is_empty()) {
        text.push_str(&format!("\n\n# {title}\n{}", body.trim_end()));
    }
    text
}
