//! Asks a model for its next reply.
//!
//! The crate reads from the top down. `model` is the public face, and is backed by `remote` or by
//! `script`. `stream` drives one HTTP exchange and decides what timeouts and cuts mean. Each of the
//! `protocols` is an I/O-free `ProtocolAdapter`, which encodes a `conversation` and decodes stream events.
//! `provider_error` classifies a provider's errors, and `workarounds` remembers how to avoid them.
//! `reply_reader` uses the same decoders to meter a call that another program makes.

mod adapter;
mod completion;
mod conversation;
mod encoding_cache;
mod endpoint;
mod exchange_error;
mod failure;
mod json;
mod message_list;
mod meter;
mod model;
mod names;
mod native;
mod prices;
mod protocols;
mod provider_error;
mod reading;
mod remote;
mod reply_builder;
mod reply_reader;
mod request;
mod script;
mod settings;
mod source;
mod stream;
mod workarounds;

pub use completion::{Completion, Delta};
pub use encoding_cache::EncodingCache;
pub use endpoint::{Endpoint, ProviderAccess};
pub use failure::{ModelError, NextStep};
pub use meter::Meter;
pub use model::{Model, PreparedRequest};
pub use names::wire_names;
pub use prices::{NoPrice, Pricing, Seller};
pub use reply_reader::ReplyReader;
pub use request::{AssistantTurn, HistoryTurn, ModelRequest, ToolResult, ToolSchema};
