#![allow(clippy::unwrap_used)]

mod credentials;
mod metering;
mod requests;
mod scene;
mod sign_in;
