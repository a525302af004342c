//! Bringing holdfast to a cluster that is running.
