//! What the compiler accepts, and what it says about mistakes.
//!
//! `TRYBUILD=overwrite cargo test -p storm-tests --test ui` records new messages.

use std::fs;
use std::path::{Path, PathBuf};

use parts::{Sentences, Split};
use storm_core::prelude::*;

/// Programs that must compile. As modules they are built once, linted, and run.
#[path = "../ui/pass"]
#[deny(warnings, clippy::pedantic)]
mod pass {
    mod inside_macro_rules;
    mod second_crate;
    mod shadowed_names;
    mod unusual_names;
    mod unusual_types;
}

#[path = "../ui/random.rs"]
mod random;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(path: PathBuf) -> String {
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display())).replace('\r', "")
}

fn message(case: &str) -> String {
    read(root().join(format!("ui/fail/{case}.stderr")))
}

#[test]
fn mistakes_are_refused() {
    trybuild::TestCases::new().compile_fail("ui/fail/*.rs");
}

#[test]
fn each_mistake_gives_one_short_error_without_hashes() {
    let files = fs::read_dir(root().join("ui/fail")).unwrap().map(|entry| entry.unwrap().path());
    let cases = files.filter(|path| path.extension().is_some_and(|extension| extension == "rs"));
    for case in cases.map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned()) {
        let (message, mistakes) = (message(&case), if case == "several_mistakes" { 4 } else { 1 });
        assert_eq!(message.lines().filter(|line| line.starts_with("error")).count(), mistakes, "{case}");
        assert!(message.lines().count() <= 30 * mistakes, "{case} does not fit on a screen");
        assert!(!message.contains("Name<") && !message.contains("__storm"), "{case} shows generated names");
    }
}

/// A block after `<!-- CASE -->` is the start of that case's message.
#[test]
fn the_manual_quotes_real_messages() {
    let page = read(root().join("../docs/compile-errors.md"));
    let quotes: Vec<_> = page.split("<!-- ").skip(1).collect();
    assert_eq!(quotes.len(), page.matches("```text").count());
    for quote in quotes {
        let (case, rest) = quote.split_once(" -->\n```text\n").unwrap();
        let (quoted, _) = rest.split_once("```").unwrap();
        assert!(message(case).starts_with(quoted), "the manual's `{case}` is now:\n{}", message(case));
    }
}

#[test]
fn a_number_known_only_at_run_time_gets_the_compilers_words() {
    topology! {
        fn sized(readers: usize, executors: usize, tasks: usize) {
            spout sentences = Sentences, executors = readers;
            bolt split = Split, executors = executors, tasks = tasks;

            sentences -> split: shuffle;
        }
    }
    let cases = [
        ("zero_executors", sized(1, 0, 1)),
        ("fewer_tasks_than_executors", sized(1, 4, 2)),
        ("several_tasks_for_blind_spout", sized(2, 1, 1)),
    ];
    for (case, topology) in cases {
        let (compiled, run) = (message(case), topology.run().unwrap_err().to_string());
        let (_, words) = compiled.lines().next().unwrap().split_once(": ").unwrap();
        assert!(run.contains(words), "{run}");
    }
}
