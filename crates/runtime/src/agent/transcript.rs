//! An agent's conversation, folded from its events. Loading it and keeping it up to date are the
//! same fold, so a resumed agent sees exactly what an uninterrupted one would.
//!
//! It starts at the agent's latest digest. No turn may take more than its share of the window.

use std::collections::HashMap;

use volery_core::{
    Body, Cause, Content, ContentId, ContextNote, Digest, EventKind, Fingerprint, Image,
    InheritedContext, Instruction, ModelJob, NoteTopic, Reply, Signal, ToolCall, ToolOutcome,
};
use volery_models::{AssistantTurn, EncodingCache, HistoryTurn, ToolResult};
use volery_project::wording;
use volery_spec::{AgentId, Tool, text};
use volery_store::{Reader, Result, Window};

use crate::fingerprint::fingerprint;

/// A turn's share of the window, in bytes for each token of it. At four bytes a token, the results
/// of a round may fill 40% of the window, and messages 70%.
const RESULT_SHARE: f64 = 1.6;
const MESSAGE_SHARE: f64 = 2.8;

/// What a protocol adds to each message, and what an image costs at most, as bytes of text.
const FRAME_BYTES: u64 = 40;
const IMAGE_BYTES: u64 = 6_400;

/// What a turn takes in memory beside its text, roughly.
const TURN_OVERHEAD: u64 = 512;

/// A transcript must be loaded again if either of these changes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct TranscriptKey {
    pub digest: Option<ContentId>,
    pub window: u64,
}

pub(super) struct Transcript {
    pub key: TranscriptKey,
    pub digest: Option<Digest>,
    /// The first is the digest's, if there is one.
    turns: Vec<HistoryTurn>,
    encoding_cache: EncodingCache,
    /// One for each turn.
    infos: Vec<TurnInfo>,
    pub bytes: u64,
    pub last_seq: u64,
    image_bytes: u64,
    open: Option<OpenRound>,
    /// How many of the turns a model has been sent. Those can never change.
    sent: usize,
    /// What it was last told on each topic.
    told: HashMap<NoteTopic, Fingerprint>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct TurnInfo {
    /// The turn's first event.
    pub seq: u64,
    pub bytes: u64,
    pub is_trimmed: bool,
    /// The user's messages in the turn, or a sub-agent's objective. A summary keeps these word for
    /// word.
    pub instructions: Vec<Instruction>,
    /// The notes in the turn, which a summary keeps too.
    pub notes: Vec<ContextNote>,
    /// How much of the start of its text is a briefing.
    pub briefing_bytes: usize,
}

/// A reply that does not have all its results yet, and so is not part of any request.
struct OpenRound {
    seq: u64,
    reply: Reply,
    results: Vec<Option<ToolResult>>,
    /// The built-in tool of each call that has run, by its place.
    tools: HashMap<usize, Tool>,
    notes: Vec<ContextNote>,
}

impl Transcript {
    pub fn load(agent: &AgentId, key: TranscriptKey, journal: &Reader) -> Result<Self> {
        Self::load_before(u64::MAX, agent, key, journal)
    }

    fn empty(key: TranscriptKey) -> Self {
        Self {
            key,
            digest: None,
            turns: Vec::new(),
            encoding_cache: EncodingCache::default(),
            infos: Vec::new(),
            bytes: 0,
            last_seq: 0,
            image_bytes: 0,
            open: None,
            sent: 0,
            told: HashMap::new(),
        }
    }

    fn load_before(
        end: u64,
        agent: &AgentId,
        key: TranscriptKey,
        journal: &Reader,
    ) -> Result<Self> {
        let mut transcript = Self::empty(key);
        if let Some(Content::Digest(digest)) =
            key.digest.map(|id| journal.content(id)).transpose()?
        {
            transcript.push_texts(wording::digest(&digest, journal)?, TurnInfo::default());
            transcript.learn(&digest.notes, journal)?;
            transcript.sent = transcript.turns.len();
            transcript.last_seq = digest.next_seq.saturating_sub(1);
            transcript.digest = Some(digest);
        }
        transcript.caught_up(end, agent, journal)
    }

