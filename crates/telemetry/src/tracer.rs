//! Turns journal events into spans. It keeps state only for the activations that are open.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use opentelemetry::trace::SpanKind;
use opentelemetry::{Array, KeyValue, Value};
use opentelemetry_sdk::trace::{SamplingDecision, ShouldSample, SpanData};
use serde_json::to_value;
use volery_core::{
    ActivationTotals, Approval, CallId, Content, ContentId, EventKind, ModelJob, Reply, Signal,
    Timestamp, ToolOutcome, Usage,
};
use volery_spec::{AgentId, Spec};
use volery_store::{EventRecord, Reader, Result, Window};
use volery_tools::Secrets;

use crate::content::{Messages, Redactor, finish_reason, tool_message};
use crate::settings::TraceSettings;
use crate::span::{
    OpenSpan, Operation, SpanIds, count, failure_names, identifier, outcome_name,
    provider_and_model, variant_name,
};
use crate::span_tree::SpanTree;

const INPUT: &str = "gen_ai.input.messages";
const OUTPUT: &str = "gen_ai.output.messages";
const PROVIDER: &str = "gen_ai.provider.name";

pub(crate) struct Tracer<'a> {
    journal: &'a Reader,
    tree: SpanTree<'a>,
    project: &'a str,
    settings: &'a TraceSettings,
    spec: Arc<Spec>,
    /// Present only if content is exported.
    redactor: Option<Redactor<'a>>,
    open: HashMap<AgentId, OpenActivation>,
}

/// An activation that has not ended, with its open spans.
struct OpenActivation {
    agent: AgentId,
    span: OpenSpan,
    request: Option<OpenSpan>,
    turn: Option<(OpenSpan, Usage)>,
    /// When each running call began, and the span that it belongs to.
    calls: BTreeMap<CallId, (Timestamp, SpanIds)>,
    inputs: Messages,
    /// The messages since the model's last reply, which are the input of its next request.
    unanswered: Messages,
    ended: Vec<SpanData>,
}

impl<'a> Tracer<'a> {
    pub fn new(journal: &'a Reader, project: &'a str, settings: &'a TraceSettings) -> Result<Self> {
        let (tree, spec) = (SpanTree::new(journal, project)?, journal.spec()?);
        Ok(Self { journal, tree, project, settings, spec, redactor: None, open: HashMap::new() })
    }

    pub fn mask_with(&mut self, secrets: Option<Arc<Secrets>>) {
        self.redactor = secrets.filter(|_| self.settings.has_content).map(|secrets| {
            let headers = Arc::new(Secrets::new(self.settings.secrets()));
            Redactor { journal: self.journal, secrets: [secrets, headers] }
        });
    }

    /// Returns the spans that this event ends.
    pub fn handle(&mut self, record: &EventRecord) -> Result<Vec<SpanData>> {
        if record.kind == EventKind::Configured {
            self.spec = self.journal.spec()?;
        }
        let Some(agent) = &record.agent else { return Ok(Vec::new()) };
        let open = match (self.open.remove(agent), &record.kind) {
            (_, EventKind::ActivationStarted { .. }) => Some(self.begin(agent, record)?),
            (None, kind) if ends_a_span(kind) => self.recover(agent, record.seq)?,
            (open, _) => open,
        };
        let Some(mut open) = open else { return Ok(Vec::new()) };
        self.step(&mut open, record)?;
        let (trace, mut spans) = (open.span.ids.trace, std::mem::take(&mut open.ended));
        if record.kind.ends().is_some() {
            spans.push(open.span.end(record.at));
        } else {
            self.open.insert(agent.clone(), open);
        }
        let verdict =
            self.settings.sampler.should_sample(None, trace, "", &SpanKind::Internal, &[], &[]);
        spans.retain(|_| verdict.decision == SamplingDecision::RecordAndSample);
        Ok(spans)
    }

    fn span(
        &self,
        agent: &AgentId,
        what: (Operation, &str),
        ids: SpanIds,
        at: Timestamp,
    ) -> OpenSpan {
        let mut span = OpenSpan::start(what.0, what.1, ids, at);
        span.set("volery.project", self.project.to_owned());
        span.set("gen_ai.agent.id", agent.to_string());
        span.set("gen_ai.conversation.id", format!("{}/{agent}", self.project));
        span.set_if("volery.task.id", agent.task().map(String::from));
        span
    }

    fn begin(&self, agent: &AgentId, start: &EventRecord) -> Result<OpenActivation> {
        let ids = self.tree.ids(agent, start)?;
        Ok(OpenActivation {
            agent: agent.clone(),
            span: self.span(agent, (Operation::Activation, agent.base().as_str()), ids, start.at),
            request: None,
            turn: None,
            calls: BTreeMap::new(),
            inputs: Messages::default(),
            unanswered: Messages::default(),
            ended: Vec::new(),
        })
    }

