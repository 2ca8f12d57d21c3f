//! Where a project's root, its config folders and its skills are looked for.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::{SECTIONS, entries, is_state};
use crate::root::{CONFIG_FOLDERS, PROJECT_FILES, git_root, real, resolve};
use crate::{Env, FileDraft};

pub const CONFIG_VARIABLE: &str = "OPENHERON_CONFIG_DIR";
pub const SKILLS_VARIABLE: &str = "EINO_EXT_SKILLS_DIR";
const CUEKIT: &str = ".cuekit";

/// The path in a variable. A relative one starts at `folder`.
pub fn path_in(variable: &str, folder: &Path, env: Env) -> Option<PathBuf> {
    let written = env(variable).filter(|value| !value.trim().is_empty())?;
    Some(real(&resolve(folder, written.as_ref(), env)))
}

/// Where the config folder of this name is, which a variable may have moved.
pub fn config_folder(root: &Path, name: &str, env: Env) -> PathBuf {
    match path_in(CONFIG_VARIABLE, root, env) {
        Some(moved) if name == ".openheron" => moved,
        _ => root.join(name),
    }
}

fn candidates(root: &Path, env: Env) -> IndexSet<PathBuf> {
    CONFIG_FOLDERS.into_iter().map(|name| config_folder(root, name, env)).collect()
}

pub fn is_cuekits(folder: &Path) -> bool {
    folder.ends_with(CUEKIT)
}

/// cuekit leaves a `.cuekit/` with its state wherever it has run, which configures nothing.
pub fn is_config_folder(folder: &Path) -> bool {
    let is_only_state = || entries(folder).is_ok_and(|all| all.iter().all(|it| is_state(&it.0)));
    folder.is_dir() && !(is_cuekits(folder) && is_only_state())
}

