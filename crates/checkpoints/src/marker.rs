//! A file that says who is changing a workspace. Its owner keeps it locked and touches it, so one that
//! is left behind tells whose work was cut short, and when.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use volery_core::Author;

use crate::Error;

/// After the last touch, a change may still be the owner's for this long.
const GRACE: Duration = Duration::from_millis(300);

/// Dropping it leaves the file behind, for the next checkpoint to find.
pub struct Marker {
    file: File,
    path: PathBuf,
}

/// Somebody else's marker.
pub(crate) struct Sighting {
    pub author: Author,
    pub began_at: u64,
    pub path: PathBuf,
    /// When its owner surely stopped, if it has.
    pub ended: Option<Duration>,
}

impl Marker {
    /// How often the owner must call `touch`.
    pub const TOUCH_EVERY: Duration = Duration::from_millis(100);

    /// The caller holds the workspace's lock, so nobody sees the file before it is whole.
    pub(crate) fn create(
        folder: &Path,
        prefix: &str,
        author: &Author,
        began_at: u64,
    ) -> Result<Self, Error> {
        let path = folder.join(format!("{prefix}.{:016x}", fastrand::u64(..)));
        let mut file = File::create_new(&path)?;
        file.lock()?;
        file.write_all(&postcard::to_stdvec(&(author, began_at))?)?;
        Ok(Self { file, path })
    }

    pub fn touch(&self) {
        let _ = self.file.set_modified(SystemTime::now());
    }

    /// For when the journal has the checkpoint of the owner's work.
    pub fn remove(&self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Drop for Marker {
    /// A process that is being started may hold a copy of the descriptor.
    fn drop(&mut self) {
        self.touch();
        let _ = self.file.unlock();
    }
}

pub(crate) fn sightings(folder: &Path, prefix: &str) -> io::Result<Vec<Sighting>> {
    let sighting = |path: PathBuf| {
        let (mut file, mut bytes) = (File::open(&path).ok()?, Vec::new());
        file.read_to_end(&mut bytes).ok()?;
        let is_abandoned = file.try_lock_shared().is_ok();
        // Its owner may have finished between the opening and the lock.
        let touched = path.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
        let (author, began_at) =
            postcard::from_bytes(&bytes).unwrap_or((Author::Outside, u64::MAX));
        Some(Sighting { author, began_at, path, ended: is_abandoned.then_some(touched + GRACE) })
    };
    let own = fs::read_dir(folder)?.flatten();
    let own =
        own.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()));
    Ok(own.filter_map(|entry| sighting(entry.path())).collect())
}
