//! Every metric that holdfast serves. Labels come from fixed sets, never from objects.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    registry: Registry,
    pub reviews: Family<Labels<2>, Counter>,
    pub review_seconds: Family<Labels<1>, Histogram, fn() -> Histogram>,
    pub protect_actions: Family<Labels<2>, Counter>,
    pub copy_failures: Counter,
    pub copies_expired: Counter,
    pub dropped: Family<Labels<1>, Counter>,
    pub watch_errors: Counter,
    pub certificate_expiry: Gauge,
    pub held_pods: Gauge,
    pub oldest_hold: Gauge,
    pub hold_seconds: Histogram,
    pub releases: Family<Labels<1>, Counter>,
    pub deferred_not_ready: Gauge,
    pub reloads: Counter,
    pub reload_failures: Counter,
    pub reloads_due: Gauge,
    pub reloads_blocked: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("holdfast");
        let all = &mut registry;
        let review_buckets: fn() -> Histogram = || Histogram::new(exponential_buckets(0.000_1, 4.0, 9));
        Self {
            reviews: add(all, "reviews", "Admission reviews, by route and outcome", Family::default()),
            review_seconds: add(
                all,
                "review_duration_seconds",
                "Time to read and answer a review",
                Family::new_with_constructor(review_buckets),
            ),
            protect_actions: add(all, "protect_actions", "Audit records, by action", Family::default()),
            copy_failures: add(
                all,
                "copy_failures",
                "Copies that could not be saved, read or checked",
                Counter::default(),
            ),
            copies_expired: add(
                all,
                "copies_expired",
                "Copies that were deleted at the end of their lifetime",
                Counter::default(),
            ),
            dropped: add(
                all,
                "dropped",
                "Log lines, audit lines and Events that could not be delivered",
                Family::default(),
            ),
            watch_errors: add(all, "watch_errors", "Failed lists and watches", Counter::default()),
            certificate_expiry: add(
                all,
                "certificate_expiry_timestamp_seconds",
                "When the serving certificate expires",
                Gauge::default(),
            ),
            held_pods: add(all, "held_pods", "Pods that carry the scheduling gate", Gauge::default()),
            oldest_hold: add(
                all,
                "oldest_hold_timestamp_seconds",
                "When the longest-held Pod was created, or 0",
                Gauge::default(),
            ),
            hold_seconds: add(
                all,
                "hold_wait_seconds",
                "How long released Pods had waited",
                Histogram::new(exponential_buckets(1.0, 3.0, 9)),
            ),
            releases: add(all, "releases", "Gates lifted, by reason", Family::default()),
            deferred_not_ready: add(
                all,
                "deferred_not_ready",
                "Deferred objects with a resource that is not applied",
                Gauge::default(),
            ),
            reloads: add(all, "reloads", "Rollouts that Reload started", Counter::default()),
            reload_failures: add(all, "reload_failures", "Failed reads and patches of Reload", Counter::default()),
            reloads_due: add(all, "reloads_due", "Workloads that wait for changes to come to rest", Gauge::default()),
            reloads_blocked: add(all, "reloads_blocked", "Workloads that cannot reload", Gauge::default()),
            registry,
        }
    }
}

impl Metrics {
    pub fn dropped(&self, sink: &'static str) -> Counter {
        self.dropped.get_or_create_owned(&[("sink", sink)])
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
