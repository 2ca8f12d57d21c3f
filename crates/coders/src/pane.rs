//! The command line of a CLI in a terminal pane.

use serde_json::json;
use volery_sandbox::Program;
use volery_spec::{NotReady, Tool};

use crate::engine::CliKind;
use crate::wire::plain;
use crate::{Launch, SERVER, acp, claude, codex, opencode, pi};

const MAX_PROMPT_BYTES: usize = 64 << 10;
/// Linux's limit on one argument.
const MAX_ARGUMENT_BYTES: usize = (128 << 10) - 1;

/// The command line for a terminal pane. It asks in the pane, unless it has bypass or is confined
/// in a worktree. The caller puts it in `launch.sandbox`.
///
/// Gemini, Antigravity and a custom command cannot be given an MCP server here. They get the
/// server's environment instead, so that they can report from their shell.
pub fn interactive(launch: &Launch, prompt: &str) -> Result<Program, NotReady> {
    if prompt.len() > MAX_PROMPT_BYTES {
        return Err(
            "a prompt for a pane is at most 64 KiB: name a file in it, or run headless".into()
        );
    }
    let engine = CliKind::of(&launch.kind, &launch.adapter)?;
    let after_dashes = || vec!["--".into(), plain(prompt)];
    let (mut program, last) = match engine {
        CliKind::Claude => (claude::program(launch)?, after_dashes()),
        CliKind::Codex => (codex_pane(launch), after_dashes()),
        // pi takes an argument that starts with `@` for a file.
        CliKind::Pi if prompt.starts_with('@') => {
            (pi::program(launch)?, vec!["--".into(), format!(" {prompt}")])
        }
        CliKind::Pi => (pi::program(launch)?, after_dashes()),
        CliKind::OpenCode => (opencode_pane(launch)?, vec![format!("--prompt={}", plain(prompt))]),
        CliKind::Gemini => {
            let prompt = format!("--prompt-interactive={}", bare_prompt(launch, prompt));
            (acp::gemini(launch), vec![prompt])
        }
        CliKind::Antigravity => {
            let mut flags = Vec::from_iter(launch.model_flag());
            flags.extend(launch.bypass.then(|| "--dangerously-skip-permissions".into()));
            flags.extend(["-i".into(), bare_prompt(launch, prompt)]);
            (acp::antigravity(launch), flags)
        }
        CliKind::Command => (launch.program(), vec![no_flag(launch.instructed(prompt))]),
        CliKind::Acp => {
            return Err(format!(
                "`{}` speaks ACP, which has no pane: set `adapter_options.mode` to `headless`",
                launch.kind
            )
            .into());
        }
    };
    if matches!(engine, CliKind::Codex | CliKind::Gemini | CliKind::Antigravity | CliKind::Command)
    {
        program.env.extend(launch.server.env.clone());
    }
    program.args.extend(last);
    match program.args.iter().find(|it| it.len() > MAX_ARGUMENT_BYTES || it.contains('\0')) {
        Some(_) => Err("the instructions and prompt are over 128 KiB or hold a NUL, which a command line cannot: run headless".into()),
        None => Ok(launch.paths.masks.around(&program)),
    }
}

/// The instructions and the prompt together, for a CLI that gets neither instructions nor the
/// server in another way.
fn bare_prompt(launch: &Launch, prompt: &str) -> String {
    let command = launch.server.command.to_string_lossy();
    let command = shlex::try_quote(&command).unwrap_or_default();
    no_flag(format!(
        "{}\n\nThe `{SERVER}` MCP tools are not available here. Report from your shell instead: \
         see `{command} task report --help`.",
        plain(&launch.instructed(prompt))
    ))
}

fn no_flag(prompt: String) -> String {
    if prompt.starts_with('-') { format!(" {prompt}") } else { prompt }
}

fn codex_pane(launch: &Launch) -> Program {
    let mut program = codex::program(launch);
    // Its shared daemon would not have this launch's environment.
    program.args.push("--no-daemon".into());
    let has_ask_rules = launch.rules.written_ask().iter().any(|rule| rule.command().is_some());
    let rights: &[&str] = match launch.bypass {
        true => &["--dangerously-bypass-approvals-and-sandbox"],
        false if launch.sandbox.is_some() && launch.is_free_in_pane() && !has_ask_rules => {
            &["-s", "danger-full-access", "-a", "never"]
        }
        // Whether it asks follows from its trust in the folder, which its private settings give.
        false if launch.sandbox.is_some() => {
            &["-s", "danger-full-access", "-c", "approvals_reviewer=\"user\""]
        }
        false => {
            &["-s", "workspace-write", "-a", "on-request", "-c", "approvals_reviewer=\"user\""]
        }
    };
    program.args.extend(rights.iter().map(|it| (*it).into()));
    program.args.extend(launch.model_flag());
    let mut server = codex::server(launch);
    if launch.server.url.is_none() {
        server["env_vars"] = launch.server.env.keys().map(String::as_str).collect();
    }
    if launch.rules.withholds(&Tool::Shell.into()) {
        codex::set(&mut program, "features.shell_tool", &json!(false));
    }
    for (key, value) in server.as_object().into_iter().flatten() {
        codex::set(&mut program, &format!("mcp_servers.{SERVER}.{key}"), value);
    }
    codex::set(&mut program, "developer_instructions", &json!(launch.instructions));
    program
}

fn opencode_pane(launch: &Launch) -> Result<Program, NotReady> {
    let server = &launch.server;
    let command = [vec![server.command.to_string_lossy().into()], server.args.clone()].concat();
    let server = json!({"type": "local", "command": command, "environment": server.env});
    let mut program = opencode::program(launch, json!({"mcp": {SERVER: server}}))?;
    program.args.extend(launch.bypass.then(|| "--auto".into()));
    Ok(program)
}
