//! The state directory: its files, its lock, and what damage leads to.

use std::fs;
use std::path::Path;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use storm_core::prelude::*;
use storm_core::{Error, Running};
use tempfile::TempDir;

use crate::common::*;

/// With a snapshot after 30 numbers and one after 60.
fn two_snapshots() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for end in [30, 60] {
        run_in(directory.path(), summing(end, Totals::new())).unwrap();
    }
    directory
}

/// Goes on to 100, and returns how many numbers that took.
fn resume(directory: &Path) -> Result<u64, Error> {
    let totals = Totals::new();
    let summary = run_in(directory, summing(100, totals.clone()))?;
    assert_eq!(totals.take_sorted(), sums(0..100));
    Ok(summary.component("source").unwrap().total.emitted)
}

fn spoil(file: &Path) {
    let mut bytes = fs::read(file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(file, bytes).unwrap();
}

#[test]
fn only_the_last_two_snapshots_are_kept_and_other_files_are_left() {
    let directory = two_snapshots();
    let directory = directory.path();
    fs::write(directory.join("snapshot-notes.txt"), "mine").unwrap();
    fs::write(directory.join("snapshot-00000003-3-00.state"), "half written").unwrap();
    fs::write(directory.join("snapshot-00000003-3-00.tmp"), "half written").unwrap();
    assert_eq!(resume(directory).unwrap(), 40);
    assert_eq!(resume(directory).unwrap(), 0);
    let counts = ["json", "state", "tmp", "txt"].map(|extension| files(directory, extension).len());
    assert_eq!(counts, [2, 2, 0, 1]);
}

#[test]
fn a_crash_in_the_first_checkpoint_starts_from_zero() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("snapshot-00000001-1-00.state"), "half written").unwrap();
    assert_eq!(resume(directory.path()).unwrap(), 100);
}

#[test]
fn a_missing_directory_is_made_and_a_file_is_refused() {
    let parent = tempfile::tempdir().unwrap();
    assert_eq!(resume(&parent.path().join("a/b")).unwrap(), 100);
    assert_refused(resume(&parent.path().join("a/b/lock")), &["state directory", "lock", "cannot use it"]);
}

#[test]
fn a_damaged_snapshot_gives_way_to_the_one_before() {
    let whole = two_snapshots();
    let damages: [fn(&Path); 3] =
        [spoil, |file| fs::write(file, "").unwrap(), |file| fs::write(file, [0; 4096]).unwrap()];
    for (extension, damage) in
        ["json", "state"].into_iter().flat_map(|extension| damages.map(|damage| (extension, damage)))
    {
        let directory = copy_of(whole.path());
        damage(&files(directory.path(), extension)[1]);
        assert!(printed(directory.path()).unwrap()["damaged"][0].as_str().unwrap().contains("00000002"));
        assert_eq!(resume(directory.path()).unwrap(), 70);

        // The snapshot that is kept beside the new one is the whole one.
        spoil(&files(directory.path(), extension)[1]);
        assert_eq!(resume(directory.path()).unwrap(), 70);
    }
}

#[test]
fn without_a_whole_snapshot_the_run_is_refused_and_nothing_is_removed() {
    let directory = two_snapshots();
    let directory = directory.path();
    files(directory, "state").iter().for_each(|file| spoil(file));
    assert_refused(resume(directory), &["no snapshot is whole", "snapshot-00000001.json", "checksum"]);
    files(directory, "json").iter().for_each(|file| fs::remove_file(file).unwrap());
    assert_refused(resume(directory), &["manifests are missing"]);
    assert_eq!(files(directory, "state").len(), 2);
}

#[test]
fn going_back_past_what_a_sink_has_committed_is_refused() {
    let (directory, each) = (tempfile::tempdir().unwrap(), Published::default());
    let run = || run_in(directory.path(), publishing(30, each.clone(), Published::default()));
    run().unwrap();
    let newest = files(directory.path(), "json").pop().unwrap();
    spoil(&newest);
    assert_refused(run(), &["is damaged", "`numbers_out` may have committed", "delete the damaged manifest"]);
    assert_eq!(rows(&each).len(), 30);
    fs::remove_file(newest).unwrap();
    run().unwrap();
}

/// Reads a source that cannot be read again.
struct Live(bool);

#[spout(emits(Number), stateless)]
impl Live {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        out.emit(Number { key: 1, n: 1 });
        if self.0 { Next::Idle } else { Next::Done }
    }
}

