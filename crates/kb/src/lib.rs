//! Searches a folder of Markdown notes by section: by words, and by meaning if there is a model.
//!
//! The index is a cache of the notes. Any process may be killed, or run beside another, at any
//! point. No future here blocks its thread.

mod budget;
mod corpus;
mod embedder;
mod error;
mod passages;
mod rank;
mod report;
mod search;
mod store;
mod sync;
mod terms;
mod vectors;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use volery_spec::KnowledgeBase;

pub use budget::{Budget, EmbeddingUsage};
pub use embedder::Embedder;
pub use error::{EmbedError, Error};
pub use rank::rank;
pub use report::{Hit, IndexStatus, Indexed, SearchResults, SearchWarning, SkippedNote};

use corpus::{Corpus, Selection};
use store::IndexFile;

/// Whether the note at this path, relative to the root, may be indexed.
pub type NoteFilter = Arc<dyn Fn(&Path) -> bool + Send + Sync>;
/// Receives the progress of indexing.
pub type Observer = Arc<dyn Fn(Progress) + Send + Sync>;

/// A folder of notes and its index. Constructing one does no I/O.
#[derive(Clone)]
pub struct NoteIndex {
    /// Paths are given and taken relative to this folder, which holds `corpus_dir`.
    pub root: PathBuf,
    pub settings: KnowledgeBase,
    /// The index file. Its folder is created when needed.
    pub file: PathBuf,
    pub admits: NoteFilter,
    pub observer: Observer,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Progress {
    Notes { done: usize, total: usize },
    Embeddings { done: usize, total: usize },
}

impl NoteIndex {
    /// Brings these notes and folders up to date, or all if none is named.
    pub async fn index(
        &self,
        paths: &[PathBuf],
        embedder: Option<&Embedder>,
    ) -> Result<Indexed, Error> {
        let (note_index, paths) = (self.clone(), paths.to_vec());
        let (mut indexed, store, selection) = blocking(move || {
            let (corpus, mut store) = note_index.open()?;
            let selection = corpus.select(&paths)?;
            Ok((
                sync::update(&corpus, corpus.list(), &mut store, &selection, &note_index.observer)?,
                store,
                selection,
            ))
        })
        .await?;
        if let Some(embedder) = embedder {
            indexed.embedded = vectors::fill(self, store, selection, embedder).await?;
        }
        Ok(indexed)
    }

    /// Builds or updates the text index as needed. Embeds nothing but the query.
    pub async fn search(
        &self,
        query: &str,
        top_k: Option<u32>,
        embedder: Option<&Embedder>,
    ) -> Result<SearchResults, Error> {
        let words = terms::SearchTerms::parse(query).ok_or(Error::EmptyQuery)?;
        let top_k = top_k.unwrap_or(self.settings.top_k).clamp(1, 100) as usize;
        let query_vector = match embedder {
            Some(embedder) => Some(vectors::query_vector(&self.settings, embedder, query).await),
            None => None,
        };
        let note_index = self.clone();
        blocking(move || search::run(&note_index, &words, query_vector, top_k)).await
    }

    /// Changes nothing in the index, and calls no model.
    pub async fn status(&self, embedder: Option<&Embedder>) -> Result<IndexStatus, Error> {
        let (note_index, space) = (self.clone(), embedder.map(Embedder::space));
        blocking(move || {
            let (corpus, store) = note_index.open()?;
            let plan = sync::SyncPlan::new(&corpus, corpus.list(), &store, &Selection::default())?;
            let (notes, passages) = store.counts()?;
            let unembedded = space.map(|space| store.count_unembedded(&space)).transpose()?;
            Ok(IndexStatus { notes, passages, outdated: plan.size(), unembedded })
        })
        .await
    }

    fn open(&self) -> Result<(Corpus, IndexFile), Error> {
        Ok((Corpus::open(self)?, IndexFile::open(&self.file)?))
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await?
}
