//! An error as a value that a model can act on.

use schemars::JsonSchema;
use serde::Serialize;
use volery_core::Refusal;
use volery_project::Error;

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Problem {
    pub code: &'static str,
    pub message: String,
    /// The same call may work later.
    pub retryable: bool,
}

impl Problem {
    /// The text of a tool's result.
    pub fn to_result(&self) -> String {
        serde_json::json!({"error": self}).to_string()
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::Refused(Refusal::UnknownTask(_)) => "task_not_found",
            Error::Refused(Refusal::UnknownTeam(_)) => "team_not_found",
            Error::Refused(Refusal::UnknownStrategy(_)) => "strategy_not_found",
            Error::Refused(Refusal::UnknownAdapter(_)) => "adapter_not_found",
            Error::Usage(_)
            | Error::Refused(Refusal::Invalid(_) | Refusal::UnknownRecipient { .. }) => {
                "invalid_input"
            }
            Error::Refused(
                Refusal::Forbidden(_) | Refusal::OnlyCoordinator(_) | Refusal::TooUrgent(_),
            ) => "permission_denied",
            Error::NotReady(_) | Error::Toolpack(_) | Error::Refused(Refusal::NotReady(_)) => {
                "submit_failed"
            }
            Error::Untrusted(_) => "permission_denied",
            Error::Refused(_) | Error::NeedsPerson(_) => "invalid_state",
            Error::HostLeft
            | Error::HostLost(_)
            | Error::Journal(_)
            | Error::DiskFull(_)
            | Error::File { .. } => "transport_error",
        };
        let retryable = matches!(error, Error::HostLeft | Error::HostLost(_));
        Self { code, message: error.to_string(), retryable }
    }
}
