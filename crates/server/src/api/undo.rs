//! Taking agents' changes to files back.

use schemars::JsonSchema;
use serde::Deserialize;
use volery_service::{Undo, UndoTarget};

use super::Routes;
use super::extract::{ApiResult, JsonBody, ProjectScope};
use crate::Problem;

pub(super) fn routes(routes: Routes) -> Routes {
    routes.tag("Projects").post("/undo", undo, "Take back agents' changes to files")
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct UndoBody {
    /// Take back all that agents changed after this event. By default, the last turn that changed files.
    to: Option<u64>,
    /// Take back the last turn of this agent, chat or task.
    agent: Option<String>,
    /// List what would change, and change nothing.
    #[serde(default)]
    dry_run: bool,
}

async fn undo(scope: ProjectScope, JsonBody(body): JsonBody<UndoBody>) -> ApiResult<Undo> {
    let UndoBody { to, agent, dry_run } = body;
    if to.is_some() && agent.is_some() {
        return Err(Problem::invalid("give `to` or `agent`, not both"));
    }
    scope
        .delegate(async move |service| {
            let agent = agent.map(|written| service.view()?.agent_named(&written)).transpose()?;
            let plan =
                service.plan_undo(&to.map_or(UndoTarget::LastTurn(agent), UndoTarget::To)).await?;
            Ok(if dry_run { plan } else { service.undo(&plan).await? })
        })
        .await
}