    /// Rebuilds an activation that an earlier host left open, from its events before `seq`.
    fn recover(&self, agent: &AgentId, seq: u64) -> Result<Option<OpenActivation>> {
        let Some(start) = self.tree.start_before(agent, seq)? else { return Ok(None) };
        let (mut open, mut cursor) = (self.begin(agent, &start)?, start.seq - 1);
        loop {
            let page = self.journal.events(Some(agent), Window::After { cursor, limit: 256 })?;
            let before = cursor;
            for record in page.iter().take_while(|record| record.seq < seq) {
                if record.kind.ends().is_some() {
                    return Ok(None);
                }
                self.step(&mut open, record)?;
                // The earlier host has exported these spans.
                open.ended.clear();
                cursor = record.seq;
            }
            if cursor == before {
                return Ok(Some(open));
            }
        }
    }

    fn content(&self, text: &str) -> Option<String> {
        self.redactor.as_ref().map(|redactor| redactor.text(text))
    }

    fn step(&self, open: &mut OpenActivation, record: &EventRecord) -> Result<()> {
        let at = record.at;
        match &record.kind {
            EventKind::ActivationStarted { activation, signals }
            | EventKind::SignalsJoined { activation, signals } => {
                open.span.put(count("volery.activation.id", activation.0));
                self.receive(open, signals, record.seq)?;
            }
            EventKind::ActivationCompleted { finish, totals, .. } => {
                open.span.set("volery.activation.end", variant_name(to_value(finish)));
                open.end(totals, at, None);
            }
            EventKind::ActivationCancelled { reason, totals, .. } => {
                open.span.set("volery.activation.end", "cancelled");
                open.span.set("volery.activation.cancellation", variant_name(to_value(reason)));
                open.end(totals, at, None);
            }
            EventKind::ActivationFailed { error, totals, .. } => {
                open.span.set("volery.activation.end", "failed");
                open.span.fail("activation_failed", self.content(error));
                open.end(totals, at, Some(("turn_failed", self.content(error))));
            }

            EventKind::ModelRequested { model, job, cap, .. } => {
                self.request(open, record, model, *job, *cap)
            }
            EventKind::ModelReplied { reply, usage } => self.replied(open, *reply, *usage, at)?,
            EventKind::Compacted { usage, .. } => open.end_request(*usage, at, |_| {}),
            EventKind::ModelFailed { error, next, usage } => open.end_request(*usage, at, |span| {
                let (kind, recovery) = failure_names(next);
                span.fail(kind, self.content(error));
                span.set("volery.request.recovery", recovery);
            }),
            EventKind::ModelAbandoned { usage } => {
                open.end_request(*usage, at, |span| span.fail("abandoned", None))
            }

            EventKind::ToolCalled { call, .. } | EventKind::SubagentStarted { call, .. } => {
                open.calls.insert(*call, (at, open.caller()));
            }
            EventKind::ToolCompleted { call, outcome, .. } => {
                self.returned(open, *call, outcome, at)?
            }

            EventKind::CoderStarted { engine, .. } => self.turn(open, record, engine),
            EventKind::CoderSaid { reply: id } => match self.journal.content(*id)? {
                Content::Reply(reply) if !reply.calls.is_empty() => {
                    open.calls.insert(CallId { reply: *id, index: 0 }, (at, open.caller()));
                }
                Content::Reply(reply) if !reply.text.is_empty() => open
                    .span
                    .set_if(OUTPUT, self.redactor.as_ref().map(|redactor| redactor.reply(&reply))),
                _ => {}
            },
            EventKind::CoderSpent { usage, .. } => {
                open.turn.iter_mut().for_each(|(_, total)| *total += *usage)
            }
            EventKind::CoderHalted => open.end_turn(at, None),
            EventKind::CoderLimited { error, .. } => {
                open.end_turn(at, Some(("limited", self.content(error))))
            }
            EventKind::CoderCrashed { error } => {
                open.end_turn(at, Some(("crashed", self.content(error))))
            }

            EventKind::ApprovalRequested(Approval { id, .. }) => open.span.add_event(
                "volery.approval.requested",
                at,
                count("volery.approval.id", id.0),
            ),
            EventKind::ApprovalAnswered { approval: id, .. } => open.span.add_event(
                "volery.approval.answered",
                at,
                count("volery.approval.id", id.0),
            ),
            EventKind::LimitReached { limit } => {
                let limit = KeyValue::new("volery.limit", variant_name(to_value(limit)));
                open.span.add_event("volery.limit.reached", at, limit);
            }
            _ => {}
        }
        Ok(())
    }

    fn receive(&self, open: &mut OpenActivation, signals: &[Signal], seq: u64) -> Result<()> {
        for signal in signals {
            if let Some(link) = self.tree.link(&open.agent, signal, seq)? {
                open.span.link(link);
            }
            if let Some(redactor) = &self.redactor
                && let Some(message) = redactor.signal(signal)?
            {
                open.inputs.add(message.clone());
                open.unanswered.add(message);
            }
        }
        open.span.set_if(INPUT, open.inputs.json());
        Ok(())
    }

