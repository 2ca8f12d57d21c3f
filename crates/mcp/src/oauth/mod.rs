//! Signing in to a remote server. rmcp speaks OAuth. Here are the file that keeps a sign-in, and the
//! way back from the browser.

mod login;
mod store;

pub use login::{Login, LoginError};
pub use store::SignIns;
pub(crate) use store::{Renewals, SignIn};