topology! {
    fn live(endless: bool) {
        spout source = Live(endless);
        bolt sum = Sum;

        source -> sum: fields(key);
    }
}

#[test]
fn going_back_past_what_cannot_be_read_again_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    for _ in 0..2 {
        run_in(directory.path(), live(false)).unwrap();
    }
    spoil(&files(directory.path(), "state")[1]);
    assert_refused(run_in(directory.path(), live(false)), &["`source` saves no position"]);
}

#[test]
fn a_later_format_is_refused_rather_than_passed_over() {
    let directory = two_snapshots();
    fs::write(&files(directory.path(), "json")[1], r#"{"format": 2, "parts": []}"#).unwrap();
    assert_refused(resume(directory.path()), &["in format 2", "up to 1"]);
    assert_refused(printed(directory.path()), &["in format 2"]);
}

#[test]
fn another_topology_is_refused_unless_it_takes_the_name() {
    let directory = two_snapshots();
    let other = || summing(60, Totals::new()).named("other");
    assert_refused(
        run_in(directory.path(), other()),
        &["belongs to topology `summing`", r#".named("summing")"#],
    );
    run_in(directory.path(), other().named("summing")).unwrap();
}

fn start_live(directory: &Path) -> Running {
    let running = live(true).state_dir(directory).checkpoint_interval(MS).start().unwrap();
    while running.handle().summary().checkpoints == 0 {
        assert!(!running.is_finished());
        std::thread::yield_now();
    }
    running
}

#[test]
fn a_second_run_is_locked_out_but_a_snapshot_can_be_printed() {
    let directory = tempfile::tempdir().unwrap();
    let running = start_live(directory.path());
    assert_refused(run_in(directory.path(), live(false)), &["another run is using it"]);
    let mut last = 0;
    while last < 20 {
        let snapshot = printed(directory.path()).unwrap();
        assert!(snapshot.get("damaged").is_none(), "{snapshot}");
        let checkpoint = snapshot["checkpoint"].as_u64().unwrap();
        assert!(checkpoint >= last && !running.is_finished());
        last = checkpoint;
    }
    running.stop().unwrap();
    run_in(directory.path(), live(false)).unwrap();
}

#[test]
fn a_writer_that_another_has_overtaken_is_fenced_off() {
    // After three more snapshots, the name that the stale writer wants is free again.
    for newer in [1, 3] {
        let (directory, totals) = (tempfile::tempdir().unwrap(), Totals::new());
        let stale = live(true).state_dir(directory.path()).checkpoint_interval(std::time::Duration::MAX);
        let stale = stale.named("summing").start().unwrap();
        while stale.handle().summary().component("source").unwrap().total.emitted == 0 {
            std::thread::yield_now();
        }
        fs::remove_file(directory.path().join("lock")).unwrap();
        for _ in 0..newer {
            run_in(directory.path(), summing(60, totals.clone())).unwrap();
        }
        assert_refused(stale.stop(), &["another run has written to it"]);
        assert_eq!(resume(directory.path()).unwrap(), 40);
    }
}

#[test]
fn fuzz_no_change_to_a_snapshot_gives_a_panic_or_a_wrong_total() {
    let whole = two_snapshots();
    let (mut resumed, mut refused) = (0, 0);
    for seed in 0..storm_tests::fuzz_cases(120) {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut below = |bound: usize| rng.next_u32() as usize % bound;
        let directory = copy_of(whole.path());
        let files = [files(directory.path(), "json"), files(directory.path(), "state")].concat();
        for _ in 0..=below(3) {
            let file = &files[below(files.len())];
            let mut bytes = fs::read(file).unwrap();
            let at = below(bytes.len());
            match below(6) {
                0 => bytes.truncate(at + 1),
                1 => bytes.insert(at, below(256) as u8),
                2 => bytes[at..].fill(0),
                3 => bytes.rotate_left(at),
                4 => bytes = fs::read(&files[below(files.len())]).unwrap(),
                _ => bytes[at] ^= 1 << below(8),
            }
            fs::write(file, bytes).unwrap();
        }
        let readable = printed(directory.path()).is_ok();
        match resume(directory.path()) {
            Ok(40 | 70) if readable => resumed += 1,
            Err(Error::State(_)) if !readable => refused += 1,
            other => panic!("seed {seed}: {other:?}"),
        }
    }
    assert!(resumed > 20 && refused > 20, "{resumed} resumed, {refused} refused");
}
