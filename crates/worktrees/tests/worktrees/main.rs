//! Real repositories and the real git. This executable also supervises setup commands and plays a
//! second host.

#![allow(clippy::unwrap_used)]

mod checkouts;
mod committing;
mod creating;
mod merging;
mod sandboxed;
mod scene;
mod shell;

use std::pin::Pin;

use libtest_mimic::{Arguments, Trial};

use scene::Scene;

/// The futures are `Send`, as the host needs.
type Test = (&'static str, fn(Scene) -> Pin<Box<dyn Future<Output = ()> + Send>>);

macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub const TESTS: &[$crate::Test] =
            &[$((stringify!($test), |scene| Box::pin($test(scene)))),*];
    };
}
use tests;

fn block_on(work: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work);
}

fn main() {
    volery_sandbox::run_helper_if_asked(&[volery_sandbox::HELPER_ROLES]);
    if let Some(root) = std::env::var_os(creating::SECOND_HOST) {
        return block_on(creating::second_host(root.as_ref()));
    }
    let tests = [creating::TESTS, committing::TESTS, merging::TESTS].into_iter().flatten();
    let trials = tests.map(|&(name, test)| {
        Trial::test(name, move || {
            if volery_testkit::program("git").is_some() {
                block_on(async { test(Scene::new().await).await });
            }
            Ok(())
        })
    });
    let confined = [sandboxed::TESTS, checkouts::TESTS].into_iter().flatten();
    let confined = confined.flat_map(|&(name, test)| {
        shell::SANDBOXES.map(|kind| {
            Trial::test(format!("{name}::{kind:?}"), move || {
                if volery_testkit::program("git").is_some()
                    && let Some(sandbox) = shell::open(kind)
                {
                    block_on(async { test(Scene { sandbox, ..Scene::new().await }).await });
                }
                Ok(())
            })
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.chain(confined).collect()).exit();
}
