//! The state directory: which snapshots are in it, and how one is added without risk to the last.
//!
//! A snapshot exists once its manifest does, and that is linked into place only when all else is
//! on disk. Manifests have consecutive serial numbers and a link never replaces a file, so of two
//! writers that have seen the same manifests only one can add the next. The other is fenced off,
//! with or without the lock: a new writer takes over by saving a snapshot.

use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::Store;
use super::format::{self, FORMAT, Unreadable};
use crate::component::describe::Hook;
use crate::runtime::Error;
use crate::runtime::snapshot::Snapshot;
use crate::topology::Topology;

/// A file of ours: `snapshot-SERIAL.json`, or `snapshot-SERIAL-CHECKPOINT-RANDOM.{state,tmp}`.
struct Listed {
    path: PathBuf,
    serial: u64,
    /// `None` for a manifest.
    checkpoint: Option<u64>,
}

impl Listed {
    fn parse(path: PathBuf) -> Option<Self> {
        let (stem, extension) = path.file_name()?.to_str()?.strip_prefix("snapshot-")?.split_once('.')?;
        let (serial, checkpoint) = match (&stem.split('-').collect::<Vec<_>>()[..], extension) {
            ([serial], "json") => (serial.parse().ok()?, None),
            ([serial, checkpoint, _], "state" | "tmp") => {
                (serial.parse().ok()?, Some(checkpoint.parse().ok()?))
            }
            _ => return None,
        };
        Some(Self { path, serial, checkpoint })
    }

    fn is_manifest(&self) -> bool {
        self.checkpoint.is_none()
    }

    fn remove(&self) {
        // It only takes up room, and the next checkpoint tries again.
        if let Err(error) = fs::remove_file(&self.path) {
            tracing::warn!("cannot remove {}: {error}", self.path.display());
        }
    }
}

pub(super) fn refuse(directory: &Path, problem: impl std::fmt::Display) -> Error {
    Error::State(format!("state directory {}: {problem}", directory.display()))
}

/// Our files, newest first.
fn list(directory: &Path) -> Result<Vec<Listed>, Error> {
    let paths = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let paths: Vec<_> = paths.map_err(|error| refuse(directory, format_args!("cannot list it: {error}")))?;
    let mut files: Vec<_> = paths.into_iter().filter_map(Listed::parse).collect();
    files.sort_by_key(|file| std::cmp::Reverse(file.serial));
    Ok(files)
}

/// The serial number of the newest manifest, or 0.
fn newest(files: &[Listed]) -> u64 {
    files.iter().find(|file| file.is_manifest()).map_or(0, |file| file.serial)
}

/// The newest whole snapshot of a directory.
pub(super) struct Found {
    serial: u64,
    pub(super) topology: String,
    pub(super) snapshot: Snapshot,
    /// What is wrong with each newer one.
    pub(super) damaged: Vec<String>,
}

/// Reads a directory that a running job may be writing to.
pub(super) fn find(directory: &Path) -> Result<Option<Found>, Error> {
    loop {
        let files = list(directory)?;
        let found = find_among(directory, &files);
        // What looked damaged may only have been removed since it was listed.
        let whole = matches!(&found, Ok(Some(found)) if found.damaged.is_empty());
        if whole || newest(&list(directory)?) == newest(&files) {
            return found;
        }
    }
}

fn find_among(directory: &Path, files: &[Listed]) -> Result<Option<Found>, Error> {
    let mut damaged = Vec::new();
    for file in files.iter().filter(|file| file.is_manifest()) {
        let name = file.path.file_name().unwrap_or_default().display();
        match format::read(&file.path) {
            Ok((topology, snapshot)) => {
                return Ok(Some(Found { serial: file.serial, topology, snapshot, damaged }));
            }
            Err(Unreadable::Damaged(how)) => damaged.push(format!("{name} is damaged ({how})")),
            Err(Unreadable::Io(error)) => {
                return Err(refuse(directory, format_args!("cannot read {name}: {error}")));
            }
            Err(Unreadable::Later(format)) => {
                let problem = format!(
                    "{name} is in format {format}, and this program reads formats up to {FORMAT}: \
                     build it with the later storm-core that wrote the snapshot"
                );
                return Err(refuse(directory, problem));
            }
        }
    }
    // Only a crash in the very first checkpoint leaves state files without any manifest.
    if damaged.is_empty() && files.iter().any(|file| file.serial > 1) {
        damaged.push("its manifests are missing".to_owned());
    }
    if damaged.is_empty() {
        return Ok(None);
    }
    let problem = format!(
        "no snapshot is whole: {}. Restore the directory from a backup, or empty it to start from zero",
        damaged.join(", ")
    );
    Err(refuse(directory, problem))
}

