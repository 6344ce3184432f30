//! A scratch directory, and a topology that gathers what a file spout emits.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use storm_core::connectors::{Collector, Files, Lines};
use storm_core::prelude::*;
use storm_core::{Error, Simulation};

pub struct Dir(tempfile::TempDir);

impl Dir {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    pub fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let mut file = OpenOptions::new().append(true).create(true).open(self.path(name)).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
    }
}

pub fn at(path: &Path, line: usize) -> String {
    format!("{}:{line}", path.display())
}

pub fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

pub fn sorted<T: Ord>(mut values: Vec<T>) -> Vec<T> {
    values.sort();
    values
}

/// Keeps every line in checkpointed state, so that its result shows any loss or repeat.
struct Keep;

#[bolt(emits(Kept { text: &str }))]
impl Keep {
    fn execute(&mut self, #[key] _text: &str, #[state] times: &mut u32) {
        *times += 1;
    }

    fn finish(&mut self, #[key] text: &str, #[state] times: &mut u32, out: &mut Out<Self>) {
        (0..*times).for_each(|_| out.emit(Kept { text }));
    }
}

topology! {
    pub fn gather(files: Files, tasks: usize, lines: Collector<String>) {
        spout read = Lines::new(files.clone()), executors = tasks.min(2), tasks = tasks;
        bolt sink = lines.sink();

        read -> sink: global;
    }
}

topology! {
    pub fn gather_both(files: Files, tasks: usize, lines: Collector<String>, bad: Collector<Failed>) {
        spout read = Lines::new(files.clone()), tasks = tasks;
        bolt sink = lines.sink();
        bolt log = bad.sink();

        read -> sink: global;
        read.failures -> log: global;
    }
}

topology! {
    pub fn keep(files: Files, tasks: usize, lines: Collector<String>) {
        spout read = Lines::new(files.clone()), executors = tasks.min(2), tasks = tasks;
        bolt keep = Keep;
        bolt sink = lines.sink();

        read -> keep: global;
        keep -> sink: global;
    }
}

/// Has a simulated run take checkpoints, which stay in memory.
pub fn checkpointed(topology: Topology) -> Topology {
    topology.state_dir("unused").checkpoint_interval(Duration::from_millis(1))
}

/// Takes up to `steps` steps of a millisecond each, and says whether the run goes on.
pub fn advance(simulation: &mut Simulation, steps: usize) -> bool {
    (0..steps).all(|_| {
        simulation.step();
        simulation.set_time(simulation.now() + Duration::from_millis(1));
        simulation.result().is_none()
    })
}

pub fn finish(simulation: &mut Simulation) -> Result<(), Error> {
    assert!(!advance(simulation, 1_000_000), "the run does not end");
    simulation.result().unwrap().clone().map(drop)
}

pub fn simulate(topology: Topology) -> Result<(), Error> {
    finish(&mut Simulation::new(topology, 0)?)
}

pub fn read(files: impl Into<Files>, tasks: usize) -> Result<Vec<String>, Error> {
    let lines = Collector::new();
    simulate(gather(files.into(), tasks, lines.clone())).map(|()| lines.take())
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: Result<T, Error>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}

/// Lets a second pass in a run that does not end.
pub fn settle(simulation: &mut Simulation) {
    for _ in 0..5 {
        simulation.set_time(simulation.now() + Duration::from_millis(200));
        while simulation.step() {}
    }
    assert!(simulation.result().is_none(), "{:?}", simulation.result());
}
