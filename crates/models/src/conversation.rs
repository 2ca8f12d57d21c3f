//! Prepares a request's turns for one model: it gets legal ids and names, only its own reasoning,
//! and only the images that it accepts.
//!
//! How a turn is shown never depends on later turns. Each request therefore starts with the bytes
//! of the one before, which the provider's prompt cache and our encoding cache both rely on.

use std::borrow::Cow;
use std::mem::take;

use crc32fast::Hasher;
use serde_json::Value;
use volery_core::Image;

use crate::names::{CallIds, IdForm, legal_name};
use crate::native::{self, PartContent, ReplyPart};
use crate::workarounds::{RejectableParts, Workarounds};
use crate::{AssistantTurn, HistoryTurn, ModelRequest, ToolSchema};

const NO_IMAGE: &str = "[The image is not shown: this model cannot take it.]";
const GO_ON: &str = "Continue.";

/// What a protocol, or one model on it, asks of a conversation.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ConversationRules {
    pub ids: IdForm,
    /// A model turn must follow a user message or a tool result, and must not be the last turn.
    pub alternates: bool,
    /// Reasoning is valid only after exactly the conversation that led to it.
    pub binds_reasoning: bool,
    pub takes_gif: bool,
}

/// The turns of a request that are not yet encoded, ready for an adapter.
pub(crate) struct Conversation<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSchema],
    /// The entries after the cursor. Earlier ones are in the encoding cache.
    pub entries: Vec<ConversationEntry<'a>>,
    /// How many of the entries every later request will show unchanged. The others may carry a
    /// cache breakpoint, or be a "Continue." that a real message will replace.
    pub settled: usize,
    pub state: RunningState,
}

/// How many of a conversation's turns are settled, and the state after them.
#[derive(Debug, Default)]
pub(crate) struct TurnCursor {
    turns: usize,
    ids: CallIds,
    state: RunningState,
}

/// The state that builds up while the entries are read in order.
#[derive(Debug, Default, Clone)]
pub(crate) struct RunningState {
    pub rejectable: RejectableParts,
    /// The first reply since the user last spoke has no reasoning that can be sent back.
    pub run_lacks_reasoning: bool,
    last: LastEntry,
    prefix: PrefixChecksum,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
enum LastEntry {
    #[default]
    Nothing,
    User,
    Text,
    Results,
    ResultsWithImage,
}

pub(crate) enum ConversationEntry<'a> {
    /// `follows_result` is false after a result with an image.
    User {
        text: Cow<'a, str>,
        images: Vec<&'a Image>,
        follows_result: bool,
    },
    Model(ModelEntry<'a>),
}

/// A reply that has text or calls.
pub(crate) struct ModelEntry<'a> {
    pub text: &'a str,
    pub calls: Vec<CallWithResult<'a>>,
    pub truncated: bool,
    /// The reply's parts in the provider's own form. This is empty unless this model wrote the
    /// reply and attached more than text and calls.
    pub native: Vec<ReplyPart<'a>>,
}

/// A tool call together with its result.
pub(crate) struct CallWithResult<'a> {
    pub id: Cow<'a, str>,
    /// The model gave no id, and `id` is made up.
    pub is_anonymous: bool,
    pub name: Cow<'a, str>,
    /// A JSON object.
    pub arguments: &'a str,
    pub result: Cow<'a, str>,
    pub failed: bool,
    pub image: Option<&'a Image>,
}

/// Returns the checksum of the system prompt and the tools, if the model's reasoning is bound to
/// them.
pub(crate) fn opening(request: &ModelRequest<'_>, rules: ConversationRules) -> Option<u32> {
    PrefixChecksum::of(request, rules).sum()
}

/// Servers reject a turn that holds nothing, or only reasoning that was cut off.
fn is_shown(turn: &HistoryTurn) -> bool {
    match turn {
        HistoryTurn::User(text) => !text.trim().is_empty(),
        HistoryTurn::UserWithImages(..) => true,
        HistoryTurn::Assistant(round) => {
            !round.reply().calls.is_empty() || !round.reply().text.trim().is_empty()
        }
    }
}

