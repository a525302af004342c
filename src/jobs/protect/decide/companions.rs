//! Keys of a Secret or ConfigMap that must stay as stored because another key does, protected or not.

use crate::fields::pattern::Shape;
use crate::fields::{Field, Pair};

/// A certificate is of no use without its key and its CA.
pub const TLS_KEYS: [&str; 3] = ["tls.crt", "tls.key", "ca.crt"];

/// What `field` binds if it is kept.
pub fn of_kept<'a>(field: &Field<'a>, objects: Pair<'a>, shape: Shape) -> Vec<Field<'a>> {
    match field.data_key(shape) {
        Some((map, "tls.crt" | "tls.key")) => TLS_KEYS.map(|key| Field::at(objects, &[map, key])).into(),
        _ => Vec::new(),
    }
}

/// A ConfigMap may not have one key in both of its maps, so a guarded key that stays binds the other one.
pub fn twin<'a>(field: &Field<'a>, objects: Pair<'a>, shape: Shape) -> Option<Field<'a>> {
    let (map, key) = field.data_key(shape).filter(|_| shape == Shape::ConfigMap)?;
    let other = if map == "data" { "binaryData" } else { "data" };
    objects.get(other).get(key).exists().then(|| Field::at(objects, &[other, key]))
}
