//! The index file, and all the SQL. A note is replaced whole, in one transaction.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, Result, Transaction, TransactionBehavior, params};
use sha2::{Digest as _, Sha256};

use crate::corpus::NoteStamp;
use crate::error::{Error, at};
use crate::passages::Passage;
use crate::terms;

/// Goes up with any change to the tables, or to how passages or terms are made.
const FORMAT: u32 = 1;

// Vectors are keyed by the hash of their text, so that editing or moving a note keeps most of them.
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    BEGIN;
    CREATE TABLE notes (name TEXT PRIMARY KEY, stamp BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE passages (
        id INTEGER PRIMARY KEY, note TEXT NOT NULL, digest BLOB NOT NULL,
        line INTEGER NOT NULL, heading TEXT NOT NULL, body TEXT NOT NULL);
    CREATE INDEX passages_by_note ON passages (note);
    CREATE INDEX passages_by_digest ON passages (digest);
    CREATE VIRTUAL TABLE terms USING fts5 (
        title, body, content = '', contentless_delete = 1, tokenize = 'porter ascii');
    CREATE TABLE vectors (
        space TEXT NOT NULL, digest BLOB NOT NULL, vector BLOB NOT NULL, UNIQUE (space, digest));
    COMMIT;
";

const IS_UNEMBEDDED: &str =
    "NOT EXISTS (SELECT 1 FROM vectors WHERE space = ?1 AND vectors.digest = passages.digest)";

pub(crate) type PassageId = i64;
pub(crate) type TextHash = [u8; 32];

pub(crate) struct IndexFile(Connection);

/// A passage with its terms, worked out before the index is locked.
pub(crate) struct IndexedPassage {
    passage: Passage,
    digest: TextHash,
    title_terms: String,
    body_terms: String,
}

impl IndexedPassage {
    pub fn new(note: &str, passage: Passage) -> Self {
        let stem = Path::new(note).file_stem().unwrap_or_default().to_string_lossy();
        Self {
            digest: Sha256::digest(format!("{}\n{}", passage.heading, passage.body)).into(),
            title_terms: terms::spaced(&format!("{stem} {}", passage.heading)),
            body_terms: terms::spaced(&passage.body),
            passage,
        }
    }
}

/// A note's name with its new content, or with `None` if the note is gone.
pub(crate) type NoteChange = (String, Option<(NoteStamp, Vec<IndexedPassage>)>);

pub(crate) struct StoredPassage {
    pub note: String,
    pub stamp: NoteStamp,
    pub passage: Passage,
}

impl IndexFile {
    /// Opens the index. It is rebuilt if the file is missing, unfinished, of another format or not
    /// a database.
    pub fn open(file: &Path) -> Result<Self, Error> {
        let folder = file.parent().unwrap_or(file);
        // The lock is held only while opening, so that no process opens a file that another is
        // still creating.
        let lock =
            fs::create_dir_all(folder).and_then(|()| File::open(folder)).map_err(at(folder))?;
        lock.lock().map_err(at(folder))?;
        let connect = || {
            let connection = Connection::open(file)?;
            connection.busy_timeout(Duration::from_secs(60))?;
            connection.pragma_update(None, "synchronous", "NORMAL")?;
            let format: u32 =
                connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
            Ok::<_, rusqlite::Error>((connection, format))
        };
        let is_corrupt =
            |code| matches!(code, ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt);
        match connect() {
            Ok((connection, FORMAT)) => return Ok(Self(connection)),
            Err(error) if !error.sqlite_error_code().is_some_and(is_corrupt) => {
                return Err(error.into());
            }
            _ => {}
        }
        for suffix in ["-wal", "-shm", ""] {
            let mut path = file.as_os_str().to_owned();
            path.push(suffix);
            // If the file cannot be removed, creating the tables reports an error.
            let _ = fs::remove_file(path);
        }
        let (connection, _) = connect()?;
        connection.execute_batch(SCHEMA)?;
        connection.pragma_update(None, "user_version", FORMAT)?;
        Ok(Self(connection))
    }

    fn write(&mut self) -> Result<Transaction<'_>> {
        self.0.transaction_with_behavior(TransactionBehavior::Immediate)
    }

    /// Keeps other processes' writes out of sight until it is dropped.
    pub fn snapshot(&self) -> Result<Transaction<'_>> {
        self.0.unchecked_transaction()
    }

    pub fn notes(&self) -> Result<BTreeMap<String, NoteStamp>> {
        self.0
            .prepare("SELECT name, stamp FROM notes")?
            .query_map([], |row| row.try_into())?
            .collect()
    }

    pub fn apply(&mut self, changes: &[NoteChange]) -> Result<()> {
        let change = self.write()?;
        let run =
            |sql, values: &[&dyn rusqlite::ToSql]| change.prepare_cached(sql)?.execute(values);
        // Each delete makes FTS5 write out what it holds, so they all come before the inserts.
        for (note, _) in changes {
            if run("DELETE FROM notes WHERE name = ?", params![note])? > 0 {
                run(
                    "DELETE FROM terms WHERE rowid IN (SELECT id FROM passages WHERE note = ?)",
                    params![note],
                )?;
                run("DELETE FROM passages WHERE note = ?", params![note])?;
            }
        }
        for (note, content) in changes {
            let Some((stamp, entries)) = content else { continue };
            run("INSERT INTO notes VALUES (?, ?)", params![note, stamp])?;
            for IndexedPassage { passage, digest, title_terms, body_terms } in entries {
                run(
                    "INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?)",
                    params![note, digest, passage.line, passage.heading, passage.body],
                )?;
                run(
                    "INSERT INTO terms (rowid, title, body) VALUES (?, ?, ?)",
                    params![change.last_insert_rowid(), title_terms, body_terms],
                )?;
            }
        }
        change.commit()
    }

    /// Returns the number of notes and the number of passages.
    pub fn counts(&self) -> Result<(usize, usize)> {
        let sql = "SELECT (SELECT count(*) FROM notes), (SELECT count(*) FROM passages)";
        self.0.query_row(sql, [], |row| row.try_into())
    }

    /// Counts the passages that contain the term, up to `limit`.
    pub fn frequency(&self, term: &str, limit: usize) -> Result<usize> {
        let sql = "SELECT count(*) FROM (SELECT 1 FROM terms WHERE terms MATCH ? LIMIT ?)";
        self.0.prepare_cached(sql)?.query_row((format!("\"{term}\""), limit), |row| row.get(0))
    }

    /// The best passages for an FTS5 expression, each with its score. Higher is better.
    pub fn matching(&self, expression: &str, limit: usize) -> Result<Vec<(PassageId, f32)>> {
        let sql = "SELECT rowid, -bm25(terms, 2.0, 1.0) AS score FROM terms WHERE terms MATCH ?
                   ORDER BY score DESC, rowid LIMIT ?";
        self.0.prepare_cached(sql)?.query_map((expression, limit), |row| row.try_into())?.collect()
    }

    pub fn passage(&self, id: PassageId) -> Result<StoredPassage> {
        let sql = "SELECT note, stamp, line, heading, body FROM passages JOIN notes ON name = note WHERE id = ?";
        self.0.prepare_cached(sql)?.query_row([id], |row| {
            let (note, stamp, line, heading, body) = row.try_into()?;
            Ok(StoredPassage { note, stamp, passage: Passage { line, heading, body } })
        })
    }

    pub fn count_unembedded(&self, space: &str) -> Result<usize> {
        let sql = format!("SELECT count(*) FROM passages WHERE {IS_UNEMBEDDED}");
        self.0.query_row(&sql, [space], |row| row.get(0))
    }

    /// Lists the passages that have no vector, each with the name of its note.
    pub fn unembedded(&self, space: &str) -> Result<Vec<(String, TextHash)>> {
        let sql = format!("SELECT note, digest FROM passages WHERE {IS_UNEMBEDDED} ORDER BY id");
        self.0.prepare(&sql)?.query_map([space], |row| row.try_into())?.collect()
    }

    /// Returns `None` if another process has embedded or removed the passage.
    pub fn text_to_embed(&self, space: &str, digest: &TextHash) -> Result<Option<String>> {
        let sql = format!(
            "SELECT ltrim(heading || char(10) || body, char(10)) FROM passages
             WHERE digest = ?2 AND {IS_UNEMBEDDED}"
        );
        self.0
            .prepare_cached(&sql)?
            .query_map((space, digest), |row| row.get(0))?
            .next()
            .transpose()
    }

    /// Forgets the vectors of this space if they have another length, and says whether it did.
    pub fn require_dimensions(&self, space: &str, dimensions: usize) -> Result<bool> {
        let sql =
            "SELECT 1 FROM (SELECT length(vector) AS bytes FROM vectors WHERE space = ? LIMIT 1)
                   WHERE bytes != 4 * ?";
        let differs = self.0.prepare_cached(sql)?.exists((space, dimensions))?;
        if differs {
            self.0.execute("DELETE FROM vectors WHERE space = ?", [space])?;
        }
        Ok(differs)
    }

    pub fn add_vectors(&mut self, space: &str, vectors: &[(TextHash, Vec<f32>)]) -> Result<()> {
        let change = self.write()?;
        for (digest, vector) in vectors {
            let bytes: Vec<u8> = vector.iter().flat_map(|value| value.to_le_bytes()).collect();
            change.execute("REPLACE INTO vectors VALUES (?, ?, ?)", (space, digest, bytes))?;
        }
        change.commit()
    }

    /// Removes the vectors of other spaces, and those whose text is in no note.
    pub fn prune_vectors(&self, space: &str) -> Result<()> {
        let sql =
            "DELETE FROM vectors WHERE space != ? OR digest NOT IN (SELECT digest FROM passages)";
        self.0.execute(sql, [space]).map(drop)
    }

    /// Each embedded passage, with the dot product of its vector and this one.
    pub fn similarities(&self, space: &str, vector: &[f32]) -> Result<Vec<(PassageId, f32)>> {
        let sql = "SELECT id, vector FROM vectors JOIN passages USING (digest)
                   WHERE space = ? AND length(vector) = 4 * ?";
        let similarity = |row: &rusqlite::Row<'_>| {
            let stored = row.get_ref(1)?.as_blob()?.as_chunks().0;
            let products = stored.iter().zip(vector).map(|(a, b)| f32::from_le_bytes(*a) * b);
            Ok((row.get(0)?, products.sum()))
        };
        self.0.prepare(sql)?.query_map((space, vector.len()), similarity)?.collect()
    }
}
