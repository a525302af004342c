//! When the secret path changes. The old token stays valid until no webhook has it and every API server can know that.

use std::time::Duration;

use jiff::Timestamp;

use crate::base::object::Object;
use crate::services::configurations::{Configuration, Installed};
use crate::services::secret_path::Tokens;

const OVERLAP: Duration = Duration::from_secs(60);

/// The tokens that should be stored now. `remembered` stands in for those that someone has deleted.
pub fn tokens(installed: &Installed, remembered: Option<Tokens>, lifetime: Duration, now: Timestamp) -> Option<Tokens> {
    let Some(stored) = Tokens::in_configuration(&installed[Configuration::LABELLED]) else {
        return Tokens::generate(remembered.map(|tokens| tokens.current), now);
    };
    let age = Duration::try_from(now.duration_since(stored.since)).unwrap_or_default();
    match &stored.previous {
        Some(previous) if age >= OVERLAP.min(lifetime / 2) && !is_in_use(previous, installed) => {
            Some(Tokens { previous: None, ..stored })
        }
        None if age >= lifetime => Tokens::generate(Some(stored.current), now),
        _ => Some(stored),
    }
}

fn is_in_use(token: &str, installed: &Installed) -> bool {
    let webhooks = Configuration::OWN.into_iter().flat_map(|one| installed[one]["webhooks"].items());
    let mut paths = webhooks.flat_map(|one| [&one["clientConfig"]["url"], &one["clientConfig"]["service"]["path"]]);
    paths.any(|path| path.text().contains(token))
}
