//! A task below a configured agent or a chat gets no right that the configuration keeps from that
//! agent. This holds at every level, so a task cannot be used to get round it.

use volery_core::Refusal;
use volery_project::TaskRequest;
use volery_spec::{AdapterOptions, AgentKind, LaunchMode, Member, Spec};

/// Checks a request against the agent at the top of its tree.
pub(super) fn check_rights(
    spec: &Spec,
    starter: &Member<'_>,
    request: &TaskRequest,
    kind: &AgentKind,
) -> Result<(), Refusal> {
    let (id, own, options) = (&starter.id, starter.entry, &request.adapter_options);
    // A role brings its variables and mounts. A profile, or a default role, is meant for any task.
    let anothers_role = request.role.as_ref().filter(|role| {
        let is_subagent = |child| spec.member(child).is_some_and(|it| it.key == *role);
        spec.agents.contains_key(*role)
            && *role != starter.key
            && !own.subagents.iter().any(|child| is_subagent(child.as_str()))
    });
    let is_cli = !kind.is_built_in();
    Err(Refusal::Forbidden(match () {
        () if options.mode == Some(LaunchMode::Interactive)
            || !(AdapterOptions { mode: None, ..options.clone() }).is_empty() =>
        {
            "only the user may choose a pane or bypass permissions; leave `adapter_options` out"
                .into()
        }
        () if request.worktree == Some(false) && !spec.may_change_checkout(own) => {
            format!("`{id}` may not change the user's checkout, so its tasks work in a worktree")
        }
        () if let Some(role) = anothers_role => {
            format!(
                "`{role}` is an agent, and not one of the `subagents` of `{id}`; choose a profile"
            )
        }
        () if is_cli && !spec.adapter(kind).wants_sandbox() && own.coder() != Some(kind) => {
            format!("`{kind}` runs outside the sandbox, so `{id}` may not start it")
        }
        () if is_cli && own.subagent_tools.is_some() => {
            format!("the `subagent_tools` of `{id}` cannot bind a coding CLI; use `builtin`")
        }
        () => return Ok(()),
    }))
}
