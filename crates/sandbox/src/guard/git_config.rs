//! Reads Git's configuration files as Git does, and knows which settings run nothing.

use std::iter::Peekable;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct GitSetting {
    /// In lower case, like `key`.
    section: String,
    subsection: Option<String>,
    key: String,
    /// `None` is a key with no `=`.
    value: Option<String>,
}

/// As `section.key`, or `section.*.key` with a subsection. A last `*` is any key.
///
/// Git has too many settings that run a program to list those, and each release adds more.
const HARMLESS: &str = "advice.* author.email author.name branch.autosetupmerge \
    branch.autosetuprebase branch.*.description branch.*.gh-merge-base \
    branch.*.github-pr-base-branch branch.*.github-pr-owner-number branch.*.merge branch.*.rebase \
    branch.*.vscode-merge-base color.* color.*.* commit.gpgsign committer.email committer.name \
    core.autocrlf core.bare core.compression core.eol core.filemode core.ignorecase \
    core.logallrefupdates core.longpaths core.precomposeunicode core.quotepath \
    core.repositoryformatversion core.safecrlf core.sparsecheckout core.sparsecheckoutcone \
    core.symlinks core.untrackedcache diff.renames extensions.objectformat \
    extensions.partialclone extensions.refstorage extensions.relativeworktrees \
    extensions.worktreeconfig fetch.prune gc.auto index.sparse index.version init.defaultbranch \
    lfs.repositoryformatversion lfs.*.access lfs.*.locksverify maintenance.auto \
    merge.conflictstyle merge.ff options.allow-empty options.allow-empty-message options.allow-ff \
    options.default-msg-cleanup options.edit options.keep-redundant-commits options.mainline \
    options.no-commit options.record-origin options.signoff options.strategy-option pull.ff \
    pull.rebase push.autosetupremote push.default rebase.autosquash rebase.autostash \
    remote.*.fetch remote.*.mirror remote.*.partialclonefilter remote.*.promisor remote.*.prune \
    remote.*.tagopt rerere.enabled safe.directory submodule.active submodule.*.active \
    submodule.*.branch submodule.*.ignore tag.gpgsign user.email user.name";

const ADDRESSES: [&str; 4] =
    ["branch.*.pushremote", "branch.*.remote", "remote.*.url", "submodule.*.url"];

impl GitSetting {
    /// With `*` for a subsection.
    pub fn name(&self) -> String {
        let middle = if self.subsection.is_some() { ".*." } else { "." };
        format!("{}{middle}{}", self.section, self.key)
    }

    pub fn value(&self) -> &str {
        self.value.as_deref().unwrap_or_default()
    }

    pub fn is_harmless(&self) -> bool {
        let (name, value) = (self.name(), self.value());
        if ADDRESSES.contains(&&*name) {
            // `ext::sh …` runs what follows.
            return !value.contains("::") && !value.starts_with('-');
        }
        let any_key = format!("{}*", name.strip_suffix(&self.key).unwrap_or_default());
        HARMLESS.split_whitespace().any(|it| it == name || it == any_key)
    }

    /// Whether it names a repository on this machine, whose hooks a push would run.
    pub fn is_local_address(&self) -> bool {
        let value = self.value();
        let before_slash = value.split('/').next().unwrap_or_default();
        ADDRESSES.contains(&&*self.name())
            && (value.starts_with("file:") || value.contains('/') && !before_slash.contains(':'))
    }

    /// As a section of its own.
    pub fn written(&self) -> String {
        let quoted = |text: &str| {
            format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
        };
        let subsection = self.subsection.as_deref().map(|it| format!(" {}", quoted(it)));
        let value = self.value.as_deref().map(|it| format!(" = {}", quoted(it)));
        let (subsection, value) = (subsection.unwrap_or_default(), value.unwrap_or_default());
        format!("[{}{subsection}]\n\t{}{value}\n", self.section, self.key)
    }
}

/// The settings up to the first mistake, and whether there was none.
pub(super) fn parse(bytes: &[u8]) -> (Vec<GitSetting>, bool) {
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
    let mut settings = Vec::new();
    let mut rest = text.strip_prefix('\u{feff}').unwrap_or(&text).chars().peekable();
    let is_whole = read(&mut rest, &mut settings).is_some() && !text.contains('\0');
    (settings, is_whole)
}

type Rest<'a> = Peekable<std::str::Chars<'a>>;

