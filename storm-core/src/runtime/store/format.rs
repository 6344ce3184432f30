//! A snapshot as files: one of task states end to end, and a manifest that says what is where.
//!
//! `docs/state.md` specifies this. Every byte that is read back is under a checksum, and whatever a
//! released version has written must stay readable.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::runtime::snapshot::{ComponentState, Shape, Snapshot, TaskState};

/// The version that is written, and the latest that can be read.
pub(super) const FORMAT: u32 = 1;

/// Why a snapshot cannot be read.
pub(super) enum Unreadable {
    /// Its files are not as they were written.
    Damaged(String),
    /// It is in this later format.
    Later(u32),
    /// The operating system would not read it, so it may well be whole.
    Io(io::Error),
}

impl From<io::Error> for Unreadable {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::Damaged("one of its files is missing".to_owned()),
            _ => Self::Io(error),
        }
    }
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(format!("its manifest does not parse: {error}"))
    }
}

/// All that the manifests of every format have in common.
#[derive(Deserialize)]
struct Format {
    format: u32,
}

#[derive(Serialize, Deserialize)]
struct Manifest<'a> {
    format: u32,
    /// Of the text of `snapshot`.
    crc32: u32,
    #[serde(borrow)]
    snapshot: &'a RawValue,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    topology: String,
    checkpoint: u64,
    finished: bool,
    version: u32,
    file: String,
    components: BTreeMap<String, Component>,
}

#[derive(Serialize, Deserialize)]
struct Component {
    shape: Shape,
    newcomer: bool,
    tasks: Vec<Task>,
}

#[derive(Serialize, Deserialize)]
struct Task {
    watermark: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    marked: Option<i64>,
    saved: Extent,
    keyed: Extent,
}

#[derive(Serialize, Deserialize)]
struct Extent {
    offset: u64,
    len: u64,
    crc32: u32,
}

impl Extent {
    fn read(&self, file: &mut File) -> Result<Vec<u8>, Unreadable> {
        if self.offset.saturating_add(self.len) > file.metadata()?.len() {
            return Err(Unreadable::Damaged("its state file is cut short".to_owned()));
        }
        let mut bytes = vec![0; self.len as usize];
        file.seek(SeekFrom::Start(self.offset))?;
        file.read_exact(&mut bytes)?;
        if crc32fast::hash(&bytes) != self.crc32 {
            return Err(Unreadable::Damaged("its state file fails its checksum".to_owned()));
        }
        Ok(bytes)
    }
}

/// Writes every task's state to `file`, which is called `name`, and returns the manifest.
pub(super) fn write(snapshot: &Snapshot, topology: &str, name: &str, file: &mut File) -> io::Result<Vec<u8>> {
    let mut end = 0;
    let mut append = |bytes: &[u8]| {
        let extent = Extent { offset: end, len: bytes.len() as u64, crc32: crc32fast::hash(bytes) };
        end += extent.len;
        file.write_all(bytes).map(|()| extent)
    };
    let mut components = BTreeMap::new();
    for (name, state) in &snapshot.components {
        let tasks = state.tasks.iter().map(|task| {
            Ok(Task {
                watermark: task.watermark,
                marked: task.marked,
                saved: append(&task.own)?,
                keyed: append(&task.keyed)?,
            })
        });
        let tasks = tasks.collect::<io::Result<_>>()?;
        components
            .insert(name.clone(), Component { shape: state.shape.clone(), newcomer: state.newcomer, tasks });
    }
    let contents = serde_json::value::to_raw_value(&Contents {
        topology: topology.to_owned(),
        checkpoint: snapshot.number,
        finished: snapshot.finished,
        version: snapshot.version,
        file: name.to_owned(),
        components,
    })?;
    let crc32 = crc32fast::hash(contents.get().as_bytes());
    Ok(serde_json::to_vec(&Manifest { format: FORMAT, crc32, snapshot: &contents })?)
}

/// Reads and checks the snapshot of this manifest, and the name of its topology.
pub(super) fn read(path: &Path) -> Result<(String, Snapshot), Unreadable> {
    let text = std::fs::read(path)?;
    let Format { format } = serde_json::from_slice(&text)?;
    if format > FORMAT {
        return Err(Unreadable::Later(format));
    }
    let manifest: Manifest<'_> = serde_json::from_slice(&text)?;
    if format == 0 || crc32fast::hash(manifest.snapshot.get().as_bytes()) != manifest.crc32 {
        return Err(Unreadable::Damaged("its manifest fails its checksum".to_owned()));
    }
    let contents: Contents = serde_json::from_str(manifest.snapshot.get())?;
    let mut file = File::open(path.with_file_name(&contents.file))?;
    let mut components = BTreeMap::new();
    for (name, Component { shape, newcomer, tasks }) in contents.components {
        let tasks = tasks.iter().map(|task| {
            let (own, keyed) = (task.saved.read(&mut file)?, task.keyed.read(&mut file)?);
            Ok(Arc::new(TaskState { watermark: task.watermark, marked: task.marked, own, keyed }))
        });
        components.insert(
            name,
            ComponentState { shape, newcomer, tasks: tasks.collect::<Result<_, Unreadable>>()? },
        );
    }
    let Contents { topology, checkpoint: number, finished, version, .. } = contents;
    Ok((topology, Snapshot { number, finished, version, components }))
}