/// The folders of the profiles that the user has in every project.
pub fn user_profile_folders(env: Env) -> IndexSet<PathBuf> {
    let absolute = |name| env(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let home = absolute("HOME");
    let config = absolute("XDG_CONFIG_HOME").or_else(|| Some(home.as_ref()?.join(".config")));
    let folders = [home.map(|home| home.join(CUEKIT)), config.map(|config| config.join("volery"))];
    folders.into_iter().flatten().map(|folder| real(&folder.join("agents"))).collect()
}

/// The project's folders that hold only profiles. In the home folder, those are the user's.
pub fn project_profile_folders(root: &Path, env: Env) -> Vec<PathBuf> {
    let mut seen = user_profile_folders(env);
    let others = candidates(root, env).into_iter().filter(|folder| !is_cuekits(folder));
    seen.extend(others.map(|folder| real(&folder.join("agents"))));
    let folders = [root].into_iter().chain(git_root(root)).map(|it| it.join(CUEKIT).join("agents"));
    folders.filter(|folder| seen.insert(real(folder))).collect()
}

/// Lists the project's config folders. One that a variable names is listed even if it is missing,
/// so that reading it reports the error.
pub fn config_folders(root: &Path, env: Env) -> Vec<PathBuf> {
    let named = path_in(CONFIG_VARIABLE, root, env);
    let is_there = |folder: &PathBuf| is_config_folder(folder) || Some(folder) == named.as_ref();
    let mut folders: Vec<_> = candidates(root, env).into_iter().filter(is_there).collect();
    // One folder may be a link to another.
    let mut seen = IndexSet::new();
    folders.retain(|folder| seen.insert(real(folder)));
    folders
}

/// Groups of folders, nearest first. Skills come from the first group in which one exists.
fn skill_candidates(root: &Path, env: Env) -> Vec<Vec<PathBuf>> {
    let own = candidates(root, env).iter().map(|folder| folder.join("skills")).collect();
    let above = |folder: &Path| CONFIG_FOLDERS.map(|name| folder.join(name).join("skills")).into();
    [own].into_iter().chain(root.ancestors().skip(1).map(above)).collect()
}

pub fn skill_folders(root: &Path, env: Env, draft: Option<&FileDraft>) -> Vec<PathBuf> {
    if let Some(named) = path_in(SKILLS_VARIABLE, root, env) {
        return vec![named];
    }
    let exists = |it: &PathBuf| it.is_dir() || draft.is_some_and(|draft| draft.fills(it));
    let existing = |group: Vec<PathBuf>| group.into_iter().filter(exists).collect();
    let mut groups = skill_candidates(root, env).into_iter().map(existing);
    groups.find(|group: &Vec<PathBuf>| !group.is_empty()).unwrap_or_default()
}

/// Every file and folder, existing or not, whose change or creation can alter the next load. Of a
/// folder, only its direct entries matter. `sources` are those of the last load, and the variables
/// that move folders are this process's.
pub fn watched(root: &Path, sources: &[PathBuf]) -> Vec<PathBuf> {
    let env: Env = &crate::variable;
    let mut paths: IndexSet<_> = PROJECT_FILES.iter().map(|name| root.join(name)).collect();
    for folder in candidates(root, env) {
        for section in SECTIONS.iter().filter(|section| **section != "skills") {
            paths.insert(folder.join(section));
            let files = entries(&folder.join(section)).unwrap_or_default();
            paths.extend(files.into_iter().map(|(_, path)| path));
        }
    }
    paths.extend(project_profile_folders(root, env));
    paths.extend(user_profile_folders(env));
    let in_use = skill_folders(root, env, None);
    if env(SKILLS_VARIABLE).is_none() {
        for group in skill_candidates(root, env) {
            let is_last = group.iter().any(|folder| in_use.contains(folder));
            paths.extend(group);
            if is_last {
                break;
            }
        }
    }
    // Other programs write all the time beside the user's own folders, so a missing one is not watched.
    let is_watched = |it: &OtherFolder| it.repository.is_some() || it.path.is_dir();
    let others = other_skill_folders(root, env).into_iter().filter(is_watched);
    for folder in in_use.into_iter().chain(others.map(|it| it.path)) {
        let (skills, groups) = skills_below(&folder, None);
        paths.extend(groups);
        paths.extend(skills.into_iter().map(|(_, skill)| skill.join(SKILL_FILE)));
    }
    for folder in other_agent_folders(root, env).into_iter().filter(is_watched) {
        let (files, groups) = markdown_below(&folder.path);
        paths.extend(groups.into_iter().chain(files));
    }
    paths.insert(root.join(MCP_FILE));
    paths.extend(sources.iter().cloned());
    paths.into_iter().collect()
}

/// The working directory if it has a config folder; else the nearest folder upwards with a project
/// file or `.volery/`; else the Git root; else the working directory.
pub fn find_root(cwd: &Path) -> PathBuf {
    let cwd = real(cwd);
    if CONFIG_FOLDERS.iter().any(|folder| is_config_folder(&cwd.join(folder))) {
        return cwd;
    }
    let is_project = |folder: &&Path| {
        PROJECT_FILES.iter().any(|file| folder.join(file).is_file())
            || folder.join(".volery").is_dir()
    };
    cwd.ancestors().find(is_project).or_else(|| git_root(&cwd)).unwrap_or(&cwd).into()
}

pub const SKILL_FILE: &str = "SKILL.md";
pub const MCP_FILE: &str = ".mcp.json";
/// How many skills or agents are read from one folder, with its groups.
pub const MAX_FOUND: usize = 1000;
const MAX_GROUP_DEPTH: usize = 4;

/// A folder in which another program keeps its sub-agents or skills.
pub struct OtherFolder {
    pub path: PathBuf,
    /// The top of the repository that brought it. `None` if it is the user's own.
    pub repository: Option<PathBuf>,
}

pub fn other_agent_folders(root: &Path, env: Env) -> Vec<OtherFolder> {
    other_folders(root, &[".claude/agents"], env)
}

pub fn other_skill_folders(root: &Path, env: Env) -> Vec<OtherFolder> {
    other_folders(root, &[".agents/skills", ".claude/skills"], env)
}

/// In the root, at the top of its repository, and in the home folder. The nearest is first.
fn other_folders(root: &Path, names: &[&str], env: Env) -> Vec<OtherFolder> {
    let home = env("HOME").map(PathBuf::from).filter(|it| it.is_absolute()).map(|it| real(&it));
    let top = git_root(root).filter(|top| Some(*top) != home.as_deref()).unwrap_or(root);
    let places: IndexSet<_> = [root, top].into_iter().chain(home.as_deref()).collect();
    let mut folders = Vec::new();
    for place in places {
        let repository = (Some(place) != home.as_deref()).then(|| top.to_owned());
        let folder = |name| OtherFolder { path: place.join(name), repository: repository.clone() };
        folders.extend(names.iter().map(folder));
    }
    folders
}

/// What `is_item` picks below a folder, nearest first, and the folders that were searched for it.
fn below(
    top: &Path,
    draft: Option<&FileDraft>,
    is_item: impl Fn(&Path) -> bool,
) -> (Vec<(String, PathBuf)>, Vec<PathBuf>) {
    let (mut items, mut groups) = (Vec::new(), vec![(top.to_owned(), 0)]);
    let mut next = 0;
    while let Some((group, depth)) = groups.get(next).filter(|_| next < MAX_FOUND).cloned() {
        let mut listed = entries(&group).unwrap_or_default();
        draft.inspect(|draft| draft.amend(&group, &mut listed));
        for (name, path) in listed {
            if is_item(&path) {
                items.push((name, path));
            } else if depth < MAX_GROUP_DEPTH && path.is_dir() && name != "node_modules" {
                groups.push((path, depth + 1));
            }
        }
        next += 1;
    }
    items.truncate(MAX_FOUND);
    (items, groups.into_iter().take(MAX_FOUND).map(|(group, _)| group).collect())
}

/// The Markdown files below a folder, and the folders that were searched.
pub fn markdown_below(folder: &Path) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let (files, groups) = below(folder, None, |it| it.extension().is_some_and(|end| end == "md"));
    (files.into_iter().map(|(_, path)| path).collect(), groups)
}

/// The skills' folders by name, and the folders that were searched. A skill in a group takes the
/// group's name too if a nearer one has its own.
pub fn skills_below(
    top: &Path,
    draft: Option<&FileDraft>,
) -> (Vec<(String, PathBuf)>, Vec<PathBuf>) {
    let is_drafted = |file: &Path| draft.is_some_and(|it| it.path == file && it.text.is_some());
    let is_skill = |folder: &Path| {
        let file = skill_file(folder);
        file.symlink_metadata().is_ok() || is_drafted(&file)
    };
    let (mut skills, groups) = below(top, draft, is_skill);
    let mut names = IndexSet::new();
    for (name, path) in skills.iter_mut().filter(|(name, _)| !names.insert(name.clone())) {
        *name = path.strip_prefix(top).unwrap_or(path).to_string_lossy().into_owned();
    }
    (skills, groups)
}

pub fn skill_file(folder: &Path) -> PathBuf {
    let files = [SKILL_FILE, "skill.md"].map(|file| folder.join(file));
    files.into_iter().find(|it| it.exists()).unwrap_or_else(|| folder.join(SKILL_FILE))
}
