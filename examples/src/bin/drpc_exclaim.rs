//! Serves the DRPC function `exclaim`, which appends `!` to its arguments.

use std::net::SocketAddr;

use storm_core::cli;
use storm_core::connectors::drpc::{Answer, Drpc, Requests};
use storm_core::prelude::*;

struct Exclaim;

#[bolt(emits(Exclaimed { result: &str }))]
impl Exclaim {
    fn execute(&mut self, args: &str, out: &mut Out<Self>) {
        out.emit(Exclaimed { result: &format!("{args}!") });
    }
}

topology! {
    fn exclaim(drpc: Drpc) {
        spout requests = Requests::new(&drpc, "exclaim");
        bolt exclaim = Exclaim, executors = 2;
        bolt answer = Answer;

        requests -> exclaim: shuffle;
        exclaim -> answer: none;
    }
}

/// Answers `GET /drpc/exclaim/ARGS` and `POST /drpc/exclaim` with ARGS and an exclamation mark.
#[derive(clap::Parser)]
struct Args {
    /// Where to listen.
    #[arg(long, default_value = "127.0.0.1:3774")]
    listen: SocketAddr,
    /// What callers must send as `Authorization: Bearer TOKEN`. Any address but loopback needs one.
    #[arg(long, env = "DRPC_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

fn main() -> Result<(), storm_core::Error> {
    let (args, cli) = cli::parse::<Args>();
    let drpc = Drpc::new(["exclaim"]);
    let server = drpc.listen(args.listen, args.token.as_deref())?;
    eprintln!("listening on http://{}/drpc/exclaim", server.address());
    cli.run(exclaim(drpc));
    Ok(())
}
