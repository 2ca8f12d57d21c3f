//! The back ends that run commands on this machine: `local` and `host`.

mod shared_loopback;
mod spawner;

use futures_util::future::BoxFuture;
use volery_spec::{Backend, BackendKind, LocalSandbox};

pub(crate) use self::spawner::Local;
use crate::backend::{HealthCheck, Owner, SandboxBackend, Severity, Unavailable};
use crate::bounds_health;
use crate::confinement::landlock_abi;
use crate::sandbox::Sandbox;

/// How to make bubblewrap work, in whole sentences.
pub(crate) const BUBBLEWRAP_REMEDY: &str = "Install the `bubblewrap` package, and allow user \
    namespaces. On Ubuntu 24.04 and later, that takes an AppArmor profile: write `abi <abi/4.0>, \
    profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }` to /etc/apparmor.d/bwrap, and run \
    `sudo apparmor_parser -r /etc/apparmor.d/bwrap`.";

/// Bubblewrap or Landlock, as `backend.sandbox` says.
pub(crate) struct LocalBackend;

impl SandboxBackend for LocalBackend {
    fn kind(&self) -> BackendKind {
        BackendKind::Local
    }

    fn open(&self, settings: &Backend, _: Owner) -> Result<Sandbox, Unavailable> {
        let sandbox = match settings.sandbox {
            LocalSandbox::Bubblewrap => bubblewrap()?,
            LocalSandbox::Landlock => landlock(landlock_abi())?,
            LocalSandbox::Auto => strongest_that_works(),
        };
        Ok(sandbox.within(settings.limits))
    }

    fn health<'a>(&self, settings: &'a Backend) -> BoxFuture<'a, Vec<HealthCheck>> {
        let tried = [
            ("bubblewrap", LocalSandbox::Bubblewrap, bubblewrap().err()),
            ("Landlock", LocalSandbox::Landlock, landlock(landlock_abi()).err()),
        ];
        let none_works = tried.iter().all(|(.., fault)| fault.is_some());
        let checks = tried.map(|(name, sandbox, fault)| {
            let is_needed =
                settings.kind == self.kind() && (settings.sandbox == sandbox || none_works);
            match fault {
                None => HealthCheck::ok(name, "works"),
                Some(why) => HealthCheck::unusable(name, is_needed, why.0),
            }
        });
        let mut checks = Vec::from(checks);
        if settings.kind == self.kind() && !none_works {
            checks.extend(bounds_health::memory_and_processes(settings.limits));
            checks.push(bounds_health::temporary_space(settings.limits));
        }
        Box::pin(async { checks })
    }
}

/// No sandbox, because the user asked for none.
pub(crate) struct UnconfinedBackend;

impl SandboxBackend for UnconfinedBackend {
    fn kind(&self) -> BackendKind {
        BackendKind::Unconfined
    }

    fn open(&self, _: &Backend, _: Owner) -> Result<Sandbox, Unavailable> {
        Ok(Sandbox::unconfined())
    }

    fn health<'a>(&self, settings: &'a Backend) -> BoxFuture<'a, Vec<HealthCheck>> {
        let warning = (settings.kind == self.kind()).then(|| {
            HealthCheck::ok("backend.kind", "`host` runs commands with no sandbox")
                .but(Severity::Warning, "remove it, unless this machine is itself disposable")
        });
        Box::pin(async { Vec::from_iter(warning) })
    }
}

impl Sandbox {
    /// No isolation and no probing. Commands still get a clean environment and a supervisor.
    pub fn unconfined() -> Self {
        Self::new(Local::Unconfined, None)
    }

    /// Landlock as a kernel with an older ABI has it, so that tests reach those paths.
    #[doc(hidden)]
    pub fn landlock_up_to(abi: i32) -> Result<Self, Unavailable> {
        landlock(abi.min(landlock_abi()))
    }
}

fn bubblewrap() -> Result<Sandbox, Unavailable> {
    Local::bubblewrap().map(|local| Sandbox::new(local, None)).map_err(|why| {
        Unavailable(format!(
            "bubblewrap does not work here: {why}. {BUBBLEWRAP_REMEDY} Or set `backend.sandbox` to \
             `auto`"
        ))
    })
}

fn landlock(abi: i32) -> Result<Sandbox, Unavailable> {
    Local::landlock(abi).map(|local| Sandbox::new(local, None)).map_err(|why| {
        Unavailable(format!(
            "Landlock does not work here: {why}. It needs Linux 5.13 or later with Landlock \
             enabled; install `bubblewrap` and set `backend.sandbox` to `auto`"
        ))
    })
}

fn strongest_that_works() -> Sandbox {
    let why = match Local::bubblewrap() {
        Ok(local) => return Sandbox::new(local, None),
        Err(why) => why,
    };
    let Ok(local) = Local::landlock(landlock_abi()) else { return Sandbox::unconfined() };
    let notice = format!(
        "Commands run under Landlock, because bubblewrap does not work here: {why}. Landlock \
         cannot stop a change to Git's hooks and settings, so Volery undoes one after the call. \
         {BUBBLEWRAP_REMEDY} To keep Landlock without this notice, set `backend.sandbox` to \
         `landlock`."
    );
    Sandbox::new(local, Some(notice))
}
