//! A request's turns as one model may be shown them: legal ids and names, only its own reasoning,
//! and only the images that it takes. How a turn is shown depends on nothing after it, so each
//! request starts with the one before.

use std::borrow::Cow;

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
    pub entries: Vec<Entry<'a>>,
    pub cargo: Cargo,
}

/// What a conversation carries that a provider may reject, by mark.
#[derive(Debug, Default)]
pub(crate) struct Cargo {
    pub images: Vec<u32>,
    pub image_bytes: usize,
    pub reasoning: Vec<u32>,
    /// The checksum of it all, where reasoning is bound to that.
    pub prefix: Option<u32>,
}

pub(crate) enum Entry<'a> {
    User(&'a str),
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

impl<'a> Conversation<'a> {
    pub fn new(request: &Request<'a>, origin: &str, rules: Rules, lessons: &Lessons) -> Self {
        let (system, tools) = (request.system, request.tools);
        let mut this = Self { system, tools, entries: Vec::new(), cargo: Cargo::default() };
        let mut ids = CallIds::new(rules.ids);
        let mut prefix = Prefix(rules.binds_reasoning.then(Hasher::new));
        prefix.add([system]);
        for tool in tools {
            prefix.add([&tool.name, &tool.description, tool.parameters.get()]);
        }
        for turn in request.turns {
            match turn {
                Turn::User(text) if text.trim().is_empty() => {}
                Turn::User(text) => {
                    prefix.add([text.as_str()]);
                    this.entries.push(Entry::User(text));
                }
                // Servers reject a turn that holds nothing, or only reasoning that was cut off.
                Turn::Assistant(round)
                    if round.reply().calls.is_empty() && round.reply().text.trim().is_empty() => {}
                Turn::Assistant(round) => {
                    this.give_the_floor(rules);
                    let reply = round.reply();
                    let own = native::unpack(reply, origin).filter(|own| {
                        own.prefix == prefix.sum() && !lessons.rejected.contains(&own.mark)
                    });
                    this.cargo.reasoning.extend(own.as_ref().map(|own| own.mark));
                    let said = Said {
                        text: &reply.text,
                        calls: this.answered(round, &mut ids, rules, lessons),
                        truncated: reply.truncated,
                        native: own.map(|own| own.parts).unwrap_or_default(),
                    };
                    prefix.add([said.text, if said.native.is_empty() { "" } else { "reasoned" }]);
                    for call in &said.calls {
                        prefix.add([&call.id, &call.name, call.arguments, &call.result]);
                        prefix.add(call.image.map(|image| image.media_type.as_str()));
                    }
                    this.entries.push(Entry::Model(said));
                }
            }
        }
        this.give_the_floor(rules);
        this.cargo.prefix = prefix.sum();
        this
    }

    fn give_the_floor(&mut self, rules: Rules) {
        let is_due = match self.entries.last() {
            Some(Entry::User(_)) => true,
            Some(Entry::Model(said)) => !said.calls.is_empty(),
            None => false,
        };
        if rules.alternates && !is_due {
            self.entries.push(Entry::User(GO_ON));
        }
    }

    fn answered(
        &mut self,
        round: &'a Round,
        ids: &mut CallIds<'a>,
        rules: Rules,
        lessons: &Lessons,
    ) -> Vec<Answered<'a>> {
        let calls = round.calls().map(|(call, result)| {
            let marked = result.image.as_ref().map(|image| (image, mark(image)));
            let shown = marked.filter(|(image, mark)| {
                !lessons.quirks.takes_no_images
                    && !lessons.rejected.contains(mark)
                    && (rules.takes_gif || image.media_type != "image/gif")
            });
            self.cargo.images.extend(shown.map(|(_, mark)| mark));
            self.cargo.image_bytes += shown.map_or(0, |(image, _)| image.base64.len());
            Answered {
                id: ids.next(&call.id),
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
struct Prefix(Option<Hasher>);

impl Prefix {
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
