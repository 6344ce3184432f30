//! The ordinary word count on two processes of one worker each, over TCP on loopback.
//!
//! The measuring process starts a copy of itself. Both load the input and connect before the clock
//! starts.

use std::env;
use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use jobs::{Digest, Lines, Trial};
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::{AllocatorBuilder, Hooks};

use crate::{join, ordinary};

/// Set for the second process: the address of the first.
const FIRST: &str = "BENCH_TIMELY_FIRST";

pub fn word_count(trial: &Trial, text: Lines) -> Result<()> {
    if let Ok(address) = env::var(FIRST) {
        run(1, TcpStream::connect(address)?, text)?;
        return Trial::print_share();
    }
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut second = Command::new(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env(FIRST, listener.local_addr()?.to_string())
        .stdout(Stdio::piped())
        .spawn()?;
    let (socket, _) = listener.accept()?;
    trial.measure(|| {
        run(0, socket, text)?;
        // Its line is read as it comes, so that its exit is not timed.
        let mut line = String::new();
        BufReader::new(second.stdout.as_mut().context("no pipe")?).read_line(&mut line)?;
        serde_json::from_str::<Digest>(&line)?.submit();
        Ok(())
    })?;
    ensure!(second.wait()?.success(), "the second process failed");
    Ok(())
}

fn run(process: usize, socket: TcpStream, text: Lines) -> Result<()> {
    socket.set_nodelay(true)?;
    let mut sockets = vec![None, None];
    sockets[1 - process] = Some(socket);
    let hooks = Hooks::default();
    let local = ProcessBuilder::new_typed_vector(1, hooks.refill.clone(), hooks.spill.clone());
    let (builders, guard) = initialize_networking_from_sockets(local, sockets, process, 1, hooks)?;
    join(timely::execute::execute_from(
        builders.into_iter().map(AllocatorBuilder::Tcp).collect(),
        Box::new(guard),
        timely::WorkerConfig::default(),
        move |worker| ordinary::word_count(worker, text),
    ))
}
