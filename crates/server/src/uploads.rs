//! The user's uploads. They are stored in the `user` folder of the artifacts, which every agent can
//! read and none can write, since no agent may have that name. These functions block.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;
use sha2::{Digest, Sha256};
use volery_core::Attached;
use volery_project::ProjectDir;
use volery_project::wording::attachments;
use volery_spec::text::hex;
use volery_spec::{AgentSpec, Spec, Tool, USER, text};

use crate::folder::Folder;
use crate::{Problem, artifacts};

const ID_BYTES: usize = 8;
const NAME_BYTES: usize = 120;
const MOST_ATTACHMENTS: usize = 20;
/// The most of one file that goes into a message.
const QUOTED_BYTES: u64 = 256 << 10;

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Upload {
    /// The same name and content always get the same id.
    id: String,
    /// The name as it is stored, with only letters, digits, `.`, `-` and `_`.
    name: String,
    bytes: usize,
    /// The file's path among the artifacts.
    path: String,
}

/// Makes a name safe to use as one word in a path, a shell and a prompt. A long name is cut at the
/// front, to keep its extension.
fn safe_name(given: &str) -> String {
    let last = given.rsplit(['/', '\\']).next().unwrap_or_default();
    let name = last.replace(|c: char| !c.is_alphanumeric() && !matches!(c, '.' | '-'), "_");
    let name = text::tail(&name, NAME_BYTES).trim_start_matches(['.', '-']);
    if name.is_empty() { "file" } else { name }.into()
}

pub(crate) fn store(dir: &ProjectDir, name: &str, bytes: &[u8]) -> Result<Upload, Problem> {
    let name = safe_name(name);
    let digest = Sha256::new().chain_update(&name).chain_update("/").chain_update(bytes);
    let id = hex(&digest.finalize()[..ID_BYTES]);
    std::fs::create_dir_all(dir.artifacts())?;
    Folder::create(&dir.artifacts(), &[USER, &id])?.write(&name, bytes)?;
    Ok(Upload { path: format!("{USER}/{id}/{name}"), id, name, bytes: bytes.len() })
}

fn find(dir: &ProjectDir, id: &str) -> Result<artifacts::Artifact, Problem> {
    let is_id = id.len() == 2 * ID_BYTES && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let listing = is_id.then(|| artifacts::list(dir, &format!("{USER}/{id}"), None, usize::MAX));
    let mut files = listing.and_then(Result::ok).unwrap_or_default().items.into_iter();
    files.find(|file| !file.name.starts_with('.')).ok_or_else(|| {
        Problem::missing("upload", id)
            .remedy("Send the file to `uploads` first, and pass the `id` of the answer.")
    })
}

/// Appends each file's path to `body`, or the file's text if the agent has no tool to open it.
pub(crate) fn attach(
    dir: &ProjectDir,
    (spec, agent): (&Spec, &AgentSpec),
    mut body: String,
    ids: &[String],
) -> Result<(String, Option<Attached>), Problem> {
    if ids.len() > MOST_ATTACHMENTS {
        return Err(Problem::invalid(format!(
            "a message can have at most {MOST_ATTACHMENTS} attachments"
        )));
    }
    let is_coder = agent.coder().is_some();
    let can_open =
        is_coder || [Tool::FileRead, Tool::Shell].iter().any(|it| spec.grants(agent, *it));
    let artifacts = dir.artifacts();
    let backend = volery_sandbox::backend(spec.backend.kind);
    // A coding CLI knows its folders by their real paths.
    let top = if is_coder {
        &artifacts
    } else {
        backend.command_path(&artifacts, Path::new("/artifacts"))
    };
    let mut attached = Attached { words: body.clone(), files: Vec::new(), images: Vec::new() };
    for id in ids {
        let artifacts::Artifact { name, path, bytes, .. } = find(dir, id)?;
        if can_open {
            attachments::append_file(&mut body, &top.join(&path), bytes);
            attached.files.push(path);
            continue;
        }
        let content = String::from_utf8(artifacts::read(dir, &path, QUOTED_BYTES)?.start).ok();
        let Some(content) = content.filter(|it| bytes <= QUOTED_BYTES && !it.contains('\0')) else {
            let why = format!(
                "this agent has no tool to open `{name}` with, and only UTF-8 text of up to 256 KiB can go into the message"
            );
            return Err(Problem::invalid(why).remedy("Add `file.read` to the agent's tools."));
        };
        attachments::append_text(&mut body, &name, &content);
    }
    Ok((body, (!ids.is_empty()).then_some(attached)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_becomes_one_harmless_word_and_keeps_its_extension() {
        for (given, stored) in [
            ("C:\\Users\\me\\notes 1.txt", "notes_1.txt"),
            ("../../.env", "env"),
            ("--force", "force"),
            ("$(date)`.md", "__date__.md"),
            ("鸟类.csv", "鸟类.csv"),
            ("folder/", "file"),
        ] {
            assert_eq!(safe_name(given), stored);
        }
        let long = safe_name(&format!("{}.pdf", "鸟".repeat(100)));
        assert!(long.len() <= NAME_BYTES && long.ends_with("鸟.pdf"), "{long}");
    }
}
