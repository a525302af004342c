//! One create, update or delete of a protected object.

use serde_json::Value;

use super::coverage::Cover;
use super::history::{History, Sources};
use super::policy::Policy;
use crate::admission::{Operation, Response, Review, User};
use crate::base::json::{Document, Unreadable, Wanted};
use crate::base::object::Object;
use crate::fields::managed::{Deployers, Owners, is_hand_edit};
use crate::fields::pattern::{Segment, Shape};
use crate::fields::{Field, Pair, wanted_for};
use crate::jobs::protect::identity::Identity;
use crate::jobs::protect::ledger::Ledger;
use crate::services::copies::Copy;
use crate::settings::assigned::Assigned;
use crate::settings::keys;
use crate::settings::protect::OnDelete;

const MAX_OWNER_LOOKUPS: usize = 1_000_000;

/// What a review does not say itself.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub deployers: &'a Deployers,
    /// What a Protection says of the object.
    pub assigned: Option<&'a Assigned>,
    /// In a CREATE: what was saved when an object of this name was deleted.
    pub copy: Option<&'a Copy>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Webhook {
    Mutating,
    Validating,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Create,
    /// A CREATE that brings a ledger, as from a backup. It changes no value, and only the authors are read anew.
    Restore,
    /// A CREATE after a delete under `on-delete: keep`. The copy stands for the stored object.
    Recreate,
    Update,
    Delete,
}

pub struct Change<'a> {
    pub kind: Kind,
    /// Both objects hold only the parts that the policy and the ledger name, and no `managedFields`.
    pub stored: Value,
    pub incoming: Value,
    /// Set if those parts are too dense to parse. Then the objects hold little but their metadata.
    pub is_unread: bool,
    pub stored_owners: Owners,
    pub incoming_owners: Owners,
    pub ledger: Option<Ledger>,
    pub policy: Policy,
    pub shape: Shape,
    pub user: User,
    /// The user, and the field manager as far as it shows.
    pub sender: Identity,
    /// Whether the client itself named its field manager.
    pub names_its_manager: bool,
    pub by_hand: bool,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub dry_run: bool,
    pub deployers: &'a Deployers,
}

impl<'a> Change<'a> {
    /// The error is the answer to a review that is not ours to judge, or cannot be read.
    pub fn read(review: Review<Document>, context: Context<'a>, webhook: Webhook) -> Result<Self, Box<Response>> {
        let is_exempt = is_exempt(&review, context.assigned);
        let namespace = review.scope(review.subject()).to_owned();
        let manager = review.field_manager().unwrap_or_default().to_owned();
        let (by_hand, mut incoming) = (is_hand_edit(&manager), review.object);
        let carried = keys::get(incoming.parsed(), keys::LEDGER).filter(|text| !text.is_empty());
        let (kind, mut stored) = match (review.operation, context.copy) {
            (Operation::Create, Some(copy)) => (Kind::Recreate, Document::of(&copy.object).map_err(|_| not_json())?),
            (Operation::Create, None) if carried.is_some() => (Kind::Restore, Document::default()),
            (Operation::Create, None) => (Kind::Create, Document::default()),
            (Operation::Update, _) => (Kind::Update, review.old_object),
            (Operation::Delete, _) => (Kind::Delete, review.old_object),
            (Operation::Connect, _) => return Err(Box::new(Response::allow())),
        };
        let (subject, policy) = match kind {
            Kind::Delete => (stored.parsed(), Policy::of(stored.parsed(), context.assigned)),
            _ => (incoming.parsed(), Policy::for_write(stored.parsed(), incoming.parsed(), by_hand, context.assigned)),
        };
        let policy = policy.filter(|_| !is_exempt).ok_or_else(|| Box::new(Response::allow()))?;
        let ledger = if kind == Kind::Restore { carried } else { keys::get(stored.parsed(), keys::LEDGER) };
        let (ledger, shape) = (ledger.and_then(Ledger::parse), Shape::of(subject));

        let wanted = wanted_parts(subject, &policy, ledger.as_ref(), stored.is_dense() || incoming.is_dense());
        let is_unread = match stored.open(&wanted).and_then(|()| incoming.open(&wanted)) {
            Ok(()) => false,
            Err(Unreadable::TooDense) => true,
            Err(Unreadable::NotJson) => return Err(not_json()),
        };
        let (mut stored, mut incoming) = (stored.into_parsed(), incoming.into_parsed());
        let (stored_owners, incoming_owners) = (Owners::take(&mut stored), Owners::take(&mut incoming));
        // The validating webhook is too late to infer a manager: the mutating one has erased its traces.
        let inferred = (manager.is_empty() && webhook == Webhook::Mutating)
            .then(|| incoming_owners.updater_since(&stored_owners, Pair::new(&stored, &incoming)));
        Ok(Self {
            sender: Identity::new(&review.user.username, inferred.flatten().unwrap_or(&manager)),
            names_its_manager: !manager.is_empty(),
            namespace,
            user: review.user,
            dry_run: review.dry_run,
            deployers: context.deployers,
            kind,
            stored,
            incoming,
            is_unread,
            stored_owners,
            incoming_owners,
            ledger,
            policy,
            shape,
            by_hand,
        })
    }

