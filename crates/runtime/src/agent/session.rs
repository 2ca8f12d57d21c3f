//! One agent's prompt, tools and transcript during one activation. A session keeps the resources that
//! it started with, even if the configuration is reloaded.

use std::sync::Arc;

use volery_core::{
    Activation, Agent, CountedRequest, EventKind, Head, ModelJob, Project, RequestEstimate, Role,
    Usage,
};
use volery_models::{Model, ModelRequest, PreparedRequest};
use volery_project::Error;
use volery_project::prices::price_fault;
use volery_spec::{AgentId, NotReady, SummarizeAt};
use volery_store::Reader;

use super::briefing::{Briefer, Briefing};
use super::compaction::{Compaction, WindowFill};
use super::prompt;
use super::resources::Resources;
use super::toolbox::Toolbox;
use super::transcript::{Transcript, TranscriptKey};

const DEFAULT_CAP: u64 = 16_384;
/// The output cap of a summary. It leaves a reasoning model room to think, whatever the cap on its
/// replies.
const SUMMARY_CAP: u64 = 12_288;
const MOST_DOUBLINGS: u32 = 3;
const LEAST_CAP: u64 = 256;

/// What providers put around a system prompt and tools, as bytes of text.
const PREAMBLE_FRAME: u64 = 600;

pub(crate) struct AgentSession {
    id: AgentId,
    pub toolbox: Arc<Toolbox>,
    system: String,
    transcript: Option<Transcript>,
    /// The transcript as the last activation left it. It is brought up to date when it is first needed.
    earlier: Option<Transcript>,
    /// The summary that was last estimated, if the request was for one.
    compaction: Option<Compaction>,
    pub(super) briefer: Briefer,
}

/// What the answer to a request is for.
pub(crate) enum RequestPurpose {
    Reply(Arc<Toolbox>),
    Summary(Box<Compaction>),
}

impl AgentSession {
    pub(super) fn open(
        resources: Arc<Resources>,
        id: &AgentId,
        project: &Project,
        earlier: Option<Transcript>,
    ) -> Result<Self, NotReady> {
        let agent = project.agent(id.as_str()).ok_or_else(|| format!("`{id}` has ended"))?;
        let toolbox = Arc::new(Toolbox::new(resources, id, agent, project)?);
        let system = prompt::system(&toolbox.resources.member(id)?, &agent.role, &toolbox);
        Ok(Self {
            id: id.clone(),
            toolbox,
            system,
            transcript: None,
            earlier,
            compaction: None,
            briefer: Briefer::default(),
        })
    }

    pub(super) fn into_transcript(self) -> Option<Transcript> {
        self.transcript.or(self.earlier)
    }

    pub(super) fn absorb(
        &mut self,
        seq: u64,
        event: &EventKind,
        journal: &Reader,
    ) -> Result<(), Error> {
        Ok(self
            .transcript
            .as_mut()
            .map_or(Ok(()), |transcript| transcript.absorb(seq, event, journal))?)
    }

    pub fn model(&self, name: &str) -> Result<Model, NotReady> {
        let resources = &self.toolbox.resources;
        let (model, entry) = (resources.model(&self.id, name)?, resources.member(&self.id)?.entry);
        // Offline, a vendor's server cannot be recognised by its address, so its prices are unknown.
        let fault = price_fault(&resources.spec, name, Some(entry), model.pricing());
        fault.filter(|_| !resources.is_offline).map_or(Ok(model), |why| Err(why.into()))
    }

    /// What the agent is to be told before its next request.
    pub fn briefing(
        &mut self,
        agent: &Agent,
        head: &Head,
        journal: &Reader,
    ) -> Result<Briefing, Error> {
        let activation = agent.activation().filter(|it| !it.only_compacts);
        let Some((activation, Ok(model))) = activation.map(|it| (it, self.model(it.model())))
        else {
            return Ok(Briefing::Ready(Vec::new()));
        };
        let transcript =
            self.take_transcript(transcript_key(agent, activation, head, &model), journal)?;
        Ok(self.briefer.next(self.transcript.insert(transcript), &self.toolbox, &agent.role))
    }

    fn take_transcript(
        &mut self,
        key: TranscriptKey,
        journal: &Reader,
    ) -> Result<Transcript, Error> {
        let fits = |loaded: &Transcript| loaded.key == key;
        Ok(match (self.transcript.take().filter(fits), self.earlier.take().filter(fits)) {
            (Some(loaded), _) => loaded,
            (None, Some(earlier)) => earlier.caught_up(u64::MAX, &self.id, journal)?,
            (None, None) => Transcript::load(&self.id, key, journal)?,
        })
    }

