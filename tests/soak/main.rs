//! Many writers at once, over two replicas that fail.

#[path = "../support/mod.rs"]
mod support;

mod histories;
mod relay;
mod rotations;

/// How many times longer than in `make test` they run.
fn length() -> usize {
    std::env::var("SOAK_LENGTH").map_or(1, |factor| factor.parse().unwrap())
}