    pub fn objects(&self) -> Pair<'_> {
        Pair::new(self.before(), &self.incoming)
    }

    /// The history, and the fields to plan for. `None` if they are too many.
    pub fn history(&self) -> Option<(History<'_>, Vec<(Field<'_>, Cover)>)> {
        let entries = self.stored_owners.entries.len() + self.incoming_owners.entries.len();
        // Each entry of managedFields is asked about each field, and compared with each other entry.
        let is_affordable = |fields: usize| entries.saturating_mul(entries + fields) <= MAX_OWNER_LOOKUPS;
        if self.is_unread || !is_affordable(0) {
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

/// Subresources, namespace teardown and garbage collection are never judged. Nor is an object on its way out, unless its
/// values are to outlive it.
fn is_exempt(review: &Review<Document>, assigned: Option<&Assigned>) -> bool {
    let (stored, deletes) = (review.old_object.parsed(), review.operation == Operation::Delete);
    let is_janitor = match review.user.username.as_str() {
        "system:serviceaccount:kube-system:namespace-controller"
        | "system:serviceaccount:kube-system:generic-garbage-collector" => true,
        // Without --use-service-account-credentials, every controller runs under this one name.
        "system:kube-controller-manager" => deletes,
        _ => false,
    };
    let is_leaving =
        stored.is_being_deleted() && (deletes || super::on_delete(stored, assigned) != Some(OnDelete::Keep));
    is_janitor || is_leaving || !review.sub_resource.is_empty()
}

fn not_json() -> Box<Response> {
    Box::new(Response::malformed("a protected part of the object is not valid JSON"))
}

/// The parts of the objects that have to be parsed.
fn wanted_parts(object: &Value, policy: &Policy, ledger: Option<&Ledger>, is_dense: bool) -> Vec<Wanted> {
    let shape = Shape::of(object);
    if shape != Shape::Other {
        let maps = shape.data_maps().iter().chain(&["stringData"]).filter(|_| is_dense);
        return maps.map(|map| Wanted::new(&[map], 1)).collect();
    }
    let key = |segment: &Segment| if let Segment::Key(key) = segment { Some(key.clone()) } else { None };
    let protected = policy.settings.fields.iter().map(|pattern| Wanted::along(pattern.iter().map(key)));
    let filled = ledger.into_iter().flat_map(Ledger::fills).filter_map(|(name, _)| wanted_for(name, shape));
    let mut wanted: Vec<Wanted> = protected.chain(filled).collect();
    // What a put-back may clash with is known for the common kinds, and may be anywhere in their spec.
    if object.is_of_a_common_kind() && !wanted.is_empty() && !is_dense {
        wanted.push(Wanted::new(&["spec"], Wanted::EVERY_LEVEL));
    }
    wanted
}
