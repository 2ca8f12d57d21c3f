use volery_core::Status;
use volery_project::{Command, ErrorKind, Window};
use volery_runtime::for_user;

use crate::scratch::{Scratch, message};

#[tokio::test]
async fn a_report_that_was_replaced_while_it_was_read_is_not_approved() {
    let scratch = Scratch::new().await;
    let service = for_user(&scratch.dir);
    let shown = || scratch.view().open_report().unwrap().unwrap().1;
    scratch.run_to_report(Command::Run(None)).await;
    let first = shown();
    scratch.run_to_report(Command::RequestChanges(message("Water too."))).await;

    let error = service.answer(Some(&first), Command::Approve).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidState);
    assert_eq!(scratch.view().head().unwrap().status, Status::Submitted);

    let (service, second) = (service.with_key(Some("k1".into())), shown());
    service.answer(Some(&second), Command::Approve).await.unwrap();
    assert_eq!(scratch.view().head().unwrap().status, Status::Completed);
    let again = service.answer(Some(&second), Command::Approve).await.unwrap();
    assert!(again.receipt.created.is_repeat);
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
