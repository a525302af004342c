//! What several jobs share, as plain values: no call to a cluster is made here.

pub mod audit;
pub mod needs;
