//! Who is writing.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::change::{Change, Kind};
use super::history::History;
use super::provenance::LABEL_PATH;
use crate::base::object::{LAST_APPLIED, Object};
use crate::fields::managed::{CLIENT_SIDE_APPLY, Manager, is_hand_edit, is_kubectl, is_kubectl_apply};
use crate::fields::managed::{is_run_on_purpose, mirror_mark};
use crate::jobs::protect::identity::Identity;
use crate::model::copy::controller_of;
use crate::settings::keys;

const MARKS_PATH: [&str; 3] = ["f:metadata", "f:annotations", "f:holdfast.dev/generated"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Deployer,
    /// May be a deployer or a filler, such as an unknown deploy tool or a controller that labels its own Secret.
    Declarer,
    Filler,
}

#[derive(Clone, Debug)]
pub struct Writer {
    pub identity: Identity,
    pub role: Role,
    pub intent: Intent,
}

/// holdfast stops a tool from repeating itself. Any but a routine write is meant, and its writer is a filler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Routine,
    /// A person's command, or a restore from a backup.
    HandEdit,
    /// A replicator brings its mirror up to date.
    Mirror,
    /// Another controller has come to own the object.
    TakeOver,
}

/// What a write shows of its writer.
#[derive(Clone, Copy, Debug)]
enum Signs {
    /// `writers` is set.
    Listed(bool),
    KubectlApply(Beside),
    OtherTool(Beside),
    Meant,
    Unknown {
        declares_the_label: bool,
    },
}

/// How a known tool stands to the other tools of the object.
#[derive(Clone, Copy, Debug)]
enum Beside {
    /// Its manifest lacks the label that another tool's manifests carry.
    LabelledManifests,
    /// Its manifest lacks the label, and so do those of the tool that deploys the object.
    UnlabelledManifests,
    Nothing,
}

fn role(signs: Signs) -> Role {
    match signs {
        Signs::Listed(true) | Signs::Meant | Signs::KubectlApply(Beside::LabelledManifests) => Role::Filler,
        Signs::KubectlApply(Beside::UnlabelledManifests) | Signs::OtherTool(Beside::LabelledManifests) => {
            Role::Declarer
        }
        Signs::Listed(false) | Signs::KubectlApply(_) | Signs::OtherTool(_) => Role::Deployer,
        Signs::Unknown { declares_the_label: true } => Role::Declarer,
        Signs::Unknown { declares_the_label: false } => Role::Filler,
    }
}

impl Writer {
    pub fn of(change: &Change<'_>, history: &History<'_>) -> Self {
        // A write that only removes names no manager. If its user deploys the object, assume the same tool.
        let usual = [&history.label, &history.deployer]
            .into_iter()
            .find(|usual| usual.has_user_of(&change.sender) && !is_hand_edit(&usual.manager))
            .filter(|_| change.sender.manager.is_empty());
        let identity = usual.map_or_else(|| change.sender.clone(), |usual| Identity::new(&usual.user, &usual.manager));
        let intent = intent(change, history, &identity);
        let signs = match &change.policy.settings.writers {
            Some(writers) => Signs::Listed(writers.include(&change.user.username, &change.user.groups)),
            None if is_kubectl_apply(&identity.manager) => Signs::KubectlApply(beside(change, history, &identity)),
            None if change.deployers.include(&identity.manager) => Signs::OtherTool(beside(change, history, &identity)),
            None if intent != Intent::Routine => Signs::Meant,
            None => Signs::Unknown {
                declares_the_label: declares_the_label(change, history, &identity) || declares_marks(change, &identity),
            },
        };
        let role = role(signs);
        Self { identity, role, intent: if role == Role::Filler { intent } else { Intent::Routine } }
    }
}

fn intent(change: &Change<'_>, history: &History<'_>, writer: &Identity) -> Intent {
    if change.deployers.include(&writer.manager) {
        Intent::Routine
    } else if change.by_hand || is_run_on_purpose(&writer.manager) {
        Intent::HandEdit
    } else if keeps_a_mirror(change, history, writer) {
        Intent::Mirror
    } else if names_another_controller(change) && !has_declared_it(change, history, writer) {
        Intent::TakeOver
    } else {
        Intent::Routine
    }
}

/// Anyone's patch of a mirror leaves the mark on it. Only the replicator has brought it, or changes it.
fn keeps_a_mirror(change: &Change<'_>, history: &History<'_>, writer: &Identity) -> bool {
    let mark = mirror_mark(&change.incoming);
    mark.is_some() && (mark != mirror_mark(&change.stored) || history.label.is(writer))
}

fn names_another_controller(change: &Change<'_>) -> bool {
    change.incoming.controller().is_some()
        && controller_before(change).is_some_and(|before| before != controller_of(&change.incoming))
}

