//! Deletes expired copies. They stop being used at their time, whenever this gets to them.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Header, Store, Version};

impl Store {
    /// Runs for ever.
    pub async fn sweep(self: Arc<Self>) {
        let pause = (self.limits.lifetime / 4).clamp(Duration::from_secs(1), Duration::from_secs(3600));
        loop {
            match self.api.list(None).await {
                Ok(all) => {
                    for version in all {
                        self.remove_if_expired(&version).await;
                    }
                }
                Err(error) if error.is_forbidden() => {}
                Err(error) => tracing::warn!(problem = %error, "cannot list the copies"),
            }
            tokio::time::sleep(pause).await;
        }
    }

    async fn remove_if_expired(&self, version: &Version) {
        let Some(Header { target, .. }) = version.header().ok().filter(|header| header.expires <= Timestamp::now())
        else {
            return;
        };
        match self.api.remove(version).await {
            Ok(()) => {
                self.expired.inc();
                tracing::info!(namespace = target.namespace, object = target.reference(), "deleted an expired copy");
            }
            Err(error) if error.is_conflict() => {}
            Err(error) => tracing::warn!(copy = version.name(), problem = %error, "cannot delete an expired copy"),
        }
    }
}
