//! Makes marks by comparing renders: whatever differs between them is generated.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::certificates::Material;
use super::checksums::{HAS_UNKEPT_SOURCE, can_roll, rolls_pods, used_by};
use super::compare::{Comparison, Difference, IS_AN_ORDER, compare, tokens};
use super::digest::digest;
use super::hashes::{Password, password_of, steadied};
use super::sets::{holds_bundles, sets};
use super::slots::{Span, is_number, slots, spliced};
use super::text::{Encoding, contains, each_field, from_base64, steps_into};
use crate::base::object::{Object, is_empty};
use crate::fields::pattern::Shape;
use crate::settings::marks::{Form, Generated, MAX_MARKS, Mark, MarkPath, Marks};

const HAS_A_NEW_NAME: &str = "each sync makes a new object, and a value is kept only under one name";
const NAMES_A_NEW_OBJECT: &str =
    "it names an object that gets a new name at each render, and would soon point at nothing";
const COMES_AND_GOES: &str = "only some renders have it, so there is no one field to keep";
const IS_OUT_OF_REACH: &str = "holdfast keeps nothing in what configures the API server";
const HASHES_A_GIVEN_PASSWORD: &str =
    "it is a salted hash of a password that is not generated, and has to follow that; holdfast render makes it steady";
const HASHES_AN_UNKNOWN_PASSWORD: &str =
    "it is a salted hash of a password that the render does not have, and has to follow that";
const IS_ONE_TOO_MANY: &str = "its object has too many generated fields";

#[derive(Clone, Copy, Default)]
pub struct MarkOptions<'a> {
    /// Without it, marks have no digest.
    pub digest_key: Option<&'a [u8]>,
    /// The caller prints the render, and will call `Marked::steady` on it.
    pub steadies_hashes: bool,
}

#[derive(Debug, Default)]
pub struct Marked {
    pub marks: Marks,
    pub unkept: Vec<Unkept>,
    /// Each hash as it was rendered, and as it is to be.
    steadied: Vec<(MarkPath, [Vec<u8>; 2])>,
}

/// A field that differs between renders, and is left as it would be without holdfast.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unkept {
    pub path: MarkPath,
    pub why: &'static str,
}

/// A field that differs between the renders.
pub(super) struct Changing {
    /// Its object's place in the first render.
    pub object: usize,
    pub path: MarkPath,
    /// One for each render.
    pub texts: Vec<Vec<u8>>,
    pub mark: Result<Mark, &'static str>,
    /// What is generated in the first text, unless all of it is.
    parts: Vec<Difference>,
}

/// One for each object of the first render. The objects are as they would be stored, with their namespace.
pub fn mark(renders: &[Vec<&Value>], options: MarkOptions<'_>) -> Vec<Marked> {
    let Some(objects) = renders.first() else { return Vec::new() };
    let mut marked: Vec<Marked> = objects.iter().map(|_| Marked::default()).collect();
    let mut changing = changing_fields(renders);
    settle_hashes(objects, &mut changing, options, &mut marked);
    changing.retain(|field| field.mark.is_err() || field.texts.iter().any(|text| *text != field.texts[0]));
    changing.iter_mut().for_each(Changing::finish);
    for (index, set) in sets(objects, &changing) {
        let mark = &mut changing[index].mark;
        *mark =
            set.and_then(|set| Ok(Mark { is: Generated::Certificate, length: None, set: Some(set), ..mark.clone()? }));
    }
    if let Some(key) = options.digest_key {
        add_digests(key, objects, &mut changing);
    }
    for Changing { object, path, mark, .. } in changing {
        let own = &mut marked[object];
        match mark {
            Ok(mark) => own.marks.marks.push(mark),
            Err(why) => own.unkept.push(Unkept { path, why }),
        }
    }
    for own in marked.iter_mut().filter(|own| own.marks.marks.len() > MAX_MARKS) {
        own.unkept.extend(own.marks.marks.drain(..).map(|mark| Unkept { path: mark.path, why: IS_ONE_TOO_MANY }));
    }
    settle_checksums(objects, options.digest_key, &mut marked);
    marked
}

