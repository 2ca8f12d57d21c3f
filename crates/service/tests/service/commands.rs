use volery_core::Status;
use volery_project::{Command, ErrorKind, Window};
use volery_runtime::for_user;
use volery_service::{Shown, report_hash};

use crate::scratch::{Scratch, message};

#[tokio::test]
async fn a_report_that_was_replaced_while_it_was_read_is_not_approved() {
    let scratch = Scratch::new().await;
    let service = for_user(&scratch.dir);
    let shown = || Shown::Report(report_hash(&scratch.view().report().unwrap().unwrap()));
    scratch.run_to_report(Command::Run(None)).await;
    let first = shown();
    scratch.run_to_report(Command::RequestChanges(message("Water too."))).await;

    let error = service.answer(first, Command::Approve).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidState);
    assert_eq!(scratch.view().head().unwrap().status, Status::Submitted);

    service.answer(shown(), Command::Approve).await.unwrap();
    assert_eq!(scratch.view().head().unwrap().status, Status::Completed);
}

#[tokio::test]
async fn a_command_with_a_key_happens_once_and_the_key_fits_no_other() {
    let scratch = Scratch::new().await;
    let service = for_user(&scratch.dir).with_key(Some("k1".into()));
    let send = async |text| service.commit(Command::Send(message(text))).await;

    let first = send("Hello.").await.unwrap().receipt.created;
    let again = send("Hello.").await.unwrap().receipt.created;

    assert_eq!((first.is_repeat, again.is_repeat), (false, true));
    assert_eq!(first.message, again.message);
    assert_eq!(send("Goodbye.").await.unwrap_err().kind(), ErrorKind::KeyReused);
    assert_eq!(scratch.view().messages(Window::ALL).unwrap().len(), 1);
}
