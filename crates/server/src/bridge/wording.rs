//! How an outbox entry reads in a chat.

use volery_core::AnswerCode;
use volery_project::{ApprovalView, ResolvedPayload};
use volery_spec::PlatformSpec;
use volery_spec::text::{head, printable};

/// A longer approval cannot be answered in the chat, since nobody would read it carefully on a
/// phone.
const SHOWN_BYTES: usize = 12_000;
/// The prefix of Volery's own messages. An agent's id has no colon, so no agent can imitate it.
const OWN: &str = "[volery:";

/// Returns the messages for an entry, before they are split, or `None` if it is no longer worth
/// sending.
pub(super) fn texts(
    payload: ResolvedPayload,
    project: &str,
    settings: &PlatformSpec,
) -> Option<Vec<String>> {
    let inbound = &settings.inbound;
    let can_answer = inbound.enabled && inbound.listed().next().is_some();
    let (own, flag) = (format!("{OWN} {project}]"), format!("-p {project}"));
    Some(match payload {
        ResolvedPayload::Message { sender, body } => vec![format!("[{sender}] {body}")],
        ResolvedPayload::Notice(text) => vec![format!("{own} {text}")],
        ResolvedPayload::ClosedApproval => return None,
        // The stranger's text is left out, so that it cannot appear under Volery's name.
        ResolvedPayload::Approval(ref approval, AnswerCode(ref code))
            if let Some(sender) = &approval.sender =>
        {
            let how = match can_answer {
                true => {
                    format!(
                        "A person on the allow-list can answer with /allow {code} or /deny {code}"
                    )
                }
                false => format!("The project's owner can answer with `volery approvals {flag}`."),
            };
            let who = printable(&sender.name());
            let warning = sender.warning().map(|it| format!(" {it}")).unwrap_or_default();
            vec![format!(
                "{own} {who} is not admitted yet, so their first message waits for approval.{warning}\n{how}"
            )]
        }
        ResolvedPayload::Approval(approval, AnswerCode(code)) => {
            let (detail, heading) = (detail(&approval), printable(&approval.heading()));
            let elsewhere = format!("with `volery approvals {flag}` or on the web pages");
            let holds_secret = match approval.agent {
                Some(_) => volery_secrets::holds_credential(&detail),
                None => volery_config::lines_hold_secret(&detail),
            };
            if holds_secret {
                let how = format!("It seems to hold a secret. Read and answer it {elsewhere}.");
                return Some(vec![format!("{own} {heading}\n{how}")]);
            }
            let how = match can_answer {
                _ if detail.len() > SHOWN_BYTES => {
                    format!("…\nIt is too long to show whole. Read and answer it {elsewhere}.")
                }
                true => format!(
                    "{}\nAnswer with /allow {code} or /deny {code} REASON",
                    offers(&approval, &code)
                ),
                false => format!("\nAnswer it {elsewhere}."),
            };
            vec![format!("{own} {heading}{}{how}", head(&detail, SHOWN_BYTES))]
        }
        // The instructions are a separate message. They change once the report is answered, which
        // must not shift how the report is split.
        ResolvedPayload::Report(report, answer_code) => {
            let how = match answer_code {
                Some(AnswerCode(code)) if can_answer => {
                    format!("Answer with /approve {code} or /changes {code} WHAT TO CHANGE")
                }
                Some(_) => format!("Answer it with `volery approve {flag}` or on the web pages."),
                None => "That report has been answered.".into(),
            };
            vec![
                format!("{own} The agent team has submitted its report.\n\n{report}"),
                format!("{own} {how}"),
            ]
        }
    })
}

fn offers(approval: &ApprovalView, code: &str) -> String {
    let scope = printable(approval.scope.as_deref().unwrap_or_default()).replace('\n', "\\n");
    let line = |extent| format!("\nFor this {extent}, /allow {code} {extent} covers {scope}");
    approval.offers.iter().map(line).collect()
}

/// Each line is prefixed with a bar, so that it cannot pass for Volery's own text.
fn detail(approval: &ApprovalView) -> String {
    let exact = approval.diff.clone().unwrap_or_else(|| format!("{:#}", approval.arguments));
    printable(&exact).lines().flat_map(|line| ["\n| ", line]).collect()
}
