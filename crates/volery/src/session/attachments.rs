//! Files and images that go with a message, and the `@path` that names one.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use volery_core::{Attached, Image};
use volery_project::wording::attachments::append_text;
use volery_project::{Command, UserMessage};
use volery_runtime::{ChatContext, Consent, FileContent};
use volery_spec::{Priority, ToolError};
use volery_tools::ToolImage;

use super::ChatSession;
use crate::exit::Failure;

const MOST_ATTACHMENTS: usize = 20;
/// Providers refuse a request of 20 to 32 MB, and the images stay in every later one.
const MOST_IMAGE_BYTES: usize = 15 << 20;
const MOST_FILES: usize = 100_000;

#[derive(Debug, PartialEq)]
pub enum Attachment {
    /// It is read with the agent's rights.
    File {
        path: PathBuf,
        lines: Option<RangeInclusive<usize>>,
    },
    /// An editor's text, perhaps of a file that it has not saved.
    Text {
        name: String,
        path: Option<PathBuf>,
        text: String,
    },
    Image {
        path: Option<PathBuf>,
        base64: String,
    },
}

impl ChatSession {
    pub fn chat_context(&self) -> Result<ChatContext, Failure> {
        let id = self.id.as_ref().unwrap_or(&self.agent);
        Ok(ChatContext::open(&self.dir, &self.view.project()?, id)?)
    }

    /// Where a relative path starts: the working directory, if the agent works there.
    fn base_folder(&self) -> Result<PathBuf, Failure> {
        let workspace = self.chat_context()?.workspace().to_owned();
        Ok(if self.context.cwd.starts_with(&workspace) {
            self.context.cwd.clone()
        } else {
            workspace
        })
    }

    /// What `@` can be completed to. Folders end in a slash.
    pub fn file_names(&self) -> Result<Vec<String>, Failure> {
        let base = self.base_folder()?;
        let mut walk = ignore::WalkBuilder::new(&base);
        walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
        let names = walk.build().flatten().skip(1).filter_map(|entry| {
            let name = entry.path().strip_prefix(&base).ok()?.to_str()?;
            Some(format!("{name}{}", if entry.file_type()?.is_dir() { "/" } else { "" }))
        });
        Ok(names.take(MOST_FILES).collect())
    }

    /// The files that the text names with `@`, and the words that look like a path but name none.
    pub fn mentioned(&self, text: &str) -> Result<(Vec<Attachment>, Vec<String>), Failure> {
        let (mut found, mut missing, words) = (Vec::new(), Vec::new(), mentions(text));
        if words.is_empty() {
            return Ok((found, missing));
        }
        let base = self.base_folder()?;
        for word in words {
            match locate(word, &base) {
                Some(file) if found.contains(&file) => {}
                Some(file) => found.push(file),
                None => missing
                    .extend(word.trim_end_matches('.').contains(['/', '.']).then(|| word.into())),
            }
        }
        Ok((found, missing))
    }

    /// As [`Self::say`]. Returns a line about each attachment. If one is refused, nothing is sent.
    pub async fn say_with(
        &mut self,
        words: String,
        attachments: Vec<Attachment>,
        consent: Consent,
    ) -> Result<Vec<String>, Failure> {
        if attachments.is_empty() {
            return self.say(words).await.map(|()| Vec::new());
        }
        let not_sent = |why: &dyn std::fmt::Display| {
            Failure::usage(format!("the message was not sent. {why}"))
        };
        if attachments.len() > MOST_ATTACHMENTS {
            return Err(not_sent(&format!("It can have at most {MOST_ATTACHMENTS} attachments")));
        }
        let to = Some(self.open().await?.to_string());
        let (context, spec) = (self.chat_context()?, self.view.spec()?);
        let is_coder =
            spec.member(self.agent.as_str()).is_some_and(|it| it.entry.coder().is_some());
        let (mut text, mut images, mut summaries) = (words.clone(), Vec::new(), Vec::new());
        for attachment in attachments {
            let is_own_file = matches!(&attachment, Attachment::File { path, .. } if path.starts_with(context.workspace()));
            let (name, content) =
                read(&context, attachment, consent).await.map_err(|why| not_sent(&why))?;
            if is_coder && content.image.is_some() && !is_own_file {
                return Err(not_sent(&"A coding CLI can open only an image in its workspace"));
            }
            summaries.push(summary(&name, &content));
            append_text(&mut text, &name, &content.text);
            images.extend(content.image.filter(|_| !is_coder));
        }
        if images.iter().map(|image| image.base64.len()).sum::<usize>() > MOST_IMAGE_BYTES {
            return Err(not_sent(&"Its images come to over 15 MiB, once encoded"));
        }
        let attached = Some(Attached { words, files: Vec::new(), images });
        self.send(Command::Converse(UserMessage { to, priority: Priority::P1, text, attached }))
            .await?;
        context.mark_sent();
        Ok(summaries)
    }
}

