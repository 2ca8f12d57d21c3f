//! Finds the credentials that the text around them marks as such.

use std::ops::Range;

use volery_spec::text::{head, tail};

use crate::names::SecretName;
use crate::{MASK, credential_spans, is_generated, is_opaque, is_secret_under};

/// These limits bound the work on text that consists of nothing but markers.
const LONGEST_VALUE: usize = 16 << 10;
const LONGEST_NAME: usize = 64;
/// The kinds of quote. The first is an escaped quote, as it appears in printed JSON.
const QUOTES: [&str; 3] = ["\\\"", "\"", "'"];
const SCHEMES: [&str; 5] = ["bearer", "basic", "token", "bot", "apikey"];
/// The short flag after which these programs, and subcommands, take a password.
const PASSWORD_FLAGS: [(&str, &str); 4] = [
    ("-p", "sshpass login mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh"),
    ("-P", "sqlcmd bcp zip unzip mosquitto_pub mosquitto_sub ipmitool"),
    ("-a", "redis-cli valkey-cli"),
    ("-w", "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami"),
];
/// Programs whose names start so take a password only when it is joined to `-p`.
const JOINED_PASSWORDS: [&str; 5] = ["mysql", "mariadb", "7z", "rar", "unrar"];
/// Programs that do not run the programs that they name.
const NOT_WRAPPERS: [&str; 3] = ["find", "grep", "mkdir"];
/// How far before its flag a program's name is looked for.
const LONGEST_COMMAND: usize = 256;
const MAX_WORDS: usize = 32;

/// The secrets in a command line, an argument or a URL, in order and apart. Unlike `marked_spans`
/// and `url_spans`, it leaves out a user's name and a query's ordinary values.
pub fn secret_spans(text: &str) -> Vec<Range<usize>> {
    let part = |span: &Range<usize>| text.get(span.clone()).unwrap_or_default();
    let in_urls = url_spans(text).into_iter().filter(|span| {
        let name =
            head(text, span.start).strip_suffix('=').and_then(|it| it.rsplit(['?', '&']).next());
        is_generated(part(span)) || name.is_some_and(|name| is_secret_under(name, part(span)))
    });
    credential_spans(text, marked_secrets(text).into_iter().chain(in_urls).collect())
}

/// As `marked_spans`, with only the password of an account.
pub(crate) fn marked_secrets(text: &str) -> Vec<Range<usize>> {
    let narrowed = |span: Range<usize>| {
        let is_account = text.get(span.end..).is_some_and(|rest| rest.starts_with('@'));
        let password = text.get(span.clone()).and_then(|it| it.split_once(':'));
        password.filter(|_| is_account).map_or(span, |(_, password)| span_in(text, password))
    };
    marked_spans(text).into_iter().map(narrowed).collect()
}

/// A URL's account, and the value in `token=VALUE`, `"token": "VALUE"`, `--token VALUE` and the like.
pub fn marked_spans(text: &str) -> Vec<Range<usize>> {
    let accounts = text.match_indices("://").filter_map(|(at, mark)| {
        let (account, _) = run(text.get(at + mark.len()..)?, "/\"'\\").rsplit_once('@')?;
        // `git@` is no secret, and a token may stand where a user's name does.
        (account.contains(':') || account.len() >= 16).then_some(account)
    });
    let values = text.match_indices(['=', ':']).filter_map(|(at, _)| {
        let (before, after) = text.split_at(at);
        assigned(before, after)
    });
    let flags = text.match_indices(" --").filter_map(|(at, _)| flagged(text.get(at + 1..)?));
    let logins = [" -u ", " --user "].into_iter().flat_map(|flag| text.split(flag).skip(1));
    let elements = text.match_indices("</").filter_map(|(at, _)| enclosed(text.split_at(at)));
    let passwords = text.match_indices(" -").filter_map(|(at, _)| after_short_flag(text, at + 1));
    (accounts.chain(values).chain(flags).chain(logins.filter_map(password)).chain(elements))
        .chain(passwords)
        .map(|part| span_in(text, part))
        .collect()
}