    /// Adds the agent's later events, up to `end`.
    pub fn caught_up(mut self, end: u64, agent: &AgentId, journal: &Reader) -> Result<Self> {
        let later = Window::After { cursor: self.last_seq, limit: u64::MAX };
        for record in journal.events(Some(agent), later)?.iter().take_while(|it| it.seq < end) {
            self.absorb(record.seq, &record.kind, journal)?;
        }
        Ok(self)
    }

    /// About how much memory it takes.
    pub fn footprint(&self) -> u64 {
        self.bytes
            + self.image_bytes
            + self.encoding_cache.bytes()
            + TURN_OVERHEAD * (self.turns.len() as u64 + 1)
    }

    pub fn absorb(&mut self, seq: u64, event: &EventKind, journal: &Reader) -> Result<()> {
        self.last_seq = seq;
        match event {
            EventKind::ActivationStarted { signals, .. }
            | EventKind::SignalsJoined { signals, .. } => {
                if signals.iter().any(|signal| matches!(signal.cause, Cause::Takeover(_))) {
                    *self = Self { last_seq: seq, ..Self::empty(self.key) };
                }
                if let [Signal { cause: Cause::Objective { context: Some(parent), .. }, .. }] =
                    &signals[..]
                {
                    self.inherit(seq, parent, journal)?;
                }
                let instructions =
                    signals.iter().filter_map(|signal| signal.cause.instruction()).collect();
                self.push_texts(
                    wording::signals(signals, journal)?,
                    TurnInfo { seq, instructions, ..TurnInfo::default() },
                );
                self.add_images(attached_images(signals, journal)?);
            }
            EventKind::Warned { warning } => self.push_texts(
                vec![wording::warning(*warning)],
                TurnInfo { seq, ..TurnInfo::default() },
            ),
            EventKind::Briefed { notes } => self.brief(seq, notes, journal)?,
            EventKind::ModelRequested { job, .. } if *job != ModelJob::Summary => {
                self.sent = self.turns.len();
            }
            EventKind::ToolCalled { call, tool } => {
                if let Some((open, tool)) = self.open.as_mut().zip(tool.builtin()) {
                    open.tools.insert(call.index, tool);
                }
            }
            EventKind::ModelReplied { reply, .. } => {
                if let Content::Reply(reply) = journal.content(*reply)? {
                    let results = vec![None; reply.calls.len()];
                    let (tools, notes) = Default::default();
                    self.open = Some(OpenRound { seq, reply, results, tools, notes });
                }
            }
            EventKind::ToolCompleted { call, outcome, .. } => {
                if let Some(open) = &mut self.open
                    && let Some(slot) = open.results.get_mut(call.index)
                {
                    let result = slot.insert(wording::outcome(outcome, journal)?);
                    let tool = open.tools.get(&call.index);
                    open.notes.extend(tool.and_then(|tool| note_of(*tool, outcome, &result.text)));
                }
            }
            _ => {}
        }
        if let Some(whole) = self.open.take_if(|open| open.results.iter().all(Option::is_some)) {
            self.push_round(whole);
        }
        Ok(())
    }

    /// A briefing goes before a message that is yet to be sent, in the same turn. So the message
    /// keeps the last word, and roles alternate as some models require.
    fn brief(&mut self, seq: u64, notes: &[ContextNote], journal: &Reader) -> Result<()> {
        self.learn(notes, journal)?;
        let mut briefing = wording::context(notes, journal)?;
        // The window may have turned out smaller since.
        trim(&mut briefing, self.share(RESULT_SHARE));
        let unsent = self.turns.iter_mut().zip(&mut self.infos).skip(self.sent).next_back();
        if let Some((HistoryTurn::User(text) | HistoryTurn::UserWithImages(text, _), info)) = unsent
        {
            briefing.push_str("\n\n");
            text.insert_str(0, &briefing);
            info.notes.extend_from_slice(notes);
            info.briefing_bytes += briefing.len();
            info.bytes += briefing.len() as u64;
            self.bytes += briefing.len() as u64;
        } else {
            let (notes, briefing_bytes) = (notes.to_vec(), briefing.len());
            let info = TurnInfo { seq, notes, briefing_bytes, ..TurnInfo::default() };
            self.push_texts(vec![briefing], info);
        }
        Ok(())
    }

