//! One create, update or delete of a protected object.

use std::borrow::Cow;

use super::coverage::Cover;
use super::creation::{PassedBy, passed_by};
use super::history::{History, LEDGER_PATH};
use super::policy::{Policy, Source};
use super::sources::Sources;
use crate::admission::{Operation, Response, Review, User};
use crate::base::json::Value;
use crate::base::object::Object;
use crate::fields::managed::{Deployers, Owners, is_hand_edit, known_by_its_patch, mirror_mark};
use crate::fields::pattern::Shape;
use crate::fields::{Field, Pair};
use crate::jobs::protect::identity::Identity;
use crate::jobs::protect::ledger::Ledger;
use crate::model::copy::Copy;
use crate::model::marks::Authorities;
use crate::settings::assigned::Assigned;
use crate::settings::protect::OnDelete;
use crate::settings::{keys, reload};

const MAX_OWNER_LOOKUPS: usize = 1_000_000;

/// What a review does not say itself.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub deployers: &'a Deployers,
    /// What a Protection says of the object.
    pub assigned: Option<&'a Assigned>,
    /// What a delete of this name has saved, for a CREATE and for a write to an object that is being deleted.
    pub copy: Option<&'a Copy>,
    /// Whether Reload runs for the object's namespace.
    pub reloads: bool,
    /// What the other members of the object's certificate set hold.
    pub other_members: &'a [Authorities],
}

impl<'a> Context<'a> {
    /// With nothing looked up.
    pub fn of(deployers: &'a Deployers) -> Self {
        Self { deployers, assigned: None, copy: None, reloads: false, other_members: &[] }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Webhook {
    Mutating,
    Validating,
    /// The validating one, while the mutating one still fails closed and may be a replica's that notes no approval.
    ValidatingInHandover,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Create,
    /// A CREATE that brings a ledger, as from a backup. It changes no value, and only the authors are read anew.
    Restore,
    /// A CREATE that gets the values of a deleted object. The copy stands for the stored object.
    Recreate,
    Update,
    Delete,
}

/// How a write to an object that is being deleted is treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leaving {
    Judged,
    /// It lands, and what it wipes stays in the copy.
    LetThrough,
}

pub struct Change<'a> {
    pub kind: Kind,
    /// Null if there is none.
    pub stored: Value,
    pub incoming: Value,
    pub stored_owners: Owners,
    pub incoming_owners: Owners,
    pub ledger: Option<Ledger>,
    pub policy: Policy,
    pub shape: Shape,
    pub user: User,
    /// The user, and the field manager as far as it shows.
    pub sender: Identity,
    pub shows_its_manager: bool,
    /// A person's command that names itself.
    pub by_hand: bool,
    /// Whether the mutating webhook has passed the incoming object, and with it any change to a guarded value.
    pub is_approved: bool,
    pub leaving: Option<Leaving>,
    /// The Protection that the policy is from.
    pub assigned: Option<Cow<'a, Assigned>>,
    /// In a CREATE: the copy that waits, and why its values do not come back, if so.
    pub copy_shown: Option<&'a Copy>,
    pub passed_by: Option<PassedBy>,
    /// While the object is leaving: what its delete, or a write since, has saved.
    pub copy_of_delete: Option<&'a Copy>,
    /// The plural of its kind.
    pub resource: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub dry_run: bool,
    /// Whether Reload would roll this workload, so that a checksum need not.
    pub is_reloaded: bool,
    pub other_members: &'a [Authorities],
    pub deployers: &'a Deployers,
}

