//! The files from which coding CLIs take their own permissions, hooks and servers. Whoever writes one
//! can run commands on the host, the next time that a CLI starts there.

use std::io::Read;
use std::path::Path;

use serde_json::{Map, Value};
use tokio::sync::mpsc::{UnboundedReceiver, WeakUnboundedSender};
use volery_coders::{Answer, Call, Deed, Ending, News, Order};
use volery_core::Worktree;
use volery_spec::AgentKind;
use volery_worktrees::Repo;

use super::Tiding;
use crate::host::git_tree;

/// At any depth.
const NAMES: [&str; 10] = [
    ".agent",
    ".agents",
    ".claude",
    ".codex",
    ".gemini",
    ".mcp.json",
    ".opencode",
    ".pi",
    "opencode.json",
    "opencode.jsonc",
];

/// These CLIs also read these, which are common in code that has nothing to do with them.
const LOADERS: ([&str; 3], [&str; 2]) =
    (["gemini", "opencode", "antigravity"], [".env", "bunfig.toml"]);

/// At the top of the user's checkout, these are read-only to the sandbox. Skills and notes are not.
pub(crate) const PROTECTED: [&str; 9] = [
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex",
    ".gemini",
    ".mcp.json",
    ".opencode",
    ".pi",
    "opencode.json",
    "opencode.jsonc",
];

pub(super) const CALL: &str = "load_settings";
/// No adapter numbers a question this high.
const QUESTION: u64 = u64::MAX;
const SHOWN_BYTES: u64 = 16 << 10;

/// `path` is relative to a workspace.
pub(super) fn is_setting(path: &Path) -> bool {
    path.iter().any(|part| NAMES.iter().any(|name| part.eq_ignore_ascii_case(name)))
}

/// Asks a person before a CLI starts among settings that an agent wrote. `orders` leads to `inbox`.
pub(super) async fn clear(
    tree: &Worktree,
    kind: &AgentKind,
    (orders, inbox): (&WeakUnboundedSender<Order>, &mut UnboundedReceiver<Order>),
    tell: &impl Fn(Tiding),
) -> Result<(), Ending> {
    let files = foreign(tree, kind).await.map_err(|error| Ending::Failed(error.to_string()))?;
    if files.is_empty() {
        return Ok(());
    }
    let names = files.keys().cloned().collect::<Vec<_>>().join(", ");
    let call = Call { name: CALL.into(), arguments: files.into() };
    tell(Tiding::News(News::Asks { question: QUESTION, call, deed: Deed::Other }));
    let mut early = Vec::new();
    loop {
        match inbox.recv().await.ok_or(Ending::Interrupted)? {
            Order::Answer { answer: Answer::Allow, .. } => break,
            Order::Answer { answer: Answer::Deny(why), .. } => {
                return Err(Ending::Failed(format!(
                    "it was not started, since an agent has changed {names} in its worktree. {why}"
                )));
            }
            other => early.push(other),
        }
    }
    let orders = orders.upgrade().ok_or(Ending::Interrupted)?;
    early.into_iter().try_for_each(|order| orders.send(order)).map_err(|_| Ending::Interrupted)
}

/// With their text.
async fn foreign(
    tree: &Worktree,
    kind: &AgentKind,
) -> Result<Map<String, Value>, volery_worktrees::Error> {
    let loads = |path: &Path| {
        LOADERS.0.contains(&kind.as_str()) && LOADERS.1.iter().any(|name| path.ends_with(name))
    };
    let paths = Repo::reopen(&tree.checkout).await?.foreign_paths(&git_tree(tree)).await?;
    let shown = |path: &Path| {
        let (file, mut bytes) = (tree.path.join(path), Vec::new());
        // A link is not followed: it could lead to a file that no journal should hold.
        let is_plain =
            file.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() <= SHOWN_BYTES);
        match is_plain
            && std::fs::File::open(&file).and_then(|mut file| file.read_to_end(&mut bytes)).is_ok()
        {
            true => String::from_utf8_lossy(&bytes).into(),
            false => format!("(not shown; see {})", file.display()).into(),
        }
    };
    let settings = paths.iter().filter(|path| is_setting(path) || loads(path));
    Ok(settings.map(|path| (path.to_string_lossy().into(), shown(path))).collect())
}
