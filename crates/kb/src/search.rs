//! Ranks passages, and checks that each hit still matches its note on disk.

use std::collections::{BTreeMap, HashSet};

use volery_spec::text::one_line;

use crate::corpus::Selection;
use crate::passages::{Passage, pieces};
use crate::store::{IndexFile, PassageId, StoredPassage};
use crate::terms::{SearchTerms, any};
use crate::vectors::QueryVector;
use crate::{EmbedError, Error, Hit, NoteIndex, SearchResults, SearchWarning, sync};

/// How much of each ranking goes into the fusion.
const DEPTH: usize = 100;
/// The usual constant of reciprocal rank fusion.
const DAMPING: f32 = 60.0;
/// A term that occurs in this many passages is slow to rank by, and says little about them.
const COMMON: usize = 5000;
const SNIPPET: usize = 320;

pub(crate) fn run(
    note_index: &NoteIndex,
    query: &SearchTerms,
    query_vector: Option<Result<QueryVector, EmbedError>>,
    top_k: usize,
) -> Result<SearchResults, Error> {
    let (corpus, mut store) = note_index.open()?;
    let (query_vector, mut shortfall) = match query_vector.transpose() {
        Ok(query_vector) => (query_vector, None),
        Err(error) => (None, Some(error.into())),
    };
    // Listing the notes takes longer than ranking, so the two run in parallel.
    let (listing, known, found) = std::thread::scope(|scope| {
        let listing = scope.spawn(|| corpus.list());
        let (known, found) = (store.notes(), best(&store, query, query_vector.as_ref(), top_k));
        (listing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), known, found)
    });
    let mut found = found?;
    if known? != listing.notes {
        sync::update(&corpus, listing, &mut store, &Selection::default(), &note_index.observer)?;
        found = best(&store, query, query_vector.as_ref(), top_k)?;
        found.retain(|stored| corpus.still_has(&stored.note, &stored.stamp));
    }
    if let Some(QueryVector { space, vector }) = &query_vector {
        store.require_dimensions(space, vector.len())?;
        let missing = store.count_unembedded(space)?;
        shortfall = (missing > 0).then_some(SearchWarning::Unembedded(missing));
    }
    let hits = found.into_iter().map(|StoredPassage { note, passage, .. }| {
        let (line, snippet) = snippet(&passage, query);
        Hit { file: corpus.path_of(&note), line, heading: passage.heading, snippet }
    });
    Ok(SearchResults { hits: hits.collect(), shortfall })
}

fn best(
    store: &IndexFile,
    query: &SearchTerms,
    query_vector: Option<&QueryVector>,
    top_k: usize,
) -> Result<Vec<StoredPassage>, Error> {
    let _snapshot = store.snapshot()?;
    let mut ranked = by_words(store, &query.terms)?;
    if ranked.is_empty() {
        ranked = by_words(store, &query.characters)?;
    }
    if let Some(QueryVector { space, vector }) = query_vector {
        let by_meaning = highest(store.similarities(space, vector)?);
        // The two scores have no common scale, so only the ranks count.
        let mut fused = BTreeMap::new();
        for (position, id) in [ranked, by_meaning].into_iter().flat_map(|ids| (1u16..).zip(ids)) {
            *fused.entry(id).or_default() += 1.0 / (DAMPING + f32::from(position));
        }
        ranked = highest(fused.into_iter().collect());
    }
    ranked.into_iter().take(top_k).map(|id| Ok(store.passage(id)?)).collect()
}

fn by_words(store: &IndexFile, terms: &[String]) -> Result<Vec<PassageId>, Error> {
    if terms.is_empty() {
        return Ok(Vec::new());
    }
    let mut rare = Vec::new();
    for term in terms {
        if store.frequency(term, COMMON)? < COMMON {
            rare.push(term.as_str());
        }
    }
    // Common terms still count in the ranking, but do not make a passage a candidate by themselves.
    let all: Vec<_> = terms.iter().map(String::as_str).collect();
    if !rare.is_empty() && rare.len() < all.len() {
        let common: Vec<_> = all.iter().copied().filter(|term| !rare.contains(term)).collect();
        let ranked = store.matching(&format!("{} AND {}", any(&rare), any(&common)), DEPTH)?;
        // A passage in both lists keeps its higher score.
        let mut ranked = [ranked, store.matching(&any(&rare), DEPTH)?].concat();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut seen = HashSet::new();
        ranked.retain(|(id, _)| seen.insert(*id));
        if !ranked.is_empty() {
            return Ok(highest(ranked));
        }
    }
    Ok(highest(store.matching(&any(&all), DEPTH)?))
}

fn highest(mut scored: Vec<(PassageId, f32)>) -> Vec<PassageId> {
    scored.sort_by(|a, b| b.1.total_cmp(&a.1));
    scored.into_iter().take(DEPTH).map(|(id, _)| id).collect()
}

/// The passage from its best line on, and that line's number.
fn snippet(passage: &Passage, query: &SearchTerms) -> (usize, String) {
    let lines = (passage.line..).zip(passage.body.split_inclusive('\n'));
    let parts =
        lines.flat_map(|(number, line)| pieces(line, SNIPPET / 2).map(move |part| (number, part)));
    let parts: Vec<_> = parts.collect();
    // `max_by_key` takes the last of equal parts, so the order is reversed to get the first.
    let positions = (0..parts.len()).rev();
    let start =
        positions.max_by_key(|position| query.weight_in(parts[*position].1)).unwrap_or_default();
    let text: String = parts.iter().skip(start).map(|(_, part)| *part).collect();
    (parts.get(start).map_or(passage.line, |(number, _)| *number), one_line(&text, SNIPPET))
}
