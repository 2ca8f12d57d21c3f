//! Keeps secret files out of Claude Code's searches and wildcards, which its own rules miss.
//!
//! It calls a hook before each such tool, and then goes on to its usual permission check.

use std::path::Path;

use serde_json::{Value, json};
use volery_spec::{PathGlob, PathNames};

use crate::wire::Lenient;

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// The request that sets the hook up.
pub(super) fn hook() -> Value {
    let hook = json!({"matcher": "Grep|Bash", "hookCallbackIds": ["secret-files"]});
    json!({"subtype": "initialize", "hooks": {"PreToolUse": [hook]}})
}

/// The hook's answer. `names` are those of the secret files.
pub(super) fn answer(call: &Value, names: &[String]) -> Value {
    let (input, cwd) = (&call["tool_input"], Path::new(call["cwd"].text()));
    let mut output = match call["tool_name"].text() {
        "Grep" => json!({"updatedInput": without(names, input)}),
        "Bash" if names.iter().any(|name| may_expand_to(input["command"].text(), cwd, name)) => {
            json!({
                "permissionDecision": "ask",
                "permissionDecisionReason": "A wildcard fits a secret file",
            })
        }
        _ => return json!({}),
    };
    output["hookEventName"] = "PreToolUse".into();
    json!({"hookSpecificOutput": output})
}

/// Claude Code splits `glob` at spaces and commas, and the last one that fits a file decides.
fn without(names: &[String], search: &Value) -> Value {
    let is_special = |c: char| c.is_whitespace() || ",*[]{}\\".contains(c);
    let left_out = names.iter().map(|name| format!(" !{}", name.replace(is_special, "?")));
    let globs = search["glob"].text().to_owned() + &left_out.collect::<String>();
    let mut search = search.as_object().cloned().unwrap_or_default();
    search.insert("glob".into(), globs.trim_start().into());
    search.into()
}

/// A quote stays in its word, so a quoted pattern fits nothing.
fn may_expand_to(command: &str, cwd: &Path, name: &str) -> bool {
    let words = || command.split(|c: char| c.is_whitespace() || ";&|<>()`".contains(c));
    let moves = words().any(|word| word == "cd");
    words().filter(|word| word.contains(WILDCARDS)).any(|word| {
        let (folder, last) = word.rsplit_once('/').unwrap_or((".", word));
        let is_unknown = moves || folder.contains(WILDCARDS) || folder.contains(['$', '~', '"']);
        let fits = |glob: PathGlob| glob.covers(&PathNames(vec![name.into()]));
        // A shell's wildcard does not stand for a leading dot.
        (!name.starts_with('.') || last.starts_with(['.', '{']))
            && serde_json::from_value(last.into()).is_ok_and(fits)
            && (is_unknown || cwd.join(folder).join(name).exists())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wildcard_that_can_reach_the_file_counts() {
        let top = tempfile::tempdir().unwrap();
        let names = [".env", "prod.key"];
        names.iter().for_each(|name| std::fs::write(top.path().join(name), "").unwrap());
        let asks = |line| names.iter().any(|name| may_expand_to(line, top.path(), name));
        for line in ["cat .e*", "cat ./.en?|sort", "cat .[a-z]*", "cat *", "cd a; cat ../*.key"] {
            assert!(asks(line), "{line}");
        }
        for line in ["ls *.py", "wc src/*", "grep '.*' a", "cat *env", "find . -name \"*\""] {
            assert!(!asks(line), "{line}");
        }
    }
}
