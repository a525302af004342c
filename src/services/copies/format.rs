//! A copy as a Secret.
//!
//! The keys of a Secret or ConfigMap are stored as they are, so that the largest one still fits. Other values go into
//! one more key, as gzipped JSON. The header is an annotation, and holds no value and no hash of one.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use ring::digest::{self, SHA256};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Cause, Copy, Failure, Target};
use crate::base::json::{MAX_WEIGHT, Parts, Wanted, unfolded_text, weight};
use crate::base::object::{self, Object};
use crate::fields::pattern::Shape;
use crate::settings::keys;

/// The name of the label, of the annotation and of the Secret's type. The label's value is the object's namespace.
pub const MARK: &str = "holdfast.dev/copy";
const VERSION: u32 = 1;
const MAX_BYTES: usize = 1 << 20;
/// No object is larger, so more is corrupt.
const MAX_UNPACKED_BYTES: u64 = 16 << 20;
const FIELDS_SHOWN: usize = 20;

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    v: u32,
    pub target: Target,
    pub api_version: String,
    pub uid: String,
    /// The newest version of the object that this copy knows of.
    pub resource_version: String,
    pub namespace_uid: String,
    pub cause: Cause,
    /// Whether a CREATE gets the values by itself.
    pub returns: bool,
    pub saved: Timestamp,
    pub expires: Timestamp,
    /// The first few.
    pub fields: Vec<String>,
    pub field_count: usize,
    pub bytes: usize,
    /// holdfast's own labels and annotations on the object.
    #[serde(default)]
    settings: BTreeMap<String, String>,
    /// The keys that came from a ConfigMap's `binaryData`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    binary_keys: Vec<String>,
    /// What our own keys start with, and no key of the object does.
    prefix: String,
}

pub(super) type Data = BTreeMap<String, Vec<u8>>;

pub fn secret_name(target: &Target) -> String {
    let identity = json!([target.group, target.kind, target.namespace, target.name]).to_string();
    let digest = digest::digest(&SHA256, identity.as_bytes());
    digest.as_ref().iter().take(16).fold("holdfast-copy-".into(), |name, byte| format!("{name}{byte:02x}"))
}

impl Header {
    pub fn read(secret: &Value) -> Result<Self, Failure> {
        let header: Option<Self> = secret.annotation(MARK).and_then(|text| serde_json::from_str(text).ok());
        let header = header.filter(|header| header.v == VERSION && secret_name(&header.target) == secret.name());
        header.ok_or(Failure::Corrupt("its header cannot be read"))
    }

