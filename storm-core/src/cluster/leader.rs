//! Worker 0: the supervisor of the whole topology, with a session around each of its generations.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::copies::Copies;
use super::message::{Launch, Note};
use super::muster::{Mesh, Mustering, Seat};
use super::reports::{self, Counts, Standing};
use super::session::Session;
use super::{handshake, harm_of_restart, rows};
use crate::runtime::generation::{Generation, Halt, Run};
use crate::runtime::mail::Event;
use crate::runtime::resume::Restored;
use crate::runtime::store;
use crate::runtime::supervisor::{Host, Supervisor};
use crate::runtime::threads::Overseer;
use crate::{Error, Summary};

/// How long the leader stays for followers to hear the result.
const FAREWELL: Duration = Duration::from_secs(5);

pub(super) struct Leader {
    supervisor: Supervisor,
    seat: Arc<Seat>,
    id: u64,
    copies: Option<Arc<Copies>>,
    has_store: bool,
    mustering: Option<Mustering>,
    session: Option<Session>,
    /// By worker, how many of its executors are open. Empty until the session has its generation.
    open: Vec<usize>,
    /// What the followers have been told.
    told: (Option<Halt>, Option<Standing>),
    next_report: Duration,
}

/// Starts each generation on the followers too.
struct Everywhere<'a> {
    here: &'a mut dyn Host,
    session: Option<&'a Session>,
    open: &'a mut Vec<usize>,
}

impl Host for Everywhere<'_> {
    fn launch(&mut self, run: &Arc<Run>, mut restored: Vec<Restored>) -> Result<Arc<Generation>, Error> {
        let plan = run.plan();
        *self.open = vec![0; plan.topology.settings.workers];
        plan.executors.iter().for_each(|executor| self.open[executor.worker] += 1);
        for (&worker, link) in self.session.iter().flat_map(|session| &session.links) {
            let parts = restored.iter_mut().zip(&plan.executors).map(|(restored, executor)| {
                let blank = Restored { finished: restored.finished, ..Restored::default() };
                if executor.worker == worker { std::mem::replace(restored, blank) } else { blank }
            });
            let (newcomers, counts) = (run.newcomers.lock().clone(), Counts::of(run, worker));
            link.note(Note::Launch(Launch { restored: parts.collect(), newcomers, counts }));
        }
        self.here.launch(run, restored)
    }

    fn offload(&mut self, work: Box<dyn FnOnce() + Send>) -> Result<(), Error> {
        self.here.offload(work)
    }
}

impl Leader {
    pub(super) fn new(
        supervisor: Supervisor,
        seat: Arc<Seat>,
        copies: Option<Copies>,
    ) -> Result<Self, Error> {
        Ok(Self {
            supervisor,
            seat,
            id: u64::from_le_bytes(handshake::random().map_err(|error| Error::System(error.to_string()))?),
            copies: copies.map(Arc::new),
            has_store: false,
            mustering: None,
            session: None,
            open: Vec::new(),
            told: (None, None),
            next_report: Duration::ZERO,
        })
    }