    /// Sizes up the agent's next request, which is for a summary if one is due.
    pub fn estimate(
        &mut self,
        agent: &Agent,
        activation: &Activation,
        head: &Head,
        journal: &Reader,
    ) -> Result<Result<RequestEstimate, NotReady>, Error> {
        let resources = self.toolbox.resources.clone();
        let found = resources
            .member(&self.id)
            .and_then(|member| Ok((self.model(activation.model())?, member)));
        let (model, member) = match found {
            Ok(found) => found,
            Err(missing) => return Ok(Err(missing)),
        };
        let key = transcript_key(agent, activation, head, &model);
        let transcript = self.take_transcript(key, journal)?;
        let transcript = self.transcript.insert(transcript);

        let preamble_bytes = PREAMBLE_FRAME + self.system.len() as u64 + self.toolbox.bytes();
        let bytes = preamble_bytes + transcript.bytes;
        let counted = agent
            .context
            .as_ref()
            .filter(|last| last.model == activation.model() && last.bytes <= bytes);
        let size = InputSize::of(bytes, counted);
        let usage = WindowFill {
            summarize_at: below_price_step(member.entry.summarize_at, &model, key.window),
            overflow: activation.overflow,
            preamble_bytes,
            likely_input: size.likely,
            is_counted: counted.is_some(),
        };
        self.compaction = Compaction::plan(
            &self.id,
            resources
                .spec
                .task
                .as_deref()
                .filter(|_| !matches!(agent.role, Role::Sub(_) | Role::Task)),
            transcript,
            &usage,
            journal,
        )?;
        let (job, size) = match &self.compaction {
            Some(plan) => (
                ModelJob::Summary,
                InputSize::of(
                    PREAMBLE_FRAME + (plan.system.len() + plan.record().len()) as u64,
                    None,
                ),
            ),
            None if transcript.recent().1.last().is_some_and(|newest| newest.is_trimmed) => {
                (ModelJob::ReplyToTrimmed, size)
            }
            None => (ModelJob::Reply, size),
        };
        Ok(Ok(size.estimate(job, &model, key.window, agent.cap_doublings)))
    }

    /// Builds the request that was last estimated.
    pub fn prepare(
        &mut self,
        agent: &Agent,
        model: &str,
        output_cap: u32,
    ) -> Result<(PreparedRequest, RequestPurpose), NotReady> {
        let member = self.toolbox.resources.member(&self.id)?;
        let model = self.toolbox.resources.model(&self.id, model)?;
        let speaker = [member.id.as_str(), member.key.as_str()];
        if let Some(plan) = self.compaction.take() {
            let request = ModelRequest {
                system: &plan.system,
                tools: &[],
                turns: &plan.turns,
                output_cap,
                speaker,
                replies: u64::MAX,
            };
            return Ok((model.prepare(&request), RequestPurpose::Summary(Box::new(plan))));
        }
        let transcript = self.transcript.as_mut().ok_or("its request was never sized up")?;
        self.toolbox.context.reads.mark_sent();
        let (turns, encoding_cache) = transcript.for_request();
        let request = ModelRequest {
            system: &self.system,
            tools: &self.toolbox.schemas,
            turns,
            output_cap,
            speaker,
            replies: agent.replies,
        };
        Ok((
            model.prepare_next(&request, encoding_cache),
            RequestPurpose::Reply(self.toolbox.clone()),
        ))
    }
}

fn transcript_key(
    agent: &Agent,
    activation: &Activation,
    head: &Head,
    model: &Model,
) -> TranscriptKey {
    let learnt = [
        activation.overflow.window,
        head.windows.get(activation.model()).copied(),
        head.guessed_windows.get(activation.model()).copied(),
    ];
    TranscriptKey {
        digest: agent.digest,
        window: learnt.into_iter().flatten().fold(model.window(), u64::min),
    }
}

/// By default, a conversation is kept short of the length at which its model's price steps up.
fn below_price_step(written: SummarizeAt, model: &Model, window: u64) -> SummarizeAt {
    let step = (written == SummarizeAt::default()).then(|| model.pricing().step()).flatten();
    step.and_then(|step| written.threshold(step.min(window))).map_or(written, SummarizeAt::Tokens)
}

/// The size of a request's input: in bytes, and in tokens as a guess and as an upper bound.
struct InputSize {
    bytes: u64,
    likely: u64,
    most: u64,
}

impl InputSize {
    /// `counted` is the provider's count for the last request. The text added since then has at most
    /// one token for each byte.
    fn of(bytes: u64, counted: Option<&CountedRequest>) -> Self {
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

    fn estimate(
        &self,
        job: ModelJob,
        model: &Model,
        window: u64,
        doublings: u32,
    ) -> RequestEstimate {
        let wanted = match job {
            ModelJob::Summary => SUMMARY_CAP,
            _ => {
                model.written_cap().map_or(DEFAULT_CAP << doublings.min(MOST_DOUBLINGS), u64::from)
            }
        };
        // Many servers refuse a request whose input and cap together pass the window.
        let room = (window.saturating_sub(self.likely) / 8 * 7).max(LEAST_CAP);
        let most = model.ceiling().map_or(room, |ceiling| room.min(ceiling.into()));
        RequestEstimate {
            job,
            bytes: self.bytes,
            likely_input: self.likely,
            max_input: self.most,
            window,
            cap: wanted.min(most).try_into().unwrap_or(u32::MAX),
            can_grow: model.written_cap().is_none() && doublings < MOST_DOUBLINGS && wanted < most,
            rates: model.rates(self.most),
        }
    }
}
