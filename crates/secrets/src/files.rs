//! Recognises secret files, and finds the secrets in them.
//!
//! These files come in a dozen syntaxes, often with small mistakes. So this reads any line that has
//! a name and a value, and parses nothing but JSON.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::UTF_8;
use rustix::fs::{Mode, OFlags};
use serde_json::Value;
use volery_fs::encoding_of;
use volery_spec::secret_files::{Secrecy, is_example, secrecy};
use volery_spec::text::head;

use crate::forms::key_lines;
use crate::marks::{opened, quoted};
use crate::values::{Likelihood, at_least};
use crate::{SecretValue, Secrets, is_generated, is_secret_under, secrets_in};

const MAX_FILE_BYTES: u64 = 4 << 20;
/// Enough bytes to hold the first line of a private key, also in UTF-16.
const OPENING_BYTES: u64 = 128;

/// Whether the file is secret by its name, or starts as a private key does.
pub fn is_secret_file(path: &Path) -> bool {
    match secrecy(path) {
        Some(Secrecy::Secret) => path.is_file(),
        Some(Secrecy::Perhaps) => secrets_of(path).iter().any(|it| !it.needs_label),
        None => read(path, OPENING_BYTES).is_some_and(|start| {
            let opening = start.lines().next().unwrap_or_default();
            opening.starts_with("-----BEGIN ") && opening.contains("PRIVATE KEY")
        }),
    }
}

