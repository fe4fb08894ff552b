//! Ranking by meaning, and fusing two rankings.

use std::collections::{BTreeMap, HashMap};

use tantivy::index::SegmentId;
use tantivy::schema::{Field, Value};
use tantivy::{DocAddress, Searcher, SegmentReader, TantivyDocument};

use crate::SearchError;

/// Reciprocal rank fusion's usual constant. The larger it is, the less a first place counts.
const FUSION_OFFSET: f32 = 60.0;

/// Sums that are kept apart, so that the compiler can add them at once.
const LANES: usize = 8;

/// The vectors of each segment's passages, in memory. A segment never changes, except that passages are marked deleted.
#[derive(Default)]
pub(crate) struct Vectors(HashMap<SegmentId, Vec<Vec<f32>>>);

impl Vectors {
    /// The nearest first. It compares the query with every passage.
    pub(crate) fn nearest(
        &mut self,
        searcher: &Searcher,
        field: Field,
        query: &[f32],
        limit: usize,
    ) -> Result<Vec<DocAddress>, SearchError> {
        let (mut known, mut scored) = (std::mem::take(&mut self.0), Vec::new());
        for (ordinal, segment) in (0..).zip(searcher.segment_readers()) {
            let vectors = match known.remove(&segment.segment_id()) {
                Some(vectors) => vectors,
                None => load(segment, field)?,
            };
            for passage in segment.doc_ids_alive() {
                let vector = &vectors[passage as usize];
                if vector.len() != query.len() {
                    return Err(SearchError::OtherModel { before: vector.len(), now: query.len() });
                }
                scored.push((dot(vector, query), DocAddress::new(ordinal, passage)));
            }
            self.0.insert(segment.segment_id(), vectors);
        }
        Ok(highest(scored, limit))
    }
}

/// At length one, so that a dot product ranks as the cosine does.
pub(crate) fn to_stored(vector: &[f32]) -> Vec<u8> {
    let length = dot(vector, vector).sqrt().max(f32::MIN_POSITIVE);
    vector.iter().flat_map(|number| (number / length).to_le_bytes()).collect()
}

fn load(segment: &SegmentReader, field: Field) -> Result<Vec<Vec<f32>>, SearchError> {
    let store = segment.get_store_reader(1)?;
    let vector = |passage: TantivyDocument| {
        let bytes = passage.get_first(field).and_then(|stored| stored.as_bytes()).unwrap_or_default();
        bytes.as_chunks().0.iter().map(|number| f32::from_le_bytes(*number)).collect()
    };
    store.iter(None).map(|passage| Ok(vector(passage?))).collect()
}

fn dot(one: &[f32], other: &[f32]) -> f32 {
    let ((ones, one_rest), (others, other_rest)) = (one.as_chunks::<LANES>(), other.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (one, other) in ones.iter().zip(others) {
        for lane in 0..LANES {
            sums[lane] += one[lane] * other[lane];
        }
    }
    sums.into_iter().chain(one_rest.iter().zip(other_rest).map(|(one, other)| one * other)).sum()
}

pub(crate) fn fuse(rankings: [Vec<DocAddress>; 2], limit: usize) -> Vec<DocAddress> {
    let mut scores = BTreeMap::<_, f32>::new();
    for ranking in rankings {
        for (rank, passage) in (1u16..).zip(ranking) {
            *scores.entry(passage).or_default() += 1.0 / (FUSION_OFFSET + f32::from(rank));
        }
    }
    highest(scores.into_iter().map(|(passage, score)| (score, passage)).collect(), limit)
}

fn highest(mut scored: Vec<(f32, DocAddress)>, limit: usize) -> Vec<DocAddress> {
    let order =
        |one: &(f32, DocAddress), other: &(f32, DocAddress)| other.0.total_cmp(&one.0).then(one.1.cmp(&other.1));
    if scored.len() > limit {
        scored.select_nth_unstable_by(limit, order);
        scored.truncate(limit);
    }
    scored.sort_by(order);
    scored.into_iter().map(|(_, passage)| passage).collect()
}
