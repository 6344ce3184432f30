//! Follows files as they grow, are rotated, and appear.
//!
//! It works in rounds: find out what has become of each file, then read each, the oldest first, as far
//! as it had been written. One task follows all, since a rotation moves lines from one name to another.

use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::Files;
use super::finite::{Stamp, stamp};
use super::listing::{self, about};
use super::place::Place;
use super::reader::{Flow, Reader, Rules};
use super::survey::{self, Found, originals, survey};
use super::trail::{FileId, Trail};
use crate::{Component, Out, Partition};

/// The milliseconds to wait after a round that found nothing.
const PAUSE: i64 = 250;
/// This many of the latest files stay open, so that they can be read to the end after they are deleted.
const KEPT_OPEN: usize = 128;

struct Followed {
    path: PathBuf,
    trail: Trail,
    file: Option<Arc<File>>,
    partition: Option<Partition>,
    /// As it was last seen.
    len: u64,
    modified: Option<SystemTime>,
    stamp: Option<Stamp>,
    /// It may have lines for this round.
    due: bool,
    /// It has no name that is known, and is read until it is quiet.
    gone: bool,
}

impl Followed {
    fn new(path: PathBuf, trail: Trail) -> Self {
        Self {
            path,
            trail,
            file: None,
            partition: None,
            len: 0,
            modified: None,
            stamp: None,
            due: false,
            gone: false,
        }
    }

    fn open(&mut self) -> io::Result<Option<Arc<File>>> {
        if self.file.is_none() {
            self.file = survey::open(&self.path, self.trail.id)?.map(Arc::new);
        }
        Ok(self.file.clone())
    }

    /// Takes in how its file looks now, and says whether that still holds what has been read.
    fn look(&mut self, now: &Metadata) -> io::Result<bool> {
        let stamp = stamp(now);
        if stamp.is_none() || stamp != self.stamp {
            let Some(file) = self.open()? else { return Ok(false) };
            if !self.trail.is_in(&file).map_err(about(&self.path))? {
                return Ok(false);
            }
            self.due |= !self.trail.skipped && now.len() > self.trail.offset();
        }
        (self.len, self.modified, self.stamp) = (now.len(), now.modified().ok(), stamp);
        Ok(true)
    }

    /// Goes on in the copy of its file that `new` may have, and takes that out of `new`.
    fn move_to_copy(&mut self, new: &mut Vec<Found>) -> io::Result<bool> {
        for (index, found) in new.iter().enumerate().rev().filter(|_| self.trail.offset() > 0) {
            let rotated = originals(&found.path).any(|original| original == self.path);
            let Some(file) =
                (rotated || found.path == self.path).then(|| found.open()).transpose()?.flatten()
            else {
                continue;
            };
            let whole = Trail::skipping(&file)?;
            if self.trail.is_in(&file)? {
                self.trail.id = found.id();
            } else if rotated && self.trail.covers(&whole) {
                self.trail = whole;
            } else {
                continue;
            }
            let found = new.remove(index);
            (self.path, self.file, self.stamp) = (found.path, None, None);
            return self.look(&found.file).map(|_| true);
        }
        Ok(false)
    }

    /// Whether its open file, which has lost its name, is still to be read.
    fn lingers(&mut self) -> io::Result<bool> {
        let Some(file) = self.file.clone().filter(|_| !self.trail.skipped) else { return Ok(false) };
        (self.gone, self.stamp) = (true, None);
        Ok(self.look(&file.metadata()?)? && (self.due || self.stamp.is_none()))
    }
}

pub(super) struct Follow {
    given: Vec<PathBuf>,
    rules: Rules,
    files: Vec<Followed>,
    /// The file that this round has come to.
    at: usize,
    reader: Option<Reader>,
    pub(super) read: u64,
    read_before_round: u64,
    next_round: Option<i64>,
}

impl Follow {
    pub(super) fn open<C: Component>(
        files: &Files,
        rules: Rules,
        saved: Option<Vec<(String, Trail)>>,
        out: &mut Out<C>,
    ) -> io::Result<Self> {
        let fresh = saved.is_none();
        for given in files.paths.iter().filter(|given| fresh && listing::pattern(given).is_none()) {
            listing::expand(given).map_err(about(given))?;
        }
        let known = saved.into_iter().flatten().map(|(path, trail)| Followed::new(path.into(), trail));
        let (given, files) = (files.paths.clone(), known.collect::<Vec<_>>());
        let read = files.iter().filter(|file| !file.trail.skipped).map(|file| file.trail.offset()).sum();
        let mut follow = Self {
            given,
            rules,
            files,
            at: 0,
            reader: None,
            read,
            read_before_round: read,
            next_round: None,
        };
        follow.begin_round(fresh, out)?;
        Ok(follow)
    }

