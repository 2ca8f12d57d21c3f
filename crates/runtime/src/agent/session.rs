//! What the driver holds for an agent during one activation. It keeps the kit that it started with.

use std::sync::Arc;

use volery_core::*;
use volery_models::{Call, Model, Request};
use volery_spec::{AgentId, Member};
use volery_store::Reader;
use volery_tools::{Action, Desk, Secrets};

use super::compaction::{Compaction, Pressure};
use super::kit::Outfit;
use super::transcript::{Frame, Transcript};
use super::{Kit, Toolbox, prompt};
use crate::Error;

const DEFAULT_CAP: u64 = 16_384;
const MOST_DOUBLINGS: u32 = 3;
const LEAST_CAP: u64 = 256;

/// What providers put around a system prompt and tools, as bytes of text.
const PREAMBLE_FRAME: u64 = 600;

pub(crate) struct Session {
    kit: Arc<Kit>,
    id: AgentId,
    system: String,
    transcript: Option<Transcript>,
    /// The summary that was last quoted, if the request was for one.
    compaction: Option<Compaction>,
    desk: Option<Arc<Desk>>,
}

/// What the answer to a request is for.
pub(crate) enum Use {
    Reply(Arc<Toolbox>),
    Summary(Box<Compaction>),
}

impl Session {
    pub fn open(kit: Arc<Kit>, id: &AgentId) -> Self {
        let mut session = Self {
            kit,
            id: id.clone(),
            system: String::new(),
            transcript: None,
            compaction: None,
            desk: None,
        };
        if let Ok((member, outfit)) = equipment(&session.kit, id) {
            session.system = prompt::system(
                &session.kit.spec,
                &member,
                &outfit.toolbox,
                &session.kit.places(&member),
            );
        }
        session
    }

    pub fn secrets(&self) -> Arc<Secrets> {
        self.kit.secrets.clone()
    }

    pub fn absorb(&mut self, seq: u64, event: &EventKind, journal: &Reader) -> Result<(), Error> {
        Ok(self
            .transcript
            .as_mut()
            .map_or(Ok(()), |transcript| transcript.absorb(seq, event, journal))?)
    }

    /// Sizes up the agent's next request, which is for a summary if one is due.
    pub fn quote(
        &mut self,
        agent: &Agent,
        activation: &Activation,
        head: &Head,
        journal: &Reader,
    ) -> Result<Result<Quote, String>, Error> {
        let found = equipment(&self.kit, &self.id)
            .and_then(|parts| Ok((parts, self.kit.model(activation.model())?)));
        let ((member, outfit), model) = match found {
            Ok(found) => found,
            Err(missing) => return Ok(Err(missing)),
        };
        let learnt = [activation.squeeze.window, head.windows.get(activation.model()).copied()];
        let frame = Frame {
            digest: agent.digest,
            window: learnt.into_iter().flatten().fold(model.window(), u64::min),
        };
        let transcript = match self.transcript.take().filter(|loaded| loaded.frame == frame) {
            Some(loaded) => self.transcript.insert(loaded),
            None => self.transcript.insert(Transcript::load(&self.id, frame, journal)?),
        };

        let preamble_bytes = PREAMBLE_FRAME + self.system.len() as u64 + outfit.toolbox.bytes();
        let bytes = preamble_bytes + transcript.bytes;
        let counted = agent
            .context
            .as_ref()
            .filter(|last| last.model == activation.model() && last.bytes <= bytes);
        let size = Size::of(bytes, counted);
        let pressure = Pressure {
            summarize_at: member.entry.summarize_at,
            squeeze: activation.squeeze,
            preamble_bytes,
            likely_input: size.likely,
            is_counted: counted.is_some(),
        };
        self.compaction = Compaction::plan(
            &self.id,
            self.kit.spec.task.as_deref(),
            transcript,
            &pressure,
            journal,
        )?;
        let (job, size) = match &self.compaction {
            Some(plan) => (
                Job::Summary,
                Size::of(PREAMBLE_FRAME + (plan.system.len() + plan.record().len()) as u64, None),
            ),
            None if transcript.recent().1.last().is_some_and(|newest| newest.is_trimmed) => {
                (Job::ReplyToTrimmed, size)
            }
            None => (Job::Reply, size),
        };
        Ok(Ok(size.quote(job, model, frame.window, agent.cap_doublings)))
    }

