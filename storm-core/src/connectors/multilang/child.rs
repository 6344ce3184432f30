//! A component's child process: starting it, talking to it without ever blocking for good, ending it.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use super::codec::{self, Handshake, Message, Pid, TaskContext, Verb};
use super::{ShellBolt, ShellSpout};
use crate::{Component, Context, Out};

/// How many of a child's last lines of standard error, and reported errors, a fault quotes.
const QUOTED: usize = 20;

/// A program that speaks Storm's multilang protocol. Each task runs a copy of its own.
///
/// A child that exits, hangs or breaks the protocol counts as a panic of its task, which stops the
/// run unless the node has `restart`.
#[derive(Debug, Clone)]
#[must_use]
pub struct Shell {
    arguments: Vec<OsString>,
    directory: Option<PathBuf>,
    conf: BTreeMap<String, Value>,
    timeout: Duration,
}

impl Shell {
    /// The program and its arguments: `Shell::new(["python3", "split.py"])`. No shell reads them.
    pub fn new(command: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let arguments = command.into_iter().map(Into::into).collect();
        Self { arguments, directory: None, conf: BTreeMap::new(), timeout: Duration::from_secs(30) }
    }

    /// The directory to run it in.
    pub fn directory(self, directory: impl Into<PathBuf>) -> Self {
        Self { directory: Some(directory.into()), ..self }
    }

    /// Adds to the configuration that it is sent. With `topology.tick.tuple.freq.secs`, a bolt gets ticks.
    pub fn conf(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.conf.insert(key.to_owned(), value.into());
        self
    }

    /// How long it may be silent when it owes an answer. The default is 30 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Runs it as a bolt, with `reads(..)` and `emits(..)` on the node.
    pub fn bolt(self) -> ShellBolt {
        ShellBolt::new(self)
    }

    /// Runs it as a spout, with `emits(..)` on the node.
    pub fn spout(self) -> ShellSpout {
        ShellSpout::new(self)
    }

    pub(super) fn tick(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.conf.get("topology.tick.tuple.freq.secs")?.as_f64()?).ok()
    }

    /// Its command on one line, for logs and errors.
    fn name(&self) -> String {
        let arguments = self.arguments.iter().map(|argument| argument.to_string_lossy());
        let shown = arguments.map(|text| if text.contains('\n') { "<script>".into() } else { text });
        shown.collect::<Vec<_>>().join(" ")
    }

    pub(super) fn start<C: Component>(&self, task: &Context, out: &Out<C>) -> Result<Child, String> {
        self.spawn(task, out).map_err(|error| format!("cannot start `{}`: {error}", self.name()))
    }

    fn spawn<C: Component>(&self, task: &Context, out: &Out<C>) -> io::Result<Child> {
        let (program, arguments) =
            self.arguments.split_first().ok_or_else(|| io::Error::other("no program is named"))?;
        let pid_dir = tempfile::tempdir()?;
        let mut command = Command::new(program);
        command
            .args(arguments)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        let mut process = command.spawn()?;
        // However this process ends, the guard's input closes, and it kills the child's whole group.
        let guard = Command::new("sh")
            .args(["-c", "read _; kill -s KILL -- \"-$0\"", &process.id().to_string()])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .inspect_err(|_| drop(process.kill().and_then(|()| process.wait())))?;
        let pipes = (process.stdin.take(), process.stdout.take(), process.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else { unreachable!("all three are piped") };

        let ((outbox, outgoing), (incoming, inbox)) =
            (crossbeam_channel::unbounded(), crossbeam_channel::bounded(1024));
        let (listening, stderr_closed) = crossbeam_channel::bounded::<()>(0);
        let (name, timeout, said) = (self.name(), self.timeout, Arc::default());
        let child = Child { name, timeout, process, guard, outbox, inbox, said, stderr_closed, pid_dir };
        let thread = |name: &str| std::thread::Builder::new().name(format!("{}-{name}", task.component()));
        let (waker, said, name) = (task.waker().clone(), Arc::clone(&child.said), child.name.clone());
        // A write fails only when the child has gone, which reading reports.
        thread("stdin").spawn(move || drop(feed(stdin, &outgoing)))?;
        thread("stdout").spawn(move || {
            if let Err(error) = listen(stdout, &incoming, &waker) {
                let _ = incoming.send(Err(error));
            }
            drop(incoming);
            waker.wake();
        })?;
        thread("stderr").spawn(move || {
            let (mut stderr, mut line, _listening) = (BufReader::new(stderr), Vec::new(), listening);
            while stderr.by_ref().take(4096).read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
                let text = String::from_utf8_lossy(line.trim_ascii_end()).into_owned();
                tracing::info!("`{name}`: {text}");
                remember(&said, text);
                line.clear();
            }
        })?;
        child.send(&self.handshake(task, out, child.pid_dir.path().into()));
        Ok(child)
    }

    fn handshake<C: Component>(&self, task: &Context, out: &Out<C>, pid_dir: PathBuf) -> Handshake {
        let names =
            |schema: &crate::Schema| schema.fields().iter().map(|field| field.name().to_owned()).collect();
        let components =
            task.components().flat_map(|(name, ids)| ids.map(move |id| (id as i64, name.to_owned())));
        let mut context = TaskContext {
            taskid: task.task_id() as i64,
            componentid: task.component().to_owned(),
            components: components.collect(),
            streams: out.streams().map(|(name, _)| name.to_owned()).collect(),
            outputs: out.streams().map(|(name, schema)| (name.to_owned(), names(schema))).collect(),
            inputs: BTreeMap::new(),
        };
        for edge in task.subscriptions() {
            let reads = edge.reads.iter().map(|&name| name.to_owned()).collect();
            let fields = if edge.reads.is_empty() { names(&edge.schema) } else { reads };
            context.inputs.entry(edge.component.clone()).or_default().insert(edge.stream.to_owned(), fields);
        }
        let mut conf = self.conf.clone();
        conf.entry("topology.name".to_owned()).or_insert(task.topology().into());
        conf.entry("topology.message.timeout.secs".to_owned())
            .or_insert(task.tuple_timeout().as_secs().into());
        Handshake { conf, pid_dir, context }
    }
}

