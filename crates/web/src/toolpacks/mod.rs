//! The toolpacks, with a form for each UI entry. `assets/toolpacks.js` runs panels and shows results.

mod schema_form;

use maud::{Markup, html};
use volery_spec::{Manifest, Spec, UiEntry, UiKind};

use crate::context::PageContext;
use crate::document::PageResult;
use crate::frame::PathProject;
use crate::tabs::ProjectTab;
use crate::widgets::{empty, plain, segment};

pub(crate) async fn page(project: PathProject) -> PageResult {
    let page = project.page(ProjectTab::Tools, |context| {
        let spec = context.view.spec()?;
        Ok(html! {
            @for (_, pack) in spec.custom_packs() {
                section.stack id={ "pack-" (pack.id) } {
                    h2.title { (plain(&pack.id)) }
                    .columns.top-aligned {
                        @for it in &pack.entries { (entry(context, pack, it)) }
                        @if !pack.tools.is_empty() { (tools(&spec, pack)) }
                    }
                }
            }
            @if spec.custom_packs().next().is_none() {
                section.card { (empty("This project has no toolpack of its own. If a toolpack has `webui` entries, its panels and forms appear here.")) }
            }
        })
    });
    page.await
}

fn entry(context: &PageContext, pack: &Manifest, entry: &UiEntry) -> Markup {
    let is_panel = entry.kind == UiKind::Panel;
    let label = entry.submit_label.as_deref().unwrap_or(if is_panel { "Refresh" } else { "Run" });
    let api = format!("{}/tool-ui/{}/{}", context.api, segment(&pack.id), segment(&entry.id));
    html! {
        form.card id={ "entry-" (pack.id) "-" (entry.id) } data-api=(api)
            data-entry=(if is_panel { "panel" } else { "action" }) {
            div {
                h3 { (plain(&entry.title)) }
                @if let Some(description) = &entry.description { p.muted { (plain(description)) } }
            }
            (schema_form::fields(&entry.input_schema))
            div { button.primary[!is_panel] { (plain(label)) } }
            .outcome.stack data-keep aria-live="polite" {}
        }
    }
}

fn tools(spec: &Spec, pack: &Manifest) -> Markup {
    html! {
        section.card.listing {
            h3 { "Tools for agents" }
            @for tool in &pack.tools {
                .item {
                    .grow { code { b { (plain(&tool.name)) } } p.muted { (plain(&tool.description)) } }
                    .trail {
                        @for (id, agent) in &spec.agents {
                            @if spec.grants_to_own_loop(agent, tool.tool_name()) { span.tag { (plain(id.as_str())) } }
                        }
                    }
                }
            }
        }
    }
}
