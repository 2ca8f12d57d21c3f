//! The part of the user's Git configuration that commands get.
//!
//! Settings are taken by name from two lists, since a credential can stand under any other name.

use std::path::{Path, PathBuf};

use volery_secrets::{is_secret_under, secret_spans};

use crate::Error;
use crate::git::{FALLBACK_IDENTITY, Git};

/// As `section.key`, or `section.*.key` with a subsection. A last `*` is any key.
const HABITS: &str = "advice.* alias.* apply.whitespace author.email author.name \
    branch.autosetupmerge branch.autosetuprebase branch.sort checkout.defaultremote commit.cleanup \
    committer.email committer.name core.abbrev core.autocrlf core.commentchar core.eol \
    core.quotepath core.safecrlf core.whitespace diff.algorithm diff.context diff.renamelimit \
    diff.renames diff.*.binary diff.*.xfuncname fetch.prune filter.*.* format.pretty i18n.* \
    init.defaultbranch log.date log.follow merge.conflictstyle merge.ff merge.log merge.renamelimit \
    merge.renames merge.renormalize merge.*.driver merge.*.name merge.*.recursive pretty.* pull.ff \
    pull.rebase push.autosetupremote push.default push.followtags rebase.* rerere.* \
    safe.directory tag.sort user.email user.name";

/// What a copy of the repository needs.
const OF_REPOSITORY: &str = "branch.*.merge branch.*.remote core.filemode core.ignorecase \
    core.precomposeunicode core.symlinks extensions.objectformat extensions.partialclone lfs.url \
    remote.*.fetch remote.*.partialclonefilter remote.*.promisor remote.*.url submodule.*.url";

const CREDENTIALS: &str = "credential.* credential.*.* http.cookiefile http.extraheader \
    http.*.cookiefile http.*.extraheader imap.pass sendemail.smtppass sendemail.*.smtppass";

/// Already worked into the listing.
const INCLUDES: &str = "include.path includeif.*.path";

/// Upkeep would run in the background, and be killed with the call.
const DEFAULTS: [(&str, &str); 2] = [("gc.auto", "0"), ("maintenance.auto", "false")];

struct ConfigEntry {
    scope: String,
    key: String,
    value: String,
}

/// All that applies in one folder, from the lowest priority to the highest.
pub(crate) struct UserConfig(Vec<ConfigEntry>);

impl UserConfig {
    pub async fn read(folder: &Path) -> Result<Self, Error> {
        let listing = Git::discovering(folder).args(["config", "-z", "--list", "--show-scope"]);
        Ok(Self::parse(&String::from_utf8_lossy(&listing.bytes().await?)))
    }

    fn parse(listing: &str) -> Self {
        let fields: Vec<_> = listing.split('\0').collect();
        let entries = fields.as_chunks().0.iter().map(|[scope, setting]| {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            ConfigEntry { scope: (*scope).into(), key: key.into(), value: value.into() }
        });
        // What Volery itself passes on the command line is no habit of the user's.
        Self(entries.filter(|entry| entry.scope != "command").collect())
    }

    /// A system-wide file for commands. `files` are the settings that name a file, each with the
    /// path of that file's copy.
    pub fn habits(&self, files: &[(&str, PathBuf)]) -> String {
        let first = [("include.path", "/etc/gitconfig")].into_iter().chain(FALLBACK_IDENTITY);
        let mut text: String = first.chain(DEFAULTS).map(|(key, it)| written(key, it)).collect();
        text.extend(self.0.iter().filter(|it| it.is_in(HABITS)).filter_map(ConfigEntry::public));
        text.extend(files.iter().map(|(key, copy)| written(key, &copy.to_string_lossy())));
        text
    }

    /// The configuration that a private Git directory starts with.
    pub fn for_private_dir(&self, has_mounts: bool) -> String {
        let taken = self.of_repository().filter(|it| it.is_in(OF_REPOSITORY));
        let mut text = written("core.repositoryformatversion", "1");
        if !has_mounts {
            // Git LFS installs its hooks whenever it runs, and the guard would undo that each time.
            text += &written("core.hookspath", "/dev/null");
            // Git can see that the user's repository has refs, and would complain that it cannot read them.
            text += &written("core.alternaterefscommand", "true");
        }
        text + &taken.filter_map(ConfigEntry::public).collect::<String>()
    }

    /// The repository's own file without its credentials, if it has any.
    pub fn repository_without_credentials(&self) -> Option<String> {
        let entries = || self.of_repository().filter(|it| !it.is_in(INCLUDES));
        entries().find(|it| it.public() != Some(written(&it.key, &it.value)))?;
        Some(entries().filter_map(ConfigEntry::public).collect())
    }

