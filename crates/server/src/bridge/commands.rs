//! The commands with which a person in a chat answers an approval or a report.

use volery_core::{Ask, Ticket};

/// Returns the command, and the text to give the agents. A command with a wrong code is still
/// parsed as a command, so that its sender is told of the mistake.
pub(super) fn parse(text: &str) -> (Ask, &str) {
    fn word(text: &str) -> (&str, &str) {
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        (word, rest.trim())
    }
    let (command, rest) = word(text.trim());
    let (code, rest) = word(rest);
    let ticket = Ticket(volery_spec::text::head(code, 40).to_lowercase());
    match command {
        "/allow" => (Ask::Allow(ticket), text),
        "/deny" => (Ask::Deny(ticket, (!rest.is_empty()).then(|| rest.into())), text),
        "/approve" => (Ask::Approve(ticket), text),
        "/changes" if rest.is_empty() => {
            (Ask::RequestChanges(ticket), "The report is not accepted.")
        }
        "/changes" => (Ask::RequestChanges(ticket), rest),
        _ => (Ask::Message, text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_takes_its_code_in_any_case_and_the_rest_as_its_text() {
        let ticket = || Ticket("ab12".into());
        assert_eq!(parse("  /allow   AB12 ").0, Ask::Allow(ticket()));
        assert_eq!(parse("/deny ab12").0, Ask::Deny(ticket(), None));
        assert_eq!(parse("/deny ab12\nnot now").0, Ask::Deny(ticket(), Some("not now".into())));
        assert_eq!(parse("/changes ab12 Add owls."), (Ask::RequestChanges(ticket()), "Add owls."));
    }

    #[test]
    fn only_an_exact_first_word_makes_a_command() {
        for text in ["/allowed ab12", "please /allow ab12", "/etc/hosts is empty", ""] {
            assert_eq!(parse(text), (Ask::Message, text));
        }
        assert_eq!(parse("/approve").0, Ask::Approve(Ticket(String::new())));
    }
}
