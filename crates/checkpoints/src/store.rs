//! Contents by their digest, in one SQLite file.
//!
//! A workspace has secrets in it, and a project's state is backed up and passed around. So contents
//! are encrypted, and digests keyed, with a key that lies outside the project's state.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::OnceLock;
use std::time::Duration;

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, Nonce, UnboundKey};
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use volery_fs::make_private;

use crate::Error;
use crate::limits::MOST_STORED_BYTES;

const PAGE_BYTES: u64 = 8192;
const BATCH_BYTES: usize = 8 << 20;
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA journal_size_limit = 1048576;
    CREATE TABLE IF NOT EXISTS objects (id BLOB PRIMARY KEY, sealed BLOB NOT NULL) STRICT;
    CREATE TABLE IF NOT EXISTS indexes (root BLOB PRIMARY KEY, sealed BLOB NOT NULL) STRICT;";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ObjectId([u8; 32]);

/// Making one does no I/O.
pub struct Store {
    folder: PathBuf,
    key_file: PathBuf,
    keys: OnceLock<Keys>,
    db: Mutex<Option<Connection>>,
    /// Tells what this store has noted from what another process has.
    pub(crate) token: u64,
}

struct Keys {
    digests: [u8; 32],
    cipher: LessSafeKey,
}

/// Objects on their way into the store. Threads may share it.
pub(crate) struct Batch<'a> {
    store: &'a Store,
    waiting: Mutex<Waiting>,
}

#[derive(Default)]
struct Waiting {
    objects: Vec<(ObjectId, Vec<u8>)>,
    bytes: usize,
}

impl ObjectId {
    /// An empty file or folder, which is never stored.
    pub const EMPTY: Self = Self([0; 32]);

    fn nonce(self) -> Nonce {
        Nonce::assume_unique_for_key(std::array::from_fn(|place| self.0[place]))
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        blake3::Hash::from(self.0).fmt(f)
    }
}

impl FromStr for ObjectId {
    type Err = Error;

    fn from_str(hex: &str) -> Result<Self, Error> {
        Ok(Self(blake3::Hash::from_hex(hex).map_err(|_| Error::Gone)?.into()))
    }
}

impl Store {
    /// The one file in the store's folder that a copy needs.
    pub const FILE: &str = "objects.sqlite";

    pub fn new(folder: PathBuf, key_file: PathBuf) -> Self {
        Self {
            folder,
            key_file,
            keys: OnceLock::new(),
            db: Mutex::new(None),
            token: fastrand::u64(..),
        }
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    fn exists(&self) -> bool {
        self.folder.join(Self::FILE).exists()
    }

    pub fn get(&self, id: ObjectId) -> Result<Vec<u8>, Error> {
        if id == ObjectId::EMPTY {
            return Ok(Vec::new());
        }
        let sealed = self.select("SELECT sealed FROM objects WHERE id = ?", &id.0)?;
        self.keys()?.open(id, sealed.ok_or(Error::Gone)?)
    }

    /// Stores one object at once.
    pub(crate) fn put(&self, bytes: &[u8]) -> Result<ObjectId, Error> {
        let batch = self.batch();
        let id = batch.put(bytes)?;
        batch.flush().map(|()| id)
    }

    pub(crate) fn batch(&self) -> Batch<'_> {
        Batch { store: self, waiting: Mutex::default() }
    }

    /// What was last saved for the workspace at `root`, if it can still be read.
    pub(crate) fn index<T: DeserializeOwned>(&self, root: &Path) -> Option<T> {
        let name = root.as_os_str().as_bytes();
        let sealed = self.select("SELECT sealed FROM indexes WHERE root = ?", name).ok()??;
        let keys = self.keys().ok()?;
        postcard::from_bytes(&keys.open(keys.id(name), sealed).ok()?).ok()
    }

    /// Also drops the indexes of workspaces that are gone.
    pub(crate) fn save_index(&self, root: &Path, index: &impl Serialize) -> Result<(), Error> {
        let (name, keys) = (root.as_os_str().as_bytes(), self.keys()?);
        let sealed = keys.seal(keys.id(name), &postcard::to_stdvec(index)?)?;
        self.with_db(|db| {
            let db = db.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
            let roots: Vec<Vec<u8>> = (db.prepare("SELECT root FROM indexes")?)
                .query_map([], |row| row.get(0))?
                .collect::<Result<_, _>>()?;
            for gone in
                roots.iter().filter(|it| !Path::new(std::ffi::OsStr::from_bytes(it)).exists())
            {
                db.execute("DELETE FROM indexes WHERE root = ?", [gone])?;
            }
            db.execute("REPLACE INTO indexes VALUES (?, ?)", params![name, sealed])?;
            db.commit()
        })
    }

