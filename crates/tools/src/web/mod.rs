//! Makes the HTTP requests of the web tools, and turns the answers into text.

mod address;
pub(crate) mod convert;
mod download;
mod page;
mod request;
pub(crate) mod search;

pub(crate) use address::{MAX_URL_BYTES, check_url, site_target};
pub(crate) use convert::PageFormat;
pub(crate) use download::HttpExchange;
pub(crate) use page::{text_of, with_limits};
pub(crate) use request::HttpRequest;
pub(crate) use search::{SearchSource, WebQuery};