impl Secrets {
    /// Masks the file's secrets from now on. Returns whether it has any.
    pub fn learn_file(&self, path: &Path) -> bool {
        let found = without_public(secrets_of(path), path);
        let has_any = !found.is_empty();
        self.learn(found);
        has_any
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().map(OsStr::to_string_lossy).unwrap_or_default().into_owned()
}

/// Reads the start of a file. It never waits on a pipe, which some password managers put in place
/// of `.env`.
fn read_bytes(path: &Path, max_bytes: u64) -> Option<Vec<u8>> {
    path.is_file().then_some(())?;
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let (file, mut bytes) = (
        File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?),
        Vec::with_capacity(OPENING_BYTES as usize),
    );
    file.take(max_bytes).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn read(path: &Path, max_bytes: u64) -> Option<String> {
    Some(UTF_8.decode(&read_bytes(path, max_bytes)?).0.into_owned())
}

/// A command's output is taken as UTF-8, while the file tools decode a file. So a secret in another
/// encoding is shown in two forms.
fn secrets_of(path: &Path) -> Vec<SecretValue> {
    let bytes = read_bytes(path, MAX_FILE_BYTES).unwrap_or_default();
    let mut texts = [UTF_8, encoding_of(&bytes, |_| None)].map(|it| it.decode(&bytes).0).to_vec();
    texts.dedup();
    texts.iter().flat_map(|text| in_text(&name_of(path), text)).collect()
}

/// Drops values that are public anyway. A password is often the project's name, or the placeholder
/// from an example file beside it.
fn without_public(mut secrets: Vec<SecretValue>, path: &Path) -> Vec<SecretValue> {
    let Some(folder) = path.parent().filter(|_| !secrets.is_empty()) else { return secrets };
    let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let names: Vec<_> = entries.chain([folder.into()]).map(|entry| name_of(&entry)).collect();
    let examples = names.iter().filter(|name| is_example(name) && name.contains(&name_of(path)));
    let examples: String =
        examples.filter_map(|name| read(&folder.join(name), MAX_FILE_BYTES)).collect();
    secrets.retain(|it| {
        is_generated(&it.value)
            || !examples.lines().any(|line| line.trim_end_matches(['"', '\'']).ends_with(&it.value))
    });
    for secret in &mut secrets {
        secret.needs_label |= names.contains(&secret.value) && !is_generated(&secret.value);
    }
    secrets
}

fn in_text(file_name: &str, text: &str) -> Vec<SecretValue> {
    let mut found: Vec<SecretValue> = key_lines(text).map(|line| line.to_owned().into()).collect();
    if let Ok(json @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
        in_json("", &json, &mut found);
        return found;
    }
    // The lines of a private key have been found, and those of a certificate are public.
    let (mut is_in_block, mut start) = (false, 0);
    for whole in text.split_inclusive('\n') {
        let (line, from_here) = (whole.trim(), text.get(start..).unwrap_or_default().trim_start());
        start += whole.len();
        is_in_block = (is_in_block || line.contains("-----BEGIN ")) && !line.contains("-----END ");
        match line.strip_prefix(['#', ';']).map(|it| it.trim_start_matches(['#', ' '])) {
            _ if is_in_block || line.is_empty() => {}
            None => in_line(file_name, line, from_here, &mut found),
            // A key that is commented out may still work. Other comments are prose.
            Some(rest)
                if is_generated(rest) || !rest.trim_start_matches("export ").contains(' ') =>
            {
                in_line(file_name, rest, rest, &mut found);
            }
            Some(_) => {}
        }
    }
    found
}

fn in_json(name: &str, value: &Value, found: &mut Vec<SecretValue>) {
    match value {
        Value::String(text) => found.extend(at_least(Likelihood::Possible, name, text)),
        Value::Array(items) => items.iter().for_each(|item| in_json(name, item, found)),
        Value::Object(map) => map.iter().for_each(|(name, item)| in_json(name, item, found)),
        _ => {}
    }
}

/// `from_here` is the line with all that follows it, since a quoted value may go on.
fn in_line(file_name: &str, line: &str, from_here: &str, found: &mut Vec<SecretValue>) {
    let Some((name, rest)) = assignment(file_name, line) else {
        // Such as `db_password.txt`.
        let is_whole_file =
            from_here.trim_end() == line && !line.contains(' ') && !line.contains("://");
        let stem = file_name.strip_suffix(".txt").unwrap_or(file_name);
        let name = if is_whole_file && is_secret_under(stem, line) { "secret" } else { "" };
        return found.extend(secrets_in(name, line));
    };
    let offset = |part: &str| part.as_ptr().addr() - line.as_ptr().addr();
    let (mut value, is_double_quoted) = match opened(rest)
        .or(rest.strip_prefix('`').map(|it| ("`", it)))
    {
        Some((quote, inner)) if !inner.contains(quote) => {
            let lines = from_here.get(offset(inner)..).and_then(|it| it.split_once(quote));
            (lines.map_or(inner, |(value, _)| value), false)
        }
        Some((quote, inner)) => (quoted(inner, quote), quote == "\""),
        None => (
            rest.split(" #").flat_map(|it| it.split("\t#")).next().unwrap_or_default().trim_end(),
            false,
        ),
    };
    let mut label =
        head(line, offset(opened(rest).map_or(rest.trim_start_matches('`'), |it| it.1)));
    if let Some((start, default)) =
        value.strip_suffix('}').filter(|it| it.starts_with("${")).and_then(|it| it.split_once(":-"))
    {
        (value, label) = (default, head(line, label.len() + start.len() + ":-".len()));
    } else if ["${", "$(", "{{"].iter().any(|start| value.starts_with(start)) {
        return;
    }
    // A program that prints the value has undone its escapes.
    let unescaped =
        is_double_quoted.then(|| serde_json::from_str::<String>(&format!("\"{value}\"")));
    for form in [value].into_iter().chain(unescaped.and_then(Result::ok).as_deref()) {
        for mut secret in at_least(Likelihood::Possible, name, form) {
            secret.labels.extend((secret.value == value).then(|| label.to_owned()));
            found.push(secret);
        }
    }
}

/// A line's name, and the text from the start of its value.
fn assignment<'a>(file_name: &str, line: &'a str) -> Option<(&'a str, &'a str)> {
    const PASSWORD: &str = "password";
    match file_name {
        ".pgpass" => Some((PASSWORD, line.splitn(5, ':').nth(4)?)),
        ".htpasswd" => Some((PASSWORD, line.split_once(':')?.1)),
        ".netrc" | "_netrc" => {
            let mut words = line.split_whitespace().skip_while(|word| *word != PASSWORD);
            Some((PASSWORD, words.nth(1)?))
        }
        _ => {
            let [equals, colon] = ["=", ": "].map(|mark| line.split_once(mark));
            let (before, rest) = equals.into_iter().chain(colon).min_by_key(|it| it.0.len())?;
            let name = before
                .trim_end_matches([' ', '\t', '"', '\''])
                .rsplit([' ', '"', '\'', ':'])
                .next()?;
            // Base64 ends in `=`, and a URL may have one in its query.
            let is_value = !rest.trim_matches('=').is_empty() && !before.contains("://");
            is_value.then_some((name, rest.trim_start()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MASK;

    /// `@` stands for each secret.
    #[track_caller]
    fn assert_masked(name: &str, text: &str) {
        for secret in ["Zk8q2LmP0v7XwQ4rT6yU1i", "heron"] {
            let real = text.replace('@', secret).replace("AT", "@");
            let masked = Secrets::new(in_text(name, &real)).mask(real);
            assert_eq!(masked, text.replace('@', MASK).replace("AT", "@"));
        }
    }

    #[test]
    fn secrets_are_found_in_each_syntax_and_the_rest_stays() {
        for line in [
            "DB_PASSWORD=@",
            "export API_TOKEN=\"@\" # for staging",
            "SMTP_PASS = '@'",
            "# OLD_PASSWORD=@",
            "# Set the API token: see README.md\r\nDB_PW=@\t# ours",
            "PGPASSWORD=${PGPASSWORD:-@}",
            "AUTH_MODE=basic\r\nAUTH_BACKEND=app.auth.Backend2\r\nAPP_SECRET=`@`",
            "DB=postgres://ann:@ATlocalhost/birds",
        ] {
            assert_masked(".env", &format!("MODE=development\r\n\r\n{line}\r\nBIRD=herons\r\n"));
        }
        assert_masked(".npmrc", "//registry.example.org/:_authToken=@\nsave-exact=true");
        assert_masked("credentials", "[default]\naws_secret_access_key = @\nregion = eu-west-1");
        assert_masked(".netrc", "machine example.org login ann password @");
        assert_masked(".pgpass", "localhost:5432:*:ann:@");
        assert_masked(".git-credentials", "https://ann:@ATexample.org");
        assert_masked("secrets.yaml", "db:\n  password: @\n  user: ann");
        assert_masked("credentials.json", r#"{"web": {"client_secret": "@", "name": "birds"}}"#);
    }

    #[test]
    fn a_value_that_is_public_beside_the_file_stays_readable() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name, text| std::fs::write(folder.path().join(name), text).unwrap();
        let env = "DB_PASSWORD=my_project\nSECRET_KEY=change-me-now\nA_SECRET=\"first9Xy7Qw\nsecond8Zk2L\"\nMAIL=SG.aB3dE5fG7hI9jK1lM3.qR7s";
        write(".env", env);
        write(".env.example", "SECRET_KEY=change-me-now\n");
        write("my_project", "");
        let secrets = Secrets::default();
        secrets.learn_file(&folder.path().join(".env"));
        assert_eq!(
            secrets.mask(format!("{env}\nimport my_project\n-MAIL=Old8q2LmP0v7XwOld")),
            "DB_PASSWORD=@\nSECRET_KEY=change-me-now\nA_SECRET=\"@\"\nMAIL=@\nimport my_project\n-MAIL=@".replace('@', MASK)
        );
    }

    #[test]
    fn a_file_is_known_by_its_name_or_its_content() {
        let folder = tempfile::tempdir().unwrap();
        let block = |kind| {
            format!("-----BEGIN {kind}-----\nMIIEvQIBADANBgkqhkiG9w0BAQEF\n-----END {kind}-----\n")
        };
        for (name, text, is_secret) in [
            (".env", "MODE=development".into(), true),
            (".env.production.local", String::new(), true),
            ("prod.env", String::new(), true),
            (".env.example", "API_TOKEN=Zk8q2LmP0v7Xw".into(), false),
            ("env.d.ts", String::new(), false),
            ("deploy.pem", block("PRIVATE KEY"), true),
            ("chain.pem", block("CERTIFICATE"), false),
            ("deploy", block("OPENSSH PRIVATE KEY"), true),
            ("id_rsa.pub", "ssh-rsa AAAAB3NzaC1yc2EAAAADAQABAAABAQ".into(), false),
            ("production.key", "3f9a1c77d2e4b8a05c6d7e8f9a0b1c2d\n".into(), true),
            ("secrets/db_password.txt", "heron-and-wren\n".into(), true),
            ("secrets/lib.rs", "let password = \"Zk8q2LmP0v7Xw\";".into(), false),
            (".npmrc", "save-exact=true".into(), false),
        ] {
            std::fs::create_dir_all(folder.path().join("secrets")).unwrap();
            std::fs::write(folder.path().join(name), text).unwrap();
            assert_eq!(is_secret_file(&folder.path().join(name)), is_secret, "{name}");
        }
    }
}
