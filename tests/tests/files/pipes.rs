//! Inputs that can be read only once, under the names that process substitution gives them.
#![cfg(unix)]

use std::io::{PipeReader, Write};
use std::os::fd::AsRawFd;
use std::time::Duration;

use storm_core::connectors::{Collector, Files};
use storm_core::{Error, Injection, Simulation};

use crate::support::*;

fn name(pipe: &PipeReader) -> Files {
    Files::new(format!("/dev/fd/{}", pipe.as_raw_fd()))
}

/// Steps until `done`, waiting for the pipe's thread whenever there is nothing to do.
fn step_until(simulation: &mut Simulation, mut done: impl FnMut(&Simulation) -> bool) {
    while !done(simulation) {
        assert!(simulation.result().is_none(), "{:?}", simulation.result());
        if !simulation.step() {
            simulation.wait_for_wake(Duration::from_millis(10));
        }
    }
}

#[test]
fn a_silent_pipe_holds_up_neither_its_lines_nor_a_stop() {
    let ((pipe, mut writer), lines) = (std::io::pipe().unwrap(), Collector::new());
    let mut simulation = Simulation::new(gather(name(&pipe), 3, lines.clone()), 0).unwrap();
    for (bytes, line) in [(&b"a\r"[..], "a"), (b"\nb\nc\xc3", "b"), (b"\xa9\n", "cé")] {
        writer.write_all(bytes).unwrap();
        step_until(&mut simulation, |_| {
            lines.take().iter().inspect(|got| assert_eq!(*got, line)).count() > 0
        });
    }
    simulation.handle().stop();
    finish(&mut simulation).unwrap();
}

#[test]
fn a_resumed_pipe_must_repeat_itself() {
    let (dir, lines) = (Dir::new(), Collector::new());
    // One name for a new pipe each time, as a shell gives.
    let run = |text: &str, tasks| -> Result<Vec<String>, Error> {
        let (pipe, mut writer) = std::io::pipe().unwrap();
        writer.write_all(text.as_bytes()).unwrap();
        drop((writer, std::fs::remove_file(dir.path("pipe"))));
        std::os::unix::fs::symlink(format!("/dev/fd/{}", pipe.as_raw_fd()), dir.path("pipe")).unwrap();
        lines.take();
        let topology = keep(Files::new(dir.path("pipe")), tasks, lines.clone());
        topology.state_dir(dir.path("state")).run().map(|_| lines.take_sorted())
    };
    assert_eq!(run("a\nb\n", 1).unwrap(), ["a", "b"]);
    assert_eq!(run("a\nb\nc\n", 3).unwrap(), ["a", "b", "c"]);
    assert_fails(run("d\ne\nf\ng\n", 2), &["pipe: it does not start with the 6 bytes"]);
}

#[test]
fn a_failure_stops_a_run_that_cannot_read_its_input_again() {
    let (pipe, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"a\n").unwrap();
    drop(writer);
    let mut simulation = Simulation::new(checkpointed(keep(name(&pipe), 1, Collector::new())), 0).unwrap();
    simulation.inject("keep", |_| Some(Injection::Fail("no room".to_owned()))).unwrap();
    step_until(&mut simulation, |run| run.result().is_some() || run.handle().summary().rollbacks > 0);
    assert_fails(finish(&mut simulation), &["no room"]);
}
