//! The headings under which `volery --help` and the man page list the commands. Clap has none of
//! its own for subcommands.

use std::fmt::Write;

use clap::Command;
use clap_mangen::roff::{Roff, roman};

const GROUPS: [(&str, &[&str]); 6] = [
    ("Set up", &["demo", "init", "check", "trust", "doctor", "config", "completions", "man"]),
    ("Run agents", &["run", "chat", "acp", "serve", "tui", "start", "stop"]),
    (
        "Steer and review",
        &[
            "send",
            "approvals",
            "approve",
            "request-changes",
            "undo",
            "plan",
            "schedule",
            "hosts",
            "senders",
        ],
    ),
    ("Delegate tasks", &["backlog", "task", "team", "strategy", "mcp"]),
    ("Look back", &["status", "messages", "activations", "events", "history", "export", "replay"]),
    ("Manage a project", &["kb", "toolpack", "fork", "backup", "restore", "remove"]),
];

/// The name and summary of each of these commands.
fn rows<'a>(volery: &'a Command, names: &'a [&str]) -> impl Iterator<Item = (&'a str, String)> {
    let about = |name| Some(volery.find_subcommand(name)?.get_about()?.to_string());
    names.iter().filter_map(move |name| Some((*name, about(name)?)))
}

/// Makes the top-level help list the commands by group.
pub fn with_groups(volery: Command) -> Command {
    let styles = volery.get_styles();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let width = volery.get_subcommands().map(|it| it.get_name().len()).max().unwrap_or(0);
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (heading, names) in GROUPS {
        let _ = writeln!(template, "\n{header}{heading}:{header:#}");
        for (name, about) in rows(&volery, names) {
            let _ = writeln!(template, "  {literal}{name:width$}{literal:#}  {about}");
        }
    }
    let _ = write!(template, "\n{header}Options:{header:#}\n{{options}}{{after-help}}");
    volery.help_template(template)
}

/// The man page's list of commands, each as a reference to its own page.
pub(super) fn man_section(volery: &Command) -> Roff {
    let mut section = Roff::new();
    section.control("SH", ["COMMANDS"]);
    for (heading, names) in GROUPS {
        section.control("SS", [heading]);
        for (name, about) in rows(volery, names) {
            section.control("TP", []).text([roman(format!("volery-{name}(1)"))]);
            section.text([roman(about)]);
        }
    }
    section
}
