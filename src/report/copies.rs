//! The copies that `on-delete: keep` has saved.

use jiff::Timestamp;
use kube::Client;
use serde::Serialize;

use crate::base::text::{age, listed};
use crate::services::copies::{Cause, Header, Shelf, Target};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Saved {
    namespace: String,
    object: String,
    cause: Cause,
    /// Whether a CREATE gets the values by itself.
    returns: bool,
    saved: Timestamp,
    expires: Timestamp,
    /// The first few.
    fields: Vec<String>,
    field_count: usize,
}

pub const COLUMNS: [&str; 6] = ["NAMESPACE", "COPY OF", "FIELDS", "AGE", "EXPIRES IN", "STATE"];

/// Of `named`, or else of `namespace`, or else all. `None` without the right to list Secrets in `own_namespace`.
pub async fn gather(
    client: &Client,
    own_namespace: &str,
    namespace: Option<&str>,
    named: Option<&Target>,
) -> Option<Vec<Saved>> {
    let namespace = named.map_or(namespace, |target| Some(&target.namespace));
    let shelved = Shelf::new(client, own_namespace).list(namespace).await.ok()?;
    let now = Timestamp::now();
    let is_wanted = |header: &Header| header.expires > now && named.is_none_or(|target| *target == header.target);
    let mut all: Vec<Saved> =
        shelved.iter().filter_map(|one| one.header().ok()).filter(is_wanted).map(Saved::from).collect();
    all.sort_by(|left, right| (&left.namespace, &left.object).cmp(&(&right.namespace, &right.object)));
    Some(all)
}

impl From<Header> for Saved {
    fn from(header: Header) -> Self {
        let Header { target, cause, returns, saved, expires, fields, field_count, .. } = header;
        Self {
            object: target.reference(),
            namespace: target.namespace,
            cause,
            returns,
            saved,
            expires,
            fields,
            field_count,
        }
    }
}

impl Saved {
    pub fn row(&self, now: Timestamp) -> Vec<String> {
        let unnamed = std::iter::repeat_n("", self.field_count.saturating_sub(self.fields.len()));
        let state = match (self.cause, self.returns) {
            (Cause::Deleted, true) => "deleted; comes back with the object",
            (Cause::Deleted, false) => "deleted; holdfast restore brings it back",
            (Cause::Overwritten, _) => "overwritten; holdfast restore brings it back",
        };
        vec![
            self.namespace.clone(),
            self.object.clone(),
            listed(self.fields.iter().map(String::as_str).chain(unnamed)),
            age(now.duration_since(self.saved)),
            age(self.expires.duration_since(now)),
            state.into(),
        ]
    }
}
