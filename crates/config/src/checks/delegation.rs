//! Sub-agents and skills: what they name exists, and delegation ends within `limits.max_depth`.

use std::collections::HashMap;

use volery_spec::{AgentId, SkillContext};

use super::Checker;
use crate::report::quote;
use crate::settings::Cursor;

/// How many levels lie below an entry, and which of its sub-agents leads deepest.
type Depths<'a> = HashMap<&'a AgentId, Option<(u32, usize)>>;

impl<'a> Checker<'a> {
    pub(super) fn delegation(&mut self) {
        for (_, agent, at) in self.entries() {
            for (child, at) in at.get("subagents").zip(&agent.subagents) {
                if !self.may_be_agent(child.as_str()) || child.is_instance() {
                    self.unknown_agent(child.as_str(), at, &at.show(child.as_str()), &[]);
                }
            }
            for (name, at) in at.get("skills").zip(agent.skills.iter().flatten()) {
                if !self.spec.skills.contains_key(name) {
                    let message = format!("there is no skill {}", at.show(name));
                    self.report.notice(at, message).suggest(name, self.spec.skills.keys());
                }
            }
        }
        if let Some(depths) = self.depths() {
            self.too_deep(&depths);
        }
        self.skills();
    }

    fn child_at(&self, key: &AgentId, index: usize) -> Cursor<'a> {
        self.top.get("agents").get(key.as_str()).get("subagents").item(index)
    }

    /// The key of an entry's sub-agent. It is `None` past the end of the list, and `Some(None)` for
    /// an unknown agent.
    fn child(&self, key: &AgentId, index: usize) -> Option<Option<&'a AgentId>> {
        let id = self.spec.agents.get(key)?.subagents.get(index)?;
        Some(self.spec.member(id.as_str()).map(|member| member.key))
    }

    /// `None` if there is a loop. The search has its own stack, since a chain may be very long.
    fn depths(&mut self) -> Option<Depths<'a>> {
        let (mut depths, mut has_loop) = (Depths::new(), false);
        for start in self.spec.agents.keys() {
            let mut path = vec![(start, 0)];
            while let Some((key, index)) = path.pop() {
                if index == 0 && depths.contains_key(key) {
                    continue;
                }
                depths.insert(key, None);
                let Some(child) = self.child(key, index) else {
                    let below = |index| {
                        Some((depths.get(self.child(key, index)??)?.as_ref()?.0 + 1, index))
                    };
                    let deepest = (0..index).filter_map(below).max();
                    depths.insert(key, Some(deepest.unwrap_or_default()));
                    continue;
                };
                path.push((key, index + 1));
                let Some(child) = child else { continue };
                if depths.get(child) == Some(&None) {
                    has_loop = true;
                    let open = path.iter().map(|(key, _)| *key).skip_while(|key| *key != child);
                    let chain = chain(open.chain([child]));
                    self.report
                        .error(
                            self.child_at(key, index),
                            format!("the sub-agents form a loop: {chain}"),
                        )
                        .help(
                            "an agent cannot delegate to itself, nor to one that delegates to it",
                        );
                }
                path.push((child, 0));
            }
        }
        (!has_loop).then_some(depths)
    }

    /// Only the deepest chain is reported: the limit that allows it allows all.
    fn too_deep(&mut self, depths: &Depths<'a>) {
        let deepest = |key: &AgentId| depths.get(key).copied().flatten().unwrap_or_default();
        let Some(start) = self.spec.agents.keys().rev().max_by_key(|key| deepest(key).0) else {
            return;
        };
        let ((depth, _), max) = (deepest(start), self.spec.limits.max_depth);
        if depth <= max || self.top.path("limits.max_depth").is_doubtful() {
            return;
        }
        let next = |key: &&'a AgentId| self.child(key, deepest(key).1)?;
        let keys: Vec<_> = std::iter::successors(Some(start), next).collect();
        let Some(last_allowed) = keys.get(max as usize) else { return };
        let at = self.child_at(last_allowed, deepest(last_allowed).1);
        let chain = chain(keys.iter().copied());
        self.report
            .error(
                at,
                format!("sub-agents go {depth} levels deep, but the limit is {max}: {chain}"),
            )
            .help(format!(
                "raise `limits.max_depth` to {depth}; in a config folder that is `agent.max_depth` \
                 in `server/config.yaml`, which `policy/limits.yaml` may lower"
            ));
    }

    fn skills(&mut self) {
        for (name, skill) in &self.spec.skills {
            let at = self.top.get("skills").get(name);
            if let Some(model) = skill.model.as_ref().filter(|_| at.is_written()) {
                self.chat_model(model, at.get("model"));
            }
            for key in ["agent", "model"] {
                if skill.context == SkillContext::Inline && at.get(key).is_written() {
                    let message = format!("`{key}` has no effect on a skill that runs inline");
                    self.report.notice(at.get(key).key(), message).help("add `context: fork`");
                }
            }
            if let Some(agent) = skill.agent.as_ref().filter(|it| !self.may_be_agent(it.as_str())) {
                self.agent_reference(agent.as_str(), at.get("agent"));
            }
        }
    }
}

fn chain<'a>(keys: impl Iterator<Item = &'a AgentId>) -> String {
    keys.take(20).map(|key| quote(key.as_str())).collect::<Vec<_>>().join(" -> ")
}
