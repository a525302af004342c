//! Asks the API server whether someone may do something.

use std::fmt;

use kube::Client;
use tokio::sync::Semaphore;

use crate::base::json::json;
use crate::base::kind::Kind;
use crate::cluster::{Api, Error};

static PARALLEL_REVIEWS: Semaphore = Semaphore::const_new(8);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Right {
    group: String,
    resource: String,
    verb: &'static str,
}

impl Right {
    pub fn to(verb: &'static str, kind: &Kind) -> Self {
        Self { group: kind.group().into(), resource: kind.plural.to_string(), verb }
    }
}

impl fmt::Display for Right {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}{}{}", self.verb, self.resource, if self.group.is_empty() { "" } else { "." }, self.group)
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Account {
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Question {
    /// `None` is the client itself.
    pub who: Option<Account>,
    pub right: Right,
    /// Empty for every namespace.
    pub namespace: String,
    /// Empty for every object.
    pub name: String,
}

impl Question {
    pub fn anywhere(who: Option<Account>, right: Right) -> Self {
        Self { who, right, namespace: String::new(), name: String::new() }
    }

    pub async fn is_allowed(&self, client: &Client) -> Result<bool, Error> {
        let Right { verb, group, resource } = &self.right;
        let mut spec = json!({"resourceAttributes": {
            "verb": verb, "group": group, "resource": resource, "namespace": self.namespace, "name": self.name,
        }});
        if let Some(Account { namespace, name }) = &self.who {
            spec["user"] = format!("system:serviceaccount:{namespace}:{name}").into();
            spec["groups"] = json!([
                "system:serviceaccounts",
                format!("system:serviceaccounts:{namespace}"),
                "system:authenticated"
            ]);
        }
        let kind = if self.who.is_some() { Kind::ACCESS_REVIEW } else { Kind::SELF_ACCESS_REVIEW };
        let review = json!({"apiVersion": kind.api_version, "kind": kind.name, "spec": spec});
        let _turn = PARALLEL_REVIEWS.acquire().await;
        Ok(Api::new(client, &kind, None).create(&review).await?["status"]["allowed"] == true)
    }
}
