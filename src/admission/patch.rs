//! A JSON Patch, held as bytes because the order of keys in `managedFields` counts.

use json_patch::jsonptr::PointerBuf;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::base::json::{folded_text, unfold};
use crate::fields::Draft;

#[derive(Default)]
pub struct Patch {
    operations: Vec<u8>,
}

impl Draft<'_> {
    pub fn patch(&self) -> Patch {
        let (incoming, sections) = self.edits();
        Patch::overlay(incoming, sections)
    }
}

impl Patch {
    /// A list that differs is replaced whole. `json_patch::diff` would build a pointer for every key, changed or not,
    /// which took a tenth of a review.
    pub fn between(before: &Value, after: &Value) -> Self {
        let mut patch = Self::default();
        patch.compare(&mut Vec::new(), before, after);
        patch
    }

    /// Gives `before` these top-level values, and leaves its others alone.
    pub fn overlay(before: &Value, sections: &Map<String, Value>) -> Self {
        let mut patch = Self::default();
        patch.set_each(&mut Vec::new(), before, sections);
        patch
    }

    /// Sets the value at `path`, whose parent must exist.
    pub fn add(&mut self, path: &[&str], value: impl Serialize) {
        self.open("add", path, 0);
        self.write(r#","value":"#, &value);
        self.operations.push(b'}');
    }

    pub fn into_json(mut self) -> Option<Vec<u8>> {
        if self.operations.is_empty() {
            return None;
        }
        self.operations.push(b']');
        Some(unfold(self.operations))
    }

    fn compare<'a>(&mut self, path: &mut Vec<&'a str>, before: &'a Value, after: &'a Value) {
        match (before, after) {
            (Value::Object(old), Value::Object(after)) => {
                let in_both = self.set_each(path, before, after);
                for key in old.keys().filter(|key| in_both < old.len() && !after.contains_key(*key)) {
                    self.open("remove", &[path, &[key.as_str()][..]].concat(), 0);
                    self.operations.push(b'}');
                }
            }
            _ if before == after => {}
            (_, fold) if let Some(json) = folded_text(fold) => self.add_text(path, &[json]),
            // A kept value is most of a patch, and the serialiser would look at it byte by byte.
            (_, Value::String(text)) if needs_no_escaping(text) => self.add_text(path, &["\"", text, "\""]),
            _ => self.add(path, after),
        }
    }

    /// Like `add`, for a value that is JSON already, in pieces.
    fn add_text(&mut self, path: &[&str], pieces: &[&str]) {
        self.open("add", path, pieces.iter().map(|piece| piece.len()).sum());
        for piece in [r#","value":"#].iter().chain(pieces).chain(&["}"]) {
            self.operations.extend_from_slice(piece.as_bytes());
        }
    }

    /// Returns how many of the keys `before` has too.
    fn set_each<'a>(&mut self, path: &mut Vec<&'a str>, before: &'a Value, after: &'a Map<String, Value>) -> usize {
        let mut in_both = 0;
        for (key, value) in after {
            path.push(key);
            match before.get(key).inspect(|_| in_both += 1) {
                Some(old) => self.compare(path, old, value),
                None => self.add(path, value),
            }
            path.pop();
        }
        in_both
    }

    fn open(&mut self, operation: &str, path: &[&str], value_bytes: usize) {
        self.operations.reserve(value_bytes + 1024);
        self.write(if self.operations.is_empty() { r#"[{"op":"# } else { r#",{"op":"# }, &operation);
        self.write(r#","path":"#, &PointerBuf::from_tokens(path.iter().copied()).as_str());
    }

    fn write(&mut self, prefix: &str, value: &impl Serialize) {
        self.operations.extend_from_slice(prefix.as_bytes());
        // JSON values always serialise, and writing to memory cannot fail.
        let _ = serde_json::to_writer(&mut self.operations, value);
    }
}

/// Has no early exit, so that the compiler can check many bytes at once.
fn needs_no_escaping(text: &str) -> bool {
    text.bytes().fold(true, |plain, byte| plain & (byte >= b' ') & (byte != b'"') & (byte != b'\\'))
}

#[test]
fn any_text_survives_a_patch() {
    for text in ["YQ==", "é\u{7f}", "a\"b", "a\\b", "a\nb"] {
        let (mut before, after) =
            (serde_json::json!({"a/\"": "", "~gone": 1}), serde_json::json!({"a/\"": text, "new": [text]}));
        let patch: json_patch::Patch =
            serde_json::from_slice(&Patch::between(&before, &after).into_json().unwrap()).unwrap();
        json_patch::patch(&mut before, &patch).unwrap();
        assert_eq!(before, after);
    }
}
