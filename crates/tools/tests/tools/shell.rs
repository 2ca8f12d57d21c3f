//! What `shell.exec` tells the model.

use serde_json::json;
use volery_spec::Tool::Shell;
use volery_testkit::{have, program};

use crate::account::backend;
use crate::scratch::{SECRET, Scratch};

crate::tests! {
    the_text_says_how_the_command_ended,
    cwd_may_be_any_visible_folder,
    a_missing_mount_is_named,
    pitfall_22_a_background_process_does_not_hold_the_call,
    pitfall_23_both_ends_of_both_streams_fit_the_limit,
    pitfall_24_output_is_cut_between_characters,
    no_cut_shows_part_of_a_secret,
    git_works_but_its_config_and_hooks_are_read_only,
}

fn the_text_says_how_the_command_ended() {
    let mut scratch = Scratch::new();
    scratch.context.env.push(("NAME".into(), "ada".into()));
    let run = |command| scratch.ok(Shell, json!({"command": command}));
    assert_eq!(run("printf $NAME; echo no >&2; exit 3"), "ada\n[stderr]\nno\n[exit code 3]");
    assert_eq!(run("kill -TERM $$"), "[killed by signal 15]");
    assert_eq!(run(r"printf 'caf\xE9'"), "caf\u{FFFD}\n[exit code 0]");
    let slow = json!({"command": "echo begun; sleep 600", "timeoutMs": 500});
    scratch.fails(Shell, slow, "begun\n[timed out after 500 ms and was killed]");
}

fn cwd_may_be_any_visible_folder() {
    let scratch = Scratch::new();
    scratch.give("inner/file", "");
    let list = |cwd| json!({"command": "ls", "cwd": cwd});
    assert_eq!(scratch.ok(Shell, list("inner")), "file\n[exit code 0]");
    assert_eq!(scratch.ok(Shell, list("/mnt/reference")), "manual\n[exit code 0]");
    for cwd in ["..", "none", "inner/file"] {
        scratch.fails(Shell, list(cwd), "is not a folder that you can see");
    }
}

fn a_missing_mount_is_named() {
    let mut scratch = Scratch::new();
    scratch.context.mounts[0].source = scratch.root.join("gone");
    scratch.fails(Shell, json!({"command": "true"}), "gone should be mounted but does not exist");
}

fn pitfall_22_a_background_process_does_not_hold_the_call() {
    let text = Scratch::new().ok(Shell, json!({"command": "sleep 600 & echo started"}));
    assert_eq!(text, "started\n[exit code 0]\n[background processes were ended with the call]");
}

fn pitfall_23_both_ends_of_both_streams_fit_the_limit() {
    let scratch = Scratch::new();
    let run = |command| scratch.ok(Shell, json!({"command": command, "maxOutputBytes": 28}));
    let flood = run("seq 999999; seq -f e%g 99999 >&2");
    assert!(crate::overflow::saved_path(&flood).metadata().unwrap().len() < 3 << 20);
    assert_eq!(
        flood.lines().filter(|line| !line.starts_with("[saved")).collect::<Vec<_>>().join("\n"),
        "1\n2\n3\n4\n[truncated: 6888874 bytes omitted]\n999999\n\
         [stderr]\ne1\ne2\ne\n[truncated: 688873 bytes omitted]\ne99999\n[exit code 0]"
    );
    let uneven = run("seq 11; echo no >&2");
    assert!(
        uneven.ends_with("10\n11\n[stderr]\nno\n[exit code 0]") && !uneven.contains("truncated")
    );
}

fn pitfall_24_output_is_cut_between_characters() {
    let scratch = Scratch::new();
    scratch.give("file", "漢🦀".repeat(1000));
    for limit in 1..20 {
        let text = scratch.ok(Shell, json!({"command": "cat file", "maxOutputBytes": limit}));
        assert!(text.contains("[truncated") && !text.contains('\u{FFFD}'), "{text}");
    }
}

fn no_cut_shows_part_of_a_secret() {
    let scratch = Scratch::new();
    scratch.give("file", format!("<{SECRET}{}{SECRET}>", ".".repeat(1000)));
    for limit in (4..62).step_by(3) {
        let text = scratch.ok(Shell, json!({"command": "cat file", "maxOutputBytes": limit}));
        let lines: Vec<_> = text.lines().collect();
        assert_eq!([lines[0], lines[2]], ["<[secret]", "[secret]>"], "{limit}");
    }
}

fn git_works_but_its_config_and_hooks_are_read_only() {
    let sandbox = volery_sandbox::choose(&backend("bubblewrap"));
    if !have("bubblewrap", sandbox.is_ok()) || program("git").is_none() {
        return;
    }
    let mut scratch = Scratch::new();
    let unconfined = std::mem::replace(&mut scratch.context.sandbox, sandbox.unwrap());
    let succeeds = |scratch: &Scratch, command: &str| {
        scratch.ok(Shell, json!({"command": command})).ends_with("[exit code 0]")
    };
    assert!(succeeds(&scratch, "git init && mkdir -p .git/hooks"));
    let work = "git config --global user.name a && git config --global user.email a@b && \
        touch file && git add file && git commit -m a && git switch -c next && git gc";
    assert!(succeeds(&scratch, work));
    let changes = ["git config core.pager x", "touch .git/hooks/pre-commit", "mv .git old"];
    assert_eq!(changes.map(|command| succeeds(&scratch, command)), [false; 3]);
    scratch.context.sandbox = unconfined;
    assert_eq!(changes.map(|command| succeeds(&scratch, command)), [true; 3]);
}
