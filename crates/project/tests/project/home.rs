use std::fs;

use volery_project::{ErrorKind, Origin};

use crate::scratch::Scratch;

#[test]
fn a_name_stays_bound_to_its_root() {
    let scratch = Scratch::new();
    let elsewhere = Origin { root: scratch.folder.path().into(), ..scratch.origin.clone() };

    let error = scratch.home.register("garden", &elsewhere).unwrap_err();

    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.to_string().contains("--project"), "{error}");
    assert_eq!(scratch.dir.origin().unwrap(), scratch.origin);
}

#[test]
fn a_name_cannot_lead_out_of_the_state_folder() {
    let scratch = Scratch::new();
    for name in ["../garden", "a/b", ".hidden", ""] {
        assert!(scratch.home.register(name, &scratch.origin).is_err(), "{name:?}");
    }
    assert_eq!(scratch.home.projects().len(), 1);
}

#[test]
fn a_misspelt_name_gets_the_nearest() {
    let error = Scratch::new().home.named("gardn").unwrap_err();
    assert!(error.to_string().contains("Did you mean `garden`?"), "{error}");
}

#[test]
fn a_project_is_found_from_its_root_and_not_from_beside_it() {
    let scratch = Scratch::new();
    let beside = scratch.folder.path().join("beside");
    fs::create_dir(&beside).unwrap();

    assert_eq!(scratch.home.projects_at(&scratch.origin.root).len(), 1);
    assert!(scratch.home.projects_at(&beside).is_empty());
}

#[test]
fn one_holder_has_the_lock_at_a_time() {
    let scratch = Scratch::new();
    let dir = &scratch.dir;
    let held = dir.try_lock().unwrap();
    assert!(held.is_some());
    assert!(dir.try_lock().unwrap().is_none());
    drop(held);
    assert!(dir.try_lock().unwrap().is_some());
}
