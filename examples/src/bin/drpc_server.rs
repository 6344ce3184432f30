//! A DRPC server that stands alone at a fixed address, for topologies to pull requests from.

use std::net::SocketAddr;

use clap::Parser;
use storm_core::connectors::drpc::Drpc;

/// Takes DRPC requests over HTTP and hands them to the topologies that pull them.
#[derive(Parser)]
struct Args {
    /// The functions to offer.
    #[arg(required = true)]
    functions: Vec<String>,
    /// Where to listen.
    #[arg(long, default_value = "127.0.0.1:3774")]
    listen: SocketAddr,
    /// How long a caller waits for its answer.
    #[arg(long, default_value = "30s")]
    deadline: humantime::Duration,
    /// What callers and topologies must send. Any address but loopback needs one.
    #[arg(long, env = "DRPC_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

fn main() -> Result<(), storm_core::Error> {
    let args = Args::parse();
    let drpc = Drpc::new(args.functions).deadline(*args.deadline);
    let server = drpc.stand_alone(args.listen, args.token.as_deref())?;
    eprintln!("listening on http://{}/drpc", server.address());
    loop {
        std::thread::park();
    }
}
