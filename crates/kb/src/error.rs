//! Why indexing or a search failed.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::StatusCode;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the query has no words to search for")]
    EmptyQuery,
    #[error("`corpus_dir` must be a folder inside the project, and {} is not", .0.display())]
    NoCorpus(PathBuf),
    #[error("{} is neither a `.md` note nor a folder of notes in {}", path.display(), corpus.display())]
    NotANote { path: PathBuf, corpus: PathBuf },
    #[error("the text is indexed, but {0}. Indexing again goes on from here")]
    Embedding(#[from] EmbedError),
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("the index cannot be used: {0}. It is only a cache, so its file may be deleted")]
    Index(#[from] rusqlite::Error),
    #[error(transparent)]
    Interrupted(#[from] tokio::task::JoinError),
}

pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Io { path: path.into(), source }
}

#[derive(Debug, thiserror::Error)]
pub enum EmbedError {
    #[error("the embedding model cannot be used: {0}")]
    Setup(String),
    #[error("the budget has no room for embeddings: {0}")]
    OverBudget(String),
    #[error("the embedding server did not answer: {0}")]
    Unreached(String),
    #[error("the embedding server answered {status}: {message}")]
    Refused { status: StatusCode, message: String, retry_after: Option<Duration> },
    #[error("the embedding server's answer cannot be used: {0}")]
    Malformed(&'static str),
}
