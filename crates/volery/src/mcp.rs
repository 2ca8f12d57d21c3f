//! `volery mcp`: tasks and teams for an MCP client, on stdio. It holds nothing open between calls.

use clap::Subcommand;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, object,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use volery_project::Error;
use volery_runtime::ToolClient;
use volery_service::{Call, Caller, ErrorReport, Offer};
use volery_tools::ToolDefinition;

use crate::exit::Failure;
use crate::mcp_login::SignInArgs;
use crate::output::note;
use crate::project::Context;
use crate::tasks::TargetProject;

const INSTRUCTIONS: &str = "Volery hands work to other coding agents. Call submit_task, then wait, \
    which returns on a result or a question; steer_task answers. Give a task that edits files \
    `worktree: true`, and the user can merge its branch. Only the user can answer an approval.";

#[derive(Debug, Subcommand)]
pub enum McpVerb {
    /// Print the settings that add this server to an MCP client
    Config,
    /// Sign in to one of the remote MCP servers that agents use
    Login(SignInArgs),
    /// Delete the tokens of such a server
    Logout(SignInArgs),
}

struct TaskServer {
    context: Context,
}

pub async fn serve(context: Context) -> Result<(), Failure> {
    if let Some(tools) = ToolClient::from_env() {
        return Ok(tools.serve_stdio().await?);
    }
    match (TaskServer { context }).serve(rmcp::transport::stdio()).await {
        Ok(running) => Ok(running.waiting().await.map(drop).map_err(std::io::Error::other)?),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(Failure::usage(format!(
            "`volery mcp` is an MCP server, and must be started by an MCP client: {error}"
        ))),
    }
}

pub fn config(context: &Context) -> Result<(), Failure> {
    let program = volery_sandbox::installed_executable()?.display().to_string();
    let project = context.name.iter().flat_map(|name| ["--project", name]);
    let args: Vec<&str> = ["mcp"].into_iter().chain(project).collect();
    let servers = json!({"mcpServers": {"volery": {"command": program, "args": args}}});
    context.output.document(&format!("{servers:#}"))?;
    let words = [program.as_str()].into_iter().chain(args);
    let line = shlex::try_join(words).map_err(std::io::Error::other)?;
    note(format_args!(
        "\nOr run one of these:\n  claude mcp add volery -- {line}\n  codex mcp add volery -- {line}"
    ));
    Ok(())
}

impl TaskServer {
    fn offer(&self) -> Result<Offer, Failure> {
        Ok(match self.context.agent_token()? {
            Some(own) => Offer::to_agent(&own.dir, &own.identity)?,
            None => Offer::all(),
        })
    }

    async fn answer(&self, name: &str, arguments: Value) -> Result<Value, Failure> {
        let call = self.offer()?.call(name, arguments)?;
        let target = TargetProject::find(&self.context, Caller::Assistant, &call.hints())?;
        if let Call::List(list) = &call
            && (list.is_about_config() || !target.is_registered()?)
        {
            let (spec, root) = target.config()?;
            return Ok(list.of_config(&spec, &root)?);
        }
        let (service, warning) = match call.starts_work() {
            true => target.configured().await?,
            false => (target.service()?, None),
        };
        let mut answer = service.call(call).await?;
        if let Some(warning) = warning {
            answer["warning"] = warning.into();
        }
        Ok(answer)
    }
}

impl ServerHandler for TaskServer {
    fn get_info(&self) -> ServerConfig {
        let info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("volery", env!("CARGO_PKG_VERSION")));
        // An agent that Volery runs has these instructions in its prompt already.
        match self.context.agent_token() {
            Ok(None) => info.with_instructions(INSTRUCTIONS),
            _ => info,
        }
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let offer =
            self.offer().map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        let tool = |ToolDefinition { name, description, parameters }| {
            Tool::new(name, description, object(parameters))
        };
        Ok(ListToolsResult::with_all_items(offer.definitions().into_iter().map(tool).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let answer = context.ct.run_until_cancelled(self.answer(&request.name, arguments)).await;
        Ok(match answer.ok_or_else(|| ErrorData::internal_error("the call was cancelled", None))? {
            Ok(value) => CallToolResult::success(vec![ContentBlock::text(value.to_string())]),
            Err(failure) => {
                CallToolResult::error(vec![ContentBlock::text(problem(failure).to_result())])
            }
        }
        .into())
    }
}

fn problem(failure: Failure) -> ErrorReport {
    ErrorReport::from(match failure {
        Failure::Runtime(error) | Failure::AfterCommit { cause: error, .. } => error,
        Failure::Config(errors) => {
            Error::Usage(format!("the configuration does not load:\n{errors}"))
        }
        other => Error::NotReady(other.to_string()),
    })
}
