//! Logs that grow and are rotated, with the spout running and stopped.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, SystemTime};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use storm_core::Simulation;
use storm_core::connectors::{Collector, Files};
use storm_core::prelude::*;

use crate::support::*;

const NOTHING: [&str; 0] = [];

struct Tail {
    dir: Dir,
    files: Files,
    lines: Collector<String>,
    simulation: Simulation,
}

impl Tail {
    fn start(dir: Dir, pattern: &str) -> Self {
        let (files, lines) = (Files::new(dir.path(pattern)).follow(), Collector::new());
        let simulation = Simulation::new(checkpointed(gather(files.clone(), 2, lines.clone())), 0).unwrap();
        Self { dir, files, lines, simulation }
    }

    /// Follows `pattern`, and has read `app.log`, which holds the line `a`.
    fn after_a(pattern: &str) -> Self {
        let dir = Dir::new();
        dir.write("app.log", "a\n");
        let mut tail = Self::start(dir, pattern);
        assert_eq!(tail.news(), ["a"]);
        tail
    }

    /// The lines that come within a second, after which a checkpoint covers them.
    fn news(&mut self) -> Vec<String> {
        settle(&mut self.simulation);
        self.lines.take()
    }

    /// Starts again, as after a crash, if `wanted`.
    fn restart(&mut self, wanted: bool) {
        if wanted {
            self.simulation.crash(checkpointed(gather(self.files.clone(), 3, self.lines.clone()))).unwrap();
        }
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.dir.path(from), self.dir.path(to)).unwrap();
    }

    fn copy(&self, from: &str, to: &str) {
        fs::copy(self.dir.path(from), self.dir.path(to)).unwrap();
    }

    /// Moves each numbered log one number on.
    fn shift(&self) {
        let numbered = |number: usize| format!("app.log.{number}");
        let count = (1..).take_while(|&number| self.dir.path(&numbered(number)).exists()).count();
        (1..=count).rev().for_each(|number| self.rename(&numbered(number), &numbered(number + 1)));
    }
}

/// Runs a test with and without the rotated files in the pattern, and with and without restarts.
fn each_way(test: impl Fn(Tail, bool)) {
    for (pattern, stopped) in [("app.log", false), ("app.log", true), ("app.log*", false), ("app.log*", true)]
    {
        println!("following {pattern}, stopped: {stopped}");
        test(Tail::after_a(pattern), stopped);
    }
}

#[test]
fn half_a_line_waits_for_its_end() {
    each_way(|mut tail, stopped| {
        for (bytes, lines) in
            [(&b"b\nca"[..], &["b"][..]), (b"f\xc3", &[]), (b"\xa9\r", &["café"]), (b"\nd\n", &["d"])]
        {
            tail.dir.append("app.log", bytes);
            tail.restart(stopped);
            assert_eq!(tail.news(), lines);
        }
    });
}

#[test]
fn a_renamed_log_is_read_to_its_end_before_the_new_one() {
    for name in ["app.log.1", "app.log-2024-05-01", "yesterday.txt"] {
        each_way(|mut tail, stopped| {
            tail.dir.append("app.log", "b\nha");
            tail.rename("app.log", name);
            // The new one starts as the old one did.
            tail.dir.write("app.log", "a\nc\n");
            tail.restart(stopped);
            assert_eq!(tail.news(), ["b", "a", "c"]);

            tail.dir.append(name, "lf\n");
            tail.restart(stopped);
            assert_eq!(tail.news(), ["half"]);
        });
    }
}

#[test]
fn rotations_that_nobody_saw_are_read_in_order() {
    each_way(|mut tail, stopped| {
        for line in ["b\n", "c\n", "d\n"] {
            tail.dir.append("app.log", line);
            tail.shift();
            tail.rename("app.log", "app.log.1");
        }
        tail.dir.write("app.log", "e\n");
        tail.dir.write("app.log.9.gz", "");
        tail.restart(stopped);
        assert_eq!(tail.news(), ["b", "c", "d", "e"]);
    });
}

#[test]
fn rotations_from_before_the_job_are_read_only_if_asked_for() {
    for (pattern, lines) in [("app.log", &["new"][..]), ("app.log*", &["old", "new"])] {
        let dir = Dir::new();
        dir.write("app.log.1", "old\n");
        dir.write("app.log", "new\n");
        let mut tail = Tail::start(dir, pattern);
        assert_eq!(tail.news(), lines);
        tail.shift();
        tail.restart(true);
        assert_eq!(tail.news(), NOTHING);
    }
}

#[test]
fn a_truncated_log_or_a_reused_inode_is_read_from_its_start() {
    each_way(|mut tail, stopped| {
        let banner = "#".repeat(2000);
        for lines in [&["b"][..], &["longer", "c"], &[], &[&banner, "d"], &[&banner, "e", "f"], &["g"]] {
            tail.dir.write("app.log", lines.iter().map(|line| format!("{line}\n")).collect::<String>());
            tail.restart(stopped);
            assert_eq!(tail.news(), lines);
        }
        fs::remove_file(tail.dir.path("app.log")).unwrap();
        tail.restart(stopped);
        assert_eq!(tail.news(), NOTHING);
        tail.dir.write("app.log", "h\n");
        assert_eq!(tail.news(), ["h"]);
    });
}

