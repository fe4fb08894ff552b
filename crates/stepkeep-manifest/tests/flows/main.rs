//! Flows on the real engine, with a store in memory and a clock that only tests advance.

#![cfg(test)]

mod actions;
mod approvals;
mod checks;
mod conversations;
mod crashes;
mod doubts;
mod faulty;
mod forks;
mod ossa;
mod random_graphs;
mod reference;
mod replay;
mod simulation;
mod teams;
mod tools;
mod world;