    fn learn(&mut self, notes: &[ContextNote], journal: &Reader) -> Result<()> {
        for ContextNote { topic, text } in notes {
            self.told.insert(topic.clone(), fingerprint([journal.content(*text)?.text(), ""]));
        }
        Ok(())
    }

    /// Whether this is what it was last told on the topic.
    pub fn knows(&self, topic: &NoteTopic, text: &str) -> bool {
        self.told.get(topic) == Some(&fingerprint([text, ""]))
    }

    /// The calls of the model's latest reply.
    pub fn latest_calls(&self) -> &[ToolCall] {
        let calls = self.turns.iter().rev().find_map(|turn| match turn {
            HistoryTurn::Assistant(round) => Some(&round.reply().calls[..]),
            _ => None,
        });
        calls.unwrap_or_default()
    }

    /// Adds the parent's conversation. It goes in as text, since the parent's calls are of tools that
    /// this agent may not have.
    fn inherit(&mut self, seq: u64, parent: &InheritedContext, journal: &Reader) -> Result<()> {
        let theirs = Self::load_before(
            seq,
            &parent.agent,
            TranscriptKey { digest: parent.digest, ..self.key },
            journal,
        )?;
        let mut record: String = theirs.turns.iter().zip(&theirs.infos).map(flatten).collect();
        trim(&mut record, self.share(RESULT_SHARE));
        let text = format!(
            "This is the conversation of the agent that gave you your work:\n<conversation>\n{record}</conversation>"
        );
        self.push_texts(vec![text], TurnInfo { seq, ..TurnInfo::default() });
        Ok(())
    }

    pub fn share(&self, bytes_per_token: f64) -> usize {
        (self.key.window as f64 * bytes_per_token) as usize
    }

    fn push_texts(&mut self, mut texts: Vec<String>, info: TurnInfo) {
        let is_trimmed = share_out(texts.iter_mut(), self.share(MESSAGE_SHARE));
        let text = texts.join("\n\n");
        if !text.is_empty() {
            self.push(
                TurnInfo { bytes: text.len() as u64 + FRAME_BYTES, is_trimmed, ..info },
                HistoryTurn::User(text),
            );
        }
    }

    /// Adds them to the turn that has just been pushed.
    fn add_images(&mut self, images: Vec<Image>) {
        if let (Some(turn), Some(info)) = (self.turns.last_mut(), self.infos.last_mut())
            && let HistoryTurn::User(text) = turn
            && !images.is_empty()
        {
            let bytes = IMAGE_BYTES * images.len() as u64;
            (self.bytes, info.bytes) = (self.bytes + bytes, info.bytes + bytes);
            self.image_bytes += images.iter().map(|image| image.base64.len() as u64).sum::<u64>();
            *turn = HistoryTurn::UserWithImages(std::mem::take(text), images);
        }
    }

    fn push_round(&mut self, OpenRound { seq, reply, results, notes, .. }: OpenRound) {
        let mut results: Vec<ToolResult> = results.into_iter().flatten().collect();
        let is_trimmed =
            share_out(results.iter_mut().map(|result| &mut result.text), self.share(RESULT_SHARE));
        let native = reply.native.as_ref().map_or(0, |native| native.data.to_string().len());
        let weight = |result: &ToolResult| {
            result.text.len() as u64
                + 2 * FRAME_BYTES
                + result.image.as_ref().map_or(0, |_| IMAGE_BYTES)
        };
        let bytes = reply.bytes()
            + reply.reasoning.len().max(native) as u64
            + FRAME_BYTES
            + results.iter().map(weight).sum::<u64>();
        let images = results.iter().filter_map(|result| result.image.as_ref());
        self.image_bytes += images.map(|image| image.base64.len() as u64).sum::<u64>();
        if let Some(round) = AssistantTurn::new(reply, results) {
            self.push(
                TurnInfo { seq, bytes, is_trimmed, notes, ..TurnInfo::default() },
                HistoryTurn::Assistant(round),
            );
        }
    }

