//! A model's call of a pack's tool, in the agent's own sandbox.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use volery_spec::{NotReady, PackTool, ToolError, ToolHandler};
use volery_tools::ToolContext;

use super::bridge::{HandlerKind, PackBridge, ToolCaller};
use super::failure::PackFailure;
use super::pack::Pack;
use super::process::PackProcess;
use super::result::PackResult;
use crate::handle::Handle;

const TIMEOUT: Duration = Duration::from_secs(600);

pub(crate) fn check_arguments(tool: &PackTool, arguments: &Value) -> Result<(), ToolError> {
    volery_config::toolpacks::check_input(&tool.input_schema, arguments).map_err(|faults| {
        ToolError::new(format!(
            "the arguments do not fit the tool's schema, so it did not run: {faults}"
        ))
    })
}

impl Pack {
    /// Runs a call that has passed the gate. The result is text for the model.
    pub async fn run_tool(
        self: &Arc<Self>,
        tool: &PackTool,
        arguments: Value,
        caller: ToolCaller,
        context: &Arc<ToolContext>,
        host: Handle,
    ) -> Result<String, PackFailure> {
        let variables = [
            ("SUZUMIO_PROJECT", self.spec.name.clone()),
            ("SUZUMIO_AGENT", caller.agent.to_string()),
            ("SUZUMIO_ACTIVATION", caller.activation.to_string()),
        ];
        let mut bridge = PackBridge::new(
            self.clone(),
            context.secrets.clone(),
            HandlerKind::Runner,
            Arc::new(host),
        );
        bridge.caller = Some(caller);
        let mut command = context.command().await.map_err(NotReady::new)?;
        command.env.extend(variables.map(|(name, value)| (name.into(), value)));
        let process = PackProcess {
            pack: self,
            sandbox: &context.sandbox,
            secrets: &context.secrets,
            command,
            timeout: self.timeout_or(TIMEOUT),
        };
        let result = match &tool.handler {
            ToolHandler::Module(module) => {
                let job = bridge.job(module, &tool.name, arguments);
                process.node(&job, &bridge).await?
            }
            ToolHandler::Command(words) => {
                let text: String = process.executable(words, &arguments).await?;
                let result = serde_json::from_str(&text).ok();
                result.filter(|it: &Value| it["output"].is_string()).unwrap_or(text.into())
            }
        };
        Ok(for_model(result.into()))
    }
}

fn for_model(PackResult { output, metadata, .. }: PackResult) -> String {
    match metadata.filter(|it| !it.is_null() && it.as_object().is_none_or(|keys| !keys.is_empty()))
    {
        Some(metadata) => format!("{output}\n[metadata: {metadata}]"),
        None if output.trim().is_empty() => "[no output]".into(),
        None => output,
    }
}
