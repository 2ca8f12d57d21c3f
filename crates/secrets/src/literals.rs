//! Finds the secrets that a setting spells out, and tells which of them may be hidden.
//!
//! A person must see all that they trust. So text that a shell could act on is never called inert,
//! however much it looks like a secret.

use std::collections::BTreeMap;
use std::ops::Range;

use volery_shell::{Word, evaluates_text, simple_commands};

use crate::marks::{marked_secrets, password_in, password_of, secret_spans, without_scheme};
use crate::names::is_secret_under;
use crate::values::is_no_value;
use crate::{credential_spans, is_generated, is_opaque};

/// Each secret is judged against the rest of its command, so this bounds the work.
const LONGEST_COMMAND: usize = 16 << 10;

/// A secret within a setting's text. It has no `Debug`, so that it cannot slip into a log.
pub struct Literal {
    pub span: Range<usize>,
    /// What a program gets, without the shell's quotes and escapes.
    pub value: String,
    /// It is only data, so it can be hidden.
    pub is_inert: bool,
}

impl Literal {
    /// Finds the secrets in text for a shell. Like the other finders, it returns them sorted and
    /// without overlap.
    pub fn in_command(text: &str) -> Vec<Self> {
        let commands =
            if text.len() <= LONGEST_COMMAND { simple_commands(text) } else { Vec::new() };
        let mut found = Vec::new();
        let runs_variable = commands.iter().filter_map(|words| words.first()).any(is_variable);
        for words in &commands {
            let texts: Vec<&str> = words.iter().map(|word| &*word.text).collect();
            for (at, word) in words.iter().enumerate().filter(|(_, word)| !word.is_expanded) {
                for part in word_spans(&texts[..at], &word.text) {
                    let Some(span) = word.spelling(text, part.clone()) else { continue };
                    let is_read_again = runs_variable
                        || evaluates_text(&texts[..at])
                        || evaluates_earlier_text(text.get(span.end..).unwrap_or_default());
                    let is_inert = text.get(span.clone()).is_some_and(is_plain) || !is_read_again;
                    let value = word.text.get(part).unwrap_or_default().into();
                    found.push(Self { span, value, is_inert });
                }
            }
        }
        apart(found, text)
    }

    /// Finds the secrets in an argument that no shell parses. `earlier` holds the program and the
    /// arguments before this one.
    pub fn in_argument(earlier: &[&str], text: &str) -> Vec<Self> {
        let spans = word_spans(earlier, text).into_iter();
        apart(spans.map(|span| Self::at(text, span, || !evaluates_text(earlier))).collect(), text)
    }

    /// Finds the secrets in a URL or a named option that is sent to a server.
    pub fn in_option(name: &str, text: &str) -> Vec<Self> {
        let spans = value_of(name, text).map_or_else(|| secret_spans(text), |it| vec![it]);
        spans.into_iter().map(|span| Self::at(text, span, || true)).collect()
    }

    /// Finds the secrets in text for people or models. Such text is full of examples and links, so
    /// a value counts only if it is more than plain words, and a URL with a random part only if it
    /// is a webhook's.
    pub fn in_prose(text: &str) -> Vec<Self> {
        let is_in_webhook = |span: &Range<usize>| {
            let url = text.get(..span.start).and_then(|it| it.rsplit(char::is_whitespace).next());
            url.is_some_and(|url| {
                ["://hooks.", "/webhook", "/hook/"].iter().any(|it| url.contains(it))
            })
        };
        let mut spans = marked_secrets(text);
        spans.extend(secret_spans(text).into_iter().filter(is_in_webhook));
        spans.retain(|span| {
            text.get(span.clone()).is_some_and(|it| is_opaque(it) && !is_placeholder(it))
        });
        credential_spans(text, spans).into_iter().map(|it| Self::at(text, it, || true)).collect()
    }

    fn at(text: &str, span: Range<usize>, is_only_data: impl Fn() -> bool) -> Self {
        let value = text.get(span.clone()).unwrap_or_default();
        Self { span, value: value.into(), is_inert: is_plain(value) || is_only_data() }
    }
}

/// Whether no shell would act on any of it, wherever it stands.
pub fn is_plain(text: &str) -> bool {
    !text.contains(|c: char| c.is_whitespace() || "$`;&|<>(){}'\"\\".contains(c))
}

