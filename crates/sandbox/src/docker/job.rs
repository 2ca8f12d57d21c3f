//! A command as the line of code that `supervisor.sh` evaluates.

use std::path::Path;

use crate::command::SandboxCommand;
use crate::exit::RunError;

/// Linux's limit for one argument.
const MAX_SCRIPT_BYTES: usize = (128 << 10) - 1;

/// The output is opened anew, so that a command which makes it non-blocking does so only for
/// itself. The raised OOM score makes the kernel kill a command before anything else.
const PREPARE: &str = "[ -p /proc/self/fd/1 ] && [ -w /proc/self/fd/1 ] && \
    exec >/proc/self/fd/1 2>/proc/self/fd/2; echo 1000 2>/dev/null >/proc/self/oom_score_adj";

/// Refuses a command that cannot be passed to a shell.
pub(super) fn check(command: &SandboxCommand) -> Result<(), RunError> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if let Some((name, _)) = command.env.iter().find(|(name, _)| !is_name(name)) {
        return Err(RunError::Unavailable(format!(
            "a container's shell cannot set the variable `{name}`. Rename it in `env`"
        )));
    }
    let mut texts = command.env.iter().map(|(_, value)| value).chain([&command.script]);
    match texts.any(|text| text.contains('\0') || text.len() > MAX_SCRIPT_BYTES) {
        true => Err(RunError::not_started("it holds a NUL, or is longer than 128 KiB")),
        false => Ok(()),
    }
}

/// Where a command's standard input comes from.
pub(super) enum JobInput {
    Empty,
    /// It is that of this process.
    Holder(u32),
    /// These words start a program on the terminal.
    Terminal(String),
}

/// The variables are exported under temporary names, and get their real names only in the last
/// step. So they appear in no command line, and `PATH` or `LD_PRELOAD` affects only the command.
pub(super) fn line(
    command: &SandboxCommand,
    (cwd, temp): (&Path, &Path),
    proxy: &[(String, String)],
    input: &JobInput,
) -> String {
    let zone = std::env::var("TZ").ok().map(|zone| ("TZ".to_owned(), zone));
    let (mut packed, mut unpacked) = (String::new(), String::new());
    for (index, (name, value)) in zone.iter().chain(proxy).chain(&command.env).enumerate() {
        packed += &format!("export volery_{index}={}; ", quoted(value));
        unpacked += &format!("export {name}=\"$volery_{index}\"; unset volery_{index}; ");
    }
    let (launcher, input) = match input {
        JobInput::Empty => ("", String::new()),
        JobInput::Holder(id) => ("", format!(" </proc/{id}/fd/0")),
        JobInput::Terminal(launcher) => (&**launcher, String::new()),
    };
    let last_step = format!(
        "{PREPARE}; cd \"$1\" || exit; export HOME=\"$2\" TERM=dumb PATH=\"$PATH:$2/.local/bin\"; \
         {unpacked}exec {launcher} \"$3\" -c -- \"$4\"{input}"
    );
    format!(
        "export TMPDIR={}; {packed}exec $(command -v setsid) sh -c {} sh {} {} \"$SHELL\" {}",
        quoted(&temp.to_string_lossy()),
        quoted(&last_step),
        quoted(&cwd.to_string_lossy()),
        quoted(&command.home.to_string_lossy()),
        quoted(&command.script),
    )
}

pub(super) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''").replace('\n', "'\"$line_break\"'"))
}
