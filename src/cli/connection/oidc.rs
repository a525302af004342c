//! The kubeconfig's `oidc` auth provider: trades the refresh token for a new ID token, and saves both.
//!
//! kube's own version needs a client secret, ignores the issuer's CA and saves nothing. Many issuers accept a refresh
//! token only once, so that would log the user out of kubectl.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::http::{Request, StatusCode, Uri, header};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::kubeconfig::{self, Entry};
use super::login::{MARGIN, Token};
use crate::base::object::{self, Object};
use crate::base::text::quoted;
use crate::cli::output;
use crate::manifest;

const DEADLINE: Duration = Duration::from_secs(20);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub struct Issuer {
    user: Entry,
}

impl Issuer {
    pub fn new(user: Entry) -> Self {
        Self { user }
    }

    pub async fn token(&mut self) -> Result<Token> {
        let expires = expiry(self.setting("id-token"));
        if expires.is_none_or(|expires| expires.duration_since(Timestamp::now()) < MARGIN) {
            self.refresh().await.context("the OIDC token has expired and cannot be refreshed")?;
        }
        Token::new(self.setting("id-token"), expiry(self.setting("id-token")))
    }

    fn setting(&self, key: &str) -> &str {
        self.user.settings["auth-provider"]["config"][key].text()
    }

    async fn refresh(&mut self) -> Result<()> {
        for key in ["refresh-token", "idp-issuer-url", "client-id"] {
            ensure!(!self.setting(key).is_empty(), "the auth-provider has no {key}; log in again");
        }
        let issuer = self.setting("idp-issuer-url").trim_end_matches('/');
        let (status, about) =
            self.ask(&format!("{issuer}/.well-known/openid-configuration"), Request::default()).await?;
        let endpoint = about["token_endpoint"].as_str();
        let answer =
            self.redeem(endpoint.with_context(|| format!("{issuer} names no token endpoint ({status})"))?).await?;

        let fresh = [("id-token", &answer["id_token"]), ("refresh-token", &answer["refresh_token"])];
        let update = |user: &mut Value| {
            for (key, token) in fresh.iter().filter(|(_, token)| !token.text().is_empty()) {
                object::set(user, &["auth-provider", "config", key], (*token).clone());
            }
        };
        update(&mut self.user.settings);
        if let Err(error) = self.save(update) {
            output::note(&format!(
                "warning: cannot save the new OIDC token in {}: {error:#}",
                self.user.file.display()
            ));
        }
        ensure!(
            !answer["id_token"].text().is_empty(),
            "the issuer sent no ID token; log in again with the scope openid"
        );
        Ok(())
    }

    /// Some issuers want the client's name and secret in a header, and others in the form.
    async fn redeem(&self, endpoint: &str) -> Result<Value> {
        let [token, id, secret] = ["refresh-token", "client-id", "client-secret"]
            .map(|key| utf8_percent_encode(self.setting(key), ESCAPED).to_string());
        let post = || Request::post("/").header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let form = format!("grant_type=refresh_token&refresh_token={token}");
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{id}:{secret}")));
        let in_header = post().header(header::AUTHORIZATION, basic).body(form.clone())?;
        let secret = if secret.is_empty() { secret } else { format!("&client_secret={secret}") };
        let in_form = post().body(format!("{form}&client_id={id}{secret}"))?;

        let mut refusal = String::new();
        for request in [in_header, in_form] {
            match self.ask(endpoint, request).await? {
                (status, answer) if status.is_success() => return Ok(answer),
                // Only the code: a description may repeat the token.
                (status, answer) => refusal = answer["error"].as_str().map_or(status.to_string(), quoted),
            }
        }
        bail!("the issuer answered {refusal}; log in again")
    }

    async fn ask(&self, url: &str, mut request: Request<String>) -> Result<(StatusCode, Value)> {
        let url: Uri = url.parse().with_context(|| format!("{} is not a URL", quoted(url)))?;
        let mut origin = url.clone().into_parts();
        *request.uri_mut() = origin.path_and_query.replace("/".parse()?).map(Uri::from).unwrap_or_default();
        // Unlike other paths, kubectl takes this one from the working folder.
        let settings = &self.user.settings["auth-provider"]["config"];
        let authority = kubeconfig::pem(settings, "idp-certificate-authority", Path::new(""))?;
        let client = super::connect(kubeconfig::trusting(Uri::from_parts(origin)?, authority.as_deref(), None)?)?;
        let exchange = async {
            let response = client.send(request.map(|form| Body::from(form.into_bytes()))).await?;
            let status = response.status();
            anyhow::Ok((
                status,
                serde_json::from_slice(&response.into_body().collect_bytes().await?).unwrap_or_default(),
            ))
        };
        let answer = tokio::time::timeout(DEADLINE, exchange).await;
        let answer = answer.map_err(|_| anyhow!("{url} did not answer within {DEADLINE:?}"))?;
        answer.map_err(|error| anyhow!("cannot reach {url}: {}", error.root_cause()))
    }

    /// Reads the file again, since another program may have changed it. Like kubectl, it keeps no comments.
    fn save(&self, update: impl Fn(&mut Value)) -> Result<()> {
        ensure!(self.user.file.is_file(), "it is not a file");
        let mut documents = kubeconfig::read(&self.user.file)?;
        documents.retain(Value::is_object);
        let mut users = documents.iter_mut().filter_map(|document| document.get_mut("users")?.as_array_mut()).flatten();
        let named = users.find(|named| named["name"] == self.user.name).context("the user is no longer there")?;
        update(object::child_mut(named, "user"));
        let text = documents.iter().map(manifest::to_yaml).collect::<Result<Vec<_>>>()?.join("---\n");
        // In place, to keep its owner, mode and links. It is never empty meanwhile.
        let mut file = std::fs::File::options().write(true).open(&self.user.file)?;
        file.write_all(text.as_bytes())?;
        Ok(file.set_len(text.len() as u64)?)
    }
}

fn expiry(id_token: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(id_token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    Timestamp::from_second(serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()? as i64).ok()
}
