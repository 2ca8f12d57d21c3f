//! `role: auto`: the objective's words choose a built-in role.

/// The first role with a phrase in the text wins.
const PHRASES: [(&str, &[&str]); 6] = [
    (
        "pr-finisher",
        &[
            "finish pr",
            "finish the pr",
            "merge pr",
            "merge the pr",
            "open pr",
            "open the pr",
            "open a pr",
            "create pr",
            "create and merge",
            "pr merge",
            "release finish",
        ],
    ),
    ("reviewer", &["review", "diff", "pr", "pull request"]),
    ("planner", &["plan", "design", "spec", "architecture", "proposal"]),
    ("debugger", &["bug", "debug", "failing", "failure", "broken", "error"]),
    ("docs-writer", &["docs", "documentation", "readme", "changelog", "guide"]),
    ("scout", &["inspect", "explore", "understand", "map", "investigate", "survey"]),
];

/// The role for `role: auto`, and the words that chose it.
pub fn choose_role(text: &str) -> (&'static str, Option<&'static str>) {
    let words = text.split(|c| !is_word_char(c)).filter(|word| !word.is_empty());
    let spaced = format!(" {} ", words.collect::<Vec<_>>().join(" ").to_ascii_lowercase());
    let found = PHRASES.into_iter().find_map(|(role, phrases)| {
        let phrase = phrases.iter().find(|phrase| spaced.contains(&format!(" {phrase} ")))?;
        Some((role, Some(*phrase)))
    });
    found.unwrap_or(("worker", None))
}

/// Only Latin letters continue a word: Japanese and Chinese put no space around an English one.
fn is_word_char(c: char) -> bool {
    c == '_' || c.is_alphanumeric() && c <= '\u{24f}'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_words_choose_in_the_tables_order() {
        for (text, role, phrase) in [
            ("Review it, then MERGE the\nPR.", "pr-finisher", Some("merge the pr")),
            ("Fix the bug in this pull request", "reviewer", Some("pull request")),
            ("A design for the docs", "planner", Some("design")),
            ("このbugを直して", "debugger", Some("bug")),
            ("Update README.md", "docs-writer", Some("readme")),
            ("(explore)", "scout", Some("explore")),
            ("Print a preview of error_count on the planète", "worker", None),
            ("", "worker", None),
        ] {
            assert_eq!(choose_role(text), (role, phrase), "{text}");
            assert!(crate::built_in_profiles().contains_key(role));
        }
    }
}
