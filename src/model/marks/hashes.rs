//! Salted hashes. Helm's `htpasswd` and `bcrypt` make no other kind than bcrypt.

use std::collections::HashMap;

use bcrypt::HashParts;
use ring::digest::{SHA256, digest};

use super::slots::Alphabet;
use crate::settings::marks::MarkPath;

/// Helm uses 10. Each step doubles the time, which is about 60 ms there.
const MAX_COST: u32 = 12;
const MAX_PASSWORD_BYTES: usize = 72;
/// For each hash, the likeliest values are tried as its password.
const MAX_TRIES: usize = 12;

/// A value of a render that may be the password of a hash.
pub struct Password {
    /// Its object's place in the render.
    pub object: usize,
    pub path: MarkPath,
    pub value: Vec<u8>,
    pub is_generated: bool,
}

impl Password {
    pub fn could_be(value: &[u8]) -> bool {
        (1..=MAX_PASSWORD_BYTES).contains(&value.len()) && !value.contains(&b'\n')
    }
}

/// The password of the hash at `path` of `object`.
pub fn password_of<'p>(hash: &[u8], object: usize, path: &MarkPath, all: &'p [Password]) -> Option<&'p Password> {
    let name = |path: &MarkPath| {
        path.0.iter().skip(1).map(|step| MarkPath(vec![step.clone()]).to_string()).collect::<String>()
    };
    let own = name(path).to_lowercase();
    let mut likeliest: HashMap<&[u8], (usize, usize)> = HashMap::new();
    for (index, password) in all.iter().enumerate() {
        let other = name(&password.path).to_lowercase();
        let shared =
            Alphabet::Plain.words(other.as_bytes()).filter(|word| word.len() > 2 && own.contains(&other[word.clone()]));
        let says_so = other.contains("pass") || other.contains("pwd");
        let score = 4 * usize::from(says_so) + 2 * shared.count() + usize::from(password.object == object);
        let best = likeliest.entry(&password.value).or_insert((score, index));
        *best = if score > best.0 { (score, index) } else { *best };
    }
    let mut order: Vec<(usize, usize)> = likeliest.into_values().collect();
    order.sort_unstable_by_key(|(score, index)| (std::cmp::Reverse(*score), *index));
    let mut tried = order.into_iter().take(MAX_TRIES).map(|(_, index)| &all[index]);
    let found = tried.find(|password| rehashed(hash, &password.value).is_some_and(|again| again == hash))?;
    all.iter().find(|same| same.value == found.value && same.object == object).or(Some(found))
}

/// A hash like `hash`, with its salt, but of `password`.
pub fn rehashed(hash: &[u8], password: &[u8]) -> Option<Vec<u8>> {
    hashed(hash, password, parts(hash)?.get_salt_raw())
}

/// A hash like `hash`, with a salt that depends on `name` alone.
pub fn steadied(hash: &[u8], password: &[u8], name: &str) -> Option<Vec<u8>> {
    hashed(hash, password, *digest(&SHA256, name.as_bytes()).as_ref().first_chunk()?)
}

fn hashed(like: &[u8], password: &[u8], salt: [u8; 16]) -> Option<Vec<u8>> {
    let cost = Some(parts(like)?.get_cost()).filter(|cost| *cost <= MAX_COST)?;
    let hash = bcrypt::hash_with_salt(password, cost, salt).ok()?.to_string();
    // Some readers know only the version that the chart wrote.
    Some([like.get(..4)?, hash.as_bytes().get(4..)?].concat())
}

fn parts(hash: &[u8]) -> Option<HashParts> {
    str::from_utf8(hash).ok()?.parse().ok()
}
