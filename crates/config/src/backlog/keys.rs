//! The keys of a backlog file, with their other names.

use volery_spec::Span;
use volery_spec::text::head;

use crate::shape::{Shape, spellings};

const MAX_TRIES: u64 = 20;

/// The options of `task submit` that a backlog refuses, each with the reason.
pub const REFUSED: [(&str, &str); 4] = [
    ("team", "a backlog is a task team of its own"),
    (
        "position",
        "Volery coordinates a backlog, and each task is a worker; `review` adds a reviewer",
    ),
    ("wait", "`backlog run` waits for every task; `after` makes one task wait for another"),
    ("session_id", "a backlog's tasks belong to the backlog, and to no client's session"),
];

/// An option's names as a flag of `task submit` and as an argument of the task tools.
const OTHER_NAMES: [(&str, &str); 6] = [
    ("check", "checks"),
    ("constraint", "constraints"),
    ("input", "inputs"),
    ("agent_kind", "agent"),
    ("team_id", "team"),
    ("from", "after"),
];

pub fn of_file() -> Shape {
    let task = options([("objective", Shape::Text), ("after", list(Shape::Text))]);
    let task = Shape::Either(vec![Shape::Text, task]);
    of_frontmatter().with_field("tasks", Shape::Map(Box::new(task)))
}

pub fn of_frontmatter() -> Shape {
    let fields = [
        ("into", Shape::Text),
        ("checks", list(Shape::Command)),
        ("review", Shape::Either(vec![Shape::Boolean, options([])])),
        ("defaults", options([])),
    ];
    section("Backlog", fields)
}

/// Note-taking programs keep keys of their own in frontmatter. Those are ignored, but a slip in one
/// of ours must not be.
pub fn is_meant_for_backlog(key: &str) -> bool {
    let key = head(key, 100).to_lowercase();
    let is_near = |(ours, slips)| strsim::damerau_levenshtein(&key, ours) <= slips;
    [("into", 1), ("checks", 2), ("review", 2), ("defaults", 2)].into_iter().any(is_near)
        || ["tasks", "agent", "model"].contains(&key.as_str())
}

fn options(own: impl IntoIterator<Item = (&'static str, Shape)>) -> Shape {
    let spec = Shape::of_spec();
    let adapter_options = spec.path("agents.*.adapter_options");
    let input = Shape::section([("kind", Shape::Text), ("ref", Shape::Text)], &["kind", "ref"]);
    let shared = [
        ("agent", list(Shape::Text)),
        ("model", list(Shape::Text)),
        ("role", Shape::Text),
        ("context", Shape::Text),
        ("constraints", list(Shape::Text)),
        ("inputs", list(Shape::Either(vec![Shape::Text, input]))),
        ("expected_output", Shape::Text),
        ("output_schema", Shape::Any),
        ("checks", list(Shape::Command)),
        ("tries", Shape::Integer { min: 1, max: MAX_TRIES }),
        ("timeout", Shape::Parsed(timeout_millis)),
        ("priority", spec.path("submit.priority").clone()),
        ("unattended", Shape::Boolean),
        ("cwd", Shape::Text),
        ("metadata", Shape::Map(Box::new(Shape::Any))),
        ("timeout_ms", spec.path("submit.timeout_ms").clone()),
        ("mode", adapter_options.child("mode").clone()),
        ("adapter_options", adapter_options.clone()),
        ("unsafe_bypass", Shape::Boolean),
        ("worktree", Shape::Boolean),
    ];
    let refused = REFUSED.map(|(key, _)| (key, Shape::Any));
    section("TaskOptions", own.into_iter().chain(shared).chain(refused))
}

/// Each key may also be written under its other name, and with `-` for `_`.
fn section(name: &str, fields: impl IntoIterator<Item = (&'static str, Shape)>) -> Shape {
    let fields = Vec::from_iter(fields);
    let mut names = Vec::from_iter(fields.iter().map(|(key, _)| (*key, *key)));
    names.extend(OTHER_NAMES.iter().filter(|(_, key)| fields.iter().any(|(it, _)| it == key)));
    let mut shape = Shape::section(fields, &[]).named(name);
    for (name, key) in names {
        for spelling in spellings(name).into_iter().chain([name.replace('_', "-")]) {
            shape = shape.with_alias(&spelling, key);
        }
    }
    shape
}

fn list(item: Shape) -> Shape {
    Shape::List(Box::new(item))
}

/// `none` is 0, so a span of 0 is refused.
fn timeout_millis(text: &str) -> Result<String, &'static str> {
    match text.parse() {
        _ if text == "none" => Ok("0".into()),
        Ok(Span(millis @ 1..)) => Ok(millis.to_string()),
        _ => Err("`none`, or a length of time with its unit, such as `90s` or `2h`"),
    }
}
