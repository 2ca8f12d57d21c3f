//! One entry of `allow`, `ask` or `deny`, and which calls it fits.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::facts::{CallFacts, Escape};
use super::patterns::{CommandPrefix, Match, PathGlob};
use super::targets::{Redirect, Targets};
use crate::{SitePattern, Tool, ToolEffect, ToolName, ToolPattern, Topic};

/// A tool pattern, or a map that says more.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Rule {
    Tool(ToolPattern),
    Narrow(Box<Conditions>),
}

/// A rule that says more than a tool's name. It has at most one of `path`, `host` and `command`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Conditions {
    /// The tools that it is about. Unwritten: every tool that the other keys can speak of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<ToolPattern>,
    /// A glob, for `file.read`, `file.write`, `file.patch`, `ls`, `glob` and `grep`. See
    /// docs/reference/permissions.md#paths.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<PathGlob>,
    /// For `web.fetch`, `request_*` and the two web searches. See docs/reference/permissions.md#hosts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<SitePattern>,
    /// For `shell.exec`. See docs/reference/permissions.md#commands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<CommandPrefix>,
    /// Under `allow`: also when the call asks for the network. With no other key, it covers every
    /// command.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub network: bool,
    /// Under `allow`: also when there is no sandbox, as for a coding CLI with `sandbox: false`. With no
    /// other key, it covers every command.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unsandboxed: bool,
}

impl From<&str> for Rule {
    fn from(pattern: &str) -> Self {
        Self::Tool(pattern.into())
    }
}

impl Rule {
    pub fn tool(&self) -> Option<&ToolPattern> {
        match self {
            Self::Tool(pattern) => Some(pattern),
            Self::Narrow(conditions) => conditions.tool.as_ref(),
        }
    }

    pub fn topic(&self) -> Option<Topic> {
        self.subject().map(|(topic, _)| topic)
    }

    fn subject(&self) -> Option<(Topic, &str)> {
        (self.path().map(|path| (Topic::Path, path.as_str())))
            .or(self.host().map(|host| (Topic::Site, host.0.as_str())))
            .or(self.command().map(|command| (Topic::Command, command.0.as_str())))
    }

    fn conditions(&self) -> Option<&Conditions> {
        match self {
            Self::Tool(_) => None,
            Self::Narrow(conditions) => Some(conditions),
        }
    }

    pub(super) fn path(&self) -> Option<&PathGlob> {
        self.conditions()?.path.as_ref()
    }

    pub fn host(&self) -> Option<&SitePattern> {
        self.conditions()?.host.as_ref()
    }

    pub fn command(&self) -> Option<&CommandPrefix> {
        self.conditions()?.command.as_ref()
    }

    /// Whether it is about this tool.
    pub fn names(&self, tool: &ToolName) -> bool {
        let own = tool.topic();
        match (self.tool(), self.topic()) {
            (_, Some(topic)) if own != Some(topic) => false,
            (Some(pattern), _) => pattern.matches(tool),
            (None, Some(_)) => true,
            (None, None) => {
                own == Some(Topic::Command)
                    && self.conditions().is_some_and(|it| it.network || it.unsandboxed)
            }
        }
    }

    /// Under `allow`: whether it reaches a call that leaves the sandbox in this way.
    pub(super) fn permits(&self, escape: Option<Escape>) -> bool {
        escape.is_none_or(|escape| {
            self.conditions().is_some_and(|conditions| match escape {
                Escape::Network => conditions.network,
                Escape::Unsandboxed => conditions.unsandboxed,
            })
        })
    }

    /// The path that this `ask` or `deny` rule closes to the tool. A path that is closed to `file.read`
    /// is closed to every tool that reads paths, and likewise for writing.
    pub(super) fn path_closed_to(&self, tool: Tool) -> Option<&PathGlob> {
        let path = self.path()?;
        let traits = tool.traits();
        let alike: &[Tool] = match (traits.topic, traits.effect) {
            (Some(Topic::Path), ToolEffect::ReadOnly) => &[Tool::FileRead],
            (Some(Topic::Path), _) => &[Tool::FileWrite, Tool::FilePatch],
            _ => &[],
        };
        alike.iter().chain([&tool]).any(|tool| self.names(&(*tool).into())).then_some(path)
    }

    /// Under `ask` and `deny`: whether any part of the call fits.
    pub(super) fn catches(&self, facts: &CallFacts) -> Match {
        if self.topic() == Some(Topic::Path) {
            return self.catches_path(facts);
        }
        match (&facts.touches, self.host(), self.command()) {
            _ if !self.names(&facts.tool) => Match::No,
            (_, None, None) => Match::Yes,
            (Targets::Site { name, port }, Some(host), _) => host.matches(name, *port).into(),
            (Targets::CommandLine(line), _, Some(prefix)) => {
                let is_mentioned = line.mentioned.iter().any(|it| prefix.catches(it) != Match::No);
                let unseen = if line.unsure || is_mentioned { Match::Unsure } else { Match::No };
                line.commands.iter().map(|words| prefix.catches(words)).fold(unseen, Match::max)
            }
            _ => Match::Unsure,
        }
    }

    fn catches_path(&self, facts: &CallFacts) -> Match {
        let closes = |tool, place| self.path_closed_to(tool).is_some_and(|it| it.covers(place));
        match (&facts.touches, facts.tool.builtin()) {
            (Targets::CommandLine(line), _) => {
                Match::from(line.redirects.iter().any(|redirect| match redirect {
                    Redirect::Reads(place) => closes(Tool::FileRead, place),
                    Redirect::Writes(place) => closes(Tool::FileWrite, place),
                    Redirect::Elsewhere => false,
                }))
            }
            (Targets::Paths(places), Some(tool)) => {
                places.iter().any(|place| closes(tool, place)).into()
            }
            (_, Some(tool)) if self.path_closed_to(tool).is_some() => Match::Unsure,
            _ => Match::No,
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tool = self.tool().map(ToolPattern::to_string);
        let subject = self.subject().map(|(topic, text)| format!("{} `{text}`", topic.key()));
        f.pad(&tool.into_iter().chain(subject).collect::<Vec<_>>().join(" with "))
    }
}
