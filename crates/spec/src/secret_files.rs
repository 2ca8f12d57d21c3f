//! The names of files that hold credentials. `docs/reference/secrets.md` is the manual.
//!
//! A pattern is a file's name in lower case, with at most one `*`.

use std::path::Path;
use std::sync::LazyLock;

/// These are secret whatever they hold.
pub const SECRET: &[&str] = &[
    ".env",
    ".env.*",
    ".env-*",
    ".env_*",
    "*.env",
    ".dev.vars",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ecdsa_sk",
    "id_ed25519",
    "id_ed25519_sk",
    "*.p12",
    "*.pfx",
    "*.jks",
    "*.keystore",
    "*.ppk",
    ".netrc",
    "_netrc",
    ".pgpass",
    ".htpasswd",
    ".git-credentials",
    ".pypirc",
    ".dockercfg",
    ".vault-token",
    "master.key",
];

/// These are secret if they hold a secret. A `.pem` may be a certificate, and an `.npmrc` a list of
/// options.
pub const PERHAPS_SECRET: &[&str] = &[
    "*.pem",
    "*.key",
    "*.p8",
    "*_key",
    "*-key",
    "*_rsa",
    "*_ed25519",
    ".envrc",
    ".flaskenv",
    ".npmrc",
    ".yarnrc.yml",
    ".my.cnf",
    ".s3cfg",
    ".boto",
    "*credentials",
    "*credentials.json",
    "credentials.toml",
    "credentials.yaml",
    "credentials.yml",
    "*secrets",
    "*secrets.json",
    "*secrets.toml",
    "*secrets.yaml",
    "*secrets.yml",
    "*.secret",
    "client_secret*.json",
    "service-account*.json",
    "service_account*.json",
    "serviceaccount*.json",
    "*-key.json",
    "*.tfvars",
    "*.tfstate",
    "*.tfstate.backup",
    "*kubeconfig",
    "local.settings.json",
    "env.local",
    "*token.json",
    "*password.txt",
    "*token.txt",
    "*key.txt",
    "*secret.txt",
];

/// In these, or one folder further down, any file of data is secret if it holds a secret.
const FOLDERS: [&str; 7] = ["secrets", ".secrets", ".envs", ".aws", ".docker", ".kube", ".ssh"];
const DATA_EXTENSIONS: [&str; 5] = ["txt", "json", "yaml", "yml", "toml"];

/// A name with one of these as a word, such as `.env.example`, is meant to be read.
pub const PUBLIC_WORDS: &[&str] =
    &["example", "examples", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Secrecy {
    Secret,
    /// Its content decides.
    Perhaps,
}

/// `None` for an ordinary file. A search asks this of every file.
pub fn secrecy(path: &Path) -> Option<Secrecy> {
    type Pattern = (&'static str, Option<&'static str>, Secrecy);
    /// By the last byte of the names that they can match, so that most names are compared with few.
    static PATTERNS: LazyLock<[Vec<Pattern>; 256]> = LazyLock::new(|| {
        let parsed = |patterns: &'static [&'static str], secrecy| {
            patterns.iter().map(move |pattern| match pattern.split_once('*') {
                Some((start, end)) => (start, Some(end), secrecy),
                None => (*pattern, None, secrecy),
            })
        };
        let all: Vec<Pattern> = parsed(SECRET, Secrecy::Secret)
            .chain(parsed(PERHAPS_SECRET, Secrecy::Perhaps))
            .collect();
        std::array::from_fn(|byte| {
            let fits = |(start, end, _): &&Pattern| {
                end.unwrap_or(start).bytes().last().is_none_or(|last| usize::from(last) == byte)
            };
            all.iter().filter(fits).copied().collect()
        })
    });
    let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
    let candidates = &PATTERNS[usize::from(*name.as_bytes().last()?)];
    let by_name = candidates.iter().find(|(start, end, _)| match end {
        Some(end) => name.strip_suffix(end).is_some_and(|rest| rest.starts_with(start)),
        None => name == *start,
    });
    let by_folder = || {
        let is_in_one =
            path.iter().rev().skip(1).take(2).any(|it| FOLDERS.iter().any(|own| it == *own));
        let is_data =
            || path.extension().is_none_or(|it| DATA_EXTENSIONS.iter().any(|own| it == *own));
        (is_in_one && is_data()).then_some(Secrecy::Perhaps)
    };
    by_name.map(|it| it.2).or_else(by_folder).filter(|_| !is_example(&name))
}

pub fn is_example(name: &str) -> bool {
    name.split(['.', '-', '_']).any(|word| PUBLIC_WORDS.contains(&word))
}
