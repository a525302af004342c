//! An object of a review, parsed only as far as someone needs it. Parsed, a large object takes many times its size.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::fold::{holds_folds, unfolded_text};
use super::parts::{Parts, Unreadable, Wanted};

/// Every decision needs these. With each, how many levels are read of a dense object.
const HEAD: [(&str, usize); 5] = [("apiVersion", 0), ("kind", 0), ("type", 0), ("immutable", 0), ("metadata", 3)];
/// All that a Secret or ConfigMap has besides. Reading them twice would cost more than it could save.
const DATA: [&str; 2] = ["data", "binaryData"];

#[derive(Clone, Default)]
pub struct Document {
    parsed: Value,
    rest: Rest,
}

#[derive(Clone)]
enum Rest {
    /// The top-level values that are not parsed.
    Sections(BTreeMap<String, Box<RawValue>>),
    /// The text of a dense object: one that is too heavy to parse whole.
    Dense(String),
}

impl Default for Rest {
    fn default() -> Self {
        Self::Sections(BTreeMap::new())
    }
}

impl Document {
    pub fn dense(text: String) -> Result<Self, Unreadable> {
        Ok(Self { parsed: Parts::new(head()).read(&text)?, rest: Rest::Dense(text) })
    }

    /// For an object that may hold folds, in places that need not be the ones wanted next.
    pub fn of(object: &Value) -> Result<Self, Unreadable> {
        if holds_folds(object) {
            return Self::dense(unfolded_text(object));
        }
        Ok(Self { parsed: object.clone(), rest: Rest::default() })
    }

    /// At least the kind and the metadata. Null if there is no object.
    pub fn parsed(&self) -> &Value {
        &self.parsed
    }

    pub fn is_dense(&self) -> bool {
        matches!(self.rest, Rest::Dense(_))
    }

    /// Adds the wanted parts to what is parsed. Only a dense object gets folds.
    pub fn open(&mut self, wanted: &[Wanted]) -> Result<(), Unreadable> {
        match (&self.rest, &mut self.parsed) {
            (Rest::Dense(text), parsed) => {
                let wanted = wanted.iter().flat_map(|part| [part.clone(), in_managed_fields(part)]);
                let own_keys = in_managed_fields(&Wanted::new(&["metadata"], 2));
                *parsed = Parts::new(wanted.chain(head()).chain([own_keys]).collect()).read(text)?;
            }
            (Rest::Sections(sections), Value::Object(parsed)) if !sections.is_empty() => {
                let whole = |part: &Wanted| Wanted { keys: part.keys.clone(), levels: Wanted::EVERY_LEVEL };
                let parts = Parts::new(wanted.iter().map(whole).collect());
                for (key, text) in sections {
                    parsed.extend(parts.read_section(key, text.get()).transpose()?.map(|value| (key.clone(), value)));
                }
            }
            (Rest::Sections(_), _) => {}
        }
        Ok(())
    }

    pub fn into_parsed(self) -> Value {
        self.parsed
    }
}

fn head() -> Vec<Wanted> {
    HEAD.iter().map(|(key, levels)| Wanted::new(&[key], *levels)).collect()
}

/// Where the owners of `part` are listed.
fn in_managed_fields(part: &Wanted) -> Wanted {
    let start = ["metadata", "managedFields", "fieldsV1"].map(String::from);
    let keys = start.into_iter().chain(part.keys.iter().map(|key| ["f:", key].concat())).collect();
    Wanted { keys, levels: part.levels }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_any(Sections)
    }
}

/// Reads text, a list or null as no object, which gives a better message than the parser's.
struct Sections;

impl<'de> Visitor<'de> for Sections {
    type Value = Document;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut sections: A) -> Result<Document, A::Error> {
        let (mut parsed, mut unparsed) = (Map::new(), BTreeMap::new());
        while let Some(key) = sections.next_key::<String>()? {
            if HEAD.iter().any(|(name, _)| *name == key) || DATA.contains(&key.as_str()) {
                parsed.insert(key, sections.next_value()?);
            } else {
                unparsed.insert(key, sections.next_value()?);
            }
        }
        Ok(Document { parsed: Value::Object(parsed), rest: Rest::Sections(unparsed) })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Document, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| Document::default())
    }

    fn visit_str<E>(self, _: &str) -> Result<Document, E> {
        Ok(Document::default())
    }

    fn visit_unit<E>(self) -> Result<Document, E> {
        Ok(Document::default())
    }
}

#[test]
fn only_the_wanted_parts_are_parsed_and_only_a_dense_object_is_folded() {
    use serde_json::json;
    let owned = json!([{"manager": "a", "fieldsV1": {"f:spec": {"f:a": {"f:b": {}}, "f:c": {"f:d": {}}}}}]);
    let expected = json!({"kind": "Widget", "metadata": {"managedFields": owned}, "spec": {"a": {"b": 1}}});
    let mut whole = expected.clone();
    (whole["status"], whole["spec"]["c"]) = (json!({"a": 1}), json!({"d": 2}));
    for mut document in [serde_json::from_str(&whole.to_string()).unwrap(), Document::dense(whole.to_string()).unwrap()]
    {
        document.open(&[Wanted::new(&["spec", "a"], 0)]).unwrap();
        assert_eq!(holds_folds(document.parsed()), document.is_dense());
        assert!(document.parsed()["metadata"]["managedFields"][0]["fieldsV1"]["f:spec"].is_object());
        assert_eq!(unfolded_text(document.parsed()), expected.to_string());
    }
}
