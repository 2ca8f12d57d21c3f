//! The commands with which a person in a chat answers an approval or a report.

use volery_core::{AnswerCode, GrantExtent, PostIntent};

/// Returns the command, and the text to give the agents. A command with a wrong code is still
/// parsed as a command, so that its sender is told of the mistake.
pub(super) fn parse(text: &str) -> (PostIntent, &str) {
    fn word(text: &str) -> (&str, &str) {
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        (word, rest.trim())
    }
    let (command, rest) = word(text.trim());
    let (code, rest) = word(rest);
    let answer_code = AnswerCode(volery_spec::text::head(code, 40).to_lowercase());
    match command {
        "/allow" => {
            match GrantExtent::ALL.into_iter().find(|it| rest.eq_ignore_ascii_case(&it.to_string()))
            {
                Some(extent) => (PostIntent::AllowFor(answer_code, extent), text),
                None => (PostIntent::Allow(answer_code), text),
            }
        }
        "/deny" => (PostIntent::Deny(answer_code, (!rest.is_empty()).then(|| rest.into())), text),
        "/approve" => (PostIntent::Approve(answer_code), text),
        "/changes" if rest.is_empty() => {
            (PostIntent::RequestChanges(answer_code), "The report is not accepted.")
        }
        "/changes" => (PostIntent::RequestChanges(answer_code), rest),
        _ => (PostIntent::Message, text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_takes_its_code_in_any_case_and_the_rest_as_its_text() {
        let code = || AnswerCode("ab12".into());
        assert_eq!(parse("  /allow   AB12 ").0, PostIntent::Allow(code()));
        assert_eq!(parse("/allow ab12 Task").0, PostIntent::AllowFor(code(), GrantExtent::Task));
        assert_eq!(parse("/allow ab12 this task only").0, PostIntent::Allow(code()));
        assert_eq!(parse("/deny ab12").0, PostIntent::Deny(code(), None));
        assert_eq!(
            parse("/deny ab12\nnot now").0,
            PostIntent::Deny(code(), Some("not now".into()))
        );
        assert_eq!(
            parse("/changes ab12 Add owls."),
            (PostIntent::RequestChanges(code()), "Add owls.")
        );
    }

    #[test]
    fn only_an_exact_first_word_makes_a_command() {
        for text in ["/allowed ab12", "please /allow ab12", "/etc/hosts is empty", ""] {
            assert_eq!(parse(text), (PostIntent::Message, text));
        }
        assert_eq!(parse("/approve").0, PostIntent::Approve(AnswerCode(String::new())));
    }
}
