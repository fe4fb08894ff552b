//! The queues that runs wait in, and the reasons why a call waits.
//!
//! Journals hold the types here that are serialized: add to them, and change nothing.

use serde::{Deserialize, Serialize};

use crate::{Start, Timestamp, Topic};

/// At most `limit` unfinished runs of a flow that have this `key` go on at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Concurrency {
    pub key: String,
    pub limit: u32,
}

/// Runs that wait for each other, and go on in the order in which they were started.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Queue {
    Topic(Topic),
    Key { flow: String, concurrency: Concurrency },
}

impl Queue {
    /// How many may go on at a time.
    pub fn width(&self) -> u32 {
        match self {
            Self::Topic(_) => 1,
            Self::Key { concurrency, .. } => concurrency.limit,
        }
    }
}

impl Start {
    pub fn queue(&self) -> Option<Queue> {
        match &self.concurrency {
            Some(concurrency) => Some(Queue::Key { flow: self.flow.clone(), concurrency: concurrency.clone() }),
            None => self.turn_on().map(Queue::Topic),
        }
    }
}

/// Why a call that may be sent has not been.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delay {
    /// It may be sent at the time `turn`, provided that the tool still has this `rate`.
    RateLimit {
        turn: Timestamp,
        rate: String,
    },
    MaxConcurrency,
    BusinessKey {
        holder: String,
    },
}
