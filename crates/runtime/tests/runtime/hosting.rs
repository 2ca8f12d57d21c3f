use volery_project::{Command, ErrorKind, Window};
use volery_runtime::{Client, for_user};

use crate::scratch::{Scratch, message};

#[tokio::test]
async fn a_later_host_goes_on_with_the_conversation() {
    let scratch = Scratch::new().await;
    scratch.run_to_report(Command::Run(None)).await;
    assert_eq!(scratch.view().report().unwrap().unwrap(), "Planted.");

    scratch.run_to_report(Command::RequestChanges(message("Water too."))).await;
    assert_eq!(scratch.view().report().unwrap().unwrap(), "Watered.");
}

#[tokio::test]
async fn a_command_with_no_host_is_committed_and_starts_no_agent() {
    let scratch = Scratch::new().await;

    let committed = for_user(&scratch.dir).commit(Command::Run(None)).await.unwrap();

    assert!(!committed.receipt.host_status.hosted);
    assert!(scratch.view().head().unwrap().begun);
    assert!(scratch.view().activations(Window::ALL).unwrap().is_empty());
}

#[tokio::test]
async fn a_second_client_reaches_the_host_and_sees_it_leave() {
    let scratch = Scratch::new().await;
    let mut first = Client::open(&scratch.dir, false).await.unwrap();
    first.go_live().await.unwrap();

    let mut second = Client::open(&scratch.dir, true).await.unwrap();
    assert!(first.is_host() && !second.is_host());
    let receipt = second.send(Command::Send(message("Hello."))).await.unwrap();
    assert_eq!(first.host_status().seq, receipt.host_status.seq);

    first.close().await.unwrap();
    while second.changed().await.is_ok() {}
    assert_eq!(second.send(Command::Start).await.unwrap_err().kind(), ErrorKind::Unavailable);
}

#[tokio::test]
async fn a_refused_command_leaves_no_trace() {
    let scratch = Scratch::new().await;
    let before = scratch.view().last_seq().unwrap();

    let error = for_user(&scratch.dir).commit(Command::Approve).await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::InvalidState);
    assert_eq!(scratch.view().last_seq().unwrap(), before);
}
