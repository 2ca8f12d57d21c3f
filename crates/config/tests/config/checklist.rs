//! Backlogs as Markdown checklists.

use volery_spec::{Backlog, BacklogItem};

use crate::backlog::read;
use crate::project::Project;

fn markdown(text: &str) -> Result<Backlog, Vec<String>> {
    read(&Project::empty().file("TODO.md", text), "TODO.md")
}

fn each(text: &str, part: fn(BacklogItem) -> String) -> Vec<String> {
    markdown(text).unwrap().items.into_iter().map(part).collect()
}

fn names(text: &str) -> Vec<String> {
    each(text, |item| item.name)
}

#[test]
fn each_open_item_outside_code_and_comments_is_a_task() {
    let text =
        "- [ ] a\n* [ ] b\n+ [ ] c\n\n1. [ ] d\n\n2) [ ] e\n- [x] f\n- [X] g\n- h\n- [ ](link)

```
- [ ] fenced
```

    - [ ] indented

<!--
- [ ] hidden

- [ ] hidden too
-->
> - [ ] i";
    assert_eq!(names(text), ["a", "b", "c", "d", "e", "i"]);
    assert_eq!(markdown("- [x] Done").unwrap().items, []);
}

#[test]
fn the_objective_is_the_items_source_without_its_margin() {
    let objectives = |text| each(text, |item| item.objective);
    let text = "- [ ] Parse `1w`, *not* ${A}
  and so on
  - a detail
    - [x] done
    - finer
  - [ ] Nested
    more
  - another

  ```
  - [ ] code
  ```

Prose.";
    let parent = "Parse `1w`, *not* ${A}\nand so on\n- a detail\n  - finer\n- another\n\n```\n- [ ] code\n```";
    assert_eq!(objectives(text), ["Nested\nmore", parent]);
    assert_eq!(objectives("> 10. [ ] a\n>     b\n>     > c\n> 11. [ ] d"), ["a\nb\n> c", "d"]);
    assert_eq!(
        objectives("- [ ] a\n\t- b\n\t- [ ] c\n\t\t- d\n\t- e\nlazy"),
        ["c\n- d", "a\n- b\n- e\nlazy"]
    );
    assert_eq!(objectives("- [ ] 語\n\t - [ ] 解\n\t - [ ] c\n\t - d"), ["解", "c", "語\n - d"]);
    assert_eq!(objectives("-   [ ]   a\n    b"), ["a\nb"]);
}

#[test]
fn a_parent_waits_for_its_open_items_and_gives_them_context() {
    let text = "---
defaults: {context: Rust.}
---

- [ ] First
# The `parser`
- [ ] Parent
  second line
  - [ ] Child
  - [x] Ticked
    - [ ] Grandchild

Later
-----
- Plain
  - [ ] Last";
    let told = |it: BacklogItem| {
        format!("{} {} {:?} {}", it.line, it.name, it.after, it.options.context.unwrap())
    };
    assert_eq!(
        each(text, told),
        [
            "5 first [] Rust.",
            "9 child [] Rust.\n\nSection: The parser\nPart of: Parent",
            "11 grandchild [] Rust.\n\nSection: The parser\nPart of: Ticked",
            "7 parent [\"child\", \"grandchild\"] Rust.\n\nSection: The parser",
            "16 last [] Rust.\n\nSection: Later\nPart of: Plain",
        ]
    );
}

