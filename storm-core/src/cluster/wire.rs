//! Messages over one connection, carried by timely's send and receive loops.
//!
//! Those loops trust their peer and panic on any error, so they see the socket through a [`Guard`].
//! It checks each header, and turns a bad one, an error or silence into an orderly end of stream.
//!
//! A message is cut into frames of at most [`MAX_FRAME`] bytes, whose last byte says whether more
//! follow. The guard fills a frame that was cut short with zeros, so it cannot pass for a whole one.

use std::collections::VecDeque;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use timely_bytes::arc::BytesMut;
use timely_communication::Hooks;
use timely_communication::allocator::zero_copy::bytes_exchange::{BytesPush, MergeQueue, QueueEntry};
use timely_communication::allocator::zero_copy::spill::SpillPolicy;
use timely_communication::allocator::zero_copy::stream::Stream;
use timely_communication::allocator::zero_copy::tcp::{recv_loop, send_loop};
use timely_communication::buzzer::Buzzer;
use timely_communication::networking::MessageHeader;

use crate::runtime::threads::spawn;

const MAX_FRAME: usize = 512 << 10;
/// The length of timely's header.
const HEADER: usize = 48;
const LAST: u8 = 1;
const MORE: u8 = 2;

fn header(length: usize) -> [u8; HEADER] {
    let mut bytes = [0; HEADER];
    let header = MessageHeader { channel: 0, source: 0, target_lower: 0, target_upper: 1, length, seqno: 0 };
    header.write_to(&mut &mut bytes[..]).expect("the header fits");
    bytes
}

/// The length of the frame that a header begins, if it is one of ours.
fn length(bytes: &[u8; HEADER]) -> Option<usize> {
    let length = u64::from_be_bytes(*bytes[32..].first_chunk()?).try_into().ok()?;
    (length <= MAX_FRAME && *bytes == header(length)).then_some(length)
}

/// A socket, and why it is no longer used.
struct Line {
    socket: TcpStream,
    ended: OnceLock<String>,
}

impl Line {
    fn end(&self, why: impl Into<String>) {
        self.ended.get_or_init(|| why.into());
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

pub(super) struct Wire {
    line: Arc<Line>,
    queue: Mutex<MergeQueue>,
}

/// What a wire's receiving thread does with what comes.
pub(super) type Receive = Box<dyn FnMut(&[u8]) -> Result<(), String> + Send>;

impl Wire {
    /// Starts sending. Nothing is read until [`listen`](Self::listen).
    pub(super) fn new(socket: TcpStream, silence: Duration) -> io::Result<Self> {
        socket.set_read_timeout(Some(silence))?;
        socket.set_write_timeout(None)?;
        let line = Arc::new(Line { socket, ended: OnceLock::new() });
        let (guard, (promise, queue)) = (Guard::new(&line)?, mpsc::channel());
        spawn("send".to_owned(), move || send_loop(guard, vec![promise], 0, 0, None, None))
            .map_err(io::Error::other)?;
        let queue = queue.recv().map_err(io::Error::other)?;
        Ok(Self { line, queue: Mutex::new(queue) })
    }

    /// Hands each message to `receive` until the connection ends or that fails, then tells `ended` why.
    pub(super) fn listen(
        &self,
        receive: Receive,
        ended: impl FnOnce(&str) + Send + 'static,
    ) -> io::Result<()> {
        let (line, guard) = (Arc::clone(&self.line), Guard::new(&self.line)?);
        let reader = move || {
            let frames = Frames { line: Arc::clone(&line), message: Vec::new(), receive, refused: false };
            let (promise, queue) = mpsc::channel();
            let _ = promise.send(MergeQueue::new_pair(Buzzer::default(), Some(Box::new(frames)), None).0);
            recv_loop(guard, vec![queue], 0, 0, 0, Hooks::default().refill, None);
            ended(line.ended.get().map_or("", String::as_str));
        };
        spawn("receive".to_owned(), reader).map(drop).map_err(io::Error::other)
    }

    /// Queues a message. It never waits: credits bound what is queued.
    pub(super) fn send(&self, message: &[u8]) {
        let mut frames =
            Vec::with_capacity(message.len() + (HEADER + 1) * (message.len() / (MAX_FRAME - 1) + 1));
        let mut parts = message.chunks(MAX_FRAME - 1).peekable();
        while let Some(part) = parts.next() {
            frames.extend_from_slice(&header(part.len() + 1));
            frames.extend_from_slice(part);
            frames.push(if parts.peek().is_some() { MORE } else { LAST });
        }
        self.queue.lock().extend([BytesMut::from(frames).freeze()]);
    }

    /// Closes the connection, without waiting for what is queued.
    pub(super) fn cut(&self, why: &str) {
        self.line.end(why);
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.cut("it was closed");
    }
}

/// Takes frames as the receive loop queues them, on its thread, which saves waking another.
struct Frames {
    line: Arc<Line>,
    /// The frames so far of a message that has several.
    message: Vec<u8>,
    receive: Receive,
    refused: bool,
}

impl Frames {
    fn take(&mut self, frame: &[u8]) -> Result<(), String> {
        match frame.split_last() {
            Some((&LAST, part)) if self.message.is_empty() => (self.receive)(part),
            Some((&LAST, part)) => {
                self.message.extend_from_slice(part);
                (self.receive)(&std::mem::take(&mut self.message))
            }
            Some((&MORE, part)) => {
                self.message.try_reserve(part.len()).map_err(|_| "it is too large for memory")?;
                self.message.extend_from_slice(part);
                Ok(())
            }
            _ => Err("it is cut short".to_owned()),
        }
    }
}

impl SpillPolicy for Frames {
    fn apply(&mut self, queue: &mut VecDeque<QueueEntry>) {
        while let Some(QueueEntry::Bytes(bytes)) = queue.pop_front() {
            let mut rest = &bytes[..];
            while let Some(header) = MessageHeader::try_read(rest).filter(|_| !self.refused) {
                let (frame, after) = rest[HEADER..].split_at(header.length);
                if let Err(problem) = self.take(frame) {
                    self.line.end(format!("it sent a malformed message: {problem}"));
                    self.refused = true;
                }
                rest = after;
            }
        }
    }
}

/// The socket as timely's loops see it: well formed, and never failing.
struct Guard {
    line: Arc<Line>,
    reader: BufReader<TcpStream>,
    /// What is left to hand over of the current header, and then how much of its frame.
    header: VecDeque<u8>,
    left: usize,
    broken: bool,
    finished: bool,
}

impl Guard {
    fn new(line: &Arc<Line>) -> io::Result<Self> {
        let reader = BufReader::with_capacity(4096, line.socket.try_clone()?);
        Ok(Self {
            line: Arc::clone(line),
            reader,
            header: VecDeque::new(),
            left: 0,
            broken: false,
            finished: false,
        })
    }

    fn next_header(&mut self) -> io::Result<usize> {
        let mut bytes = [0; HEADER];
        self.reader.read_exact(&mut bytes)?;
        match length(&bytes) {
            Some(0) => Err(ErrorKind::UnexpectedEof.into()),
            Some(length) => Ok(length),
            None => Err(io::Error::other("it sent a frame that is malformed or past the size limit")),
        }
    }

    fn next_bytes(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.reader.read(buffer) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                read => return read,
            }
        }
    }

