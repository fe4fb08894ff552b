//! `limits` and `retry`, which flows, steps, agents and tools share.

use stepkeep_core::to_nano_usd;
use stepkeep_engine::{Limits, Retry};

use crate::reader::Reader;
use crate::yaml::Node;

impl Reader<'_> {
    pub(crate) fn limits(&mut self, node: Option<&Node>) -> Limits {
        let Some(node) = node else { return Limits::default() };
        let mut count = |name| node.get(name).and_then(|limit| self.count(limit, 1));
        Limits {
            visits: count("visits"),
            model_calls: count("model_calls"),
            tokens: count("tokens"),
            nano_usd: node.get("cost_usd").and_then(|cost| self.nano_usd(cost)),
            fail: node.get("on_exceed").and_then(|choice| self.choice(choice, &["ask", "fail"])) == Some("fail"),
        }
    }

    pub(crate) fn nano_usd(&mut self, node: &Node) -> Option<u64> {
        let nano = to_nano_usd(self.number(node)?);
        if nano == 0 { self.expected(node, "a cost above 0") } else { Some(nano) }
    }

    pub(crate) fn attempts(&mut self, node: &Node, least: u64) -> Option<u32> {
        self.count(node, least).map(|count| count.try_into().unwrap_or(u32::MAX))
    }

    /// A map that leaves `attempts` out means three.
    pub(crate) fn retry(&mut self, node: &Node) -> Retry {
        let attempts = if node.is_map() { node.get("attempts") } else { Some(node) };
        let retry = Retry::times(attempts.and_then(|attempts| self.attempts(attempts, 1)).unwrap_or(3));
        Retry {
            backoff: node.get("backoff").and_then(|backoff| self.duration(backoff)).unwrap_or(retry.backoff),
            ..retry
        }
    }
}