/// What can hold a secret in a server's URL: the opaque parts of its path, and its query's values.
pub fn url_spans(text: &str) -> Vec<Range<usize>> {
    let secrets = |url| {
        let (place, query) = str::split_once(url, ['?', '#']).unwrap_or((url, ""));
        let parts = place.split('/').skip(1).filter(|part| is_generated(part));
        parts.chain(query.split('&').map(|pair| pair.split_once('=').map_or(pair, |it| it.1)))
    };
    let urls = text.split("://").skip(1).map(|rest| run(rest, "\"'"));
    urls.flat_map(secrets).filter(|it| !it.is_empty()).map(|it| span_in(text, it)).collect()
}

/// `text` starts with the argument of `-u`.
fn password(text: &str) -> Option<&str> {
    password_in(first_word(text)).filter(|it| is_worth_hiding(SecretName::Sure, it))
}

/// Of `NAME:PASSWORD`, as `curl -u` takes it. `docker run -u 1000:100` has none.
pub(crate) fn password_in(login: &str) -> Option<&str> {
    let (name, value) = login.split_once(':')?;
    let is_ordinary = name == value || name.parse::<u32>().is_ok() || value.starts_with('/');
    (!is_ordinary && !value.is_empty()).then_some(value)
}

/// The password in `word`, if one of the words before it is a program that takes one there.
pub(crate) fn password_of<'a>(earlier: &[&str], word: &'a str) -> Option<&'a str> {
    let earlier = &earlier[earlier.len().saturating_sub(MAX_WORDS)..];
    if !word.starts_with('-') && !earlier.last().is_some_and(|it| it.starts_with('-')) {
        return None;
    }
    let flags_of = |is_program: &dyn Fn(&str) -> bool| {
        let at = earlier.iter().rposition(|it| is_program(it.rsplit('/').next().unwrap_or(it)))?;
        let is_run = !earlier[..at].iter().any(|it| NOT_WRAPPERS.contains(it));
        is_run.then(|| &earlier[at + 1..])
    };
    let joined = word.strip_prefix("-p").filter(|_| {
        flags_of(&|name| JOINED_PASSWORDS.iter().any(|it| name.starts_with(it))).is_some()
    });
    // Only the first counts: a second, as in `sshpass -p … ssh -p 22`, is another program's.
    let apart = PASSWORD_FLAGS.iter().find_map(|(flag, programs)| {
        match flags_of(&|name| programs.split(' ').any(|it| it == name))? {
            [others @ .., last] if last == flag && !others.contains(flag) => Some(word),
            others => word.strip_prefix(flag).filter(|_| !others.contains(flag)),
        }
    });
    joined.or(apart).filter(|it| !it.is_empty() && !it.starts_with('-'))
}

/// The password that the short flag at this place is given, as in `mysql -pSECRET`.
fn after_short_flag(text: &str, at: usize) -> Option<&str> {
    let (before, rest) = text.split_at(at);
    let (flag, after) = rest.split_at_checked(2)?;
    PASSWORD_FLAGS.iter().find(|(it, _)| *it == flag)?;
    let command = tail(before, LONGEST_COMMAND).rsplit([';', '&', '|', '\n', '`', '(']).next()?;
    let mut earlier: Vec<_> =
        command.split_whitespace().map(|word| word.trim_matches(['"', '\''])).collect();
    let value = first_word(after.strip_prefix(' ').unwrap_or(after));
    let word = if after.starts_with(' ') {
        earlier.push(flag);
        value.into()
    } else {
        format!("{flag}{value}")
    };
    password_of(&earlier, &word)?;
    is_worth_hiding(SecretName::Sure, value).then_some(value)
}

/// What stands in the quotes that the text starts with, or else up to the first break.
fn first_word(text: &str) -> &str {
    opened(text).map_or_else(|| run(text, "&;\"'`"), |(quote, inner)| quoted(inner, quote))
}

