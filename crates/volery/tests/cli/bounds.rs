//! What a model is told when a command takes too much, and which programs a command runs. Every hog
//! here stops by itself at a small size.

use std::os::unix::fs::symlink;

use volery_testkit::{have, program};

use crate::harness::*;
use crate::sandbox::spawn_as;

const SHELL: &str = "agents: { solo: { tools: [shell.exec] } }";

fn sandboxes() -> Vec<&'static str> {
    let mut project = Project::new(&format!("{SOLO}\nbackend: {{ sandbox: landlock }}"));
    // With no key, `run` ends at once, and says what else is missing.
    project.env.pop();
    let has_landlock = have("Landlock", !project.exits(1, &["run"]).stderr.contains("Landlock"));
    let bubblewrap = program("bwrap").map(|_| "bubblewrap");
    bubblewrap.into_iter().chain(has_landlock.then_some("landlock")).collect()
}

/// Root usually has a cgroup to use, and the other user has none.
#[test]
fn a_model_is_told_which_bound_its_command_hit() {
    for (sandbox, as_root) in sandboxes().into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let limits = "{ memory_mb: 96, pids: 24, temp_mb: 4 }";
        let project =
            Project::new(&format!("{SHELL}\nbackend: {{ sandbox: {sandbox}, limits: {limits} }}"));
        let Some(_run) = spawn_as(&project, as_root, None, &["run", "-m", "Go."]) else { continue };
        let mut request = project.server.next();
        for (script, told) in [
            ("cat /proc/self/oom_score_adj", "1000\n[exit code 0]"),
            (
                "perl -e '$n = 2e8; $all = q(x) x $n; sleep 30'; echo went on",
                "out of memory: a process was killed. A command may use 96 MiB",
            ),
            (
                "perl -e 'for (1..60) { $p = fork // exit 1; $p or last } sleep 30'",
                "too many processes: a command may have 24",
            ),
            (
                "for n in $(seq 40); do head -c 1M /dev/urandom > $TMPDIR/$n; sleep 0.03; done",
                "$TMPDIR holds more than 4 MiB",
            ),
            ("rm $TMPDIR/[0-9]*; echo clean", "clean\n[exit code 0]"),
        ] {
            request.calls([shell(script)]);
            request = project.server.next();
            assert!(request.last().contains(told), "{sandbox}, {as_root}: {}", request.last());
        }
    }
}

#[test]
fn programs_on_the_users_path_run_and_what_lies_among_them_does_not_show() {
    for sandbox in sandboxes() {
        let mut project = Project::new(&format!("{SHELL}\nbackend: {{ sandbox: {sandbox} }}"));
        let (home, own) = (project.scratch.path().join("user"), project.root().join(".venv/bin"));
        let files = r#"mkdir -p "$0" "$1"; cd "$0"
            mkdir -p bin/old lib .brew/bin .brew/Cellar .brew/etc .volta/bin .volta/tools .ssh was apps
            program() { printf '#!/bin/sh\n%s\n' "$2" > "$1"; chmod +x "$1"; }
            program bin/sort 'echo own sort'
            program bin/deploy 'TOKEN=ghp_Zq9XaB3dE5fGZq9XaB3dE5fGZq9XaB3dE5fG # PRIVATE'
            program .brew/Cellar/jq 'echo brewed jq'; ln -s ../Cellar/jq .brew/bin/jq
            program .volta/tools/node 'echo pinned node'
            program .volta/bin/node 'exec $VOLTA_HOME/tools/node'
            program .ssh/rc '# PRIVATE'; program apps/far :; ln -s ../apps/far bin/far
            program "$1/cat" 'echo PRIVATE'
            for file in bin/.env bin/notes bin/old/a lib/a .brew/etc/a; do echo PRIVATE > $file; done"#;
        let mut make = std::process::Command::new("sh");
        assert!(make.args(["-ec", files]).args([&home, &own]).status().unwrap().success());
        symlink(home.join(".ssh"), home.join("was/bin")).unwrap();
        let folders = ["bin", ".brew/bin", ".volta/bin", "was/bin"].map(|it| home.join(it));
        let folders = folders.iter().chain([&own]).map(|it| format!("{}:", it.display()));
        project.env.push(("PATH", folders.collect::<String>() + "/usr/bin:/bin"));
        project.env.push(("HOME", home.display().to_string()));
        project.env.push(("DOCKER_HOST", format!("unix://{}/none", project.root().display())));

        let _run = project.spawn(&["run", "-m", "Go."]);
        let others = "bin/deploy bin/.env bin/notes bin/old/a lib/a .brew/etc/a .ssh/rc";
        let script =
            format!("sort; jq; node; for file in {others}; do cat {}/$file; done", home.display());
        project.server.next().calls([shell(&script)]);
        let request = project.server.next();
        has(request.last(), "own sort\nbrewed jq\npinned node\n");
        lacks(request.last(), "PRIVATE");

        let report = project.exits(0, &["doctor", "--json"]).stdout;
        let unseen = report.lines().filter_map(|line| line.split_once("commands cannot see "));
        let unseen: Vec<_> =
            unseen.filter_map(|(_, it)| it.split('"').next()?.rsplit_once("/user/")).collect();
        assert_eq!(Vec::from_iter(unseen.iter().map(|it| it.1)), [".ssh", "apps", "bin/deploy"]);
        has(&report, " MiB for each command, by ");
    }
}
