//! The certificate authorities that the user trusts.

use std::collections::BTreeSet;
use std::path::PathBuf;

use volery_spec::CERTIFICATE_VARIABLES;

/// The system's authorities and those that the user's variables add, as PEM.
pub fn trusted_certificates() -> Vec<u8> {
    let system = openssl_probe::probe().cert_file;
    read(system.into_iter().chain(named_files()).flat_map(std::fs::canonicalize).collect())
}

/// Only those that a variable names for one program, such as `NODE_EXTRA_CA_CERTS`.
pub(crate) fn added_certificates() -> Vec<u8> {
    let system = openssl_probe::probe().cert_file.and_then(|file| file.canonicalize().ok());
    let files = named_files().flat_map(std::fs::canonicalize);
    read(files.filter(|file| Some(file) != system.as_ref()).collect())
}

fn named_files() -> impl Iterator<Item = PathBuf> {
    CERTIFICATE_VARIABLES.into_iter().filter_map(std::env::var_os).map(PathBuf::from)
}

fn read(files: BTreeSet<PathBuf>) -> Vec<u8> {
    files.iter().flat_map(std::fs::read).collect::<Vec<_>>().join(&b'\n')
}