/// The content of `<password>…</password>`. `after` starts with the closing tag.
fn enclosed<'a>((before, after): (&'a str, &str)) -> Option<&'a str> {
    let (name, _) = head(after, LONGEST_NAME).strip_prefix("</")?.split_once('>')?;
    let kind = SecretName::of(name)?;
    let (_, value) = tail(before, LONGEST_VALUE).rsplit_once('>')?;
    is_worth_hiding(kind, value.trim()).then_some(value.trim())
}

/// `after` starts with the `=` or `:`.
fn assigned<'a>(before: &str, after: &'a str) -> Option<&'a str> {
    let named = tail(before, LONGEST_NAME).trim_end_matches([' ', '\t', '"', '\'', '\\', ']']);
    let name = named.rsplit(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).next()?;
    let kind = SecretName::of(name)?;
    let rest = [":=", "=>", "=", ":"].iter().find_map(|mark| after.strip_prefix(mark))?;
    let is_spaced = rest.starts_with([' ', '\t']);
    let rest = head(rest, LONGEST_VALUE).trim_start_matches([' ', '\t']);
    let value = match opened(rest) {
        // Such a quote ends a text, as in `input("Password: ")`.
        Some((_, inner)) if inner.starts_with([' ', ')', ',', ';', '}', ']']) => return None,
        Some((quote, inner)) => quoted(without_scheme(inner), quote),
        None if rest.starts_with(['=', ':', '[', '(']) || is_code(name, rest, is_spaced) => {
            return None;
        }
        None => run(without_scheme(rest), "&;,\"'`\\").trim_end_matches([')', ']', '}']),
    };
    is_worth_hiding(kind, value).then_some(value)
}

/// `text` starts with a long flag.
fn flagged(text: &str) -> Option<&str> {
    let (name, rest) = head(text, LONGEST_VALUE).split_once(' ')?;
    let kind =
        SecretName::of(name).filter(|_| name.len() <= LONGEST_NAME && !name.contains('='))?;
    let value = match opened(rest) {
        Some((quote, inner)) => quoted(inner, quote),
        None => run(rest, "&;\"'`\\"),
    };
    is_worth_hiding(kind, value).then_some(value).filter(|value| !value.starts_with('-'))
}

fn is_worth_hiding(kind: SecretName, value: &str) -> bool {
    let is_placeholder = value.starts_with(['$', '{', '<']) || value.starts_with("@file:");
    value.len() >= MASK.len() && !is_placeholder && kind.marks(value)
}

/// The quote that the text starts with, and what follows it.
pub(crate) fn opened(text: &str) -> Option<(&'static str, &str)> {
    QUOTES.into_iter().find_map(|quote| Some((quote, text.strip_prefix(quote)?)))
}

/// Up to the closing quote, or the end of the line.
pub(crate) fn quoted<'a>(inner: &'a str, quote: &str) -> &'a str {
    let line = inner.lines().next().unwrap_or_default();
    let mut starts = line.match_indices(quote).map(|(at, _)| head(line, at));
    starts.find(|start| !start.ends_with('\\')).unwrap_or(line)
}

pub(crate) fn without_scheme(value: &str) -> &str {
    let is_scheme = |word: &str| SCHEMES.iter().any(|it| it.eq_ignore_ascii_case(word));
    value.split_once(' ').filter(|(word, _)| is_scheme(word)).map_or(value, |(_, token)| token)
}

/// Whether what has no quotes starts with a call, a field, a type, a variable or a sentence.
fn is_code(name: &str, rest: &str, is_spaced: bool) -> bool {
    let is_in_path = |c: char| c.is_alphabetic() || "_.:".contains(c);
    let (path, next) = rest.split_at(rest.find(|c| !is_in_path(c)).unwrap_or(rest.len()));
    if path.is_empty() || is_opaque(path) || without_scheme(rest) != rest {
        return false;
    }
    let is_whole =
        next.is_empty() || next.starts_with(|c: char| c.is_whitespace() || ",;)".contains(c));
    let is_listed = next.starts_with([',', ')']) || is_spaced && next.starts_with(';');
    let goes_on = is_spaced
        && next
            .strip_prefix(' ')
            .is_some_and(|it| it.starts_with(|c: char| c.is_alphabetic() || "={|".contains(c)));
    next.starts_with(['(', '[', '<'])
        || is_whole && (path.contains(['.', ':']) || path.eq_ignore_ascii_case(name))
        || is_listed && path.contains(|c: char| c == '_' || c.is_uppercase())
        || goes_on
}

