//! A coding CLI that cannot resume its conversation, as in a fork, is told it from the journal.

use volery_core::{Content, EventKind};
use volery_project::wording;
use volery_spec::AgentId;
use volery_store::{Reader, Result, Window};

use crate::agent::trim;

const MOST_BYTES: usize = 200 << 10;
const RESULT_BYTES: usize = 4 << 10;

pub(super) struct Recap {
    pub text: String,
    /// Whether the journal has anything that the CLI said or did.
    pub has_begun: bool,
}

pub(super) fn of(agent: &AgentId, journal: &Reader) -> Result<Recap> {
    let (mut parts, mut has_begun) = (Vec::new(), false);
    for record in journal.events(Some(agent), Window::ALL)? {
        match &record.kind {
            EventKind::ActivationStarted { signals, .. }
            | EventKind::SignalsJoined { signals, .. } => {
                let texts = wording::signals(signals, journal)?;
                parts.extend(texts.iter().map(|text| format!("[received]\n{text}")));
            }
            EventKind::TaskTakenOver { .. } => (parts, has_begun) = (Vec::new(), false),
            EventKind::CoderSaid { reply } => {
                let Content::Reply(reply) = journal.content(*reply)? else { continue };
                has_begun = true;
                parts.extend((!reply.text.is_empty()).then(|| format!("[said]\n{}", reply.text)));
                let calls = reply.calls.iter();
                parts
                    .extend(calls.map(|call| format!("[called {} {}]", call.name, call.arguments)));
            }
            EventKind::ToolCompleted { outcome, .. } => {
                let mut text = wording::outcome(outcome, journal)?.text;
                trim(&mut text, RESULT_BYTES);
                parts.push(format!("[result]\n{text}"));
            }
            _ => {}
        }
    }
    let mut record = parts.join("\n\n");
    trim(&mut record, MOST_BYTES);
    let text = format!(
        "You carry on from an earlier conversation, of which this is the record. Your files may be \
         further on than it shows, so check before you repeat anything.\n{}",
        wording::enclose("conversation", "", &record)
    );
    Ok(Recap { text, has_begun })
}
