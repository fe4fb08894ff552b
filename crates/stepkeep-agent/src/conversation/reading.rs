//! Reading a conversation so that a turn costs only the lines that are new.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stepkeep_core::{Parties, json};
use stepkeep_engine::{Context, OwnLine, Recent};
use stepkeep_store::{Conversation, Line};

use super::turns::Turns;

/// The bytes that a line takes in memory besides its text.
const LINE_OVERHEAD: usize = 600;

/// A shorter conversation is quickly read again, and most never get another turn.
const MIN_KEPT: usize = 16 << 10;

/// The stored conversations that this process has read lately.
#[derive(Default)]
pub(crate) struct RecentConversations(Recent<Conversation, Stored>);

#[derive(Clone, Default)]
struct Stored {
    turns: Turns,
    /// The number of its last line in the store.
    last_number: u64,
    size: usize,
}

/// Which lines a turn has read. Journals hold this.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Extent {
    pub(super) stored_lines: usize,
    pub(super) last_turn: Option<String>,
    own_lines: usize,
    /// Turns of the same run that were being taken beside this one, and that it does not read.
    under_way: BTreeSet<String>,
}

/// What other runs have said, and then some of what this one has.
#[derive(Clone)]
pub(super) struct Reading {
    stored: Turns,
    pub(super) turns: Turns,
    own_lines: usize,
    /// A digest of the run's own lines, if it has any.
    digest: Option<Value>,
}

/// The run's latest reading of each conversation, for its next turn to go on from. Each stops before the first line of
/// a turn that was still under way.
#[derive(Default)]
struct ReadingsOfRun(Mutex<BTreeMap<Parties, Reading>>);

impl Reading {
    pub(super) async fn begin(cx: &Context, recent: &RecentConversations, parties: &Parties) -> Self {
        let earlier = cx.memo::<ReadingsOfRun>().0.lock().get(parties).cloned();
        match earlier {
            // A fork does not hold its topic, so the conversation can be deleted between two of its turns.
            Some(reading) if cx.run().forked_from().is_none() => reading,
            _ => Self::after(recent.of_other_runs(cx, parties).await),
        }
    }

    fn after(stored: Turns) -> Self {
        Self { turns: stored.clone(), stored, own_lines: 0, digest: None }
    }

    /// Reads the rest of the lines that this run has added, and returns how far it has read.
    pub(super) fn finish(&mut self, cx: &Context, parties: &Parties) -> Extent {
        let own = cx.own_lines(parties, self.own_lines);
        let is_answer = |line: &&OwnLine| line.content["type"] == "answered" || line.content["type"] == "replied";
        let answered: BTreeSet<_> = own.iter().filter(is_answer).map(|line| &line.turn).collect();
        let is_under_way =
            |line: &OwnLine| line.is_at_work && !answered.contains(&line.turn) && !self.turns.has(&line.turn);
        let extent = Extent {
            stored_lines: self.stored.lines,
            last_turn: self.stored.last_turn.clone(),
            own_lines: self.own_lines + own.len(),
            under_way: own.iter().filter(|line| is_under_way(line)).map(|line| line.turn.clone()).collect(),
        };
        let (settled, rest) = own.split_at(own.iter().position(is_under_way).unwrap_or(own.len()));
        self.add(settled, &extent);
        cx.memo::<ReadingsOfRun>().0.lock().insert(parties.clone(), self.clone());
        self.add(rest, &extent);
        extent
    }

    /// What stands for the run's own lines in the digest of a history.
    pub(super) fn own_lines_digest(&self, cx: &Context, parties: &Parties, extent: &Extent) -> Value {
        if cx.run().settings.edition.chains_history_digests() {
            return json!(self.digest.as_slice());
        }
        let own = cx.own_lines(parties, 0).into_iter().take(extent.own_lines);
        own.filter(|line| !extent.under_way.contains(&line.turn)).map(|line| json!(line.content)).collect()
    }

