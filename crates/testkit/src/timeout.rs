//! The deadline that every wait in a test shares.

use std::time::Duration;

/// How long a test waits for something that should happen before it fails.
pub const PATIENCE: Duration = Duration::from_secs(60);
