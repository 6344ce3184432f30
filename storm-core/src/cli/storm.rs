//! Storm's commands: `submit`, `list`, `activate`, `deactivate`, `rebalance` and `kill`.
//!
//! The first argument is a command only when `--nimbus` follows, so a program can still be given a
//! file called `list`, and keeps the use of `--name` and `--wait` for its other runs.

use std::ffi::OsString;
use std::time::Duration;

use clap::{Args, Command, Parser};
use humantime::{format_duration, parse_duration};

use super::{Cli, Exit};
use crate::cluster::{Nimbus, Submitted};
use crate::{Error, Handle, Topology};

const HELP: &str = "\
On Apache Storm, with one of these first and --nimbus HOST[:PORT] after it:
  submit --name NAME [--workers N] ..   Upload this program, to run with these same arguments
  list                                  Print the cluster's topologies
  activate | deactivate --name NAME     Start or stop reading
  rebalance --name NAME [--workers N]   Spread the workers anew, or change their number
  kill --name NAME [--wait TIME]        Deactivate, wait, and end the workers";

#[derive(Debug, Args)]
#[group(skip)]
#[command(next_help_heading = "Storm options")]
pub(super) struct Target {
    /// The Storm cluster
    #[arg(id = "storm-nimbus", long = "nimbus", value_name = "HOST[:PORT]")]
    nimbus: String,
    /// The topology's name there
    #[arg(id = "storm-name", long = "name", value_name = "NAME")]
    name: String,
}

#[derive(Args)]
struct Ending {
    #[command(flatten)]
    target: Target,
    /// How long to drain first [default: the drain timeout that it was submitted with]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    wait: Option<Duration>,
}

/// The commands that need no topology.
#[derive(Parser)]
enum Errand {
    /// Print the cluster's topologies
    List {
        /// The Storm cluster
        #[arg(long, value_name = "HOST[:PORT]")]
        nimbus: String,
    },
    /// Start reading again
    Activate(Target),
    /// Stop reading
    Deactivate(Target),
    /// Spread the workers over the Supervisors anew
    Rebalance {
        #[command(flatten)]
        ending: Ending,
        /// Resume from the last checkpoint on this many workers
        #[arg(long, value_name = "N")]
        workers: Option<usize>,
    },
    /// Deactivate, wait, and end the workers
    Kill(Ending),
}

/// Storm follows a worker's own error with one about its exit, so several are shown.
fn table(topologies: &[Submitted]) -> String {
    const ERRORS: usize = 3;
    let width = topologies.iter().map(|it| it.name.chars().count()).fold("name".len(), usize::max);
    let mut lines = vec![format!("{:width$}  status       workers  uptime", "name")];
    for Submitted { name, status, workers, uptime, errors } in topologies {
        lines.push(format!("{name:width$}  {status:11}  {workers:7}  {}", format_duration(*uptime)));
        let errors = errors.iter().take(ERRORS).map(|error| error.lines().next().unwrap_or_default());
        lines.extend(errors.map(|error| format!("  error: {error:.300}")));
    }
    lines.iter().map(|line| line.replace(char::is_control, " ") + "\n").collect()
}

impl Errand {
    fn run(self) -> Result<String, Error> {
        match self {
            Self::List { nimbus } => return Ok(table(&Nimbus::new(&nimbus).list()?)),
            Self::Activate(Target { nimbus, name }) => Nimbus::new(&nimbus).activate(&name),
            Self::Deactivate(Target { nimbus, name }) => Nimbus::new(&nimbus).deactivate(&name),
            Self::Kill(Ending { target, wait }) => Nimbus::new(&target.nimbus).kill(&target.name, wait),
            Self::Rebalance { ending: Ending { target, wait }, workers } => match workers {
                Some(workers) => Nimbus::new(&target.nimbus).rescale(&target.name, workers, wait),
                None => Nimbus::new(&target.nimbus).rebalance(&target.name, wait),
            },
        }
        .map(|()| String::new())
    }
}

/// Carries out any command but `submit`. That one it takes out of `arguments`, and says so.
pub(super) fn take_command(mut arguments: Vec<OsString>) -> Result<(Vec<OsString>, bool), Exit> {
    let mut flags =
        arguments.iter().skip(2).filter_map(|argument| argument.to_str()).take_while(|&it| it != "--");
    if !flags.any(|flag| flag == "--nimbus" || flag.starts_with("--nimbus=")) {
        Ok((arguments, false))
    } else if arguments[1] == "submit" {
        arguments.remove(1);
        Ok((arguments, true))
    } else {
        Err(Exit::Done(Errand::try_parse_from(arguments)?.run()?))
    }
}

/// Adds the flags of `submit`, or else a word on the commands to the help.
pub(super) fn augment(command: Command, submits: bool) -> Command {
    if submits {
        return Target::augment_args(command);
    }
    let own = command.get_after_help().map(|own| format!("{own}\n\n")).unwrap_or_default();
    command.after_help(own + HELP)
}

impl Cli {
    pub(super) fn submit(&self, target: &Target, topology: Topology) -> Result<String, Error> {
        let mut nimbus = Nimbus::new(&target.nimbus);
        nimbus.timeouts = self.options.workers.with_timeouts(nimbus.timeouts);
        // Of the workers on one machine, only the first to start gets the port.
        #[cfg(feature = "ui")]
        let started = |handle: &Handle| {
            let serving = self.options.remote.bind().and_then(|ui| ui.map(|ui| ui.serve(handle)).transpose());
            serving.inspect_err(|error| tracing::warn!("this worker serves no page: {error}"))
        };
        #[cfg(not(feature = "ui"))]
        let started = |_: &Handle| ();
        nimbus.submit_with(&target.name, topology, started)?;
        Ok(format!("submitted `{}`\n", target.name))
    }
}
