//! Turns the names that a user gave into the files that are there now.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

/// A file or pipe to read.
pub(super) struct Input {
    pub(super) path: PathBuf,
    /// `None` for a pipe or anything else that can be read only once.
    pub(super) file: Option<Metadata>,
    /// What a checkpoint knows it by.
    pub(super) key: String,
    /// Picks its first task. It depends on no other file, since two tasks may list at different times.
    pub(super) seat: usize,
}

pub(super) fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// What messages call a path.
pub(super) fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".to_owned() } else { path.display().to_string() }
}

/// Puts a path before an error.
pub(super) fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", name(path)))
}

/// Lists the inputs in order. A file that is named twice is read twice, but patterns and
/// directories add only the files that are not listed yet.
pub(super) fn list(paths: &[PathBuf]) -> io::Result<Vec<Input>> {
    let (mut inputs, mut listed) = (Vec::new(), HashMap::<PathBuf, usize>::new());
    for (index, given) in paths.iter().enumerate() {
        for (path, file) in expand(given).map_err(about(given))? {
            let real =
                if file.is_some() { fs::canonicalize(&path).map_err(about(&path))? } else { path.clone() };
            let mut key = name(&real);
            let times = *listed.entry(real).and_modify(|times| *times += 1).or_insert(1);
            let named = path == *given;
            if times > 1 && !(named && file.is_some()) {
                continue;
            } else if times > 1 {
                key = format!("{key} (named {times} times)");
            }
            let seat = if named { index } else { crc32fast::hash(key.as_bytes()) as usize >> 8 };
            inputs.push(Input { path, file, key, seat });
        }
    }
    Ok(inputs)
}

/// The files or the pipe that one name stands for. It is a pattern only if no file has that name.
pub(super) fn expand(given: &Path) -> io::Result<Vec<(PathBuf, Option<Metadata>)>> {
    if is_stdin(given) {
        return Ok(vec![(given.to_owned(), None)]);
    }
    let roots = match (fs::metadata(given), pattern(given)) {
        (Ok(found), _) if found.is_dir() => vec![given.to_owned()],
        (Ok(found), _) => return Ok(vec![(given.to_owned(), found.is_file().then_some(found))]),
        (Err(_), Some(pattern)) => matches(pattern)?,
        (Err(error), None) => return Err(error),
    };
    let mut files = Vec::new();
    for root in roots {
        let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.file_name())) {
            let found = match entry {
                Ok(entry) => fs::metadata(entry.path())
                    .map_err(about(entry.path()))
                    .map(|found| (entry.into_path(), found)),
                // A link to a directory above, whose files are listed anyway.
                Err(error) if error.io_error().is_none() => continue,
                Err(error) => Err(error.into()),
            };
            match found {
                Ok((path, found)) if found.is_file() => files.push((path, Some(found))),
                // A file may go while its directory is being listed.
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }
    Ok(files)
}

pub(super) fn pattern(given: &Path) -> Option<&str> {
    given.to_str().filter(|text| text.contains(['*', '?', '[']))
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

fn matches(pattern: &str) -> io::Result<Vec<PathBuf>> {
    let hidden = |path: &Path| path.iter().filter(|part| is_hidden(part) && *part != ".").count();
    let paths = glob::glob(pattern).map_err(io::Error::other)?;
    let mut paths = paths.collect::<Result<Vec<_>, _>>().map_err(io::Error::other)?;
    // As in a shell, a wildcard does not match a leading dot.
    paths.retain(|path| hidden(path) <= hidden(Path::new(pattern)));
    if paths.is_empty() {
        return Err(io::Error::new(ErrorKind::NotFound, "no file has this name or matches it as a pattern"));
    }
    Ok(paths)
}
