//! `@import(...)`.

use crate::project::Project;

#[test]
fn each_kind_of_file_is_found_from_the_file_that_imports_it() {
    let project = Project::with_models(
        "task: @import(the task, (v2).md) # why\nagents: {pm: @import(team/pm.yaml), w: '@import(${DIR}/w.json)'}",
    )
    .var("DIR", "team")
    .file("the task, (v2).md", "\u{feff}Keep ${HOME}\r\n@import(x)\r\n")
    .file("team/pm.yaml", "prompt: @import(prompts/pm.md)\ncount: @import(count.txt)")
    .file("team/count.txt", "3\n")
    .file("team/prompts/pm.md", "Lead.")
    .file(
        "team/w.json",
        "{\n\t\"prompt\":\"@import(prompts/pm.md)\",\n\t\"count\": ${N:-2},\n\t\"role\": \"\\ud83e\\udd80\\/\"\n}",
    );
    let loaded = project.loaded();
    let (pm, worker) = (&loaded.spec.agents["pm"], &loaded.spec.agents["w"]);
    assert_eq!(loaded.spec.task.as_deref(), Some("Keep ${HOME}\n@import(x)\n"));
    assert_eq!((&*pm.prompt, pm.count), ("Lead.", Some(3)));
    assert_eq!((&*worker.prompt, worker.count, &*worker.role), ("Lead.", Some(2), "🦀/"));
    let read = [
        "volery.yaml",
        "the task, (v2).md",
        "team/pm.yaml",
        "team/prompts/pm.md",
        "team/count.txt",
        "team/w.json",
        "models.yaml",
    ];
    assert_eq!(loaded.sources, read.map(|name| project.path(name)));
}

#[test]
fn bad_imports_are_all_reported_where_they_stand() {
    let project = Project::with_models(
        "task: @import(https://example.invalid/task.md)
agents:
  a: @import(a.yaml)
  b: {prompt: @import(promt.md)}
  c: {prompt: @import(.)}
  d: @import(d.json)
  e:
    prompt: @import(prompt.md) and more",
    )
    .file("prompt.md", "")
    .file("a.yaml", "role: x\nextends: @import(b.yaml)")
    .file("b.yaml", "extends: @import(./a.yaml)")
    .file("d.json", "{\n  // the role\n  \"role\": \"x\"\n}");
    assert_eq!(
        project.errors(),
        [
            "1 a URL cannot be imported",
            "4 cannot import `promt.md`: there is no such file -> `prompt.md`",
            "5 cannot import `.`: it is not a regular file",
            "8 an import must be the whole value",
            "b.yaml:1 the imports form a loop: a.yaml -> b.yaml -> a.yaml",
            "d.json:2 invalid JSON: key must be a string",
        ]
    );
}

fn chain(top: &str, depth: usize) -> Project {
    let link = |project: Project, n: usize| {
        project.file(&format!("{n}.yaml"), format!("extends: [@import({}.yaml)]", n + 1))
    };
    (1..depth).fold(Project::new(top), link).file(&format!("{depth}.yaml"), "task: deep")
}

#[test]
fn imports_nest_32_deep() {
    let top = "extends: [@import(1.yaml)]";
    assert_eq!(chain(top, 32).spec().task.as_deref(), Some("deep"));
    assert_eq!(chain(top, 33).errors(), ["32.yaml:1 imports are nested more than 32 deep"]);
    let seen_before = chain("extends: [@import(20.yaml), @import(1.yaml)]", 33);
    assert_eq!(seen_before.errors(), ["19.yaml:1 imports are nested more than 32 deep"]);
}

#[test]
fn a_script_is_a_map_an_import_or_a_path_and_has_no_placeholders() {
    let replies = "pm: [{delayMs: 5, calls: [{tool: nope, args: {cmdLine: 'echo ${X} $${Y}'}}]}]";
    for script in [format!("{{{replies}}}"), "@import(s.yaml)".into(), "s.yaml".into()] {
        let project = Project::with_models(&format!(
            "agents: {{pm: }}\nbackend: {{runner: {{models: {{providers: {{gw: {{type: script, script: {script}}}}}}}}}}}"
        ));
        let reply = &project.file("s.yaml", replies).provider().script.unwrap()["pm"][0];
        assert_eq!(reply.delay_ms, Some(5));
        assert_eq!(reply.calls[0].args["cmdLine"], "echo ${X} $${Y}");
    }
}
