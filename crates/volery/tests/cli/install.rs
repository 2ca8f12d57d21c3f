//! What a user installs: completions, man pages, and the packages that `packaging/build` makes.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;

use volery_testkit::{have, program};

use crate::harness::*;

const NOBODY: u32 = 65534;

/// `volery` is on its `PATH`.
#[track_caller]
fn run(project: &Project, program: &str, args: &[&str]) -> Ended {
    let folder = Path::new(env!("CARGO_BIN_EXE_volery")).parent().unwrap().display();
    let path = format!("{folder}:{}", std::env::var("PATH").unwrap());
    Process::spawn(project.command_of(program.into(), args).env("PATH", path)).exits(0)
}

#[test]
fn bash_zsh_and_fish_take_their_completions() {
    let Some(_) = program("zsh").and(program("fish")) else { return };
    let project = Project::new("");
    let bash = r#"source <(volery completions bash); read -ra spec < <(complete -p volery)
        try() { COMP_WORDS=(volery "$@"); COMP_CWORD=$#
            "${spec[-2]}" volery "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}"; }
        try task su; try run --n; try run ''; try restore --root ''"#;
    // Where nothing is offered, bash itself completes files, or folders.
    assert_eq!(run(&project, "bash", &["-c", bash]).stdout, "submit\n--new\n\n\n");
    let fish = "volery completions fish | source; complete -C 'volery remove --fo'";
    has(&run(&project, "fish", &["-c", fish]).stdout, "--force\t");
    let zsh =
        "autoload compinit; compinit -uD; source <(volery completions zsh); echo $_comps[volery]";
    assert_eq!(run(&project, "zsh", &["-fc", zsh]).stdout, "_volery\n");
}

#[test]
fn man_shows_every_command_with_exit_codes_environment_and_files() {
    let Some(_) = program("man") else { return };
    let project = Project::new("");
    project.exits(0, &["man", "man/man1"]);
    let page = |name: &str| {
        let shown = run(&project, "env", &["MANWIDTH=200", "man", "--warnings", "-M", "man", name]);
        assert_eq!(shown.stderr, "");
        shown.stdout
    };
    let top = page("volery");
    for part in ["EXIT STATUS", "Needs a person", "ENVIRONMENT", "VOLERY_HOME", "FILES"] {
        has(&top, part);
    }
    let help = project.exits(0, &["--help"]).stdout;
    for heading in ["Set up", "Delegate tasks"] {
        has(&help, &format!("\n{heading}:\n"));
        has(&top, heading);
    }
    for args in [["help"], ["-h"]] {
        assert_eq!(project.exits(0, &args).stdout, help);
    }
    let commands = help.lines().take_while(|line| *line != "Options:");
    let names: Vec<_> =
        commands.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(names.len() > 20);
    for name in names {
        has(&top, &format!("volery-{name}(1)"));
        assert!(project.root().join(format!("man/man1/volery-{name}.1")).exists());
    }
    let submit = page("volery-task-submit");
    has(&submit, "volery task submit [OPTIONS]");
    has(&submit, "--cwd <FOLDER>");
    lacks(&submit, "DESCRIPTION");
}

#[test]
fn the_archive_and_the_deb_each_run_the_demo_for_a_user_with_a_bare_environment() {
    let Some(_) = program("dpkg-shlibdeps").and(program("python3")).and(program("git")) else {
        return;
    };
    if !have("root", rustix::process::geteuid().is_root()) {
        return;
    }
    let project = Project::new("");
    let top = project.scratch.path();
    let build = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../packaging/build");
    let mut command = std::process::Command::new(build);
    command
        .args(["--quick", "--binary", env!("CARGO_BIN_EXE_volery"), "--out"])
        .arg(project.root());
    let built = command.output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let unpack = "sha256sum --check --quiet SHA256SUMS && mkdir ../tar && tar -xf *.tar.gz -C ../tar --strip-components=1 &&
        dpkg-deb --extract *.deb ../deb && dpkg-deb --field *.deb Depends";
    let depends = run(&project, "sh", &["-c", unpack]).stdout;
    has(&depends, "libc6 (>= ");
    has(&depends, "ca-certificates");
    fs::set_permissions(top, fs::Permissions::from_mode(0o755)).unwrap();

    for (name, prefix) in [("tar", top.join("tar")), ("deb", top.join("deb/usr"))] {
        let notices =
            fs::read_to_string(prefix.join("share/doc/volery/THIRD-PARTY-LICENSES")).unwrap();
        for part in ["\ntokio 1.", "Copyright (c) Tokio Contributors", "Apache License"] {
            assert!(notices.contains(part), "{part}");
        }
        assert!(!notices.contains("\ncc 1."), "a crate that only builds others");
        let home = top.join(format!("home-{name}"));
        fs::create_dir(&home).unwrap();
        chown(&home, Some(NOBODY), Some(NOBODY)).unwrap();
        let as_user = |args: &[&str]| {
            let mut command = project.command_of(prefix.join("bin/volery"), args);
            command.env_clear().env("HOME", &home).current_dir(&home).uid(NOBODY).gid(NOBODY);
            Process::spawn(&mut command).exits(0)
        };
        as_user(&["demo"]);
        let state = home.join(".local/state/volery");
        let account = as_user(&["backlog", "status", "-p", "volery-demo"]).stdout;
        has(&account, "3 of 3 tasks have landed on night.");

        // As Go leaves its caches. Root could delete it as it is.
        let locked = state.join("projects/volery-demo/locked");
        fs::create_dir_all(locked.join("inner")).unwrap();
        for folder in [locked.join("inner"), locked] {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
            fs::set_permissions(folder, fs::Permissions::from_mode(0o000)).unwrap();
        }
        has(&as_user(&["backup", "-p", "volery-demo"]).stderr, "left out locked");
        as_user(&["remove", "volery-demo", "--yes"]);
        assert!(!state.join("projects/volery-demo").exists());
    }
}
