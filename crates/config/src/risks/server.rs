//! The risky settings of `server/config.yaml`.

use std::path::Path;

use volery_spec::is_loopback;

use super::{Risk, RiskKind, is_home};
use crate::Env;
use crate::folder::server::{DEFAULT_DATA_DIR, DEFAULT_STATIC_DIR, FILE, read, split_address};
use crate::report::Reporter;
use crate::settings::Cursor;

/// Finds the risky settings of `server/config.yaml`. One that a variable overrides has no effect,
/// and is left out.
pub fn of_server(root: &Path, env: Env) -> Vec<Risk> {
    let mut risks = Vec::new();
    for file in read(root, env, &mut Reporter::default()) {
        let is_replaced = |variable: &str| env(variable).is_some_and(|it| !it.trim().is_empty());
        let written = |key| Cursor::top(Some(&file)).get(key).text();
        let is_open = |address: &&str| {
            split_address(address).and_then(|it| it.0).is_some_and(|host| !is_loopback(&host))
        };
        let is_from_folder =
            written("frontend_mode") == Some("dir") || is_replaced("FRONTEND_MODE");
        let pages = written("static_dir").or(written("frontend_mode").map(|_| DEFAULT_STATIC_DIR));
        for (key, value, effect) in [
            ("listen_addr", written("listen_addr").filter(is_open), RiskKind::OpensServer),
            // Its scripts run in the user's browser, with the user's token.
            ("static_dir", pages.filter(|_| is_from_folder), RiskKind::OpensServer),
            // A journal holds a whole configuration, so a journal that came with a repository needs
            // trust too.
            (
                "data_dir",
                written("data_dir").filter(|it| *it != DEFAULT_DATA_DIR),
                RiskKind::MovesState,
            ),
        ] {
            let value = value.filter(|_| !is_replaced(&key.to_uppercase()));
            risks.extend(value.map(|value| Risk {
                is_users_own: is_home(root, env),
                ..Risk::new(format!("server/{FILE}: {key}"), value, effect)
            }));
        }
    }
    risks
}
