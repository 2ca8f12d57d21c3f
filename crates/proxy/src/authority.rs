//! The project's own certificate authority, with which the proxy ends TLS.
//!
//! Only sandboxes trust it. It is kept on disk, since a coding CLI in a pane outlives this process and
//! reads its certificates once. A process signs nothing until it must, as its first signature takes
//! some 25 ms to seed the random numbers.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;

use crate::destination::Destination;

const MOST_REMEMBERED_SITES: usize = 256;
const LAST_KEY_LINE: &str = "-----END PRIVATE KEY-----";
const LAST_CERTIFICATE_LINE: &str = "-----END CERTIFICATE-----\n";

pub(crate) struct Authority {
    /// As PEM.
    key: String,
    /// The file with this authority's certificate and those that the user trusts.
    pub certificates: PathBuf,
    acceptors: Mutex<HashMap<String, TlsAcceptor>>,
}

impl Authority {
    /// Makes the authority if `folder` has none.
    pub fn open(folder: &Path) -> io::Result<Self> {
        // The certificate and its key are in one file, so that they always belong together.
        let file = folder.join("authority.pem");
        let mut kept = fs::read_to_string(&file).unwrap_or_default();
        if !kept.trim_end().ends_with(LAST_KEY_LINE) || !kept.contains(LAST_CERTIFICATE_LINE) {
            kept = generate().map_err(io::Error::other)?;
            replace(&file, kept.as_bytes())?;
        }
        let (own, key) =
            kept.split_once(LAST_CERTIFICATE_LINE).ok_or(io::ErrorKind::InvalidData)?;
        let users = volery_http::trusted_certificates();
        let all = [own.as_bytes(), LAST_CERTIFICATE_LINE.as_bytes(), &users].concat();
        let certificates = folder.join("certificates.pem");
        if fs::read(&certificates).ok().as_ref() != Some(&all) {
            replace(&certificates, &all)?;
        }
        Ok(Self { key: key.into(), certificates, acceptors: Mutex::default() })
    }

    /// Answers a client as this server would.
    pub fn acceptor(&self, server: &Destination) -> io::Result<TlsAcceptor> {
        let mut known = self.acceptors.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(acceptor) = known.get(server.host()) {
            return Ok(acceptor.clone());
        }
        if known.len() == MOST_REMEMBERED_SITES {
            known.clear();
        }
        let names = match server.is_localhost() {
            true => vec!["localhost", "127.0.0.1", "::1"],
            false => vec![server.host().trim_matches(['[', ']'])],
        };
        let acceptor = self.issue(&names).map_err(io::Error::other)?;
        Ok(known.entry(server.host().into()).or_insert(acceptor).clone())
    }

    fn issue(
        &self,
        names: &[&str],
    ) -> Result<TlsAcceptor, Box<dyn std::error::Error + Send + Sync>> {
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        let mut params = named("A server behind Volery's proxy", CertificateParams::new(names)?);
        // Python 3.13 insists on both.
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let issuer = Issuer::new(authority_params(), KeyPair::from_pem(&self.key)?);
        let chain = vec![params.signed_by(&key, &issuer)?.der().clone()];
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
        let mut config = config.with_single_cert(chain, key)?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Arc::new(config).into())
    }
}

/// A new authority's certificate, and then its key.
fn generate() -> Result<String, rcgen::Error> {
    let key = KeyPair::generate()?;
    Ok(authority_params().self_signed(&key)?.pem() + &key.serialize_pem())
}

fn authority_params() -> CertificateParams {
    let mut params = named("Volery's proxy", CertificateParams::default());
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

fn named(name: &str, mut params: CertificateParams) -> CertificateParams {
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

/// Only the file's owner can read it.
fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(content)?;
    Ok(draft.persist(path).map(drop)?)
}
