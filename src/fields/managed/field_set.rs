//! `fieldsV1`: the tree of fields that one manager owns.
//!
//! Keys are `f:NAME` for a field and `k:{...}` for a list item. An empty node is owned itself; a node with children
//! is owned itself only if it has the marker `.`.

use serde::{Serialize, Serializer};

use crate::base::json::{Map, Value};
use crate::base::object::Object;

const MARKER: &str = ".";

pub fn node<'v>(set: &'v Value, path: &[impl AsRef<str>]) -> Option<&'v Value> {
    path.iter().try_fold(set, |node, key| node.get(key.as_ref()))
}

pub fn is_leaf(node: &Value) -> bool {
    node.as_object().is_none_or(Map::is_empty)
}

pub fn count(set: &Value) -> usize {
    set.entries().map(|(_, node)| 1 + count(node)).sum()
}

pub fn is_subset(set: &Value, of: &Value) -> bool {
    set.entries().all(|(key, node)| of.get(key).map_or(key == MARKER, |other| is_subset(node, other)))
}

/// Takes `path` out, and each parent that then holds nothing else. Says whether anything changed.
pub fn remove(set: &mut Value, path: &[impl AsRef<str>]) -> bool {
    let (Some(map), Some((key, rest))) = (set.as_object_mut(), path.split_first()) else { return false };
    let key = key.as_ref();
    let Some(child) = map.get_mut(key) else { return false };
    let is_item = key.starts_with("k:");
    let whole = rest.is_empty() || (is_leaf(child) && !is_item);
    if !whole && !remove(child, rest) {
        return false;
    }
    let only_marked = child.entries().all(|(key, _)| key == MARKER);
    if !whole && only_marked && is_item && !is_leaf(child) {
        // Owning a list item is what lets its manager prune it, so that stays.
        *child = Value::Object(Map::default());
    } else if whole || only_marked {
        map.remove(key);
    }
    true
}

/// Whether `set` has `path`, or ends in a leaf on the way there.
pub fn reaches(set: &Value, path: &[impl AsRef<str>]) -> bool {
    path.split_first()
        .is_none_or(|(key, rest)| set.get(key.as_ref()).is_some_and(|child| is_leaf(child) || reaches(child, rest)))
}

/// Copies what `from` has along `path`, with its parents' markers. `from` must reach `path`.
pub fn graft(into: &mut Value, from: &Value, path: &[String]) {
    let Some((key, rest)) = path.split_first() else { return *into = from.clone() };
    let Some(source) = from.get(key) else { return };
    let marked = into.get(key).is_some_and(is_leaf) || is_leaf(source) || source.get(MARKER).is_some();
    let target = &mut into[key];
    graft(target, source, rest);
    if is_leaf(target) {
        *target = Value::Object(Map::default());
    } else if marked && !rest.is_empty() {
        target[MARKER] = Value::Object(Map::default());
    }
}

/// The `k:` key for `item`, made from the key names of an item that `list` already holds.
pub fn item_key(list: &Value, item: &Value) -> Option<String> {
    let sample: Value = list.entries().find_map(|(key, _)| key.strip_prefix("k:"))?.parse().ok()?;
    let identity: Map = sample.entries().map(|(name, _)| (name, item[name].clone())).collect();
    Some(format!("k:{}", Value::Object(identity)))
}

/// Serialises in the API server's own order. It compares `fieldsV1` as bytes, so any other order costs a write.
pub struct InServerOrder<'a>(pub &'a Value);

impl Serialize for InServerOrder<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Some(map) = self.0.as_object() else { return self.0.serialize(out) };
        let is_item = |key: &str| key.starts_with("k:") || key.starts_with("v:");
        if !map.keys().any(is_item) {
            return out.collect_map(map.iter().map(|(key, node)| (key, InServerOrder(node))));
        }
        // Items sort by value, so port 80 comes before port 443.
        let identity =
            |key: &str| key.get(2..).filter(|_| is_item(key)).and_then(|json| json.parse().ok()).unwrap_or_default();
        let mut children: Vec<(Value, &str, &Value)> =
            map.iter().map(|(key, node)| (identity(key), key, node)).collect();
        children.sort_by_cached_key(|(identity, ..)| SortKey::of(identity));
        out.collect_map(children.into_iter().map(|(_, key, node)| (key, InServerOrder(node))))
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SortKey {
    NoItem,
    Number(Option<i64>),
    Text(String),
    Flag(bool),
    Map(Vec<(String, SortKey)>),
}

impl SortKey {
    fn of(value: &Value) -> Self {
        match value {
            Value::Number(number) => Self::Number(number.as_i64()),
            Value::String(text) => Self::Text(text.to_string()),
            Value::Bool(flag) => Self::Flag(*flag),
            Value::Object(map) => Self::Map(map.iter().map(|(key, value)| (key.into(), Self::of(value))).collect()),
            Value::Null | Value::Array(_) => Self::NoItem,
        }
    }
}

#[test]
fn list_items_are_written_in_the_servers_order() {
    let set = crate::base::json::json!({r#"k:{"port":443}"#: {}, r#"k:{"port":80}"#: {}, ".": {}});
    assert_eq!(
        serde_json::to_string(&InServerOrder(&set)).unwrap(),
        r#"{".":{},"k:{\"port\":80}":{},"k:{\"port\":443}":{}}"#
    );
}
