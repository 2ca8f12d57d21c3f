//! Real tmux and zellij, and a script in place of herdr. This executable also keeps the panes and
//! plays the programs in them.

#![allow(clippy::unwrap_used, clippy::print_stdout)]

mod clis;
mod composer;
mod lifetime;
mod saying;
mod scene;

use std::pin::Pin;

use libtest_mimic::{Arguments, Trial};
use volery_spec::PaneBackend;

use scene::Scene;

/// A test, whose future is `Send` as the host needs, and the back ends that it runs in.
type Test = (&'static str, fn(Scene) -> Pin<Box<dyn Future<Output = ()> + Send>>, Backends);
type Backends = &'static [PaneBackend];

const TMUX: Backends = &[PaneBackend::Tmux];
const REAL: Backends = &[PaneBackend::Tmux, PaneBackend::Zellij];
const ALL: Backends = &[PaneBackend::Tmux, PaneBackend::Zellij, PaneBackend::Herdr];

macro_rules! tests {
    ($($test:ident in $backends:ident),* $(,)?) => {
        pub const TESTS: &[$crate::Test] =
            &[$((stringify!($test), |scene| Box::pin($test(scene)), $crate::$backends)),*];
    };
}
use tests;

fn block_on(work: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        tokio::time::timeout(2 * volery_testkit::PATIENCE, work).await.unwrap()
    });
}

fn main() {
    volery_sandbox::run_helper_if_asked(&[
        volery_sandbox::HELPER_ROLES,
        volery_panes::HELPER_ROLES,
    ]);
    composer::run_if_asked();
    lifetime::second_host_if_asked();

    let mut trials = Vec::new();
    for &(name, test, backends) in
        [lifetime::TESTS, saying::TESTS, clis::TESTS].into_iter().flatten()
    {
        for &backend in backends {
            let name = format!("{name}::{}", backend.name());
            // A skip is reported under the thread's name.
            let thread = std::thread::Builder::new().name(name.clone());
            trials.push(Trial::test(name, move || {
                let run = move || Scene::new(backend).map(test).map(block_on);
                thread.spawn(run)?.join().map(drop).map_err(|_| "see the panic above".into())
            }));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