    /// The request that was last quoted.
    pub fn prepare(
        &mut self,
        agent: &Agent,
        model: &str,
        output_cap: u32,
    ) -> Result<(Call, Use), String> {
        let ((member, outfit), model) = (equipment(&self.kit, &self.id)?, self.kit.model(model)?);
        let speaker = [member.id.as_str(), member.key.as_str()];
        if let Some(plan) = self.compaction.take() {
            let request = Request {
                system: &plan.system,
                tools: &[],
                turns: &plan.turns,
                output_cap,
                speaker,
                replies: u64::MAX,
            };
            return Ok((model.prepare(&request), Use::Summary(Box::new(plan))));
        }
        let turns = self.transcript.as_ref().ok_or("its request was never sized up")?.turns();
        let request = Request {
            system: &self.system,
            tools: &outfit.toolbox.schemas,
            turns,
            output_cap,
            speaker,
            replies: agent.replies,
        };
        Ok((model.prepare(&request), Use::Reply(outfit.toolbox.clone())))
    }

    /// What to run for a call, and where. On an error, the text for the model.
    pub fn job(&mut self, call: &ToolCall, cleared: Act) -> Result<(Action, Arc<Desk>), String> {
        let (member, outfit) = equipment(&self.kit, &self.id)?;
        let action = outfit.toolbox.action(call, cleared)?;
        let desk = match &self.desk {
            Some(desk) => desk.clone(),
            None => Arc::new(self.kit.desk(&member, outfit)?),
        };
        Ok((action, self.desk.insert(desk).clone()))
    }
}

fn equipment<'a>(kit: &'a Kit, id: &AgentId) -> Result<(Member<'a>, &'a Outfit), String> {
    let found = kit
        .spec
        .member(id.as_str())
        .and_then(|member| kit.outfit(&member).map(|outfit| (member, outfit)));
    found.ok_or_else(|| format!("`{id}` is not in the configuration"))
}

/// A request's input.
struct Size {
    bytes: u64,
    likely: u64,
    most: u64,
}

impl Size {
    /// No token is shorter than a byte, which bounds the text that no provider has counted.
    fn of(bytes: u64, counted: Option<&Context>) -> Self {
        let Some(last) = counted else {
            return Self { bytes, likely: Usage::tokens_in(bytes), most: bytes };
        };
        let added = bytes - last.bytes;
        // Some servers cut a long request short in silence, and report only what they kept.
        let likely = last.input.saturating_add(Usage::tokens_in(added)).max(bytes / 5);
        // The last output counts too: hidden reasoning comes back as input.
        Self {
            bytes,
            likely,
            most: last.input.saturating_add(last.output).saturating_add(added).max(likely),
        }
    }

    fn quote(&self, job: Job, model: &Model, window: u64, doublings: u32) -> Quote {
        let wanted =
            model.written_cap().map_or(DEFAULT_CAP << doublings.min(MOST_DOUBLINGS), u64::from);
        // Many servers refuse a request whose input and cap together pass the window.
        let room = (window.saturating_sub(self.likely) / 8 * 7).max(LEAST_CAP);
        let most = model.ceiling().map_or(room, |ceiling| room.min(ceiling.into()));
        Quote {
            job,
            bytes: self.bytes,
            likely_input: self.likely,
            most_input: self.most,
            window,
            cap: wanted.min(most).try_into().unwrap_or(u32::MAX),
            can_grow: model.written_cap().is_none() && doublings < MOST_DOUBLINGS && wanted < most,
            rates: model.rates(self.most),
        }
    }
}
