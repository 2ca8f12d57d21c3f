//! Which tools exist, what each declares about itself, and who may use it.

mod name;
mod other_names;
mod registry;
mod traits;

pub use name::ToolName;
pub use registry::{TaskTool, Tool};
pub use traits::{Asks, BuiltinPack, Offered, ToolEffect, ToolTraits, Topic};
