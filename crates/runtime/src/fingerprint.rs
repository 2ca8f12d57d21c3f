//! The hash by which the core tells calls and results apart.

use sha2::{Digest, Sha256};
use volery_core::Fingerprint;

pub(crate) fn fingerprint([first, second]: [&str; 2]) -> Fingerprint {
    let hash = Sha256::new().chain_update(first).chain_update([0]).chain_update(second).finalize();
    Fingerprint(u32::from_le_bytes([hash[0], hash[1], hash[2], hash[3]]))
}
