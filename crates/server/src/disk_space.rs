//! Waits for free space on a disk that was full. No event reports that, so this is the one place
//! where the server polls.

use std::path::Path;
use std::time::Duration;

use volery_project::disk;

/// With less free space, a model's reply could be paid for again and again without ever being
/// saved.
const MIN_FREE_BYTES: u64 = 16 << 20;
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub(crate) fn advice(folder: &Path) -> String {
    format!(
        "the disk that holds {} is full. Free some space there. The work continues by itself once {} is free.",
        folder.display(),
        disk::size(MIN_FREE_BYTES)
    )
}

/// Waits until there is enough space. It backs off by the number of `failures` in a row, because
/// under a quota the disk can have space while writes still fail.
pub(crate) async fn wait_for(folder: &Path, failures: u32) {
    let pause = POLL_INTERVAL.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)));
    tokio::time::sleep(pause.min(LONGEST_PAUSE)).await;
    while disk::free_bytes(folder).is_ok_and(|free| free < MIN_FREE_BYTES) {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