impl<'a> Conversation<'a> {
    /// Reads the turns after `cursor`, and advances it past those that are settled.
    pub fn new(
        request: &ModelRequest<'a>,
        origin: &str,
        rules: ConversationRules,
        workarounds: &Workarounds,
        cursor: &mut TurnCursor,
    ) -> Self {
        if cursor.turns == 0 {
            cursor.state.prefix = PrefixChecksum::of(request, rules);
        }
        let turns = &request.turns[cursor.turns..];
        let is_reply =
            |turn: &HistoryTurn| matches!(turn, HistoryTurn::Assistant(_)) && is_shown(turn);
        let latest_reply = turns.iter().rposition(is_reply).unwrap_or(0);
        let (settled, open) =
            turns.split_at(turns[..latest_reply].iter().rposition(is_shown).unwrap_or(0));

        let (system, tools, state) = (request.system, request.tools, take(&mut cursor.state));
        let mut this = Self { system, tools, entries: Vec::new(), settled: 0, state };
        this.extend(settled, origin, &mut cursor.ids, rules, workarounds);
        this.settled = this.entries.len();
        cursor.turns += settled.len();
        cursor.state = this.state.clone();

        this.extend(open, origin, &mut cursor.ids, rules, workarounds);
        this.ensure_user_turn(rules);
        this.state.rejectable.prefix = this.state.prefix.sum();
        for entry in &this.entries[this.settled..] {
            if let ConversationEntry::Model(model_entry) = entry {
                model_entry.calls.iter().for_each(|call| cursor.ids.release(&call.id));
            }
        }
        this
    }

    /// The index of the entry before the model's latest reply, which is where the last request
    /// ended.
    pub fn end_of_last_request(&self) -> Option<usize> {
        self.entries
            .iter()
            .rposition(|entry| matches!(entry, ConversationEntry::Model(_)))?
            .checked_sub(1)
    }

    fn extend(
        &mut self,
        turns: &'a [HistoryTurn],
        origin: &str,
        ids: &mut CallIds,
        rules: ConversationRules,
        workarounds: &Workarounds,
    ) {
        for turn in turns.iter().filter(|turn| is_shown(turn)) {
            let round = match turn {
                HistoryTurn::User(text) => {
                    self.state.prefix.add([text.as_str()]);
                    self.push_user(text.into(), Vec::new());
                    continue;
                }
                HistoryTurn::UserWithImages(text, images) => {
                    let takes = |image: &&Image| self.state.takes(image, rules, workarounds);
                    let shown: Vec<_> = images.iter().filter(takes).collect();
                    let text: Cow<'_, str> = match shown.len() < images.len() {
                        true => format!("{text}\n{NO_IMAGE}").into(),
                        false => text.into(),
                    };
                    self.state.prefix.add([&*text]);
                    self.state.prefix.add(shown.iter().map(|image| image.media_type.as_str()));
                    self.push_user(text, shown);
                    continue;
                }
                HistoryTurn::Assistant(round) => round,
            };
            self.ensure_user_turn(rules);
            let reply = round.reply();
            let own = native::unpack(reply, origin).filter(|own| {
                own.prefix == self.state.prefix.sum()
                    && !workarounds.rejected.contains(&own.checksum)
            });
            self.state.rejectable.reasoning.extend(own.as_ref().map(|own| own.checksum));
            let calls = self.answered(round, ids, rules, workarounds);
            let native = own.map(|own| own.parts).unwrap_or_default();
            self.push_model(ModelEntry {
                text: &reply.text,
                calls,
                truncated: reply.truncated,
                native,
            });
        }
    }

    fn push_user(&mut self, text: Cow<'a, str>, images: Vec<&'a Image>) {
        self.entries.push(ConversationEntry::User {
            text,
            images,
            follows_result: self.state.last == LastEntry::Results,
        });
        (self.state.last, self.state.run_lacks_reasoning) = (LastEntry::User, false);
    }

    fn push_model(&mut self, model_entry: ModelEntry<'a>) {
        let RunningState { prefix, last, run_lacks_reasoning, .. } = &mut self.state;
        prefix.add([model_entry.text, if model_entry.native.is_empty() { "" } else { "reasoned" }]);
        for call in &model_entry.calls {
            prefix.add([&call.id, &call.name, call.arguments, &call.result]);
            prefix.add(call.image.map(|image| image.media_type.as_str()));
        }
        if matches!(last, LastEntry::Nothing | LastEntry::User) {
            *run_lacks_reasoning = model_entry.native.is_empty();
        }
        *last = match &model_entry.calls[..] {
            [] => LastEntry::Text,
            calls if calls.iter().any(|call| call.image.is_some()) => LastEntry::ResultsWithImage,
            _ => LastEntry::Results,
        };
        self.entries.push(ConversationEntry::Model(model_entry));
    }

    /// Adds a user message if the protocol needs one before the model may speak.
    fn ensure_user_turn(&mut self, rules: ConversationRules) {
        if rules.alternates && matches!(self.state.last, LastEntry::Nothing | LastEntry::Text) {
            self.push_user(GO_ON.into(), Vec::new());
        }
    }

    fn answered(
        &mut self,
        round: &'a AssistantTurn,
        ids: &mut CallIds,
        rules: ConversationRules,
        workarounds: &Workarounds,
    ) -> Vec<CallWithResult<'a>> {
        let calls = round.calls().map(|(call, result)| {
            let shown = result.image.as_ref().filter(|it| self.state.takes(it, rules, workarounds));
            CallWithResult {
                id: ids.next(&call.id, rules.ids),
                is_anonymous: call.id.is_empty(),
                name: legal_name(&call.name),
                arguments: &call.arguments,
                result: match (&result.image, shown) {
                    (Some(_), None) => format!("{}\n{NO_IMAGE}", result.text).into(),
                    _ => result.text.as_str().into(),
                },
                failed: result.failed,
                image: shown,
            }
        });
        calls.collect()
    }
}

