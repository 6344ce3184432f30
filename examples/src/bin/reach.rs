//! Serves the DRPC function `reach`: how many distinct people follow someone who posted a URL.
//!
//! A request fans out to the posters and then their followers, and is gathered in two stages.

use std::collections::HashSet;
use std::net::SocketAddr;

use storm_core::cli;
use storm_core::connectors::drpc::{Answer, Drpc, PerRequest, Requests};
use storm_core::prelude::*;

/// Made-up accounts stand in for a database.
const POSTERS: [(&str, &[u32]); 3] =
    [("example.com/storm", &[2, 3, 5]), ("example.com/rust", &[3, 7]), ("example.com/quiet", &[1000])];

/// Of accounts 1 to 999, each follows those whose number divides its own.
fn followers(account: u32) -> impl Iterator<Item = u32> {
    (account..1000).step_by(account as usize).skip(1)
}

struct Posters;

#[bolt(emits(Poster { account: u32 }))]
impl Posters {
    fn execute(&mut self, url: &str, out: &mut Out<Self>) {
        for &account in
            POSTERS.iter().filter(|(posted, _)| *posted == url).flat_map(|(_, accounts)| *accounts)
        {
            out.emit(Poster { account });
        }
    }
}

struct Followers;

#[bolt(emits(Follower { follower: u32 }))]
impl Followers {
    fn execute(&mut self, account: u32, out: &mut Out<Self>) {
        followers(account).for_each(|follower| out.emit(Follower { follower }));
    }
}

#[derive(Default)]
struct Distinct(PerRequest<HashSet<u32>>);

#[bolt(emits(Share { count: usize }), stateless)]
impl Distinct {
    fn execute(&mut self, #[key] follower: u32, out: &mut Out<Self>) {
        self.0.get(out).insert(follower);
    }

    fn gathered(&mut self, out: &mut Out<Self>) {
        let count = self.0.take(out).len();
        out.emit(Share { count });
    }
}

#[derive(Default)]
struct Total(PerRequest<usize>);

#[bolt(emits(Reach { result: String }), stateless)]
impl Total {
    fn execute(&mut self, count: usize, out: &mut Out<Self>) {
        *self.0.get(out) += count;
    }

    fn gathered(&mut self, out: &mut Out<Self>) {
        let result = self.0.take(out).to_string();
        out.emit(Reach { result });
    }
}

topology! {
    fn reach(requests: impl Fn() -> Requests + Send + Sync + 'static) {
        spout requests = requests();
        bolt posters = Posters, executors = 2;
        bolt followers = Followers, executors = 3;
        bolt distinct = Distinct::default(), executors = 2, tasks = 6;
        bolt total = Total::default();
        bolt answer = Answer;

        requests { url: args } -> posters: shuffle;
        posters -> followers: shuffle;
        followers -> distinct: fields(follower);
        distinct -> total: global;
        total -> answer: none;
    }
}

/// Answers `GET /drpc/reach/URL` with the number of distinct followers of all who posted URL.
#[derive(clap::Parser)]
struct Args {
    /// Where to listen.
    #[arg(long, default_value = "127.0.0.1:3774")]
    listen: SocketAddr,
    /// Take requests from the `drpc_server` at HOST:PORT instead of listening, as several workers must.
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "listen")]
    server: Option<String>,
    /// The server's token. Any address but loopback needs one.
    #[arg(long, env = "DRPC_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

fn main() -> Result<(), storm_core::Error> {
    let (Args { listen, server, token }, cli) = cli::parse::<Args>();
    if let Some(server) = server {
        cli.run(reach(move || Requests::pull(&server, token.as_deref(), "reach")));
    } else {
        let drpc = Drpc::new(["reach"]);
        let server = drpc.listen(listen, token.as_deref())?;
        eprintln!("listening on http://{}/drpc/reach", server.address());
        cli.run(reach(move || Requests::new(&drpc, "reach")));
    }
    Ok(())
}
