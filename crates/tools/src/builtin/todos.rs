//! `write_todos`. The list lives in the conversation, so a call only echoes it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::action::{BuiltinHandler, ToolFuture};
use crate::arguments::{Result, Text, bad};
use crate::context::ToolContext;
use crate::invocation::{Arguments, Invocation};
use crate::targets::Reach;

const MAX_ITEMS: usize = 100;

#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(extend("ignored" = ["explanation"]))]
pub(super) struct TodosArgs {
    /// The whole list
    #[schemars(extend("aliases" = ["plan", "items", "tasks"]))]
    todos: Vec<Todo>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(extend("ignored" = ["active_form", "id", "priority"]))]
struct Todo {
    #[schemars(extend("aliases" = ["step", "text", "title", "task", "description"]))]
    content: Text<1000>,
    status: TodoStatus,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(extend("synonyms" = {"todo": "pending", "done": "completed", "complete": "completed"}))]
enum TodoStatus {
    Pending,
    InProgress,
    Completed,
}

impl Arguments for TodosArgs {
    const DESCRIPTION: &str =
        "Replace your to-do list, to keep track of work that has several steps.";

    fn invocation(self) -> Result<Invocation> {
        if self.todos.len() > MAX_ITEMS {
            return bad(format!("`todos` has over {MAX_ITEMS} items"));
        }
        Ok(Invocation::action(self))
    }
}

impl BuiltinHandler for TodosArgs {
    fn summary(&self) -> String {
        let with = |status| self.todos.iter().filter(move |todo| todo.status == status);
        let done = format!("{} of {} done", with(TodoStatus::Completed).count(), self.todos.len());
        match with(TodoStatus::InProgress).next() {
            Some(current) => format!("{done}: {}", current.content.0),
            None => done,
        }
    }

    fn reach(&self, _: &ToolContext) -> Reach<'_> {
        Reach::Nothing
    }

    fn run(self: Box<Self>, _: Arc<ToolContext>) -> ToolFuture {
        let line = |Todo { content, status }| {
            let mark = match status {
                TodoStatus::Pending => ' ',
                TodoStatus::InProgress => '~',
                TodoStatus::Completed => 'x',
            };
            format!("- [{mark}] {}\n", content.on_one_line())
        };
        let list: String = self.todos.into_iter().map(line).collect();
        let text = if list.is_empty() { "[the list is empty]".into() } else { list };
        Box::pin(async { Ok(text).into() })
    }
}