/// Adds what the text shows without being parsed. Of two that overlap, an inert one is kept.
fn apart(mut found: Vec<Literal>, text: &str) -> Vec<Literal> {
    let unparsed = secret_spans(text).into_iter().map(|span| Literal::at(text, span, || false));
    found.extend(unparsed.filter(|it| !is_placeholder(&it.value)));
    found.retain(|it| it.is_inert || !is_computed(&it.value));
    found.sort_by_key(|it| !it.is_inert);
    let mut by_start = BTreeMap::<usize, Literal>::new();
    for literal in found {
        let Range { start, end } = literal.span;
        if by_start.range(..end).next_back().is_none_or(|(_, it)| it.span.end <= start) {
            by_start.insert(start, literal);
        }
    }
    by_start.into_values().collect()
}

/// The secrets in one word. Its end is known, so a value may be short and hold any character.
fn word_spans(earlier: &[&str], word: &str) -> Vec<Range<usize>> {
    let before = earlier.last().copied().unwrap_or_default();
    let ending = |value: &str| word.len() - value.len()..word.len();
    let named = |mark: char| {
        let (name, value) = word.split_once(mark)?;
        let value = value.trim_start();
        // Such as `token=a&channel=b`, whose pairs are judged one by one.
        let is_list = mark == '='
            && name.starts_with(char::is_lowercase)
            && value.trim_end_matches('=').contains('=');
        let is_name = name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
        let span = value_of(name, value).filter(|_| is_name && !is_list)?;
        Some(ending(value.get(span)?))
    };
    let is_switch = ["--no-", "--ask-"].iter().any(|start| before.starts_with(start));
    let is_flag = before.starts_with('-') && !is_switch;
    let whole = match before {
        "-H" | "--header" => named(':'),
        "-u" | "--user" => password_in(word).map(ending),
        // The second is as in `aws configure set aws_secret_access_key …`.
        _ if !before.contains('=') && (is_flag || is_generated(word) && is_plain(before)) => {
            value_of(before, word)
        }
        _ => None,
    };
    let password = || password_of(earlier, word).filter(|it| !is_placeholder(it)).map(ending);
    let whole = whole.or_else(password).or_else(|| named('='));
    whole.map_or_else(|| secret_spans(word), |span| vec![span])
}

/// All of the value but a scheme such as `Bearer`, if its name makes it a secret.
fn value_of(name: &str, value: &str) -> Option<Range<usize>> {
    let token = without_scheme(value);
    let is_ordinary =
        is_no_value(token) || token.starts_with(['-', '/', '.', '~']) || is_placeholder(token);
    (is_secret_under(name, token) && !is_ordinary).then(|| value.len() - token.len()..value.len())
}

/// Such as `$TOKEN`, `${token}`, `{key}` and `<password>`.
fn is_placeholder(value: &str) -> bool {
    let is_name = |it: &str| it.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_password = |it: &str| {
        let kinds = [char::is_lowercase, char::is_uppercase, char::is_numeric];
        is_generated(it) || kinds.iter().all(|kind| it.contains(kind))
    };
    let variable = value.strip_prefix('$');
    variable.is_some_and(|it| it.starts_with(['{', '(']) || is_name(it) && !is_password(it))
        || value.starts_with(['{', '<']) && value.ends_with(['}', '>'])
}

/// Whether it is worked out when it runs, from no more than plain words, as `test-$(date +%s)` and
/// `open('token').read()` are.
fn is_computed(value: &str) -> bool {
    let is_variable = |rest: &str| {
        let name = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or(rest);
        name.starts_with(char::is_uppercase) && !name.contains(char::is_lowercase)
    };
    let variables =
        value.match_indices('$').filter(|(at, _)| value.get(at + 1..).is_some_and(is_variable));
    let calls =
        ["$(", "${", "`", "('", "(\"", "()"].into_iter().filter_map(|mark| value.find(mark));
    let first = variables.map(|(at, _)| at).chain(calls).min();
    first.and_then(|at| value.get(..at)).is_some_and(|written| !written.contains(char::is_numeric))
}

/// As a command's first word, a variable is split into a program and its arguments.
fn is_variable(word: &Word) -> bool {
    word.text.starts_with('$') && !word.text.contains('/')
}