    /// The file that a setting such as `core.excludesfile` names, or else Git's default for it.
    /// The repository's own value is passed over, since a command that is still running may have
    /// written it.
    pub fn file(&self, key: &str, default_name: &str) -> Option<PathBuf> {
        let is_users = |it: &&ConfigEntry| matches!(&*it.scope, "system" | "global");
        let Some(entry) = self.0.iter().filter(is_users).rfind(|it| it.key == key) else {
            let named = std::env::var_os("XDG_CONFIG_HOME").filter(|it| !it.is_empty());
            let folder = named.map(PathBuf::from);
            let folder = folder.or_else(|| Some(std::env::home_dir()?.join(".config")))?;
            return Some(folder.join("git").join(default_name));
        };
        match entry.value.strip_prefix("~/") {
            Some(rest) => Some(std::env::home_dir()?.join(rest)),
            None => Some(PathBuf::from(&entry.value)).filter(|it| it.is_absolute()),
        }
    }

    fn of_repository(&self) -> impl Iterator<Item = &ConfigEntry> {
        self.0.iter().filter(|entry| entry.scope == "local")
    }
}

impl ConfigEntry {
    fn is_in(&self, list: &str) -> bool {
        let (section, subsection, name) = parts(&self.key);
        let start = format!("{section}{}", if subsection.is_some() { ".*." } else { "." });
        let mut ends = list.split_whitespace().filter_map(|it| it.strip_prefix(&start));
        ends.any(|end| end == name || end == "*")
    }

    /// As text for a file, with no account in any URL. `None` if it holds another secret.
    fn public(&self) -> Option<String> {
        let value = without_accounts(&self.value);
        let is_secret = self.is_in(CREDENTIALS)
            || without_accounts(&self.key) != self.key
            || !secret_spans(&value).is_empty()
            || !self.is_in(HABITS) && is_secret_under(parts(&self.key).2, &value);
        (!is_secret).then(|| written(&self.key, &value))
    }
}

/// Over HTTP a token may stand where the user's name does. Elsewhere only a password is secret.
fn without_accounts(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut kept = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let authority = piece.split(['/', ' ']).next().unwrap_or_default();
        let account = authority.rsplit_once('@').map(|(account, _)| account);
        let is_http = kept.ends_with("http") || kept.ends_with("https");
        let secret = account.filter(|account| is_http || account.contains(':'));
        kept += "://";
        kept += secret.and_then(|account| piece.get(account.len() + 1..)).unwrap_or(piece);
    }
    kept
}

/// The section, the subsection and the name.
fn parts(key: &str) -> (&str, Option<&str>, &str) {
    let (section, rest) = key.split_once('.').unwrap_or((key, ""));
    rest.rsplit_once('.')
        .map_or((section, None, rest), |(middle, name)| (section, Some(middle), name))
}

/// As a section of its own.
fn written(key: &str, value: &str) -> String {
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
    };
    let (section, subsection, name) = parts(key);
    let subsection = subsection.map(|it| format!(" {}", quoted(it))).unwrap_or_default();
    format!("[{section}{subsection}]\n\t{name} = {}\n", quoted(value))
}

/// A line of an ignore file that fits this path from the top, and no other.
pub(crate) fn ignore_line(path: &[u8]) -> Vec<u8> {
    let escaped = path.iter().flat_map(|&byte| match byte {
        b'\n' | b'\r' => vec![b'?'],
        b'*' | b'?' | b'[' | b'\\' | b' ' => vec![b'\\', byte],
        _ => vec![byte],
    });
    b"\n/".iter().copied().chain(escaped).chain(*b"\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn local(settings: &[(&str, &str)]) -> UserConfig {
        let entries = settings.iter().map(|(key, value)| format!("local\0{key}\n{value}\0"));
        UserConfig::parse(&entries.collect::<String>())
    }

    #[test]
    fn no_form_of_credential_is_passed_on() {
        for setting in [
            ("remote.origin.url", "https://ann:Zk8q2LmP@example.org/a.git"),
            ("remote.origin.url", "https://Zk8q2LmP@example.org/a.git"),
            ("http.proxy", "socks5://ann:Zk8q2LmP@example.org"),
            ("http.https://example.org/.extraheader", "X-Pass: Zk8q2LmP"),
            ("url.https://Zk8q2LmP@example.org/.insteadof", "https://example.org/"),
            ("credential.helper", "!echo Zk8q2LmP"),
            ("alias.up", "push https://ann:Zk8q2LmP@example.org/a.git"),
            ("github.token", "Zk8q2LmP0v7XwZk8q2LmP"),
        ] {
            let config = local(&[setting]);
            let own = config.repository_without_credentials().expect(setting.0);
            let all = own + &config.habits(&[]) + &config.for_private_dir(true);
            assert!(!all.contains("Zk8q2LmP"), "{all}");
        }
    }

    #[test]
    fn an_ordinary_repository_keeps_its_own_file() {
        let config = local(&[
            ("remote.origin.url", "ssh://git@example.org/a.git"),
            ("remote.mine.url", "git@example.org:ann/a.git"),
            ("remote.mine.fetch", "+refs/heads/*:refs/remotes/mine/*"),
            ("branch.v1.2.merge", "refs/heads/v1.2"),
            ("user.email", "12345+ann@users.noreply.example.org"),
        ]);
        assert_eq!(config.repository_without_credentials(), None);
        assert!(config.for_private_dir(true).contains("[branch \"v1.2\"]\n\tmerge = "));
    }
}