#[test]
fn a_log_that_is_copied_and_truncated_is_finished_from_its_copy() {
    each_way(|mut tail, stopped| {
        tail.dir.append("app.log", "b\n");
        tail.copy("app.log", "app.log.1");
        tail.dir.write("app.log", "c\n");
        tail.restart(stopped);
        assert_eq!(tail.news(), ["b", "c"]);

        // This time the spout looks in between, and reads past the end of the copy.
        tail.shift();
        tail.copy("app.log", "app.log.1");
        tail.dir.append("app.log", "d\n");
        assert_eq!(tail.news(), ["d"]);
        tail.dir.write("app.log", "e\n");
        tail.restart(stopped);
        assert_eq!(tail.news(), ["e"]);
    });
}

#[test]
fn a_log_that_is_replaced_by_a_longer_version_carries_on() {
    each_way(|mut tail, stopped| {
        tail.dir.write("upload", "a\nb\n");
        tail.rename("upload", "app.log");
        tail.restart(stopped);
        assert_eq!(tail.news(), ["b"]);
    });
}

#[test]
fn a_deleted_log_is_read_to_its_last_byte() {
    let mut tail = Tail::after_a("app.log");
    let mut writer = File::options().append(true).open(tail.dir.path("app.log")).unwrap();
    fs::remove_file(tail.dir.path("app.log")).unwrap();
    writer.write_all(b"b\nc").unwrap();
    writer.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    assert_eq!(tail.news(), ["b", "c"]);
    assert_eq!(tail.news(), NOTHING);
}

#[test]
fn new_files_that_match_are_read_however_alike() {
    let mut tail = Tail::start(Dir::new(), "*/*.log");
    assert_eq!(tail.news(), NOTHING);
    for round in 0..2 {
        for file in 0..200 {
            tail.dir.append(&format!("{}/{file}.log", file % 2), "same\n");
        }
        tail.dir.append("0/other.txt", "other\n");
        assert_eq!(tail.news(), ["same"; 200]);
        tail.restart(round == 0);
    }
}

#[test]
fn a_bad_line_has_its_number_after_a_resume_and_a_rotation() {
    let (dir, bad) = (Dir::new(), Collector::<Failed>::new());
    let files = Files::new(dir.write("app.log", "a\r\nb\r")).follow();
    let topology = || checkpointed(gather_both(files.clone(), 1, Collector::new(), bad.clone()));
    let mut simulation = Simulation::new(topology(), 0).unwrap();
    settle(&mut simulation);
    dir.append("app.log", b"\n\xff\n");
    fs::rename(dir.path("app.log"), dir.path("app.log.1")).unwrap();
    simulation.crash(topology()).unwrap();
    settle(&mut simulation);
    assert_eq!(
        bad.take().iter().map(|bad| &bad.position).collect::<Vec<_>>(),
        [&at(&dir.path("app.log.1"), 3)]
    );
}

#[test]
fn what_cannot_be_followed_is_refused() {
    assert_fails(read(Files::new(Dir::new().path("typo.log")).follow(), 1), &["typo.log: No such file"]);
    assert_fails(read(Files::stdin().follow(), 1), &["standard input: a pipe cannot be followed"]);

    let mut tail = Tail::after_a("app.log");
    tail.files = Files::new(tail.dir.path("app.log"));
    tail.restart(true);
    assert_fails(finish(&mut tail.simulation), &["it followed its files then"]);
}

#[test]
fn each_line_comes_once_through_random_rotations_and_crashes() {
    for seed in 0..12 {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut tail = Tail::after_a(["app.log", "app.log*"][seed as usize % 2]);
        let mut expected = Vec::new();
        for number in 0..80 {
            match rng.random_range(0..10) {
                0 => {
                    tail.shift();
                    tail.rename("app.log", "app.log.1");
                    tail.dir.write("app.log", "");
                }
                1 => {
                    tail.shift();
                    tail.copy("app.log", "app.log.1");
                    tail.dir.write("app.log", "");
                }
                2 => tail.restart(true),
                3 | 4 => {
                    tail.simulation.set_time(tail.simulation.now() + Duration::from_secs(1));
                    assert!(advance(&mut tail.simulation, rng.random_range(0..30)));
                }
                _ => {
                    expected.push(format!("{number:02} {}", "x".repeat(rng.random_range(0..400))));
                    tail.dir.append("app.log", format!("{}\n", expected[expected.len() - 1]));
                }
            }
        }
        let numbers = |lines: Vec<String>| lines.iter().map(|line| line[..2].to_owned()).collect::<Vec<_>>();
        assert_eq!(numbers(sorted(tail.news())), numbers(expected), "seed {seed}");
    }
}
