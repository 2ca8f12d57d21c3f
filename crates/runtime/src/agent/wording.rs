//! How signals and the outcomes of calls are put to a model.

use sha2::{Digest as _, Sha256};
use volery_core::*;
use volery_models::ToolResult;
use volery_store::{Reader, Result};

use crate::hex;

pub(crate) fn signals(signals: &[Signal], journal: &Reader) -> Result<String> {
    Ok(signals.iter().map(|one| signal(one, journal)).collect::<Result<Vec<_>>>()?.join("\n\n"))
}

fn signal(signal: &Signal, journal: &Reader) -> Result<String> {
    let text = match &signal.cause {
        Cause::Message { id, .. } => return message(*id, journal),
        Cause::Task => "The project has started. Begin the task.",
        Cause::Resume => {
            "Your last turn was broken off before you had finished. Carry on from where you were."
        }
        Cause::Nudge { text: Some(text), .. } => text,
        Cause::Nudge { nudge, text: None } => match nudge.kind {
            NudgeKind::NoEffect => {
                "Your last turn ended with no effect: nobody heard from you. \
                 Carry on with the work, then report it or wait, as your instructions say."
            }
            NudgeKind::Failed => {
                "Your last turn failed with an error before you had finished. Carry on from where you were."
            }
            NudgeKind::AllQuiet => {
                "The whole team is quiet, and nobody has work waiting. \
                 Hand out what is left to do, or finish the project if it is done."
            }
        },
    };
    Ok(text.into())
}

fn message(id: MessageId, journal: &Reader) -> Result<String> {
    let message = journal.message(id)?;
    Ok(envelope(&message, &journal.body(&message.body)?))
}

pub(crate) fn digest(digest: &Digest, journal: &Reader) -> Result<String> {
    let mut text =
        String::from("The earlier part of this conversation has been summarised to make room.");
    if !digest.words.is_empty() {
        text += " These are the user's own messages from that part:";
    }
    for id in &digest.words {
        text += &format!("\n\n{}", message(*id, journal)?);
    }
    Ok(format!("{text}\n\n<summary>\n{}\n</summary>", digest.summary))
}

pub(crate) fn warning(warning: Warning) -> String {
    match warning {
        Warning::CutOff => {
            "Your reply was cut off by the output limit, and went to nobody. Give it again, whole."
                .into()
        }
        Warning::RepeatedCalls(times) => format!(
            "You have made the same call with the same result {times} times in a row. Do something else, or say what you are \
             stuck on. If you repeat it again, you will be paused."
        ),
        Warning::Hops(hops) => format!(
            "This chain of messages is {hops} deep, and nobody in it has made progress. Do real work or finish, and send nothing \
             that needs no action. If it goes on, you will be paused."
        ),
    }
}

/// The tag is one that the body does not close, so a body cannot pose as another sender's message.
fn envelope(message: &Message, body: &str) -> String {
    let tag = match body.contains("</message") {
        true => format!("message-{}", hex(&Sha256::digest(body)[..8])),
        false => "message".into(),
    };
    let channel = match &message.to {
        Address::Channel(channel) => format!(" channel={:?}", channel.as_str()),
        Address::User | Address::Agent(_) => String::new(),
    };
    let kind = match message.kind {
        MessageKind::Message | MessageKind::Answer | MessageKind::Monitor => "",
        MessageKind::Waiting => " status=\"waiting for a signal\"",
        MessageKind::Failure => " status=\"failed\"",
    };
    let from = message.from.to_string();
    format!(
        "<{tag} from={from:?}{channel} priority=\"{}\"{kind}>\n{body}\n</{tag}>",
        message.priority
    )
}

pub(crate) fn outcome(outcome: &Outcome, journal: &Reader) -> Result<ToolResult> {
    let text = match outcome {
        Outcome::Done(output) | Outcome::Failed(output) => match journal.content(*output)? {
            Content::Image { text, image } => return Ok(ToolResult { text, image: Some(image), failed: false }),
            content => content.into_text(),
        },
        Outcome::Sent(id) => format!("Sent as message {id}."),
        Outcome::Waiting => "You are waiting. The next signal will wake you.".into(),
        Outcome::Submitted => "The report is submitted for review.".into(),
        Outcome::Refused(reason) => format!("Error: {reason}"),
        Outcome::Denied(None) => "Denied: the user did not allow this call, and it did not run.".into(),
        Outcome::Denied(Some(reason)) => format!("Denied: the user did not allow this call, and it did not run. They said: {reason}"),
        Outcome::NotStarted => "Not started: your turn ended before this call began. It had no effect.".into(),
        Outcome::Interrupted => {
            "Interrupted: this call was stopped while it ran, and may have done part of its work. Check before you repeat it.".into()
        }
        Outcome::Unknown => "Outcome unknown: Volery was killed while this call ran. It may have done all, part or none of \
                             its work, and was not run again. Check before you repeat it."
            .into(),
    };
    Ok(ToolResult { text, image: None, failed: !outcome.is_success() })
}
