//! Probes and metrics.

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;

use super::liveness::Liveness;
use crate::services::metrics::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The error says what is in the way.
type Probe = Result<(), &'static str>;

pub fn router(
    metrics: Arc<Metrics>,
    liveness: Liveness,
    readiness: impl Fn() -> Probe + Clone + Send + Sync + 'static,
) -> Router {
    Router::new()
        .route("/healthz", get(async move || reply(liveness.check().await)))
        .route("/readyz", get(async move || reply(readiness())))
        .route("/metrics", get(async move || ([(header::CONTENT_TYPE, OPEN_METRICS)], metrics.render())))
}

fn reply(probe: Probe) -> (StatusCode, &'static str) {
    probe.map_or_else(|problem| (StatusCode::SERVICE_UNAVAILABLE, problem), |()| (StatusCode::OK, "ok\n"))
}
