//! The `word_count` program, as a shell runs it.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

fn command(directory: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_word_count"));
    command.current_dir(directory).args(args);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn run(directory: &Path, args: &[&str], input: &[u8]) -> Output {
    let mut child = command(directory, args).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait_with_output().unwrap()
}

#[track_caller]
fn printed(output: Output) -> String {
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), ""));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_refused(output: &Output, part: &str) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(1) && output.stdout.is_empty() && message.contains(part),
        "{output:?}"
    );
}

fn plain_count(text: &str) -> String {
    let mut counts = BTreeMap::<&str, u64>::new();
    text.split_whitespace().for_each(|word| *counts.entry(word).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    counts.iter().map(|(word, count)| format!("{count}\t{word}\n")).collect()
}

/// Words of every length with every kind of white space between them, and some near misses.
fn awkward_text(bytes: usize) -> String {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let ascii: Vec<_> = ('\0'..='\x7f').chain(['a', ' '].repeat(20)).collect();
    let wide: Vec<_> =
        ('\0'..='\u{3000}').filter(|c| c.is_whitespace()).chain("é’😀\u{200b}".chars()).collect();
    let mut text = String::new();
    while text.len() < bytes {
        match rng.random_range(0..100) {
            0 => text += &"x".repeat(rng.random_range(1..140)),
            1 => text += &"é".repeat(rng.random_range(1..70)),
            2..5 => text.push(*wide.choose(&mut rng).unwrap()),
            _ => text.push(*ascii.choose(&mut rng).unwrap()),
        }
    }
    text
}

#[test]
fn files_and_standard_input_give_a_plain_loops_answer() {
    let (dir, text) = (tempfile::tempdir().unwrap(), awkward_text(700_000));
    std::fs::write(dir.path().join("a"), &text).unwrap();
    let expected = plain_count(&text);
    assert!(printed(run(dir.path(), &["a", "--threads", "3"], b"")) == expected);
    assert!(printed(run(dir.path(), &[], text.as_bytes())) == expected);
}

#[test]
fn the_highest_count_comes_first_and_ties_in_byte_order() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("a"), "b é a").unwrap();
    let count = |args| printed(run(dir.path(), args, b"b Z"));
    assert_eq!(count(&["a", "-"]), "2\tb\n1\tZ\n1\ta\n1\té\n");
    assert_eq!(count(&["a", "-", "--top", "2"]), "2\tb\n1\tZ\n");
    assert_eq!(count(&["--top", "0"]), "");
    assert_eq!(printed(run(dir.path(), &[], b"")), "");
}

#[test]
fn bad_input_is_named_and_prints_no_counts() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("old.txt"), b"tea\ncaf\xe9\n").unwrap();
    assert_refused(&run(dir.path(), &["old.txt"], b""), "old.txt:2: the text is not valid UTF-8");
    assert_refused(&run(dir.path(), &["gone.txt"], b""), "gone.txt");
    assert_refused(&run(dir.path(), &["--max-line-bytes", "3"], b"abc\n\nabcd"), "standard input:3: ");
    assert_eq!(printed(run(dir.path(), &["old.txt", "--encoding", "latin1"], b"")), "1\tcafé\n1\ttea\n");
}

#[test]
fn it_ends_quietly_when_its_reader_goes() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("a"), (0..50_000).map(|word| format!("{word} ")).collect::<String>())
        .unwrap();
    let mut child = command(dir.path(), &["a"]).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    assert_eq!(printed(child.wait_with_output().unwrap()), "");
}

#[test]
fn a_finished_job_prints_the_same_again_and_counts_what_was_added() {
    let dir = tempfile::tempdir().unwrap();
    let count = |text: &str, threads| {
        std::fs::write(dir.path().join("a"), text).unwrap();
        run(
            dir.path(),
            &["a", "--state-dir", "state", "--checkpoint-interval", "50ms", "--threads", threads],
            b"",
        )
    };
    assert_eq!(printed(count("a b a\n", "2")), "2\ta\n1\tb\n");
    assert_eq!(printed(count("a b a\n", "3")), "2\ta\n1\tb\n");
    assert_eq!(printed(count("a b a\nb b\n", "1")), "3\tb\n2\ta\n");
    assert_refused(&count("a c a\nb b\n", "2"), "a: it has changed");
}