fn feed(stdin: impl Write, messages: &Receiver<Vec<u8>>) -> io::Result<()> {
    let mut stdin = BufWriter::new(stdin);
    for message in messages {
        stdin.write_all(&message)?;
        if messages.is_empty() {
            stdin.flush()?;
        }
    }
    Ok(())
}

/// Passes on the child's messages. Its process id, which comes first, is passed on as a `sync`.
fn listen(
    stdout: impl Read,
    messages: &Sender<io::Result<Message>>,
    waker: &std::task::Waker,
) -> io::Result<()> {
    let mut stdout = BufReader::new(stdout);
    let mut next = codec::read::<Pid>(&mut stdout)?.map(|_| Message::new(Verb::Sync));
    while next.is_some_and(|message| messages.send(Ok(message)).is_ok()) {
        waker.wake_by_ref();
        next = codec::read(&mut stdout)?;
    }
    Ok(())
}

fn remember(said: &Mutex<VecDeque<String>>, text: String) {
    let mut said = said.lock();
    if said.len() == QUOTED {
        said.pop_front();
    }
    said.push_back(text);
}

pub(super) struct Child {
    name: String,
    pub(super) timeout: Duration,
    process: std::process::Child,
    guard: std::process::Child,
    /// The protocol bounds it: a parent waits for a `sync` before it sends much more.
    outbox: Sender<Vec<u8>>,
    inbox: Receiver<io::Result<Message>>,
    said: Arc<Mutex<VecDeque<String>>>,
    stderr_closed: Receiver<()>,
    pid_dir: tempfile::TempDir,
}

impl Child {
    pub(super) fn send(&self, message: &impl Serialize) {
        let mut bytes = Vec::new();
        if let Err(error) = codec::write(&mut bytes, message) {
            self.unwind(&format!("cannot be sent a tuple: {error}"));
        }
        let _ = self.outbox.send(bytes);
    }

    /// The next message that is more than a log. Unless it must `wait`, `None` says that there is none.
    pub(super) fn receive(&mut self, wait: bool) -> Option<Message> {
        loop {
            let message = match self.inbox.recv_timeout(if wait { self.timeout } else { Duration::ZERO }) {
                Ok(Ok(message)) => message,
                Ok(Err(error)) => self.fault(&format!("broke the protocol: {error}")),
                Err(RecvTimeoutError::Timeout) if wait => self.hung(),
                Err(RecvTimeoutError::Timeout) => return None,
                Err(RecvTimeoutError::Disconnected) => {
                    let _ = self.stderr_closed.recv_timeout(Duration::from_millis(500));
                    let status =
                        self.end().map_or_else(|error| error.to_string(), |status| status.to_string());
                    self.unwind(&format!("ended ({status})"))
                }
            };
            let (name, text) = (&self.name, message.msg.as_deref().unwrap_or_default());
            match (message.command, message.level) {
                (Verb::Error, _) => {
                    tracing::error!("`{name}`: {text}");
                    remember(&self.said, text.to_owned());
                }
                (Verb::Log, Some(0 | 1)) => tracing::debug!("`{name}`: {text}"),
                (Verb::Log, Some(3)) => tracing::warn!("`{name}`: {text}"),
                (Verb::Log, Some(4)) => tracing::error!("`{name}`: {text}"),
                (Verb::Log, _) => tracing::info!("`{name}`: {text}"),
                (Verb::Metrics, _) => {}
                _ => return Some(message),
            }
        }
    }

    /// The last error that it reported or printed.
    pub(super) fn last_words(&self) -> Option<String> {
        self.said.lock().back().cloned()
    }

    /// Emits what the child asked for, and answers it if it waits for that.
    pub(super) fn emit<C: Component>(&mut self, message: &Message, out: &mut Out<C>) {
        let (stream, task) =
            (message.stream.as_deref().unwrap_or("default"), message.task.filter(|&task| task != 0));
        match out.emit_json(stream, task, message.tuple.as_ref().map_or("null", |tuple| tuple.get())) {
            Ok(tasks) if task.is_none() && message.need_task_ids != Some(false) => self.send(&tasks),
            Ok(_) => {}
            Err(error) => self.fault(&format!("emitted a wrong tuple: {error}")),
        }
    }

    pub(super) fn hung(&mut self) -> ! {
        self.fault(&format!("has not answered for {:?}", self.timeout))
    }

    pub(super) fn fault(&mut self, problem: &str) -> ! {
        let _ = self.end();
        self.unwind(problem)
    }

    fn unwind(&self, problem: &str) -> ! {
        let said = Vec::from(self.said.lock().clone()).join("\n");
        let said = if said.is_empty() { said } else { format!(". Its last words:\n{said}") };
        // A panic without the panic hook, whose Rust backtrace would say nothing about the child.
        std::panic::resume_unwind(Box::new(format!("`{}` {problem}{said}", self.name)))
    }

    fn end(&mut self) -> io::Result<std::process::ExitStatus> {
        // The child is reaped last, so its id cannot be another's when the guard uses it.
        self.guard.wait()?;
        self.process.wait()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Closing its input asks it to leave, and it gets a moment to.
        self.outbox = crossbeam_channel::unbounded().0;
        self.inbox = crossbeam_channel::never();
        let _ = self.stderr_closed.recv_timeout(Duration::from_millis(200));
        let _ = self.end();
    }
}
