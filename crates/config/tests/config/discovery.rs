//! The root, the name, and what stands at a root.

use volery_config::{Source, find_root, load, valid_name};
use volery_spec::Tool;

use crate::project::{Project, brief};

const POLICY: &str = ".openheron/policy/permissions.yaml";

#[test]
fn the_root_is_found_by_rank() {
    let tree = Project::empty()
        .file("repo/.git", "")
        .file("repo/plain/x", "")
        .file("repo/heron/.openheron/x", "")
        .file("repo/heron/below/x", "")
        .file("repo/team/.cuekit.yaml", "")
        .file("repo/team/vendored/.git/x", "")
        .file("repo/team/own/.volery/x", "")
        .file("repo/team/own/below/x", "");
    for (cwd, root) in [
        ("repo/plain", "repo"),
        ("repo/heron", "repo/heron"),
        ("repo/heron/below", "repo"),
        ("repo/plain/../team/vendored", "repo/team"),
        ("repo/team/own/below", "repo/team/own"),
    ] {
        assert_eq!(find_root(&tree.path(cwd)), tree.path(root));
    }
}

#[test]
fn a_given_file_stands_alone_in_its_folder() {
    let project = Project::empty().file("a/volery.yaml", "task: other").file("a/t.yml", "name: t");
    let loaded = project.load_from(Some("a/t.yml"), "").unwrap();
    assert_eq!((loaded.root, loaded.spec.task), (project.path("a"), None));
    assert_eq!(
        brief(&project.load_from(Some("b.yaml"), "").unwrap_err()),
        ["b.yaml cannot read `b.yaml`: there is no such file"]
    );
    let project = project.file(".git", "");
    assert_eq!(
        project.errors(),
        [format!(" there is no configuration in {}", project.root().display())]
    );
}

#[test]
fn two_project_files_merge_unless_they_clash() {
    let project = Project::new("name: a\nlimits: {concurrentActivations: 2}")
        .file(".cuekit.yaml", "task: t\nlimits: {concurrent_activations: 2}");
    assert_eq!((&*project.spec().name, project.spec().task.as_deref()), ("a", Some("t")));
    assert_eq!(
        project.file(".cuekit.yaml", "\nname: b").errors(),
        [".cuekit.yaml:2 this differs from the value at volery.yaml:1"]
    );
}

#[test]
fn the_default_name_tells_copies_apart() {
    let project = Project::empty()
        .file("My app!/volery.yaml", "")
        .file("a/volery.yaml", "project: {id: shop}")
        .file("b/volery.yaml", "project: {id: shop}");
    let name = |cwd| project.load_from(None, cwd).unwrap().spec.name;
    let label =
        |cwd| name(cwd).rsplit_once('-').map(|(label, hash)| (label.to_owned(), hash.len()));
    assert_eq!(
        [label("My app!"), label("a")],
        [Some(("My-app".into(), 8)), Some(("shop".into(), 8))]
    );
    assert_eq!(name("a"), name("b/../a"));
    assert_ne!(name("a"), name("b"));
}

#[test]
fn a_name_is_one_safe_path_component() {
    for name in ["", ".", "..", "a/b", "a\\b", "-p", "a b", "a\n", &"x".repeat(129)] {
        assert!(valid_name(name).is_err(), "{name:?}");
    }
    assert_eq!(valid_name("Démo_2.项目-x"), Ok(()));
    assert_eq!(
        Project::new("name: ../x\nproject: {id: a b}").errors(),
        ["1 invalid project name `../x`", "2 invalid project id `a b`"]
    );
    let project = Project::new("name: own");
    let named = |name: &str| {
        load(&Source { file: None, cwd: project.root(), name: Some(name.into()) }, &project.env())
    };
    assert_eq!(named("other").unwrap().spec.name, "other");
    assert_eq!(brief(&named("/x").unwrap_err()), [" invalid project name `/x`"]);
}

#[test]
fn permissions_come_from_the_policy_file() {
    let project = Project::empty().file(POLICY, "ask: [write_file]\ndeny: [execute]");
    let loaded = project.loaded();
    assert!(loaded.spec.permissions.withholds(&Tool::Shell.into()));
    assert_eq!(loaded.spec.permissions.ask, Some(vec!["write_file".into()]));
    assert_eq!(loaded.sources, [project.path(POLICY)]);

    let project = project.file("volery.yaml", volery_config::render(&loaded.spec));
    assert_eq!(project.spec(), loaded.spec);
    assert_eq!(
        project.file("volery.yaml", "permissions: {deny: [execute]}").errors(),
        [format!("1 these permissions differ from those in {POLICY}")]
    );
}

#[test]
fn mistakes_in_the_policy_folder_are_errors() {
    let project = Project::new("name: a")
        .file(POLICY, "denny: []\nask: [wirte_file]")
        .file(".openheron/policy/permissions.yml", "");
    assert_eq!(
        project.errors(),
        [
            ".openheron/policy/permissions.yml unknown policy file `permissions.yml` -> `permissions.yaml`".into(),
            format!("{POLICY}:1 unknown key `denny` -> `deny`"),
            format!("{POLICY}:2 unknown tool `wirte_file` -> `write_file`"),
        ]
    );
}