    pub fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

pub fn encode(
    copy: &Copy,
    namespace_uid: &str,
    saved: Timestamp,
    expires: Timestamp,
) -> Result<(Header, Value), Failure> {
    let (shape, mut rest) = (Shape::of(&copy.object), copy.object.clone());
    let (mut data, mut binary_keys) = (Data::new(), Vec::new());
    for map in shape.data_maps() {
        for (key, value) in object::remove(&mut rest, &[map]).unwrap_or_default().entries() {
            let bytes =
                if is_text(shape, map) { Ok(value.text().into()) } else { BASE64_STANDARD.decode(value.text()) };
            data.insert(key.clone(), bytes.map_err(|_| Failure::Corrupt("a value is not base64"))?);
            binary_keys.extend((*map == "binaryData").then(|| key.clone()));
        }
    }
    let mut settings = BTreeMap::new();
    for key in keys::PROTECT_SETTINGS.into_iter().chain([keys::LEDGER, keys::UNLOCK]) {
        settings
            .extend(object::remove(&mut rest, &keys::path(key)).map(|text| (key.to_owned(), text.text().to_owned())));
    }
    let mut prefix = "holdfast.".to_owned();
    while data.keys().any(|key| key.starts_with(&prefix)) {
        prefix.insert(0, '_');
    }
    let other_fields: Vec<&String> = copy.fields.iter().filter(|name| !is_data_key(name, shape)).collect();
    if !other_fields.is_empty() {
        data.insert(format!("{prefix}json.gz"), packed(&other_fields, &rest)?);
    }
    let bytes = data.values().map(Vec::len).sum();
    match MAX_BYTES.checked_sub(bytes).ok_or(Failure::TooLarge)? {
        // A full Secret has only its length to show damage.
        room if room < digest::SHA256_OUTPUT_LEN => {}
        _ => _ = data.insert(format!("{prefix}sha256"), checksum(&data)),
    }

    let header = Header {
        v: VERSION,
        target: copy.target.clone(),
        api_version: copy.object.api_version().into(),
        uid: copy.object.uid().into(),
        resource_version: copy.object.resource_version().into(),
        namespace_uid: namespace_uid.into(),
        cause: copy.cause,
        returns: copy.cause == Cause::Deleted,
        saved,
        expires,
        fields: copy.fields.iter().take(FIELDS_SHOWN).cloned().collect(),
        field_count: copy.fields.len(),
        bytes,
        settings,
        binary_keys,
        prefix,
    };
    let data: Map<String, Value> =
        data.into_iter().map(|(key, bytes)| (key, BASE64_STANDARD.encode(bytes).into())).collect();
    let metadata = json!({
        "name": secret_name(&copy.target),
        "labels": {MARK: copy.target.namespace},
        "annotations": {MARK: header.text()},
    });
    Ok((header, json!({"apiVersion": "v1", "kind": "Secret", "type": MARK, "metadata": metadata, "data": data})))
}

pub fn decode(header: &Header, secret: &Value) -> Result<Copy, Failure> {
    let changed = || Failure::Corrupt("its data is not what was saved");
    let data =
        secret["data"].entries().map(|(key, text)| Some((key.clone(), BASE64_STANDARD.decode(text.text()).ok()?)));
    let mut data: Data = data.collect::<Option<_>>().ok_or_else(changed)?;
    let is_intact = match data.remove(&format!("{}sha256", header.prefix)) {
        Some(saved) => saved == checksum(&data),
        None => header.bytes + digest::SHA256_OUTPUT_LEN > MAX_BYTES,
    };
    if !is_intact || data.values().map(Vec::len).sum::<usize>() != header.bytes {
        return Err(changed());
    }

    let mut other = match data.remove(&format!("{}json.gz", header.prefix)) {
        Some(bytes) => unpacked(&bytes).ok_or_else(changed)?,
        None => Value::Null,
    };
    let mut fields: Vec<String> = other["fields"].items().iter().map(|name| name.text().into()).collect();
    let mut object = object::remove(&mut other, &["object"]).unwrap_or_default();
    let identity = [
        (&["apiVersion"][..], &header.api_version),
        (&["kind"], &header.target.kind),
        (&["metadata", "name"], &header.target.name),
        (&["metadata", "uid"], &header.uid),
        (&["metadata", "resourceVersion"], &header.resource_version),
    ];
    identity.into_iter().for_each(|(path, text)| object::set(&mut object, path, text.as_str().into()));
    header.settings.iter().for_each(|(key, text)| object::set(&mut object, &keys::path(key), text.as_str().into()));
    let shape = Shape::of(&object);
    for (key, bytes) in data {
        let map = if header.binary_keys.binary_search(&key).is_ok() { "binaryData" } else { "data" };
        let text = if is_text(shape, map) {
            String::from_utf8(bytes).map_err(|_| changed())?
        } else {
            BASE64_STANDARD.encode(bytes)
        };
        object::set(&mut object, &[map, &key], text.into());
        fields.push(format!("{map}.{key}"));
    }
    fields.sort();
    if fields.len() != header.field_count {
        return Err(changed());
    }
    Ok(Copy { target: header.target.clone(), cause: header.cause, fields, object })
}

fn is_text(shape: Shape, map: &str) -> bool {
    shape == Shape::ConfigMap && map == "data"
}

fn is_data_key(name: &str, shape: Shape) -> bool {
    name.split_once('.').is_some_and(|(map, _)| shape.data_maps().contains(&map))
}

pub(super) fn checksum(data: &Data) -> Vec<u8> {
    let mut context = digest::Context::new(&SHA256);
    for part in data.iter().flat_map(|(key, bytes)| [key.as_bytes(), bytes]) {
        context.update(&(part.len() as u64).to_be_bytes());
        context.update(part);
    }
    context.finish().as_ref().to_vec()
}

fn packed(fields: &[&String], object: &Value) -> Result<Vec<u8>, Failure> {
    let text = format!(r#"{{"fields":{},"object":{}}}"#, json!(fields), unfolded_text(object));
    if text.len() as u64 > MAX_UNPACKED_BYTES {
        return Err(Failure::TooLarge);
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    // Writing to memory cannot fail.
    let _ = encoder.write_all(text.as_bytes());
    Ok(encoder.finish().unwrap_or_default())
}

fn unpacked(bytes: &[u8]) -> Option<Value> {
    let mut text = String::new();
    GzDecoder::new(bytes).take(MAX_UNPACKED_BYTES).read_to_string(&mut text).ok()?;
    if weight(text.as_bytes()) <= MAX_WEIGHT / 4 {
        return object::parse(&text).ok();
    }
    let wanted = vec![Wanted::new(&[], 2), Wanted::new(&["object", "metadata"], 2)];
    Parts::new(wanted).read(&text).ok()
}
