//! `word_count` with a state directory, in processes that are killed or run out of disk.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

const WORD_COUNT: &str = env!("CARGO_BIN_EXE_word_count");

struct Job {
    directory: TempDir,
    /// What a run without checkpoints prints.
    expected: Vec<u8>,
}

impl Job {
    fn new(lines: usize) -> Self {
        let (directory, mut rng) = (tempfile::tempdir().unwrap(), Xoshiro256PlusPlus::seed_from_u64(1));
        let mut text = String::new();
        for _ in 0..lines {
            let word = rng.next_u32() % 3000;
            writeln!(text, "the w{word} and a-rather-longer-word-{} é{}", word / 2, rng.next_u32() % 50)
                .unwrap();
        }
        fs::write(directory.path().join("input"), text).unwrap();
        let unbroken = Command::new(WORD_COUNT).arg(directory.path().join("input")).output().unwrap();
        assert!(unbroken.stdout.starts_with(format!("{lines}\tand\n{lines}\tthe\n").as_bytes()));
        Self { directory, expected: unbroken.stdout }
    }

    fn state(&self) -> PathBuf {
        self.directory.path().join("state")
    }

    fn with_arguments(&self, mut command: Command, scale: u32) -> Command {
        command.arg(self.directory.path().join("input")).arg("--state-dir").arg(self.state());
        let executors = format!("lines={},count={}", 1 + scale % 3, 1 + scale % 4);
        let tasks = format!("count={}", 4 + scale % 5);
        command.args(["--checkpoint-interval", "5ms", "--executors", &executors, "--tasks", &tasks]);
        command
    }

    fn command(&self, scale: u32) -> Command {
        self.with_arguments(Command::new(WORD_COUNT), scale)
    }

    /// Runs to the end, checks what it prints, and returns its standard error.
    #[track_caller]
    fn complete(&self, scale: u32) -> String {
        let Output { status, stdout, stderr } = self.command(scale).output().unwrap();
        let stderr = String::from_utf8_lossy(&stderr).into_owned();
        assert!(status.success(), "{stderr}");
        assert!(stdout == self.expected, "the counts differ from an unbroken run's");
        stderr
    }

    fn files(&self, extension: &str) -> BTreeSet<PathBuf> {
        let paths = fs::read_dir(self.state()).into_iter().flatten().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.extension().is_some_and(|own| own == extension)).collect()
    }
}

#[test]
fn fifty_kills_and_a_rescale_change_nothing() {
    let (job, mut rng) = (Job::new(200_000), Xoshiro256PlusPlus::seed_from_u64(2));
    let (mut kills, mut in_checkpoint, mut before_checkpoint, mut scale) = (0, 0, 0, 0);
    // How long the last run took to recover and write its first checkpoint.
    let mut recovery = Duration::from_millis(20);
    for round in 0.. {
        if kills >= 50 && in_checkpoint >= 5 && before_checkpoint >= 5 {
            break;
        }
        assert!(
            round < 2000,
            "{kills} kills, {in_checkpoint} in a checkpoint, {before_checkpoint} before one"
        );
        let (manifests, states) = (job.files("json"), job.files("state"));
        let share = f64::from(rng.next_u32()) / f64::from(u32::MAX);
        scale = rng.next_u32();
        let began = Instant::now();
        let mut child = job.command(scale).stdout(Stdio::null()).spawn().unwrap();
        let mut wait_for = |happened: &dyn Fn() -> bool| {
            while !happened() && child.try_wait().unwrap().is_none() {
                std::thread::park_timeout(Duration::from_micros(100));
            }
        };
        match round % 3 {
            0 => {
                wait_for(&|| !job.files("json").is_subset(&manifests));
                recovery = began.elapsed();
                wait_for(&|| began.elapsed() > recovery.mul_f64(1.0 + share / 2.0));
            }
            1 => wait_for(&|| began.elapsed() > recovery.mul_f64(share)),
            _ => wait_for(&|| !job.files("state").is_subset(&states)),
        }
        let running = child.try_wait().unwrap().is_none();
        child.kill().unwrap();
        let status = child.wait().unwrap();
        if running {
            kills += 1;
            let (begun, written) = (
                job.files("state").difference(&states).count(),
                job.files("json").difference(&manifests).count(),
            );
            in_checkpoint += usize::from(begun > written);
            before_checkpoint += usize::from(begun == 0 && !manifests.is_empty());
        } else {
            // It got to the end of its input, so the remaining kills need a new job.
            assert!(status.success());
            job.complete(scale);
            fs::remove_dir_all(job.state()).unwrap();
        }
    }
    println!("{kills} kills, {in_checkpoint} in a checkpoint, {before_checkpoint} between a restart and one");
    for _ in 0..2 {
        assert!(!job.complete(scale.wrapping_add(1)).contains("damaged"));
    }
    assert_eq!((job.files("json").len(), job.files("state").len(), job.files("tmp").len()), (2, 2, 0));
}

#[test]
fn falling_back_from_a_damaged_snapshot_is_reported() {
    let job = Job::new(1000);
    job.complete(0);
    job.complete(0);
    fs::write(job.files("state").last().unwrap(), "").unwrap();
    let stderr = job.complete(0);
    assert!(stderr.contains("is damaged") && stderr.contains("going back to checkpoint"), "{stderr}");
}

#[cfg(unix)]
#[test]
fn a_write_that_finds_no_room_is_an_error_and_leaves_the_last_snapshot_whole() {
    let job = Job::new(1000);
    job.complete(0);
    let before = ["json", "state", "tmp"].map(|extension| job.files(extension));

    let mut limited = Command::new("sh");
    limited.args(["-c", r#"trap "" XFSZ; ulimit -f 4; exec "$@""#, "sh", WORD_COUNT]);
    let Output { status, stdout, stderr } = job.with_arguments(limited, 0).output().unwrap();
    let stderr = String::from_utf8_lossy(&stderr);
    assert!(status.code() == Some(1) && stdout.is_empty(), "{status}: {stderr}");
    assert!(stderr.contains("cannot write checkpoint") && stderr.contains("File too large"), "{stderr}");
    assert_eq!(["json", "state", "tmp"].map(|extension| job.files(extension)), before);
    assert!(!job.complete(0).contains("damaged"));
}