    fn push(&mut self, info: TurnInfo, turn: HistoryTurn) {
        self.bytes += info.bytes;
        self.infos.push(info);
        self.turns.push(turn);
    }

    pub fn for_request(&mut self) -> (&[HistoryTurn], &mut EncodingCache) {
        (&self.turns, &mut self.encoding_cache)
    }

    /// The turns after the digest.
    pub fn recent(&self) -> (&[HistoryTurn], &[TurnInfo]) {
        let digests = usize::from(self.digest.is_some());
        (&self.turns[digests..], &self.infos[digests..])
    }
}

fn attached_images(signals: &[Signal], journal: &Reader) -> Result<Vec<Image>> {
    let mut images = Vec::new();
    for id in signals.iter().filter_map(|signal| signal.cause.users_message()) {
        if let Body::Stored(body) = journal.message(id)?.body
            && let Content::WithAttached { attached, .. } = journal.content(body)?
        {
            images.extend(attached.images);
        }
    }
    Ok(images)
}

/// The note that a call's result is, if it is a skill's text or the todo list.
fn note_of(tool: Tool, outcome: &ToolOutcome, result: &str) -> Option<ContextNote> {
    let ToolOutcome::Done(text) = *outcome else { return None };
    let topic = match tool {
        Tool::Skill => NoteTopic::Skill(wording::loaded_skill(result)?.into()),
        Tool::Todos => NoteTopic::Todos,
        _ => return None,
    };
    Some(ContextNote { topic, text })
}

/// Trims texts to `room` in all, and returns whether it had to. Short ones stay whole, and leave the
/// rest of their shares to the long ones.
fn share_out<'a>(texts: impl Iterator<Item = &'a mut String>, mut room: usize) -> bool {
    let mut by_length: Vec<&mut String> = texts.collect();
    by_length.sort_by_key(|text| text.len());
    let (count, mut is_trimmed) = (by_length.len(), false);
    for (done, text) in by_length.into_iter().enumerate() {
        is_trimmed |= trim(text, room / (count - done));
        room = room.saturating_sub(text.len());
    }
    is_trimmed
}

/// Takes the middle out of a text that is longer than `most`, and returns whether it was.
pub(crate) fn trim(text: &mut String, most: usize) -> bool {
    // Any shorter, and the note would take more room than it saves.
    let most = most.max(400);
    let is_long = text.len() > most;
    if is_long {
        let (start, end) = (text::head(text, most / 2), text::tail(text, most / 4));
        let omitted = text.len() - start.len() - end.len();
        *text = format!(
            "{start}\n[{omitted} bytes are left out here, to fit the context window]\n{end}"
        );
    }
    is_long
}

/// The turn as text, without its briefing.
pub(super) fn flatten((turn, info): (&HistoryTurn, &TurnInfo)) -> String {
    match turn {
        HistoryTurn::User(text) | HistoryTurn::UserWithImages(text, _) => {
            match text.get(info.briefing_bytes..).unwrap_or_default() {
                "" => String::new(),
                text => format!("[received]\n{text}\n\n"),
            }
        }
        HistoryTurn::Assistant(round) => {
            let said = Some(&round.reply().text)
                .filter(|text| !text.is_empty())
                .map(|text| format!("[said]\n{text}\n\n"));
            let calls = round.calls().map(|(call, result)| {
                format!("[called {} {}]\n{}\n\n", call.name, call.arguments, result.text)
            });
            said.into_iter().chain(calls).collect()
        }
    }
}
