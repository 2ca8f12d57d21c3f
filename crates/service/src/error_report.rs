//! An error as a value in a result, which a model can act on.

use schemars::JsonSchema;
use serde::Serialize;
use volery_project::{Error, ErrorKind};

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[schemars(rename = "Problem")]
pub struct ErrorReport {
    #[serde(skip)]
    pub kind: ErrorKind,
    code: &'static str,
    pub message: String,
    /// The same call may work later.
    retryable: bool,
}

impl ErrorReport {
    /// The text of a tool's result.
    pub fn to_result(&self) -> String {
        serde_json::json!({"error": self}).to_string()
    }
}

impl From<Error> for ErrorReport {
    fn from(error: Error) -> Self {
        let (kind, message) = (error.kind(), error.to_string());
        Self { kind, code: code(kind), message, retryable: kind == ErrorKind::Unavailable }
    }
}

/// These are cuekit's codes, which its clients know.
fn code(kind: ErrorKind) -> &'static str {
    use ErrorKind::*;
    match kind {
        UnknownTask => "task_not_found",
        UnknownTeam => "team_not_found",
        UnknownStrategy => "strategy_not_found",
        UnknownAdapter => "adapter_not_found",
        InvalidInput => "invalid_input",
        PermissionDenied | NeedsTrust => "permission_denied",
        NotReady | ToolpackFailed => "submit_failed",
        InvalidState | NotApplicable | NoAgents | KeyReused | NeedsApproval => "invalid_state",
        Unavailable | DiskFull | Internal => "transport_error",
    }
}