    /// Sees that there is a session, or a muster for one.
    fn connect(&mut self) -> Result<(), Error> {
        match self.mustering.as_ref().map(Mustering::try_recv) {
            Some(Ok(mesh)) => {
                self.mustering = None;
                self.begin(mesh?)
            }
            None if self.session.is_none() => {
                let (id, copies) = (self.id, self.copies.clone());
                self.mustering = Some(self.seat.muster(move |seat| {
                    copies.as_ref().map_or(Ok(()), |copies| copies.replenish())?;
                    Ok(seat.gather(id))
                })?);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn begin(&mut self, mesh: Mesh) -> Result<(), Error> {
        let (run, succession) = (Arc::clone(&self.supervisor.run), mesh.succession);
        self.session = Some(Session::open(&self.seat, &run, mesh)?);
        self.copies.iter().for_each(|copies| copies.have_joined());
        if !std::mem::replace(&mut self.has_store, true) {
            let open = if succession { store::take_over } else { store::open };
            self.supervisor.store = open(&run.plan().topology)?;
            run.counters.rollbacks.add(succession.into());
        }
        Ok(())
    }

    fn end_session(&mut self) {
        (self.session, self.told) = (None, (None, None));
        self.open.clear();
        self.seat.bell.unpark();
    }

    fn hear(&mut self, worker: usize, note: Note, now: Duration) {
        let (run, generation) = (&self.supervisor.run, self.supervisor.generation());
        let event = match (note, generation) {
            (Note::Counts(counts), _) => return counts.copy(run),
            (Note::Reading(reading), _) => return reading.copy(run),
            (Note::Request(request), _) => Event::Request(request),
            (Note::Lost(why), _) => return self.lose(&why, now),
            (_, None) => return,
            (Note::Changed, Some(generation)) => return generation.note_change(),
            (Note::Charges(mut roots), Some(generation)) => {
                roots.retain(|&root, _| rows::has_origin(generation.plan(), root));
                return generation.charged.lock().append(&mut roots);
            }
            (Note::Ready, _) => Event::Ready,
            (Note::Quiet, _) => Event::Quiet,
            (Note::Saved { executor, tasks }, _) => Event::Saved { executor, tasks },
            (Note::Ended, _) => Event::Ended,
            (Note::Fault(fault), _) => Event::Fault(fault),
            (Note::Closed, _) if self.open[worker] > 0 => {
                self.open[worker] -= 1;
                Event::Closed
            }
            _ => return,
        };
        self.supervisor.on_event(event, now);
    }

    fn lose(&mut self, why: &str, now: Duration) {
        if self.open.is_empty() {
            self.end_session();
        } else {
            self.supervisor.on_loss(why, harm_of_restart(&self.supervisor.run.plan()), now);
        }
    }

    /// The link to `worker` has broken, so nothing more will be heard of its executors.
    fn part_with(&mut self, worker: usize, why: &str, now: Duration) {
        let Some(session) = &mut self.session else { return };
        let loss = session.loss(worker, why);
        session.links.remove(&worker);
        self.copies.iter().for_each(|copies| copies.kill(worker));
        self.lose(&loss, now);
        for _ in 0..self.open.get_mut(worker).map_or(0, std::mem::take) {
            self.supervisor.on_event(Event::Closed, now);
        }
    }

    fn inform(&mut self, now: Duration) {
        let (Some(session), run) = (&self.session, &self.supervisor.run) else { return };
        let (halt, standing) = (self.supervisor.generation().and_then(|it| it.halted()), Standing::of(run));
        let (told_halt, told_standing) = std::mem::replace(&mut self.told, (halt, Some(standing)));
        if let Some(halt) = halt.filter(|_| halt != told_halt) {
            session.tell_all(|| Note::Halt(halt));
        }
        if Some(standing) != told_standing {
            session.tell_all(|| Note::Standing(standing));
        }
        if now >= self.next_report {
            session.report(run, 0);
            self.next_report = now + reports::PERIOD;
        }
    }

    /// Gives every follower the final numbers and the result, and waits until they have hung up.
    fn conclude(&mut self, result: &Result<Summary, Error>) {
        if let Some(mut session) = self.session.take() {
            let run = &self.supervisor.run;
            (0..self.seat.credentials.workers).for_each(|worker| session.report(run, worker));
            session.tell_all(|| Note::Standing(Standing::of(run)));
            session.tell_all(|| {
                Note::End(result.as_ref().map(|it| it.stopped).map_err(|error| error.clone().into()))
            });
            let deadline = Instant::now() + FAREWELL;
            while !session.links.is_empty()
                && let Ok((worker, news)) = session.news.recv_deadline(deadline)
            {
                if news.is_err() {
                    session.links.remove(&worker);
                }
            }
        }
        self.copies.iter().for_each(|copies| copies.dismiss());
        self.seat.door.close();
    }
}

impl Overseer for Leader {
    fn run(&self) -> &Arc<Run> {
        &self.supervisor.run
    }

    fn step(&mut self, now: Duration, here: &mut dyn Host) -> Option<Result<Summary, Error>> {
        if let Err(error) = self.connect() {
            self.supervisor.halt(error, None, now);
        }
        while let Some((worker, news)) = self.session.as_ref().and_then(|it| it.news.try_recv().ok()) {
            match news {
                Ok(note) => self.hear(worker, note, now),
                Err(why) => self.part_with(worker, &why, now),
            }
        }
        self.supervisor.awaits_workers = self.session.is_none() || !self.open.is_empty();
        let mut host = Everywhere { here, session: self.session.as_ref(), open: &mut self.open };
        let result = self.supervisor.step(now, &mut host);
        match &result {
            Some(result) => self.conclude(result),
            None if !self.open.is_empty() && self.supervisor.generation().is_none() => self.end_session(),
            None => self.inform(now),
        }
        result
    }

    fn deadline(&self) -> Duration {
        self.session.as_ref().map_or(Duration::MAX, |_| self.next_report).min(self.supervisor.deadline())
    }

    fn generation(&self) -> Option<&Arc<Generation>> {
        self.supervisor.generation()
    }

    fn is_clean(&self) -> bool {
        self.supervisor.clean
    }
}
