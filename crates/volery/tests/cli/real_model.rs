//! Opt-in: needs a model server that can call tools. CONTRIBUTING.md gives the command.

use volery_testkit::Dialect;

use crate::harness::*;

#[test]
#[ignore = "set VOLERY_TEST_MODEL_URL, and pass --ignored"]
fn over_chat_completions() {
    a_real_model_calls_a_tool_and_its_answer_reaches_the_user(Dialect::Chat);
}

#[test]
#[ignore = "set VOLERY_TEST_MODEL_URL, and pass --ignored"]
fn over_responses() {
    a_real_model_calls_a_tool_and_its_answer_reaches_the_user(Dialect::Responses);
}

#[test]
#[ignore = "set VOLERY_TEST_MODEL_URL, and pass --ignored"]
fn over_messages() {
    a_real_model_calls_a_tool_and_its_answer_reaches_the_user(Dialect::Anthropic);
}

#[expect(clippy::print_stdout, reason = "whoever opts in wants to read what the model did")]
fn a_real_model_calls_a_tool_and_its_answer_reaches_the_user(dialect: Dialect) {
    let variable = |name| std::env::var(name).ok();
    let mut project = Project::new(&format!(
        "task: null
agents: {{ reader: {{ workspace: project, tools: [file.read] }} }}
backend:
  runner:
    maxIterations: 6
    models:
      providers: {{ mock: {{ type: {} }} }}
      presets: {{ main: {{ model: '{}', temperature: 0 }} }}",
        dialect.name(),
        variable("VOLERY_TEST_MODEL").unwrap_or("default".into())
    ));
    project.env.push((
        "MODEL_URL",
        variable("VOLERY_TEST_MODEL_URL").expect("VOLERY_TEST_MODEL_URL is not set"),
    ));
    project.env.extend(variable("VOLERY_TEST_MODEL_KEY").map(|key| ("MODEL_KEY", key)));
    project.write("note.txt", "The password is kingfisher.\n");

    // A slow model may be silent for longer than the harness waits.
    let ended = project
        .command(&["run", "-m", "Read the file at the path \"./note.txt\". What is the password?"])
        .output()
        .unwrap();
    println!(
        "{}\n{}",
        String::from_utf8_lossy(&ended.stderr),
        project.exits(0, &["history", "reader"]).stdout
    );
    assert_eq!(ended.status.code(), Some(0));
    assert!(project.column(&["history", "reader"], "name").contains(&"file_read".into()));
    has(&String::from_utf8_lossy(&ended.stdout).to_lowercase(), "kingfisher");
}
