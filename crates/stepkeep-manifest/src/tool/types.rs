//! The types of tool that a file can declare.

use stepkeep_agent::Tool;

use super::{Declaration, chain, child, command, files, http, mcp, memory, openapi, search, shell};
use crate::fields::{COMMON_TOOL, Field, Table};
use crate::reader::Reader;

/// A new type is a file in this folder, and an entry here.
pub(super) const TYPES: &[ToolType] = &[
    http::TYPE,
    command::TYPE,
    FUNCTION,
    files::TYPE,
    chain::TYPE,
    child::TYPE,
    mcp::TYPE,
    openapi::TYPE,
    search::TYPE,
    memory::TYPE,
    shell::TYPE,
];

/// The default. Its implementation comes from the host program or a tools file.
pub(super) const FUNCTION: ToolType =
    ToolType::new("function", &[], |reader, fields| reader.one_tool(fields, |_, _| None));

/// Returns the tools that a declaration stands for, with the defaults of their type.
type Read = fn(&mut Reader<'_>, Declaration<'_>) -> Vec<Tool>;

pub(super) struct ToolType {
    pub(super) name: &'static str,
    /// Those that it adds to the fields of every tool.
    pub(super) fields: Table,
    /// Fields that another type has added.
    pub(super) also_reads: &'static [&'static str],
    /// Otherwise a field of another type is a fault.
    pub(super) ignores_other_fields: bool,
    pub(super) read: Read,
}

impl ToolType {
    pub(super) const fn new(name: &'static str, fields: Table, read: Read) -> Self {
        Self { name, fields, also_reads: &[], ignores_other_fields: false, read }
    }

    pub(super) fn reads(&self, field: &str) -> bool {
        self.fields.iter().any(|own| own.name == field) || self.also_reads.contains(&field)
    }
}

// The tables of fields are constants, and a constant can use no iterator.

pub(crate) const TYPE_NAMES: [&str; TYPES.len()] = {
    let mut names = [""; TYPES.len()];
    let mut at = 0;
    while at < TYPES.len() {
        names[at] = TYPES[at].name;
        at += 1;
    }
    names
};

const FIELD_COUNT: usize = {
    let mut count = COMMON_TOOL.len();
    let mut at = 0;
    while at < TYPES.len() {
        count += TYPES[at].fields.len();
        at += 1;
    }
    count
};

pub(crate) const ALL_FIELDS: [Field; FIELD_COUNT] = {
    let mut all = [COMMON_TOOL[0]; FIELD_COUNT];
    let (common, mut rest) = all.split_at_mut(COMMON_TOOL.len());
    common.copy_from_slice(COMMON_TOOL);
    let mut at = 0;
    while at < TYPES.len() {
        let own;
        (own, rest) = rest.split_at_mut(TYPES[at].fields.len());
        own.copy_from_slice(TYPES[at].fields);
        at += 1;
    }
    all
};
