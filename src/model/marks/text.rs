//! A field's value as the bytes that its reader gets, and back.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::base::json::Value;
use crate::base::object::Object;
use crate::fields::pattern::Shape;
use crate::settings::marks::{MAX_PATH_STEPS, Mark, MarkPath, MarkStep};

#[derive(Clone, Copy)]
pub struct Encoding {
    /// The kind stores this field in base64.
    by_the_kind: bool,
    /// The chart has put it into base64 as well.
    by_the_chart: bool,
}

impl Encoding {
    pub fn at(shape: Shape, path: &MarkPath) -> Self {
        let by_the_kind =
            matches!((shape, &path.keys()[..]), (Shape::Secret, ["data", _]) | (Shape::ConfigMap, ["binaryData", _]));
        Self { by_the_kind, by_the_chart: false }
    }

    pub fn of(shape: Shape, mark: &Mark) -> Self {
        Self { by_the_chart: mark.base64, ..Self::at(shape, &mark.path) }
    }

    /// Anything but a string is read as JSON, with an item on each line.
    pub fn read(self, value: &Value) -> Option<Vec<u8>> {
        let Some(text) = value.as_str() else { return serde_json::to_vec_pretty(value).ok() };
        (0..self.layers()).try_fold(text.as_bytes().to_vec(), |text, _| from_base64(&text))
    }

    /// `like` is the value that the text came from.
    pub fn write(self, text: Vec<u8>, like: &Value) -> Option<Value> {
        if !like.is_string() {
            return serde_json::from_slice(&text).ok();
        }
        let encoded = (0..self.layers()).fold(text, |text, _| BASE64_STANDARD.encode(text).into_bytes());
        String::from_utf8(encoded).ok().map(Value::from)
    }

    fn layers(self) -> usize {
        usize::from(self.by_the_kind) + usize::from(self.by_the_chart)
    }
}

pub fn from_base64(text: &[u8]) -> Option<Vec<u8>> {
    let unwrapped = || text.iter().copied().filter(|byte| !matches!(byte, b'\r' | b'\n')).collect::<Vec<u8>>();
    BASE64_STANDARD.decode(text).or_else(|_| BASE64_STANDARD.decode(unwrapped())).ok()
}

/// The steps into a map, or into a list whose items each have a name of their own. `None` for a field of its own.
pub fn steps_into<'v>(value: &'v Value, path: &MarkPath) -> Option<Vec<(MarkStep, &'v Value)>> {
    if path.0.len() >= MAX_PATH_STEPS {
        return None;
    }
    if value.is_object() {
        return Some(value.entries().map(|(key, child)| (MarkStep::Key(key.into()), child)).collect());
    }
    let mut seen = HashSet::new();
    let step = |item: &'v Value| {
        let is_plain =
            |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_./:".contains(c));
        let name = item["name"].as_str().filter(is_plain).filter(|name| seen.insert(*name))?;
        Some((MarkStep::Item { name: name.into() }, item))
    };
    value.as_array().filter(|items| !items.is_empty())?.iter().map(step).collect()
}

/// Calls `visit` for each field that could have a mark.
pub fn each_field<'v>(object: &'v Value, visit: &mut impl FnMut(&MarkPath, &'v Value)) {
    fn walk<'v>(value: &'v Value, path: &mut MarkPath, visit: &mut impl FnMut(&MarkPath, &'v Value)) {
        match steps_into(value, path) {
            Some(children) => children.into_iter().for_each(|(step, child)| {
                path.0.push(step);
                walk(child, path, visit);
                path.0.pop();
            }),
            None if path.can_be_marked() => visit(path, value),
            None => {}
        }
    }
    walk(object, &mut MarkPath::default(), visit);
}

pub fn contains(text: &[u8], part: &[u8]) -> bool {
    memchr::memmem::find(text, part).is_some()
}
