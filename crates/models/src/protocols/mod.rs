//! The wire protocols. Each has a folder with its `ProtocolAdapter`, its encoder and its decoder.

mod anthropic;
mod chat;
mod gemini;
mod responses;

use volery_spec::Protocol;

use crate::adapter::ProtocolAdapter;
pub(crate) use anthropic::binds_reasoning;

pub(crate) fn adapter_for(protocol: Protocol) -> &'static dyn ProtocolAdapter {
    match protocol {
        Protocol::OpenaiCompatible | Protocol::Script => &chat::Chat,
        Protocol::Openai => &responses::Responses,
        Protocol::Anthropic => &anthropic::Anthropic,
        Protocol::Google => &gemini::Gemini,
    }
}
