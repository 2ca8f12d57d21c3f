//! Keeps `volery serve` off a project, for a command that moves its state or hosts it itself.

use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use crate::client::{LOCK_PATIENCE, LOCK_RETRY};
use crate::error::at;
use crate::{Client, Command, Error, ProjectDir};

/// A command that has just ended may not yet have been missed by the host.
const SETTLING_TIME: Duration = Duration::from_secs(1);
const SETTLING_RETRY: Duration = Duration::from_millis(50);

/// A lock on the state folder itself. A server starts to host only while it has that.
#[derive(Debug)]
pub struct Reservation(#[expect(dead_code, reason = "held for its lock")] File);

impl Reservation {
    /// Has a server that hosts the project step aside, which it refuses while the project is at
    /// work. No server hosts it until this is dropped. Any other host stays.
    pub async fn take(dir: &ProjectDir) -> Result<Self, Error> {
        let started = Instant::now();
        let reservation = loop {
            match Self::try_take(dir)? {
                Some(reservation) => break reservation,
                None if started.elapsed() < LOCK_PATIENCE => tokio::time::sleep(LOCK_RETRY).await,
                None => return Err(Error::HostLost("it is stuck in starting".into())),
            }
        };
        let Some(mut host) = Client::attach(dir, true).await? else { return Ok(reservation) };
        let asked = Instant::now();
        while host.host_status().is_served {
            match host.send(Command::StepAside).await {
                Ok(_) | Err(Error::HostLeft) => {
                    while host.changed().await.is_ok() {}
                    break;
                }
                Err(Error::Refused(why)) if asked.elapsed() > SETTLING_TIME => {
                    return Err(Error::Usage(format!(
                        "`volery serve` cannot let go of `{0}`, since {why}. End that first; `volery stop -p {0}` stops its agents.",
                        dir.name()
                    )));
                }
                Err(Error::Refused(_)) => tokio::time::sleep(SETTLING_RETRY).await,
                Err(error) => return Err(error),
            }
        }
        Ok(reservation)
    }

    pub(crate) fn try_take(dir: &ProjectDir) -> Result<Option<Self>, Error> {
        let folder = File::open(dir.path()).map_err(at(dir.path()))?;
        match folder.try_lock() {
            Ok(()) => Ok(Some(Self(folder))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(at(dir.path())(error)),
        }
    }
}
