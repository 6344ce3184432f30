//! The `top_urls` and `fraud` programs, as a shell runs them.

use std::path::Path;
use std::process::Command;

const LOG: &str = include_str!("../data/access.log");

const REPORT: &str = "\
top\t2026-03-01T09:00:00Z\t   1\t2\t/docs
top\t2026-03-01T09:00:00Z\t   2\t1\t/
top\t2026-03-01T09:01:00Z\t   1\t1\t/café
top\t2026-03-01T09:01:00Z\t   2\t1\t/login
top\t2026-03-01T09:25:00Z\t   1\t1\t/docs
session\t2026-03-01T09:00:59Z\t2026-03-01T09:30:59Z\t1\t2001:db8::5
session\t2026-03-01T09:01:00Z\t2026-03-01T09:31:30Z\t2\t198.51.100.7
top\t2026-03-01T09:45:00Z\t   1\t1\t/
session\t2026-03-01T09:00:00Z\t2026-03-01T09:55:00Z\t3\t192.0.2.1
session\t2026-03-01T09:45:10Z\t2026-03-01T10:15:10Z\t1\t198.51.100.7
";

/// The exit code, standard output and standard error.
fn run(program: &str, directory: &Path, args: &[&str]) -> (i32, String, String) {
    let output = Command::new(program).current_dir(directory).args(args).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn top_urls(logs: &[&[u8]]) -> (i32, String, String) {
    let directory = tempfile::tempdir().unwrap();
    for (index, log) in logs.iter().enumerate() {
        std::fs::write(directory.path().join(format!("{index}.log")), log).unwrap();
    }
    run(env!("CARGO_BIN_EXE_top_urls"), directory.path(), &["*.log"])
}

#[test]
fn a_log_gives_its_sessions_and_top_urls_however_it_is_saved() {
    let windows = format!("\u{feff}{}", LOG.replace('\n', "\r\n\r\n"));
    for log in [LOG, LOG.trim_end(), &windows] {
        assert_eq!(top_urls(&[log.as_bytes()]), (0, REPORT.to_owned(), String::new()));
    }
}

#[test]
fn rotated_logs_may_come_newest_first() {
    let (older, newer) = LOG.split_at(LOG.find("192.0.2.1 - - [01/Mar/2026:09:25").unwrap());
    assert_eq!(top_urls(&[newer.as_bytes(), older.as_bytes()]), (0, REPORT.to_owned(), String::new()));
}

#[test]
fn bad_and_late_lines_are_reported_whole_and_change_nothing_else() {
    let skipped = [
        ("late", r#"192.0.2.9 - - [01/Mar/2026:09:40:09 +0000] "GET /old HTTP/1.1" 200 1 "-" "-""#),
        ("its time", r#"192.0.2.9 - - [31/Feb/2026:09:45:10 +0000] "GET / HTTP/1.1" 200 1 "-" "-""#),
        ("no URL", r#"192.0.2.9 - - [01/Mar/2026:09:45:10 +0000] "-" 408 0 "-" "-""#),
        ("cut short", r#"192.0.2.9 - - [01/Mar/2026:09:45:10 +0000] "GET /a\" HTT"#),
        ("an address", r#"example.com:80 192.0.2.9 - - [01/Mar/2026:09:45:10 +0000] "GET / HTTP/1.1" 200 1"#),
    ];
    let log = [LOG.as_bytes(), b"caf\xe9\n", skipped.map(|(_, line)| line).join("\n").as_bytes()].concat();
    let (code, report, warnings) = top_urls(&[&log]);
    assert_eq!((code, &*report, warnings.lines().count()), (0, REPORT, 6));
    for (cause, line) in skipped.into_iter().chain([("0.log", "caf\u{fffd}")]) {
        assert!(
            warnings.lines().any(|warning| warning.contains(cause) && warning.ends_with(line)),
            "{warnings}"
        );
    }
}

#[test]
fn a_file_that_is_no_log_fails() {
    let (code, report, warnings) = top_urls(&[b"{\"url\": \"/\"}\n"]);
    assert_eq!((code, &*report), (1, ""));
    assert!(warnings.ends_with("no line is in the combined log format\n"), "{warnings}");
}

#[cfg(feature = "tokio")]
mod fraud {
    use super::*;

    const ALERTS: &str = "\
2026-03-01T09:04:30Z\t3\t700\tunknown account
2026-03-01T09:05:00Z\t2\t40000\tover the limit of 2500
2026-03-01T09:11:00Z\t1\t70000\tover the limit of 5000
";

    fn fraud(payments: &str, accounts: &str) -> (i32, String, String) {
        let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("data");
        run(env!("CARGO_BIN_EXE_fraud"), &data, &[payments, "logins.jsonl", accounts])
    }

    #[test]
    fn payments_without_a_login_are_checked_against_their_limits() {
        assert_eq!(fraud("payments.jsonl", "accounts"), (0, ALERTS.to_owned(), String::new()));
    }

    #[test]
    fn bad_and_late_payments_are_reported() {
        let payments = tempfile::NamedTempFile::new().unwrap();
        let more = "{\"account\": 1}\n{\"account\": 1, \"time\": 0, \"cents\": 9}\n";
        std::fs::write(&payments, include_str!("../data/payments.jsonl").to_owned() + more).unwrap();
        let (code, alerts, warnings) = fraud(payments.path().to_str().unwrap(), "accounts");
        assert_eq!((code, &*alerts), (0, ALERTS));
        assert!(
            warnings.contains("`time`") && warnings.contains("late payment of 9 by account 1"),
            "{warnings}"
        );
    }

    #[test]
    fn a_missing_directory_does_not_make_every_account_unknown() {
        let (code, alerts, warnings) = fraud("payments.jsonl", "acounts");
        assert_eq!((code, &*alerts), (1, ""));
        assert!(warnings.contains("acounts"), "{warnings}");
    }
}
