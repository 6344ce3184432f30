//! The two connections to one other worker, and the mail of executors on them.
//!
//! A sending executor encodes its own mail, and a receiving thread hands it straight to its port.
//! That thread never waits for an executor: an envelope's credit stays taken until its receipt is
//! back, so the port has room. Rows and markers have one connection, and all else the other.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::net::TcpStream;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use crossbeam_channel::Sender;
use crossbeam_utils::sync::Unparker;
use parking_lot::Mutex;

use super::message::{Content, Message, Note};
use super::rows::Share;
use super::wire::Wire;
use crate::runtime::generation::Generation;
use crate::runtime::mail::{Body, CREDITS, Control, Credit, Envelope, Shipment};
use crate::runtime::remote::Remote;
use crate::topology::plan::Plan;

/// What a worker said, or else why it can say no more.
pub(super) type News = (usize, Result<Note, String>);

pub(super) struct Link {
    worker: usize,
    control: Wire,
    data: Wire,
    /// Mail that comes early waits for this, which is left dangling if the link is cut first.
    generation: OnceLock<Weak<Generation>>,
    next_id: AtomicU64,
    sent: Mutex<HashMap<u64, Envelope, foldhash::fast::FixedState>>,
    /// By edge: shipments that have been received and dropped.
    spare: Mutex<HashMap<usize, Vec<Arc<Shipment>>, foldhash::fast::FixedState>>,
    broken: AtomicBool,
}

impl Link {
    pub(super) fn open(
        worker: usize,
        [control, data]: [TcpStream; 2],
        silence: Duration,
        (news, bell): (&Sender<News>, &Unparker),
    ) -> io::Result<Arc<Self>> {
        let link = Arc::new(Self {
            worker,
            control: Wire::new(control, silence)?,
            data: Wire::new(data, silence)?,
            generation: OnceLock::new(),
            next_id: AtomicU64::new(0),
            sent: Mutex::default(),
            spare: Mutex::default(),
            broken: AtomicBool::new(false),
        });
        for wire in [&link.control, &link.data] {
            let (news, bell) = (news.clone(), bell.clone());
            let tell = move |what| {
                let _ = news.send((worker, what));
                bell.unpark();
            };
            let (reader, ender, tell_end) = (Arc::clone(&link), Arc::clone(&link), tell.clone());
            let receive = move |bytes: &[u8]| {
                reader.receive(bytes).map(|note| note.map(Ok).into_iter().for_each(&tell))
            };
            let ended = move |why: &str| {
                if !ender.broken.swap(true, Relaxed) {
                    tell_end(Err(why.to_owned()));
                }
                ender.cut();
            };
            wire.listen(Box::new(receive), ended).inspect_err(|_| link.cut())?;
        }
        Ok(link)
    }

    pub(super) fn cut(&self) {
        self.generation.get_or_init(Weak::new);
        [&self.control, &self.data].iter().for_each(|wire| wire.cut("its connection closed"));
    }

    /// Sends a sign of life on both connections.
    pub(super) fn beat(&self) {
        [&self.control, &self.data].iter().for_each(|wire| self.send(wire, &Message::Beat, |_| {}));
    }

    pub(super) fn note(&self, note: Note) {
        self.send(&self.control, &Message::Note(note), |_| {});
    }

    fn generation(&self) -> Option<Arc<Generation>> {
        self.generation.get()?.upgrade()
    }

    fn send(&self, wire: &Wire, message: &Message, append: impl FnOnce(&mut Vec<u8>)) {
        /// One huge message must not pin its memory for the rest of the run.
        const KEPT: usize = 1 << 20;
        thread_local!(static BYTES: RefCell<Vec<u8>> = RefCell::default());
        if self.broken.load(Relaxed) {
            return;
        }
        BYTES.with_borrow_mut(|bytes| {
            bytes.clear();
            bytes
                .push(self.generation().is_some_and(|generation| !generation.repeating.load(Acquire)).into());
            postcard::to_extend(message, bytes).expect("every message can be encoded");
            append(bytes);
            wire.send(bytes);
            if bytes.capacity() > KEPT {
                *bytes = Vec::new();
            }
        });
    }

