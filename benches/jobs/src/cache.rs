//! Keeps generated inputs and expected answers on disk, so that a round spends no time on them.
//!
//! The folder is named after the generators' source, so an edit never meets a stale file.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const SOURCES: [&str; 7] = [
    include_str!("ad_events.rs"),
    include_str!("keyed_sum.rs"),
    include_str!("latency.rs"),
    include_str!("lib.rs"),
    include_str!("pipeline.rs"),
    include_str!("tally.rs"),
    include_str!("word_count.rs"),
];

/// The path of the cached file `name`, which `make` fills if it is missing.
pub(crate) fn file(name: &str, make: impl FnOnce() -> Result<String>) -> Result<PathBuf> {
    let version = BuildHasherDefault::<DefaultHasher>::new().hash_one(SOURCES);
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../target/inputs/{version:x}"));
    let path = dir.join(name);
    if !path.exists() {
        fs::create_dir_all(&dir).with_context(|| format!("creating {}", dir.display()))?;
        let mut partial = tempfile::NamedTempFile::new_in(&dir)?;
        partial.write_all(make()?.as_bytes())?;
        partial.persist(&path)?;
    }
    Ok(path)
}

/// Lines of text, held in memory for the rest of the process.
#[derive(Clone, Copy)]
pub struct Lines {
    /// The file that they were read from.
    pub path: &'static Path,
    /// The whole text, of which every line is a slice.
    pub text: &'static str,
    /// The lines, without their ends.
    pub lines: &'static [&'static str],
}

impl Lines {
    pub(crate) fn load(name: &str, make: impl FnOnce() -> String) -> Result<Self> {
        let path = Box::leak(file(name, || Ok(make()))?.into_boxed_path());
        let text: &str = fs::read_to_string(&path)?.leak();
        let lines = text.lines().collect::<Vec<_>>().leak();
        Ok(Self { path, text, lines })
    }

    /// The lines that source `index` of `count` reads.
    pub fn part(self, index: usize, count: usize) -> &'static [&'static str] {
        &self.lines[crate::share(self.lines.len(), index, count)]
    }
}
