//! `approvers`, on a step or a tool.

use std::num::NonZeroU32;

use stepkeep_core::Approvers;

use super::Declaration;
use crate::reader::Reader;
use crate::yaml::Node;

impl Reader<'_> {
    /// A fault here is an error in every kind of file, since the rule would otherwise be lost in silence.
    pub(crate) fn approvers(&mut self, node: &Node) -> Option<Approvers> {
        if node.text() == Some("user") {
            return Some(Approvers::User);
        }
        let is_known = |name: &str| ["group", "count"].contains(&name);
        if node.entries().is_empty() || !node.entries().iter().all(|entry| is_known(&entry.name)) {
            return self.expected(node, "`user`, or a `group` and a `count`, as in {group: finance, count: 2}");
        }
        let group = match node.entry("group").map(|entry| &entry.value) {
            Some(group) if group.text().is_none_or(|name| name.trim().is_empty() || name.contains("{{")) => {
                return self.expected(group, "a group's name, written out");
            }
            Some(group) => Some(self.text(group)?),
            None => None,
        };
        let count = match node.get("count") {
            Some(count) => self.nonzero_count(count)?,
            None => NonZeroU32::MIN,
        };
        Some(Approvers::Staff { group, count })
    }

    /// `own` are those of the function that implements it.
    pub(super) fn tool_approvers(&mut self, fields: Declaration<'_>, own: Option<Approvers>) -> Option<Approvers> {
        let Some(node) = fields.get("approvers") else { return own };
        if !self.reads_newer_fields() {
            return own;
        }
        // Other OSSA files have other things under this name, such as lists of addresses.
        let is_ours = node.text() == Some("user") || node.entry("group").or(node.entry("count")).is_some();
        if !self.strict && !is_ours {
            self.warn(&node.span, "these `approvers` have no effect").help("write `user`, or {group: NAME, count: N}");
            return own;
        }
        match (self.approvers(node)?, own) {
            (written, Some(own)) if own.covers(&written) => Some(own),
            (written, Some(own)) if !written.covers(&own) => {
                self.error(
                    &node.span,
                    format!("its implementation needs {own}, and {written} cannot stand in for them"),
                );
                Some(own)
            }
            (written, _) => Some(written),
        }
    }
}
