//! Lays a release build out so that a host maps less of it. Most of a host's memory is its own code.

use std::env::var;
use std::process::Command;

/// The first glibc that reads packed relocations.
const PACKING_GLIBC: [u32; 2] = [2, 36];

fn main() {
    println!("cargo::rerun-if-changed=link/hot.ld");
    println!("cargo::rerun-if-env-changed=MOLD_PATH");
    let is = |name, value| var(name).is_ok_and(|it| it == value);
    // Another linker may know neither flag, and another machine's glibc is not ours to ask.
    let has_own_linker = ["RUSTC_LINKER", "MOLD_PATH"].into_iter().any(|name| var(name).is_ok())
        || var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("link"))
        || !has_known_linker();
    let is_native = ["HOST", "TARGET"].into_iter().all(|name| is(name, "x86_64-unknown-linux-gnu"));
    if !is("PROFILE", "release") || !is_native || has_own_linker {
        return;
    }
    println!("cargo::rustc-link-arg-bins=-T{}/link/hot.ld", env!("CARGO_MANIFEST_DIR"));
    if glibc().is_some_and(|version| version >= PACKING_GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

/// Rust links with its own lld, or where a distribution leaves that out, with the system's `ld`.
fn has_known_linker() -> bool {
    let version = output("ld", "--version").unwrap_or_default();
    version.starts_with("GNU ld ") || version.contains("LLD ")
}

fn glibc() -> Option<[u32; 2]> {
    let text = output("getconf", "GNU_LIBC_VERSION")?;
    let mut numbers = text.trim().strip_prefix("glibc ")?.split('.').map(str::parse);
    Some([numbers.next()?.ok()?, numbers.next()?.ok()?])
}

fn output(program: &str, argument: &str) -> Option<String> {
    String::from_utf8(Command::new(program).arg(argument).output().ok()?.stdout).ok()
}