impl Marked {
    /// Gives each hash of a password from the values a salt that is the same at every render.
    pub fn steady(&self, manifest: &mut Value) -> bool {
        let shape = Shape::of(manifest);
        for (path, [rendered, steady]) in &self.steadied {
            let as_text = match path.keys()[..] {
                ["data", key] if shape == Shape::Secret => Some(MarkPath::of_keys(&["stringData", key])),
                _ => None,
            };
            for path in as_text.iter().chain([path]) {
                let (encoding, Some(value)) = (Encoding::at(shape, path), path.find_mut(manifest)) else { continue };
                let Some(text) = encoding.read(value) else { continue };
                let spans = slots(&text, Form::Bcrypt, None).into_iter().filter(|span| text[span.clone()] == *rendered);
                if let Some(new) = encoding.write(spliced(&text, spans.map(|span| (span, steady))), value) {
                    *value = new;
                }
            }
        }
        !self.steadied.is_empty()
    }
}

fn changing_fields(renders: &[Vec<&Value>]) -> Vec<Changing> {
    fn id(object: &Value) -> [&str; 4] {
        [object.group(), object.kind(), object.namespace(), object.name()]
    }
    // Of two manifests with one name the last is stored, but each is compared with its own counterpart.
    fn numbered<'v>(render: &[&'v Value]) -> Vec<([&'v str; 4], usize)> {
        let mut seen: HashMap<_, usize> = HashMap::new();
        render
            .iter()
            .map(|object| (id(object), *seen.entry(id(object)).and_modify(|count| *count += 1).or_default()))
            .collect()
    }
    let by_id: Vec<HashMap<_, &Value>> =
        renders.iter().map(|render| numbered(render).into_iter().zip(render.iter().copied()).collect()).collect();
    let ids = numbered(renders.first().map_or(&[], Vec::as_slice));
    let versions = |id| by_id.iter().map(|render| render.get(id).copied()).collect::<Option<Vec<&Value>>>();
    let fleeting: Vec<&str> = ids.iter().filter(|id| versions(id).is_none()).map(|([.., name], _)| *name).collect();

    let mut changing = Vec::new();
    // With generateName each sync makes another object, and overwrites nothing.
    for (index, id) in ids.iter().enumerate().filter(|(_, ([.., name], _))| !name.is_empty()) {
        let Some(versions) = versions(id) else {
            changing.push(Changing::unkept(index, MarkPath::of_keys(&["metadata", "name"]), HAS_A_NEW_NAME));
            continue;
        };
        let mut found = Vec::new();
        differing(&MarkPath::default(), versions.iter().copied().map(Some).collect(), &mut found);
        let fields = found.into_iter().map(|(path, values)| Changing::of(index, versions[0], path, &values, &fleeting));
        changing.extend(fields.filter(|field| !is_meant_to_rerun(versions[0], field)));
    }
    changing
}

fn differing<'v>(path: &MarkPath, values: Vec<Option<&'v Value>>, found: &mut Vec<(MarkPath, Vec<Option<&'v Value>>)>) {
    if values.iter().all(|value| *value == values[0]) || values.iter().all(|value| is_empty(*value)) {
        return;
    }
    let Some(children) = values.iter().map(|value| steps_into((*value)?, path)).collect::<Option<Vec<_>>>() else {
        return found.extend(path.can_be_marked().then(|| (path.clone(), values)));
    };
    let by_step: Vec<HashMap<_, &Value>> =
        children.iter().map(|steps| steps.iter().map(|(step, child)| (step, *child)).collect()).collect();
    let mut seen = std::collections::HashSet::new();
    for (step, _) in children.iter().flatten().filter(|(step, _)| seen.insert(step)) {
        let path = MarkPath(path.0.iter().chain([step]).cloned().collect());
        differing(&path, by_step.iter().map(|children| children.get(step).copied()).collect(), found);
    }
}

