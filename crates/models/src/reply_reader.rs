//! Meters the reply to a request that another program has made, streamed or not. It does no I/O.

use std::mem::take;
use std::sync::Arc;

use serde_json::{Value, json};
use volery_core::{Reply, Usage};
use volery_spec::Protocol;

use crate::adapter::Decoder;
use crate::json::items;
use crate::meter::MeterPrices;
use crate::native::IncomingPart;
use crate::prices::ReportedUsage;
use crate::protocols::adapter_for;
use crate::reply_builder::{ReplyBuilder, StreamPhase};
use crate::{Delta, Meter, Pricing};

/// Reads a reply for its usage. What it cannot understand it passes over.
pub struct ReplyReader {
    protocol: Protocol,
    decoder: Box<dyn Decoder>,
    meter: Meter,
    reply: Reply,
    slots: Vec<IncomingPart>,
    stage: StreamPhase,
    has_output: bool,
    has_failed: bool,
    bytes: u64,
    searches: u64,
}

impl ReplyReader {
    pub fn new(protocol: Protocol, pricing: Arc<Pricing>, cap: u32) -> Self {
        Self {
            protocol,
            decoder: adapter_for(protocol).decoder(),
            meter: Meter::new(MeterPrices::Given(pricing), cap),
            reply: Reply::default(),
            slots: Vec::new(),
            stage: StreamPhase::NoEvents,
            has_output: false,
            has_failed: false,
            bytes: 0,
            searches: 0,
        }
    }

    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    /// Reads whole lines of an event stream.
    pub fn read_lines(&mut self, lines: &[u8]) {
        self.bytes += lines.len() as u64;
        for line in String::from_utf8_lossy(lines).lines() {
            match line.strip_prefix("data:").map_or("", str::trim) {
                "" => {}
                "[DONE]" if self.protocol != Protocol::OpenaiCompatible => {}
                event => self.read_event(event),
            }
        }
    }

    /// Reads all of a reply that was not streamed.
    pub fn read_document(&mut self, body: &[u8]) {
        let Ok(whole) = serde_json::from_slice::<Value>(body) else { return self.read_lines(body) };
        self.bytes += body.len() as u64;
        let events = match (self.protocol, whole) {
            (Protocol::Google, Value::Array(pieces)) => pieces,
            (Protocol::Anthropic, whole) if whole["error"].is_null() => {
                let stop = json!({"stop_reason": whole["stop_reason"]});
                let usage = &whole["usage"];
                vec![json!({"type": "message_delta", "delta": stop, "usage": usage})]
            }
            (Protocol::Openai, whole) => {
                self.searches += items(&whole["output"]).iter().map(is_search).sum::<u64>();
                vec![json!({"type": "response.completed", "response": whole})]
            }
            (_, whole) => vec![whole],
        };
        events.iter().for_each(|event| self.read_event(&event.to_string()));
        self.meter.reading().lock().bytes = body.len() as u64;
    }

    fn read_event(&mut self, event: &str) {
        let mut ignore = |_: Delta<'_>| {};
        let mut builder = ReplyBuilder::new(self.meter.reading(), &mut ignore);
        (builder.reply, builder.slots) = (take(&mut self.reply), take(&mut self.slots));
        builder.stage = self.stage;
        self.has_failed |= self.decoder.read(event, &mut builder).is_err();
        self.has_output |= builder.has_output;
        (self.reply, self.slots, self.stage) = (builder.reply, builder.slots, builder.stage);
        if event.contains("web_search_") || event.contains("webSearchQueries") {
            self.count_searches(&serde_json::from_str(event).unwrap_or_default());
        }
    }

    fn count_searches(&mut self, event: &Value) {
        if event["type"] == "response.output_item.done" {
            self.searches += is_search(&event["item"]);
        }
        let counted = event["usage"]["server_tool_use"]["web_search_requests"].as_u64();
        let queries = items(&event["candidates"][0]["groundingMetadata"]["webSearchQueries"]);
        self.searches = self.searches.max(counted.unwrap_or(0)).max(queries.len() as u64);
    }

    /// The provider has sent the event that ends the stream.
    pub fn is_closed(&self) -> bool {
        self.stage == StreamPhase::Closed
    }

    /// The model has ended its reply, though the usage may follow.
    pub fn is_complete(&self) -> bool {
        self.stage >= StreamPhase::ReplyComplete
    }

    /// Some event was an error, or could not be read.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// The provider says that the output cap ended the reply.
    pub fn is_truncated(&self) -> bool {
        self.reply.truncated
    }

    /// The web searches that the provider has made for it.
    pub fn searches(&self) -> u64 {
        self.searches
    }

    /// The usage with its price. If the provider has not counted, `guess` makes it from the tokens of
    /// output that arrived.
    pub fn usage(&self, guess: impl FnOnce(u64) -> Usage) -> Usage {
        let counted = self.meter.reading().lock().counted.clone();
        let shows_work = self.has_output || counted.as_ref().is_some_and(ReportedUsage::shows_work);
        match counted.filter(|it| it.usage.input > 0) {
            Some(counted) if self.is_complete() => self.meter.pricing().bill(counted),
            _ if self.has_failed && !shows_work => Usage::default(),
            // None of it was understood, so any of it may be output.
            None if self.stage == StreamPhase::NoEvents => guess(Usage::tokens_in(self.bytes)),
            _ => self.meter.reported().unwrap_or_else(|| guess(self.meter.output())),
        }
    }
}

fn is_search(item: &Value) -> u64 {
    (item["type"] == "web_search_call").into()
}
