//! The points in a request at which holdfast is asked about a named object.
//!
//! Each has a configuration of its own. So one write moves an object between failing open and closed, with no moment in
//! which it is reviewed twice or not at all, and a name takes room only once in each.

use crate::base::kind::Kind;
use crate::settings::keys;
use crate::settings::protection::Entry;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    MutateCreate,
    MutateUpdate,
    ValidateUpdate,
    ValidateDelete,
    Reload,
}

/// What becomes of a request while holdfast is down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Closed,
    Open,
}

impl Failure {
    pub const BOTH: [Self; 2] = [Self::Closed, Self::Open];
}

impl Stage {
    pub const ALL: [Self; 5] =
        [Self::MutateCreate, Self::MutateUpdate, Self::ValidateUpdate, Self::ValidateDelete, Self::Reload];

    pub fn configuration(self) -> (Kind, &'static str) {
        match self {
            Self::MutateCreate => Kind::ASSIGNED_CREATE,
            Self::MutateUpdate => Kind::ASSIGNED_UPDATE,
            Self::ValidateUpdate => Kind::ASSIGNED_UPDATE_CHECK,
            Self::ValidateDelete => Kind::ASSIGNED_DELETE,
            Self::Reload => Kind::ASSIGNED_RELOAD,
        }
    }

    pub fn mutates(self) -> bool {
        self.configuration().0 == Kind::MUTATING_WEBHOOKS
    }

    pub fn route(self) -> &'static str {
        match self {
            Self::MutateCreate | Self::MutateUpdate => "/mutate/protect/assigned",
            Self::ValidateUpdate | Self::ValidateDelete => "/validate/protect/assigned",
            Self::Reload => "/mutate/reload/inherited",
        }
    }

    pub fn operations(self) -> &'static [&'static str] {
        match self {
            Self::MutateCreate => &["CREATE"],
            Self::MutateUpdate | Self::ValidateUpdate => &["UPDATE"],
            Self::ValidateDelete => &["DELETE"],
            Self::Reload => &["CREATE", "UPDATE"],
        }
    }

    /// `None` if this stage has no work for `entry`.
    pub fn failure(self, entry: &Entry) -> Option<Failure> {
        let (on_overwrite, on_delete) = (entry.get(keys::ON_OVERWRITE), entry.get(keys::ON_DELETE));
        let closed = match self {
            Self::Reload => return entry.reloads().then_some(Failure::Open),
            _ if entry.get(keys::PROTECT)? == "disabled" => false,
            // A CREATE overwrites nothing, unless it is to get back what a delete saved.
            Self::MutateCreate => on_delete == Some("keep"),
            Self::MutateUpdate | Self::ValidateUpdate => on_overwrite != Some("warn"),
            Self::ValidateDelete => on_overwrite != Some("warn") || matches!(on_delete, Some("keep" | "deny")),
        };
        Some(if closed { Failure::Closed } else { Failure::Open })
    }
}
