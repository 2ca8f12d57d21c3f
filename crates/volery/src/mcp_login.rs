//! `volery mcp login` and `logout`: the user's sign-in to a remote MCP server.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use tokio::sync::mpsc;
use volery_config::Loaded;
use volery_mcp::{Login, LoginError, ResolvedServer, SignIns};
use volery_project::trust;

use crate::exit::Failure;
use crate::output::note;
use crate::project::Context;

#[derive(Debug, Args)]
pub struct SignInArgs {
    /// The server's name under `mcp_servers`
    name: String,
    /// The project file, if it is not this folder's
    file: Option<PathBuf>,
}

pub async fn login(context: &Context, args: SignInArgs) -> Result<(), Failure> {
    let (loaded, server, sign_ins) = find(context, &args)?;
    let name = &server.name;
    trust::check_mcp_server(&loaded, name)?;
    let failed = |error: LoginError| {
        let message = sign_ins.secrets.mask(format!("cannot sign in to `{name}`: {error}"));
        match error {
            LoginError::NotApplicable | LoginError::NoSecret(_) => Failure::usage(message),
            _ => io::Error::other(message).into(),
        }
    };
    let login = Login::start(&server, &sign_ins).await.map_err(failed)?;
    note(format_args!(
        "Sign in to `{name}` on this page:\n\n  {}\n\n\
         If your browser is on another machine, it ends on a page that does not load. Paste that \
         page's address here.",
        login.url
    ));
    if io::stdin().is_terminal() {
        // The address is printed for when this fails.
        let _ = open::that_detached(login.url.as_str());
    }
    let stray = || note("That is not the address of this sign-in. It has `/callback?` in it.");
    login.finish(typed_lines(), stray).await.map_err(failed)?;
    let done = json!({"server": name, "signed_in": true});
    Ok(context.output.one(&done, |_| format!("Signed in to `{name}`."))?)
}

pub async fn logout(context: &Context, args: SignInArgs) -> Result<(), Failure> {
    let (_, server, sign_ins) = find(context, &args)?;
    let (name, had_tokens) = (&server.name, sign_ins.sign_out(&server).await?);
    let done = json!({"server": name, "signed_in": false});
    Ok(context.output.one(&done, |_| match had_tokens {
        true => format!("Deleted the tokens of `{name}`."),
        false => format!("You were not signed in to `{name}`."),
    })?)
}

fn find(
    context: &Context,
    args: &SignInArgs,
) -> Result<(Loaded, ResolvedServer, SignIns), Failure> {
    if context.agent_token()?.is_some() {
        return Err(Failure::usage("only the user can sign in or out"));
    }
    let source = context.source(args.file.clone())?;
    let loaded = volery_config::load_or_default(&source, &volery_config::variable)?;
    let names: Vec<&str> = loaded.spec.mcp_servers.keys().map(String::as_str).collect();
    if !names.contains(&args.name.as_str()) {
        let known = if names.is_empty() { "none".into() } else { names.join(", ") };
        let name = &args.name;
        return Err(Failure::usage(format!(
            "there is no MCP server `{name}`. This project has {known}"
        )));
    }
    let (server, secrets) = volery_runtime::mcp::server(&loaded.spec, &loaded.root, &args.name)
        .map_err(Failure::usage)?;
    Ok((loaded, server, volery_runtime::mcp::sign_ins(secrets.into())?))
}

/// Read on a thread that nothing waits for, since the answer may come from the browser instead.
fn typed_lines() -> mpsc::Receiver<String> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        let typed = io::stdin().lines().map_while(Result::ok);
        typed.filter(|line| !line.trim().is_empty()).try_for_each(|line| sender.blocking_send(line))
    });
    lines
}
