//! `volery senders`: the people on chat platforms who were admitted or denied through an approval.

use volery_project::{Command, SenderStatus, SenderView, View};

use crate::exit::Failure;
use crate::output::note;
use crate::project::Context;

#[derive(Debug, clap::Subcommand)]
pub enum SendersVerb {
    /// List the people who were admitted or denied, or are waiting [default]
    List,
    /// Forget that a person was admitted or denied, so that their next message asks you again
    Forget {
        /// Any of the person's ids
        id: String,
    },
}

pub async fn command(context: &Context, verb: Option<SendersVerb>) -> Result<(), Failure> {
    let dir = context.project()?;
    if let Some(SendersVerb::Forget { id }) = verb {
        volery_runtime::for_user(&dir).commit(Command::ForgetSender(id.clone())).await?;
        let receipt = serde_json::json!({"project": dir.name(), "forgotten": id});
        return Ok(context.output.one(&receipt, |_| {
            format!("Forgot {id}. Their next message will need your approval.")
        })?);
    }
    let senders = View::open(&dir)?.senders()?;
    if senders.is_empty() && !context.output.json {
        note("Nobody has asked to be admitted.");
    }
    Ok(context.output.list(&senders, line)?)
}

fn line(sender: &SenderView) -> String {
    let status = match sender.status {
        SenderStatus::Waiting => "waits for approval",
        SenderStatus::Admitted => "admitted",
        SenderStatus::Denied => "denied",
    };
    format!("{}: {status}", sender.name())
}