/// Also gives the name by which the agent knows it.
async fn read(
    context: &ChatContext,
    attachment: Attachment,
    consent: Consent,
) -> Result<(String, FileContent), ToolError> {
    let name = |path: &Path| {
        let within = path.strip_prefix(context.workspace()).unwrap_or(path).to_string_lossy();
        if within.is_empty() { ".".into() } else { within.into_owned() }
    };
    if let Attachment::Text { path: Some(path), .. } | Attachment::Image { path: Some(path), .. } =
        &attachment
    {
        context.check(path)?;
    }
    Ok(match attachment {
        Attachment::File { path, lines } => {
            (name(&path), context.read(&path, lines, consent).await?)
        }
        Attachment::Text { name, text, .. } => {
            (name, FileContent { text: context.masked(text).await, image: None })
        }
        Attachment::Image { path, base64 } => {
            let (text, ToolImage { media_type, base64 }) =
                ToolImage::decode(&base64).map_err(|why| format!("An attachment {why}"))?;
            let image = Some(Image { media_type, base64 });
            (path.map_or("image".into(), |path| name(&path)), FileContent { text, image })
        }
    })
}

fn summary(name: &str, FileContent { text, image }: &FileContent) -> String {
    // The file tool ends with a note in brackets if it has left something out.
    match (text.lines().last().filter(|last| last.starts_with('[')), text.lines().count()) {
        (Some(note), _) if image.is_some() => format!("attached {name} {note}"),
        (Some(note), lines @ 2..) => format!("attached {name}, {} lines {note}", lines - 1),
        (_, 1) => format!("attached {name}, 1 line"),
        (_, lines) => format!("attached {name}, {lines} lines"),
    }
}

/// How a user names this path in a message.
pub fn mention(path: &str) -> String {
    if path.contains(char::is_whitespace) { format!("@\"{path}\"") } else { format!("@{path}") }
}

/// What follows each `@` that starts a word: up to the next space, or what stands in double quotes.
fn mentions(text: &str) -> Vec<&str> {
    let starts = text.match_indices('@').filter_map(|(at, _)| {
        let before = text.get(..at)?.chars().next_back();
        // Scripts such as Chinese put no space before a word.
        let starts_word = before.is_none_or(|c| c.is_whitespace() || c == '(' || !c.is_ascii());
        text.get(at + 1..).filter(|_| starts_word)
    });
    let words = starts.filter_map(|rest| match rest.strip_prefix('"') {
        Some(quoted) => Some(quoted.split_once('"')?.0),
        None => rest.split(char::is_whitespace).next(),
    });
    words.filter(|word| !word.is_empty()).collect()
}

/// The word names a path, perhaps with lines as in `a.rs:10-20`, and perhaps before punctuation.
fn locate(word: &str, base: &Path) -> Option<Attachment> {
    let existing = |name: &str| {
        let path = match name.strip_prefix("~/") {
            Some(rest) => std::env::home_dir()?.join(rest),
            None => base.join(name),
        };
        (!name.is_empty() && path.symlink_metadata().is_ok()).then_some(path)
    };
    let sentence = word.split(['，', '。', '、', '；', '：', '！', '？', '）']).next()?;
    let bare = sentence.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '\'', '"']);
    if let Some(path) = existing(word).or_else(|| existing(bare)) {
        return Some(Attachment::File { path, lines: None });
    }
    let (name, range) = bare.rsplit_once(':')?;
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let lines = first.parse().ok().filter(|first| *first > 0)?..=last.parse().ok()?;
    Some(Attachment::File {
        path: existing(name)?,
        lines: Some(Some(lines).filter(|it| !it.is_empty())?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_starts_a_word_and_leaves_its_punctuation() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["a.rs", "my notes.md", "鸟.txt"] {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        let text = "ann@a.rs @ @bob (@a.rs), @\"my notes.md\" 看@鸟.txt，好 @a.rs:2-4. @a.rs:4-2";
        let found: Vec<_> =
            mentions(text).into_iter().filter_map(|word| locate(word, folder.path())).collect();
        let file = |name, lines| Attachment::File { path: folder.path().join(name), lines };
        let whole = ["a.rs", "my notes.md", "鸟.txt"].map(|name| file(name, None));
        assert_eq!(found[..3], whole);
        assert_eq!(found[3..], [file("a.rs", Some(2..=4))]);
    }
}
