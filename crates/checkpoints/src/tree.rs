//! A state of a workspace, as stored listings of folders. These types are a stored format, in which
//! a field or a variant is known by its position.

use std::collections::hash_map::Entry as Slot;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::limits::{LARGEST_FILE, MOST_IGNORED_BYTES, MOST_IGNORED_ENTRIES};
use crate::{Error, ObjectId, Store};

/// What is at a path, apart from what is below it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum TreeNode {
    File {
        mode: u32,
        content: ObjectId,
    },
    Link(Box<[u8]>),
    Folder {
        mode: u32,
    },
    /// Something is there, and the store has no copy.
    Omitted(Omission),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Omission {
    /// The size and the time show that it has changed.
    LargeFile {
        bytes: u64,
        modified: i64,
    },
    LargeIgnoredFolder,
    Unreadable,
    Cache,
}

/// A name, what is there, and the listing below it. A listing is sorted by name.
pub(crate) type ListingEntry<Name, Own> = (Name, Own, ObjectId);
type Listing = BTreeMap<Box<[u8]>, (TreeNode, ObjectId)>;

/// `None` means that nothing is there.
#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub path: PathBuf,
    pub old: Option<TreeNode>,
    pub new: Option<TreeNode>,
}

impl std::fmt::Display for Omission {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::LargeFile { .. } => write!(f, "over {} MiB", LARGEST_FILE >> 20),
            Self::LargeIgnoredFolder => write!(
                f,
                "ignored by Git, and over {MOST_IGNORED_ENTRIES} files or {} MiB",
                MOST_IGNORED_BYTES >> 20
            ),
            Self::Unreadable => f.write_str("unreadable"),
            Self::Cache => f.write_str("a cache, or installed packages"),
        }
    }
}

impl Change {
    /// Why one of its sides is not in the store. Such a change is never made, since either the
    /// content to write is missing, or the content that it would replace would be lost.
    pub fn omission(&self) -> Option<Omission> {
        [&self.old, &self.new].into_iter().find_map(|side| match side {
            Some(TreeNode::Omitted(why)) => Some(*why),
            _ => None,
        })
    }

    /// Whether data of which the store has no copy has gone from this path.
    pub(crate) fn removes_omitted(&self) -> bool {
        matches!(self.old, Some(TreeNode::Omitted(why)) if why != Omission::Cache)
            && !matches!(self.new, Some(TreeNode::Omitted(_)))
    }

    pub fn is_of_folder(&self) -> bool {
        [&self.old, &self.new].into_iter().flatten().all(|it| matches!(it, TreeNode::Folder { .. }))
    }
}

impl Store {
    fn listing(&self, id: ObjectId) -> Result<Listing, Error> {
        if id == ObjectId::EMPTY {
            return Ok(Listing::new());
        }
        let entries: Vec<ListingEntry<Box<[u8]>, TreeNode>> = postcard::from_bytes(&self.get(id)?)?;
        Ok(entries.into_iter().map(|(name, node, below)| (name, (node, below))).collect())
    }

    /// Sorted by path, so a folder comes before what is in it.
    pub fn changes(&self, old: ObjectId, new: ObjectId) -> Result<Vec<Change>, Error> {
        let (mut changes, mut folders) = (Vec::new(), vec![(PathBuf::new(), old, new)]);
        while let Some((folder, old, new)) = folders.pop() {
            if old == new {
                continue;
            }
            let (old, mut new) = (self.listing(old)?, self.listing(new)?);
            let pair = |(name, was): (Box<[u8]>, _)| (Some(was), new.remove(&name), name);
            let mut pairs: Vec<_> = old.into_iter().map(pair).collect();
            pairs.extend(new.into_iter().map(|(name, is)| (None, Some(is), name)));
            for (was, is, name) in pairs.into_iter().filter(|(was, is, _)| was != is) {
                let ((old, old_below), (new, new_below)) = (was.unzip(), is.unzip());
                let change = Change { path: folder.join(OsStr::from_bytes(&name)), old, new };
                if change.omission().is_none() {
                    let [old, new] = [old_below, new_below].map(|it| it.unwrap_or(ObjectId::EMPTY));
                    folders.push((change.path.clone(), old, new));
                }
                changes.extend((change.old != change.new).then_some(change));
            }
        }
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }
}

/// Looks up paths in one tree.
pub(crate) struct TreeReader<'a> {
    store: &'a Store,
    top: ObjectId,
    listings: HashMap<ObjectId, Listing>,
}

impl<'a> TreeReader<'a> {
    pub fn new(store: &'a Store, top: ObjectId) -> Self {
        Self { store, top, listings: HashMap::new() }
    }

    /// All that is below an omitted folder is omitted too.
    pub fn node(&mut self, path: &Path) -> Result<Option<TreeNode>, Error> {
        let (mut node, mut below) = (None, self.top);
        for name in path {
            let listing = match self.listings.entry(below) {
                Slot::Occupied(known) => known.into_mut(),
                Slot::Vacant(slot) => slot.insert(self.store.listing(below)?),
            };
            match listing.get(name.as_bytes()) {
                None => return Ok(None),
                Some((omitted @ TreeNode::Omitted(_), _)) => return Ok(Some(omitted.clone())),
                Some((own, next)) => (node, below) = (Some(own.clone()), *next),
            }
        }
        Ok(node)
    }
}
