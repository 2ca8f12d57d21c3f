//! Other roles of this same executable, each in a process that outlives the one that started it.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use tokio::signal::unix::{SignalKind, signal};
use volery_project::{Error, Home, at};

use crate::executable::FLAG;
use crate::{Client, background, host};

/// Takes on the role that the process was started for, if any, and then never returns. Must come
/// first in `main`.
pub fn run_helper_if_asked() {
    volery_panes::run_helper_if_asked();
    volery_tools::run_helper_if_asked();
    let args: Vec<OsString> = std::env::args_os().skip(1).collect();
    let [flag, role, rest @ ..] = &args[..] else { return };
    if flag != FLAG {
        return;
    }
    // Out of reach of the terminal's Ctrl-C and hang-up.
    let _ = rustix::process::setsid();
    let work = async {
        match (role.to_str(), rest) {
            (Some(background::ROLE), [folder]) => {
                serve_in_background(Path::new(folder)).await.map_err(io::Error::other)
            }
            (Some(host::HOOK_ROLE), [seconds, script]) => {
                let seconds = seconds.to_string_lossy().parse().map_err(io::Error::other)?;
                host::supervise_hook(seconds, &script.to_string_lossy()).await
            }
            _ => Err(io::Error::other("there is no such role")),
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.and_then(|runtime| runtime.block_on(work));
    if let Err(error) = &outcome {
        let _ = writeln!(io::stderr(), "{} {error}", volery_project::now());
    }
    std::process::exit(outcome.is_err().into())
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
