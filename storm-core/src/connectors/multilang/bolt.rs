//! A bolt in another language.
//!
//! The protocol has no flow control, and a child may keep inputs for as long as it likes. So a
//! heartbeat follows every few tuples, and its `sync` proves that the child has read them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::child::{Child, Shell};
use super::codec::{HEARTBEAT, Input, Message, TICK, Verb};
use crate::{Context, FieldError, Held, Out, TupleView, bolt};

/// A heartbeat follows at most this many tuples, and at most two are unanswered.
const WINDOW: u64 = 32;
/// A child that takes longer over a window gets one tuple at a time, since the timeout counts what waits for it.
const QUICK: Duration = Duration::from_millis(20);
/// Starts the id of a tick or a heartbeat, which a child may ack or anchor to.
const SYSTEM: &str = "-";

/// A bolt that [`Shell::bolt`] runs. The child gets the fields in the node's `reads(..)`, in that
/// order, or else all.
pub struct ShellBolt {
    shell: Shell,
    link: Option<Link>,
}

struct Link {
    child: Child,
    reads: Vec<&'static str>,
    held: HashMap<u64, Held>,
    sent: u64,
    /// How many tuples a heartbeat follows now, and how many have been sent since the last.
    window: (u64, u64),
    unanswered: usize,
    heard: Instant,
}

impl ShellBolt {
    pub(super) fn new(shell: Shell) -> Self {
        Self { shell, link: None }
    }

    fn link(&mut self) -> &mut Link {
        self.link.as_mut().expect("`prepare` runs first")
    }
}

impl Link {
    fn send_system(&mut self, stream: &str, tuple: &[f64]) {
        let (id, comp) = (format!("{SYSTEM}{}", self.sent + 1).into(), Some("__system".to_owned()));
        self.child.send(&Input { id, comp, stream: stream.to_owned(), task: -1, tuple });
    }

    fn heartbeat(&mut self) {
        if self.unanswered == 0 {
            self.heard = Instant::now();
        }
        self.unanswered += 1;
        self.send_system(HEARTBEAT, &[]);
    }

    /// Handles what the child has said, and waits for more while over `most` heartbeats are unanswered.
    fn listen(&mut self, most: usize, out: &mut Out<ShellBolt>) {
        while let Some(message) = self.child.receive(self.unanswered > most) {
            self.handle(&message, out);
            self.heard = Instant::now();
        }
    }

    /// The number of the input with this id, or `None` for a tick.
    fn input(&mut self, id: &Value) -> Option<u64> {
        let text = id.as_str().map_or_else(|| id.to_string(), str::to_owned);
        match text.parse() {
            Ok(number) if self.held.contains_key(&number) => Some(number),
            _ if text.starts_with(SYSTEM) => None,
            _ => self.child.fault(&format!("named tuple {id}, which it has settled already or never had")),
        }
    }

    fn handle(&mut self, message: &Message, out: &mut Out<ShellBolt>) {
        match message.command {
            Verb::Sync => self.unanswered = self.unanswered.saturating_sub(1),
            Verb::Emit => {
                let anchors: Vec<_> =
                    message.anchors.iter().flatten().filter_map(|id| self.input(id)).collect();
                self.child
                    .emit(message, &mut out.anchored_to(anchors.iter().map(|number| &self.held[number])));
            }
            Verb::Ack | Verb::Fail => {
                let number = self.input(message.id.as_ref().unwrap_or(&Value::Null));
                match number.and_then(|number| self.held.remove(&number)) {
                    Some(held) if message.command == Verb::Ack => held.ack(),
                    Some(held) => {
                        held.fail(self.child.last_words().unwrap_or_else(|| "the child failed it".to_owned()))
                    }
                    None => {}
                }
            }
            other => self.child.fault(&format!("sent `{other:?}`, which is only for spouts to receive")),
        }
    }
}

#[bolt(dynamic)]
impl ShellBolt {
    fn prepare(&mut self, task: &Context, out: &mut Out<Self>) -> Result<(), String> {
        let reads = task.subscriptions().first().map(|edge| edge.reads.clone()).unwrap_or_default();
        let child = self.shell.start(task, out)?;
        // The answer to the handshake counts as that to a heartbeat.
        let link = Link {
            child,
            reads,
            held: HashMap::new(),
            sent: 0,
            window: (1, 0),
            unanswered: 1,
            heard: Instant::now(),
        };
        self.link.insert(link).listen(0, out);
        self.shell.tick().inspect(|&interval| out.tick_every(interval));
        out.wake_after(Duration::from_secs(1));
        Ok(())
    }

    fn execute(&mut self, tuple: TupleView<'_>, held: Held, out: &mut Out<Self>) -> Result<(), FieldError> {
        let link = self.link();
        let values: Result<Vec<_>, _> = if link.reads.is_empty() {
            tuple.values().collect()
        } else {
            link.reads.iter().map(|name| tuple.field(name)).collect()
        };
        let (comp, stream) = (Some(tuple.component().to_owned()), tuple.stream().to_owned());
        link.child.send(&Input {
            id: link.sent.to_string().into(),
            comp,
            stream,
            task: tuple.task() as i64,
            tuple: values?,
        });
        link.held.insert(link.sent, held);
        link.sent += 1;
        link.window.1 += 1;
        if link.window.1 >= link.window.0 {
            let start = Instant::now();
            link.heartbeat();
            link.listen(usize::from(link.window.0 > 1), out);
            link.window = (if start.elapsed() < QUICK { WINDOW.min(link.window.0 * 2) } else { 1 }, 0);
        }
        Ok(())
    }

    fn wake(&mut self, out: &mut Out<Self>) {
        let link = self.link();
        link.listen(usize::MAX, out);
        if link.unanswered > 0 && link.heard.elapsed() > link.child.timeout {
            link.child.hung();
        } else if link.unanswered == 0 && link.heard.elapsed() >= Duration::from_millis(900) {
            link.heartbeat();
        }
        out.wake_after(Duration::from_secs(1).min(link.child.timeout));
    }

    fn tick(&mut self) {
        if let Some(interval) = self.shell.tick() {
            self.link().send_system(TICK, &[interval.as_secs_f64()]);
        }
    }

    fn flush(&mut self, out: &mut Out<Self>) {
        self.link().heartbeat();
        self.link().listen(0, out);
    }
}
