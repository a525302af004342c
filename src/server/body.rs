//! Reads request bodies within a memory budget, so that no number of large or slow senders starves the rest.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use crate::base::json::MAX_BODY_BYTES;

/// Most reviews are smaller than this, and never wait for the budget.
const FREE_BYTES: usize = 32 << 10;
/// The largest body of each lane, and the lane's budget. A body waits only behind others of about its size.
const LANES: [(usize, usize); 3] = [(256 << 10, 4 << 20), (4 << 20, 12 << 20), (MAX_BODY_BYTES, MAX_BODY_BYTES)];
/// The API server has given up by then.
const DEADLINE: Duration = Duration::from_secs(10);
/// A sender that holds budget must deliver a MiB in this time, or make way.
const PACE: Duration = Duration::from_secs(1);

pub struct Budget([(usize, Arc<Semaphore>); LANES.len()]);

pub struct Received {
    pub bytes: Vec<u8>,
    _reservation: Option<OwnedSemaphorePermit>,
}

pub struct Rejected {
    pub status: StatusCode,
    pub problem: &'static str,
}

const TOO_LARGE: Rejected =
    Rejected { status: StatusCode::PAYLOAD_TOO_LARGE, problem: "its body is larger than the limit of 16 MiB" };
const TOO_SLOW: Rejected = Rejected { status: StatusCode::REQUEST_TIMEOUT, problem: "its body arrived too slowly" };
const BUSY: Rejected =
    Rejected { status: StatusCode::SERVICE_UNAVAILABLE, problem: "too many large reviews are in progress" };
const BROKEN: Rejected = Rejected { status: StatusCode::BAD_REQUEST, problem: "its body was cut short" };

impl Default for Budget {
    fn default() -> Self {
        Self(LANES.map(|(largest, budget)| (largest, Arc::new(Semaphore::new(budget)))))
    }
}

impl Budget {
    pub async fn receive(&self, mut body: Body) -> Result<Received, Rejected> {
        let received = self.read(&mut body).await;
        if received.is_err() {
            // Closing on unread data resets the connection, and the sender would never see why.
            tokio::spawn(timeout(DEADLINE / 2, async move { while let Some(Ok(_)) = body.frame().await {} }));
        }
        received
    }

    async fn read(&self, body: &mut Body) -> Result<Received, Rejected> {
        let expected =
            body.size_hint().exact().map_or(MAX_BODY_BYTES, |length| usize::try_from(length).unwrap_or(usize::MAX));
        let (_, lane) = self.0.iter().find(|(largest, _)| expected <= *largest).ok_or(TOO_LARGE)?;
        let deadline = Instant::now() + DEADLINE;
        let (mut bytes, mut reservation, mut next_due) = (Vec::new(), None, deadline);
        while let Some(frame) = timeout_at(next_due, body.frame()).await.map_err(|_| TOO_SLOW)? {
            let Ok(chunk) = frame.map_err(|_| BROKEN)?.into_data() else { continue };
            let length = bytes.len() + chunk.len();
            if length > MAX_BODY_BYTES {
                return Err(TOO_LARGE);
            }
            let reserves = length > FREE_BYTES && reservation.is_none();
            if reserves {
                let permits = lane.clone().acquire_many_owned(u32::try_from(expected).unwrap_or(u32::MAX));
                reservation =
                    Some(timeout_at(deadline - DEADLINE / 2, permits).await.map_err(|_| BUSY)?.map_err(|_| BUSY)?);
                bytes.reserve_exact(expected.saturating_sub(bytes.len()));
            }
            if reserves || length >> 20 > bytes.len() >> 20 {
                next_due = deadline.min(Instant::now() + PACE);
            }
            bytes.extend_from_slice(&chunk);
            if body.is_end_stream() {
                break;
            }
        }
        Ok(Received { bytes, _reservation: reservation })
    }
}