/// Why going back past a checkpoint that was complete would give a wrong result, if it would.
fn irreversible(topology: &Topology) -> Option<String> {
    topology.nodes.iter().find_map(|node| {
        let (name, description) = (&node.name, &node.description);
        if description.spout {
            let lost = || format!("`{name}` saves no position, so what it has read since would be lost");
            description.task_state.is_none().then(lost)
        } else {
            let repeated = || format!("`{name}` may have committed output since, and would write it again");
            description.has(Hook::Commit).then(repeated)
        }
    })
}

/// Makes the names in a directory durable.
fn sync_names(directory: &Path) -> io::Result<()> {
    // Windows cannot open a directory as a file.
    if cfg!(unix) { File::open(directory)?.sync_all() } else { Ok(()) }
}

fn create(directory: &Path) -> io::Result<()> {
    let directory = std::path::absolute(directory)?;
    let missing = directory.ancestors().take_while(|path| !path.exists()).count();
    fs::create_dir_all(&directory)?;
    directory.ancestors().skip(1).take(missing).try_for_each(sync_names)
}

/// What a writer has seen of its directory.
struct Known {
    /// The serial number of the newest manifest, and of the newest that is known to be whole.
    newest: u64,
    whole: u64,
    checkpoint: u64,
}

pub(crate) struct Directory {
    path: PathBuf,
    topology: String,
    irreversible: Option<String>,
    known: Mutex<Known>,
    lock: File,
}

impl Directory {
    /// Creates the directory if need be, and keeps other runs out of it until this is dropped.
    pub(crate) fn open(path: &Path, topology: &Topology) -> Result<Self, Error> {
        Self::open_as(path, topology, false)
    }

    /// With `successor`, a holder of the lock is taken for a frozen predecessor, and fenced off.
    pub(crate) fn open_as(path: &Path, topology: &Topology, successor: bool) -> Result<Self, Error> {
        let lock = create(path)
            .and_then(|()| File::options().create(true).append(true).open(path.join("lock")))
            .map_err(|error| refuse(path, format_args!("cannot use it: {error}")))?;
        let alone = match lock.try_lock() {
            Ok(()) => true,
            Err(TryLockError::WouldBlock) if successor => false,
            Err(TryLockError::WouldBlock) => {
                return Err(refuse(path, "another run is using it: stop that, or use another directory"));
            }
            Err(TryLockError::Error(error)) => {
                return Err(refuse(path, format_args!("cannot lock it: {error}")));
            }
        };
        let files = list(path)?;
        let checkpoint = files.iter().filter_map(|file| file.checkpoint).max().unwrap_or(0);
        let known = Known { newest: newest(&files), whole: 0, checkpoint };
        // A job that dies in every checkpoint must not fill the disk with what it had begun.
        if alone && files.iter().all(|file| file.serial <= known.newest + 1) {
            files.iter().filter(|file| file.serial > known.newest).for_each(Listed::remove);
        }
        let directory = Self {
            path: path.to_owned(),
            topology: topology.name.clone(),
            irreversible: irreversible(topology),
            known: Mutex::new(known),
            lock,
        };
        if !alone {
            // A copy of the newest snapshot takes the serial number that the other would write next.
            let empty = || Snapshot { version: topology.state_version(), ..Snapshot::default() };
            directory.save(&directory.load()?.unwrap_or_else(empty))?;
        }
        Ok(directory)
    }

