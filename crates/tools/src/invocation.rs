//! A call of a built-in tool, with its arguments checked and its defaults and caps applied.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use volery_spec::{AgendaOp, Priority};

use crate::action::{Action, BuiltinHandler};
use crate::arguments::Result;

/// The arguments of one built-in tool. The type's fields are the tool's parameters.
pub(crate) trait Arguments: DeserializeOwned + JsonSchema {
    /// Sent with every request, so it stays short.
    const DESCRIPTION: &str;

    /// Applies defaults, and the checks that involve several arguments.
    fn invocation(self) -> Result<Invocation>;

    /// Reads a call that is in another form than the schema's, if the tool has one.
    fn shorthand(_arguments: &Value) -> Option<Result<Invocation>> {
        None
    }
}

/// This crate carries out only an `Action`. The others need the project's state or its services.
#[derive(Debug)]
pub enum Invocation {
    Action(Action),
    Send {
        body: String,
        /// An agent's id, `user` or a `#channel`.
        to: String,
        priority: Priority,
    },
    Wait {
        reason: Option<String>,
        pm: Option<String>,
        notify_pm: bool,
    },
    Submit {
        report: String,
    },
    Agenda(Box<AgendaOp<String>>),
    Subagent {
        agent: String,
        brief: String,
    },
    Skill {
        skill: String,
        args: Option<String>,
    },
    KbSearch {
        query: String,
        top_k: Option<u32>,
    },
    McpSearch {
        query: String,
    },
    KbIndex {
        /// An empty list means all notes.
        paths: Vec<String>,
    },
}

impl Invocation {
    pub(crate) fn action(handler: impl BuiltinHandler) -> Self {
        Self::Action(Action::new(handler))
    }

    pub(crate) fn agenda(op: AgendaOp<String>) -> Self {
        Self::Agenda(op.into())
    }
}
