//! Which files a command can read and change.

use std::fs;
use std::os::unix::fs::symlink;

use crate::scene::{ALL, CONFINED, MOUNTING, Scene, visible};

crate::tests! {
    files_outside_keep_their_content_mode_and_times in CONFINED,
    files_inside_can_change_in_every_way in ALL,
    a_hidden_path_in_a_readable_folder_stays_hidden in CONFINED,
    a_mount_behind_a_link_of_the_agent_is_refused in ALL,
    an_inherited_descriptor_is_closed in ALL,
    hidden_and_protected_paths_hold_in_a_writable_folder in MOUNTING,
    a_protected_link_brings_nothing_into_view in MOUNTING,
    aliases_keep_their_own_access in MOUNTING,
    a_hidden_path_and_a_read_only_mount_hold_in_a_writable_folder in CONFINED,
}

fn files_outside_keep_their_content_mode_and_times(scene: &Scene) {
    scene.file("shown/file", "text");
    scene.file("unseen", "text");
    let mut command = scene.command("cat ../shown/file");
    command.view.visible.push(visible(&scene.root.join("shown"), None, false));
    assert_eq!(scene.output(command.clone()), "text");
    scene.denies(
        &command,
        &[
            "cat ../unseen",
            "ln -f ../unseen linked",
            "chmod 600 ../unseen",
            "chmod 600 ../shown/file",
            "ln -sf ../shown/file link && chmod 640 link",
            "perl -e 'open F, q(../shown/file); chmod 0644, *F or die'",
            "chown $(id -u) ../shown/file",
            "touch -c -d 2001-01-01 ../shown/file",
            "perl -e 'truncate q(../shown/file), 1 or die'",
            "perl -MFcntl -e 'sysopen F, q(../shown/file), O_RDONLY | O_TRUNC or die'",
            "echo more >> ../shown/file",
            "rm ../shown/file",
        ],
    );
}

fn files_inside_can_change_in_every_way(scene: &Scene) {
    let script = "set -e; mkdir -p a/b; echo 'echo ran' > a/b/run; chmod 750 a/b/run
        touch -d @1000000000 a/b/run; ln -s run a/b/link; touch -h -d @5 a/b/link
        chown $(id -u):$(id -g) a/b/run; cp -a a $TMPDIR/copy; tar cf a.tar -C $TMPDIR copy
        tar xpf a.tar; mv copy/b moved; ln moved/run hard; echo more > /dev/stderr
        moved/link; stat -c '%a %Y' hard moved/link";
    assert_eq!(scene.output(scene.command(script)), "ran\n750 1000000000\n777 5\n");
}

fn a_hidden_path_in_a_readable_folder_stays_hidden(scene: &Scene) {
    scene.file("state/journal", "private");
    scene.file("state/agent/own", "own ");
    scene.file("docs/readme", "public");
    let key = scene.file("docs/key", "private");
    let mut command = scene.command("cd ..; cat state/agent/own docs/readme; : > state/agent/new");
    command.view.visible.push(visible(&scene.root, None, false));
    command.view.visible.push(visible(&scene.root.join("state/agent"), None, true));
    command.view.hidden = vec![scene.root.join("state"), key];
    assert_eq!(scene.output(command.clone()), "own public");
    scene.denies(
        &command,
        &[
            "cat ../state/journal",
            "cat ../docs/key",
            "ls ../state | grep journal",
            ": > ../state/x",
        ],
    );
}

fn a_mount_behind_a_link_of_the_agent_is_refused(scene: &Scene) {
    scene.file("unseen/file", "private");
    symlink("../unseen", scene.workspace.join("data")).unwrap();
    let mut command = scene.command("cat data/file");
    command.view.visible.push(visible(&scene.workspace.join("data"), Some("/mnt/data"), false));
    let error = scene.try_run(command).unwrap_err().to_string();
    assert!(error.contains("work/data, a symlink that agents can change"), "{error}");
}

fn an_inherited_descriptor_is_closed(scene: &Scene) {
    let file = scene.file("unseen", "private");
    let host = scene.host(&std::env::current_exe().unwrap(), "cat <&7 || echo closed");
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", r#"exec "$@" 7< "$0""#]).arg(file).arg(host.get_program());
    assert_eq!(shell.args(host.get_args()).output().unwrap().stdout, b"ready\nclosed\n");
}

fn hidden_and_protected_paths_hold_in_a_writable_folder(scene: &Scene) {
    let mut command = scene.command("cat /workspace/.git/config; : > .git/index; : > keys/other");
    command.view.hidden = vec![scene.file("work/keys/key", "private")];
    scene.file("work/.git/hooks/sample", "");
    command.view.protected =
        vec![scene.file("work/.git/config", "config"), scene.workspace.join(".git/hooks")];
    assert_eq!(scene.output(command.clone()), "config");
    command.script = "! cat /workspace/keys/key && ! echo >> /workspace/.git/config".into();
    assert_eq!(scene.output(command.clone()), "");
    scene.denies(
        &command,
        &[
            "cat keys/key",
            "echo >> .git/config",
            ": > .git/hooks/pre-commit",
            "rm .git/config",
            "mv keys moved",
            "mv .git moved",
        ],
    );
}

fn a_protected_link_brings_nothing_into_view(scene: &Scene) {
    let unseen = scene.file("unseen", "private");
    symlink(unseen, scene.workspace.join("volery.yaml")).unwrap();
    let mut command = scene.command("");
    command.view.protected = vec![scene.workspace.join("volery.yaml")];
    scene.denies(&command, &["cat volery.yaml"]);
}

fn aliases_keep_their_own_access(scene: &Scene) {
    scene.file("all/other/file", "theirs ");
    fs::create_dir(scene.root.join("all/own")).unwrap();
    let mut command = scene.command(
        "echo mine > /artifacts/own/file && ! : > /artifacts/other/new && ! : > /mnt/same/new &&
         : > /workspace/new && cat /artifacts/other/file ../all/own/file /mnt/same/new",
    );
    command.view.visible.extend([
        visible(&scene.root.join("all"), Some("/artifacts"), false),
        visible(&scene.root.join("all/own"), Some("/artifacts/own"), true),
        visible(&scene.workspace, Some("/mnt/same"), false),
        // No mount point can be made here, which must not stop the command.
        visible(&scene.root.join("all"), Some("/usr/share/no-such-folder"), false),
    ]);
    assert_eq!(scene.output(command), "theirs mine\n");
}

fn a_hidden_path_and_a_read_only_mount_hold_in_a_writable_folder(scene: &Scene) {
    let mut command = scene.command("echo own > new; cat new data/file");
    command.view.hidden.push(scene.file("work/key", "private"));
    scene.file("work/data/file", "shown");
    command.view.visible.push(visible(&scene.workspace.join("data"), None, false));
    assert_eq!(scene.output(command.clone()), "own\nshown");
    scene.denies(&command, &["cat key", "echo >> data/file", ": > data/new", "mv key moved"]);
}
