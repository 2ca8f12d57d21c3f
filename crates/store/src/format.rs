//! The journal's format version, which is SQLite's `user_version`.
//!
//! A released migration never changes. A change to a table, or to stored JSON beyond a new variant
//! or defaulted field, adds a migration.

use std::cmp::Ordering;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use rusqlite_migration::{M, Migrations};

use crate::{Error, Result, space};

const MIGRATIONS: &[M<'static>] = &[
    M::up(concat!("PRAGMA application_id = 0x566f6c79;", include_str!("migrations/1.sql"))),
    M::up(include_str!("migrations/2.sql")),
    M::up(include_str!("migrations/3.sql")),
];

pub const FORMAT_VERSION: u32 = MIGRATIONS.len() as u32;

/// The ASCII bytes of "Voly".
const APPLICATION_ID: u32 = 0x566f_6c79;

pub(crate) fn open_for_writing(path: &Path) -> Result<Connection> {
    let open = || {
        // The format is checked before any pragma is set, so that a refused journal stays
        // untouched.
        let (mut db, is_current) = accept(connect(path, OpenFlags::SQLITE_OPEN_CREATE)?, path)?;
        if db.query_row("PRAGMA page_count", [], |row| row.get::<_, u64>(0))? == 0 {
            // A new journal has nothing to roll back to, and a rollback file would cost three
            // syncs.
            db.execute_batch("PRAGMA journal_mode = MEMORY")?;
        }
        db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
        if !is_current {
            keep_copy(&db, path)?;
            Migrations::from_slice(MIGRATIONS).to_latest(&mut db)?;
        }
        Ok(db)
    };
    open().map_err(|error: Error| error.or_disk_full(path))
}

/// A migration cannot be undone, and an earlier release cannot read its result. So the journal is
/// first copied to `<name>.format-<version>`, and is not migrated if that fails.
fn keep_copy(db: &Connection, path: &Path) -> Result<()> {
    let version = db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))?;
    if version == 0 {
        return Ok(());
    }
    let kept = path.with_added_extension(format!("format-{version}"));
    let partial = kept.with_added_extension("partial");
    let failed = |source: io::Error| match source.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            Error::DiskFull(path.parent().unwrap_or(path).into())
        }
        _ => Error::NotCopied { path: kept.clone(), source },
    };
    let create = || {
        let file = File::create(&partial)?;
        file.set_permissions(fs::metadata(path)?.permissions()).map(|()| file)
    };
    let finish = |file: File| {
        file.sync_all()?;
        fs::rename(&partial, &kept)?;
        File::open(kept.parent().unwrap_or(&kept))?.sync_all()
    };
    let copied = create().map_err(failed).and_then(|file| {
        vacuum_into(db, &partial)?;
        finish(file).map_err(failed)
    });
    copied.inspect_err(|_| drop(fs::remove_file(&partial)))
}

pub(crate) fn open_for_reading(path: &Path) -> Result<Connection> {
    let (db, is_current) = open_existing(path)?;
    db.execute_batch("PRAGMA query_only = ON")?;
    if is_current { Ok(db) } else { Err(Error::TooOld) }
}

/// Opens the journal, and also returns whether its format is the current one. It is not opened
/// read-only, because the last connection to close must checkpoint the write-ahead log.
pub(crate) fn open_existing(path: &Path) -> Result<(Connection, bool)> {
    let open = |name: &Path, flags| accept(connect(name, flags)?, path);
    match open(path, OpenFlags::empty()).map_err(|error| error.or_disk_full(path)) {
        Err(full @ Error::DiskFull(_)) => {
            let opened = open(&space::without_index_file(path), OpenFlags::SQLITE_OPEN_URI);
            opened.map_err(|error| if matches!(error, Error::Sqlite(_)) { full } else { error })
        }
        opened => opened,
    }
}

/// Checks the format. A refused journal must stay untouched, so its write-ahead log is not
/// checkpointed on close. An empty log was created by this connection, and may be removed.
fn accept(db: Connection, path: &Path) -> Result<(Connection, bool)> {
    let refusal = match is_current(&db) {
        Ok(is_current) => return Ok((db, is_current)),
        Err(refusal) => refusal,
    };
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    let has_log = fs::metadata(log).is_ok_and(|log| log.len() > 0);
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log)?;
    Err(refusal)
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection> {
    let db = Connection::open_with_flags(
        path,
        flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    db.busy_timeout(Duration::from_secs(30))?;
    db.set_prepared_statement_cache_capacity(64);
    // Without this, SQLite plans a query again for each value that is bound to its `LIMIT`.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(db)
}

fn is_current(db: &Connection) -> Result<bool> {
    // Unlike a query, these pragmas do not parse the schema, which a newer SQLite may have written.
    let number = |name| db.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    let (version, application) = (number("user_version")?, number("application_id")?);
    if version != 0 && application != APPLICATION_ID {
        return Err(Error::Foreign);
    }
    match version.cmp(&FORMAT_VERSION) {
        Ordering::Greater => Err(Error::TooNew(version)),
        order => Ok(order.is_eq()),
    }
}

/// Writes a compact copy of the database to `to`, which must be new or empty.
pub(crate) fn vacuum_into(db: &Connection, to: &Path) -> Result<()> {
    let copied = db.execute("VACUUM INTO CAST(? AS TEXT)", [to.as_os_str().as_encoded_bytes()]);
    copied.map(drop).map_err(|error| Error::from(error).or_disk_full(to))
}
