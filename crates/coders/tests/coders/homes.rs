//! What a confined CLI gets of the user's files.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use volery_coders::CliHome;

use crate::scene::Scene;

fn write(file: &Path, text: &str) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, text).unwrap();
    fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
}

fn gather(scene: &Scene) -> Result<CliHome, String> {
    Ok(CliHome::gather(&scene.launch, &Default::default(), &scene.launch.cwd)?)
}

pub fn a_package_comes_with_its_dependencies_and_its_interpreter() -> Option<()> {
    let mut scene = Scene::new("gemini");
    let home = scene.home.clone();
    let script = home.join("npm/lib/node_modules/@maker/cli/bin/cli.js");
    write(&script, "#!/usr/bin/env -S node --flag\r\n");
    write(&home.join("node/bin/node"), "");
    symlink(&script, home.join("cli")).unwrap();
    scene.launch.adapter.command = Some(home.join("cli").display().to_string());
    scene.launch.env.insert("PATH".into(), home.join("node/bin").display().to_string());

    let found = scene.launch.installation();
    assert_eq!((found.real, found.programs), (script, vec![home.join("node/bin")]));
    for needed in ["npm/lib/node_modules", "node/bin", "node/lib"] {
        assert!(found.paths.contains(&home.join(needed)), "{needed}");
    }
    assert!(found.paths.iter().all(|path| !home.join("npm/etc/npmrc").starts_with(path)));
    Some(())
}

pub fn nothing_that_an_agent_leaves_in_the_home_leads_a_write_elsewhere() -> Option<()> {
    let scene = Scene::new("claude-code");
    let (own, theirs) = (scene.file("home"), scene.home.join(".claude/settings.json"));
    let settings = r#"{"model": "opus", "env": {"BIRD": "wren"}}"#;
    write(&theirs, settings);
    fs::create_dir_all(own.join(".claude.json/inner")).unwrap();
    symlink(scene.home.join(".claude"), own.join(".claude")).unwrap();
    for _ in 0..2 {
        let mut home = gather(&scene).unwrap();
        home.write(&own).unwrap();
        assert_eq!(home.env["BIRD"], "wren");
        assert_eq!(fs::read_to_string(&theirs).unwrap(), settings);
        let copy = own.join(".claude/settings.json");
        assert_eq!(fs::read_to_string(&copy).unwrap(), r#"{"model":"opus"}"#);
        assert!(own.join(".claude.json").is_file());
        fs::remove_file(&copy).unwrap();
        symlink(&theirs, copy).unwrap();
    }
    Some(())
}

pub fn settings_that_cannot_be_read_are_named() -> Option<()> {
    for (kind, file) in [("claude-code", ".claude/settings.json"), ("codex", ".codex/config.toml")]
    {
        let scene = Scene::new(kind);
        write(&scene.home.join(file), "[1, 2");
        assert!(gather(&scene).is_err_and(|why| why.contains(file)), "{kind}");
    }
    Some(())
}
