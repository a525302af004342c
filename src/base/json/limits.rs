//! Bounds on a review, checked before anything is built from it.

/// Two copies of a 1 MiB ConfigMap whose every byte is escaped to six, and their metadata.
pub const MAX_BODY_BYTES: usize = 16 << 20;
/// The API server's own limit is 10,000, and a review wraps the object in a few more.
pub const MAX_DEPTH: usize = 10_100;
/// Two copies of the densest object that etcd stores (1.5 MiB of `{"a":0},`) hold under 400,000.
pub const MAX_MAPS: usize = 500_000;
/// Two copies of 1.5 MiB of `0,` hold 1.6 million.
pub const MAX_VALUES: usize = 2_000_000;
/// Parsing, comparing and dropping recurse once per level. Only the pages that are touched cost memory.
pub const STACK_BYTES: usize = 64 << 20;

/// The *weight* of JSON is about the bytes that its maps and lists take once parsed. Its strings come on top.
/// No more than this is parsed of one object. It is some 30,000 maps.
pub const MAX_WEIGHT: usize = 24 << 20;
/// With its first entry. It has room for eleven.
pub const MAP_WEIGHT: usize = 640;
pub const LIST_WEIGHT: usize = 128;
/// Each further entry or item.
pub const VALUE_WEIGHT: usize = 112;

#[derive(Default)]
struct Counts {
    depth: usize,
    maps: usize,
    values: usize,
    weight: usize,
}

pub fn weight(json: &[u8]) -> usize {
    count(json).weight
}

/// Whether `body` is too heavy to be parsed whole. The error names the limit that it exceeds.
pub fn is_dense(body: &[u8]) -> Result<bool, String> {
    if body.len() <= MAX_DEPTH {
        return Ok(false);
    }
    match count(body) {
        counts if counts.depth > MAX_DEPTH => Err(format!("it is nested deeper than {MAX_DEPTH} levels")),
        counts if counts.maps > MAX_MAPS || counts.values > MAX_VALUES => {
            Err(format!("it holds more than {MAX_MAPS} maps or {MAX_VALUES} values"))
        }
        counts => Ok(counts.weight > MAX_WEIGHT),
    }
}

fn count(json: &[u8]) -> Counts {
    let (mut counts, mut depth, mut rest) = (Counts::default(), 0_usize, json);
    while let Some((byte, tail)) = rest.split_first() {
        rest = tail;
        match byte {
            b'"' => rest = after_string(rest),
            b'{' | b'[' => {
                depth += 1;
                counts.depth = counts.depth.max(depth);
                counts.values += 1;
                if !matches!(rest.first(), Some(b'}' | b']')) {
                    counts.maps += usize::from(*byte == b'{');
                    counts.weight += if *byte == b'{' { MAP_WEIGHT } else { LIST_WEIGHT };
                }
            }
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' => {
                counts.values += 1;
                counts.weight += VALUE_WEIGHT;
            }
            _ => {}
        }
    }
    counts
}

fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(found) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[found] == b'"' {
            return &rest[found + 1..];
        }
        rest = &rest[found..];
        while rest.first() == Some(&b'\\') {
            rest = rest.get(2..).unwrap_or_default();
        }
    }
    &[]
}
