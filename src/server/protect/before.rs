//! What has to be looked up before a decision: the object's Protection, and the copy that a CREATE gets.

use std::net::IpAddr;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::timeout;

use super::way_on::way_on;
use super::{DEADLINE, OPTIONAL_DEADLINE, Route};
use crate::admission::{Resource, Response, Review, User};
use crate::base::json::Document;
use crate::base::object::Object;
use crate::jobs::protect::{self, Verdict};
use crate::model::audit::{Action, Record};
use crate::server::webhooks::Webhooks;
use crate::services::copies::{Copy, Failure, Target};
use crate::settings::assigned::Assigned;
use crate::settings::protect::OnDelete;

pub struct Question {
    /// As much of the object as says how it is protected.
    head: Value,
    is_assigned: bool,
    creation: Option<Creation>,
}

struct Creation {
    user: User,
    resource: Resource,
    /// For a refusal.
    record: Record,
}

#[derive(Default)]
pub struct Facts {
    pub(super) assigned: Option<Assigned>,
    pub(super) copy: Option<Copy>,
    pub(super) warning: Option<String>,
}

impl Facts {
    pub fn holds_a_copy(&self) -> bool {
        self.copy.is_some()
    }
}

impl Question {
    pub(super) fn about(review: &Review<Document>, route: Route, creates: bool) -> Self {
        let object = review.subject();
        let (metadata, namespace) = (&object["metadata"], review.scope(object));
        let head = json!({
            "apiVersion": object.api_version(), "kind": object.kind(), "type": object["type"].text(),
            "metadata": {
                "name": object.name(), "generateName": metadata["generateName"], "namespace": namespace,
                "labels": metadata["labels"], "annotations": metadata["annotations"],
            },
        });
        let creation = creates.then(|| Creation {
            user: review.user.clone(),
            resource: review.resource.clone(),
            record: Record {
                user: review.user.username.clone(),
                manager: review.field_manager().unwrap_or_default().into(),
                dry_run: review.dry_run,
                ..Record::about(object, namespace, Action::Denied)
            },
        });
        Self { head, is_assigned: route.matched == super::Matched::Protection, creation }
    }
}

impl Webhooks {
    /// The error is the verdict.
    pub async fn look_up(
        &self,
        Question { head, is_assigned, creation }: Question,
        caller: IpAddr,
    ) -> Result<Facts, Verdict> {
        let mut facts = Facts::default();
        if is_assigned {
            let unknown =
                |problem: String| Response::refuse(&format!("cannot read the Protections ({problem}); try again"));
            let read = timeout(DEADLINE, self.protections.assigned_live(&head)).await;
            let read = read.map_err(|_| unknown(Failure::TooSlow.to_string()))?;
            facts.assigned = read.map_err(|error| unknown(error.to_string()))?;
        }
        let Some((creation, on_delete)) = creation.zip(protect::on_delete(&head, facts.assigned.as_ref())) else {
            return Ok(facts);
        };
        // The manifest need not say `keep`: the deleted object may have got that by hand.
        let (target, keeps) = (Target::of(&head, &creation.record.namespace), on_delete == OnDelete::Keep);
        let failure =
            match self.returning(&target, &creation, caller, if keeps { DEADLINE } else { OPTIONAL_DEADLINE }).await {
                Ok(copy) => return Ok(Facts { copy, ..facts }),
                Err(failure) => failure,
            };
        let must_refuse = match (&failure, &self.copies) {
            (Failure::Corrupt(_) | Failure::MayNotRead | Failure::SentByAPod, _) => true,
            (_, Some(store)) if keeps && failure.lacks_rights() => store.shelf().surely_holds(&target).await,
            _ => keeps && !failure.lacks_rights(),
        };
        if must_refuse {
            self.metrics.copy_failures.inc();
            let (object, way_on) = (target.reference(), way_on(&failure, &target));
            let message =
                format!("cannot restore the values that {object} had when it was deleted: {failure}. {way_on}");
            return Err(Verdict::from(Response::refuse(&message)).with_record(creation.record));
        }
        facts.warning = (keeps || !failure.lacks_rights())
            .then(|| format!("could not look for a copy of {}, so no value came back: {failure}", target.reference()));
        Ok(facts)
    }

    async fn returning(
        &self,
        target: &Target,
        creation: &Creation,
        caller: IpAddr,
        deadline: Duration,
    ) -> Result<Option<Copy>, Failure> {
        let store = self.copies.clone().ok_or(Failure::NoCluster)?;
        let (target, user, resource) = (target.clone(), creation.user.clone(), creation.resource.clone());
        self.off_this_thread(deadline, async move { store.returning(&target, &user, &resource, caller).await }).await
    }
}