impl RunningState {
    /// Whether the model is shown this image, which a server may then reject.
    fn takes(
        &mut self,
        image: &Image,
        rules: ConversationRules,
        workarounds: &Workarounds,
    ) -> bool {
        let checksum = checksum(image);
        let is_shown = !workarounds.quirks.takes_no_images
            && !workarounds.rejected.contains(&checksum)
            && (rules.takes_gif || image.media_type != "image/gif");
        if is_shown {
            self.rejectable.images.extend([checksum]);
            self.rejectable.image_bytes += image.base64.len();
        }
        is_shown
    }
}

impl<'a> ModelEntry<'a> {
    /// Returns the parts in the order in which the model gave them.
    pub fn parts(&self) -> Cow<'_, [ReplyPart<'a>]> {
        if !self.native.is_empty() {
            return self.native.as_slice().into();
        }
        let pieces = [PartContent::Text(self.text)]
            .into_iter()
            .chain((0..self.calls.len()).map(PartContent::Call));
        pieces.map(|piece| ReplyPart { piece, fields: None }).collect()
    }
}

impl CallWithResult<'_> {
    pub fn parsed_arguments(&self) -> Value {
        serde_json::from_str(self.arguments).unwrap_or_else(|_| serde_json::json!({}))
    }

    /// Introduces the image, where a protocol cannot put it in the result.
    pub fn caption(&self) -> String {
        format!("The image that {} returned: {}", self.name, self.result)
    }
}

pub(crate) fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.base64)
}

fn checksum(image: &Image) -> u32 {
    crc32fast::hash(image.base64.as_bytes())
}

/// A running checksum of the conversation. It is computed only for models that bind reasoning to
/// it.
#[derive(Debug, Default, Clone)]
struct PrefixChecksum(Option<Hasher>);

impl PrefixChecksum {
    fn of(request: &ModelRequest<'_>, rules: ConversationRules) -> Self {
        let mut prefix = Self(rules.binds_reasoning.then(Hasher::new));
        prefix.add([request.system]);
        for tool in request.tools {
            prefix.add([&tool.name, &tool.description, tool.parameters.get()]);
        }
        prefix
    }

    fn add<'a>(&mut self, texts: impl IntoIterator<Item = &'a str>) {
        let Some(hasher) = &mut self.0 else { return };
        for text in texts {
            hasher.update(text.as_bytes());
            hasher.update(&[0]);
        }
    }

    fn sum(&self) -> Option<u32> {
        self.0.clone().map(Hasher::finalize)
    }
}
