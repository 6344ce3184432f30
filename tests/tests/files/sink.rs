//! The JSON Lines sink.

use std::fs;
use std::path::{Path, PathBuf};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use storm_core::Simulation;
use storm_core::connectors::{Files, JsonLinesFile, Lines};
use storm_core::prelude::*;

use crate::support::*;

/// Passes lines on, and adds one of its own at the end.
struct SignOff;

#[bolt(emits(Row { text: &str }))]
impl SignOff {
    fn execute(&mut self, text: &str, out: &mut Out<Self>) {
        out.emit(Row { text });
    }

    fn finish(&mut self, out: &mut Out<Self>) {
        out.emit(Row { text: "end" });
    }
}

topology! {
    fn copy(input: PathBuf, output: PathBuf, tasks: usize) {
        spout read = Lines::new(Files::new(input.clone()).split_bytes(16)), tasks = 2;
        bolt sign_off = SignOff;
        bolt write = JsonLinesFile::append(output.clone()), executors = tasks;

        read -> sign_off: shuffle;
        sign_off -> write: shuffle;
    }
}

fn job(dir: &Dir, tasks: usize) -> Topology {
    copy(dir.path("in"), dir.path("out/rows.jsonl"), tasks)
}

fn rows(path: &Path) -> Vec<String> {
    let text = fs::read_to_string(path).unwrap_or_default();
    let text_of =
        |row| serde_json::from_str::<serde_json::Value>(row).unwrap()["text"].as_str().unwrap().to_owned();
    sorted(text.lines().map(text_of).collect())
}

fn hidden(dir: &Dir) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir.path("out")).into_iter().flatten().map(|entry| entry.unwrap().path());
    sorted(paths.filter(|path| !path.ends_with("rows.jsonl")).collect())
}

#[test]
fn each_row_is_there_once_across_crashes_and_task_counts() {
    let mut torn = 0;
    for seed in 0..8 {
        let (dir, mut rng) = (Dir::new(), Xoshiro256PlusPlus::seed_from_u64(seed));
        let mut expected: Vec<_> = (0..150).map(|number| format!("{number:03} \"é\"")).collect();
        dir.write("in", expected.join("\n"));
        expected.push("end".to_owned());
        let output = dir.path("out/rows.jsonl");

        let mut simulation = Simulation::new(checkpointed(job(&dir, 2)), seed).unwrap();
        while advance(&mut simulation, rng.random_range(40..250)) {
            assert!(rows(&output).is_sorted_by(|a, b| a < b), "a row shows twice, seed {seed}");
            // As if the crash came in the middle of an append.
            if let Some(path) = hidden(&dir).first().filter(|_| output.metadata().unwrap().len() > 0) {
                let bytes = fs::read(path).unwrap();
                dir.append("out/rows.jsonl", &bytes[..rng.random_range(0..=bytes.len())]);
                torn += 1;
            }
            simulation.crash(checkpointed(job(&dir, rng.random_range(1..5)))).unwrap();
        }
        for _ in 0..2 {
            finish(&mut simulation).unwrap();
            assert_eq!((rows(&output), hidden(&dir)), (expected.clone(), vec![]), "seed {seed}");
            simulation.crash(checkpointed(job(&dir, 3))).unwrap();
        }
    }
    assert!(torn > 8, "only {torn} crashes left rows uncommitted");
}

#[test]
fn going_back_to_an_earlier_snapshot_takes_later_rows_back() {
    let dir = Dir::new();
    let run = |tasks| job(&dir, tasks).state_dir(dir.path("state")).run();
    dir.write("in", "a\nb\nc\n");
    run(2).unwrap();
    let files = fs::read_dir(dir.path("state")).unwrap().map(|entry| entry.unwrap().path());
    fs::remove_file(files.filter(|path| path.extension().is_some_and(|end| end == "json")).max().unwrap())
        .unwrap();
    let summary = run(3).unwrap();
    let write = summary.components.iter().find(|component| component.name == "write").unwrap();
    assert!(write.total.executed > 0, "the run did not go back");
    assert_eq!(rows(&dir.path("out/rows.jsonl")), ["a", "b", "c", "end"]);
}

#[test]
fn an_output_that_was_changed_is_refused_and_left_alone() {
    for other in [String::new(), "precious\n".repeat(20)] {
        let dir = Dir::new();
        dir.write("in", "a\nb\n");
        let mut simulation = Simulation::new(checkpointed(job(&dir, 2)), 0).unwrap();
        finish(&mut simulation).unwrap();
        let output = dir.write("out/rows.jsonl", &other);
        simulation.crash(checkpointed(job(&dir, 2))).unwrap();
        assert_fails(finish(&mut simulation), &["rows.jsonl: it no longer holds the rows"]);
        assert_eq!(fs::read_to_string(output).unwrap(), other);
    }
}

#[test]
fn a_new_job_keeps_what_is_there_except_half_a_row() {
    let dir = Dir::new();
    dir.write("in", "");
    for (before, kept) in
        [("{}\n", "{}\n"), ("{}\n{}", "{}\n{}\n"), ("{}\n{\"te", "{}\n"), ("notes", "notes\n")]
    {
        let output = dir.write("out/rows.jsonl", before);
        simulate(job(&dir, 2)).unwrap();
        assert_eq!(fs::read_to_string(output).unwrap(), format!("{kept}{{\"text\":\"end\"}}\n"));
    }
    assert_fails(simulate(copy(dir.path("in"), dir.path("out"), 1)), &["out: it is not a regular file"]);
}

/// Checks at each ack that the row is in the file.
struct Doubter {
    output: PathBuf,
    next: u32,
}

#[spout(emits(Numbered { text: String }))]
impl Doubter {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        self.next += 1;
        out.emit_with_id(self.next, Numbered { text: self.next.to_string() });
        if self.next < 50 { Next::More } else { Next::Done }
    }

    fn ack(&mut self, id: u32) {
        assert!(rows(&self.output).contains(&id.to_string()), "row {id} was acked before it was written");
    }
}

#[test]
fn without_checkpoints_a_row_is_written_before_its_ack() {
    topology! {
        fn doubt(output: PathBuf) {
            spout rows = Doubter { output: output.clone(), next: 0 };
            bolt write = JsonLinesFile::append(output.clone()), executors = 2, tasks = 3;

            rows -> write: shuffle;
        }
    }
    for seed in 0..5 {
        let dir = Dir::new();
        let mut simulation = Simulation::new(doubt(dir.path("rows")), seed).unwrap();
        finish(&mut simulation).unwrap();
        assert_eq!(rows(&dir.path("rows")).len(), 50);
    }
}
