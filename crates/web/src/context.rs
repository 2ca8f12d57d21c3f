//! Reads a project for a page, so that all of the page shows one state of the journal.

use std::cell::RefCell;

use volery_core::Project;
use volery_project::{BacklogView, StatusView, View};
use volery_server::{HostingState, Problem, ProjectHandle, ProjectRegistry};
use volery_service::Accounts;

use crate::widgets::segment;
use crate::workload::Workload;

/// Everything that a project's page is rendered from.
pub struct PageContext<'a> {
    pub view: &'a View,
    pub project: &'a Project,
    pub status: &'a StatusView,
    pub workload: &'a Workload<'a>,
    pub hosting_state: &'a HostingState,
    /// `/projects/NAME`.
    pub base: &'a str,
    /// `/api/projects/NAME`.
    pub api: &'a str,
    accounts: RefCell<Accounts>,
}

impl PageContext<'_> {
    pub fn account(&self, backlog: &str) -> Result<BacklogView, Problem> {
        Ok(self.accounts.borrow_mut().read(self.view, backlog)?)
    }
}

pub(crate) async fn read_project<T: Send + 'static>(
    project: &ProjectHandle,
    read: impl FnOnce(&PageContext) -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let (hosting_state, base) =
        (project.hosting_state(), format!("/projects/{}", segment(project.name())));
    let reading = project.read(move |view| {
        let (status, api) = (view.status(hosting_state.is_hosted())?, format!("/api{base}"));
        let project = view.project()?;
        read(&PageContext {
            view,
            project: &project,
            workload: &Workload::read(view, &project)?,
            status: &status,
            hosting_state: &hosting_state,
            base: &base,
            api: &api,
            accounts: RefCell::default(),
        })
    });
    reading.await
}

/// Reads every project, in the order of their names. A project that fails does not affect the
/// others.
pub(crate) async fn read_every_project<T: Send + 'static>(
    registry: &ProjectRegistry,
    read: fn(&PageContext) -> Result<T, Problem>,
) -> Vec<(String, Result<T, Problem>)> {
    let mut found = Vec::new();
    for project in registry.projects() {
        found.push((project.name().into(), read_project(&project, read).await));
    }
    found
}
