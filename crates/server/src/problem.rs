//! An error as an HTTP answer: a code for programs, and a message and a remedy for people.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use volery_config::Diagnostics;
use volery_project::{Error, ErrorKind, disk};
use volery_service::ErrorReport;
use volery_spec::text::one_line;

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Problem {
    pub code: Code,
    pub message: String,
    pub remedy: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidInput,
    Unauthorized,
    PermissionDenied,
    NotFound,
    MethodNotAllowed,
    TooLarge,
    InvalidState,
    NeedsApproval,
    EditConflict,
    InvalidConfig,
    LiteralSecret,
    KeyReused,
    NotReady,
    ToolpackFailed,
    Unavailable,
    Internal,
    DiskFull,
}

impl Code {
    pub fn status(self) -> StatusCode {
        match self {
            Self::InvalidInput => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::PermissionDenied => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::InvalidState | Self::NotReady | Self::NeedsApproval | Self::EditConflict => {
                StatusCode::CONFLICT
            }
            Self::KeyReused | Self::InvalidConfig | Self::LiteralSecret => {
                StatusCode::UNPROCESSABLE_ENTITY
            }
            Self::ToolpackFailed => StatusCode::BAD_GATEWAY,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
        }
    }

    fn remedy(self) -> &'static str {
        match self {
            Self::InvalidInput => "Correct the request. /api/openapi.json describes each route.",
            Self::Unauthorized => {
                "Open the link that `volery serve` printed, or send its token as `Authorization: Bearer TOKEN`."
            }
            Self::PermissionDenied => "Ask the user to do it.",
            Self::NotFound => "Check the name against the list that it belongs to.",
            Self::InvalidState => "The state may have changed. Read it again before you retry.",
            Self::MethodNotAllowed => "Use a method that the Allow header names.",
            Self::TooLarge => {
                "Send a smaller body. Long text can go in a file that the agent can read."
            }
            Self::NeedsApproval => "Answer the change's approval, and try again.",
            Self::EditConflict => "Read the file again, and make your change to what it holds now.",
            Self::InvalidConfig => "Correct the configuration. The previous one still applies.",
            Self::LiteralSecret => "Write `${VARIABLE}` or `@file:/path` in its place.",
            Self::KeyReused => "Use a new Idempotency-Key for each new request.",
            Self::NotReady => "Give `volery serve` what is missing. `volery doctor` checks for it.",
            Self::ToolpackFailed => "Fix the toolpack. It may have done part of its work.",
            Self::Unavailable => "Send it again, with the same Idempotency-Key.",
            Self::Internal => "Run `volery doctor` on the project.",
            Self::DiskFull => "Free some space on the server's machine, and send it again.",
        }
    }
}

impl Problem {
    /// With the code's usual remedy.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), remedy: code.remedy().into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidInput, message)
    }

    /// `name` may be anything that a client sent.
    pub fn missing(what: &str, name: impl ToString) -> Self {
        Self::new(
            Code::NotFound,
            format!("there is no {what} `{}`", one_line(&name.to_string(), 120)),
        )
    }

    #[must_use]
    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: remedy.into(), ..self }
    }
}

impl From<ErrorKind> for Code {
    fn from(kind: ErrorKind) -> Self {
        use ErrorKind::*;
        match kind {
            InvalidInput | NotApplicable | UnknownAdapter => Self::InvalidInput,
            UnknownTask | UnknownTeam | UnknownStrategy => Self::NotFound,
            PermissionDenied => Self::PermissionDenied,
            InvalidState | NoAgents => Self::InvalidState,
            KeyReused => Self::KeyReused,
            NotReady => Self::NotReady,
            NeedsApproval | NeedsTrust => Self::NeedsApproval,
            ToolpackFailed => Self::ToolpackFailed,
            Unavailable => Self::Unavailable,
            DiskFull => Self::DiskFull,
            Internal => Self::Internal,
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::new(error.kind().into(), error.to_string())
    }
}

impl From<Diagnostics> for Problem {
    fn from(errors: Diagnostics) -> Self {
        Self::new(Code::InvalidConfig, errors.to_string())
    }
}

/// The refusal of one task among several.
impl From<ErrorReport> for Problem {
    fn from(report: ErrorReport) -> Self {
        Self::new(report.kind.into(), report.message)
    }
}

impl From<std::io::Error> for Problem {
    fn from(error: std::io::Error) -> Self {
        let code = if disk::is_full(&error) { Code::DiskFull } else { Code::Internal };
        Self::new(code, error.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.code.status(), Json(json!({"error": self}))).into_response()
    }
}