    /// The turns as they were when [`Reading::finish`] returned this extent.
    pub(super) async fn into_turns_at(self, cx: &Context, parties: &Parties, extent: &Extent) -> Turns {
        let is_same = |stored: &Turns| stored.lines == extent.stored_lines && stored.last_turn == extent.last_turn;
        let mut stored = self.stored;
        if !is_same(&stored) {
            stored = Turns::of_lines(lines_of_other_runs(cx, parties).await.iter().take(extent.stored_lines));
        }
        // The conversation may have been deleted since, and begun again.
        let mut reading = Self::after(if is_same(&stored) { stored } else { Turns::default() });
        let mut own = cx.own_lines(parties, 0);
        own.truncate(extent.own_lines);
        reading.add(&own, extent);
        reading.turns
    }

    fn add(&mut self, own: &[OwnLine], extent: &Extent) {
        self.own_lines += own.len();
        for line in own.iter().filter(|line| !extent.under_way.contains(&line.turn)) {
            self.turns.add(&line.turn, &line.content);
            self.digest = Some(json::digest_list(&[&json!(self.digest), &line.content]).into());
        }
    }
}

impl RecentConversations {
    async fn of_other_runs(&self, cx: &Context, parties: &Parties) -> Turns {
        let Some(topic) = cx.run().turn_on() else {
            return Turns::of_lines(&lines_of_other_runs(cx, parties).await);
        };
        let (conversation, own) = (Conversation { topic, parties: parties.clone() }, cx.run().turn_prefix());
        let (mut stored, new) = self.with_new_lines(cx, &conversation, &own).await;
        let (before_own, rest) =
            new.split_at(new.iter().position(|(_, line)| line.turn.starts_with(&own)).unwrap_or(new.len()));
        for (number, line) in before_own {
            stored.turns.add(&line.turn, &line.content);
            stored.last_number = *number;
            stored.size += json::size(&line.content) + LINE_OVERHEAD;
        }
        let mut turns = stored.turns.clone();
        if !before_own.is_empty() && stored.size >= MIN_KEPT {
            let size = stored.size;
            self.0.insert(conversation, stored, size);
        }
        for (_, line) in rest.iter().filter(|(_, line)| !line.turn.starts_with(&own)) {
            turns.add(&line.turn, &line.content);
        }
        turns
    }

    /// The cached part of a conversation, and the stored lines after it. A cached part is not used if it has a turn of
    /// this run, whose names begin with `own`.
    async fn with_new_lines(&self, cx: &Context, conversation: &Conversation, own: &str) -> (Stored, Vec<(u64, Line)>) {
        if let Some(known) = self.0.get(conversation).filter(|known| !known.turns.has_any_with_prefix(own)) {
            let mut lines = cx.stored_lines(conversation, known.last_number).await.into_iter();
            // No two turns have one name, so this fails if the conversation has been deleted.
            let last = lines.next().map(|(number, line)| (number, line.turn));
            if last == known.turns.last_turn.clone().map(|turn| (known.last_number, turn)) {
                return (Stored::clone(&known), lines.collect());
            }
            self.0.remove(conversation);
        }
        (Stored::default(), cx.stored_lines(conversation, 0).await)
    }
}

/// For a fork, only the lines before the first of its original's.
async fn lines_of_other_runs(cx: &Context, parties: &Parties) -> Vec<Line> {
    let Some(topic) = cx.run().settings.topic() else { return Vec::new() };
    let (own, original) = (cx.run().turn_prefix(), cx.run().past.as_ref().map(|past| &past.run));
    let lines = cx.stored_lines(&Conversation { topic, parties: parties.clone() }, 0).await;
    let lines = lines.into_iter().map(|(_, line)| line).take_while(|line| Some(&line.run) != original);
    lines.filter(|line| !line.turn.starts_with(&own)).collect()
}
