//! Matching the visits and effects of a replay or a fork with recorded ones.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::Recording;
use crate::place::renamed;
use crate::{EffectInfo, Place, Shape};

/// The positions in a [`Recording`] that nothing has matched yet. Equal requests match in order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Unmatched {
    visits: BTreeMap<String, VecDeque<usize>>,
    effects: BTreeMap<String, VecDeque<usize>>,
}

impl Unmatched {
    pub(crate) fn new(recording: &Recording) -> Self {
        Self::after(recording, 0, 0)
    }

    /// Leaves out the first `visits` visits and the first `effects` effects, which are matched already.
    pub(crate) fn after(recording: &Recording, visits: usize, effects: usize) -> Self {
        let mut unmatched = Self::default();
        for (at, visit) in recording.visits.iter().enumerate().skip(visits) {
            unmatched.visits.entry(visit.place.to_string()).or_default().push_back(at);
        }
        for (at, effect) in recording.effects.iter().enumerate().skip(effects) {
            unmatched.effects.entry(Self::key(&effect.place, &effect.purpose)).or_default().push_back(at);
        }
        unmatched
    }

    /// For a fork that is upgraded.
    pub(crate) fn rename(&mut self, path: &str, shape: &Shape) {
        for places in [&mut self.visits, &mut self.effects] {
            for (place, positions) in std::mem::take(places) {
                places.entry(renamed(&place, path, shape)).or_default().extend(positions);
            }
        }
    }

    pub(crate) fn take_visit(&mut self, place: &Place) -> Option<usize> {
        self.visits.get_mut(&place.to_string())?.pop_front()
    }

    pub(crate) fn take_effect(&mut self, place: &Place, purpose: &EffectInfo) -> Option<usize> {
        self.effects.get_mut(&Self::key(place, purpose))?.pop_front()
    }

    pub(crate) fn has_effect(&self, place: &Place, purpose: &EffectInfo) -> bool {
        self.effects.get(&Self::key(place, purpose)).is_some_and(|left| !left.is_empty())
    }

    pub(crate) fn effects(&self) -> Vec<usize> {
        let mut left: Vec<_> = self.effects.values().flatten().copied().collect();
        left.sort_unstable();
        left
    }

    fn key(place: &Place, purpose: &EffectInfo) -> String {
        format!("{place}[{:?}]{}", purpose.item, purpose.hash)
    }
}