fn run<'a>(text: &'a str, ends: &str) -> &'a str {
    let mut runs = head(text, LONGEST_VALUE).split(|c: char| c.is_whitespace() || ends.contains(c));
    runs.next().unwrap_or_default()
}

/// `part` is a slice of `text`.
fn span_in(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str, find: fn(&str) -> Vec<Range<usize>>) -> Vec<&str> {
        find(text).into_iter().filter_map(|span| text.get(span)).collect()
    }

    #[test]
    fn the_usual_forms_mark_a_value() {
        for form in [
            "DB_PASSWORD=@ ./run",
            "export DB_PASSWORD=\"@\"",
            "API_KEY='@'",
            "mysql --password @ birds",
            "login --user ann --api-key '@'",
            "API_KEY = @\r\n",
            "token := \"@\"",
            "'secret' => '@',",
            "env['DB_PASS'] = '@'",
            r#"{"api_key": "@", "user": "annabelle"}"#,
            r#"{"body":"{\"password\":\"@\"}"}"#,
            "é password: @ # mine",
            "{password: @}",
            "curl -u ann:@ https://example.org",
            "mysql -u ann -p@ birds",
            "sshpass -p '@' ssh -p 10002222 db",
            "<server><password>@</password></server>",
            "Server=db;Password=@;Port=1",
            "Authorization: Bearer @",
            "curl -H 'Authorization: Basic @' x",
            r#"{"Authorization": "Bearer @"}"#,
        ] {
            for value in ["Wr3n-0123456789=", "lowercase"] {
                assert_eq!(found(&form.replace('@', value), marked_spans), [value], "{form}");
            }
        }
        assert_eq!(
            found(r#"password: "my \"own\" words" x"#, marked_spans),
            [r#"my \"own\" words"#]
        );
        for value in ["Zq9XaB3dE5fG", "aBcDeFgHiJkL", "qwrtzpsdfghjklxcvb"] {
            assert_eq!(found(&format!("stripeKey={value}"), marked_spans), [value]);
            assert_eq!(found(&format!("SECRET_KEY_BASE={value}"), marked_spans), [value]);
        }
    }

    #[test]
    fn code_and_identifiers_stay_readable() {
        for text in [
            "sort_key=created_at primary_key='customerId' cache_key: user:profile_v2",
            "monkey=Zq9XaB3dE5fG max_tokens=100000000",
            "password = get_password(user)",
            "api_key = os.environ[\"API_KEY\"]",
            "self.password = password",
            "token = request.access_token",
            "log_in(password=db_password, token=next_token)",
            "token: Option<String>, secret: SecretString,",
            "let token = next_token;",
            "login --token --no-verify --sort-key created_at --password $PASSWORD",
            "docker run -u postgres:postgres -u 1000:1000 db; diff -u a:/etc/passwd b",
            "if token == expected_token || Token::Identifier",
            "input(\"Password: \") + \"and so forth\"",
            "bad token: unexpected end of input",
            "Authorization: Bearer ${SERVICE_TOKEN}",
            "token=[secret] password:\n  description",
        ] {
            assert_eq!(found(text, marked_spans), [""; 0], "{text}");
        }
    }

    #[test]
    fn a_url_keeps_its_host_and_the_words_of_its_path() {
        let url =
            "https://a1b2c3d4e5f6.example.org/v1beta1/chat-completions/Zq9XaB3dE5fG/sse?k=one&two";
        assert_eq!(found(url, url_spans), ["Zq9XaB3dE5fG", "one", "two"]);
    }
}
