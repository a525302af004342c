//! When a copy is written, handed back, or stopped from coming back. Reviews may reach us late and in any order, so each
//! rule compares the versions of the object.

use std::borrow::Cow;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::format::Header;
use super::{Cause, Copy, Failure, Sighting};
use crate::base::json::{Parts, Wanted, holds_folds, unfolded_text};
use crate::base::object::Object;
use crate::fields::pattern::Shape;
use crate::fields::{wanted_for, with_values_of};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub lifetime: Duration,
    /// For each namespace.
    pub copies: usize,
    pub mebibytes: usize,
}

impl Limits {
    pub fn allow(&self, new: &Header, others: &[Header]) -> bool {
        let bytes: usize = others.iter().chain([new]).map(|header| header.bytes).sum();
        others.len() < self.copies && bytes <= self.mebibytes.saturating_mul(1 << 20)
    }
}

impl Header {
    /// A namespace that was deleted and created again is another one.
    pub fn is_valid(&self, namespace_uid: &str, now: Timestamp) -> bool {
        self.namespace_uid == namespace_uid && self.expires > now
    }

    /// Versions that are no numbers cannot be compared, and then the review counts as the later one.
    fn is_newer_than(&self, resource_version: &str) -> bool {
        let numbers = self.resource_version.parse::<u128>().ok().zip(resource_version.parse().ok());
        numbers.is_some_and(|(ours, theirs): (u128, u128)| ours > theirs)
    }

    pub fn is_outdated_by(&self, sighting: &Sighting) -> bool {
        // A delete that was refused, or that finalizers hold up, leaves the same uid and may still go through.
        self.returns
            && !self.is_newer_than(&sighting.resource_version)
            && (sighting.uid != self.uid || sighting.is_last)
    }

    /// Whether the object was created again without getting these values.
    pub fn was_bypassed_by(&self, sighting: &Sighting) -> bool {
        sighting.uid != self.uid && sighting.from_copy.as_ref() != Some(&self.resource_version)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Saving {
    Write,
    /// Keep the values that earlier overwrites took from other fields.
    Merge,
    Skip,
}

pub fn saving(new: &Copy, existing: &Header) -> Saving {
    let version = new.object.resource_version();
    match (existing.cause, new.cause) {
        _ if existing.is_newer_than(version) => Saving::Skip,
        (Cause::Overwritten, Cause::Overwritten) => Saving::Merge,
        // A delete of this very version is racing the write, and may win.
        (Cause::Deleted, Cause::Overwritten) if existing.returns && existing.resource_version == version => {
            Saving::Skip
        }
        _ => Saving::Write,
    }
}

pub fn merged(new: &Copy, old: &Copy) -> Result<Copy, Failure> {
    let only_old: Vec<&String> = old.fields.iter().filter(|name| new.fields.binary_search(name).is_err()).collect();
    let mut fields: Vec<String> = new.fields.iter().chain(only_old.iter().copied()).cloned().collect();
    fields.sort();
    let (source, target) = (opened_at(&only_old, &old.object)?, opened_at(&only_old, &new.object)?);
    Ok(Copy {
        target: new.target.clone(),
        cause: new.cause,
        fields,
        object: with_values_of(&source, only_old, &target),
    })
}

/// The whole object, with no fold on the way to the named fields.
fn opened_at<'o>(names: &[&String], object: &'o Value) -> Result<Cow<'o, Value>, Failure> {
    if !holds_folds(object) {
        return Ok(Cow::Borrowed(object));
    }
    let named = names.iter().filter_map(|name| wanted_for(name, Shape::of(object)));
    let parts = Parts::new(named.chain([Wanted::new(&[], 1), Wanted::new(&["metadata"], 2)]).collect());
    parts.read(&unfolded_text(object)).map(Cow::Owned).map_err(|_| Failure::TooLarge)
}
