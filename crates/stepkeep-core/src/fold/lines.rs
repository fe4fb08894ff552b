//! What a run has added to conversations.

use rpds::{RedBlackTreeSetSync, VectorSync};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Run;
use crate::{Addition, Parties, json};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Lines {
    conversations: Vec<(Parties, VectorSync<Addition>)>,
    digests: RedBlackTreeSetSync<String>,
}

impl Lines {
    pub(super) fn add(&mut self, addition: &Addition) {
        self.digests.insert_mut(digest(addition));
        match self.conversations.iter_mut().find(|(parties, _)| *parties == addition.parties) {
            Some((_, lines)) => lines.push_back_mut(addition.clone()),
            None => self.conversations.push((addition.parties.clone(), [addition.clone()].into_iter().collect())),
        }
    }
}

impl Run {
    /// In order, from the one at this position.
    pub fn additions(&self, parties: &Parties, from: usize) -> impl Iterator<Item = &Addition> {
        let found = self.lines.conversations.iter().find(|(own, _)| own == parties);
        found.into_iter().flat_map(move |(_, lines)| (from..lines.len()).map(|at| &lines[at]))
    }

    pub fn has_added(&self, addition: &Addition) -> bool {
        self.lines.digests.contains(&digest(addition))
    }
}

fn digest(Addition { parties, visit, part, line }: &Addition) -> String {
    json::digest_list(&[&json!([parties.owner, parties.remote, visit, part]), line])
}
