//! The public API, used as a host would.

#![cfg(test)]

mod agents;
mod approvals;
mod changes;
mod doubts;
mod features;
mod flows;
mod hosting;
mod kills;
mod macro_errors;
mod people;
mod retries;
mod tasks;
mod teams;
mod working;
mod writes;