    /// Acts on a message, or returns it if it is for the overseer.
    fn receive(self: &Arc<Self>, bytes: &[u8]) -> Result<Option<Note>, String> {
        let (&fresh, bytes) = bytes.split_first().ok_or("it is empty")?;
        let (message, rest) = postcard::take_from_bytes(bytes).map_err(|error| error.to_string())?;
        if matches!(message, Message::Envelope { .. } | Message::Control(..)) {
            self.generation.wait();
        }
        let generation = self.generation();
        if let Some(generation) = generation.as_ref().filter(|it| fresh != 0 && it.repeating.load(Relaxed)) {
            generation.repeating.store(false, Release);
        }
        let port = |generation: &Generation, to: usize| {
            let is_here = generation.ports.get(to).is_some_and(|port| port.remote.is_none());
            if is_here { Ok(to) } else { Err("its executor is not here") }
        };
        match (message, generation) {
            (Message::Note(note), _) => return Ok(Some(note)),
            (Message::Beat, _) | (_, None) => {}
            (Message::Receipt { id, took }, _) => {
                let envelope = self.sent.lock().remove(&id).ok_or("it is a receipt for nothing")?;
                if let Body::Rows { shipment, .. } = &envelope.body {
                    shipment.slowest.fetch_max(took, Relaxed);
                }
            }
            (Message::Control(to, control), Some(generation)) => {
                generation.ports[port(&generation, to)?].tell(control)
            }
            (Message::Envelope { id, from, to, content }, Some(generation)) => {
                let to = port(&generation, to)?;
                let body = self.unpack(generation.plan(), (from, to), content, rest)?;
                let rows = match &body {
                    Body::Rows { edge, shipment, .. } => Some((*edge, Arc::clone(shipment))),
                    Body::Marker(_) => None,
                };
                let receipt = Receipt { link: Arc::clone(self), id, rows };
                generation.ports[to].deliver(Envelope {
                    from,
                    body,
                    _credit: Credit::Remote(Box::new(receipt)),
                });
            }
        }
        Ok(None)
    }

    fn unpack(
        &self,
        plan: &Plan,
        (from, to): (usize, usize),
        content: Content,
        rest: &[u8],
    ) -> Result<Body, &'static str> {
        let sender = plan.executors.get(from).filter(|executor| executor.worker == self.worker);
        let sender = sender.ok_or("its sender is not on that worker")?.node;
        let mut edges = plan.nodes[plan.executors[to].node]
            .inputs
            .iter()
            .filter(|&&edge| plan.edges[edge].from == sender);
        match content {
            Content::Marker(marker) if edges.clone().next().is_some() => Ok(Body::Marker(marker)),
            Content::Rows(head) if edges.any(|&edge| edge == head.edge) => {
                let edge = head.edge;
                let mut shipment = self.spare.lock().get_mut(&edge).and_then(Vec::pop).unwrap_or_default();
                head.read(
                    plan,
                    to,
                    rest,
                    Arc::get_mut(&mut shipment).expect("a spare shipment has no readers"),
                )?;
                Ok(Body::Rows { edge, subscription: 0, shipment })
            }
            _ => Err("no such edge joins its executors"),
        }
    }
}

impl Remote for Link {
    fn attach(&self, generation: &Arc<Generation>) {
        self.generation.get_or_init(|| Arc::downgrade(generation));
    }

    fn deliver(&self, to: usize, envelope: Envelope) {
        let (id, from, generation) = (self.next_id.fetch_add(1, Relaxed), envelope.from, self.generation());
        let (marker, rows) = match &envelope.body {
            Body::Marker(marker) => (Some(*marker), None),
            Body::Rows { edge, subscription, shipment } => {
                (None, Some((*edge, *subscription, Arc::clone(shipment))))
            }
        };
        self.sent.lock().insert(id, envelope);
        if let Some(marker) = marker {
            self.send(
                &self.data,
                &Message::Envelope { id, from, to, content: Content::Marker(marker) },
                |_| {},
            );
        } else if let (Some((edge, subscription, shipment)), Some(generation)) = (rows, generation) {
            let share = Share::new(generation.plan(), to, edge, subscription, &shipment);
            let message = Message::Envelope { id, from, to, content: Content::Rows(share.head()) };
            self.send(&self.data, &message, |bytes| share.write(generation.plan(), bytes));
        }
    }

    fn tell(&self, to: usize, control: Control) {
        self.send(&self.control, &Message::Control(to, control), |_| {});
    }
}

/// Gives an envelope's credit back to its sender when it is dropped.
struct Receipt {
    link: Arc<Link>,
    id: u64,
    /// With their edge.
    rows: Option<(usize, Arc<Shipment>)>,
}

impl Drop for Receipt {
    fn drop(&mut self) {
        let mut took = 0;
        if let Some((edge, mut shipment)) = self.rows.take() {
            took = shipment.slowest.swap(0, Relaxed);
            let spare = &mut *self.link.spare.lock();
            let spare = spare.entry(edge).or_default();
            if spare.len() < CREDITS && Arc::get_mut(&mut shipment).is_some() {
                spare.push(shipment);
            }
        }
        self.link.send(&self.link.control, &Message::Receipt { id: self.id, took }, |_| {});
    }
}
