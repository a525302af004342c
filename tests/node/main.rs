//! Tests with Pods that really run, holdfast's own among them. They share one cluster, so they run one at a time.

#[path = "../support/mod.rs"]
mod support;

mod availability;
mod reload;
mod stand_in;
mod workloads;

/// How many processes on the node started with this value of the variable `license`.
fn processes_with(license: &str) -> usize {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let environments = processes.filter_map(|entry| std::fs::read(entry.path().join("environ")).ok());
    let wanted = format!("license={license}");
    environments.filter(|all| all.split(|byte| *byte == 0).any(|variable| variable == wanted.as_bytes())).count()
}
