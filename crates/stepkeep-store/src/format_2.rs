//! What format 2 knows of a run that format 1 had only in its journal. Both stores fill it in this way.

use std::collections::{HashMap, HashSet};

use stepkeep_core::{Entry, Record, Settings, Write};

pub(crate) struct RunFacts {
    pub(crate) number: i64,
    pub(crate) id: String,
    pub(crate) user: String,
    pub(crate) original: Option<String>,
    pub(crate) family: Option<i64>,
}

impl RunFacts {
    /// `first` is `None` if it cannot be read. One damaged run must not keep the others in the old format.
    pub(crate) fn new(number: i64, id: String, first: Option<&Record>) -> Self {
        let (user, original) = match first.map(|record| &record.entry) {
            Some(Entry::RunStarted(start)) => (start.settings.user().into(), start.forked_from().map(String::from)),
            _ => (Settings::default().user().into(), None),
        };
        Self { number, id, user, original, family: None }
    }
}

/// `runs` are in the order of their numbers. Forks of a run that has been removed are still one family.
pub(crate) fn find_families(runs: &mut [RunFacts]) {
    let mut family_of = HashMap::<String, i64>::new();
    let mut with_forks = HashSet::new();
    for run in runs.iter_mut() {
        let mut family = run.number;
        if let Some(original) = &run.original {
            family = *family_of.entry(original.clone()).or_insert(run.number);
            with_forks.insert(family);
        }
        family_of.insert(run.id.clone(), family);
        run.family = Some(family);
    }
    for run in runs {
        run.family = run.family.filter(|family| with_forks.contains(family));
    }
}

/// A journal that cannot be read has none.
pub(crate) fn writes_in(journal: Option<Vec<Record>>) -> Vec<Write> {
    journal.and_then(|records| Write::all_in(&records).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_is_a_run_with_its_forks_and_theirs() {
        // The first `a` has been removed, and its id used again.
        let runs = [("b", Some("a")), ("c", Some("a")), ("a", None), ("d", None), ("e", Some("d")), ("f", Some("e"))];
        let mut runs: Vec<_> = (1..)
            .zip(runs)
            .map(|(number, (id, original))| RunFacts {
                original: original.map(String::from),
                ..RunFacts::new(number, id.into(), None)
            })
            .collect();
        find_families(&mut runs);
        let families: Vec<_> = runs.iter().map(|run| run.family).collect();
        assert_eq!(families, [Some(1), Some(1), None, Some(4), Some(4), Some(4)]);
    }
}
