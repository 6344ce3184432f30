//! A command line for any topology: its settings, its plan and graph, signals, logs and exit codes.
//!
//! [`run`] is all that a program without arguments of its own needs. One that has some gives them
//! to [`parse`]:
//!
//! ```no_run
//! use storm_core::cli::{self, clap};
//! # fn word_count(_: std::path::PathBuf) -> storm_core::Topology { unimplemented!() }
//!
//! /// Counts the words in a file.
//! #[derive(clap::Parser)]
//! struct Args {
//!     file: std::path::PathBuf,
//! }
//!
//! let (args, cli) = cli::parse::<Args>();
//! let summary = cli.run(word_count(args.file));
//! println!("{} words", summary["count"].executed);
//! ```

mod options;
#[cfg(feature = "ui")]
mod remote;
mod signals;
#[cfg(feature = "nimbus")]
mod storm;
#[cfg(feature = "cluster")]
mod workers;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};

pub use clap;
use clap::{Args, Command, FromArgMatches, Parser};
use tracing_subscriber::prelude::*;

use crate::{Error, Running, Summary, Topology};
use options::{Format, Options};

/// Runs a topology as the command line says, for a program with no arguments of its own.
/// See [`Cli::run`].
pub fn run(topology: Topology) -> Summary {
    #[derive(Parser)]
    #[command(name = "topology")]
    struct Nothing {}

    parse::<Nothing>().1.run(topology)
}

/// Reads the program's own arguments and ours, and sends logs to standard error unless the program
/// has set a `tracing` subscriber. After `--help`, a mistake, or something
/// that needs no topology, such as `--send`, it exits.
pub fn parse<A: Parser>() -> (A, Cli) {
    try_parse_from(std::env::args_os()).unwrap_or_else(|exit| exit.exit())
}

/// As [`parse`], from these arguments, of which the first is the program's name.
///
/// # Errors
/// There is no topology to run.
pub fn try_parse_from<A: Parser>(
    arguments: impl IntoIterator<Item = impl Into<OsString>>,
) -> Result<(A, Cli), Exit> {
    let arguments: Vec<OsString> = arguments.into_iter().map(Into::into).collect();
    #[cfg(feature = "nimbus")]
    let (arguments, submits) = storm::take_command(arguments)?;
    let read = |command| {
        let command = Options::augment_args(command);
        #[cfg(feature = "nimbus")]
        let command = storm::augment(command, submits);
        command.try_get_matches_from(&arguments)
    };
    // An errand needs none of the arguments that the program requires for a run.
    let whole = read(A::command());
    let matches =
        whole.as_ref().ok().cloned().or_else(|| read(Command::new("").disable_help_flag(true)).ok());
    if let Some(answer) = matches.and_then(|matches| errand(&Options::from_arg_matches(&matches).ok()?)) {
        return Err(Exit::Done(answer?));
    }
    let matches = whole?;
    let options = Options::from_arg_matches(&matches)?;
    let format = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    let logs = format.with_ansi(io::stderr().is_terminal()).log_internal_errors(false);
    let _ = tracing_subscriber::registry().with(logs).with(options.log.clone()).try_init();
    let cli = Cli {
        options,
        #[cfg(feature = "nimbus")]
        target: submits.then(|| storm::Target::from_arg_matches(&matches)).transpose()?,
    };
    Ok((A::from_arg_matches(&matches)?, cli))
}

/// Does what is asked for that needs no topology, if anything, and returns the answer.
fn errand(options: &Options) -> Option<Result<String, Error>> {
    #[cfg(feature = "ui")]
    if let Some(answer) = options.remote.send() {
        return Some(answer);
    }
    options.print_state.then(|| {
        let missing = || Error::Invalid(vec!["say where the state is, with --state-dir DIR".to_owned()]);
        crate::print_snapshot(options.state_dir.as_ref().ok_or_else(missing)?, io::stdout().lock())?;
        Ok(String::new())
    })
}

/// Our part of a command line, ready to run a topology.
#[derive(Debug)]
#[must_use = "call `run`"]
pub struct Cli {
    options: Options,
    /// Where to submit the topology, instead of running it here.
    #[cfg(feature = "nimbus")]
    target: Option<storm::Target>,
}

