//! How each CLI that speaks ACP is started.

use serde_json::json;
use volery_sandbox::Program;
use volery_spec::{ApprovalMode, NotReady};

use crate::engine::CliKind;
use crate::{Launch, opencode};

pub(super) fn program(engine: CliKind, launch: &Launch) -> Result<Program, NotReady> {
    let (mut program, last) = match engine {
        CliKind::Gemini => {
            let file = launch.write("context/GEMINI.md", &launch.instructions)?;
            let folder = file.trim_end_matches("/GEMINI.md");
            (gemini(launch), vec![format!("--include-directories={folder}"), "--acp".into()])
        }
        CliKind::OpenCode => (opencode::program(launch, json!({}))?, vec!["acp".into()]),
        CliKind::Antigravity => (antigravity(launch), vec!["acp".into()]),
        _ => (launch.program(), Vec::new()),
    };
    program.args.extend(last);
    Ok(program)
}

pub(super) fn approval_mode(launch: &Launch) -> ApprovalMode {
    match (launch.options.approval_mode, launch.bypass) {
        (Some(mode), is_bypass) if is_bypass || !mode.skips_questions() => mode,
        (None, true) => ApprovalMode::Yolo,
        _ => ApprovalMode::Default,
    }
}

pub(crate) fn gemini(launch: &Launch) -> Program {
    // Always written, as the user's settings may choose a mode that asks less.
    let mode = match approval_mode(launch) {
        ApprovalMode::Default => "default",
        ApprovalMode::AutoEdit => "auto_edit",
        ApprovalMode::Yolo => "yolo",
        ApprovalMode::Plan => "plan",
    };
    let mut program = launch.program();
    program.args.extend(["--skip-trust".into(), format!("--approval-mode={mode}")]);
    program.args.extend(launch.model_flag());
    program
}

pub(crate) fn antigravity(launch: &Launch) -> Program {
    let mut program = launch.program();
    program.args.extend((launch.options.sandbox == Some(true)).then(|| "--sandbox".into()));
    program
}
