//! A map or list that is held as its text, because parsed it would take up to a hundred times the room.
//!
//! In a `Value` it is a string that starts with a mark. That is all it takes to compare it, and to put it back whole.
//! Whatever writes such a value out has to `unfold` it.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde_json::Value;

use crate::base::object::Object;

/// Random, and never sent anywhere, so that no string of a user's can pass for a fold.
static MARK: LazyLock<String> = LazyLock::new(|| format!("{:016x}", RandomState::new().hash_one(())));
static MARK_FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(MARK.as_bytes()));

/// `text` is one JSON value. Anything but a map or list with something in it is parsed as usual.
pub(super) fn fold(text: &str) -> serde_json::Result<Value> {
    let is_filled = text.strip_prefix(['{', '[']).is_some_and(|rest| rest.trim_start().len() > 1);
    if is_filled { Ok([&MARK, text].concat().into()) } else { serde_json::from_str(text) }
}

pub fn folded_text(value: &Value) -> Option<&str> {
    value.as_str()?.strip_prefix(MARK.as_str())
}

pub fn holds_folds(value: &Value) -> bool {
    folded_text(value).is_some()
        || value.items().iter().any(holds_folds)
        || value.entries().any(|(_, child)| holds_folds(child))
}

/// Replaces each fold in serialised JSON with what it stands for.
pub fn unfold(json: Vec<u8>) -> Vec<u8> {
    let (mut unfolded, mut rest) = (Vec::new(), &json[..]);
    while let Some(quote) = MARK_FINDER.find(rest).and_then(|mark| mark.checked_sub(1)) {
        let mut strings = serde_json::Deserializer::from_slice(&rest[quote..]).into_iter::<Value>();
        let Some(Ok(fold)) = strings.next() else { break };
        unfolded.extend_from_slice(&rest[..quote]);
        unfolded.extend_from_slice(folded_text(&fold).unwrap_or("null").as_bytes());
        rest = &rest[quote + strings.byte_offset()..];
    }
    if unfolded.is_empty() {
        return json;
    }
    unfolded.extend_from_slice(rest);
    unfolded
}

/// The JSON that `value` stands for.
pub fn unfolded_text(value: &Value) -> String {
    String::from_utf8(unfold(value.to_string().into_bytes())).unwrap_or_default()
}
