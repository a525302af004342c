//! Parses the wanted parts of an object, in one pass and within an allowance of memory.

use std::cell::Cell;
use std::cmp::Reverse;
use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::fold::fold;
use super::limits::{LIST_WEIGHT, MAP_WEIGHT, MAX_WEIGHT, VALUE_WEIGHT};

/// A part of an object.
#[derive(Clone)]
pub struct Wanted {
    /// They lead through lists, to each item.
    pub keys: Vec<String>,
    /// How many levels of maps and lists are looked into from there. What lies deeper may be folded.
    pub levels: usize,
}

impl Wanted {
    pub const EVERY_LEVEL: usize = usize::MAX;

    pub fn new(keys: &[&str], levels: usize) -> Self {
        Self { keys: keys.iter().map(|key| (*key).to_owned()).collect(), levels }
    }

    /// For a path in which `None` is any step but a plain key. From the first such step on, every key is read.
    pub fn along(steps: impl ExactSizeIterator<Item = Option<String>>) -> Self {
        let depth = steps.len();
        let keys: Vec<String> = steps.map_while(|key| key).collect();
        Self { levels: depth - keys.len(), keys }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    TooDense,
    NotJson,
}

pub struct Parts {
    /// Sorted, so that those below one key are neighbours.
    wanted: Vec<Wanted>,
    deepest: usize,
    weight: Cell<usize>,
}

impl Parts {
    pub fn new(mut wanted: Vec<Wanted>) -> Self {
        wanted.sort_by(|left, right| (&left.keys, Reverse(left.levels)).cmp(&(&right.keys, Reverse(right.levels))));
        let deepest = wanted.iter().map(|one| one.levels.saturating_add(one.keys.len())).max().unwrap_or_default();
        Self { wanted, deepest, weight: Cell::new(0) }
    }

    /// The object in `text`, without what is not wanted.
    pub fn read(&self, text: &str) -> Result<Value, Unreadable> {
        self.weight.set(0);
        self.parse(self.top(), text)
    }

    /// The same for the value of one top-level key. `None` if nothing of it is wanted.
    pub(super) fn read_section(&self, key: &str, text: &str) -> Option<Result<Value, Unreadable>> {
        Some(self.parse(self.top().child(key)?, text))
    }

    fn top(&self) -> Place<'_> {
        let levels = self.wanted.first().filter(|first| first.keys.is_empty()).map(|whole| whole.levels);
        Place { parts: self, ahead: &self.wanted, depth: 0, levels }
    }

    fn parse(&self, place: Place<'_>, text: &str) -> Result<Value, Unreadable> {
        let mut parser = serde_json::Deserializer::from_str(text);
        parser.disable_recursion_limit();
        let cause = |_| if self.weight.get() > MAX_WEIGHT { Unreadable::TooDense } else { Unreadable::NotJson };
        place.deserialize(&mut parser).map_err(cause)
    }

    fn afford<E: de::Error>(&self, weight: usize) -> Result<(), E> {
        self.weight.set(self.weight.get() + weight);
        if self.weight.get() > MAX_WEIGHT { Err(E::custom("too dense")) } else { Ok(()) }
    }
}

/// Where the parser is.
#[derive(Clone, Copy)]
struct Place<'p> {
    parts: &'p Parts,
    /// Those whose first `depth` keys lead here.
    ahead: &'p [Wanted],
    depth: usize,
    /// Set inside a wanted part, where nothing is left out: how many more levels are parsed.
    levels: Option<usize>,
}

impl<'p> Place<'p> {
    fn child(self, key: &str) -> Option<Self> {
        let (ahead, depth) = (self.leading_to(key), self.depth + 1);
        let own = ahead.first().filter(|first| first.keys.len() == depth).map(|ending| ending.levels);
        // The path `files.app.conf` may mean the key `app.conf`.
        let dotted = key.split_once('.').filter(|(start, _)| !self.leading_to(start).is_empty());
        let dotted = dotted.map(|_| self.parts.deepest.saturating_sub(depth));
        let levels = self.levels.map(|levels| levels.saturating_sub(1)).max(own).max(dotted);
        (levels.is_some() || !ahead.is_empty()).then_some(Self { ahead, depth, levels, ..self })
    }

