//! What is taken back, and what the user keeps.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{Duration, Instant};

use volery_checkpoints::{Obstacle, Omission};

use crate::scene::Scene;

#[test]
fn the_users_edits_stay_whether_they_came_between_turns_or_after() {
    let mut scene = Scene::new();
    scene.write("poem", "one\r\ntwo\r\nthree\r\nfour\r\nfive");
    ["clash", "dropped", "folder/gone"].iter().for_each(|name| scene.write(name, "old\n"));
    scene.turn(1, |it| {
        it.write("poem", "ONE\r\ntwo\r\nthree\r\nfour\r\nfive");
        ["clash", "dropped", "adopted", "new/theirs"]
            .iter()
            .for_each(|name| it.write(name, "agent\n"));
        fs::remove_file(it.path("folder/gone")).unwrap();
    });
    scene.write("poem", "ONE\r\ntwo\r\nThree?\r\nfour\r\nfive");
    scene.turn(2, |it| it.write("poem", "ONE\r\ntwo\r\nThree?\r\nfour\r\nFIVE"));
    ["clash", "adopted", "new/mine"].iter().for_each(|name| scene.write(name, "mine\n"));
    fs::remove_file(scene.path("dropped")).unwrap();
    fs::remove_dir(scene.path("folder")).unwrap();

    let kept = scene.undo_to(1).kept;
    assert_eq!(scene.read("poem").unwrap(), "one\r\ntwo\r\nThree?\r\nfour\r\nfive");
    for name in ["clash", "adopted", "new/mine"] {
        assert_eq!(scene.read(name).unwrap(), "mine\n");
    }
    assert!(["dropped", "folder", "new/theirs"].iter().all(|name| !scene.path(name).exists()));
    assert_eq!(
        Vec::from_iter(kept.keys()),
        ["adopted", "clash", "dropped", "folder/gone"].map(Path::new)
    );
}

#[test]
fn a_file_with_no_copy_is_never_deleted() {
    let mut scene = Scene::new();
    fs::File::create(scene.path("film")).unwrap().set_len(33 << 20).unwrap();
    scene.turn(1, |it| fs::rename(it.path("film"), it.path("moved")).unwrap());
    let kept = scene.undo_to(1).kept;
    assert!(scene.path("moved").exists());
    assert!(matches!(kept[Path::new("moved")], Obstacle::Omitted(Omission::LargeFile { .. })));
    assert!(matches!(kept[Path::new("film")], Obstacle::Lost(_)));
}

#[test]
fn data_that_came_from_a_place_with_no_copy_is_never_deleted() {
    let mut scene = Scene::new();
    fs::File::create(scene.path("table")).unwrap().set_len(33 << 20).unwrap();
    for name in ["lib/.git/HEAD", "node_modules/mine", "env/pyvenv.cfg", "env/kept", "saved"] {
        scene.write(name, "old");
    }
    let written = Instant::now();
    while written.elapsed() < Duration::from_millis(30) {
        scene.write("clock", "");
    }
    scene.turn(1, |it| {
        it.write("table.gz", "packed");
        fs::remove_file(it.path("table")).unwrap();
    });
    scene.turn(2, |it| {
        for (from, to) in [("lib/.git", "lib/git"), ("node_modules/mine", "mine"), ("saved", "b")] {
            fs::rename(it.path(from), it.path(to)).unwrap();
        }
        fs::remove_file(it.path("env/pyvenv.cfg")).unwrap();
        it.write("b", "changed");
    });
    scene.undo_to(1);
    for name in ["lib/git/HEAD", "mine", "env/kept", "saved"] {
        assert_eq!(scene.read(name).unwrap(), "old");
    }
    assert_eq!((scene.read("table.gz").unwrap(), scene.read("b")), ("packed".into(), None));
}

#[test]
fn nothing_is_written_through_a_link_that_took_a_folders_place() {
    let mut scene = Scene::new();
    let outside = scene.scratch.path().join("outside");
    fs::create_dir(&outside).unwrap();
    scene.write("src/a", "old");
    scene.turn(1, |it| fs::remove_file(it.path("src/a")).unwrap());
    fs::remove_dir(scene.path("src")).unwrap();
    symlink(&outside, scene.path("src")).unwrap();
    assert_eq!(scene.undo_to(1).kept[Path::new("src/a")], Obstacle::Edited);
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
}

#[test]
fn after_a_kill_the_agent_is_blamed_only_for_what_changed_until_then() {
    let mut scene = Scene::new();
    ["theirs", "mine", "deleted"].iter().for_each(|name| scene.write(name, "old"));
    let marker = scene.begin(1);
    scene.write("theirs", "half");
    fs::remove_file(scene.path("deleted")).unwrap();
    drop(marker);
    let killed = Instant::now();
    while killed.elapsed() < Duration::from_millis(400) {
        scene.write("mine", "new");
    }
    scene.write("mine", "new");
    scene.reopen();
    assert!(scene.workspace.has_unrecorded_work());
    scene.undo_to(1);
    assert_eq!(
        ["theirs", "mine", "deleted"].map(|it| scene.read(it).unwrap()),
        ["old", "new", "old"]
    );
    assert!(!scene.workspace.has_unrecorded_work());
}

#[test]
fn an_undo_can_be_undone_and_its_turns_then_stand_again() {
    let mut scene = Scene::new();
    scene.turn(1, |it| it.write("a", "1"));
    let first = scene.last_event();
    scene.turn(2, |it| it.write("a", "2"));
    let (second, standing) = (scene.last_event(), |it: &Scene| it.history().standing().count());
    scene.undo_to(first);
    assert_eq!((scene.read("a").unwrap(), standing(&scene)), ("1".into(), 1));
    scene.undo_to(second);
    assert_eq!((scene.read("a").unwrap(), standing(&scene)), ("2".into(), 2));
}
