//! What the proxies of one project share.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use tempfile::TempDir;

use crate::authority::Authority;
use crate::cache::Cache;

const SOCKETS: &str = "sockets";

/// The certificate authority, the downloads and the sockets. Only the process that holds the
/// project's lock may use one. Making it does no I/O.
pub struct ProjectProxy {
    folder: PathBuf,
    authority: Mutex<Option<Arc<Authority>>>,
    pub(crate) cache: Arc<Cache>,
}

impl ProjectProxy {
    /// No sandbox may see `folder`. Everything in it can be made again.
    pub fn new(folder: PathBuf) -> Self {
        let cache = Arc::new(Cache::new(folder.join("downloads")));
        Self { folder, authority: Mutex::default(), cache }
    }

    pub(crate) fn authority(&self) -> io::Result<Arc<Authority>> {
        let mut authority = self.authority.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(authority) = &*authority {
            return Ok(authority.clone());
        }
        // Those of a process that was killed.
        let _ = volery_fs::remove_folder(&self.folder.join(SOCKETS));
        volery_fs::make_private(&self.folder.join(SOCKETS))?;
        Ok(authority.insert(Arc::new(Authority::open(&self.folder)?)).clone())
    }

    pub(crate) fn socket_folder(&self) -> io::Result<TempDir> {
        self.authority()?;
        tempfile::Builder::new().prefix("").tempdir_in(self.folder.join(SOCKETS))
    }
}