impl<'a> Change<'a> {
    /// The error is the answer to a review that is not ours to judge, or cannot be read.
    pub fn read(review: Review, context: Context<'a>, webhook: Webhook) -> Result<Self, Box<Response>> {
        let leaving = treatment(&review, context.assigned).ok_or_else(|| Box::new(Response::allow()))?;
        let namespace = review.scope(review.subject()).to_owned();
        let manager = review.field_manager().unwrap_or_default().to_owned();
        let (by_hand, incoming) = (is_hand_edit(&manager), review.object);
        let copy_shown = context.copy.filter(|_| review.operation == Operation::Create);
        let passed_by = copy_shown.and_then(|copy| passed_by(copy, &incoming, &review.user, context.deployers));
        let returning = copy_shown.filter(|_| passed_by.is_none());
        let saved_entry = || Some(Cow::Owned(returning?.circumstances.protection.as_ref()?.assigned()));
        let assigned = context.assigned.filter(|it| it.protects()).map(Cow::Borrowed).or_else(saved_entry);
        let carried = keys::get(&incoming, keys::LEDGER).filter(|text| !text.is_empty());
        let (kind, stored) = match (review.operation, returning) {
            (Operation::Create, Some(copy)) => (Kind::Recreate, copy.object.clone()),
            (Operation::Create, None) if carried.is_some() => (Kind::Restore, Value::Null),
            (Operation::Create, None) => (Kind::Create, Value::Null),
            (Operation::Update, _) => (Kind::Update, review.old_object),
            (Operation::Delete, _) => (Kind::Delete, review.old_object),
            (Operation::Connect, _) => return Err(Box::new(Response::allow())),
        };
        let (before, now) = (&stored, &incoming);
        // A mirror has its label from its source, and loses it when the source does.
        let follows_a_source = mirror_mark(now).is_some_and(|mark| Some(mark) != mirror_mark(before));
        let may_drop_settings = (by_hand || follows_a_source) && kind == Kind::Update;
        let (subject, policy) = match kind {
            Kind::Delete => (before, Policy::of(before, assigned.as_deref())),
            _ => (now, Policy::for_write(before, now, may_drop_settings, assigned.as_deref())),
        };
        let policy = policy.ok_or_else(|| Box::new(Response::allow()))?;
        let noted = if kind == Kind::Restore { carried } else { keys::get(before, keys::LEDGER) };
        let (ledger, shape) = (noted.and_then(Ledger::parse), Shape::of(subject));
        let approves_this = |ledger: &Ledger| ledger.approves.as_deref() == Some(before.resource_version());
        let approves = match kind {
            Kind::Update if carried == noted => ledger.as_ref().is_some_and(approves_this),
            Kind::Update => carried.and_then(Ledger::parse).as_ref().is_some_and(approves_this),
            _ => carried.is_some(),
        };

        let (stored_owners, incoming_owners) = (Owners::read(&stored), Owners::read(&incoming));
        // In approving a write, the mutating webhook has erased the traces of its manager.
        let has_traces = webhook == Webhook::Mutating || (webhook == Webhook::Validating && !approves);
        let inferred = (manager.is_empty() && has_traces).then(|| {
            // A tool that replaces the object with its manifest drops the ledger too.
            let is_a_patch = keys::get(&stored, keys::LEDGER) == keys::get(&incoming, keys::LEDGER);
            (incoming_owners.updater_since(&stored_owners, Pair::new(&stored, &incoming)))
                .or_else(|| known_by_its_patch(&stored, &incoming).filter(|_| is_a_patch))
        });
        Ok(Self {
            sender: Identity::new(&review.user.username, inferred.flatten().unwrap_or(&manager)),
            shows_its_manager: !manager.is_empty() || inferred.flatten().is_some(),
            // A client that sends a ledger of its own comes to own it.
            is_approved: approves && incoming_owners.of(&LEDGER_PATH).next().is_none(),
            leaving,
            assigned: assigned.filter(|_| matches!(policy.source, Source::Protection(_))),
            copy_shown,
            passed_by,
            copy_of_delete: context.copy.filter(|copy| leaving.is_some() && copy.object.uid() == stored.uid()),
            resource: review.resource.resource,
            namespace,
            user: review.user,
            dry_run: review.dry_run,
            is_reloaded: context.reloads && reload::Settings::layered(&[&incoming]).enabled != Some(false),
            other_members: context.other_members,
            deployers: context.deployers,
            kind,
            stored,
            incoming,
            stored_owners,
            incoming_owners,
            ledger,
            policy,
            shape,
            by_hand,
        })
    }

    /// Whether another of our webhooks has been called for this very write. Its work must not be done twice.
    pub fn was_judged(&self) -> bool {
        let is_new = self.creates() || keys::get(&self.stored, keys::LEDGER) != keys::get(&self.incoming, keys::LEDGER);
        self.is_approved && is_new && !self.incoming_owners.entries.is_empty()
    }

    pub fn objects(&self) -> Pair<'_> {
        Pair::new(self.before(), &self.incoming)
    }

    /// The history, and the fields to plan for. `None` if they are too many.
    pub fn history(&self) -> Option<(History<'_>, Vec<(Field<'_>, Cover)>)> {
        let entries = self.stored_owners.entries.len() + self.incoming_owners.entries.len();
        // Each entry of managedFields is asked about each field, and compared with each other entry.
        let is_affordable = |fields: usize| entries.saturating_mul(entries + fields) <= MAX_OWNER_LOOKUPS;
        if !is_affordable(0) {
            return None;
        }
        History::read(self.sources()).filter(|(_, fields)| is_affordable(fields.len()))
    }

    fn sources(&self) -> Sources<'_> {
        Sources {
            stored: self.before(),
            incoming: &self.incoming,
            owners: &self.stored_owners,
            ledger: self.ledger.as_ref(),
            policy: &self.policy,
            deployers: self.deployers,
            sender: Some(&self.sender),
        }
    }

    /// The object that messages and records name.
    pub fn subject(&self) -> &Value {
        if self.stored.is_null() { &self.incoming } else { &self.stored }
    }

    pub fn creates(&self) -> bool {
        matches!(self.kind, Kind::Create | Kind::Restore | Kind::Recreate)
    }

    fn before(&self) -> &Value {
        if self.kind == Kind::Restore { &self.incoming } else { &self.stored }
    }
}

/// `None` if the review is not judged: a subresource, namespace teardown, garbage collection, and an object on its way out
/// whose values are not to outlive it.
fn treatment(review: &Review, assigned: Option<&Assigned>) -> Option<Option<Leaving>> {
    let (stored, deletes) = (&review.old_object, review.operation == Operation::Delete);
    let is_janitor = match review.user.username.as_str() {
        "system:serviceaccount:kube-system:namespace-controller"
        | "system:serviceaccount:kube-system:generic-garbage-collector" => true,
        // Without --use-service-account-credentials, every controller runs under this one name.
        "system:kube-controller-manager" => deletes,
        _ => false,
    };
    if is_janitor || !review.sub_resource.is_empty() {
        return None;
    }
    if !stored.is_being_deleted() {
        return Some(None);
    }
    match super::on_delete(stored, assigned).filter(|_| !deletes)? {
        OnDelete::Keep => Some(Some(Leaving::Judged)),
        OnDelete::Save => Some(Some(Leaving::LetThrough)),
        OnDelete::Allow | OnDelete::Deny => None,
    }
}
