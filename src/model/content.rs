//! What sort of thing a value is, which hints at whether a chart generated it.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::location::Location;
use crate::base::certificate::Certificate;
use crate::base::json::Value;
use crate::base::object::{self, Object};
use crate::fields::pattern::Shape;

const PEM_START: &str = "-----BEGIN ";
const PEM_START_IN_BASE64: &str = "LS0tLS1CRUdJTi";
const SALTED_HASH_MARKS: &[&str] = &[
    "$2a$",
    "$2b$",
    "$2y$",
    "$apr1$",
    "$1$",
    "$5$",
    "$6$",
    "$y$",
    "$argon2",
    "$scrypt$",
    "$pbkdf2",
    "pbkdf2_sha",
    "{SSHA",
    "SCRAM-SHA-256$",
];
/// Two random values share this many characters less than once in 100,000 times, even if they are all digits.
const SHARED_BY_DESIGN: usize = 6;

/// A Secret as the API server would store it, with `stringData` folded into `data`.
pub fn as_stored(mut object: Value) -> Value {
    if Shape::of(&object) == Shape::Secret {
        for (key, value) in object::remove(&mut object, &["stringData"]).unwrap_or_default().entries() {
            let text = if value.is_null() { String::new() } else { text_in(value) };
            object::set(&mut object, &["data", key], BASE64_STANDARD.encode(text).into());
        }
    }
    object
}

/// The field's value as its reader gets it: out of base64, where the kind or the content says that it is in that.
pub fn text_at(object: &Value, location: &Location) -> String {
    location.find(object).map(|value| text_of(value, location, Shape::of(object))).unwrap_or_default()
}

/// `text_at`, for a value that is at hand.
pub fn text_of(value: &Value, location: &Location, shape: Shape) -> String {
    let text = text_in(value);
    let is_encoded = matches!((shape, &location.keys()[..]), (Shape::Secret, ["data", _]) | (_, ["binaryData", _]));
    let text = if is_encoded { decoded(text) } else { text };
    if text.starts_with(PEM_START_IN_BASE64) { decoded(text) } else { text }
}

fn text_in(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn decoded(text: String) -> String {
    let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
    // One character for each byte, so that two binary values do not share a run of replacement characters.
    let readable =
        |bytes| String::from_utf8(bytes).unwrap_or_else(|raw| raw.as_bytes().iter().map(|c| *c as char).collect());
    bytes.map_or(text, readable)
}

/// Also those that are indented or escaped inside a configuration file.
pub fn certificates_in(text: &str) -> Vec<Certificate> {
    if !text.contains(PEM_START) {
        return Vec::new();
    }
    let text = text.replace("\\n", "\n").replace(PEM_START, &format!("\n{PEM_START}"));
    Certificate::all_in_pem(text.lines().map(str::trim).collect::<Vec<_>>().join("\n").as_bytes())
}

/// The keys of a stored Secret or ConfigMap, each with its text.
pub fn data_of(object: &Value) -> impl Iterator<Item = (Location, String)> {
    let maps = Shape::of(object).data_maps().iter();
    let locations = maps.flat_map(|map| object[*map].entries().map(|(key, _)| Location::of_keys(&[map, key])));
    locations.map(|location| {
        let text = text_at(object, &location);
        (location, text)
    })
}

/// The keys of a Secret that hold a certificate or a private key.
pub fn key_material(secret: &Value) -> Vec<Location> {
    data_of(secret).filter(|(_, text)| text.contains(PEM_START)).map(|(location, _)| location).collect()
}

/// The keys of a Secret that a chart may have generated. One render cannot tell for sure.
pub fn generated_looking_keys(secret: &Value) -> Vec<Location> {
    let looks_generated = |text: &str| text.contains(PEM_START) || has_salted_hash(text) || looks_random(text);
    data_of(secret).filter(|(_, text)| looks_generated(text)).map(|(location, _)| location).collect()
}

/// Random text keeps switching between capitals, small letters and digits, and words do not.
pub fn looks_random(text: &str) -> bool {
    let classes: Vec<_> =
        text.bytes().filter(u8::is_ascii_alphanumeric).map(|c| (c.is_ascii_digit(), c.is_ascii_uppercase())).collect();
    let switches = classes.windows(2).filter(|pair| pair[0] != pair[1]).count();
    let is_one_word = !text.trim().contains(char::is_whitespace) && !text.contains("://") && !text.starts_with('{');
    is_one_word && classes.len() >= 8 && switches >= (classes.len() / 4).max(3)
}

fn has_salted_hash(text: &str) -> bool {
    let is_hash = |mark: &&str| text.split_once(mark).is_some_and(|(_, rest)| rest.len() >= 20);
    SALTED_HASH_MARKS.iter().any(is_hash)
}

pub fn differs_only_in_part(first: &str, second: &str) -> bool {
    let [first, second] = [first, second].map(without_keys_and_hashes);
    let same = |(left, right): &(char, char)| left == right;
    let start = first.chars().zip(second.chars()).take_while(same);
    let end = first.chars().rev().zip(second.chars().rev()).take_while(same);
    let shared: String = start.chain(end).map(|(c, _)| c).collect();
    let has_separator = shared.contains(|c: char| c.is_ascii_punctuation() || c == ' ');
    shared.len() >= SHARED_BY_DESIGN
        || (shared.len() >= 3 && has_separator)
        || !long_words(&first).is_disjoint(&long_words(&second))
}

fn long_words(text: &str) -> HashSet<&str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() >= SHARED_BY_DESIGN).collect()
}

/// Keys and hashes all start alike, and base64 ends alike. None of that is text around the value.
fn without_keys_and_hashes(text: &str) -> String {
    let mut pieces = text.split(PEM_START);
    let before = pieces.next().unwrap_or_default();
    let after_block = |piece| {
        let (_, footer) = str::split_once(piece, "-----END ")?;
        Some(footer.split_once("-----")?.1)
    };
    let outside: String = [before].into_iter().chain(pieces.filter_map(after_block)).collect();
    let words: Vec<&str> = outside.split_whitespace().filter(|word| !has_salted_hash(word)).collect();
    words.join(" ").trim_end_matches('=').into()
}
