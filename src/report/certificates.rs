//! Certificates among the protected values. One that is kept is not renewed by the chart that made it.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;

use crate::base::certificate::Certificate;
use crate::base::object::Object;
use crate::base::text::age;
use crate::fields::pattern::Shape;
use crate::jobs::protect::Summary;

const NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Serialize)]
pub struct KeptCertificate {
    pub field: String,
    pub expires: Timestamp,
    /// It has expired, or is near its end.
    pub due: bool,
}

impl KeptCertificate {
    /// Those that no routine write can replace.
    pub fn all_in(object: &Value, summary: &Summary, now: Timestamp) -> Vec<Self> {
        let is_kept = |field: &str| {
            let found = summary.fields.iter().find(|one| one.field == field);
            found.is_some_and(|one| {
                summary.mode == "write-once" || (summary.mode == "create-only" && one.filled_by.is_none())
            })
        };
        let values = object["data"].entries().filter(|_| Shape::of(object) == Shape::Secret);
        let certificate = |(key, value): (&String, &Value)| {
            let field = Some(format!("data.{key}")).filter(|field| is_kept(field))?;
            let first = Certificate::all_in_base64(value).into_iter().next()?;
            let notice = NOTICE.min(first.not_after.duration_since(first.not_before) / 3);
            Some(Self { field, expires: first.not_after, due: first.not_after.duration_since(now) < notice })
        };
        values.filter_map(certificate).collect()
    }

    /// `object` is as kubectl takes it.
    pub fn describe(&self, object: &str, now: Timestamp) -> String {
        let when = match self.expires > now {
            true => format!("expires in {}", age(self.expires.duration_since(now))),
            false => format!("expired at {}", self.expires),
        };
        let key = self.field.trim_start_matches("data.");
        format!(
            "{} is a certificate that {when}; to renew it, unlock it with its key and sync: holdfast unlock {object}:{key}",
            self.field
        )
    }
}
