//! Reads shell text without running it, and without a parser that could fail on it.
//!
//! | Module | Tells |
//! |---|---|
//! | `programs` | Which programs run a script, or run their arguments as code |
//! | `mentions` | Which words of any text may name a script. It errs towards too many |
//! | `words` | Which text is surely literal. It errs towards too little |

mod mentions;
mod programs;
mod words;

pub use mentions::{Mention, WordUse, mentions};
pub use programs::{evaluates_text, is_includer, is_interpreter, program_name};
pub use words::{Word, simple_commands};
