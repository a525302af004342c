//! Room for the reviews that wait for the API server while they are parsed. Without a bound, a slow API server would fill
//! our memory with them. A review that needs no call comes here only if it is huge.

use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::base::json::{MAX_WEIGHT, weight};

/// Small reviews have a room of their own, so that they never wait behind a large one.
const SMALL_ROOM: usize = 24 << 20;
const SMALL_SEAT: usize = 2 << 20;
/// Two objects, each parsed as far as any is.
const LARGE_ROOM: usize = 2 * MAX_WEIGHT;
/// Judging a review from this size on takes so much memory that it must count against the room.
const HUGE_SEAT: u32 = 8 << 20;
/// The API server may wait as little as 5 s for us.
const PATIENCE: Duration = Duration::from_secs(4);

pub struct WaitingRoom {
    small: Semaphore,
    large: Semaphore,
}

impl Default for WaitingRoom {
    fn default() -> Self {
        Self { small: Semaphore::new(SMALL_ROOM), large: Semaphore::new(LARGE_ROOM) }
    }
}

impl WaitingRoom {
    pub fn try_enter(&self, body: &[u8]) -> Option<SemaphorePermit<'_>> {
        let (room, bytes) = self.need(body);
        room.try_acquire_many(bytes).ok()
    }

    pub async fn enter(&self, body: &[u8]) -> Option<SemaphorePermit<'_>> {
        let (room, bytes) = self.need(body);
        timeout(PATIENCE, room.acquire_many(bytes)).await.ok()?.ok()
    }

    /// Call it before parsing. It waits as long as the caller does, since the review has had no turn yet.
    pub async fn enter_if_huge(&self, body: &[u8]) -> Option<SemaphorePermit<'_>> {
        let (room, bytes) = self.need(body);
        if bytes < HUGE_SEAT { None } else { room.acquire_many(bytes).await.ok() }
    }

    fn need(&self, body: &[u8]) -> (&Semaphore, u32) {
        let bytes = LARGE_ROOM.min(body.len() + weight(body));
        (if bytes < SMALL_SEAT { &self.small } else { &self.large }, u32::try_from(bytes).unwrap_or(u32::MAX))
    }
}

#[tokio::test]
async fn a_dense_review_waits_for_another_and_a_small_one_for_neither() {
    let (room, dense) = (WaitingRoom::default(), r#"{"a":0},"#.repeat(100_000));
    let first = room.try_enter(dense.as_bytes());
    assert!(first.is_some() && room.try_enter(dense.as_bytes()).is_none() && room.try_enter(b"{}").is_some());
    assert!(tokio::join!(room.enter(dense.as_bytes()), async { drop(first) }).0.is_some());
}

#[test]
fn a_huge_review_is_not_judged_beside_a_full_room_and_a_merely_large_one_is() {
    use futures::FutureExt;

    let (room, dense, large) = (WaitingRoom::default(), r#"{"a":0},"#.repeat(100_000), "a".repeat(3 << 20));
    let waiting = room.try_enter(dense.as_bytes());
    assert!(matches!(room.enter_if_huge(large.as_bytes()).now_or_never(), Some(None)));
    assert!(room.enter_if_huge(dense.as_bytes()).now_or_never().is_none());
    drop(waiting);
    let judged = room.enter_if_huge(dense.as_bytes()).now_or_never().flatten();
    assert!(judged.is_some() && room.try_enter(dense.as_bytes()).is_none());
}
