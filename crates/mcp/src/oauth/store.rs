//! Each sign-in is one file, named for its server's name and URL, so that no other address is ever
//! sent its token. Every process reads the file for each request, and renews it under a lock.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, CredentialRefreshGuard,
    CredentialStore, OAuthClientConfig, StoredCredentials,
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use volery_secrets::Secrets;
use volery_spec::text::hex;

use crate::server::ResolvedServer;

/// How often one request is sent again because its token had been replaced.
const MAX_RESENDS: u32 = 3;

/// The folder of sign-ins. Each token that is read or written is added to `secrets`.
pub struct SignIns {
    pub folder: PathBuf,
    pub secrets: Arc<Secrets>,
}

impl SignIns {
    /// `None` for a server that takes no sign-in.
    pub(crate) fn of(&self, server: &ResolvedServer) -> Option<SignIn> {
        self.at(server).filter(|_| !server.has_own_credentials())
    }

    fn at(&self, server: &ResolvedServer) -> Option<SignIn> {
        let key = format!("{}\n{}", server.name, server.settings.url.as_ref()?);
        Some(SignIn {
            file: self.folder.join(hex(&Sha256::digest(key)[..16])).with_extension("json"),
            secrets: self.secrets.clone(),
            last_loaded: Arc::default(),
        })
    }

    /// Deletes the server's tokens, and returns whether it had any.
    pub async fn sign_out(&self, server: &ResolvedServer) -> io::Result<bool> {
        let Some(sign_in) = self.at(server).filter(|it| it.file.exists()) else { return Ok(false) };
        let _lock = sign_in.lock().await?;
        sign_in.remove()
    }
}

/// All that a renewal needs. The endpoints are those that the user signed in at, whatever the
/// server names later.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    /// What the tokens were asked for, as the server spells it.
    pub resource: String,
    pub metadata: AuthorizationMetadata,
    pub client_secret: Option<String>,
    pub credentials: StoredCredentials,
}

#[derive(Clone)]
pub(crate) struct SignIn {
    file: PathBuf,
    secrets: Arc<Secrets>,
    /// The access token that rmcp was last given.
    last_loaded: Arc<Mutex<Option<String>>>,
}

impl SignIn {
    /// What adds the token to requests, and renews it. `None` if the user has not signed in.
    pub async fn manager(
        &self,
        server: &ResolvedServer,
        url: &str,
    ) -> Result<Option<AuthorizationManager>, AuthError> {
        let Some(record) = self.read().map_err(store_error)? else { return Ok(None) };
        let mut manager = new_manager(server, url).await?;
        // rmcp learns another spelling of the resource only by discovery. A token that is still
        // good works without it.
        if record.resource != url {
            let _ = manager.resolve_metadata().await;
        }
        let mut client = OAuthClientConfig::new(record.credentials.client_id, url);
        client.client_secret = record.client_secret;
        manager.set_metadata(record.metadata);
        manager.configure_client(client)?;
        manager.set_credential_store(self.clone());
        Ok(Some(manager))
    }

    /// Held by whoever changes the file. A kill releases it.
    pub(super) async fn lock(&self) -> io::Result<File> {
        let path = self.file.with_extension("lock");
        let lock = move || {
            path.parent().map_or(Ok(()), volery_fs::make_private)?;
            let file = File::options().create(true).append(true).mode(0o600).open(path)?;
            file.lock().map(|()| file)
        };
        tokio::task::spawn_blocking(lock).await?
    }

    /// A file that is not a record counts as no sign-in, since the remedy is the same.
    fn read(&self) -> io::Result<Option<Record>> {
        let record = match fs::read(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            bytes => serde_json::from_slice::<Record>(&bytes?).ok(),
        };
        Ok(record.inspect(|record| self.mask(record)))
    }

    /// Replaces the file in one step, readable by the owner alone.
    pub(super) fn write(&self, record: &Record) -> io::Result<()> {
        self.mask(record);
        let folder = self.file.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec(record)?)?;
        draft.as_file().sync_data()?;
        draft.persist(&self.file)?;
        // The old refresh token may be spent, so the new one must outlast a power cut.
        File::open(folder)?.sync_all()
    }

    fn remove(&self) -> io::Result<bool> {
        match fs::remove_file(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true),
        }
    }

    fn mask(&self, record: &Record) {
        let tokens = ["access_token", "refresh_token", "id_token"].map(|key| record.token(key));
        let values = tokens.into_iter().chain([record.client_secret.clone()]).flatten();
        self.secrets.add(values.map(Into::into));
    }

    fn access_token(&self) -> Option<String> {
        self.read().ok()??.token("access_token")
    }
}

impl Record {
    fn token(&self, key: &str) -> Option<String> {
        let response = serde_json::to_value(&self.credentials.token_response).ok()?;
        response[key].as_str().map(Into::into)
    }
}

pub(super) async fn new_manager(
    server: &ResolvedServer,
    url: &str,
) -> Result<AuthorizationManager, AuthError> {
    match server.settings.oauth.private_network {
        true => AuthorizationManager::new_allowing_private_addresses(url).await,
        false => AuthorizationManager::new(url).await,
    }
}

fn store_error(error: impl ToString) -> AuthError {
    AuthError::CredentialStoreError(error.to_string())
}

#[async_trait::async_trait]
impl CredentialStore for SignIn {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        let record = self.read().map_err(store_error)?;
        *self.last_loaded.lock() = record.as_ref().and_then(|it| it.token("access_token"));
        Ok(record.map(|record| record.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let record = self.read().map_err(store_error)?.ok_or(AuthError::AuthorizationRequired)?;
        self.write(&Record { credentials, ..record }).map_err(store_error)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.remove().map(drop).map_err(store_error)
    }

    async fn on_refresh_token_rejected(&self, _: &StoredCredentials) -> Result<(), AuthError> {
        self.clear().await
    }

    /// Fails if the token was renewed during the wait. A second renewal could revoke the token
    /// that the first is about to use, so the request is sent again with that one.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let stale = self.last_loaded.lock().clone();
        let lock = self.lock().await.map_err(store_error)?;
        match self.access_token() {
            Some(token) if Some(&token) != stale.as_ref() => {
                Err(store_error("another request has just renewed it"))
            }
            _ => Ok(Some(CredentialRefreshGuard::new(lock))),
        }
    }
}

/// Says whether a request that was denied is worth sending again.
pub(crate) struct Renewals<'a> {
    sign_in: Option<&'a SignIn>,
    token: Option<String>,
    resends: u32,
}

impl<'a> Renewals<'a> {
    pub fn of(sign_in: Option<&'a SignIn>) -> Self {
        Self { sign_in, token: sign_in.and_then(SignIn::access_token), resends: 0 }
    }

    /// Whether the token has been replaced since this was last asked.
    pub fn is_renewed(&mut self) -> bool {
        let before =
            std::mem::replace(&mut self.token, self.sign_in.and_then(SignIn::access_token));
        self.resends += 1;
        self.token.is_some() && self.token != before && self.resends <= MAX_RESENDS
    }
}
