//! Shell text in the configuration: hooks, checks and the setups.

use volery_spec::HookEvent;

use super::Checker;
use crate::names::is_variable_char;
use crate::settings::Cursor;

impl Checker<'_> {
    pub(super) fn commands(&mut self) {
        let (spec, top) = (self.spec, self.top);
        let checks = spec.strategies.iter().flat_map(|(name, strategy)| {
            top.get("strategies").get(name).get("checks").zip(&strategy.checks)
        });
        let checks = top.get("checks").zip(&spec.checks).chain(checks);
        let setups = top.path("worktree.setup").zip(&spec.worktree.setup);
        let setups = setups.chain(top.path("backend.setup").zip(&spec.backend.setup));
        for (command, at) in checks.chain(setups) {
            self.command(command, at);
        }
        let mut unexpanded = Vec::new();
        for event in HookEvent::ALL {
            for (hook, at) in top.get("hooks").get(event.name()).zip(spec.hooks.on(*event)) {
                let (command, at) = (hook.command.as_str(), at.get("command"));
                self.command(command, at);
                unexpanded.extend(quoted_variable(command).map(|name| (event, name, command, at)));
            }
        }
        // Such hooks are usually copies of one another, so one notice covers them all.
        let [(_, name, command, at), others @ ..] = &unexpanded[..] else { return };
        let mut message = format!("single quotes keep `${name}` from expanding in this hook");
        if !others.is_empty() {
            let mut events: Vec<_> = others.iter().map(|(event, ..)| event.name()).collect();
            events.dedup();
            message += &format!(", and likewise in `{}`", events.join("`, `"));
        }
        self.report.notice(*at, message).help(safe_form(command, name));
    }

    pub(super) fn command(&mut self, command: &str, at: Cursor) {
        if command.trim().is_empty() {
            self.report.error(at, "this command is empty");
        } else if command.contains('\0') {
            self.report.error(at, "a command cannot hold a NUL character");
        }
    }
}

/// Merely changing the quotes would paste the value into AppleScript, where it could run as code.
fn safe_form(command: &str, name: &str) -> String {
    if command.contains("osascript") {
        format!(
            "pass it as an argument: osascript -e 'on run argv' -e 'display notification \
             (item 1 of argv) with title \"Volery\"' -e 'end run' -- \"${name}\""
        )
    } else {
        format!("pass it as an argument in double quotes, as in: printf '%s\\n' \"${name}\"")
    }
}

/// The first of a hook's variables that stands between single quotes.
fn quoted_variable(command: &str) -> Option<&str> {
    let (mut rest, mut in_double_quotes) = (command.chars(), false);
    loop {
        let before = command.split_at(command.len() - rest.as_str().len()).0;
        match rest.next()? {
            '\\' => drop(rest.next()),
            '"' => in_double_quotes = !in_double_quotes,
            _ if in_double_quotes => {}
            '#' if before.chars().next_back().is_none_or(char::is_whitespace) => {
                rest.find(|c| *c == '\n');
            }
            '\'' => {
                let (quoted, after) = rest.as_str().split_once('\'')?;
                match hook_variable(quoted).filter(|_| !starts_shell(before)) {
                    Some(name) => return Some(name),
                    None => rest = after.chars(),
                }
            }
            _ => {}
        }
    }
}

fn hook_variable(text: &str) -> Option<&str> {
    text.split('$').skip(1).find_map(|rest| {
        let name = rest.trim_start_matches('{').split(|c| !is_variable_char(c)).next()?;
        (name.starts_with("CUEKIT_") || name.starts_with("VOLERY_")).then_some(name)
    })
}

/// In `sh -c '…'`, the inner shell expands the variables.
fn starts_shell(before: &str) -> bool {
    let mut words = before.split_whitespace().rev();
    words.next().is_some_and(|flag| flag.starts_with('-') && flag.ends_with('c'))
        && words.find(|word| !word.starts_with('-')).is_some_and(|word| word.ends_with("sh"))
}
