//! A span that has not ended yet, with attributes named by the GenAI semantic conventions.

use std::time::{Duration, SystemTime};

use opentelemetry::trace::{Event, Link, SpanKind, Status};
use opentelemetry::trace::{SpanContext, SpanId, TraceFlags, TraceId, TraceState};
use opentelemetry::{InstrumentationScope, KeyValue, Value};
use opentelemetry_sdk::trace::{SpanData, SpanEvents, SpanLinks};
use volery_core::{Recovery, Timestamp, ToolOutcome, Usage};
use volery_spec::Models;

/// The most links, and the most events, that a span keeps. The rest are counted as dropped.
const MAX_ITEMS: usize = 128;

#[derive(Clone, Copy)]
pub(crate) enum Operation {
    Activation,
    /// A coding CLI's turn.
    Turn,
    Chat,
    Tool,
}

/// A span's position in its trace.
#[derive(Clone, Copy)]
pub(crate) struct SpanIds {
    pub trace: TraceId,
    pub id: SpanId,
    pub parent: SpanId,
}

impl SpanIds {
    pub fn child(self, id: SpanId) -> Self {
        Self { trace: self.trace, id, parent: self.id }
    }

    pub fn context(self) -> SpanContext {
        SpanContext::new(self.trace, self.id, TraceFlags::SAMPLED, false, TraceState::NONE)
    }
}

pub(crate) struct OpenSpan {
    pub ids: SpanIds,
    data: SpanData,
}

pub(crate) fn count(key: &'static str, count: u64) -> KeyValue {
    KeyValue::new(key, i64::try_from(count).unwrap_or(i64::MAX))
}

fn time(at: Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(at.since(Timestamp(0)))
}

/// The provider of a configured model, and the id that it knows the model by.
pub(crate) fn provider_and_model(models: &Models, name: &str) -> (String, String) {
    let preset = models.preset(name).unwrap_or_default();
    let provider = preset.provider.as_deref().unwrap_or("unknown");
    let provider = match models.vendor(provider).map_or(provider, |it| it.name) {
        "google" => "gcp.gemini",
        other => other,
    };
    let id = Some(preset.api_id()).filter(|id| !id.is_empty());
    (provider.into(), id.unwrap_or(name).into())
}

impl OpenSpan {
    pub fn start(operation: Operation, subject: &str, ids: SpanIds, at: Timestamp) -> Self {
        let (operation, span_kind, key) = match operation {
            Operation::Activation => ("invoke_agent", SpanKind::Internal, "gen_ai.agent.name"),
            Operation::Turn => ("invoke_agent", SpanKind::Client, "gen_ai.agent.name"),
            Operation::Chat => ("chat", SpanKind::Client, "gen_ai.request.model"),
            Operation::Tool => ("execute_tool", SpanKind::Internal, "gen_ai.tool.name"),
        };
        let scope = InstrumentationScope::builder("volery").with_version(env!("CARGO_PKG_VERSION"));
        let data = SpanData {
            span_context: ids.context(),
            parent_span_id: ids.parent,
            parent_span_is_remote: false,
            span_kind,
            name: format!("{operation} {subject}").into(),
            start_time: time(at),
            end_time: time(at),
            attributes: vec![
                KeyValue::new("gen_ai.operation.name", operation),
                KeyValue::new(key, subject.to_owned()),
            ],
            dropped_attributes_count: 0,
            events: SpanEvents::default(),
            links: SpanLinks::default(),
            status: Status::Unset,
            instrumentation_scope: scope.build(),
        };
        Self { ids, data }
    }

    pub fn put(&mut self, attribute: KeyValue) {
        self.data.attributes.retain(|other| other.key != attribute.key);
        self.data.attributes.push(attribute);
    }

    pub fn set(&mut self, key: &'static str, value: impl Into<Value>) {
        self.put(KeyValue::new(key, value));
    }

    pub fn set_if(&mut self, key: &'static str, value: Option<String>) {
        if let Some(value) = value {
            self.set(key, value);
        }
    }

