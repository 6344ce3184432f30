//! A spout in another language. It is spoken to in lock-step: one command, then all until its `sync`.

use serde_json::Value;

use super::child::{Child, Shell};
use super::codec::{Message, Verb};
use crate::{Context, Failure, Next, Out, spout};

/// A spout that [`Shell::spout`] runs. The protocol has no end of input, so it runs until it is stopped.
pub struct ShellSpout {
    shell: Shell,
    child: Option<Child>,
}

impl ShellSpout {
    pub(super) fn new(shell: Shell) -> Self {
        Self { shell, child: None }
    }

    /// Sends a command, if any, and does what the child says. Says whether it emitted.
    fn converse(&mut self, command: Option<(Verb, Value)>, out: &mut Out<Self>) -> bool {
        let child = self.child.as_mut().expect("`open` runs first");
        command.into_iter().for_each(|(verb, id)| child.send(&Message::about(verb, id)));
        let mut emitted = false;
        while let Some(mut message) = child.receive(true).filter(|message| message.command != Verb::Sync) {
            match (message.command, message.id.take()) {
                (Verb::Emit, Some(id)) => child.emit(&message, &mut out.with_id(id)),
                (Verb::Emit, None) => child.emit(&message, out),
                (other, _) => child.fault(&format!("sent `{other:?}`, which a spout may not")),
            }
            emitted = true;
        }
        emitted
    }
}

#[spout(dynamic, own_thread)]
impl ShellSpout {
    fn open(&mut self, task: &Context, out: &mut Out<Self>) -> Result<(), String> {
        self.child = Some(self.shell.start(task, out)?);
        self.converse(None, out);
        Ok(())
    }

    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        if self.converse(Some((Verb::Next, "".into())), out) { Next::More } else { Next::Idle }
    }

    fn ack(&mut self, id: Value, out: &mut Out<Self>) {
        self.converse(Some((Verb::Ack, id)), out);
    }

    fn fail(&mut self, id: Value, _why: Failure, out: &mut Out<Self>) {
        self.converse(Some((Verb::Fail, id)), out);
    }

    fn activate(&mut self, out: &mut Out<Self>) {
        self.converse(Some((Verb::Activate, "".into())), out);
    }

    fn deactivate(&mut self, out: &mut Out<Self>) {
        self.converse(Some((Verb::Deactivate, "".into())), out);
    }
}
