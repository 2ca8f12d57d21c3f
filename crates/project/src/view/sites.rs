//! The sites that every agent may reach.

use schemars::JsonSchema;
use serde::Serialize;
use volery_spec::SiteAccess;

use super::View;
use crate::Error;

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "HostView")]
pub struct SiteView {
    pub host: String,
    pub access: SiteAccess,
    /// It is in `backend.network`. Any other is remembered, from the setup or from an approval.
    pub is_configured: bool,
}

impl View {
    pub fn sites(&self) -> Result<Vec<SiteView>, Error> {
        let project = self.project()?;
        let listed = project.spec().backend.network.listed();
        let listed = listed.map(|(access, entry)| (&entry.host().0, access, true));
        let remembered = project.head().sites.iter().map(|(site, access)| (site, *access, false));
        let view = |(host, access, is_configured): (&String, _, _)| SiteView {
            host: host.clone(),
            access,
            is_configured,
        };
        Ok(listed.chain(remembered).map(view).collect())
    }
}
