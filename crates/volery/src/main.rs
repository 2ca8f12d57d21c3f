//! The `volery` command. Results go to stdout, progress to stderr.

mod acp;
mod agenda;
mod args;
mod backlog;
mod chat;
mod configure;
mod demo;
mod doctor;
mod exit;
mod fork;
mod help;
mod inspect;
mod kb;
mod live;
#[cfg(test)]
mod manual;
mod mcp;
mod mcp_login;
mod output;
mod progress;
mod project;
mod prompt;
mod replay;
mod run;
mod senders;
mod serve;
mod session;
mod show;
mod shutdown;
mod sites;
mod start;
mod starter;
mod steer;
mod tasks;
mod text_input;
mod toolpack;
mod trust;
mod tui;
mod undo;
mod upkeep;

use std::process::ExitCode;

use clap::CommandFactory;
use volery_project::Error;
use volery_runtime::ToolClient;

use crate::args::{ProgramArgs, Verb};
use crate::configure::ConfigVerb;
use crate::exit::{Exit, Failure};
use crate::mcp::McpVerb;
use crate::output::Output;
use crate::project::Context;
use crate::prompt::ApprovalPrompt;

/// Every role in which this executable starts itself as a helper process.
const HELPER_ROLES: &[&[volery_sandbox::HelperRole]] = &[
    volery_sandbox::HELPER_ROLES,
    volery_panes::HELPER_ROLES,
    volery_tools::HELPER_ROLES,
    volery_runtime::HELPER_ROLES,
];

fn main() -> ExitCode {
    volery_sandbox::run_helper_if_asked(HELPER_ROLES);
    let cli = ProgramArgs::from_args();
    volery_telemetry::logs::start();
    let output = Output { json: cli.json };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime
        .map_err(Failure::from)
        .and_then(|runtime| runtime.block_on(with_trust(cli, output)));
    outcome.unwrap_or_else(|failure| failure.report(output)).into()
}

/// Asks about untrusted settings, and then runs the command again. That is safe, because a command
/// checks trust before it changes anything.
async fn with_trust(mut cli: ProgramArgs, output: Output) -> Result<Exit, Failure> {
    loop {
        match dispatch(cli, output).await {
            Err(Failure::Runtime(Error::Untrusted(settings)))
                if ApprovalPrompt::default().can_ask() =>
            {
                if !trust::ask(&settings).await? {
                    return Ok(Exit::NeedsPerson);
                }
            }
            outcome => return outcome,
        }
        cli = ProgramArgs::from_args();
    }
}

async fn dispatch(cli: ProgramArgs, output: Output) -> Result<Exit, Failure> {
    let context = Context::new(cli.project, output)?;
    match cli.verb {
        Verb::Task(_) | Verb::Team(_) if let Some(tools) = ToolClient::from_env() => {
            std::process::exit(tools.relay_command().await?)
        }
        Verb::Run(args) => return run::command(&context, args).await,
        Verb::Doctor { file } => return doctor::command(&context, file).await,
        Verb::Trust(args) => return trust::command(&context, args).await,
        Verb::Demo => return demo::command(&context).await,
        Verb::Chat(args) => return chat::command(&context, args).await,
        Verb::Acp(args) => acp::command(&context, args).await,
        Verb::Init { file: Some(file), .. } => return configure::init(&context, file).await,
        Verb::Init { file: None, starter } => starter::command(&context, starter),
        Verb::Tui(args) => return tui::command(&context, args).await,
        Verb::Backlog(verb) => return backlog::command(&context, verb).await,
        Verb::Task(verb) => return tasks::task(&context, verb).await,
        Verb::Team(verb) => return tasks::team(&context, verb).await,
        Verb::Strategy(verb) => tasks::strategy(&context, verb),
        Verb::Mcp { verb: None } => mcp::serve(context).await,
        Verb::Mcp { verb: Some(McpVerb::Config) } => mcp::config(&context),
        Verb::Mcp { verb: Some(McpVerb::Login(args)) } => mcp_login::login(&context, args).await,
        Verb::Mcp { verb: Some(McpVerb::Logout(args)) } => mcp_login::logout(&context, args).await,
        Verb::Serve(args) => serve::command(&context, args).await,
        Verb::Toolpack(verb) => toolpack::command(&context, verb).await,
        Verb::Plan { verb } => agenda::plan(&context, verb).await,
        Verb::Schedule { verb } => agenda::schedule(&context, verb).await,
        Verb::Kb(verb) => kb::command(&context, verb).await,
        Verb::Upkeep(verb) => return upkeep::command(&context, verb).await,
        Verb::Help(verb) => help::command(verb, ProgramArgs::command()),
        Verb::Check { file } => configure::check(&context, file),
        Verb::Config(ConfigVerb::Render { file }) => configure::render(&context, file),
        Verb::Config(ConfigVerb::Schema) => configure::schema(&context),
        Verb::Status(args) => return inspect::status(&context, args).await,
        Verb::Messages(list) => inspect::messages(&context, list).await,
        Verb::Activations(list) => inspect::activations(&context, list).await,
        Verb::Events(list) => inspect::events(&context, list).await,
        Verb::History { agent, list } => inspect::history(&context, &agent, list).await,
        Verb::Export(args) => replay::export(&context, args),
        Verb::Replay(args) => return replay::command(&context, args),
        Verb::Undo(args) => return undo::command(&context, args).await,
        Verb::Fork(args) => fork::command(&context, args).await,
        Verb::Steer(verb) => steer::command(&context, verb).await,
        Verb::Sites { verb } => sites::command(&context, verb).await,
        Verb::Senders { verb } => senders::command(&context, verb).await,
        Verb::Approvals { verb } => steer::approvals(&context, verb).await,
    }?;
    Ok(Exit::Done)
}
