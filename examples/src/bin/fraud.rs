//! Flags large payments that no recent login accounts for: a left join, then an async look-up.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use serde::Deserialize;
use storm_core::connectors::{JsonLines, Print};
use storm_core::prelude::*;
use storm_core::window::Join;
use storm_examples::in_order::{InOrder, Timed, utc};

#[tuple]
#[derive(Deserialize)]
struct Payment {
    account: u64,
    time: i64,
    cents: u64,
}

#[tuple]
#[derive(Deserialize)]
struct Login {
    account: u64,
    time: i64,
    device: String,
}

#[derive(Deserialize)]
struct Account {
    /// The most that may be paid without a login.
    limit_cents: u64,
}

struct Unattended;

#[bolt(emits(Suspect { account: u64, paid_at: i64, cents: u64, time: i64 }))]
impl Unattended {
    fn execute(
        &mut self,
        key: u64,
        time: i64,
        left_time: i64,
        left: u64,
        right_time: Option<i64>,
        out: &mut Out<Self>,
    ) {
        if right_time.is_none() {
            out.emit(Suspect { account: key, paid_at: left_time, cents: left, time });
        }
    }
}

/// Looks accounts up in a directory. A database or HTTP client would be awaited in the same place.
struct CheckLimit(PathBuf);

#[bolt(emits(Timed), stateless)]
impl CheckLimit {
    fn prepare(&mut self) -> Result<(), String> {
        self.0.read_dir().map(drop).map_err(|error| format!("{}: {error}", self.0.display()))
    }

    async fn execute(
        &self,
        account: u64,
        paid_at: i64,
        cents: u64,
        time: i64,
        out: &mut Out<Self>,
    ) -> Result<(), String> {
        let path = self.0.join(format!("{account}.json"));
        let about = |error: &dyn std::fmt::Display| format!("{}: {error}", path.display());
        let why = match tokio::fs::read_to_string(&path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => "unknown account".to_owned(),
            Err(error) => return Err(about(&error)),
            Ok(json) => match serde_json::from_str(json.trim_start_matches('\u{feff}')) {
                Ok(Account { limit_cents }) if cents <= limit_cents => return Ok(()),
                Ok(Account { limit_cents }) => format!("over the limit of {limit_cents}"),
                Err(error) => return Err(about(&error)),
            },
        };
        out.emit(Timed { time, text: &format!("{}\t{account}\t{cents}\t{why}", utc(paid_at)) });
        Ok(())
    }
}

struct Warn;

#[bolt]
impl Warn {
    #[input]
    fn bad(&mut self, position: &str, cause: &str) {
        eprintln!("fraud: skipped {position}: {cause}");
    }

    #[input]
    fn payment(&mut self, key: u64, time: i64, value: u64) {
        eprintln!("fraud: skipped a late payment of {value} by account {key} at {}", utc(time));
    }

    #[input]
    fn login(&mut self, key: u64, time: i64, value: &str) {
        eprintln!("fraud: skipped a late login from {value:?} to account {key} at {}", utc(time));
    }
}

topology! {
    fn fraud(args: Args, disorder: Duration) {
        spout payments = JsonLines::<Payment>::new(&args.payments), event_time(time) = disorder;
        spout logins = JsonLines::<Login>::new(&args.logins), event_time(time) = disorder;
        bolt join = Join::between(args.within, Duration::ZERO).or_unmatched(), executors = 2;
        bolt unattended = Unattended;
        bolt check = CheckLimit(args.accounts.clone()), max_held = 32;
        bolt in_order = InOrder;
        bolt print = Print::values();
        bolt warn = Warn;

        payments { key: account, value: cents } -> join.left: fields(key);
        logins { key: account, value: device } -> join.right: fields(key);
        join -> unattended: none;
        unattended -> check: shuffle;
        check -> in_order: global;
        in_order -> print: none;

        payments.failures -> warn.bad: global;
        logins.failures -> warn.bad: global;
        join.late_left -> warn.payment: global;
        join.late_right -> warn.login: global;
    }
}

/// Prints TIME, ACCOUNT, CENTS and a reason for each payment that has no login shortly before it
/// and is over its account's limit. Times in the input are milliseconds since 1970.
#[derive(Parser)]
#[command(name = "fraud")]
struct Args {
    /// JSON Lines with account, time and cents
    payments: PathBuf,
    /// JSON Lines with account, time and device
    logins: PathBuf,
    /// A directory with a file ACCOUNT.json for each account, which gives its limit_cents
    accounts: PathBuf,
    /// How long a login accounts for payments
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = humantime::parse_duration)]
    within: Duration,
    /// A record is late if it is more than this older than one before it in its file
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = humantime::parse_duration)]
    disorder: Duration,
}

fn main() {
    let (args, cli) = storm_core::cli::parse::<Args>();
    let disorder = args.disorder;
    cli.run(fraud(args, disorder));
}
