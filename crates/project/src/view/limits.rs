//! The budget, and the limits that have paused work, each with the setting to raise.

use schemars::JsonSchema;
use serde::Serialize;
use volery_core::{Amount, Limit, Phase, Project, Usd};
use volery_spec::{AgentId, Limits};

use super::Time;
use super::phrases::local_time;

#[derive(Debug, Serialize, JsonSchema)]
pub struct BudgetView {
    pub window: volery_spec::Span,
    /// The spend within the window.
    pub spent: Amount,
    /// The limit in dollars, or 0 for none.
    pub usd: Usd,
    pub tokens: Option<u64>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct LimitView {
    pub limit: Limit,
    /// The agent that is paused, or `null` if the whole project is.
    pub agent: Option<AgentId>,
    /// The setting to raise.
    pub key: String,
    pub message: String,
    /// When `limits.resume` lets the work go on. If it is absent, the work waits for a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumes_at: Option<Time>,
}

pub(super) fn budget(project: &Project) -> BudgetView {
    let Limits { window, usd, tokens, .. } = project.spec().limits;
    BudgetView { window, spent: project.spent(None, crate::now()), usd: usd.into(), tokens }
}

pub(super) fn reached(project: &Project) -> Vec<LimitView> {
    let held = project.agents().filter_map(|(id, agent)| match agent.activation()?.phase {
        Phase::Held(limit) => Some(explain(project, limit, Some(id))),
        _ => None,
    });
    project
        .head()
        .limit
        .map(|limit| explain(project, limit, None))
        .into_iter()
        .chain(held)
        .collect()
}

/// The setting's name, within an agent's entry for an agent's own limit.
pub(super) fn key(limit: Limit) -> &'static str {
    match limit {
        Limit::Usd | Limit::AgentUsd => "limits.usd",
        Limit::Tokens | Limit::AgentTokens => "limits.tokens",
        Limit::MaxIterations => "max_iterations",
        Limit::RefusedCalls => "permissions",
        Limit::RepeatedCalls => "limits.repeated_calls",
        Limit::HopsWithoutProgress => "limits.hops_without_progress",
    }
}

pub(super) fn explain(project: &Project, limit: Limit, agent: Option<&AgentId>) -> LimitView {
    let (spec, spent) = (project.spec(), project.spent(agent, crate::now()));
    let member = agent.and_then(|id| spec.member(id.as_str()));
    let own = member.as_ref().map(|member| member.entry.limits.clone()).unwrap_or_default();
    let key = match member
        .filter(|_| matches!(limit, Limit::AgentUsd | Limit::AgentTokens | Limit::MaxIterations))
    {
        Some(member) => format!("agents.{}.{}", member.key, key(limit)),
        None => key(limit).into(),
    };
    let who = agent.map_or("The project", AgentId::as_str);
    let period = if spec.limits.window.0 == 0 {
        String::new()
    } else {
        format!(" in the last {}", spec.limits.window)
    };
    let budget = |used: String, most: String| {
        format!("{who} has used {used}{period}, and its next request could pass {key} ({most}).")
    };
    let tokens = |count: u64| format!("{count} tokens");
    let mut message = match (limit, spec.limits.tokens) {
        (Limit::Usd, _) => budget(spent.usd.to_string(), Usd::from(spec.limits.usd).to_string()),
        (Limit::AgentUsd, _) => budget(spent.usd.to_string(), Usd::from(own.usd).to_string()),
        (Limit::Tokens, Some(most)) => budget(tokens(spent.tokens), most.to_string()),
        (Limit::Tokens, None) => budget(
            tokens(spent.unpriced) + " of models with no price",
            Limits::UNPRICED_TOKENS.to_string(),
        ),
        (Limit::AgentTokens, _) => budget(tokens(spent.tokens), own.tokens.to_string()),
        (Limit::RepeatedCalls, _) => format!(
            "{who} keeps making the same call with the same result: {key} ({}).",
            spec.limits.repeated_calls
        ),
        (Limit::RefusedCalls, _) => format!(
            "{who} keeps making calls that need approval under {key}, and nobody has answered {} of them.",
            Limit::MOST_REFUSALS
        ),
        (Limit::MaxIterations, _) => {
            format!("{who} has taken all the steps that {key} allows in one turn.")
        }
        (Limit::HopsWithoutProgress, _) => {
            format!(
                "{who} is in a chain of messages that makes no progress: {key} ({}).",
                spec.limits.hops_without_progress
            )
        }
    };
    let resumes_at = project.resumes_at(agent);
    match resumes_at {
        Some(due) => message += &format!(" It goes on by itself at {}.", local_time(due)),
        None if spec.limits.resume && !limit.is_guard() => {
            message += " Waiting would not make room for it."
        }
        None => {}
    }
    LimitView { limit, agent: agent.cloned(), key, message, resumes_at: resumes_at.map(Time) }
}
