//! Weighs the three lists and the defaults against one call.

use super::facts::{CallFacts, Exposure};
use super::lists::Permissions;
use super::patterns::Match;
use super::rule::Rule;
use super::targets::{PathNames, Redirect, Targets};
use crate::{Asks, Spec, Tool, ToolName, ToolPattern, Workspace};

/// What the rules say about one call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ruling {
    Run,
    /// `rule` names every narrow rule that asks, so that consent to one kind of call does not extend to
    /// a call that meets another rule as well.
    Ask {
        rule: Option<String>,
        /// A `deny` rule may apply, but that could not be worked out, so a person must decide.
        might_be_denied: bool,
    },
    /// With the reason, for the model.
    Deny(String),
}

impl Spec {
    pub fn judge(&self, facts: &CallFacts) -> Ruling {
        // A search shows the agent only its own tools, so `ask: [mcp.*]` does not mean it.
        if facts.touches == Targets::OwnProcess || facts.tool == Tool::McpSearch.into() {
            return Ruling::Run;
        }
        let permissions = &self.permissions;
        let mut narrow = Vec::new();
        for rule in &permissions.deny {
            match (rule.catches(facts), rule.topic()) {
                (Match::No, _) => {}
                (Match::Unsure, _) => narrow.push(format!("perhaps {rule}, which is denied")),
                (Match::Yes, None) => {
                    return Ruling::Deny(format!(
                        "{} is denied by this project's policy",
                        facts.tool
                    ));
                }
                (Match::Yes, Some(_)) => {
                    return Ruling::Deny(format!("{rule} is denied by this project's policy"));
                }
            }
        }
        let might_be_denied = !narrow.is_empty();
        let mut asks = self.asks_by_default(facts) && !permissions.allows(facts);
        for rule in permissions.written_ask() {
            match (rule.catches(facts), rule.topic()) {
                (Match::No, _) => {}
                (_, None) => asks = true,
                (Match::Unsure, Some(_)) => narrow.push(format!("perhaps {rule}")),
                (Match::Yes, Some(_)) => narrow.push(rule.to_string()),
            }
        }
        match (narrow.is_empty(), asks) {
            (false, _) => Ruling::Ask { rule: Some(narrow.join("; ")), might_be_denied },
            (true, true) => Ruling::Ask { rule: None, might_be_denied },
            (true, false) => match facts.exposure {
                Some(exposure)
                    if !permissions.ask.as_ref().is_some_and(Vec::is_empty)
                        && !permissions.allows(facts) =>
                {
                    let rule = match exposure {
                        Exposure::SecretFile => "a secret file, whose secrets are masked",
                        Exposure::NewSite => "a new host, from an agent that can read the project",
                    };
                    Ruling::Ask { rule: Some(rule.into()), might_be_denied }
                }
                _ => Ruling::Run,
            },
        }
    }

    fn asks_by_default(&self, facts: &CallFacts) -> bool {
        let unless_replaced =
            |asks| if self.permissions.replaces_defaults() { Asks::Never } else { asks };
        let asks = match &facts.tool {
            _ if facts.escape.is_some() => Asks::Always,
            ToolName::Builtin(tool) => unless_replaced(tool.traits().asks),
            ToolName::Task(_) => Asks::Never,
            ToolName::Pack(_) if self.pack_of(&facts.tool).is_some() => {
                unless_replaced(Asks::InProject)
            }
            ToolName::Cli(_) => unless_replaced(Asks::InProject),
            ToolName::Mcp(_) if self.its_server_allows(&facts.tool) => Asks::Never,
            ToolName::Mcp(_) | ToolName::Pack(_) => Asks::Always,
        };
        match asks {
            Asks::Never => false,
            Asks::InProject => facts.workspace == Workspace::Project,
            Asks::Always => true,
        }
    }

    fn its_server_allows(&self, tool: &ToolName) -> bool {
        let Some((server, name)) = tool.on_server() else { return false };
        let mut allowed = self.mcp_servers.get(server).into_iter().flat_map(|it| &it.allows);
        allowed.any(|pattern| ToolPattern::from(pattern.as_str()).matches_name(name))
    }
}

impl Permissions {
    /// Whether the `allow` rules, between them, cover every part of the call.
    fn allows(&self, facts: &CallFacts) -> bool {
        let rules =
            || self.allow.iter().filter(|it| it.names(&facts.tool) && it.permits(facts.escape));
        if rules().any(|rule| rule.topic().is_none()) {
            return true;
        }
        match &facts.touches {
            Targets::Unknown | Targets::OwnProcess => false,
            Targets::Paths(places) => {
                let is_covered = |place| rules().filter_map(Rule::path).any(|it| it.covers(place));
                !places.is_empty() && places.iter().all(is_covered)
            }
            Targets::Site { name, port } => {
                rules().filter_map(Rule::host).any(|host| host.matches(name, *port))
            }
            Targets::CommandLine(line) => {
                let is_covered =
                    |words| rules().filter_map(Rule::command).any(|it| it.starts(words));
                line.is_plain()
                    && line.commands.iter().all(is_covered)
                    && line.redirects.iter().all(|redirect| match redirect {
                        Redirect::Reads(_) => true,
                        Redirect::Writes(place) => self.allows_writing(place),
                        Redirect::Elsewhere => false,
                    })
            }
        }
    }

    fn allows_writing(&self, place: &PathNames) -> bool {
        let tool = Tool::FileWrite.into();
        let mut rules = self.allow.iter().filter(|rule| rule.names(&tool));
        !self.withholds(&tool) && rules.any(|rule| rule.path().is_none_or(|it| it.covers(place)))
    }
}
