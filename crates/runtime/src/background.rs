//! A host in a process of its own, which stays for as long as tasks need it.

use std::fs::File;
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use volery_project::identity::TOKEN_VARIABLE;
use volery_project::{Error, ProjectDir, at};
use volery_sandbox::{HelperName, installed_executable};

pub(crate) const ROLE: HelperName = HelperName("host");
const LOG: &str = "host.log";

/// Returns once some host listens. It has this process's environment.
pub(crate) async fn start(dir: &ProjectDir) -> Result<(), Error> {
    // Report bad telemetry settings here, since the background host could only log them.
    volery_telemetry::check_settings();
    volery_project::trust::check_pinned(dir, &*volery_project::View::open(dir)?.spec()?, "")?;
    let log = dir.path().join(LOG);
    let start = async {
        let mut child = tokio::process::Command::new(installed_executable()?)
            .args(ROLE.args()?)
            .arg(dir.path())
            .current_dir("/")
            .env_remove(TOKEN_VARIABLE)
            .stdin(Stdio::null())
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
