use volery_panes::{PaneEvent, SendError};

use crate::composer;
use crate::scene::Scene;

crate::tests![
    any_text_arrives_once_and_as_text in ALL,
    pitfall_25_a_swallowed_enter_is_never_success in TMUX,
    pitfall_25_an_enter_that_breaks_the_line_is_never_success in TMUX,
    pitfall_25_a_raced_enter_is_repeated_without_the_text in TMUX,
    pitfall_25_text_under_a_dialog_is_not_sent_twice in TMUX,
    a_dialog_is_left_to_a_person in ALL,
    a_persons_draft_is_not_added_to in TMUX,
    a_program_that_reads_lines_is_heard_only_if_it_reads in TMUX,
];

async fn start(scene: &Scene, enters: &str) {
    let own = std::env::current_exe().unwrap();
    scene
        .pane
        .start(&scene.program(own.to_str().unwrap(), &[composer::FLAG, enters]))
        .await
        .unwrap();
}

fn heard(scene: &Scene) -> Vec<String> {
    scene.read("heard").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

async fn any_text_arrives_once_and_as_text(scene: Scene) {
    assert_eq!(scene.pane.send_text("early").await, Err(SendError::Gone));
    start(&scene, "s").await;
    let long = "一二三 and a long line;\n".repeat(3000) + "end";
    let like_a_dialog = "Which?\n❯ 1. Yes\n  2. No\npress enter";
    let texts = [
        ("-l $(touch x);", "-l $(touch x);"),
        ("a\x1b[201~\r\nb\x03\u{9b}\rc", "a\u{fffd}[201~\nb\u{fffd}\u{fffd}\nc"),
        (" !rm -rf @src", "Message: !rm -rf @src "),
        (like_a_dialog, like_a_dialog),
        (&long, &long),
    ];
    for (text, _) in texts {
        scene.pane.send_text(text).await.unwrap();
    }
    for refused in [" \n", &"x".repeat(300_000)] {
        assert!(matches!(scene.pane.send_text(refused).await, Err(SendError::NoProof(_))));
    }
    assert_eq!(heard(&scene), texts.map(|(_, arrived)| arrived));
    scene.pane.close().await.unwrap();
    assert_eq!(scene.pane.send_text("late").await, Err(SendError::Gone));
}

async fn fails_and_leaves_nothing(scene: Scene, enters: &str) {
    start(&scene, enters).await;
    assert_eq!(
        scene.pane.send_text("one\ntwo").await,
        Err(SendError::NoProof("Enter had no effect".into()))
    );
    scene.pane.send_text("three").await.unwrap();
    assert_eq!(heard(&scene), ["three"]);
}

async fn pitfall_25_a_swallowed_enter_is_never_success(scene: Scene) {
    fails_and_leaves_nothing(scene, "iiis").await;
}

async fn pitfall_25_an_enter_that_breaks_the_line_is_never_success(scene: Scene) {
    fails_and_leaves_nothing(scene, "llls").await;
}

async fn pitfall_25_a_raced_enter_is_repeated_without_the_text(scene: Scene) {
    start(&scene, "isls").await;
    let (one, two) = tokio::join!(scene.pane.send_text("same"), scene.pane.send_text("same"));
    assert_eq!((one, two), (Ok(()), Ok(())));
    assert_eq!(heard(&scene), ["same", "same\n"]);
}

async fn pitfall_25_text_under_a_dialog_is_not_sent_twice(scene: Scene) {
    start(&scene, "ds").await;
    assert!(matches!(scene.pane.send_text("only once").await, Err(SendError::NoProof(_))));
    let person = scene.attach();
    person.sees("Allow it?").await;
    person.presses("1");
    scene.shows("only once").await;
    scene.pane.send_text("only once").await.unwrap();
    assert_eq!(heard(&scene), ["key 1", "only once"]);
}

async fn a_dialog_is_left_to_a_person(scene: Scene) {
    start(&scene, "ds").await;
    let mut watch = scene.pane.watch();
    assert_eq!(watch.next().await, PaneEvent::NoDialog);
    let person = scene.attach();
    person.sees("0 turns").await;
    person.presses("Enter");
    assert_eq!(watch.next().await, PaneEvent::Dialog("Allow it?\n❯ 1. Yes\n2. No".into()));
    assert_eq!(scene.pane.send_text("1").await, Err(SendError::AtDialog));
    person.presses("2");
    assert_eq!(watch.next().await, PaneEvent::NoDialog);
    scene.pane.send_text("go on").await.unwrap();
    assert_eq!(heard(&scene), ["key 2", "go on"]);
}

async fn a_persons_draft_is_not_added_to(scene: Scene) {
    start(&scene, "s").await;
    let person = scene.attach();
    person.sees("0 turns").await;
    person.presses("mine");
    scene.shows("mine").await;
    assert!(matches!(scene.pane.send_text("ours").await, Err(SendError::NoProof(_))));
    assert_eq!(scene.pane.screen(1).await.unwrap(), "┃ mine");
}

async fn a_program_that_reads_lines_is_heard_only_if_it_reads(scene: Scene) {
    scene.start_sh("echo ready; read -r line; echo \"got $line.\"; sleep 600").await;
    scene.pane.send_text("one\ntwo").await.unwrap();
    scene.shows("got one two.").await;
    assert!(matches!(scene.pane.send_text("three").await, Err(SendError::NoProof(_))));
}