/// A hook's Pods are new at each sync anyway, and a test's are no part of it.
fn is_meant_to_rerun(object: &Value, field: &Changing) -> bool {
    let hook = object.annotation("helm.sh/hook").or(object.annotation("argocd.argoproj.io/hook"));
    match (object.kind(), hook) {
        ("Job" | "Pod", Some(hook)) => hook.starts_with("test") || rolls_pods(object, &field.path, &[]).is_some(),
        _ => false,
    }
}

impl Changing {
    fn unkept(object: usize, path: MarkPath, why: &'static str) -> Self {
        Self { object, path, texts: Vec::new(), mark: Err(why), parts: Vec::new() }
    }

    fn of(index: usize, object: &Value, path: MarkPath, values: &[Option<&Value>], fleeting: &[&str]) -> Self {
        let encoding = Encoding::at(Shape::of(object), &path);
        let read = |value: &Option<&Value>| encoding.read(value.filter(|_| !is_empty(*value))?);
        let Some(texts) = values.iter().map(read).collect::<Option<Vec<_>>>() else {
            return Self::unkept(index, path, COMES_AND_GOES);
        };
        let names = |name: &&str| {
            contains(&texts[0], name.as_bytes()) && !texts.iter().all(|text| contains(text, name.as_bytes()))
        };
        let mark = match rolls_pods(object, &path, &texts[0]) {
            _ if holds_bundles(object) => Err(IS_OUT_OF_REACH),
            _ if fleeting.iter().any(names) => Err(NAMES_A_NEW_OBJECT),
            Some(checksum) => checksum.map(|()| Mark::new(path.clone(), Generated::Checksum)),
            None => Ok(Mark::new(path.clone(), Generated::Value)),
        };
        let mut field = Self { object: index, path, texts, mark, parts: Vec::new() };
        if field.mark.as_ref().is_ok_and(|mark| mark.is == Generated::Value) {
            field.find_parts(values[0].is_some_and(|value| value.is_array() || value.is_object()));
        }
        field
    }

    fn find_parts(&mut self, is_a_list: bool) {
        let decoded = |text: &Vec<u8>| from_base64(text).filter(|plain| is_text_with_words(plain));
        if let (Some(plain), Ok(mark)) = (self.texts.iter().map(decoded).collect::<Option<Vec<_>>>(), &mut self.mark)
            && let Comparison::Parts(parts) = compare(&plain)
        {
            (mark.base64, self.texts, self.parts) = (true, plain, parts);
            return;
        }
        match compare(&self.texts) {
            Comparison::Whole if is_a_list => self.mark = Err(IS_AN_ORDER),
            Comparison::Whole => {}
            Comparison::Parts(parts) => self.parts = parts,
            Comparison::Unkept(why) => self.mark = Err(why),
        }
    }

    /// Says what a value or its tokens look like.
    fn finish(&mut self) {
        let (Ok(mark), Some(first)) = (&mut self.mark, self.texts.first()) else { return };
        if let Some(why) = self.parts.iter().map(|part| part.obstacle).reduce(Option::and).flatten() {
            self.mark = Err(why);
        } else if !self.parts.is_empty() {
            let with = |tokens| Mark { is: Generated::Text, tokens, ..mark.clone() };
            self.mark = tokens(&self.texts, &self.parts).map(with).and_then(|mark| mark.check().map(|()| mark));
        } else if mark.is == Generated::Value {
            // A random number has fewer digits now and then, and so has a key.
            let may_vary = self.texts.iter().all(|text| is_number(text)) || !slots(first, Form::Pem, None).is_empty();
            mark.length =
                Some(first.len()).filter(|length| !may_vary && self.texts.iter().all(|text| text.len() == *length));
        }
    }

