//! Client-side apply notes its manifest in an annotation, which would turn each regenerated password into a write.

use crate::base::json::Value;
use crate::base::object::{LAST_APPLIED, Object};
use crate::fields::pattern::Shape;
use crate::fields::{Field, Finder, Pair, put_back};
use crate::jobs::protect::input::Change;

/// Whether the stored and the incoming annotation differ, and only in the values of `kept`.
pub fn differs_only_in(kept: &[&Field<'_>], change: &Change<'_>) -> bool {
    let texts = change.stored.annotation(LAST_APPLIED).zip(change.incoming.annotation(LAST_APPLIED));
    let Some((stored, incoming)) = texts.filter(|(stored, incoming)| !kept.is_empty() && stored != incoming) else {
        return false;
    };
    // Unlike a review, this text has not been checked for depth, so the parser's own limit stays on.
    let (Ok(stored), Ok(incoming)) = (stored.parse::<Value>(), incoming.parse::<Value>()) else { return false };
    let manifests = Pair::new(&stored, &incoming);
    let mut finder = Finder::new(manifests, change.shape);
    let mut declared: Vec<Field<'_>> = kept.iter().filter_map(|field| finder.named(&field.name)).collect();
    for (_, key) in
        kept.iter().filter_map(|field| field.data_key(change.shape)).filter(|_| change.shape == Shape::Secret)
    {
        declared.push(Field::at(manifests, &["stringData", key]));
    }
    // A key that a manifest gains or loses has to be noted, or kubectl would try to add or remove it for ever.
    declared.retain(|field| field.values.stored.is_some() && field.values.incoming.is_some());
    let mut masked = incoming.clone();
    put_back(&mut masked, &declared);
    masked == stored
}
