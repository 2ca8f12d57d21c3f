//! How the record is put into words for a model. A running agent and the views both use it, so a
//! person reads exactly what the model was given.

pub mod agenda;
pub mod attachments;
mod calls;
pub mod chat;
mod context;
mod sections;
mod signals;
mod skills;
mod strategy;
mod tags;
mod unknown;

pub use self::calls::{CUT_OFF, arguments};
pub use self::context::context;
pub use self::sections::{bullets, with_sections};
pub use self::signals::{digest, instruction_text, outcome, signals, warning};
pub use self::skills::{loaded_skill, skill, skill_request};
pub use self::strategy::strategy_prompt;
pub use self::tags::enclose;
pub use self::unknown::unknown;
