//! How signals and the outcomes of calls are put to a model.

use volery_core::{
    Address, Attempt, Body, Cause, Content, Digest, Instruction, Message, MessageId, MessageKind,
    NudgeKind, PackSignal, Party, ProcessEnd, ProcessNews, Signal, Takeover, ToolOutcome, Warning,
};
use volery_models::ToolResult;
use volery_spec::text;
use volery_store::{Reader, Result};

use super::tags::enclose;
use super::{agenda, context};

/// How much an engine that takes over is told of each report and of each failure.
const ATTEMPT_BYTES: usize = 6 << 10;

pub fn signals(signals: &[Signal], journal: &Reader) -> Result<Vec<String>> {
    signals
        .iter()
        .filter(|one| one.cause != Cause::Compact)
        .map(|one| signal(one, journal))
        .collect()
}

fn signal(signal: &Signal, journal: &Reader) -> Result<String> {
    let text = match &signal.cause {
        Cause::Message { id, .. }
        | Cause::Scheduled { message: id, .. }
        | Cause::TaskNews { message: id, .. } => {
            return message(*id, journal);
        }
        Cause::Plan { plan, .. } => return agenda::nudge(plan, journal),
        Cause::Objective { body, .. } => return Ok(journal.content(*body)?.into_text()),
        Cause::Takeover(takeover) => return takeover_text(takeover, journal),
        Cause::Pack(own) => return pack_signal(own, signal.priority, journal),
        Cause::Process(news) => return process_news(news, journal),
        Cause::Notes(notes) => return super::chat::notes(notes, journal),
        Cause::Compact => "",
        Cause::Task => "The project has started. Begin the task.",
        Cause::Resume => {
            "Your last turn was broken off before you had finished. Carry on from where you were."
        }
        Cause::Nudge { text: Some(text), .. } => text,
        Cause::Nudge { nudge, text: None } => match nudge.kind {
            NudgeKind::NoEffect => {
                "Your last turn ended with no effect: nobody heard from you, and a call that is written as text does not run. \
                 Carry on with the work, then report it or wait, as your instructions say."
            }
            NudgeKind::Failed => {
                "Your last turn failed with an error before you had finished. Carry on from where you were."
            }
            NudgeKind::Plan => "Your plan has open items.",
            NudgeKind::AllQuiet => {
                "The whole team is quiet, and nobody has work waiting. \
                 Hand out what is left to do, or finish the project if it is done."
            }
        },
    };
    Ok(text.into())
}

fn takeover_text(
    Takeover { brief, steering, attempts }: &Takeover,
    journal: &Reader,
) -> Result<String> {
    let quoted = |tag, body| {
        journal.body(body).map(|it| enclose(tag, "", text::head(it.trim(), ATTEMPT_BYTES)))
    };
    let mut tried = vec![
        "Another engine has had this task, and did not finish it. Its work is in your folder: look at that first, and keep \
         what is right. These were its tries, oldest first."
            .to_owned(),
    ];
    for Attempt { engine, report, outcome } in attempts {
        let mut parts: Vec<_> =
            report.iter().map(|it| quoted("report", it)).collect::<Result<_>>()?;
        parts.push(quoted("outcome", outcome)?);
        tried.push(format!("By {engine}:\n{}", parts.join("\n")));
    }
    let steering: Vec<_> =
        steering.iter().map(|id| message(*id, journal)).collect::<Result<_>>()?;
    let sections = [("Messages since", steering.join("\n")), ("You take over", tried.join("\n\n"))];
    Ok(super::sections::with_sections(journal.content(*brief)?.into_text(), sections))
}

fn process_news(news: &ProcessNews, journal: &Reader) -> Result<String> {
    let ProcessNews { number, command, end, output } = news;
    let name = format!("Your background process {number}, `{command}`,");
    let text = match end {
        None => format!(
            "{name} is still running. If you are waiting for it, end your turn again. If your work \
             is done, stop it or report."
        ),
        Some(end @ (ProcessEnd::Stopped | ProcessEnd::Lost)) => {
            format!("{name} {end}. It is gone, and was not started again.")
        }
        Some(end) => format!("{name} {end}."),
    };
    let Some(output) = output else { return Ok(text) };
    let output = journal.content(*output)?.into_text();
    Ok(format!("{text}\n{}", enclose("output", "", output.trim_end())))
}

/// With `<` escaped, nothing in the JSON can close the tag.
fn pack_signal(
    signal: &PackSignal,
    priority: volery_spec::Priority,
    journal: &Reader,
) -> Result<String> {
    let PackSignal { pack, kind, source, payload } = signal;
    let payload = journal.content(*payload)?.into_text();
    let payload = serde_json::from_str(&payload).unwrap_or(serde_json::Value::String(payload));
    let json =
        serde_json::json!({"kind": kind, "payload": payload}).to_string().replace('<', "\\u003c");
    let from = source.as_ref().map(|id| format!(" from={:?}", id.as_str())).unwrap_or_default();
    Ok(format!("<signal toolpack={pack:?}{from} priority=\"{priority}\">\n{json}\n</signal>"))
}

