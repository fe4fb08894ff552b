//! Flows on the real engine, with a store in memory and a clock that only tests advance.

#![cfg(test)]

mod actions;
mod checks;
mod crashes;
mod random_graphs;
mod reference;
mod replay;
mod tools;
mod world;
