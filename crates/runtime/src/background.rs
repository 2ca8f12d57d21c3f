//! A host in a process of its own, which stays for as long as tasks need it.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::signal::unix::{SignalKind, signal};

use crate::error::at;
use crate::identity::TOKEN_VARIABLE;
use crate::{Client, Error, Home, ProjectDir};

pub(crate) const ROLE: &str = "host";
const LOG: &str = "host.log";

/// Returns once some host listens. It has this process's environment.
pub(crate) async fn start(dir: &ProjectDir) -> Result<(), Error> {
    // The host would say it only in its log.
    volery_telemetry::check_settings();
    crate::trust::check_pinned(dir, &*crate::View::open(dir)?.spec()?, "")?;
    let log = dir.path().join(LOG);
    let start = async {
        let mut child = tokio::process::Command::from(crate::helper::command(ROLE)?)
            .arg(dir.path())
            .current_dir("/")
            .env_remove(TOKEN_VARIABLE)
            .stdout(Stdio::piped())
            .stderr(File::options().create(true).append(true).open(&log)?)
            .spawn()?;
        let mut line = String::new();
        if let Some(stdout) = child.stdout.take() {
            BufReader::new(stdout).read_line(&mut line).await?;
        }
        Ok(line)
    };
    match start.await.map_err(at(&log))?.as_str() {
        "\n" => Ok(()),
        "" => Err(Error::HostLost(format!("it ended as it started; see {}", log.display()))),
        error => Err(Error::NotReady(error.trim_end().into())),
    }
}

/// The background process. Its one line of output is empty, or says why it could not start.
pub(crate) async fn serve(folder: &Path) -> Result<(), Error> {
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
