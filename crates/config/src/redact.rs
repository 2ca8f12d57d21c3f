//! Makes text from a file safe to show.
//!
//! A file that does not parse, or a misspelled key, gives no sure knowledge of where the secrets
//! are. So this works on raw lines, and errs on the side of masking.

use volery_secrets::Literal;

/// Whether a value under this key, header or variable name is likely to be a credential.
pub fn is_credential_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let words = ["key", "token", "secret", "password", "authorization", "cookie", "credential"];
    words.iter().any(|word| name.contains(word)) || name.ends_with("auth")
}

/// Replaces a character that could move the cursor, or reorder or hide text.
pub fn printable_char(c: char) -> char {
    match c {
        '\t' | '\n' => ' ',
        '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' => '\u{fffd}',
        _ if c.is_control() => '\u{fffd}',
        _ => c,
    }
}

/// Whether `line` is the value of a credential whose key ends the line above.
pub fn continues_credential(above: &str, line: &str) -> bool {
    let key = above.trim_end_matches([' ', '|', '>', '-']).strip_suffix(':');
    key.is_some_and(is_credential_name) && !line.contains(": ") && !line.ends_with(':')
}

/// Stars out the secrets of commands, what follows a credential's name, and the accounts of URLs.
pub fn mask_credentials(line: &mut [char]) {
    let text = String::from_iter(&*line);
    let mut literals = Literal::in_command(&text).into_iter().peekable();
    for ((at, _), c) in text.char_indices().zip(&mut *line) {
        literals.next_if(|it| it.span.end <= at);
        if literals.peek().is_some_and(|it| it.span.start <= at) {
            *c = '*';
        }
    }
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let mut at = 0;
    while at < line.len() {
        let length = line[at..].iter().take_while(|c| is_word(**c)).count();
        let word = String::from_iter(&line[at..at + length]).to_lowercase();
        at += length.max(1);
        let rest = &mut line[at..];
        if rest.starts_with(&[':', '/', '/']) {
            mask_user_info(&mut rest[3..]);
        } else if is_credential_name(&word) && !word.ends_with("env") && !word.ends_with("tokens") {
            at += mask_value(rest);
        }
    }
}

fn mask_user_info(url: &mut [char]) {
    let length = url.iter().take_while(|c| !c.is_whitespace() && **c != '/').count();
    if let Some(end) = url[..length].iter().rposition(|c| *c == '@') {
        url[..end].fill('*');
    }
}

/// Masks the value that follows a name, and returns where it ends.
fn mask_value(rest: &mut [char]) -> usize {
    let separates = |c: char| c.is_whitespace() || matches!(c, ':' | '=' | '"' | '\'');
    let start = rest.iter().take_while(|c| separates(**c)).count();
    if start == 0 {
        return 0;
    }
    let value = &mut rest[start..];
    // A value ends where the next key of a `{}` map begins: a comma alone may be part of it.
    let ends_here = |at: &usize| {
        let next = value[*at + 1..].iter().skip_while(|c| matches!(c, ' ' | '"'));
        value[*at] == ','
            && next.copied().find(|c| !c.is_alphanumeric() && !"_-\"".contains(*c)) == Some(':')
    };
    let length = (0..value.len()).find(ends_here).unwrap_or(value.len());
    let text = String::from_iter(&value[..length]);
    let text = text.trim_end_matches([' ', '"', '\'', '}', ']', ',']);
    let is_reference = text.strip_prefix("${").is_some_and(crate::names::is_variable_name)
        || (text.starts_with("@file:") || text.starts_with("@import(")) && !text.contains(' ');
    if !is_reference {
        value[..text.chars().count()].fill('*');
    }
    start + length
}