fn read(rest: &mut Rest<'_>, settings: &mut Vec<GitSetting>) -> Option<()> {
    let mut heading = None;
    while let Some(&next) = rest.peek() {
        match next {
            ' ' | '\t' | '\r' | '\n' => drop(rest.next()),
            '#' | ';' => drop(rest.find(|c| *c == '\n')),
            '[' => heading = Some(read_heading(rest)?),
            'a'..='z' | 'A'..='Z' => {
                let (section, subsection) = heading.clone()?;
                let key = word(rest, "-");
                let value = match rest.find(|c| !matches!(c, ' ' | '\t')) {
                    None | Some('\n') => None,
                    Some('=') => Some(read_value(rest)?),
                    Some(_) => return None,
                };
                settings.push(GitSetting { section, subsection, key, value });
            }
            _ => return None,
        }
    }
    Some(())
}

fn word(rest: &mut Rest<'_>, marks: &str) -> String {
    let is_part = |c: &char| c.is_ascii_alphanumeric() || marks.contains(*c);
    std::iter::from_fn(|| rest.next_if(is_part)).map(|c| c.to_ascii_lowercase()).collect()
}

fn read_heading(rest: &mut Rest<'_>) -> Option<(String, Option<String>)> {
    rest.next();
    let name = word(rest, "-.");
    match rest.next()? {
        ']' => Some(match name.split_once('.') {
            Some((section, subsection)) => (section.into(), Some(subsection.into())),
            None => (name, None),
        }),
        ' ' | '\t' if !name.contains('.') => {
            rest.find(|c| !matches!(c, ' ' | '\t')).filter(|c| *c == '"')?;
            let mut subsection = String::new();
            loop {
                match rest.next()? {
                    '"' => break,
                    '\n' => return None,
                    '\\' => subsection.push(rest.next().filter(|c| *c != '\n')?),
                    c => subsection.push(c),
                }
            }
            (rest.next()? == ']').then_some((name, Some(subsection)))
        }
        _ => None,
    }
}

fn read_value(rest: &mut Rest<'_>) -> Option<String> {
    let (mut value, mut blanks, mut is_quoted) = (String::new(), String::new(), false);
    loop {
        match rest.next().unwrap_or('\n') {
            '\n' => return (!is_quoted).then_some(value),
            '#' | ';' if !is_quoted => {
                rest.find(|c| *c == '\n');
                return Some(value);
            }
            ' ' | '\t' | '\r' if !is_quoted && value.is_empty() => {}
            c @ (' ' | '\t' | '\r') if !is_quoted => blanks.push(c),
            c => {
                value += &std::mem::take(&mut blanks);
                match c {
                    '"' => is_quoted = !is_quoted,
                    '\\' => match rest.next().unwrap_or('\n') {
                        '\n' => {}
                        'n' => value.push('\n'),
                        't' => value.push('\t'),
                        'b' => value.push('\u{8}'),
                        c @ ('\\' | '"') => value.push(c),
                        _ => return None,
                    },
                    c => value.push(c),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `None` if Git refuses the text.
    fn by_git(text: &str) -> Option<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let mut git = std::process::Command::new("git");
        let said = git.args(["config", "-z", "--list", "-f"]).arg(file.path()).output().unwrap();
        said.status.success().then(|| String::from_utf8(said.stdout).unwrap())
    }

    #[test]
    fn it_reads_and_writes_what_git_does() {
        for text in [
            "[core] fsmonitor = x",
            "\u{feff}[Core]\r\n\tPager=less -R ; remark\r\n[user]name\n",
            "[user]\nname = a\\\n[core]\\\npager = b\n",
            "[user]\nname = a # remark \\\n[core]\npager = b\n",
            "# remark \\\n[alias]x=\"!a;b\" c\n",
            "[user]\nname = a\r[core]pager = b\n",
            "[remote \"a\\\"]\"][Remote.Old]url = \"x\\ny\\\\\"\n",
            "[user]\nname = \"open\n[core]\npager = b\n",
            "[user]\nname = \\x\n",
            "[user]\nname x\n",
            "[remote \"a\" ]\nurl = x\n",
        ] {
            let (settings, is_whole) = parse(text.as_bytes());
            let written: String = settings.iter().map(GitSetting::written).collect();
            assert_eq!(is_whole.then(|| by_git(&written).unwrap()), by_git(text), "{text:?}");
        }
    }
}
