//! The tabs of a project's pages.

use crate::icons;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ProjectTab {
    Overview,
    Agents,
    Chats,
    Messages,
    Backlogs,
    Tasks,
    Teams,
    Agenda,
    Tools,
    Artifacts,
    Report,
    Config,
}

/// Each tab with its path, its label, the key that opens it after `g`, and its icon.
pub const TABS: [(ProjectTab, &str, &str, char, &str); 12] = [
    (ProjectTab::Overview, "", "Overview", 'o', icons::OVERVIEW),
    (ProjectTab::Agents, "/agents", "Transcripts", 'r', icons::TRANSCRIPT),
    (ProjectTab::Chats, "/chats", "Chat", 'c', icons::CHAT),
    (ProjectTab::Messages, "/messages", "Messages", 'm', icons::MAIL),
    (ProjectTab::Backlogs, "/backlogs", "Backlogs", 'b', icons::BOARD),
    (ProjectTab::Tasks, "/tasks", "Tasks", 't', icons::TASK),
    (ProjectTab::Teams, "/teams", "Task teams", 'e', icons::TEAM),
    (ProjectTab::Agenda, "/agenda", "Plan and schedules", 's', icons::CALENDAR),
    (ProjectTab::Tools, "/tools", "Toolpacks", 'k', icons::PACK),
    (ProjectTab::Artifacts, "/artifacts", "Artifacts", 'f', icons::FOLDER),
    (ProjectTab::Report, "/report", "Report", 'v', icons::DOCUMENT),
    (ProjectTab::Config, "/config", "Config", 'n', icons::SLIDERS),
];