#[test]
fn a_name_does_not_depend_on_other_items() {
    let items = [
        "Parse weeks.",
        "Fix C",
        "Fix C++",
        "Add a test for the parser",
        "Add a test for the printer",
        "解析周数",
        "🎉",
        &"語".repeat(100),
    ];
    let lines = items.map(|item| format!("- [ ] {item}\n"));
    let alone = Vec::from_iter(lines.iter().flat_map(|line| names(line)));
    assert_eq!(names(&lines.concat()), alone);
    assert_eq!(alone[..4], ["parse-weeks", "fix-c", "fix-c-a12dd3", "add-a-test-for-the-7f9727"]);
    assert!(
        alone[5] == "解析周数" && alone[6].starts_with("task-") && alone[7].chars().count() < 64
    );
    assert_eq!(names("# New\n- [ ] Parse weeks\n  - Mind ISO 8601."), ["parse-weeks"]);

    let twins = names("- [ ] Test\n  a\n- [ ] Test\n  b");
    assert_ne!(twins[0], twins[1]);
    assert_eq!(names("- [ ] Test\n  b\n- [x] Test\n  a"), twins[1..]);
    let sections = names("# A\n- [ ] Test\n# B\n- [ ] Test");
    assert_ne!(sections[0], sections[1]);
    assert_eq!(names("# A\n- [x] Test\n# B\n- [ ] Test"), sections[1..]);
}

#[test]
fn frontmatter_may_hold_the_keys_of_other_programs() {
    let backlog = markdown(
        "---\ntitle: A\ndate: 2027-01-01\ntags: [a]\ndescription: B\nreviewers: [c]\ninto: night
check: make\nreview: true\n---\n- [ ] A",
    )
    .unwrap();
    assert_eq!(
        (backlog.into.unwrap(), backlog.checks.unwrap()),
        ("night".into(), vec!["make".into()])
    );
    assert!(backlog.review.is_some());
    assert_eq!(names("---\n---\n- [ ] A"), ["a"]);
    assert_eq!(
        markdown("---\nInto: a\nchekcs: b\ndefault: {}\nagent: codex\n---\n- [ ] A").unwrap_err(),
        [
            "2 unknown key `Into` -> `into`",
            "3 unknown key `chekcs` -> `checks`",
            "4 unknown key `default` -> `defaults`",
            "5 unknown key `agent`",
        ]
    );
}

#[test]
fn every_problem_is_reported_in_one_pass() {
    assert_eq!(
        markdown("- [ ] A\n- [ ]\n- [ ] \n- [] B\n- [ ]C\n- [x] A\n- [ ] D\n- [ ]  A\n- [ ]")
            .unwrap_err(),
        [
            "2 this task has no objective",
            "3 this task has no objective",
            "4 this is not a checkbox",
            "5 this is not a checkbox",
            "8 this item is written twice",
            "9 this task has no objective",
        ]
    );
    for text in ["- [ ] A\n-\u{a0}[\u{a0}] B", "- [ ] A\n\u{a0} 1. [ ] B"] {
        assert_eq!(markdown(text).unwrap_err(), ["2 this item has a no-break space"]);
    }
    for text in ["", "# Notes\n- a"] {
        assert_eq!(markdown(text).unwrap_err(), ["1 this backlog has no tasks"]);
    }
    assert_eq!(markdown("---\ninto: a\n- [ ] A").unwrap_err(), ["1 this frontmatter does not end"]);
}

#[test]
fn the_longest_list_loads_and_more_is_refused() {
    let list = |count| {
        String::from_iter((0..count).map(|n| format!("- [ ] Port one of the many modules: {n}\n")))
    };
    assert_eq!(names(&list(10_000)).len(), 10_000);
    assert_eq!(markdown(&list(10_001)).unwrap_err(), ["10001 a backlog has at most 10000 tasks"]);
    assert_eq!(names(&format!("{}[ ] Deep", "- ".repeat(10_000))), ["deep"]);
}

#[test]
fn no_mixture_of_markdown_panics() {
    let pieces = [
        "- ", "1. ", "[ ] ", "[x] ", "[ ]", "[", "\n", "\n", "  ", "\t", "> ", "語", "a", "# ",
        "---", "```", "<!--", "-->", "\u{a0}", "- [ ] ",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let text = String::from_iter(
            (0..random.usize(..30)).map(|_| pieces[random.usize(..pieces.len())]),
        );
        let errors = markdown(&text).err();
        assert!(errors.is_none_or(|it| !it.is_empty()), "{text:?}");
    }
}
