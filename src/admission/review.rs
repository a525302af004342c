//! The request half of a review.

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::error::Category;
use serde_json::value::RawValue;

use crate::base::json::{Document, Parts, Unreadable, Wanted, limits};

/// Tens of thousands of groups. The API server takes no more than 1 MiB of headers.
const MAX_USER_WEIGHT: usize = 4 << 20;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct User {
    #[serde(default, deserialize_with = "null_as_default")]
    pub username: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub groups: Vec<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub uid: String,
    /// What the authenticator adds, such as a token's scopes.
    #[serde(default)]
    pub extra: Value,
}

/// As RBAC names it.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Resource {
    #[serde(default, deserialize_with = "null_as_default")]
    pub group: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub resource: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    field_manager: Option<String>,
}

/// Not `Debug`: it holds Secret values.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review<Object = Value> {
    pub uid: String,
    pub operation: Operation,
    #[serde(default, deserialize_with = "null_as_default")]
    pub namespace: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub resource: Resource,
    #[serde(default, deserialize_with = "null_as_default")]
    pub sub_resource: String,
    #[serde(rename = "userInfo", default, deserialize_with = "null_as_default")]
    pub user: User,
    /// Null on DELETE.
    #[serde(default)]
    pub object: Object,
    /// Null on CREATE.
    #[serde(default)]
    pub old_object: Object,
    #[serde(default, deserialize_with = "null_as_default")]
    pub dry_run: bool,
    #[serde(default, deserialize_with = "null_as_default")]
    options: Options,
}

/// Why a body is no review. It never quotes the body.
#[derive(Debug)]
pub struct Malformed {
    pub uid: String,
    pub problem: String,
}

impl Malformed {
    fn of(body: &[u8], problem: String) -> Self {
        Self { uid: uid_of(body).unwrap_or_default(), problem }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<Request> {
    api_version: Option<String>,
    kind: Option<String>,
    request: Option<Request>,
}

impl Review {
    /// Parses both objects whole.
    pub fn parse(body: &[u8]) -> Result<Self, Malformed> {
        let parse = || {
            if !limits::is_dense(body)? {
                return checked(read(body)?, Value::is_object);
            }
            let parts = Parts::new(vec![Wanted::new(&[], Wanted::EVERY_LEVEL)]);
            checked(read_dense(body, |text| parts.read(text))?, Value::is_object)
        };
        parse().map_err(|problem| Malformed::of(body, problem))
    }
}

impl Review<Document> {
    /// The stored object, or in a CREATE the new one, as far as it is parsed.
    pub fn subject(&self) -> &Value {
        if self.old_object.parsed().is_object() { self.old_object.parsed() } else { self.object.parsed() }
    }

    /// Leaves most of each object unparsed, until someone asks for a part.
    pub fn parse_lazily(body: &[u8]) -> Result<Self, Malformed> {
        let parse = || {
            let is_dense = limits::is_dense(body)?;
            let review = if is_dense { read_dense(body, |text| Document::dense(text.into()))? } else { read(body)? };
            checked(review, |document: &Document| document.parsed().is_object())
        };
        parse().map_err(|problem| Malformed::of(body, problem))
    }
}

impl<Object> Review<Object> {
    /// The namespace of `object`. It is empty for a Namespace, whose review names itself there.
    pub fn scope(&self, object: &Value) -> &str {
        if object["apiVersion"] == "v1" && object["kind"] == "Namespace" { "" } else { &self.namespace }
    }

    /// Set only when the client sent one.
    pub fn field_manager(&self) -> Option<&str> {
        self.options.field_manager.as_deref().filter(|manager| !manager.is_empty())
    }
}

fn read<'b, Request: Deserialize<'b>>(body: &'b [u8]) -> Result<Request, String> {
    // Checking the whole body once is faster than letting the parser check each string.
    let text = std::str::from_utf8(body).map_err(|_| "it is not UTF-8")?;
    let mut parser = serde_json::Deserializer::from_str(text);
    parser.disable_recursion_limit();
    let envelope = Envelope::<Request>::deserialize(&mut parser).map_err(|error| describe(&error))?;
    parser.end().map_err(|error| describe(&error))?;

    if envelope.api_version.as_deref() != Some("admission.k8s.io/v1")
        || envelope.kind.as_deref() != Some("AdmissionReview")
    {
        return Err("its apiVersion and kind are not admission.k8s.io/v1 and AdmissionReview".into());
    }
    Ok(envelope.request.ok_or("it has no request")?)
}

/// Gives each object to `parse` as text.
fn read_dense<Object>(
    body: &[u8],
    parse: impl Fn(&str) -> Result<Object, Unreadable>,
) -> Result<Review<Object>, String> {
    #[derive(Deserialize)]
    struct UserOnly<'b> {
        #[serde(borrow, rename = "userInfo")]
        user: Option<&'b RawValue>,
    }
    if read::<UserOnly<'_>>(body)?.user.is_some_and(|user| limits::weight(user.get().as_bytes()) > MAX_USER_WEIGHT) {
        return Err("request.userInfo holds too many values".into());
    }
    let parse = |text: Option<&RawValue>| {
        parse(text.map_or("null", RawValue::get)).map_err(|cause| match cause {
            Unreadable::TooDense => "an object holds more than about 30,000 maps; split it",
            Unreadable::NotJson => "it is not valid JSON",
        })
    };
    let Review { uid, operation, namespace, resource, sub_resource, user, object, old_object, dry_run, options } =
        read(body)?;
    let (object, old_object) = (parse(object)?, parse(old_object)?);
    Ok(Review { uid, operation, namespace, resource, sub_resource, user, object, old_object, dry_run, options })
}

fn checked<Object>(review: Review<Object>, is_object: fn(&Object) -> bool) -> Result<Review<Object>, String> {
    if review.uid.is_empty() {
        return Err("request.uid is empty".into());
    }
    if matches!(review.operation, Operation::Create | Operation::Update) && !is_object(&review.object) {
        return Err("request.object is not an object".into());
    }
    if matches!(review.operation, Operation::Update | Operation::Delete) && !is_object(&review.old_object) {
        return Err("request.oldObject is not an object".into());
    }
    Ok(review)
}

/// serde's own messages quote the offending value, except the one for a missing field.
fn describe(error: &serde_json::Error) -> String {
    let problem = match error.classify() {
        Category::Data if error.to_string().starts_with("missing field") => return error.to_string(),
        Category::Data => "a field has the wrong type or an unknown value",
        Category::Eof => "its JSON ends early",
        Category::Syntax | Category::Io => "it is not valid JSON",
    };
    format!("{problem} at line {} column {}", error.line(), error.column())
}

/// Reads only as far as `request.uid`, so that damage after it does not matter.
pub fn uid_of(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct UidOnly {
        uid: String,
    }
    #[derive(Deserialize)]
    struct RequestOnly {
        request: UidOnly,
    }
    if let Ok(whole) = serde_json::from_slice::<RequestOnly>(body) {
        return Some(whole.request.uid);
    }
    let rest = ["\"request\"", ":", "{", "\"uid\"", ":"]
        .iter()
        .try_fold(&body[memchr::memmem::find(body, b"\"request\"")?..], |rest, token| {
            rest.trim_ascii_start().strip_prefix(token.as_bytes())
        })?;
    serde_json::Deserializer::from_slice(rest).into_iter::<String>().next()?.ok()
}

fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(parser: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(parser)?.unwrap_or_default())
}