fn message(id: MessageId, journal: &Reader) -> Result<String> {
    let message = journal.message(id)?;
    Ok(envelope(&message, &journal.body(&message.body)?))
}

pub fn instruction_text(instruction: Instruction, journal: &Reader) -> Result<String> {
    match instruction {
        Instruction::Message(id) => message(id, journal),
        Instruction::Objective(body) => Ok(journal.content(body)?.into_text()),
    }
}

pub fn digest(digest: &Digest, journal: &Reader) -> Result<Vec<String>> {
    let asked = if digest.instructions.is_empty() {
        ""
    } else {
        " This is what you were asked in that part, word for word:"
    };
    let opening =
        format!("The earlier part of this conversation has been summarised to make room.{asked}");
    let kept = digest.instructions.iter().map(|kept| instruction_text(*kept, journal));
    let context = (!digest.notes.is_empty()).then(|| context::context(&digest.notes, journal));
    (context.into_iter().chain([Ok(opening)]))
        .chain(kept)
        .chain([Ok(format!("<summary>\n{}\n</summary>", digest.summary))])
        .chain(context::dropped_skills(digest).map(Ok))
        .collect()
}

pub fn warning(warning: Warning) -> String {
    match warning {
        Warning::CutOff => {
            "Your reply was cut off by the output limit, and went to nobody. Give it again, whole, and no longer than it must be."
                .into()
        }
        Warning::NoAnswer => "Your reply held no answer and no tool call. Nobody sees your reasoning, and a call that is written as text does not run. Go on, or write your answer.".into(),
        Warning::LastStep => "Your next reply is the last that this turn allows. Answer with what you have, and say what is left to do.".into(),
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

fn envelope(message: &Message, body: &str) -> String {
    let channel = match &message.to {
        Address::Channel(channel) => format!(" channel={:?}", channel.as_str()),
        Address::User | Address::Agent(_) => String::new(),
    };
    let kind = match message.kind {
        MessageKind::Message
        | MessageKind::Answer
        | MessageKind::Monitor
        | MessageKind::Scheduled => None,
        MessageKind::Waiting => Some("waiting for a signal".into()),
        MessageKind::Failure => Some("failed".into()),
        MessageKind::TaskEnded(status) => Some(format!("its task is {status}")),
        MessageKind::Reviewed(verdict) => Some(format!("its task is completed: {verdict}")),
        MessageKind::HelpRequest => Some("needs an answer, through steer_task".into()),
        MessageKind::SentBack if matches!(&message.to, Address::Agent(id) if id.task().is_none()) => {
            Some("your report does not count; deal with this, then submit it again".into())
        }
        MessageKind::SentBack => {
            Some("your task is not complete; deal with this, then report again on all of it".into())
        }
    };
    let kind = kind.map(|status: String| format!(" status={status:?}")).unwrap_or_default();
    let from = message.from.to_string();
    let origin = match &message.from {
        Party::Schedule(it) => {
            format!(" schedule=\"{}\" set_by=\"{}\"", it.schedule, it.created_by)
        }
        _ => String::new(),
    };
    let priority = message.priority;
    enclose(
        "message",
        &format!(" from={from:?}{origin}{channel} priority=\"{priority}\"{kind}"),
        body,
    )
}

pub fn outcome(outcome: &ToolOutcome, journal: &Reader) -> Result<ToolResult> {
    let text = match outcome {
        ToolOutcome::Done(output) | ToolOutcome::Failed(output) => match journal.content(*output)? {
            Content::Image { text, image } => return Ok(ToolResult { text, image: Some(image), failed: false }),
            Content::Reply(_) => journal.body(&Body::Stored(*output))?,
            content => content.into_text(),
        },
        ToolOutcome::Agenda(answer) => agenda::answer(answer, journal)?,
        ToolOutcome::Sent(id) => format!("Sent as message {id}."),
        ToolOutcome::Waiting => "You are waiting. The next signal will wake you.".into(),
        ToolOutcome::Submitted => "The report is submitted for review.".into(),
        ToolOutcome::Claimed => "Volery now checks the team's work. If the report does not count, you will be told why.".into(),
        ToolOutcome::Unanswered(why) => format!("The sub-agent ended with no answer, and may have done part of the work: {why}"),
        ToolOutcome::Refused(reason) => format!("Error: {reason}"),
        ToolOutcome::Denied(None) => "Denied: the user did not allow this call, and it did not run.".into(),
        ToolOutcome::Denied(Some(reason)) => format!("Denied: the user did not allow this call, and it did not run. They said: {reason}"),
        ToolOutcome::NotStarted => "Not started: your turn ended before this call began. It had no effect.".into(),
        ToolOutcome::Interrupted => {
            "Interrupted: this call was stopped while it ran, and may have done part of its work. Check before you repeat it.".into()
        }
        ToolOutcome::Unknown => "Outcome unknown: Volery was killed while this call ran. It may have done all, part or none of \
                             its work, and was not run again. Check before you repeat it."
            .into(),
    };
    Ok(ToolResult { text, image: None, failed: !outcome.is_success() })
}