    fn generated_spans(&self) -> impl Iterator<Item = Span> {
        self.parts.iter().filter(|part| part.obstacle.is_none()).map(|part| part.span.clone())
    }
}

/// Random bytes in base64 are no text, and a random word in base64 is one value.
fn is_text_with_words(bytes: &[u8]) -> bool {
    let is_plain = |text: &str| !text.contains(|c: char| c.is_control() && !c.is_whitespace());
    bytes.len() >= 12 && str::from_utf8(bytes).is_ok_and(is_plain) && !bytes.iter().all(u8::is_ascii_alphanumeric)
}

/// A hash of a generated password is a token. Any other has to follow its password.
fn settle_hashes(objects: &[&Value], changing: &mut [Changing], options: MarkOptions<'_>, marked: &mut [Marked]) {
    let has_hashes = |field: &Changing| field.parts.iter().any(|part| part.form == Form::Bcrypt);
    if !changing.iter().any(has_hashes) {
        return;
    }
    let passwords = passwords(objects, changing);
    for field in changing.iter_mut().filter(|field| has_hashes(field)) {
        let (object, mut steady) = (objects[field.object], BTreeMap::new());
        let hashes = slots(&field.texts[0], Form::Bcrypt, None);
        let Ok(mark) = &mut field.mark else { continue };
        for part in field.parts.iter_mut().filter(|part| part.form == Form::Bcrypt) {
            let (hash, nth) =
                (&field.texts[0][part.span.clone()], hashes.partition_point(|span| span.start < part.span.start));
            match password_of(hash, field.object, &field.path, &passwords) {
                None => part.obstacle = Some(HASHES_AN_UNKNOWN_PASSWORD),
                Some(password) if password.is_generated => {
                    mark.password =
                        (password.object == field.object && hashes.len() == 1).then(|| password.path.clone());
                }
                Some(password) => {
                    part.obstacle = Some(HASHES_A_GIVEN_PASSWORD);
                    let name = format!("{} {} {} {nth}", object.namespace(), object.reference(), field.path);
                    let is_wanted = options.steadies_hashes && !mark.base64;
                    steady.extend(
                        is_wanted.then(|| steadied(hash, &password.value, &name)).flatten().map(|new| (nth, new)),
                    );
                }
            }
        }
        for (nth, new) in &steady {
            let rendered = field.texts[0][hashes[*nth].clone()].to_vec();
            marked[field.object].steadied.push((field.path.clone(), [rendered, new.clone()]));
            field.parts.retain(|part| part.span != hashes[*nth]);
        }
        for text in &mut field.texts {
            let hashes = slots(text, Form::Bcrypt, None).into_iter().enumerate();
            *text = spliced(text, hashes.filter_map(|(nth, span)| Some((span, steady.get(&nth)?))));
        }
    }
}

/// The short values of Secrets, ConfigMaps and environment variables, and every token.
fn passwords(objects: &[&Value], changing: &[Changing]) -> Vec<Password> {
    let mut passwords = Vec::new();
    for field in changing.iter().filter(|field| field.mark.is_ok()) {
        let text = &field.texts[0];
        let whole = field.parts.is_empty().then_some(0..text.len());
        let words = field.parts.iter().filter(|part| part.form != Form::Bcrypt).map(|part| part.span.clone());
        let password = |span: Span| Password {
            object: field.object,
            path: field.path.clone(),
            value: text[span].to_vec(),
            is_generated: true,
        };
        passwords.extend(whole.into_iter().chain(words).map(password));
    }
    for (index, object) in objects.iter().enumerate().filter(|(_, object)| !holds_bundles(object)) {
        each_field(object, &mut |path, value| {
            let is_likely = matches!(path.keys()[..], ["data", _] | [.., "env", "", "value"]);
            let is_fixed = || changing.iter().all(|field| field.object != index || field.path != *path);
            let value = (is_likely && is_fixed()).then(|| Encoding::at(Shape::of(object), path).read(value)).flatten();
            passwords.extend(value.map(|value| Password {
                object: index,
                path: path.clone(),
                value,
                is_generated: false,
            }));
        });
    }
    passwords.retain(|password| Password::could_be(&password.value));
    passwords
}

