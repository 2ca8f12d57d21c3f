//! The helper processes that outlive the process that starts them: a project that runs in the
//! background, and a hook.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use tokio::signal::unix::{SignalKind, signal};
use volery_project::{Error, Home, at};
use volery_sandbox::HelperRole;

use crate::{Client, background, host};

pub const HELPER_ROLES: &[HelperRole] = &[
    background::ROLE.runs(|args| run_detached(run_project(args))),
    host::HOOK_ROLE.runs(|args| run_detached(host::run_hook(args))),
];

/// Does `work` in a session of its own, out of reach of the terminal's Ctrl-C and hang-up. Returns
/// the exit code. An error goes to standard error, which is a log file.
fn run_detached(work: impl Future<Output = io::Result<()>>) -> i32 {
    let _ = rustix::process::setsid();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let Err(error) = runtime.and_then(|runtime| runtime.block_on(work)) else { return 0 };
    let _ = writeln!(io::stderr(), "{} {error}", volery_project::now());
    1
}

async fn run_project(args: &[OsString]) -> io::Result<()> {
    let [folder] = args else { return Err(io::ErrorKind::InvalidInput.into()) };
    serve_in_background(folder.as_ref()).await.map_err(io::Error::other)
}

/// The background process. Its one line of output is empty, or says why it could not start.
async fn serve_in_background(folder: &Path) -> Result<(), Error> {
    volery_telemetry::logs::start();
    let started = async {
        let dir =
            Home::project_in(folder).ok_or(Error::Usage("the project's state is gone".into()))?;
        let terminate = signal(SignalKind::terminate()).map_err(at(folder))?;
        let mut client = Client::open(&dir, false).await?;
        client.go_live_for_tasks().await.map(|()| (client, terminate))
    };
    let started = started.await;
    let fault = started.as_ref().err().map(|error| error.to_string().replace('\n', "; "));
    let _ = writeln!(std::io::stdout(), "{}", fault.unwrap_or_default());
    let (mut client, mut terminate) = started?;
    while client.is_host() {
        tokio::select! {
            changed = client.changed() => match changed {
                Ok(()) => {}
                Err(Error::HostLeft) => return Ok(()),
                Err(error) => return Err(error),
            },
            _ = terminate.recv() => break,
        }
    }
    client.close().await
}
