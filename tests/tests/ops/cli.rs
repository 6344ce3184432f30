//! The command line, through a real process.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStderr, Command, Stdio};

pub fn command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_operated"));
    command.args(arguments.split_whitespace()).env_clear();
    command
}

/// Its exit code, standard output and standard error.
pub fn outcome(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

pub struct Job(Child, Lines<BufReader<ChildStderr>>);

impl Job {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let log = BufReader::new(child.stderr.take().unwrap()).lines();
        Self(child, log)
    }

    /// Reads its log up to a line with `text`, and returns the rest of that line.
    #[track_caller]
    pub fn logs(&mut self, text: &str) -> String {
        self.1.find_map(|line| Some(line.unwrap().split_once(text)?.1.to_owned())).expect(text)
    }

    fn signal(&self, name: &str) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.0.id())])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn end(&mut self) -> (Option<i32>, String) {
        let printed = std::io::read_to_string(self.0.stdout.take().unwrap()).unwrap();
        (self.0.wait().unwrap().code(), printed)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_program_acts_on_its_results_and_logs_stay_off_standard_output() {
    let (code, printed, log) = outcome(&mut command("10 --executors add=2 --summary"));
    assert_eq!((code, &*printed), (0, "sum 45, stopped false\n"));
    assert!(log.contains("component      emitted"), "{log}");
}

#[test]
fn help_has_the_programs_own_description_and_both_sets_of_arguments() {
    let (code, help, _) = outcome(&mut command("--help"));
    assert!(code == 0 && help.starts_with("Adds up numbers"), "{help}");
    assert!(
        ["--hang-on", "--state-dir", "STORM_MAX_PENDING"].iter().all(|text| help.contains(text)),
        "{help}"
    );
}

#[test]
fn counts_come_from_flags_or_else_the_environment() {
    let executors = |command: &mut Command| {
        let (code, plan, log) = outcome(command);
        assert_eq!((code, &*log), (0, ""));
        ["add", "collect"].map(|name| plan.lines().filter(|line| line.starts_with(name)).count())
    };
    assert_eq!(executors(&mut command("1 --plan")), [1, 1]);
    assert_eq!(
        executors(&mut command("1 --plan --executors add=6 --tasks add=8 --executors collect=2")),
        [6, 2]
    );
    assert_eq!(executors(command("1 --plan").env("STORM_EXECUTORS", "add=3, collect=2")), [3, 2]);
    assert_eq!(executors(command("1 --plan --executors add=4").env("STORM_EXECUTORS", "add=3")), [4, 1]);
}

#[test]
fn a_graph_is_printed_instead_of_a_run() {
    for (format, start) in [("dot", "digraph"), ("mermaid", "flowchart"), ("svg", "<svg")] {
        let (code, graph, log) = outcome(&mut command(&format!("1 --graph {format}")));
        assert!(code == 0 && graph.starts_with(start) && graph.contains("fields(class)"), "{graph}");
        assert_eq!(log, "");
    }
}

#[test]
fn mistakes_are_named_and_exit_with_2() {
    for (arguments, message) in [
        ("--executors ad=2", "no component `ad`; the components are `numbers`, `add`, `collect`"),
        ("--tasks add", "such as count=4"),
        ("--tasks add=-1", "`-1` is not a whole number"),
        ("--executors add=5", "fewer tasks (4) than executors (5)"),
        ("--max-pending 0", "`max_pending` must be more than zero"),
        ("--tuple-timeout 0s", "`tuple_timeout` must be more than zero"),
        ("--drain-timeout 30", "time unit needed"),
        ("--print-state", "with --state-dir DIR"),
        ("--graph png", "dot, mermaid, svg"),
        ("--graph dot --plan", "cannot be used with"),
    ] {
        let (code, printed, log) = outcome(&mut command(&format!("1 {arguments}")));
        assert!(code == 2 && printed.is_empty() && log.contains(message), "{arguments}: {code} {log}");
    }
}

#[test]
fn a_failure_exits_with_1() {
    let (code, printed, log) = outcome(&mut command("10 --panic-on 5"));
    assert!(code == 1 && printed.is_empty() && log.contains("error: `add` (task"), "{log}");
}

#[test]
fn either_signal_drains() {
    for signal in ["INT", "TERM"] {
        let mut job = Job::start(&mut command("1 --wait"));
        job.logs("adding 0");
        job.signal(signal);
        assert_eq!(job.end(), (Some(0), "sum 0, stopped true\n".to_owned()));
    }
}

#[test]
fn a_second_signal_or_the_deadline_cuts_a_drain_short_and_exits_with_3() {
    for (arguments, again) in [("--drain-timeout 1h", true), ("--drain-timeout 1ms", false)] {
        let mut job = Job::start(&mut command(&format!("1 --wait --hang-on 0 {arguments}")));
        job.logs("adding 0");
        job.signal("TERM");
        if again {
            job.logs("draining");
            job.signal("INT");
        }
        job.logs("stopped before the drain finished");
        assert_eq!(job.end(), (Some(3), String::new()));
    }
}

#[test]
fn a_stopped_run_resumes_from_its_state_directory() {
    let state = tempfile::tempdir().unwrap();
    let mut job = Job::start(command("5 --wait --checkpoint-interval 1h --state-dir").arg(state.path()));
    job.logs("adding 4");
    job.signal("TERM");
    assert_eq!(job.end(), (Some(0), "sum 0, stopped true\n".to_owned()));
    let (code, printed, _) = outcome(command("--print-state --state-dir").arg(state.path()));
    let snapshot: serde_json::Value = serde_json::from_str(&printed).unwrap();
    assert!(code == 0 && snapshot["topology"] == "operated", "{printed}");
    let (code, printed, log) = outcome(command("10").env("STORM_STATE_DIR", state.path()));
    assert_eq!((code, &*printed, log.matches("adding").count()), (0, "sum 45, stopped false\n", 5));
}
