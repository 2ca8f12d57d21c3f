//! The project's rules, as Claude Code's own permission settings.
//!
//! It reads files in its folder without asking, so Volery would never get to judge those reads.

use serde_json::{Value, json};
use volery_spec::{NotReady, Tool};

use super::rules::{Fit, spelled};
use crate::wire::Lenient;
use crate::{Launch, PathRules};

/// What stands before and after a file's name in a command. `\*` is a shell's wildcard.
const SPELLINGS: [(&str, &str); 7] =
    [(" ", ""), ("/", ""), ("<", ""), ("\"", "\""), ("'", "'"), (" ", r"\*"), ("/", r"\*")];

/// `args` are the user's own. Claude Code takes only one `--settings`, so theirs is taken out of
/// them and merged.
pub(super) fn settings(launch: &Launch, args: &mut Vec<String>) -> Result<String, NotReady> {
    let mut settings = take_own(launch, args)?;
    let PathRules { unreadable, unwritable, asking, secret_names, .. } = &launch.paths;
    let rules = |tool: &'static str, globs: &[String]| -> Vec<String> {
        globs.iter().map(|glob| format!("{tool}({})", pattern(launch, glob))).collect()
    };
    let mut deny = [rules("Read", unreadable), rules("Edit", unwritable)].concat();
    let mut ask = rules("Read", asking);
    // A read rule does not cover commands that Claude Code considers harmless, such as `cat`.
    for name in secret_names {
        for (before, after) in SPELLINGS {
            ask.extend(["", " *"].map(|rest| format!("Bash(*{before}{name}{after}{rest})")));
        }
    }
    let edits = launch.rules.asking_paths(Tool::FileWrite).map(|glob| glob.as_str().to_owned());
    ask.extend(rules("Edit", &edits.collect::<Vec<_>>()));
    let (denied, asking) = (&launch.rules.deny, launch.rules.written_ask());
    if launch.asks_volery() {
        ask.extend(denied.iter().chain(asking).flat_map(|rule| spelled(rule, Fit::Wide)));
    } else {
        deny.extend(denied.iter().flat_map(|rule| spelled(rule, Fit::Close)));
        ask.extend(asking.iter().flat_map(|rule| spelled(rule, Fit::Close)));
    }
    if launch.sandbox.is_some() {
        // Its own sandbox cannot start inside ours.
        settings["sandbox"] = json!({"enabled": false, "failIfUnavailable": false});
        // That check goes to a server of the vendor's.
        settings["skipWebFetchPreflight"] = json!(true);
        settings["skipDangerousModePermissionPrompt"] = json!(true);
    }
    for (list, ours) in [("deny", deny), ("ask", if launch.bypass { Vec::new() } else { ask })] {
        let theirs = settings["permissions"][list].list().iter().cloned();
        settings["permissions"][list] = theirs.chain(ours.into_iter().map(Value::from)).collect();
    }
    Ok(settings.to_string())
}

/// As in `.gitignore`, but `//` starts an absolute path.
fn pattern(launch: &Launch, glob: &str) -> String {
    let glob = glob.trim_end_matches('/');
    let escape = |c| "\\*?[".contains(c).then_some('\\').into_iter().chain([c]);
    let top: String = launch.cwd.to_string_lossy().chars().flat_map(escape).collect();
    match glob.strip_prefix("./").or(glob.strip_prefix("/workspace/")) {
        Some(anchored) => format!("/{top}/{anchored}"),
        None if glob == "." => format!("/{top}/**"),
        None if glob.starts_with('/') => format!("/{glob}"),
        None if glob.contains('/') => format!("/{top}/{glob}"),
        None => format!("/{top}/**/{glob}"),
    }
}

fn take_own(launch: &Launch, args: &mut Vec<String>) -> Result<Value, NotReady> {
    let Some(place) = args.iter().position(|it| it.split('=').next() == Some("--settings")) else {
        return Ok(json!({}));
    };
    let written = match args.remove(place).split_once('=') {
        Some((_, written)) => written.to_owned(),
        None if place < args.len() => args.remove(place),
        None => String::new(),
    };
    let text = match written.trim_start().starts_with('{') {
        true => Ok(written),
        false => std::fs::read_to_string(launch.cwd.join(&written)).map_err(|it| it.to_string()),
    };
    let parsed = text.and_then(|text| serde_json::from_str(&text).map_err(|it| it.to_string()));
    let own = parsed.map(Value::Object).and_then(|own| match own["permissions"] {
        Value::Null | Value::Object(_) => Ok(own),
        _ => Err("`permissions` must be an object".into()),
    });
    own.map_err(|why| format!("the `--settings` in `adapters.{}.args`: {why}", launch.kind).into())
}
