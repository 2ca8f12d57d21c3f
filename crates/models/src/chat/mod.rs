//! OpenAI's Chat Completions protocol, as the many servers that copy it really speak it.

mod decode;
mod encode;

pub(crate) use decode::Decoder;
pub(crate) use encode::encode;
