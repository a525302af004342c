//! Notices when an applied resource changes, so that an idle Deferred need not apply it again and again.

mod baseline;
mod lookout;

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

pub use lookout::Place;

use crate::base::object::Object;
use crate::cluster::backoff::Backoff;
use baseline::{Baseline, Digest, digest};
use lookout::Lookout;

/// Two writers that disagree would otherwise undo each other as fast as they can.
const BETWEEN_CORRECTIONS: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(10));
const DISPUTE_IS_OVER: Duration = Duration::from_secs(30);

/// Looks after one resource from one apply until it drifts, or until this is dropped.
pub struct Sentry {
    pub uid: String,
    manifest: Digest,
    posted: Instant,
    pause: Backoff,
    drifted: CancellationToken,
}

impl Sentry {
    /// `applied` is the API server's answer to `manifest`, which has every default and every value that was kept.
    pub fn post(place: Place, manifest: &Value, applied: &Value, relieved: Option<&Self>) -> Self {
        let in_dispute = relieved.filter(|earlier| earlier.posted.elapsed() < DISPUTE_IS_OVER);
        let mut pause = in_dispute.map_or(BETWEEN_CORRECTIONS, |earlier| earlier.pause);
        let (posted, drifted) = (Instant::now(), CancellationToken::new());
        let not_before = posted + pause.after_failure();
        let lookout = Lookout { place, baseline: Baseline::of(manifest, applied) };
        let (token, raise_alarm) = (drifted.clone(), drifted.clone().drop_guard());
        tokio::spawn(async move {
            // However this ends, a panic included, the resource is applied again and gets a new sentry.
            let _raise_alarm = raise_alarm;
            tokio::select! {
                () = token.cancelled() => {}
                () = async {
                    lookout.until_drift().await;
                    sleep_until(not_before).await;
                } => {}
            }
        });
        Self { uid: applied.uid().into(), manifest: digest(manifest), posted, pause, drifted }
    }

    /// Whether applying `manifest` would change nothing.
    pub fn vouches_for(&self, manifest: &Value) -> bool {
        !self.drifted.is_cancelled() && self.manifest == digest(manifest)
    }

    pub async fn alarm(&self) {
        self.drifted.cancelled().await;
    }
}

impl Drop for Sentry {
    fn drop(&mut self) {
        self.drifted.cancel();
    }
}