    /// Copies the store, as of one commit, to a new file. Returns whether there is a store.
    pub fn copy_to(&self, file: &Path) -> Result<bool, Error> {
        if !self.exists() {
            return Ok(false);
        }
        let name = file.as_os_str().as_bytes();
        self.with_db(|db| db.execute("VACUUM INTO CAST(? AS TEXT)", [name]).map(|_| true))
    }

    /// Frees the connection's memory and descriptors, until it is needed again.
    pub fn close(&self) {
        if let Some(mut db) = self.db.try_lock() {
            *db = None;
        }
    }

    fn select(&self, sql: &str, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        if self.db.lock().is_none() && !self.exists() {
            return Ok(None);
        }
        self.with_db(|db| db.prepare_cached(sql)?.query_row([key], |row| row.get(0)).optional())
    }

    fn with_db<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        let mut db = self.db.lock();
        let db = match &mut *db {
            Some(db) => db,
            none => none.insert(self.connect()?),
        };
        Ok(work(db)?)
    }

    fn connect(&self) -> Result<Connection, Error> {
        make_private(&self.folder)?;
        let db = Connection::open(self.folder.join(Self::FILE))?;
        db.busy_timeout(Duration::from_secs(30))?;
        db.pragma_update(None, "page_size", PAGE_BYTES)?;
        db.pragma_update(None, "max_page_count", MOST_STORED_BYTES / PAGE_BYTES)?;
        db.execute_batch(SCHEMA)?;
        Ok(db)
    }

    fn keys(&self) -> Result<&Keys, Error> {
        if let Some(keys) = self.keys.get() {
            return Ok(keys);
        }
        if !self.key_file.exists() {
            make_key(&self.key_file)?;
        }
        let secret = fs::read(&self.key_file)?;
        let cipher = blake3::derive_key("volery checkpoints 1 contents", &secret);
        let cipher = UnboundKey::new(&AES_256_GCM_SIV, &cipher).map_err(io::Error::other)?;
        let digests = blake3::derive_key("volery checkpoints 1 digests", &secret);
        Ok(self.keys.get_or_init(|| Keys { digests, cipher: LessSafeKey::new(cipher) }))
    }
}

/// If two processes make one at once, the first stays.
fn make_key(file: &Path) -> io::Result<()> {
    let (folder, mut secret) = (file.parent().unwrap_or(file), [0; 32]);
    getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(&secret)?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(file) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => File::open(folder)?.sync_all(),
    }
}

impl Keys {
    fn id(&self, bytes: &[u8]) -> ObjectId {
        ObjectId(blake3::keyed_hash(&self.digests, bytes).into())
    }

    /// An index is sealed again under the same nonce, which GCM-SIV allows.
    fn seal(&self, id: ObjectId, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let mut sealed = lz4_flex::compress_prepend_size(bytes);
        let done = self.cipher.seal_in_place_append_tag(id.nonce(), Aad::from(id.0), &mut sealed);
        done.map(|()| sealed).map_err(io::Error::other)
    }

    fn open(&self, id: ObjectId, mut sealed: Vec<u8>) -> Result<Vec<u8>, Error> {
        let opened = self.cipher.open_in_place(id.nonce(), Aad::from(id.0), &mut sealed);
        lz4_flex::decompress_size_prepended(opened.map_err(|_| Error::Gone)?)
            .map_err(|_| Error::Gone)
    }
}

impl Batch<'_> {
    /// The object is on disk only after `flush`.
    pub fn put(&self, bytes: &[u8]) -> Result<ObjectId, Error> {
        if bytes.is_empty() {
            return Ok(ObjectId::EMPTY);
        }
        let keys = self.store.keys()?;
        let id = keys.id(bytes);
        if self.store.select("SELECT id FROM objects WHERE id = ?", &id.0)?.is_none() {
            let sealed = keys.seal(id, bytes)?;
            let mut waiting = self.waiting.lock();
            waiting.bytes += sealed.len();
            waiting.objects.push((id, sealed));
            if waiting.bytes > BATCH_BYTES {
                drop(waiting);
                self.flush()?;
            }
        }
        Ok(id)
    }

    pub fn flush(&self) -> Result<(), Error> {
        let Waiting { objects, .. } = std::mem::take(&mut *self.waiting.lock());
        if objects.is_empty() {
            return Ok(());
        }
        self.store.with_db(|db| {
            let db = db.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
            for (id, sealed) in objects {
                let mut insert =
                    db.prepare_cached("INSERT OR IGNORE INTO objects VALUES (?, ?)")?;
                insert.execute(params![id.0, sealed])?;
            }
            db.commit()
        })
    }
}
