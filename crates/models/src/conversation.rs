//! A request's turns as one model may be shown them: legal ids and names, only its own reasoning,
//! and only the images that it takes. How a turn is shown depends on nothing after it, so each
//! request starts with the one before.

use std::borrow::Cow;
use std::mem::take;

use crc32fast::Hasher;
use serde_json::Value;
use volery_core::Image;

use crate::lessons::Lessons;
use crate::names::{CallIds, IdForm, legal_name};
use crate::native::{self, Part, Piece};
use crate::{Request, Round, ToolSchema, Turn};

const NO_IMAGE: &str = "[The image is not shown: this model cannot take it.]";
const GO_ON: &str = "Continue.";

/// What a protocol, or one model on it, asks of a conversation.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rules {
    pub ids: IdForm,
    /// The model speaks only after the user or a result, and never last.
    pub alternates: bool,
    /// Reasoning is valid only after the very conversation that led to it.
    pub binds_reasoning: bool,
    pub takes_gif: bool,
}

pub(crate) struct Conversation<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSchema],
    /// From where the walk stood.
    pub entries: Vec<Entry<'a>>,
    /// How many of them no later request will show differently. One of the rest may bear a cache
    /// mark, or be a prompt to go on that a message replaces.
    pub settled: usize,
    pub so_far: SoFar,
}

/// How far into its turns a conversation is settled.
#[derive(Debug, Default)]
pub(crate) struct Walk {
    turns: usize,
    ids: CallIds,
    so_far: SoFar,
}

/// What the entries up to some point add up to.
#[derive(Debug, Default, Clone)]
pub(crate) struct SoFar {
    pub cargo: Cargo,
    /// The first of the replies since the user last spoke has no reasoning to show.
    pub run_lacks_reasoning: bool,
    last: Last,
    prefix: Prefix,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
enum Last {
    #[default]
    Nothing,
    User,
    Text,
    Results,
    ResultsWithImage,
}

/// What a conversation carries that a provider may reject, by mark.
#[derive(Debug, Default, Clone, PartialEq)]
pub(crate) struct Cargo {
    pub images: Vec<u32>,
    pub image_bytes: usize,
    pub reasoning: Vec<u32>,
    /// The checksum of it all, where reasoning is bound to that.
    pub prefix: Option<u32>,
}

pub(crate) enum Entry<'a> {
    /// `follows_result` is false after a result with an image.
    User {
        text: &'a str,
        follows_result: bool,
    },
    Model(Said<'a>),
}

/// A reply that has text or calls.
pub(crate) struct Said<'a> {
    pub text: &'a str,
    pub calls: Vec<Answered<'a>>,
    pub truncated: bool,
    /// Empty unless the reply is this model's own, with more to it than text and calls.
    pub native: Vec<Part<'a>>,
}

pub(crate) struct Answered<'a> {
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

/// The checksum of the system prompt and the tools, where reasoning is bound to that.
pub(crate) fn opening(request: &Request<'_>, rules: Rules) -> Option<u32> {
    Prefix::of(request, rules).sum()
}

/// Servers reject a turn that holds nothing, or only reasoning that was cut off.
fn is_shown(turn: &Turn) -> bool {
    match turn {
        Turn::User(text) => !text.trim().is_empty(),
        Turn::Assistant(round) => {
            !round.reply().calls.is_empty() || !round.reply().text.trim().is_empty()
        }
    }
}

impl<'a> Conversation<'a> {
    /// Goes on from `walk`, and moves that past what is now settled.
    pub fn new(
        request: &Request<'a>,
        origin: &str,
        rules: Rules,
        lessons: &Lessons,
        walk: &mut Walk,
    ) -> Self {
        if walk.turns == 0 {
            walk.so_far.prefix = Prefix::of(request, rules);
        }
        let turns = &request.turns[walk.turns..];
        let is_reply = |turn: &Turn| matches!(turn, Turn::Assistant(_)) && is_shown(turn);
        let latest_reply = turns.iter().rposition(is_reply).unwrap_or(0);
        let (settled, open) =
            turns.split_at(turns[..latest_reply].iter().rposition(is_shown).unwrap_or(0));

        let (system, tools, so_far) = (request.system, request.tools, take(&mut walk.so_far));
        let mut this = Self { system, tools, entries: Vec::new(), settled: 0, so_far };
        this.extend(settled, origin, &mut walk.ids, rules, lessons);
        this.settled = this.entries.len();
        walk.turns += settled.len();
        walk.so_far = this.so_far.clone();

        this.extend(open, origin, &mut walk.ids, rules, lessons);
        this.give_the_floor(rules);
        this.so_far.cargo.prefix = this.so_far.prefix.sum();
        for entry in &this.entries[this.settled..] {
            if let Entry::Model(said) = entry {
                said.calls.iter().for_each(|call| walk.ids.release(&call.id));
            }
        }
        this
    }

