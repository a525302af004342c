//! A kubeconfig user's bearer token, got again whenever it runs out.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use axum::http::HeaderValue;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::Mutex;

use super::exec::Plugin;
use super::kubeconfig::Chosen;
use super::oidc::Issuer;
use crate::base::object::Object;

/// A token is renewed this long before it expires, so that it does not expire on the way.
pub const MARGIN: SignedDuration = SignedDuration::from_secs(10);
const FILE_IS_FRESH_FOR: SignedDuration = SignedDuration::from_secs(60);

pub struct Login(Mutex<(Source, Token)>);

enum Source {
    Fixed(String),
    File(PathBuf),
    Plugin(Box<Plugin>),
    Issuer(Issuer),
}

pub struct Token {
    bearer: HeaderValue,
    expires: Timestamp,
}

impl Token {
    pub fn new(text: &str, expires: Option<Timestamp>) -> Result<Self> {
        let mut bearer =
            HeaderValue::try_from(format!("Bearer {}", text.trim())).context("the token has a control character")?;
        bearer.set_sensitive(true);
        Ok(Self { bearer, expires: expires.unwrap_or(Timestamp::MAX) })
    }
}

impl Login {
    /// Leaves certificates and passwords in `chosen.config`, for kube. `None` if the user has no token.
    pub async fn start(chosen: &mut Chosen) -> Result<Option<Self>> {
        let user = chosen.user.describe("user");
        let first = Self::first_token(chosen).await.with_context(|| format!("cannot log in as {user}"))?;
        Ok(first.map(|first| Self(Mutex::new(first))))
    }

    async fn first_token(Chosen { config, cluster, user }: &mut Chosen) -> Result<Option<(Source, Token)>> {
        let for_kube = &mut config.auth_info;
        (for_kube.token, for_kube.token_file) = (None, None);
        let (exec, token) = (for_kube.exec.take(), user.settings["token"].as_str());
        let file = user.settings["tokenFile"].as_str().map(|path| user.beside(path));
        let has_other_means = for_kube.username.is_some()
            || for_kube.client_certificate.is_some()
            || for_kube.client_certificate_data.is_some();

        let mut source = if for_kube.auth_provider.take_if(|provider| provider.name == "oidc").is_some() {
            Source::Issuer(Issuer::new(std::mem::take(user)))
        } else if let Some(file) = file.filter(|file| token.is_none() || file.exists()) {
            Source::File(file)
        } else if token.is_some() {
            Source::Fixed(user.settings["token"].text().into())
        } else if let Some(exec) = exec.filter(|_| !has_other_means) {
            let plugin = Plugin::new(exec, cluster, user)?;
            let issued = plugin.run().await?;
            if let Some((certificate, key)) = issued.certificate {
                for_kube.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
                for_kube.client_key_data = Some(BASE64_STANDARD.encode(key).into());
            }
            return Ok(issued.token.map(|token| (Source::Plugin(plugin.into()), token)));
        } else {
            return Ok(None);
        };
        let token = source.token().await?;
        Ok(Some((source, token)))
    }

    pub async fn bearer(&self) -> Result<HeaderValue> {
        let (source, token) = &mut *self.0.lock().await;
        if token.expires.duration_since(Timestamp::now()) < MARGIN {
            match source.token().await {
                Ok(fresh) => *token = fresh,
                // Some setups remove the file once it has been read.
                Err(_) if matches!(source, Source::File(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(token.bearer.clone())
    }

    /// The next request gets a new token, if this one is still in use.
    pub async fn was_refused(&self, bearer: &HeaderValue) {
        let (_, token) = &mut *self.0.lock().await;
        if token.bearer == bearer {
            token.expires = Timestamp::UNIX_EPOCH;
        }
    }
}

impl Source {
    async fn token(&mut self) -> Result<Token> {
        match self {
            Self::Fixed(text) => Token::new(text, None),
            Self::File(path) => {
                let text = std::fs::read_to_string(&path);
                let text = text.with_context(|| format!("cannot read tokenFile {}", path.display()))?;
                Token::new(&text, Timestamp::now().checked_add(FILE_IS_FRESH_FOR).ok())
            }
            Self::Plugin(plugin) => match plugin.run().await?.token {
                Some(token) => Ok(token),
                None => bail!("the credential plugin no longer gives a token"),
            },
            Self::Issuer(issuer) => issuer.token().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_token_is_kept_until_it_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "second\n").unwrap();
        let login = Login(Mutex::new((Source::File(file.path().into()), Token::new("first", None).unwrap())));
        let first = login.bearer().await.unwrap();
        assert_eq!(first, "Bearer first");
        login.was_refused(&first).await;
        assert_eq!(login.bearer().await.unwrap(), "Bearer second");
    }
}
