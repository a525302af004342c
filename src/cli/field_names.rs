//! `KIND/NAME:KEY` on the command line, and the fields that a key means.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::base::text::quoted;
use crate::fields::pattern::{self, Shape};
use crate::fields::{Pair, resolve};
use crate::settings::protect;

const FIELDS_SHOWN: usize = 200;

/// Each object once, with its keys. An argument without a slash is one more key of the object before it.
pub fn group_by_object(arguments: &[String]) -> Result<Vec<(&str, Vec<&str>)>> {
    let (mut objects, mut last): (Vec<(&str, Vec<&str>)>, _) = (Vec::new(), None);
    for argument in arguments {
        // A path may hold anything between its brackets.
        let start = argument.split('[').next().unwrap_or_default();
        let (reference, keys) = match start.rfind(':') {
            _ if !start.contains('/') => (last, argument.as_str()),
            Some(colon) => (Some(&argument[..colon]), &argument[colon + 1..]),
            None => (Some(argument.as_str()), ""),
        };
        let reference = reference.with_context(|| format!("{} is not of the form KIND/NAME:KEY", quoted(argument)))?;
        last = Some(reference);
        match objects.iter_mut().find(|(known, _)| *known == reference) {
            Some((_, known_keys)) => known_keys.extend(protect::unlocked(Some(keys))),
            None => objects.push((reference, protect::unlocked(Some(keys)))),
        }
    }
    Ok(objects)
}

/// Those of `fields` that `keys` mean. The error is a key that means none.
pub fn choose<'k>(fields: &[String], object: &Value, keys: &[&'k str]) -> Result<Vec<String>, &'k str> {
    let shape = Shape::of(object);
    let mut chosen = Vec::new();
    for key in keys {
        let mut spellings: Vec<String> = shape.data_maps().iter().map(|map| format!("{map}.{key}")).collect();
        spellings.push((*key).to_owned());
        for text in spellings.clone() {
            let found =
                pattern::parse(&text, shape).ok().and_then(|pattern| resolve(&[pattern], Pair::same(object), shape));
            spellings.extend(found.into_iter().flatten().map(|field| field.name));
        }
        let before = chosen.len();
        chosen.extend(fields.iter().filter(|field| spellings.contains(field)).cloned());
        if chosen.len() == before {
            return Err(key);
        }
    }
    // These change together or not at all.
    let tls = ["data.tls.crt", "data.tls.key", "data.ca.crt"];
    if chosen.iter().any(|field| tls[..2].contains(&field.as_str())) {
        chosen.extend(fields.iter().filter(|field| tls.contains(&field.as_str())).cloned());
    }
    chosen.sort();
    chosen.dedup();
    Ok(chosen)
}

pub fn all_of(fields: &[String]) -> String {
    match fields.len() {
        0 => "none".into(),
        1..=FIELDS_SHOWN => fields.join(", "),
        count => format!("{} and {} more", fields[..FIELDS_SHOWN].join(", "), count - FIELDS_SHOWN),
    }
}