    pub fn set_usage(&mut self, usage: Usage) {
        self.put(count("gen_ai.usage.input_tokens", usage.input));
        self.put(count("gen_ai.usage.output_tokens", usage.output));
        self.put(count("gen_ai.usage.cache_read.input_tokens", usage.cached_input));
        self.put(count("gen_ai.usage.cache_creation.input_tokens", usage.cache_write));
        if usage.unpriced == 0 {
            self.set("volery.usage.usd", f64::from(usage.usd));
        }
        if usage.estimated {
            self.set("volery.usage.estimated", true);
        }
    }

    /// `text` must be `None` unless content is exported, since an error can quote anything.
    pub fn fail(&mut self, kind: &'static str, text: Option<String>) {
        self.set("error.type", kind);
        self.data.status = Status::error(text.unwrap_or_default());
    }

    pub fn link(&mut self, link: Link) {
        let links = &mut self.data.links;
        match links.links.len() < MAX_ITEMS {
            true => links.links.push(link),
            false => links.dropped_count += 1,
        }
    }

    pub fn add_event(&mut self, name: &'static str, at: Timestamp, attribute: KeyValue) {
        let events = &mut self.data.events;
        match events.events.len() < MAX_ITEMS {
            true => events.events.push(Event::new(name, time(at), vec![attribute], 0)),
            false => events.dropped_count += 1,
        }
    }

    pub fn end(mut self, at: Timestamp) -> SpanData {
        self.data.end_time = time(at).max(self.data.start_time);
        self.data
    }
}

/// The name by which the journal knows a variant that has no fields.
pub(crate) fn variant_name(variant: serde_json::Result<serde_json::Value>) -> String {
    variant.ok().and_then(|it| it.as_str().map(String::from)).unwrap_or_default()
}

pub(crate) fn outcome_name(outcome: &ToolOutcome) -> &'static str {
    match outcome {
        ToolOutcome::Done(_) | ToolOutcome::Agenda(_) => "done",
        ToolOutcome::Sent(_) => "sent",
        ToolOutcome::Waiting => "waiting",
        ToolOutcome::Submitted | ToolOutcome::Claimed => "submitted",
        ToolOutcome::Failed(_) => "tool_error",
        ToolOutcome::Refused(_) => "refused",
        ToolOutcome::Unanswered(_) => "unanswered",
        ToolOutcome::Denied(_) => "denied",
        ToolOutcome::NotStarted => "not_started",
        ToolOutcome::Interrupted => "interrupted",
        ToolOutcome::Unknown => "outcome_unknown",
    }
}

/// The kind of a failed request's error, and what follows it.
pub(crate) fn failure_names(next: &Recovery) -> (&'static str, &'static str) {
    match next {
        Recovery::RetryAt(_) => ("transient", "retry"),
        Recovery::Compact => ("context_overflow", "compact"),
        Recovery::Resend => ("request_rejected", "resend"),
        Recovery::FallBack(_) => ("provider_error", "fall_back"),
        Recovery::GiveUp => ("provider_error", "give_up"),
    }
}

/// Returns the text only if it looks like an identifier. A model chooses a call's name and id, and
/// could put any content there.
pub(crate) fn identifier(text: &str) -> Option<&str> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    (is_plain && (1..=128).contains(&text.len())).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(at: i64) -> OpenSpan {
        let ids = SpanIds { trace: TraceId::from(1), id: SpanId::from(2), parent: SpanId::INVALID };
        OpenSpan::start(Operation::Tool, "shell", ids, Timestamp(at))
    }

    #[test]
    fn events_past_the_limit_are_counted_and_not_kept() {
        let mut span = span(0);
        for number in 0..MAX_ITEMS as u64 + 3 {
            span.add_event("approval", Timestamp(0), count("id", number));
        }
        let events = span.end(Timestamp(1)).events;
        assert_eq!((events.events.len(), events.dropped_count), (MAX_ITEMS, 3));
    }

    #[test]
    fn a_span_does_not_end_before_it_began_when_the_clock_goes_back() {
        let ended = span(2000).end(Timestamp(1000));
        assert_eq!(ended.end_time, ended.start_time);
    }
}
