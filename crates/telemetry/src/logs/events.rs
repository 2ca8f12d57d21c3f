//! A host's events as log lines. They carry names, ids and numbers but no text, since even an error
//! can quote a secret. `seq` finds the whole event in the journal.

use serde_json::to_value;
use tracing::Level;
use volery_core::{Event, EventKind, Recovery, Timestamp};

use crate::span::{failure_names, outcome_name, variant_name};

pub fn record(project: &str, seq: u64, at: Timestamp, event: &Event) {
    let agent = event.agent.as_ref().map(|agent| agent.as_str());
    macro_rules! log {
        ($level:ident, $target:literal, $message:literal $(, $($fields:tt)*)?) => {
            tracing::event!(
                target: $target, Level::$level, { project, seq, agent $(, $($fields)*)? }, $message
            )
        };
    }
    match &event.kind {
        EventKind::HostStarted => {
            log!(INFO, "volery::host", "project process started", pid = std::process::id())
        }
        EventKind::HostStopped => log!(INFO, "volery::host", "project process stopped"),
        EventKind::HostLost => log!(WARN, "volery::host", "the previous project process died"),
        EventKind::Configured => log!(INFO, "volery::host", "configuration pinned"),
        EventKind::ConfigRejected { .. } => log!(WARN, "volery::host", "configuration rejected"),
        EventKind::Notice { .. } => log!(WARN, "volery::host", "notice recorded"),
        EventKind::StatusChanged { status } => {
            log!(INFO, "volery::host", "status changed", %status)
        }
        EventKind::Paused => log!(INFO, "volery::host", "paused"),
        EventKind::Resumed => log!(INFO, "volery::host", "resumed"),
        EventKind::LimitReached { limit } => {
            log!(WARN, "volery::host", "limit reached", limit = variant_name(to_value(limit)))
        }

        EventKind::MessageCreated(it) => {
            log!(DEBUG, "volery::agent", "message sent", id = it.id.0, from = %it.from, to = %it.to)
        }
        EventKind::ActivationStarted { activation, signals } => log!(
            INFO,
            "volery::agent",
            "activation started",
            activation = activation.0,
            signals = signals.len()
        ),
        EventKind::ActivationCompleted { activation, finish, totals, .. } => log!(
            INFO,
            "volery::agent",
            "activation completed",
            activation = activation.0,
            finish = variant_name(to_value(finish)),
            replies = totals.replies,
            tool_calls = totals.tool_calls,
            tokens = totals.usage.total(),
            usd = f64::from(totals.usage.usd)
        ),
        EventKind::ActivationFailed { activation, .. } => {
            log!(ERROR, "volery::agent", "activation failed", activation = activation.0)
        }
        EventKind::ActivationCancelled { activation, reason, .. } => log!(
            INFO,
            "volery::agent",
            "activation cancelled",
            activation = activation.0,
            reason = variant_name(to_value(reason))
        ),
        EventKind::SubagentStarted { child, .. } => {
            log!(INFO, "volery::agent", "sub-agent started", %child)
        }
        EventKind::CoderStarted { engine, resumes } => {
            log!(INFO, "volery::agent", "turn started", engine, resumes)
        }
        EventKind::CoderLimited { .. } => {
            log!(WARN, "volery::agent", "coding CLI waits for its provider")
        }
        EventKind::CoderCrashed { .. } => log!(WARN, "volery::agent", "coding CLI crashed"),
        EventKind::TaskSubmitted { task, .. } => {
            log!(INFO, "volery::agent", "task submitted", %task)
        }
        EventKind::TaskEnded { task, status, .. } => {
            log!(INFO, "volery::agent", "task ended", %task, status = variant_name(to_value(status)))
        }

        EventKind::ModelRequested { model, job, cap, .. } => log!(
            DEBUG,
            "volery::model",
            "request sent",
            model,
            job = variant_name(to_value(job)),
            max_tokens = cap
        ),
        EventKind::ModelReplied { usage, .. } | EventKind::Compacted { usage, .. } => log!(
            DEBUG,
            "volery::model",
            "request answered",
            input_tokens = usage.input,
            cached_tokens = usage.cached_input,
            output_tokens = usage.output,
            usd = f64::from(usage.usd)
        ),
        EventKind::ModelFailed { next: recovery, .. } => {
            let (error, next) = failure_names(recovery);
            let (retry_in_ms, fallback) = match recovery {
                Recovery::RetryAt(due) => (Some(due.since(at)), None),
                Recovery::FallBack(model) => (None, Some(model.as_str())),
                _ => (None, None),
            };
            log!(WARN, "volery::model", "request failed", error, next, retry_in_ms, fallback)
        }
        EventKind::ModelAbandoned { .. } => log!(INFO, "volery::model", "request abandoned"),
        EventKind::Charged { model, usage } => log!(
            DEBUG,
            "volery::model",
            "usage charged",
            model,
            input_tokens = usage.input,
            output_tokens = usage.output,
            usd = f64::from(usage.usd)
        ),

        EventKind::ToolCalled { call, tool } => log!(
            DEBUG, "volery::tool", "call started",
            call = format!("{}.{}", call.reply, call.index), %tool
        ),
        EventKind::ToolCompleted { call, outcome: how, .. } => {
            let (call, outcome) =
                (format_args!("{}.{}", call.reply, call.index), outcome_name(how));
            match how.is_success() {
                true => log!(DEBUG, "volery::tool", "call ended", call, outcome),
                false => log!(INFO, "volery::tool", "call failed", call, outcome),
            }
        }
        EventKind::ApprovalRequested(it) => {
            log!(INFO, "volery::tool", "approval requested", approval = it.id.0)
        }
        EventKind::ApprovalAnswered { approval, verdict } => log!(
            INFO,
            "volery::tool",
            "approval answered",
            approval = approval.0,
            denied = matches!(verdict, volery_core::Verdict::Deny { .. })
        ),
        _ => {}
    }
}
