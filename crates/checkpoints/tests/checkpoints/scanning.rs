//! What a checkpoint holds.

use std::fs;
use std::path::PathBuf;

use volery_checkpoints::{Error, ObjectId, Omission};

use crate::scene::Scene;

fn paths(scene: &mut Scene) -> Vec<String> {
    let tree = scene.take(None).tree;
    let changes = scene.store.changes(ObjectId::EMPTY, tree).unwrap();
    changes.iter().map(|change| change.path.display().to_string()).collect()
}

#[test]
fn it_has_ignored_files_but_nothing_in_a_cache_a_repository_or_a_hidden_folder() {
    let mut scene = Scene::new();
    scene.write(".gitignore", "\u{feff}out/\r\n.env\r\nnotes\r\n");
    for name in [".env", "notes/a", ".git/HEAD", "node_modules/a", "target/CACHEDIR.TAG", "state/a"]
    {
        scene.write(name, "x");
    }
    (0..1001).for_each(|number| scene.write(&format!("out/{number}"), ""));
    rustix::fs::mkfifoat(rustix::fs::CWD, scene.path("pipe"), 0o666.into()).unwrap();
    assert_eq!(scene.take(None).omitted, [(PathBuf::from("out"), Omission::LargeIgnoredFolder)]);
    assert_eq!(
        paths(&mut scene),
        [".env", ".gitignore", "node_modules", "notes", "notes/a", "out", "target"]
    );
    scene.reopen();
    assert_eq!(scene.take(None).omitted, []);
}

#[test]
fn a_change_of_the_same_size_within_one_tick_of_the_clock_is_seen() {
    let mut scene = Scene::new();
    let mut trees = std::collections::HashSet::new();
    for number in 100..200 {
        scene.write("deep/er/a", &number.to_string());
        assert!(trees.insert(scene.take(None).tree));
    }
}

#[test]
fn the_store_shows_nothing_without_its_key() {
    let mut scene = Scene::new();
    scene.write("secret-name", "Zk8q2LmPw7");
    let tree = scene.take(None).tree;
    let files = fs::read_dir(scene.scratch.path().join("store")).unwrap();
    for bytes in files.filter_map(|file| fs::read(file.unwrap().path()).ok()) {
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains("Zk8q2") && !text.contains("secret-name"));
    }
    fs::remove_file(scene.scratch.path().join("key")).unwrap();
    scene.reopen();
    assert!(matches!(scene.store.get(tree), Err(Error::Gone)));
    assert_eq!(paths(&mut scene), ["secret-name"]);
}

#[test]
fn a_deleted_store_starts_anew() {
    let mut scene = Scene::new();
    scene.write("a/b", "text");
    scene.take(None);
    fs::remove_dir_all(scene.scratch.path().join("store")).unwrap();
    scene.take(None);
    scene.reopen();
    let tree = scene.history().tree_at(scene.last_event()).unwrap();
    assert_eq!(scene.store.changes(ObjectId::EMPTY, tree).unwrap().len(), 2);
}

#[test]
fn a_workspace_past_the_limit_is_refused_before_anything_is_read() {
    let mut scene = Scene::new();
    for number in 0..65 {
        fs::File::create(scene.path(&number.to_string())).unwrap().set_len(32 << 20).unwrap();
    }
    assert!(matches!(scene.workspace.lock().unwrap().take(None), Err(Error::TooLarge)));
    assert!(!scene.scratch.path().join("store/objects.sqlite").exists());
}