    /// Writes a snapshot's state file and, under a temporary name, its manifest.
    fn prepare(&self, snapshot: &Snapshot, state: &str, temporary: &Path) -> io::Result<()> {
        let mut file = File::create_new(self.path.join(state))?;
        let text = format::write(snapshot, &self.topology, state, &mut file)?;
        file.sync_all()?;
        let mut manifest = File::create_new(temporary)?;
        manifest.write_all(&text)?;
        manifest.sync_all()?;
        sync_names(&self.path)
    }

    fn superseded(&self) -> Error {
        refuse(&self.path, "another run has written to it, so this one must stop")
    }
}

impl Store for Directory {
    fn load(&self) -> Result<Option<Snapshot>, Error> {
        let Some(Found { serial, topology, snapshot, damaged }) = find(&self.path)? else {
            let emptied = self.known.lock().newest > 0;
            return if emptied {
                Err(refuse(&self.path, "its snapshots were removed during the run"))
            } else {
                Ok(None)
            };
        };
        if topology != self.topology {
            let problem = format!(
                "it belongs to topology `{topology}`, and this is `{}`: use another directory, or, if the topology \
                 was renamed, keep its name with `.named(\"{topology}\")`",
                self.topology
            );
            return Err(refuse(&self.path, problem));
        }
        if !damaged.is_empty() {
            let (damaged, number) = (damaged.join(", "), snapshot.number);
            if let Some(why) = &self.irreversible {
                let problem = format!(
                    "{damaged}, and going back to checkpoint {number} is not safe: {why}. \
                     Restore the directory from a backup, or delete the damaged manifest to go back anyway"
                );
                return Err(refuse(&self.path, problem));
            }
            let warning = refuse(&self.path, format_args!("{damaged}; going back to checkpoint {number}"));
            // A failing disk must be heard of even in a program that has set up no logging.
            if tracing::enabled!(tracing::Level::ERROR) {
                tracing::error!("{warning}");
            } else {
                let _ = writeln!(io::stderr(), "warning: {warning}");
            }
        }
        // The run that linked this manifest may have died before that was durable.
        sync_names(&self.path)
            .map_err(|error| refuse(&self.path, format_args!("cannot sync it: {error}")))?;
        let mut known = self.known.lock();
        (known.whole, known.checkpoint) = (serial, known.checkpoint.max(snapshot.number));
        Ok(Some(snapshot))
    }

    fn last_number(&self) -> Result<u64, Error> {
        Ok(self.known.lock().checkpoint)
    }

    fn save(&self, snapshot: &Snapshot) -> Result<(), Error> {
        // A successor gets the lock once its predecessor has gone.
        let _ = self.lock.try_lock();
        let mut known = self.known.lock();
        let (serial, number) = (known.newest + 1, snapshot.number);
        let stem = format!("snapshot-{serial:08}-{number}-{:016x}", RandomState::new().hash_one(0));
        let (state, temporary) = (format!("{stem}.state"), self.path.join(format!("{stem}.tmp")));
        let manifest = self.path.join(format!("snapshot-{serial:08}.json"));
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::AlreadyExists => self.superseded(),
            _ => refuse(
                &self.path,
                format_args!("cannot write checkpoint {number}: {error}. Earlier checkpoints are unharmed"),
            ),
        };

        let linked =
            self.prepare(snapshot, &state, &temporary).and_then(|()| fs::hard_link(&temporary, &manifest));
        let _ = fs::remove_file(temporary);
        if let Err(error) = linked {
            let _ = fs::remove_file(self.path.join(state));
            return Err(failed(error));
        }
        sync_names(&self.path).map_err(failed)?;
        let files = list(&self.path)?;
        // The link also succeeds if another writer is so far ahead that it has removed this serial.
        if newest(&files) != serial {
            return Err(self.superseded());
        }
        let old = files.iter().filter(|file| file.serial < serial && file.serial != known.whole);
        let (manifests, states): (Vec<_>, Vec<_>) = old.partition(|file| file.is_manifest());
        manifests.into_iter().chain(states).for_each(Listed::remove);
        *known = Known { newest: serial, whole: serial, checkpoint: number };
        Ok(())
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being started shares the file.
        let _ = self.lock.unlock();
    }
}
