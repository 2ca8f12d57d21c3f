//! Ranks texts that are no notes, by the same words and scores as the index.

use rusqlite::{Connection, params};

use crate::error::Error;
use crate::terms::{SearchTerms, any, spaced};

/// The positions of the entries that match the query, best first. Each is a title and a body.
pub fn rank(query: &str, entries: &[[String; 2]]) -> Result<Vec<usize>, Error> {
    let query = SearchTerms::parse(query).ok_or(Error::EmptyQuery)?;
    let index = Connection::open_in_memory()?;
    index.execute_batch(
        "CREATE VIRTUAL TABLE terms USING fts5 (title, body, content = '', tokenize = 'porter ascii');
         BEGIN",
    )?;
    let mut insert = index.prepare("INSERT INTO terms (rowid, title, body) VALUES (?, ?, ?)")?;
    for (position, [title, body]) in entries.iter().enumerate() {
        insert.execute(params![position, spaced(title), spaced(body)])?;
    }
    let terms: Vec<&str> = query.terms.iter().map(String::as_str).collect();
    let sql = "SELECT rowid FROM terms WHERE terms MATCH ? ORDER BY bm25(terms, 4.0, 1.0), rowid";
    let mut select = index.prepare(sql)?;
    let ranked = select.query_map([any(&terms)], |row| row.get(0))?;
    Ok(ranked.collect::<Result<_, _>>()?)
}
