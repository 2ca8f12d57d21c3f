//! Whether a model's text could be an answer.
//!
//! A server whose parser does not fit its model passes reasoning and tool calls on as text. The
//! model then waits for a result, and to take that text for its answer would be a false success.

use serde_json::Value;
use volery_spec::Tool;

/// The marks with which model families open a call.
const CALL_MARKS: [&str; 11] = [
    "<tool_call>",
    "<tool_use>",
    "<function=",
    "<function_call",
    "<invoke name=",
    "[TOOL_CALLS]",
    "<|tool_call",
    "<|python_tag|>",
    "<|channel|>commentary",
    "<｜tool▁call",
    "<｜DSML｜",
];

/// The marks with which they open and close their reasoning.
const REASONING_MARKS: [(&str, &str); 6] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
];
/// The marks with which they end a turn, besides tokens such as `<|im_end|>`.
const END_MARKS: [&str; 3] = ["</s>", "<eos>", "<end_of_turn>"];

/// `is_tool` says whether the agent has a tool of this name.
pub(crate) fn is_answer(text: &str, is_tool: impl Fn(&str) -> bool) -> bool {
    let text = without_reasoning(without_end_marks(text)).trim_matches(is_blank);
    !text.is_empty() && !is_call(text, &is_tool)
}

fn is_blank(c: char) -> bool {
    c.is_whitespace() || c.is_control() || matches!(c, '\u{200b}'..='\u{200d}' | '\u{feff}')
}

fn without_end_marks(mut text: &str) -> &str {
    loop {
        text = text.trim_matches(is_blank);
        let (before, mark) = text.split_at(text.rfind('<').unwrap_or(text.len()));
        let is_token = [("<|", "|>"), ("<｜", "｜>")].iter().any(|(open, close)| {
            mark.starts_with(open) && mark.ends_with(close) && !mark.contains(' ')
        });
        if !is_token && !END_MARKS.contains(&mark) {
            return text;
        }
        text = before;
    }
}

/// Some templates put the opening mark in the prompt, so that the reply has only the closing one.
fn without_reasoning(text: &str) -> &str {
    let rest = REASONING_MARKS.iter().find_map(|(open, close)| match text.split_once(close) {
        Some((before, _)) if before.ends_with('`') && !text.starts_with(open) => None,
        Some((before, rest)) if text.starts_with(open) || !before.contains(open) => Some(rest),
        _ => text.starts_with(open).then_some(""),
    });
    rest.unwrap_or(text)
}

/// Whether the text is a tool call. A call that is quoted within an explanation does not count.
fn is_call(text: &str, is_tool: &impl Fn(&str) -> bool) -> bool {
    [Some(text), last_block(text)].into_iter().flatten().any(|part| holds_call(part, is_tool))
}

fn holds_call(text: &str, is_tool: &impl Fn(&str) -> bool) -> bool {
    let names_tool = |text: &str| text.split(|c| !is_in_name(c)).any(is_tool);
    // Every second part is inside backticks.
    let mut unquoted = text.split('`').step_by(2);
    let has_marked_call = |part: &str| {
        let mut rests = CALL_MARKS.iter().filter_map(|mark| part.split_once(mark));
        rests.any(|(_, rest)| names_tool(rest))
    };
    let last_line = text.lines().next_back().unwrap_or_default();
    unquoted.any(has_marked_call)
        || [text, last_line].into_iter().any(|it| is_json_call(it.trim(), is_tool))
        || is_bare_call(text, is_tool)
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-')
}

/// The inside of the code block that ends the text.
fn last_block(text: &str) -> Option<&str> {
    let (_, block) = text.strip_suffix("```")?.rsplit_once("```")?;
    Some(block.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '_').trim())
}

fn is_json_call(text: &str, is_tool: &impl Fn(&str) -> bool) -> bool {
    let Ok(value) = serde_json::from_str::<Value>(text) else { return false };
    let calls = value.get("tool_calls").unwrap_or(&value);
    let call = calls.get(0).unwrap_or(calls);
    let call = call.get("function").filter(|inner| inner.is_object()).unwrap_or(call);
    // A model also asks for tools that its agent was not given.
    let is_tool = |name: &str| {
        is_tool(name) || Tool::ALL.iter().any(|it| it.wire_name() == name.replace('.', "_"))
    };
    ["name", "tool"].into_iter().filter_map(|key| call[key].as_str()).any(is_tool)
        && ["arguments", "parameters", "args", "input"].iter().any(|key| call.get(key).is_some())
}

/// Such as `[file_read(path="a")]`.
fn is_bare_call(text: &str, is_tool: &impl Fn(&str) -> bool) -> bool {
    let call = text.trim_start_matches('[').trim_end_matches(']').strip_suffix(')');
    call.and_then(|call| call.split_once('(')).is_some_and(|(name, _)| is_tool(name))
}

#[cfg(test)]
mod tests {
    #[test]
    fn reasoning_and_written_calls_are_no_answer_but_talk_of_them_is() {
        let is_answer = |text| super::is_answer(text, |name| name == "file_read");
        for text in [
            " \n\u{200b}",
            "<think>I should read it.</think>\n",
            "<think>I should",
            "<thinking>I should first",
            "I should look first.\n</think>\n",
            "I should look.</think>[file_read(path=\"a\")]",
            "<|im_end|>",
            "I will run it.\n```\n{\"name\": \"shell_exec\", \"arguments\": {}}\n```",
            "<think>Oak.</think><｜end▁of▁sentence｜>\n</s>",
            "I will read it.\n```json\n{\"name\": \"file_read\", \"arguments\": {}}\n```<|eot_id|>",
            "I will look.\n<tool_call>\n{\"name\": \"file_read\", \"arguments\": {}}\n</tool_call>",
            "<function=file_read><parameter=path>a</parameter></function>",
            "[TOOL_CALLS]file_read[ARGS]{}",
            "```json\n{\"name\": \"file_read\",\n \"parameters\": {\"path\": \"a\"}}\n```",
            "Reading.\n{\"function\": {\"name\": \"file_read\", \"arguments\": \"{}\"}}",
            "[file_read(path=\"a\")]",
        ] {
            assert!(!is_answer(text), "{text}");
        }
        for text in [
            "0",
            "Oak.<|im_end|>",
            "It is oak.</think>Oak.",
            "It ends with `</think>`",
            "Use <think> and </think>",
            "Here:\n```json\n{\"name\": \"wren\", \"arguments\": 2}\n```",
            "<think>Oak.</think>Oak.",
            "Qwen writes `<tool_call>` before file_read.",
            "Like so:\n```\n<tool_call>{\"name\": \"file_read\"}</tool_call>\n```\nThat is all.",
            "{\"name\": \"wren\", \"arguments\": 2}",
            "{\"name\": \"file_read\", \"calls\": 2}",
            "print(\"oak\")",
        ] {
            assert!(is_answer(text), "{text}");
        }
    }
}
