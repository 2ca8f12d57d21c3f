//! Embeds the passages that have no vector yet. Each batch is stored as it comes.

use std::collections::{HashSet, VecDeque};

use volery_spec::KnowledgeBase;

use crate::corpus::Selection;
use crate::embedder::RetryPolicy;
use crate::store::{IndexFile, TextHash};
use crate::{EmbedError, Embedder, Error, NoteIndex, Progress, blocking};

/// An embedded query.
pub(crate) struct QueryVector {
    pub space: String,
    pub vector: Vec<f32>,
}

pub(crate) async fn query_vector(
    settings: &KnowledgeBase,
    embedder: &Embedder,
    query: &str,
) -> Result<QueryVector, EmbedError> {
    let text = settings.query_instruction.clone().unwrap_or_default() + query;
    let vector = embedder.embed(&[cut(&text, settings)], RetryPolicy::Brief).await?.pop();
    Ok(QueryVector { space: embedder.space(), vector: vector.unwrap_or_default() })
}

fn cut(text: &str, settings: &KnowledgeBase) -> String {
    text.chars().take(settings.max_batch_chars as usize).collect()
}

/// Embeds the selected passages, and returns how many it embedded.
pub(crate) async fn fill(
    note_index: &NoteIndex,
    store: IndexFile,
    selection: Selection,
    embedder: &Embedder,
) -> Result<usize, Error> {
    let (settings, space) = (note_index.settings.clone(), embedder.space());
    let mut work = EmbeddingJob {
        store,
        selection,
        settings,
        space,
        queue: VecDeque::new(),
        done: 0,
        restarts: 0,
    };
    work = blocking(move || work.plan().map(|()| work)).await?;
    loop {
        let batch: Vec<_>;
        (batch, work) = blocking(move || Ok((work.next_batch()?, work))).await?;
        if batch.is_empty() {
            return blocking(move || {
                Ok(work.store.prune_vectors(&work.space).map(|()| work.done)?)
            })
            .await;
        }
        let (digests, texts): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let vectors = embedder.embed(&texts, RetryPolicy::Long).await?;
        let vectors: Vec<_> = digests.into_iter().zip(vectors).collect();
        work = blocking(move || work.save(&vectors).map(|()| work)).await?;
        (note_index.observer)(Progress::Embeddings {
            done: work.done,
            total: work.done + work.queue.len(),
        });
    }
}

struct EmbeddingJob {
    store: IndexFile,
    selection: Selection,
    settings: KnowledgeBase,
    space: String,
    queue: VecDeque<TextHash>,
    done: usize,
    restarts: u32,
}

impl EmbeddingJob {
    fn plan(&mut self) -> Result<(), Error> {
        let mut seen = HashSet::new();
        let wanted = self.store.unembedded(&self.space)?.into_iter();
        let wanted =
            wanted.filter(|(note, digest)| self.selection.holds(note) && seen.insert(*digest));
        self.queue = wanted.map(|(_, digest)| digest).collect();
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Vec<(TextHash, String)>, Error> {
        let (mut batch, mut chars) = (Vec::new(), 0);
        while let Some(&digest) = self.queue.front()
            && batch.len() < self.settings.batch_size as usize
        {
            if let Some(text) = self.store.text_to_embed(&self.space, &digest)? {
                let text = cut(&text, &self.settings);
                chars += text.chars().count();
                if chars > self.settings.max_batch_chars as usize {
                    break;
                }
                batch.push((digest, text));
            }
            self.queue.pop_front();
        }
        Ok(batch)
    }

    /// Stores a batch. Vectors of a new length mean that another model has the same name, so every
    /// passage is embedded again.
    fn save(&mut self, vectors: &[(TextHash, Vec<f32>)]) -> Result<(), Error> {
        let dimensions = vectors.first().map_or(0, |(_, vector)| vector.len());
        let is_new_model = self.store.require_dimensions(&self.space, dimensions)?;
        self.store.add_vectors(&self.space, vectors)?;
        self.done += vectors.len();
        if is_new_model {
            self.restarts += 1;
            if self.restarts > 1 {
                return Err(
                    EmbedError::Malformed("the length of its vectors keeps changing").into()
                );
            }
            self.plan()?;
        }
        Ok(())
    }
}
