//! Brings the text index up to date, reading only the notes whose stamps have changed.

use std::collections::BTreeMap;
use std::path::Path;

use crate::corpus::{Corpus, NoteListing, NoteStamp, Selection};
use crate::store::{IndexFile, IndexedPassage};
use crate::{Error, Indexed, Observer, Progress, passages};

/// One transaction takes this many notes, or fewer that hold this many bytes.
const BATCH_NOTES: usize = 500;
const BATCH_BYTES: usize = 4 << 20;

pub(crate) struct SyncPlan {
    listing: NoteListing,
    known: BTreeMap<String, NoteStamp>,
    outdated: Vec<String>,
    unchanged: usize,
}

impl SyncPlan {
    pub fn new(
        corpus: &Corpus,
        listing: NoteListing,
        store: &IndexFile,
        selection: &Selection,
    ) -> Result<Self, Error> {
        let known = store.notes()?;
        let gone = known.keys().filter(|name| !listing.notes.contains_key(*name));
        let chosen = listing.notes.keys().chain(gone).filter(|name| selection.holds(name));
        for (asked, name) in &selection.0 {
            let mut names = chosen.clone().chain(&listing.folders);
            if !names.any(|note| Path::new(note).starts_with(name)) {
                return Err(corpus.not_a_note(asked));
            }
        }
        let outdated = chosen.clone().filter(|name| known.get(*name) != listing.notes.get(*name));
        let outdated: Vec<_> = outdated.cloned().collect();
        let unchanged = chosen.count() - outdated.len();
        Ok(Self { listing, known, outdated, unchanged })
    }

    pub fn size(&self) -> usize {
        self.outdated.len()
    }
}

pub(crate) fn update(
    corpus: &Corpus,
    listing: NoteListing,
    store: &mut IndexFile,
    selection: &Selection,
    observer: &Observer,
) -> Result<Indexed, Error> {
    let SyncPlan { listing, known, outdated, unchanged } =
        SyncPlan::new(corpus, listing, store, selection)?;
    let mut indexed = Indexed { unchanged, ..Indexed::default() };
    let (total, mut batch, mut bytes) = (outdated.len(), Vec::new(), 0);
    for (done, name) in (1..).zip(outdated) {
        let read = listing.notes.contains_key(&name).then(|| corpus.read(&name));
        let read = read.transpose().unwrap_or_else(|error| {
            indexed.skipped.push(corpus.skipped(&name, &error));
            None
        });
        match (known.contains_key(&name), read.is_some()) {
            (false, true) => indexed.added += 1,
            (true, true) => indexed.changed += 1,
            (true, false) => indexed.removed += 1,
            (false, false) => {}
        }
        let content = read.map(|(stamp, text)| {
            bytes += text.len();
            let entries =
                passages::of(&text).into_iter().map(|passage| IndexedPassage::new(&name, passage));
            (stamp, entries.collect())
        });
        batch.push((name, content));
        if batch.len() == BATCH_NOTES || bytes >= BATCH_BYTES || done == total {
            store.apply(&std::mem::take(&mut batch))?;
            bytes = 0;
            observer(Progress::Notes { done, total });
        }
    }
    if selection.is_all() {
        indexed.skipped.extend(listing.skipped);
    }
    Ok(indexed)
}
