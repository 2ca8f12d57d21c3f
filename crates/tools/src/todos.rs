//! `write_todos`. The list lives in the conversation, so a call only echoes it.

use std::fmt;

use volery_spec::text::one_line;

#[derive(Debug, Clone, PartialEq)]
pub struct Todos(pub Vec<Todo>);

#[derive(Debug, Clone, PartialEq)]
pub struct Todo {
    pub content: String,
    pub status: TodoStatus,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TodoStatus {
    Pending,
    InProgress,
    Completed,
}

impl Todos {
    pub(crate) const MAX_ITEMS: usize = 100;
    pub(crate) const MAX_ITEM_BYTES: usize = 1000;

    pub(crate) fn progress(&self) -> String {
        let with = |status| self.0.iter().filter(move |todo| todo.status == status);
        let done = format!("{} of {} done", with(TodoStatus::Completed).count(), self.0.len());
        match with(TodoStatus::InProgress).next() {
            Some(current) => format!("{done}: {}", current.content),
            None => done,
        }
    }
}

impl fmt::Display for Todos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("[the list is empty]");
        }
        self.0.iter().try_for_each(|Todo { content, status }| {
            let mark = match status {
                TodoStatus::Pending => ' ',
                TodoStatus::InProgress => '~',
                TodoStatus::Completed => 'x',
            };
            writeln!(f, "- [{mark}] {}", one_line(content, Self::MAX_ITEM_BYTES))
        })
    }
}
