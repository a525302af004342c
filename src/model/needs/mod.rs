//! What a Pod needs before it can start, and whether it has it.

mod facts;
mod inferred;
pub mod inherited;
pub mod owner;
#[cfg(test)]
mod tests;
mod uses;
mod workload;

use std::fmt;

use serde_json::Value;

pub use facts::{Facts, has_ready_endpoint};
pub use inferred::Inferred;
pub use uses::{Way, uses};
pub use workload::{layers, template_path};

use crate::base::object::Object;
use crate::settings::hold::Settings;
use crate::settings::requirement::Requirement;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Need {
    /// More than one only for pull secrets, where one that is present is enough.
    pub any_of: Vec<Requirement>,
    pub strength: Strength,
}

/// A Pod might run without a soft need, so that is waited for only briefly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Strength {
    Hard,
    /// Some container can start without it, and may be the one that creates it.
    SoftEnv,
    /// Charts name pull secrets that never exist.
    SoftPull,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Missing,
    Unknown,
    Met,
}

impl Need {
    pub fn hard(requirement: Requirement) -> Self {
        Self { any_of: vec![requirement], strength: Strength::Hard }
    }

    pub fn is_soft(&self) -> bool {
        self.strength != Strength::Hard
    }

    pub fn state(&self, facts: impl Fn(&Requirement) -> Facts) -> State {
        self.any_of.iter().map(|requirement| facts(requirement).meet(requirement)).max().unwrap_or(State::Met)
    }
}

impl fmt::Display for Need {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.any_of.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or "))
    }
}

/// The needs of a Pod or a Pod template.
pub fn of(pod: &Value, settings: &Settings) -> Vec<Need> {
    Inferred::from_pod(pod).adjusted(settings)
}

pub fn gate_position(pod: &Value) -> Option<usize> {
    pod["spec"]["schedulingGates"].items().iter().position(|gate| gate["name"] == crate::settings::keys::GATE)
}

pub fn has_ended(pod: &Value) -> bool {
    matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed")
}
