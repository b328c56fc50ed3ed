//! Tests that go through several steps of a run.

mod browser;
mod changes;
mod core_set;
mod llm;
mod made_up;
mod merge;
mod operators;
mod properties;
mod report;
mod rules;
mod serving;
mod statistics;
