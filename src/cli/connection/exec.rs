//! Credential plugins, such as `aws eks get-token`. What one prints on stdout is never shown.
//!
//! kube can run them too, but does so three times, hands them piped manifests, and hides their errors and hints.

use std::io::{ErrorKind, IsTerminal};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde_json::{Value, json};

use super::kubeconfig::Entry;
use super::login::Token;
use crate::base::object::Object;
use crate::manifest;

pub struct Plugin {
    program: PathBuf,
    settings: ExecConfig,
    is_interactive: bool,
    request: Value,
}

pub struct Issued {
    pub token: Option<Token>,
    /// With its key, both as PEM.
    pub certificate: Option<(String, String)>,
}

impl Plugin {
    pub fn new(settings: ExecConfig, cluster: &Entry, user: &Entry) -> Result<Self> {
        let command = settings.command.as_deref().filter(|command| !command.is_empty());
        let command = command.context("its exec has no command")?;
        let program = if command.contains('/') { user.beside(command) } else { command.into() };
        let is_interactive =
            settings.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
        ensure!(
            is_interactive || settings.interactive_mode != Some(ExecInteractiveMode::Always),
            "the credential plugin {command} has interactiveMode Always, and stdin is not a terminal"
        );
        let spec = json!({"interactive": is_interactive});
        let mut request = json!({"apiVersion": settings.api_version, "kind": "ExecCredential", "spec": spec});
        if settings.provide_cluster_info {
            request["spec"]["cluster"] = cluster_info(cluster)?;
        }
        Ok(Self { program, settings, is_interactive, request })
    }

    pub async fn run(&self) -> Result<Issued> {
        let variables = self.settings.env.iter().flatten();
        let variables =
            variables.filter_map(|pair| Some((pair.get("name")?, pair.get("value").map_or("", String::as_str))));
        let mut command = Command::new(&self.program);
        command
            .args(self.settings.args.iter().flatten())
            .envs(variables)
            .env("KUBERNETES_EXEC_INFO", self.request.to_string())
            .stdin(if self.is_interactive { Stdio::inherit() } else { Stdio::null() })
            .stderr(Stdio::inherit());
        let name = format!("the credential plugin {}", self.program.display());
        let output = tokio::task::spawn_blocking(move || command.output()).await?.map_err(|error| {
            let hint = self.settings.install_hint.as_deref().unwrap_or("install it, or add its folder to PATH");
            match error.kind() {
                ErrorKind::NotFound => {
                    anyhow!("{name} was not found: {}", hint.split_whitespace().collect::<Vec<_>>().join(" "))
                }
                _ => anyhow!("cannot run {name}: {error}"),
            }
        })?;
        ensure!(output.status.success(), "{name} failed ({})", output.status);
        read_answer(&String::from_utf8_lossy(&output.stdout)).with_context(|| format!("{name} gave no credential"))
    }
}

fn read_answer(text: &str) -> Result<Issued> {
    let answer = manifest::documents(text).next().and_then(|document| document.content.ok()).unwrap_or_default();
    let given = |key: &str| answer["status"][key].as_str().filter(|text| !text.is_empty());
    let expires = given("expirationTimestamp").map(str::parse).transpose();
    let expires = expires.map_err(|_| anyhow!("its expirationTimestamp is not a time"))?;
    let token = given("token").map(|token| Token::new(token, expires)).transpose()?;
    let certificate = given("clientCertificateData").map(String::from).zip(given("clientKeyData").map(String::from));
    ensure!(token.is_some() || certificate.is_some(), "it must print an ExecCredential with a token or a certificate");
    Ok(Issued { token, certificate })
}

fn cluster_info(cluster: &Entry) -> Result<Value> {
    const SHARED: [&str; 5] =
        ["server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression"];
    let shared = cluster.settings.entries().filter(|(key, _)| SHARED.contains(&key.as_str()));
    let mut info: Value = shared.map(|(key, value)| (key.clone(), value.clone())).collect();
    if let Some(pem) = cluster.authority()? {
        info["certificate-authority-data"] = BASE64_STANDARD.encode(pem).into();
    }
    let mut extensions = cluster.settings["extensions"].items().iter();
    if let Some(named) = extensions.find(|named| named["name"] == "client.authentication.k8s.io/exec") {
        info["config"] = named["extension"].clone();
    }
    Ok(info)
}
