//! Files across crashes, with other task counts and other contents.

use std::fs::File;
use std::time::{Duration, SystemTime};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use storm_core::connectors::{Collector, Files};
use storm_core::{Error, Simulation};

use crate::lines::random_file;
use crate::support::*;

#[test]
fn each_line_is_read_once_across_crashes_and_task_counts() {
    let mut resumed_midway = 0;
    for seed in 0..25 {
        let (dir, mut rng, lines) = (Dir::new(), Xoshiro256PlusPlus::seed_from_u64(seed), Collector::new());
        let mut expected = Vec::new();
        for name in ["a", "b"] {
            let (lines, bytes) = random_file(&mut rng, 80);
            dir.write(name, bytes);
            expected.extend(lines);
        }
        let topology = |rng: &mut Xoshiro256PlusPlus| {
            let files = Files::new(dir.path("*")).split_bytes(rng.random_range(16..200));
            checkpointed(keep(files, rng.random_range(1..6), lines.clone()))
        };
        let mut simulation = Simulation::new(topology(&mut rng), seed).unwrap();
        while advance(&mut simulation, rng.random_range(1..120)) {
            resumed_midway += usize::from(simulation.handle().summary().checkpoints > 0);
            simulation.crash(topology(&mut rng)).unwrap();
            lines.take();
        }
        finish(&mut simulation).unwrap();
        assert_eq!(lines.take_sorted(), sorted(expected), "seed {seed}");
    }
    assert!(resumed_midway > 25, "only {resumed_midway} crashes came after a checkpoint");
}

/// Reads `before` to its end, then resumes with other tasks once `change` has been made.
fn rerun(before: &str, change: impl FnOnce(&Dir)) -> Result<Vec<String>, Error> {
    let (dir, lines) = (Dir::new(), Collector::new());
    let file = File::options().write(true).open(dir.write("a.txt", before)).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    let topology =
        |tasks| checkpointed(keep(Files::new(dir.path("*.txt")).split_bytes(16), tasks, lines.clone()));
    let mut simulation = Simulation::new(topology(2), 0)?;
    finish(&mut simulation)?;
    lines.take();
    change(&dir);
    simulation.crash(topology(3))?;
    finish(&mut simulation).map(|()| lines.take_sorted())
}

#[test]
fn input_that_only_grew_carries_on() {
    assert_eq!(rerun("a\nb", |_| {}).unwrap(), ["a", "b"]);
    assert_eq!(rerun("a\n", |dir| dir.append("a.txt", "b\n")).unwrap(), ["a", "b"]);
    assert_eq!(rerun("a", |dir| dir.append("a.txt", "\r\nb")).unwrap(), ["a", "b"]);
    assert_eq!(rerun("a\r", |dir| dir.append("a.txt", "\nb")).unwrap(), ["a", "b"]);
    assert_eq!(rerun("", |dir| dir.append("a.txt", "\u{feff}b")).unwrap(), ["b"]);
    assert_eq!(rerun("\u{feff}", |dir| dir.append("a.txt", "b")).unwrap(), ["b"]);
    assert_eq!(rerun("a\n", |dir| dir.append("0.txt", "b\n")).unwrap(), ["a", "b"]);
}

#[test]
fn input_that_changed_is_refused() {
    let half = "0123456789\n".repeat(500);
    let before = format!("{half}a\n{half}");
    for after in [format!("{half}b\n{half}"), format!("{half}a\n"), format!("x\n{before}")] {
        assert_fails(rerun(&before, |dir| drop(dir.write("a.txt", after))), &["a.txt: it has changed"]);
    }
    let renamed = rerun("a\n", |dir| std::fs::rename(dir.path("a.txt"), dir.path("b.txt")).unwrap());
    assert_fails(renamed, &["a.txt was read before the checkpoint"]);
    assert_fails(rerun("a\nha", |dir| dir.append("a.txt", "lf\n")), &["a.txt:2: this line had no end"]);
}
