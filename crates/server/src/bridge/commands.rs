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
