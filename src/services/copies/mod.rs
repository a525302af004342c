//! Where copies are stored: as Secrets in holdfast's own namespace.
//!
//! Replicas share nothing else. They read a copy live, and every write of one is conditional. `api` makes the calls, also
//! for the commands. `store` is what admission uses, `saving` adds a version, and `expiry` removes old ones.

mod api;
mod callers;
mod expiry;
mod saving;
mod store;

use std::fmt;

pub use api::{CopyApi, Version};
pub use store::{Saved, Store};

use crate::cluster::Error;
use crate::model::copy::Unusable;
pub use crate::model::copy::{Header, Limits, Target};

/// None of these quotes a value.
#[derive(Debug)]
pub enum Failure {
    NoCluster,
    TooSlow,
    LacksRights(Error),
    /// The ResourceQuota of holdfast's own namespace.
    ResourceQuota(Error),
    Api(Error),
    Unusable(Unusable),
    OverQuota(Limits),
    MayNotRead,
    SentByAPod,
    Panicked,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.is_forbidden() {
            true if error.message.contains("exceeded quota") => Self::ResourceQuota(error),
            // Another webhook's refusal is a 403 too, but only the authorizer names the user.
            true if error.message.contains("forbidden: User ") => Self::LacksRights(error),
            _ => Self::Api(error),
        }
    }
}

impl From<Unusable> for Failure {
    fn from(unusable: Unusable) -> Self {
        Self::Unusable(unusable)
    }
}

impl Failure {
    /// Whether holdfast is installed in a way that rules copies out, so that trying again cannot help.
    pub fn rules_copies_out(&self) -> bool {
        matches!(self, Self::NoCluster | Self::LacksRights(_) | Self::SentByAPod)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoCluster => out.write_str("holdfast runs without a connection to the cluster"),
            Self::TooSlow => out.write_str("the API server did not answer holdfast in time"),
            Self::LacksRights(error) | Self::Api(error) => write!(out, "{error}"),
            Self::ResourceQuota(error) => {
                let numbers = error.message.split_once("exceeded quota: ").unwrap_or_default().1;
                write!(out, "a ResourceQuota of holdfast's namespace is full (exceeded quota: {numbers})")
            }
            Self::Unusable(unusable) => write!(out, "{unusable}"),
            Self::OverQuota(Limits { objects, mebibytes, .. }) => {
                write!(out, "the namespace has reached its quota of {objects} copies or {mebibytes} MiB")
            }
            Self::SentByAPod => {
                out.write_str("this review came from a Pod outside kube-system, not from the API server")
            }
            Self::Panicked => out.write_str("holdfast hit a bug, and its log says where"),
            Self::MayNotRead => out.write_str("this user may not get the object, and so may not have its values"),
        }
    }
}

impl std::error::Error for Failure {}
