//! Whoever lacks the secret or the topology is refused, and the run does not notice.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use storm_core::cluster::{Cluster, Secret};
use storm_core::metrics::Status;

use crate::support::{Sockets, Sums, finish, listener, secret, until};

#[test]
fn a_run_goes_on_through_garbage_wrong_workers_and_a_double() {
    let (job, sockets) = (Sums::default(), Sockets::new(2));
    let workers = sockets.start(&job.topology());
    until("it runs", || workers[1].handle().status() == Status::Active);
    job.allow(Sums::END / 2);

    let mut noise = vec![0; 5000];
    Xoshiro256PlusPlus::seed_from_u64(1).fill_bytes(&mut noise);
    let opening = [&b"stormrs1"[..], &[7; 32]].concat();
    let oversized = [&opening[..], &u32::MAX.to_le_bytes()].concat();
    let unproven = [&opening[..], &100u32.to_le_bytes(), &noise[..132]].concat();
    for address in &sockets.peers {
        for bytes in [&b""[..], b"GET / HTTP/1.1\r\n\r\n", &noise, &oversized, &unproven] {
            let (mut socket, mut reply) = (TcpStream::connect(address).unwrap(), Vec::new());
            // The worker may hang up before it has read everything.
            let _ = socket.write_all(bytes).and_then(|()| socket.shutdown(Shutdown::Write));
            let _ = socket.read_to_end(&mut reply);
            assert!(
                reply.iter().skip(opening.len()).all(|&byte| byte == 0),
                "it said more than its challenge"
            );
        }
    }
    let _silent = TcpStream::connect(sockets.peers[0]).unwrap();

    let another = |secret| Cluster::worker(1, &sockets.peers, secret).listener(listener());
    let refusal = |secret, topology| another(secret).run(topology).unwrap_err().to_string();
    let wrong = Secret::new("some other cluster's secret").unwrap();
    assert!(refusal(wrong, job.topology()).ends_with("refused worker 1: their secrets differ"));
    assert!(
        refusal(secret(), job.topology().configure("add", |node| node.tasks(7)))
            .contains("topologies differ")
    );
    let double =
        another(secret()).join_timeout(Duration::from_millis(200)).worker_timeout(Duration::from_millis(100));
    assert!(double.run(job.topology()).unwrap_err().to_string().starts_with("gave up waiting for worker 0"));

    job.allow(Sums::END);
    assert_eq!(finish(workers).rollbacks, 0);
    job.assert_exact_below(Sums::END);
}

#[test]
fn mistakes_in_the_peers_are_named() {
    for (index, peers, expected) in [
        (0, &["127.0.0.1", "127.0.0.1:2"][..], "the peer `127.0.0.1` is not HOST:PORT"),
        (0, &["127.0.0.1:0"], "the peer `127.0.0.1:0` is not HOST:PORT"),
        (0, &["127.0.0.1:2", "127.0.0.1:2"], "two workers have the address 127.0.0.1:2"),
        (2, &["127.0.0.1:2", "127.0.0.1:3"], "there is no worker 2 among 2 peers, which count from 0"),
    ] {
        let error = Cluster::worker(index, peers, secret()).run(Sums::default().topology()).unwrap_err();
        assert_eq!(error.to_string(), expected);
    }
}

#[test]
fn a_secret_is_long_unprinted_and_the_same_however_it_was_saved() {
    assert!(Secret::new(" short \n").unwrap_err().to_string().contains("at least 16 bytes"));
    let (file, job, sockets) = (tempfile::NamedTempFile::new().unwrap(), Sums::default(), Sockets::new(2));
    std::fs::write(&file, "\u{feff}known to the workers of these tests\r\n").unwrap();
    let saved = sockets.worker_with(1, Secret::from_file(&file).unwrap());
    assert!(!format!("{saved:?}").contains("known"));
    job.allow(Sums::END);
    finish([sockets.worker(0), saved].map(|worker| worker.start(job.topology()).unwrap()).into());
}
