//! holdfast makes it safe to re-apply Kubernetes manifests at any time and in any order.
//!
//! The product is the `holdfast` binary, with its labels, flags and formats. This library exports only its entry point.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::unreachable))]

#[cfg(any(test, fuzzing))]
pub mod fuzz;

// docs/architecture.md gives the layers in order.
mod admission;
mod base;
mod cli;
mod cluster;
mod fields;
mod jobs;
mod manifest;
mod model;
mod report;
mod server;
mod services;
mod settings;

pub use cli::run;
