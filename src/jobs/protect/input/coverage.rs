//! Which fields a plan has to cover.

use std::collections::BTreeSet;

use crate::base::object::is_empty;
use crate::fields::{Field, Finder, Place};

/// Why a field is in the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cover {
    Protected,
    /// A fill that the policy no longer names. It may be overwritten, and until then the ledger remembers its author.
    Former,
    /// Not protected itself, but it cannot change while another field is kept.
    Companion,
}

/// The protected fields, then the parts of `filled` that lie outside them.
pub fn covered<'a>(
    finder: &mut Finder<'a>,
    protected: Vec<Field<'a>>,
    filled: Vec<Field<'a>>,
) -> Vec<(Field<'a>, Cover)> {
    let names: BTreeSet<&str> = protected.iter().map(|field| field.name.as_str()).collect();
    let mut pending: Vec<Field<'a>> = filled.into_iter().filter(|fill| !names.contains(fill.name.as_str())).collect();
    let mut former = Vec::new();
    if !pending.is_empty() {
        let mut taken: BTreeSet<Vec<Place<'a>>> = protected.iter().map(Field::stored_place).collect();
        while let Some(field) = pending.pop() {
            let place = field.stored_place();
            if is_empty(field.values.stored) || (1..=place.len()).any(|depth| taken.contains(&place[..depth])) {
                continue;
            }
            if taken.range(place.clone()..).next().is_some_and(|inner| inner.starts_with(&place)) {
                pending.extend(finder.children(&field));
            } else {
                taken.insert(place);
                former.push((field, Cover::Former));
            }
        }
    }
    protected.into_iter().map(|field| (field, Cover::Protected)).chain(former).collect()
}