    /// The entry before the model's latest.
    pub fn end_of_last_request(&self) -> Option<usize> {
        self.entries.iter().rposition(|entry| matches!(entry, Entry::Model(_)))?.checked_sub(1)
    }

    fn extend(
        &mut self,
        turns: &'a [Turn],
        origin: &str,
        ids: &mut CallIds,
        rules: Rules,
        lessons: &Lessons,
    ) {
        for turn in turns.iter().filter(|turn| is_shown(turn)) {
            let round = match turn {
                Turn::User(text) => {
                    self.so_far.prefix.add([text.as_str()]);
                    self.push_user(text);
                    continue;
                }
                Turn::Assistant(round) => round,
            };
            self.give_the_floor(rules);
            let reply = round.reply();
            let own = native::unpack(reply, origin).filter(|own| {
                own.prefix == self.so_far.prefix.sum() && !lessons.rejected.contains(&own.mark)
            });
            self.so_far.cargo.reasoning.extend(own.as_ref().map(|own| own.mark));
            let calls = self.answered(round, ids, rules, lessons);
            let native = own.map(|own| own.parts).unwrap_or_default();
            self.push_model(Said { text: &reply.text, calls, truncated: reply.truncated, native });
        }
    }

    fn push_user(&mut self, text: &'a str) {
        self.entries.push(Entry::User { text, follows_result: self.so_far.last == Last::Results });
        (self.so_far.last, self.so_far.run_lacks_reasoning) = (Last::User, false);
    }

    fn push_model(&mut self, said: Said<'a>) {
        let SoFar { prefix, last, run_lacks_reasoning, .. } = &mut self.so_far;
        prefix.add([said.text, if said.native.is_empty() { "" } else { "reasoned" }]);
        for call in &said.calls {
            prefix.add([&call.id, &call.name, call.arguments, &call.result]);
            prefix.add(call.image.map(|image| image.media_type.as_str()));
        }
        if matches!(last, Last::Nothing | Last::User) {
            *run_lacks_reasoning = said.native.is_empty();
        }
        *last = match &said.calls[..] {
            [] => Last::Text,
            calls if calls.iter().any(|call| call.image.is_some()) => Last::ResultsWithImage,
            _ => Last::Results,
        };
        self.entries.push(Entry::Model(said));
    }

    fn give_the_floor(&mut self, rules: Rules) {
        if rules.alternates && matches!(self.so_far.last, Last::Nothing | Last::Text) {
            self.push_user(GO_ON);
        }
    }

    fn answered(
        &mut self,
        round: &'a Round,
        ids: &mut CallIds,
        rules: Rules,
        lessons: &Lessons,
    ) -> Vec<Answered<'a>> {
        let cargo = &mut self.so_far.cargo;
        let calls = round.calls().map(|(call, result)| {
            let marked = result.image.as_ref().map(|image| (image, mark(image)));
            let shown = marked.filter(|(image, mark)| {
                !lessons.quirks.takes_no_images
                    && !lessons.rejected.contains(mark)
                    && (rules.takes_gif || image.media_type != "image/gif")
            });
            cargo.images.extend(shown.map(|(_, mark)| mark));
            cargo.image_bytes += shown.map_or(0, |(image, _)| image.base64.len());
            Answered {
                id: ids.next(&call.id, rules.ids),
                is_anonymous: call.id.is_empty(),
                name: legal_name(&call.name),
                arguments: &call.arguments,
                result: match (marked, shown) {
                    (Some(_), None) => format!("{}\n{NO_IMAGE}", result.text).into(),
                    _ => result.text.as_str().into(),
                },
                failed: result.failed,
                image: shown.map(|(image, _)| image),
            }
        });
        calls.collect()
    }
}

impl<'a> Said<'a> {
    /// In the order in which the model gave them.
    pub fn parts(&self) -> Cow<'_, [Part<'a>]> {
        if !self.native.is_empty() {
            return self.native.as_slice().into();
        }
        let pieces =
            [Piece::Text(self.text)].into_iter().chain((0..self.calls.len()).map(Piece::Call));
        pieces.map(|piece| Part { piece, fields: None }).collect()
    }
}

impl Answered<'_> {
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

fn mark(image: &Image) -> u32 {
    crc32fast::hash(image.base64.as_bytes())
}

/// A running checksum, kept only where it is needed.
#[derive(Debug, Default, Clone)]
struct Prefix(Option<Hasher>);

impl Prefix {
    fn of(request: &Request<'_>, rules: Rules) -> Self {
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