impl Cli {
    /// Applies the options to `topology` and runs it. The first SIGINT or SIGTERM drains it, and
    /// the second aborts.
    ///
    /// It returns only if the run ended well, at the end of its input or on a stop. Otherwise, and
    /// after printing what `--plan` or the like asks for, the process exits as [`Exit`] says.
    pub fn run(&self, topology: Topology) -> Summary {
        self.try_run(topology).unwrap_or_else(|exit| exit.exit())
    }

    /// As [`run`](Self::run), but it leaves exiting to you.
    ///
    /// # Errors
    /// The run did not end well, or something else was asked for.
    pub fn try_run(&self, topology: Topology) -> Result<Summary, Exit> {
        let topology = self.options.apply(topology);
        if let Some(text) = self.describe(&topology)? {
            return Err(Exit::Done(text));
        }
        #[cfg(feature = "nimbus")]
        if let Some(target) = &self.target {
            return Err(Exit::Done(self.submit(target, topology)?));
        }
        // A copy that `--workers` started has no command line of its own to serve, and exits in here.
        #[cfg(feature = "cluster")]
        if crate::cluster::is_copy() {
            return Ok(self.launch(topology)?.wait()?);
        }
        #[cfg(feature = "ui")]
        let ui = self.options.remote.bind()?;
        let signals = signals::listen()?;
        let running = self.launch(topology)?;
        signals.steer(running.handle());
        #[cfg(feature = "ui")]
        let _serving = ui.map(|ui| ui.serve(running.handle())).transpose()?;
        let summary = running.wait()?;
        if self.options.summary {
            let _ = writeln!(io::stderr(), "{summary}");
        }
        Ok(summary)
    }

    /// What is to be printed instead of running, if anything.
    fn describe(&self, topology: &Topology) -> Result<Option<String>, Error> {
        // A topology that will not run without checkpoints can still be drawn.
        let graph =
            || topology.graph().or_else(|error| topology.clone().state_dir("").graph().or(Err(error)));
        Ok(Some(match self.options.graph {
            Some(Format::Dot) => graph()?.to_dot(),
            Some(Format::Mermaid) => graph()?.to_mermaid(),
            Some(Format::Svg) => graph()?.to_svg(),
            None if self.options.plan => format!("{}\n", topology.graph()?),
            None => return Ok(None),
        }))
    }

    /// Every way of starting a run is chosen here, by options that are flattened into [`Options`].
    #[allow(clippy::unused_self)]
    fn launch(&self, topology: Topology) -> Result<Running, Exit> {
        #[cfg(feature = "cluster")]
        return Ok(self.options.workers.start(topology)?);
        #[cfg(not(feature = "cluster"))]
        Ok(topology.start()?)
    }
}

/// Why a command line gave no [`Summary`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Exit {
    /// It asked for something other than a run, and this text answers it.
    #[error("{0}")]
    Done(String),
    /// It asked for help, or has a mistake.
    #[error(transparent)]
    Usage(#[from] clap::Error),
    /// The run did not start, or did not end well.
    #[error(transparent)]
    Run(#[from] Error),
}

impl Exit {
    /// 0 for success, 1 for a failure, 2 for a mistake in the arguments or the topology, and 3 for
    /// a drain that was cut short.
    pub fn code(&self) -> i32 {
        match self {
            Self::Done(_) => 0,
            Self::Usage(error) => error.exit_code(),
            Self::Run(Error::Invalid(_)) => 2,
            Self::Run(Error::Unfinished { .. }) => 3,
            Self::Run(_) => 1,
        }
    }

    /// Prints the answer or the error, and ends the process with its [`code`](Self::code).
    pub fn exit(self) -> ! {
        match &self {
            Self::Usage(error) => error.exit(),
            Self::Run(error) => drop(writeln!(io::stderr(), "error: {error}")),
            Self::Done(text) => match io::stdout().write_all(text.as_bytes()) {
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                    Self::Run(Error::System(format!("cannot write to standard output: {error}"))).exit()
                }
                _ => {}
            },
        }
        std::process::exit(self.code())
    }
}
