//! Where skills are found, and that none vanishes or stops a project.

use volery_spec::{Skill, SkillContext};

use crate::folder::{agent, with_main};
use crate::project::brief;

/// The skill `s`, and the notices without its file's name.
fn load(text: impl AsRef<[u8]>) -> (Option<Skill>, Vec<String>) {
    let file = ".volery/skills/s/SKILL.md";
    let project = with_main("subagents: [w]").file(".volery/agents/w.md", agent(""));
    let loaded = project.file(file, text).loaded();
    let notices =
        brief(&loaded.notices).iter().map(|it| it.strip_prefix(file).unwrap().into()).collect();
    (loaded.spec.skills.get("s").cloned(), notices)
}

#[test]
fn pitfall_29_other_programs_keys_a_byte_order_mark_and_crlf_are_fine() {
    let text = "\u{feff}---\nname: s\ndescription: >\n  Two\n  lines ${X}\nmetadata: {a: [1]}
context: fork\nagent: w\nmodel: openai/m\n---\n\n# Do ${X}\n";
    let (skill, notices) = load(text.replace('\n', "\r\n"));
    let skill = skill.unwrap();
    assert_eq!([&skill.description, &skill.instructions], ["Two lines ${X}", "# Do ${X}"]);
    assert_eq!((skill.context, skill.agent), (SkillContext::Fork, Some("w".into())));
    assert_eq!(skill.model.as_deref(), Some("openai/m"));
    assert!(
        skill.folder.is_some_and(|folder| folder.is_absolute() && folder.ends_with("skills/s"))
    );
    assert_eq!(notices, [""; 0]);
}

#[test]
fn pitfall_28_frontmatter_that_is_not_yaml_is_read_by_lines_and_reported() {
    let (skill, notices) =
        load("---\nname: s\ndescription: Use when: x\n  or y\ncontext: 'fork'\n---\nDo.");
    let skill = skill.unwrap();
    assert_eq!((&*skill.description, skill.context), ("Use when: x or y", SkillContext::Fork));
    assert!(matches!(&notices[..], [one] if one.starts_with(":3 invalid YAML")), "{notices:?}");
}

#[test]
fn a_wrong_setting_is_reported_and_the_skill_stays() {
    for (keys, notice) in [
        ("context: frok", ":3 unknown `context` `frok`, so the skill runs inline -> `fork`"),
        ("agent: w", ":3 `agent` has no effect on a skill that runs inline"),
        (
            "context: fork\nagent: Explore",
            ":4 unknown agent `Explore`, so the skill uses its caller's",
        ),
        (
            "context: fork\nmodel: sonnet",
            ":4 unknown model `sonnet`, so the skill uses its caller's",
        ),
        ("name: other", ":3 this skill is named after its folder, `s`"),
    ] {
        let (skill, notices) = load(format!("---\ndescription: d\n{keys}\n---\nDo."));
        assert!(skill.is_some_and(|skill| skill.agent.is_none() && skill.model.is_none()));
        assert_eq!(notices, [notice]);
    }
    let (skill, notices) = load("# Release\nDo.");
    assert_eq!((&*skill.unwrap().description, notices.len()), ("Release", 1));
    let (skill, notices) = load(format!("---\ndescription: {}\n---\n", "长".repeat(2000)));
    assert_eq!((skill.unwrap().description.chars().count(), notices.len()), (1024, 1));
}

#[test]
fn one_that_cannot_be_read_is_left_out_aloud() {
    for text in [b"caf\xe9".to_vec(), b"---\ndescription: d".to_vec(), vec![b'x'; 300_000]] {
        let (skill, notices) = load(text);
        assert_eq!(skill, None);
        assert!(matches!(&notices[..], [one] if one.contains("`s` is left out")), "{notices:?}");
    }
}

#[test]
fn the_variable_beats_the_config_folder_which_beats_the_nearest_above() {
    let skill = "---\ndescription: d\n---\n";
    let names = |project: &crate::project::Project| {
        project.load_from(None, "a/b").unwrap().spec.skills.into_keys().collect::<Vec<_>>()
    };
    let project = with_main("")
        .file(".volery/skills/far/SKILL.md", skill)
        .file("a/.openheron/skills/near/SKILL.md", skill)
        .file("a/b/.volery/agents/main.md", agent("skills: [naer]"));
    assert_eq!(names(&project), ["near"]);
    assert_eq!(
        brief(&project.load_from(None, "a/b").unwrap().notices),
        [".volery/agents/main.md:3 there is no skill `naer` -> `near`"]
    );
    let project = project.file("a/b/.volery/skills/own/SKILL.md", skill);
    assert_eq!(names(&project), ["own"]);
    let named = project.path(".volery/skills");
    assert_eq!(names(&project.var("EINO_EXT_SKILLS_DIR", named.to_str().unwrap())), ["far"]);
}
