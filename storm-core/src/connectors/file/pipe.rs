//! Reads standard input or a pipe on a thread of its own, so that the executor never blocks.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::task::Waker;

use crossbeam_channel::{Receiver, TryRecvError};

use super::listing::is_stdin;
use super::spans::Span;
use super::text::BLOCK;

/// Fails with `WouldBlock` while it has nothing, and wakes its task when it has.
pub(super) struct Pipe {
    /// An empty block is the end.
    blocks: Receiver<io::Result<Vec<u8>>>,
    block: io::Cursor<Vec<u8>>,
}

impl Pipe {
    /// Starts after `read`, which an earlier run has read and the pipe must repeat.
    pub(super) fn open(path: &Path, read: Span, waker: &Waker) -> io::Result<Self> {
        let (path, waker) = (path.to_owned(), waker.clone());
        let (sender, blocks) = crossbeam_channel::bounded(4);
        std::thread::Builder::new().name("pipe".to_owned()).spawn(move || {
            let send = |block| {
                let heard = sender.send(block).is_ok();
                waker.wake_by_ref();
                heard
            };
            let end = pump(&path, read, |block| send(Ok(block)));
            send(end.map(|()| Vec::new()));
        })?;
        Ok(Self { blocks, block: io::Cursor::default() })
    }
}

fn pump(path: &Path, read: Span, send: impl Fn(Vec<u8>) -> bool) -> io::Result<()> {
    // Opening a named pipe waits for its writer.
    let mut input: Box<dyn Read> =
        if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    if !read.is_next_in(&mut input)? {
        let cause =
            format!("it does not start with the {} bytes that were read before the checkpoint", read.end);
        return Err(io::Error::other(cause));
    }
    let mut block = vec![0; BLOCK];
    loop {
        match input.read(&mut block) {
            Ok(len) if len == 0 || !send(block[..len].to_vec()) => return Ok(()),
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(io::Error::other(error)),
            _ => {}
        }
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64 {
            self.block = match self.blocks.try_recv() {
                Ok(block) => io::Cursor::new(block?),
                Err(TryRecvError::Empty) => return Err(ErrorKind::WouldBlock.into()),
                Err(TryRecvError::Disconnected) => return Err(io::Error::other("its reader has gone")),
            };
        }
        self.block.read(buffer)
    }
}
