//! `managedFields`: who owns which field of an object, and what a manager's name tells about it.

mod editor;
mod field_set;
mod managers;
mod owners;

pub use editor::Editor;
pub use managers::{CLIENT_SIDE_APPLY, Deployers, Manager, is_hand_edit, is_kubectl, is_kubectl_apply};
pub use managers::{RESTORE_MANAGER, UNLOCK_MANAGER, is_run_on_purpose, known_by_its_patch, mirror_mark};
pub use owners::{Entry, OwnedPath, Owners, locate, owned_path, string_data_path};
