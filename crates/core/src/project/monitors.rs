//! Monitors: repeating messages about an agent that stays quiet or failed.

use std::sync::Arc;

use volery_spec::{AgentId, MonitorRule, Spec, USER};

use super::Project;
use crate::{Address, Agent, AgentState, Body, MessageKind, Party, Status, Timer, TimerPurpose};

const QUIET_TEXT: &str =
    "{{agent}} has been quiet for {{quietMinutes}} minutes, since {{quietSince}}.";
const FAILED_TEXT: &str =
    "{{agent}} failed {{failedMinutes}} minutes ago and has not recovered: {{error}}";

/// The rules that watch an agent in this state.
fn rules<'a>(
    spec: &'a Spec,
    id: &'a AgentId,
    state: &AgentState,
) -> impl Iterator<Item = &'a MonitorRule> + use<'a> {
    let monitor = match state {
        AgentState::Quiet => Some(&spec.scheduler.quiet_agent_monitor),
        AgentState::Failed { .. } => Some(&spec.scheduler.failed_agent_monitor),
        AgentState::Running(_) => None,
    };
    let rules =
        monitor.filter(|monitor| monitor.enabled).into_iter().flat_map(|monitor| &monitor.rules);
    rules.filter(move |rule| rule.enabled && rule.agent == *id)
}

impl Project {
    /// Makes the agent's monitor timers match its state and the rules. Repeats under way are kept.
    pub(super) fn sync_monitors(&mut self, id: &AgentId) {
        let spec = Arc::clone(&self.spec);
        let Some(agent) = self.agents.get(id).filter(|_| self.head.status != Status::Initialized)
        else {
            return;
        };
        let since = agent.since;
        let rules: Vec<&MonitorRule> = rules(&spec, id, &agent.state).collect();
        self.timers.cancel(id, |purpose| match purpose {
            TimerPurpose::Monitor { rule, attempt } => {
                *attempt == 1 || rules.iter().all(|kept| kept.id != *rule)
            }
            TimerPurpose::Processes | TimerPurpose::Budget => false,
            TimerPurpose::Retry | TimerPurpose::Nudge(_) | TimerPurpose::Signal { .. } => false,
        });
        for rule in rules {
            let is_this_rule = |timer: &Timer| matches!(&timer.purpose, TimerPurpose::Monitor { rule: id, .. } if *id == rule.id);
            if !self.timers.of(id).any(is_this_rule) {
                let purpose = TimerPurpose::Monitor { rule: rule.id.clone(), attempt: 1 };
                self.set_timer(id, since.plus(rule.initial_delay_ms), purpose);
            }
        }
    }

    pub(super) fn fire_monitor(&mut self, id: &AgentId, rule_id: &str, attempt: u32) {
        let spec = Arc::clone(&self.spec);
        let Some(agent) = self.agents.get(id) else { return };
        let Some(rule) = rules(&spec, id, &agent.state).find(|rule| rule.id == rule_id) else {
            return;
        };
        let built_in = if agent.state == AgentState::Quiet { QUIET_TEXT } else { FAILED_TEXT };
        let text = fill(rule.message.as_deref().unwrap_or(built_in), |name| {
            self.variable(name, rule, agent, attempt)
        });
        let to = if rule.recipient.as_str() == USER {
            Address::User
        } else {
            Address::Agent(rule.recipient.clone())
        };
        self.post(
            Party::Monitor(rule.sender.clone()),
            to,
            rule.priority,
            MessageKind::Monitor,
            Body::Text(text),
            self.provenance_of(id).route.into(),
        );
        // The delay counts from now, so that repeats which were missed during downtime collapse
        // into one.
        let purpose =
            TimerPurpose::Monitor { rule: rule.id.clone(), attempt: attempt.saturating_add(1) };
        self.set_timer(id, self.now.plus(rule.repeat_delay_ms.max(1)), purpose);
    }

    fn variable(
        &self,
        name: &str,
        rule: &MonitorRule,
        agent: &Agent,
        attempt: u32,
    ) -> Option<String> {
        use AgentState::{Failed, Quiet};
        let elapsed = self.now.since(agent.since);
        Some(match (name, &agent.state) {
            ("project", _) => self.spec.name.clone(),
            ("agent" | "agentId", _) => rule.agent.to_string(),
            ("recipient", _) => rule.recipient.to_string(),
            ("sender", _) => rule.sender.clone(),
            ("now", _) => self.now.to_string(),
            ("attempt", _) => attempt.to_string(),
            ("initialDelayMs", _) => rule.initial_delay_ms.to_string(),
            ("repeatDelayMs", _) => rule.repeat_delay_ms.to_string(),
            ("ruleId", _) => rule.id.clone(),
            ("quietMs", Quiet) | ("failedMs", Failed { .. }) => elapsed.to_string(),
            ("quietMinutes", Quiet) | ("failedMinutes", Failed { .. }) => {
                (elapsed / 60_000).to_string()
            }
            ("quietSince", Quiet) | ("failedSince", Failed { .. }) => agent.since.to_string(),
            ("activationId", Failed { activation, .. }) => activation.to_string(),
            ("error", Failed { error, .. }) => error.clone(),
            _ => return None,
        })
    }
}

/// Replaces each `{{name}}` in one pass, so a value is never read as a template. Unknown names stay.
fn fill(template: &str, value: impl Fn(&str) -> Option<String>) -> String {
    let mut filled = String::new();
    for piece in template.split_inclusive("}}") {
        let marker = piece.strip_suffix("}}").and_then(|rest| rest.rsplit_once("{{"));
        match marker.and_then(|(before, name)| Some((before, value(name.trim())?))) {
            Some((before, value)) => filled.extend([before, &value]),
            None => filled.push_str(piece),
        }
    }
    filled
}