/// Whether the rest of a command line could run what came before it, through a pipe or a variable.
fn evaluates_earlier_text(rest: &str) -> bool {
    rest.contains(['|', '$'])
        && rest.split([';', '&', '|', '(', ')', '`', '\n']).any(|command| {
            let words = command.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
            evaluates_text(&Vec::from_iter(words))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hidden(literals: Vec<Literal>) -> Vec<String> {
        literals.into_iter().filter(|it| it.is_inert).map(|it| it.value).collect()
    }

    #[test]
    fn a_password_is_found_wherever_a_program_takes_one() {
        for form in [
            "PGPASSWORD=@ psql",
            "export DB_PASSWORD=@; python3 migrate.py",
            "mysql -u root -p@ birds",
            "/usr/bin/mariadb-dump -p@",
            "mysql --password=@",
            "python3 -m notify \"$(date)\" --token @",
            "sshpass -p @ ssh db ls",
            "docker login -u ann -p @ example.org",
            "docker run -e DB_PASSWORD=@ db",
            "redis-cli -a @ ping | grep PONG",
            "sqlcmd -S db -P @",
            "curl -u ann:@ https://example.org",
            "curl -H X-Api-Key:@ https://example.org",
            "psql postgres://ann:@'@'db/birds",
        ] {
            for (written, value) in [
                ("hunter2", "hunter2"),
                ("'a$b;c'", "a$b;c"),
                (r#""it's\$;""#, "it's$;"),
                (r"a\&b'|c'", "a&b|c"),
                ("'$Wr3n'", "$Wr3n"),
            ] {
                let command = form.replacen('@', written, 1);
                // A URL cannot hold a quote.
                if !(form.contains("://ann") && value.contains('\'')) {
                    assert_eq!(hidden(Literal::in_command(&command)), [value], "{command}");
                }
            }
        }
        for command in ["sh -c 'mysql -pWr3n-0123 birds'", "ssh db TOKEN=Wr3n-0123 ./deploy"] {
            assert_eq!(hidden(Literal::in_command(command)), ["Wr3n-0123"], "{command}");
        }
    }

    #[test]
    fn what_a_shell_could_act_on_is_never_inert() {
        for command in [
            "TOKEN=\"abcdefgh$(run)\" make",
            "TOKEN=abcdefgh`run` make",
            "sh -c token='abcdefgh;run'",
            "sh -c 'TOKEN=\"abcdefgh$(run)\" make'",
            "bash -lc \"TOKEN='abcdefgh$(run)' make\"",
            "eval TOKEN='abcdefgh;run'",
            "ssh db TOKEN='abcdefgh;run' make",
            "echo TOKEN='abcdefgh;run' | sh",
            "TOKEN='abcdefgh;run'; eval \"$TOKEN\"",
            "TOKEN='abcdefgh run'; $TOKEN",
            "cat <<E\nTOKEN='abcdefgh$(run)'\nE",
            "echo -----BEGIN PRIVATE KEY-----; run; echo -----END PRIVATE KEY-----",
        ] {
            let found = hidden(Literal::in_command(command));
            assert!(found.iter().all(|it| !it.contains("run")), "{command}");
        }
        assert_eq!(hidden(Literal::in_argument(&["sh", "-c"], "TOKEN=abcdefgh;run")), ["abcdefgh"]);
        assert_eq!(hidden(Literal::in_argument(&["db"], "--token=a;b c")), ["a;b c"]);
    }

    #[test]
    fn ordinary_values_are_no_literals() {
        for command in [
            "mkdir -p build && cp -pr a b; ssh -p 2222 db; docker run -p 80:80 -u 1000:1000 web",
            "mysql -P3306 -p birds; psql -p 5432 --no-password birds",
            "mysql -p\"$PASSWORD\"; mysql -p$PASSWORD; psql postgres://ann:$PASSWORD@db",
            "REQUIRE_PASSWORD=false KEY_FILE=a.pem SORT_KEY=created_at make --token-file ./token",
            "TOKEN=`cat token` make; TOKEN=$(pass show birds) make; curl -u \"$USER:$PASSWORD\" db",
            "sh -c 'TOKEN=\"$(cat token)\" API_KEY=\"$API_KEY\" make'; TOKEN=$HOME/token make",
            "curl -H \"Authorization: Bearer $TOKEN\" \"https://example.org/?token=$TOKEN&a=b\"",
            "SECRET_KEY=test-$(date +%s) pytest; echo SECRET_KEY=dev-$RANDOM >> .env",
            "python3 -c \"secret=open('f').read(); go(secret)\"",
            "docker login --password-stdin example.org; find . -name mysql -print",
        ] {
            assert!(Literal::in_command(command).is_empty(), "{command}");
        }
    }

    #[test]
    fn prose_keeps_its_examples_and_links() {
        let ordinary = "Set API_KEY=your_api_key_here, or use postgres://user:password@db. The token: \
            whatever. See https://example.org/commit/f655d2e0c0ffee0123456789abcdef01?tab=files.";
        assert!(Literal::in_prose(ordinary).is_empty());
        for form in [
            "Don't log in with password: @ twice.",
            "Run `mysql -p@ birds`.",
            "Use postgres://ann:@'db.",
            "Post to https://hooks.example.org/services/T0/@ at the end.",
        ] {
            let text = form.replace('@', "Zq9XaB3dE5fG").replace("'db", "@db");
            assert_eq!(hidden(Literal::in_prose(&text)), ["Zq9XaB3dE5fG"], "{form}");
        }
    }
}
