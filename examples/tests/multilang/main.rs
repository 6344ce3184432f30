//! The examples in other languages, and the Rust components that serve as shell components.

use std::process::Command;

use storm_core::connectors::multilang::Shell;
use storm_core::connectors::{Collector, Iter};
use storm_core::prelude::*;

const SHELL: &str = env!("CARGO_BIN_EXE_shell_word_count");
const SENTENCES: [&str; 3] = ["the cow jumped", "over the moon", "the \"end\""];

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

topology! {
    fn counted(words: Vec<String>, totals: Collector<(String, u64)>) {
        spout words = Iter::values(words.clone());
        bolt count = Shell::new([SHELL, "count"]).bolt(),
            executors = 2, reads(#[key] word: &str), emits(Total { word: &str, count: u64 });
        bolt sink = totals.sink();
        words { word: value } -> count: fields(word);
        count -> sink: global;
    }
}

#[test]
fn a_served_bolt_counts_words() {
    let (words, totals) = (["a", "é\nend\n", "a"].repeat(100), Collector::new());
    counted(words.iter().map(|&word| word.to_owned()).collect(), totals.clone()).run().unwrap();
    let running = |word: &'static str, total| (1..=total).map(move |count| (word.to_owned(), count));
    assert_eq!(totals.take_sorted(), running("a", 200).chain(running("é\nend\n", 100)).collect::<Vec<_>>());
}

/// Fails each sentence the first time, and stops the run when all have come twice.
#[derive(Default)]
struct Twice(Vec<String>);

#[bolt]
impl Twice {
    fn execute(&mut self, text: String, out: &mut Out<Self>) -> Result<(), &'static str> {
        let again = self.0.contains(&text);
        self.0.push(text);
        if self.0.len() == 2 * SENTENCES.len() {
            out.request_stop();
        }
        again.then_some(()).ok_or("not yet")
    }
}

topology! {
    fn replayed() {
        spout sentences = Shell::new([SHELL, "sentences"]).conf("sentences", SENTENCES.to_vec()).spout(),
            emits(Sentence { text: &str });
        bolt twice = Twice::default();
        sentences -> twice: shuffle;
    }
}

#[test]
fn a_served_spout_hears_of_failures() {
    let spout = replayed().run().unwrap()["sentences"];
    assert_eq!((spout.emitted, spout.failed, spout.acked), (6, 3, 3));
}

#[test]
#[ignore = "needs a Python with pystorm, in PYTHON"]
fn pystorm_counts_words() {
    let printed = output(Command::new(env!("CARGO_BIN_EXE_python_word_count")).args(SENTENCES));
    let mut lines: Vec<_> = printed.lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, ["1\t\"end\"", "1\tcow", "1\tjumped", "1\tmoon", "1\tover", "3\tthe"]);
}

#[test]
#[ignore = "needs `scripts/services start storm`"]
fn rust_counts_words_under_apache_storm() {
    let (folder, root) = (tempfile::tempdir().unwrap(), env!("CARGO_MANIFEST_DIR"));
    let script = r#"cd "$1" && javac --release 25 -proc:none -cp "$STORM_CLASSPATH" -d . "$2" && jar cf job.jar *.class && shift 2 &&
        java -cp "job.jar:$STORM_CLASSPATH" -Dstorm.jar=job.jar WordCount "$@""#;
    let (source, counts) = (format!("{root}/tests/multilang/WordCount.java"), folder.path().join("counts"));
    let mut submit = Command::new(format!("{root}/../scripts/services"));
    submit.args(["storm-exec", "sh", "-c", script, "sh"]).arg(folder.path()).args([&source, SHELL]);
    output(submit.arg(&counts).args(SENTENCES));
    assert_eq!(
        std::fs::read_to_string(counts).unwrap(),
        "{\"end\"=1, cow=1, jumped=1, moon=1, over=1, the=3}"
    );
}
