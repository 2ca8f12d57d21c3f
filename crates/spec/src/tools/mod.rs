//! Which tools exist, what each declares about itself, and who may use it.

mod grants;
mod name;
mod registry;
mod settings;
mod traits;

pub use name::ToolName;
pub use registry::{TaskTool, Tool};
pub use settings::{ToolSettings, Toolpack};
pub use traits::{Asks, BuiltinPack, Offered, ToolEffect, ToolTraits, Topic};
