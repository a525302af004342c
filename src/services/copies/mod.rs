//! Copies of guarded values, for `on-delete: keep`.
//!
//! Each object has at most one, as a Secret in holdfast's own namespace. Replicas share nothing else: they read a copy
//! live, and every write of one is conditional. `format` and `rules` are pure, `shelf` makes the calls, and `store` is
//! what admission uses.

mod callers;
mod format;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod rules;
mod shelf;
mod store;
#[cfg(test)]
mod tests;

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use format::Header;
#[cfg(any(test, fuzzing))]
pub use fuzz::fuzz;
pub use rules::Limits;
pub use shelf::Shelf;
pub use store::{Outcome, Store};

use crate::base::kind::Kind;
use crate::base::object::{self, Object};
use crate::cluster::Error;

/// The object that a copy belongs to, whichever version of the API names it and however often it is created.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, Eq)]
pub struct Target {
    pub group: String,
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

impl Target {
    pub fn of(object: &Value, namespace: &str) -> Self {
        let (group, kind, name) = (object.group().into(), object.kind().into(), object.name().into());
        Self { group, kind, namespace: namespace.into(), name }
    }

    pub fn named(kind: &Kind, namespace: &str, name: &str) -> Self {
        let namespace = if kind.namespaced { namespace } else { "" };
        Self { group: kind.group().into(), kind: kind.name.to_string(), namespace: namespace.into(), name: name.into() }
    }

    /// `secret/license`, or `widget.example.com/main`.
    pub fn reference(&self) -> String {
        object::qualified_reference(&self.group, &self.kind, &self.name)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Deleted,
    Overwritten,
}

/// Not `Debug`: it holds Secret values.
#[derive(Clone, PartialEq)]
pub struct Copy {
    pub target: Target,
    pub cause: Cause,
    /// The names of the saved fields, sorted.
    pub fields: Vec<String>,
    /// The object, cut down to those fields, its identity and its settings.
    pub object: Value,
}

/// A review has shown this object alive.
pub struct Sighting {
    pub target: Target,
    pub uid: String,
    pub resource_version: String,
    /// The `resourceVersion` in the copy that it was made from.
    pub from_copy: Option<String>,
    /// From here on its values are not saved, so even its own copy would go stale.
    pub is_last: bool,
}

/// What the store must do before a review is answered.
pub enum Errand {
    Save(Copy),
    /// Save it only in place of the copy that the delete of this very object left.
    Refresh(Copy),
    Outdate(Sighting),
}

/// None of these quotes a value.
#[derive(Debug)]
pub enum Failure {
    NoCluster,
    TooSlow,
    Api(Error),
    Corrupt(&'static str),
    TooLarge,
    OverQuota(Limits),
    MayNotRead,
    SentByAPod,
    Panicked,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Api(error)
    }
}

impl Failure {
    pub fn lacks_rights(&self) -> bool {
        matches!(self, Self::NoCluster) || matches!(self, Self::Api(error) if error.is_forbidden())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoCluster => out.write_str("holdfast runs without a connection to the cluster"),
            Self::TooSlow => out.write_str("the API server did not answer holdfast in time"),
            Self::Api(error) => write!(out, "{error}"),
            Self::Corrupt(how) => write!(out, "the copy is corrupt: {how}"),
            Self::TooLarge => out.write_str("the values do not fit into a Secret of 1 MiB"),
            Self::OverQuota(Limits { copies, mebibytes, .. }) => {
                write!(out, "the namespace has reached its quota of {copies} copies or {mebibytes} MiB")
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