    fn request(
        &self,
        open: &mut OpenActivation,
        record: &EventRecord,
        name: &str,
        job: ModelJob,
        cap: u32,
    ) {
        let (provider, model) = provider_and_model(&self.spec.backend.runner.models, name);
        let ids = open.span.ids.child(self.tree.id_of(record));
        let mut span = self.span(&open.agent, (Operation::Chat, &model), ids, record.at);
        span.set(PROVIDER, provider.clone());
        span.put(count("gen_ai.request.max_tokens", cap.into()));
        span.set("volery.request.job", variant_name(to_value(job)));
        if job != ModelJob::Summary {
            span.set_if(INPUT, open.unanswered.json());
            open.span.set(PROVIDER, provider);
            open.span.set("gen_ai.request.model", model);
        }
        open.request = Some(span);
    }

    fn replied(
        &self,
        open: &mut OpenActivation,
        id: ContentId,
        usage: Usage,
        at: Timestamp,
    ) -> Result<()> {
        let reply = match self.journal.content(id)? {
            Content::Reply(reply) => reply,
            _ => Reply::default(),
        };
        let output = self.redactor.as_ref().map(|redactor| redactor.reply(&reply));
        open.unanswered = Messages::default();
        open.span.set_if(OUTPUT, output.clone());
        open.end_request(usage, at, |span| {
            let reasons = Array::String(vec![finish_reason(&reply).into()]);
            span.set("gen_ai.response.finish_reasons", Value::Array(reasons));
            span.set_if(OUTPUT, output);
        });
        Ok(())
    }

    fn returned(
        &self,
        open: &mut OpenActivation,
        id: CallId,
        how: &ToolOutcome,
        at: Timestamp,
    ) -> Result<()> {
        let call = self.journal.call(id)?;
        // A call that never ran, or that only changed the project's state, has no start event and
        // gets no duration.
        let (began, caller) = open.calls.remove(&id).unwrap_or((at, open.caller()));
        let what = (Operation::Tool, identifier(&call.name).unwrap_or("unknown"));
        let mut span = self.span(&open.agent, what, caller.child(self.tree.id_of_call(id)), began);
        span.set("gen_ai.tool.type", "function");
        span.set_if("gen_ai.tool.call.id", identifier(&call.id).map(String::from));
        if let ToolOutcome::Sent(message) = how {
            span.put(count("volery.message.id", message.0));
        }
        if !how.is_success() {
            span.fail(outcome_name(how), None);
        }
        if let Some(redactor) = &self.redactor {
            let result = redactor.result(how)?;
            open.unanswered.add(tool_message(&redactor.text(&call.id), &result));
            span.set("gen_ai.tool.call.arguments", redactor.text(&call.arguments));
            span.set("gen_ai.tool.call.result", result);
        }
        open.ended.push(span.end(at));
        Ok(())
    }

    fn turn(&self, open: &mut OpenActivation, record: &EventRecord, engine: &str) {
        open.end_turn(record.at, None);
        let (cli, model) = engine.split_once('/').map_or((engine, None), |it| (it.0, Some(it.1)));
        let ids = open.span.ids.child(self.tree.id_of(record));
        let mut turn = self.span(&open.agent, (Operation::Turn, cli), ids, record.at);
        for span in [&mut turn, &mut open.span] {
            span.set(PROVIDER, cli.to_owned());
            span.set_if("gen_ai.request.model", model.map(String::from));
        }
        open.turn = Some((turn, Usage::default()));
    }
}

/// Whether this event ends a span. Only then is it worth rebuilding an earlier host's activation.
fn ends_a_span(kind: &EventKind) -> bool {
    kind.ends().is_some()
        || matches!(
            kind,
            EventKind::ModelReplied { .. }
                | EventKind::ModelFailed { .. }
                | EventKind::ModelAbandoned { .. }
                | EventKind::Compacted { .. }
                | EventKind::ToolCompleted { .. }
                | EventKind::CoderStarted { .. }
                | EventKind::CoderHalted
                | EventKind::CoderCrashed { .. }
                | EventKind::CoderLimited { .. }
        )
}

/// An error's kind, and its text.
type SpanError = (&'static str, Option<String>);

impl OpenActivation {
    fn caller(&self) -> SpanIds {
        self.turn.as_ref().map_or(self.span.ids, |(turn, _)| turn.ids)
    }

    fn end_request(&mut self, usage: Usage, at: Timestamp, describe: impl FnOnce(&mut OpenSpan)) {
        if let Some(mut span) = self.request.take() {
            span.set_usage(usage);
            describe(&mut span);
            self.ended.push(span.end(at));
        }
    }

    fn end_turn(&mut self, at: Timestamp, error: Option<SpanError>) {
        if let Some((mut span, usage)) = self.turn.take() {
            // Not every CLI tells what it used.
            if usage != Usage::default() {
                span.set_usage(usage);
            }
            if let Some((kind, text)) = error {
                span.fail(kind, text);
            }
            self.ended.push(span.end(at));
        }
    }

    fn end(&mut self, totals: &ActivationTotals, at: Timestamp, error: Option<SpanError>) {
        self.end_turn(at, error);
        self.span.set_usage(totals.usage);
    }
}
