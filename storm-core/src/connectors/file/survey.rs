//! One look at the files that a following spout could be asked to read.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::listing::{self, about};
use super::trail::{FileId, file_id};

/// A file that was there.
pub(super) struct Found {
    pub(super) path: PathBuf,
    pub(super) file: Metadata,
    /// One of the user's names or patterns stands for it.
    pub(super) asked: bool,
}

impl Found {
    pub(super) fn id(&self) -> FileId {
        file_id(&self.file)
    }

    pub(super) fn open(&self) -> io::Result<Option<File>> {
        open(&self.path, self.id())
    }
}

/// `None` if the path no longer leads to that file.
pub(super) fn open(path: &Path, id: FileId) -> io::Result<Option<File>> {
    let file = File::open(path).and_then(|file| Ok((file_id(&file.metadata()?) == id).then_some(file)));
    or_none(file).map_err(about(path))
}

/// Takes what has just gone for nothing.
fn or_none<T: Default>(result: io::Result<T>) -> io::Result<T> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(T::default()) } else { Err(error) })
}

/// The names of which `path` could be a rotation: `app.log` for `app.log.1` or `app.log-2024-05-01`.
pub(super) fn originals(path: &Path) -> impl Iterator<Item = PathBuf> {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let suffix = name.trim_end_matches(|c: char| c.is_ascii_digit() || ".-_".contains(c)).len();
    let cuts = (suffix.max(1)..name.len())
        .filter(|&at| matches!(name.as_bytes()[at..], [b'.' | b'-', b'0'..=b'9', ..]));
    cuts.map(|at| path.with_file_name(&name[..at]))
}

/// The files that `given` stands for, those at the `known` paths, the rotations of both, and any
/// file beside them with one of the `sought` ids. Each comes once, the oldest first.
pub(super) fn survey<'a>(
    given: &[PathBuf],
    known: impl Iterator<Item = &'a Path>,
    sought: &HashSet<FileId>,
) -> io::Result<Vec<Found>> {
    let mut found = Vec::new();
    for given in given {
        for (path, file) in or_none(listing::expand(given)).map_err(about(given))? {
            let pipe = "a pipe cannot be followed: without `follow` it is read for as long as it lasts";
            let file = file.ok_or_else(|| about(given)(io::Error::other(pipe)))?;
            found.push(Found { path, file, asked: true });
        }
    }

    let asked = found.iter().map(|found| &found.path).chain(given).cloned();
    let names: HashSet<_> = asked.chain(known.map(Path::to_owned)).collect();
    for directory in names.iter().filter_map(|name| name.parent()).collect::<BTreeSet<_>>() {
        let entries =
            fs::read_dir(Path::new(".").join(directory)).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        for entry in or_none(entries).map_err(about(directory))? {
            let path = directory.join(entry.file_name());
            let related = names.contains(&path) || originals(&path).any(|original| names.contains(&original));
            if (related || !sought.is_empty())
                && let Ok(file) = fs::metadata(&path)
                && file.is_file()
                && (related || sought.contains(&file_id(&file)))
            {
                found.push(Found { path, file, asked: false });
            }
        }
    }

    let mut seen = HashSet::new();
    found.retain(|found| seen.insert(found.id()));
    found.sort_by_cached_key(|found| {
        let rotated = originals(&found.path).any(|original| names.contains(&original));
        // Of two that are as old, `app.log.2` comes before `app.log.1`.
        (found.file.modified().ok(), !rotated, rotated.then(|| std::cmp::Reverse(found.path.clone())))
    });
    Ok(found)
}
