//! Which CLI an `agent_kind` means, and where its program is.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use volery_sandbox::{Program, find_program, is_program};
use volery_spec::{Adapter, AdapterProtocol, AgentKind, NotReady, Tool, Vendor};

use crate::{Installation, Launch};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CliKind {
    Claude,
    Codex,
    Gemini,
    OpenCode,
    Antigravity,
    Pi,
    Acp,
    Command,
}

impl CliKind {
    /// A written `protocol` wins over a known name.
    pub(crate) fn of(kind: &AgentKind, adapter: &Adapter) -> Result<Self, NotReady> {
        match adapter.protocol {
            Some(AdapterProtocol::Acp) => Ok(Self::Acp),
            Some(AdapterProtocol::Command) => Ok(Self::Command),
            None => Ok(Self::known(kind).ok_or_else(|| {
                format!(
                    "`{kind}` is no known CLI: set `adapters.{kind}.protocol` to `acp` or `command`"
                )
            })?),
        }
    }

    fn known(kind: &AgentKind) -> Option<Self> {
        Some(match kind.as_str() {
            "claude-code" => Self::Claude,
            "codex" => Self::Codex,
            "gemini" => Self::Gemini,
            "opencode" => Self::OpenCode,
            "antigravity" => Self::Antigravity,
            "pi" => Self::Pi,
            _ => return None,
        })
    }

    /// Its program's name, and what to install to get it.
    fn product(self) -> Option<(&'static str, &'static str)> {
        Some(match self {
            Self::Claude => ("claude", "Claude Code (npm package `@anthropic-ai/claude-code`)"),
            Self::Codex => ("codex", "Codex (npm package `@openai/codex`)"),
            Self::Gemini => ("gemini", "Gemini CLI (npm package `@google/gemini-cli`)"),
            Self::OpenCode => ("opencode", "OpenCode (npm package `opencode-ai`)"),
            Self::Antigravity => ("agy", "Antigravity CLI 1.5 or later"),
            Self::Pi => ("pi", "pi (npm package `@earendil-works/pi-coding-agent`)"),
            Self::Acp | Self::Command => return None,
        })
    }
}

/// The CLI's program, or a message that says what to install.
pub fn locate(
    kind: &AgentKind,
    adapter: &Adapter,
    path: &OsStr,
    root: &Path,
) -> Result<PathBuf, NotReady> {
    let key = format!("`adapters.{kind}.command`");
    let (name, advice) = match (&adapter.command, CliKind::known(kind).and_then(CliKind::product)) {
        (Some(command), _) => (command.as_str(), format!("install it, or correct {key}")),
        (None, Some((name, product))) => (name, format!("install {product}, or set {key}")),
        (None, None) => return Err(format!("`{kind}` has no program: set {key}").into()),
    };
    if name.contains('/') {
        let file = root.join(name);
        return match is_program(&file) {
            true => Ok(file),
            false => {
                Err(format!("`{}` is not an executable file: {advice}", file.display()).into())
            }
        };
    }
    find_program(name, path).ok_or_else(|| format!("`{name}` is not on PATH: {advice}").into())
}

/// The name or the path of the CLI's program, as it is configured.
pub fn program_name<'a>(kind: &AgentKind, adapter: &'a Adapter) -> Option<&'a str> {
    let known = CliKind::known(kind).and_then(CliKind::product).map(|(name, _)| name);
    adapter.command.as_deref().or(known)
}

/// The one vendor whose key the CLI may be given.
pub fn own_vendor(kind: &AgentKind, model: Option<&str>) -> Option<&'static Vendor> {
    Vendor::named(match CliKind::known(kind)? {
        CliKind::Claude => "anthropic",
        CliKind::Codex => "openai",
        CliKind::Gemini | CliKind::Antigravity => "google",
        CliKind::OpenCode | CliKind::Pi => model?.split_once('/')?.0,
        CliKind::Acp | CliKind::Command => return None,
    })
}

impl Launch {
    /// The CLI with the user's own arguments.
    pub(crate) fn program(&self) -> Program {
        Program {
            name: program_name(&self.kind, &self.adapter).unwrap_or(self.kind.as_str()).into(),
            args: self.adapter.args.clone(),
            cwd: self.cwd.clone(),
            env: self.env.clone(),
        }
    }

    /// What its program needs, as found in the user's environment, which `env` must still be. Blocks.
    pub fn installation(&self) -> Installation {
        Installation::of(&self.program())
    }

    /// Whether its permission requests come to Volery. In a pane they go to whoever watches.
    pub(crate) fn asks_volery(&self) -> bool {
        !self.bypass && !self.in_pane
    }

    /// Whether a rule under `ask` or `deny` is about every call of this tool.
    pub(crate) fn has_rule_for_all(&self, tool: Tool) -> bool {
        let mut rules = self.rules.deny.iter().chain(self.rules.written_ask());
        rules.any(|rule| rule.topic().is_none() && rule.names(&tool.into()))
    }

    /// Whether it needs to ask nobody in its pane, provided that it is confined.
    pub(crate) fn is_free_in_pane(&self) -> bool {
        let tools = [Tool::Shell, Tool::FileWrite, Tool::FilePatch];
        self.in_pane && self.in_worktree && !tools.into_iter().any(|it| self.has_rule_for_all(it))
    }

    pub(crate) fn model_flag(&self) -> Option<String> {
        self.model.as_ref().map(|model| format!("--model={model}"))
    }

    /// Writes a file in `scratch` that only its owner can read, and returns its path.
    pub(crate) fn write(&self, name: &str, text: &str) -> Result<String, NotReady> {
        let path = self.scratch.join(name);
        let write = || -> io::Result<()> {
            std::fs::create_dir_all(path.parent().unwrap_or(&self.scratch))?;
            let mut file = tempfile::NamedTempFile::new_in(&self.scratch)?;
            file.write_all(text.as_bytes())?;
            file.persist(&path)?;
            Ok(())
        };
        write().map_err(|error| format!("cannot write `{}`: {error}", path.display()))?;
        Ok(path.display().to_string())
    }

    /// For a CLI that has no other way to take instructions.
    pub(crate) fn instructed(&self, prompt: &str) -> String {
        match self.instructions.trim_end() {
            "" => prompt.to_owned(),
            instructions => format!("{instructions}\n\n{prompt}"),
        }
    }
}
