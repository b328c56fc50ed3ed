//! One module a command.

pub mod calibrate;
pub mod compare;
pub mod completions;
pub mod diagnose;
pub mod doctor;
pub mod explore;
pub mod gpus;
pub mod history;
pub mod import;
pub mod llm;
pub mod measure;
pub mod merge;
pub mod predict;
pub mod profile;
pub mod record;
pub mod replay;
pub mod reproduce;
pub mod run;
pub mod sol;
pub mod task;
pub mod trace;
pub mod tune;
pub mod units;
pub mod validate;
pub mod workloads;