fn add_digests(key: &[u8], objects: &[&Value], changing: &mut [Changing]) {
    let mut periods: HashMap<usize, Option<i64>> = HashMap::new();
    for field in changing.iter() {
        if let Ok(Mark { set: Some(set), .. }) = &field.mark {
            let period = periods.entry(field.object).or_default();
            *period = Material::of(field.texts.first()).period(set.hours).max(*period);
        }
    }
    for field in changing {
        let around = (!field.parts.is_empty())
            .then(|| spliced(&field.texts[0], field.generated_spans().map(|span| (span, [0]))));
        let Ok(mark) = &mut field.mark else { continue };
        let set = mark.set.as_ref().map(|set| format!("{} {:?}", set.issue, periods.get(&field.object)).into_bytes());
        if around.is_some() || set.is_some() {
            let name = format!("{} {}", objects[field.object].reference(), field.path).into_bytes();
            mark.digest = Some(digest(key, [name, around.unwrap_or_default(), set.unwrap_or_default()]));
        }
    }
}

/// A checksum stands for what its template uses and, if none of that is generated, for all that is.
fn settle_checksums(objects: &[&Value], key: Option<&[u8]>, marked: &mut [Marked]) {
    let has_checksum = |index: &usize| marked[*index].marks.checksum_sources().is_some() && can_roll(objects[*index]);
    for workload in (0..objects.len()).filter(has_checksum).collect::<Vec<_>>() {
        let is_source = |index: &usize| {
            Shape::of(objects[*index]) != Shape::Other && objects[*index].namespace() == objects[workload].namespace()
        };
        let used = used_by(objects[workload]);
        let (mut sources, others): (Vec<usize>, Vec<usize>) =
            (0..objects.len()).filter(is_source).partition(|index| used.contains(&objects[*index].reference()));
        let is_generated = |index: &usize| !marked[*index].marks.is_empty() || !marked[*index].steadied.is_empty();
        let churns = sources.iter().any(|index| !marked[*index].unkept.is_empty());
        let more: Vec<usize> =
            others.into_iter().filter(is_generated).filter(|_| !sources.iter().any(is_generated)).collect();
        let also: BTreeSet<String> = more.iter().map(|index| objects[*index].reference()).collect();
        sources.extend(more);
        let digest =
            key.map(|key| digest(key, sources.iter().map(|index| what_is_given(objects[*index], &marked[*index]))));

        let own = &mut marked[workload];
        let is_checksum = |mark: &mut Mark| mark.is == Generated::Checksum;
        if churns {
            let checksums = own.marks.marks.extract_if(.., is_checksum);
            own.unkept.extend(checksums.map(|mark| Unkept { path: mark.path, why: HAS_UNKEPT_SOURCE }));
        }
        for mark in own.marks.marks.iter_mut().filter(|mark| mark.is == Generated::Checksum) {
            (mark.also, mark.digest) = (also.iter().cloned().collect(), digest.clone());
        }
    }
}

/// The data of a Secret or ConfigMap, with its digest in the place of each field that differs between renders.
fn what_is_given(source: &Value, marked: &Marked) -> String {
    let mut source = source.clone();
    marked.steady(&mut source);
    let digests = marked.marks.marks.iter().map(|mark| (&mark.path, mark.digest.clone()));
    for (path, digest) in digests.chain(marked.unkept.iter().map(|unkept| (&unkept.path, None))) {
        path.find_mut(&mut source).into_iter().for_each(|value| *value = digest.clone().into());
    }
    format!("{} {} {}", source.reference(), source["data"], source["binaryData"])
}