    /// Reads unless the connection has broken, and notes it if it does now.
    fn attempt(&mut self, read: impl FnOnce(&mut Self) -> io::Result<usize>) -> Option<usize> {
        let error = match (!self.broken).then(|| read(self))? {
            Ok(count) => return Some(count),
            Err(error) => error,
        };
        self.broken = true;
        self.line.end(match (error.kind(), self.line.socket.read_timeout()) {
            (ErrorKind::WouldBlock | ErrorKind::TimedOut, Ok(Some(time))) => {
                format!("it was silent for {time:.1?}")
            }
            (ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset, _) => "its connection closed".to_owned(),
            _ => error.to_string(),
        });
        None
    }
}

impl Read for Guard {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.header.is_empty() && self.left == 0 && !self.finished {
            // A frame of no bytes ends the stream.
            self.left = self.attempt(Self::next_header).unwrap_or(0);
            self.finished = self.left == 0;
            self.header.extend(header(self.left));
        }
        if !self.header.is_empty() || self.finished {
            return self.header.read(buffer);
        }
        let wanted = self.left.min(buffer.len());
        let buffer = &mut buffer[..wanted];
        let count = self.attempt(|guard| guard.next_bytes(buffer)).unwrap_or_else(|| {
            buffer.fill(0);
            wanted
        });
        self.left -= count;
        Ok(count)
    }
}

impl Write for Guard {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // The reader meets the same fault, after the messages that came before it.
        self.broken = self.broken || (&self.line.socket).write_all(bytes).is_err();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Guard {
    fn try_clone(&self) -> io::Result<Self> {
        Self::new(&self.line)
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.line.socket.set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        let _ = self.line.socket.shutdown(how);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    /// The messages that a wire makes of what `peer` does with the other end, and why it ended.
    fn hear(peer: impl FnOnce(TcpStream, &mpsc::Receiver<Vec<u8>>)) -> (Vec<Vec<u8>>, String) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let wire = Wire::new(listener.accept().unwrap().0, Duration::from_secs(60)).unwrap();
        let ((heard, messages), (ended, why)) = (mpsc::channel(), mpsc::channel());
        let receive = move |message: &[u8]| heard.send(message.to_vec()).map_err(|error| error.to_string());
        wire.listen(Box::new(receive), move |why| ended.send(why.to_owned()).unwrap()).unwrap();
        peer(socket, &messages);
        (messages.iter().collect(), why.recv().unwrap())
    }

    #[test]
    fn messages_of_any_size_arrive_whole() {
        hear(|socket, messages| {
            let wire = Wire::new(socket, Duration::from_secs(60)).unwrap();
            for size in [1, 4000, MAX_FRAME - 1, MAX_FRAME, 5 * MAX_FRAME + 3] {
                let message: Vec<_> = (0..size).map(|at| (at % 251) as u8).collect();
                wire.send(&message);
                assert!(messages.recv().unwrap() == message, "{size} bytes");
            }
        });
    }

    #[test]
    fn a_bad_frame_ends_the_wire_after_the_good_ones() {
        let good = [&header(3)[..], b"ok", &[LAST]].concat();
        for (bad, expected) in [
            (header(MAX_FRAME + 1).to_vec(), "past the size limit"),
            (vec![0xff; HEADER], "malformed"),
            ([&header(1)[..], &[9]].concat(), "malformed"),
            ([&header(100)[..], b"cut", &[LAST]].concat(), "closed"),
            (header(100)[..20].to_vec(), "closed"),
        ] {
            let (messages, why) =
                hear(|mut socket, _| socket.write_all(&[&good[..], &bad].concat()).unwrap());
            assert_eq!(messages, [b"ok"]);
            assert!(why.contains(expected), "{why}");
        }
    }
}
