//! Tells when a CLI's provider will not serve it just now, and until when.

use serde_json::Value;

use crate::wire::Lenient;

/// Whether time alone cures this HTTP status: too many requests, overload or a server's fault.
pub(crate) fn will_pass(status: &Value) -> bool {
    matches!(status.count(), 429 | 500 | 502..=504 | 529)
}

/// The reset in Claude Code's `rate_limit_info`, if the plan's limit stops it.
pub(crate) fn claude_reset(info: &Value) -> Option<u64> {
    let is_stopped = info["status"] == "rejected" && info["isUsingOverage"] != true;
    info["resetsAt"].as_u64().filter(|_| is_stopped)
}

/// When the last of the full windows in Codex's `rateLimits` resets.
pub(crate) fn codex_reset(limits: &Value) -> Option<u64> {
    let windows = [&limits["primary"], &limits["secondary"]].into_iter();
    let full = windows.filter(|it| it["usedPercent"].as_f64() >= Some(100.0));
    full.filter_map(|window| window["resetsAt"].as_u64()).max()
}

pub(crate) fn codex_error_will_pass(error: &Value) -> bool {
    match &error["codexErrorInfo"] {
        Value::Object(kinds) => kinds.values().any(|it| will_pass(&it["httpStatusCode"])),
        // An account with no credit left has the same code, and no reset.
        kind if kind == "usageLimitExceeded" => error["message"].text().contains("usage limit"),
        kind => {
            matches!(kind.text(), "serverOverloaded" | "rateLimitExceeded" | "internalServerError")
        }
    }
}