/// Empty if there was none, and `None` if that is not known.
fn controller_before(change: &Change<'_>) -> Option<String> {
    match change.kind {
        Kind::Update | Kind::Delete => Some(controller_of(&change.stored)),
        Kind::Recreate => change.copy_shown.and_then(|copy| copy.circumstances.controller.clone()),
        Kind::Create | Kind::Restore => None,
    }
}

/// An operator that comes to own what it deploys is still repeating its manifest.
fn has_declared_it(change: &Change<'_>, history: &History<'_>, writer: &Identity) -> bool {
    let applied = change.stored_owners.applied_by(&writer.manager);
    brought_the_label(history, writer)
        || history.deployer.is(writer)
        || applied.is_some_and(|entry| entry.owns(&LABEL_PATH))
}

fn brought_the_label(history: &History<'_>, writer: &Identity) -> bool {
    let label = &history.label;
    label.manager == writer.manager
        && (label.has_user_of(writer) || (label.user.is_empty() && !writer.manager.is_empty()))
}

fn beside(change: &Change<'_>, history: &History<'_>, writer: &Identity) -> Beside {
    let (label, deployer) = (&history.label, &history.deployer);
    let is_another_tool = |manager: &str| !is_kubectl(manager) && !Identity::new("", manager).is(writer);
    let label_owners = || change.stored_owners.of(&LABEL_PATH).filter(|entry| is_another_tool(&entry.manager));
    // Flux takes over what kubectl owns, so owning a label that came by hand shows nothing.
    let manifests_carry_it = !label.manager.is_empty()
        && !is_hand_edit(&label.manager)
        && ((is_another_tool(&label.manager) && label.manager == deployer.manager)
            || (is_kubectl(&writer.manager)
                && label_owners().any(|entry| entry.is_apply || change.deployers.include(&entry.manager))));
    let another_tool_deploys = is_another_tool(&deployer.manager) && change.deployers.include(&deployer.manager);
    if !(manifests_carry_it || another_tool_deploys) || !manifest_lacks_the_label(change) {
        Beside::Nothing
    } else if manifests_carry_it {
        Beside::LabelledManifests
    } else {
        Beside::UnlabelledManifests
    }
}

/// Only an apply shows its manifest.
fn manifest_lacks_the_label(change: &Change<'_>) -> bool {
    #[derive(Deserialize)]
    struct Manifest {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        labels: Option<BTreeMap<String, IgnoredAny>>,
    }
    let manager = &change.sender.manager;
    if manager == CLIENT_SIDE_APPLY {
        let manifest =
            change.incoming.annotation(LAST_APPLIED).and_then(|text| serde_json::from_str::<Manifest>(text).ok());
        return manifest
            .is_some_and(|manifest| manifest.metadata.labels.is_none_or(|labels| !labels.contains_key(keys::PROTECT)));
    }
    // An apply that drops the label had declared it, so it is the deployer's.
    let drops_it = change.policy.put_back.contains(&keys::PROTECT);
    let applied = change.incoming_owners.applied_by(manager);
    !drops_it && applied.map_or(manager == "kubectl", |entry| !entry.owns(&LABEL_PATH))
}

/// Only a render has marks, so whoever brings them is applying one.
fn declares_marks(change: &Change<'_>, writer: &Identity) -> bool {
    let marking = &change.policy.marking;
    let mut owners = change.stored_owners.of(&MARKS_PATH).map(|entry| entry.manager.as_str());
    let brought_them = Manager::of(&writer.manager).names_its_author() && owners.any(|owner| owner == writer.manager);
    !marking.brought.is_empty() || (brought_them && !marking.before.is_empty())
}

fn declares_the_label(change: &Change<'_>, history: &History<'_>, writer: &Identity) -> bool {
    let (brought_it, manager) = (brought_the_label(history, writer), writer.manager.as_str());
    let sends_it = change.creates() && change.incoming.label(keys::PROTECT).is_some();
    // All users of a library share one entry, so only the incoming one is surely this writer's.
    let stored = Manager::of(manager).names_its_author().then_some(&change.stored_owners);
    let mut applied =
        stored.into_iter().chain([&change.incoming_owners]).filter_map(|owners| owners.applied_by(manager));
    // A controller that labels its own object makes the values in it. One that deployed it first only repeats a manifest.
    let had_no_owner = controller_before(change).is_some_and(|before| before.is_empty())
        || change.ledger.as_ref().is_some_and(|ledger| ledger.owned_later);
    let is_a_controller = change.incoming.controller().or(change.stored.controller()).is_some()
        && !(had_no_owner && has_declared_it(change, history, writer));
    (brought_it || sends_it || applied.any(|entry| entry.owns(&LABEL_PATH)))
        && !is_hand_edit(manager)
        && !is_a_controller
}
