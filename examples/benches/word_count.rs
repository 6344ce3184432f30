//! Times `word_count` against plain loops on 100 MB and 1 GB, and checks that they all agree.
//!
//! `cargo bench -p storm-examples --bench word_count [-- MEGABYTES.. [--rounds N]]`

#[path = "../src/bin/word_count/words.rs"]
mod words;

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use clap::Parser;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const VOCABULARY: usize = 100_000;

#[derive(Parser)]
struct Args {
    #[arg(default_values_t = [100, 1000])]
    megabytes: Vec<u64>,
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

/// Lines of words whose frequency falls with their rank, and whose length rises with it.
fn generate(megabytes: u64) -> io::Result<PathBuf> {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("words-{megabytes}.txt"));
    if path.metadata().is_ok_and(|file| file.len() >= megabytes * 1_000_000) {
        return Ok(path);
    }
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let vocabulary: Vec<Vec<u8>> = (1..=VOCABULARY)
        .map(|rank| {
            let len = (2.0 + 0.58 * (rank as f64).ln()) * rng.random_range(0.6..1.5);
            (0..len.round() as usize).map(|_| rng.random_range(b'a'..=b'z')).collect()
        })
        .collect();
    let (mut out, mut written) = (BufWriter::new(File::create(&path)?), 0);
    while written < megabytes * 1_000_000 {
        for left in (0..rng.random_range(5..=20)).rev() {
            let word = &vocabulary[(VOCABULARY as f64).powf(rng.random()) as usize - 1];
            out.write_all(word)?;
            out.write_all(if left == 0 { b"\n" } else { b" " })?;
            written += word.len() as u64 + 1;
        }
    }
    out.flush().map(|()| path)
}

type Counts = foldhash::HashMap<Box<str>, u64>;

#[inline(always)]
fn add(counts: &mut Counts, word: &str) {
    match counts.get_mut(word) {
        Some(count) => *count += 1,
        None => drop(counts.insert(word.into(), 1)),
    }
}

/// One thread and one map, with no allocation per line or repeated word.
fn plain(path: &Path, count_line: impl Fn(&mut Counts, &str)) -> io::Result<Vec<u8>> {
    let mut input = BufReader::with_capacity(64 << 10, File::open(path)?);
    let (mut counts, mut line, mut out) = (Counts::default(), String::new(), Vec::new());
    while input.read_line(&mut line)? > 0 {
        count_line(&mut counts, &line);
        line.clear();
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    counts.iter().try_for_each(|(word, count)| writeln!(out, "{count}\t{word}")).map(|()| out)
}

/// Its output, and its peak memory where Linux tells that.
fn program(path: &Path) -> io::Result<(Vec<u8>, Option<u64>)> {
    let mut child =
        Command::new(env!("CARGO_BIN_EXE_word_count")).arg(path).stdout(Stdio::piped()).spawn()?;
    let (mut stdout, mut out) = (child.stdout.take().expect("it is piped"), vec![0]);
    // It has sorted by now, and cannot end until more is read.
    stdout.read_exact(&mut out)?;
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
    stdout.read_to_end(&mut out)?;
    assert!(child.wait()?.success());
    Ok((out, peak))
}

fn timed<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<(f64, T)> {
    let start = Instant::now();
    work().map(|result| (start.elapsed().as_secs_f64(), result))
}

fn spread(values: impl Iterator<Item = f64>) -> String {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    match values[..] {
        [least, .., most] => format!("{:.2} ({least:.2} to {most:.2})", values[values.len() / 2]),
        [only] => format!("{only:.2}"),
        [] => "not measured".to_owned(),
    }
}

fn main() -> io::Result<()> {
    let args = Args::parse();
    for megabytes in args.megabytes {
        let path = generate(megabytes)?;
        let (mut rounds, mut peaks) = (Vec::new(), Vec::new());
        for _ in 0..args.rounds {
            let (ordinary, expected) = timed(|| {
                plain(&path, |counts, line| line.split_whitespace().for_each(|word| add(counts, word)))
            })?;
            let (ours, (printed, peak)) = timed(|| program(&path))?;
            let (tuned, also) =
                timed(|| plain(&path, |counts, line| words::each(line, |word| add(counts, word))))?;
            assert!(printed == expected && also == expected, "the answers differ");
            rounds.push([ours, ordinary, tuned]);
            peaks.extend(peak.map(|kib| kib as f64 / 1024.0));
        }
        println!("{megabytes} MB, median (range) of {} paired rounds", args.rounds);
        println!("  word_count: {} s", spread(rounds.iter().map(|round| round[0])));
        println!("  its peak memory: {} MiB", spread(peaks.into_iter()));
        for (column, name) in [(1, "`split_whitespace`"), (2, "word_count's splitter")] {
            let seconds = spread(rounds.iter().map(|round| round[column]));
            let ratio = spread(rounds.iter().map(|round| round[column] / round[0]));
            println!("  plain loop with {name}: {seconds} s, so word_count is {ratio} times as fast");
        }
    }
    Ok(())
}
