//! Keeps `volery serve` off a project, for a command that moves its state or hosts it itself.

use std::time::{Duration, Instant};

use volery_project::{Command, Error, ProjectDir, Reservation};

use crate::Client;
use crate::client::{LOCK_PATIENCE, LOCK_RETRY};

/// The host may take this long to notice that a client has disconnected.
const SETTLING_TIME: Duration = Duration::from_secs(1);
const SETTLING_RETRY: Duration = Duration::from_millis(50);

/// Has a server that hosts the project step aside, which it refuses while the project is at
/// work. No server hosts it until this is dropped. Any other host stays.
pub async fn reserve(dir: &ProjectDir) -> Result<Reservation, Error> {
    let started = Instant::now();
    let reservation = loop {
        match dir.try_reserve()? {
            Some(reservation) => break reservation,
            None if started.elapsed() < LOCK_PATIENCE => tokio::time::sleep(LOCK_RETRY).await,
            None => return Err(Error::HostLost("it is stuck in starting".into())),
        }
    };
    let Some(mut host) = Client::attach(dir, true).await? else { return Ok(reservation) };
    let asked = Instant::now();
    while host.host_status().is_served {
        match host.ask(Command::StepAside).await {
            Ok(_) | Err(Error::HostLeft) => {
                while host.changed().await.is_ok() {}
                break;
            }
            Err(Error::Refused(why)) if asked.elapsed() > SETTLING_TIME => {
                return Err(Error::Usage(format!(
                    "`volery serve` cannot hand over the project `{0}`, because {why}. End that first; `volery stop -p {0}` stops its agents.",
                    dir.name()
                )));
            }
            Err(Error::Refused(_)) => tokio::time::sleep(SETTLING_RETRY).await,
            Err(error) => return Err(error),
        }
    }
    Ok(reservation)
}