    /// An item is always looked into, since its keys tell which item it is.
    fn item(self) -> Self {
        Self { levels: self.levels.map(|levels| if levels > 1 { levels - 1 } else { levels }), ..self }
    }

    fn leading_to(self, key: &str) -> &'p [Wanted] {
        let order = |one: &Wanted| one.keys.get(self.depth).map(String::as_str).cmp(&Some(key));
        let start = self.ahead.partition_point(|one| order(one).is_lt());
        &self.ahead[start..self.ahead.partition_point(|one| order(one).is_le())]
    }

    fn is_looked_into(self) -> bool {
        self.levels != Some(0) || self.ahead.last().is_some_and(|last| last.keys.len() > self.depth)
    }
}

impl<'de> DeserializeSeed<'de> for Place<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        if self.is_looked_into() {
            parser.deserialize_any(self)
        } else {
            fold(<&RawValue>::deserialize(parser)?.get()).map_err(de::Error::custom)
        }
    }
}

impl<'de> Visitor<'de> for Place<'_> {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("any value")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let Some(child) = self.child(&key) else {
                entries.next_value::<IgnoredAny>()?;
                continue;
            };
            self.parts.afford(if map.is_empty() { MAP_WEIGHT } else { VALUE_WEIGHT })?;
            map.insert(key, entries.next_value_seed(child)?);
        }
        Ok(map.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(self.item())? {
            self.parts.afford(if list.is_empty() { LIST_WEIGHT } else { VALUE_WEIGHT })?;
            list.push(item);
        }
        Ok(list.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::fold::{folded_text, unfolded_text};
    use super::*;

    fn read(object: &Value, wanted: &[(&str, usize)]) -> Result<Value, Unreadable> {
        let one =
            |(path, levels): &(&str, usize)| Wanted::new(&path.split_terminator('/').collect::<Vec<_>>(), *levels);
        Parts::new(wanted.iter().map(one).collect()).read(&object.to_string())
    }

    fn folds(value: &Value) -> Vec<&str> {
        match value {
            Value::Object(map) => map.values().flat_map(folds).collect(),
            Value::Array(items) => items.iter().flat_map(folds).collect(),
            other => folded_text(other).into_iter().collect(),
        }
    }

    #[test]
    fn what_is_not_wanted_is_left_out_and_what_is_not_looked_into_is_folded() {
        let spec = json!({"a": {"b": ["\"\\é"], "c": {}}, "app.conf": 1.5, "list": [{"name": "x", "env": [-1]}]});
        let whole = json!({"status": {"a": true}, "spec": spec});
        let (a, list) = (spec["a"].to_string(), spec["list"].to_string());
        let cases = [
            (vec![], json!({}), vec![]),
            (vec![("spec/a/c", 0)], json!({"spec": {"a": {"c": {}}}}), vec![]),
            (vec![("spec/app/conf", 0)], json!({"spec": {"app.conf": 1.5}}), vec![]),
            (vec![("spec/list/name", 0)], json!({"spec": {"list": [{"name": "x"}]}}), vec![]),
            (vec![("spec/list", 1)], json!({"spec": {"list": spec["list"]}}), vec!["[-1]"]),
            (vec![("spec", 0), ("spec", 1)], json!({"spec": spec}), vec![&a, &list]),
            (vec![("spec", 0), ("spec/a/b", 1)], json!({"spec": spec}), vec![&list]),
            (vec![("", Wanted::EVERY_LEVEL)], whole.clone(), vec![]),
        ];
        for (index, (wanted, expected, folded)) in cases.into_iter().enumerate() {
            let parts = read(&whole, &wanted).unwrap();
            assert_eq!(folds(&parts), folded, "{index}");
            assert_eq!(unfolded_text(&parts).parse::<Value>().unwrap(), expected, "{index}");
        }
    }

    #[test]
    fn only_what_is_looked_into_counts_against_the_allowance() {
        let dense = json!({"items": vec![json!({"a": 0}); 50_000]});
        assert_eq!(read(&dense, &[("items", 1)]), Err(Unreadable::TooDense));
        assert_eq!(unfolded_text(&read(&dense, &[("items", 0)]).unwrap()), dense.to_string());
    }
}