    /// Finds the known files, and returns the indices of those that are lost, and the files that are new.
    fn locate(&mut self) -> io::Result<(HashSet<usize>, Vec<Found>)> {
        let gone = self.files.iter().filter(|file| file.gone);
        let mut sought: HashSet<_> = gone.map(|file| file.trail.id).collect();
        loop {
            let found = survey(&self.given, self.files.iter().map(|file| &*file.path), &sought)?;
            let mut unclaimed: HashMap<FileId, &Found> =
                found.iter().map(|found| (found.id(), found)).collect();
            let (mut lost, mut opened) = (HashSet::new(), 0);
            for (index, file) in self.files.iter_mut().enumerate() {
                if let Some(found) = unclaimed.get(&file.trail.id) {
                    let before = std::mem::replace(&mut file.path, found.path.clone());
                    let (was_closed, is_same) = (file.file.is_none(), file.look(&found.file)?);
                    opened += usize::from(was_closed && file.file.is_some());
                    file.file.take_if(|_| was_closed && opened > KEPT_OPEN);
                    if is_same {
                        file.gone = false;
                        unclaimed.remove(&file.trail.id);
                        continue;
                    }
                    file.path = before;
                }
                lost.insert(index);
            }
            // A listing that ran beside a rotation can miss the new name, so a loss takes a second look.
            let known = sought.len();
            sought.extend(lost.iter().map(|&index| self.files[index].trail.id));
            if sought.len() == known {
                let new: HashSet<_> = unclaimed.into_keys().collect();
                return Ok((lost, found.into_iter().filter(|found| new.contains(&found.id())).collect()));
            }
        }
    }

    /// `fresh` says that the rotations which exist now were made before the job began.
    fn begin_round<C: Component>(&mut self, fresh: bool, out: &mut Out<C>) -> io::Result<()> {
        let (lost, mut new) = self.locate()?;
        for (index, mut file) in std::mem::take(&mut self.files).into_iter().enumerate() {
            if !lost.contains(&index) || file.move_to_copy(&mut new)? || file.lingers()? {
                self.files.push(file);
                continue;
            }
            file.partition.inspect(|&partition| out.close_partition(partition));
            let replaced = new.iter().any(|found| found.path == file.path);
            if !file.trail.skipped && (file.len > file.trail.offset() || replaced) {
                let (path, offset) = (file.path.display(), file.trail.offset());
                tracing::warn!(
                    "{path} was truncated or removed: whatever it held past byte {offset} is lost"
                );
            }
        }

        let mut adopted = Vec::new();
        for found in new {
            let Some(file) = found.open()? else { continue };
            let whole = Trail::skipping(&file).map_err(about(&found.path))?;
            if !self.is_copy(&found, &whole)? {
                let old = fresh && !found.asked && whole.offset() > 0;
                let mut file = Followed::new(found.path, if old { whole } else { Trail::new(whole.id) });
                file.look(&found.file)?;
                file.file.take_if(|_| adopted.len() >= KEPT_OPEN);
                adopted.push(file);
            }
        }
        self.files.extend(adopted);
        self.close_oldest();

        for file in &mut self.files {
            if !file.trail.skipped {
                let partition = *file.partition.get_or_insert_with(|| out.open_partition());
                out.set_backlog(partition, file.due);
            }
        }
        Ok(())
    }

    /// Whether this is a copy of a followed file, whose truncation is yet to come.
    fn is_copy(&mut self, found: &Found, whole: &Trail) -> io::Result<bool> {
        for original in originals(&found.path) {
            if let Some(followed) = self.files.iter_mut().find(|file| file.path == original && !file.gone)
                && let Some(file) = followed.open()?
                && whole.is_in(&file)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn close_oldest(&mut self) {
        let mut open: Vec<_> =
            self.files.iter_mut().filter(|file| file.file.is_some() && !file.gone).collect();
        open.sort_by_key(|file| std::cmp::Reverse(file.modified));
        open.into_iter().skip(KEPT_OPEN).for_each(|file| file.file = None);
    }

    /// The reader to step next, or `None` during a pause.
    pub(super) fn reader<C: Component>(&mut self, out: &mut Out<C>) -> io::Result<Option<&mut Reader>> {
        while self.reader.is_none() {
            let Some(followed) = self.files.get_mut(self.at) else {
                let now = out.now();
                let pause = if self.read == self.read_before_round { PAUSE } else { 0 };
                let left = *self.next_round.get_or_insert(now + pause) - now;
                if left > 0 {
                    out.wake_after(Duration::from_millis(left as u64));
                    return Ok(None);
                }
                (self.at, self.read_before_round, self.next_round) = (0, self.read, None);
                self.begin_round(false, out)?;
                continue;
            };
            match (followed.due.then(|| followed.open()).transpose()?.flatten(), followed.partition) {
                (Some(file), Some(partition)) => {
                    out.read_from(partition);
                    let rest =
                        followed.trail.rest(file, followed.len, followed.gone && followed.stamp.is_some());
                    let (place, cursor) = (Place::start(&followed.path), followed.trail.cursor.clone());
                    self.reader = Some(Reader::new(rest, self.rules, place, cursor, u64::MAX));
                }
                _ => self.at += 1,
            }
        }
        Ok(self.reader.as_mut())
    }

    /// Notes what the reader's last step came to.
    pub(super) fn stepped<C: Component>(&mut self, flow: &Flow, out: &mut Out<C>) {
        let (Some(reader), Some(file)) = (&self.reader, self.files.get_mut(self.at)) else { return };
        self.read += reader.passed().len() as u64;
        file.trail.extend(reader.passed());
        file.trail.cursor.clone_from(&reader.cursor);
        if !matches!(flow, Flow::More | Flow::Bad(..)) {
            file.partition.inspect(|&partition| out.set_backlog(partition, false));
            (file.due, self.reader, self.at) = (false, None, self.at + 1);
            self.close_oldest();
        }
    }

    pub(super) fn save(&self) -> Vec<(String, Trail)> {
        self.files.iter().map(|file| (file.path.display().to_string(), file.trail.clone())).collect()
    }
}
