//! Any worker but the first: it runs its share of each generation, and passes its events to the leader.
//!
//! It decides one thing for itself. When it loses the leader it closes its tasks, and then waits
//! for another if that loses nothing, or else fails.

use std::sync::Arc;
use std::sync::atomic::Ordering::AcqRel;
use std::time::Duration;

use crossbeam_channel::Receiver;

use super::harm_of_restart;
use super::message::{Launch, Note};
use super::muster::{Locate, Mustering, Seat};
use super::reports::{self, Counts};
use super::session::Session;
use crate::metrics::Status;
use crate::runtime::generation::{Generation, Halt, Run};
use crate::runtime::mail::{Event, Request};
use crate::runtime::supervisor::{GRACE, Host, Supervisor};
use crate::runtime::threads::Overseer;
use crate::runtime::timeout;
use crate::{Error, Summary};

/// How often the leader hears whether a checkpoint would find anything new here.
const TICK: Duration = Duration::from_millis(50);

/// What happens once its executors have closed.
enum Then {
    Rejoin,
    /// With whether the run was stopped.
    End(Result<bool, Error>),
}

pub(super) struct Follower {
    run: Arc<Run>,
    events: Receiver<Event>,
    seat: Arc<Seat>,
    mustering: Option<Mustering>,
    /// With its leader's id.
    session: Option<(Session, u64)>,
    /// The last leader that it ran tasks for.
    served: Option<u64>,
    generation: Option<Arc<Generation>>,
    /// How many of its executors are open.
    open: usize,
    /// With the time at which it stops waiting for them.
    closing: Option<(Then, Duration)>,
    status: Status,

    // Requests are repeated to a leader that may not have heard them.
    active: bool,
    active_is_untold: bool,
    may_roll_back: bool,
    /// When a stop request runs out of time.
    drain_deadline: Option<Duration>,

    next_tick: Duration,
    next_report: Duration,
    next_sweep: Duration,
}

impl Follower {
    /// Of `supervisor` it keeps only the run and its events.
    pub(super) fn new(supervisor: Supervisor, seat: Arc<Seat>) -> Self {
        Self {
            run: supervisor.run,
            events: supervisor.events,
            seat,
            mustering: None,
            session: None,
            served: None,
            generation: None,
            open: 0,
            closing: None,
            status: Status::Starting,
            active: true,
            active_is_untold: false,
            may_roll_back: true,
            drain_deadline: None,
            next_tick: Duration::ZERO,
            next_report: Duration::ZERO,
            next_sweep: Duration::ZERO,
        }
    }

    fn tell(&self, note: Note) {
        if let Some((session, _)) = &self.session {
            session.links[&0].note(note);
        }
    }

    fn connect(&mut self) -> Result<(), Error> {
        match self.mustering.as_ref().map(Mustering::try_recv) {
            Some(Ok(mesh)) => {
                self.mustering = None;
                let (leader, mesh) = mesh.map(|mesh| (mesh.leader, mesh))?;
                self.session = Some((Session::open(&self.seat, &self.run, mesh)?, leader));
                if std::mem::take(&mut self.active_is_untold) || !self.active && self.served != Some(leader) {
                    self.tell(Note::Request(Request::Activate(self.active)));
                }
                self.drain_deadline.inspect(|_| self.tell(Note::Request(Request::Stop)));
            }
            None if self.session.is_none() && self.closing.is_none() => {
                let served = self.served;
                self.mustering = Some(self.seat.muster(move |seat| seat.join(served))?);
            }
            _ => {}
        }
        Ok(())
    }

    fn hear(&mut self, note: Note, now: Duration, host: &mut dyn Host) -> Result<(), Error> {
        match note {
            Note::Counts(counts) => counts.copy(&self.run),
            Note::Reading(reading) => reading.copy(&self.run),
            Note::Launch(launch) if self.generation.is_none() => self.launch(launch, now, host)?,
            Note::Standing(standing) => {
                standing.copy(&self.run, now);
                self.status = standing.status;
                if matches!(self.status, Status::Active | Status::Inactive) {
                    self.active = self.status == Status::Active;
                }
            }
            Note::Halt(why) => self.generation.iter().for_each(|generation| generation.halt(why)),
            // The process that started this one reports the result.
            Note::End(_) if matches!(self.seat.leader, Locate::Parent(_)) => {
                self.close(Then::End(Ok(true)), now)
            }
            Note::End(result) => self.close(Then::End(result.map_err(Error::from)), now),
            _ => {}
        }
        Ok(())
    }

    fn launch(&mut self, launch: Launch, now: Duration, host: &mut dyn Host) -> Result<(), Error> {
        let (plan, Launch { restored, newcomers, counts }) = (self.run.plan(), launch);
        if restored.len() != plan.executors.len() {
            return Err(Error::Cluster("worker 0 sent state for another plan".to_owned()));
        }
        *self.run.newcomers.lock() = newcomers;
        counts.resume(&self.run);
        self.generation = Some(host.launch(&self.run, restored)?);
        self.open = plan.executors.iter().filter(|it| it.worker == self.seat.credentials.index).count();
        self.served = self.session.as_ref().map(|&(_, leader)| leader);
        self.next_sweep = now + timeout::period(plan.info.tuple_timeout);
        Ok(())
    }

    fn lose(&mut self, worker: usize, loss: String, now: Duration) {
        if worker != 0 {
            return self.tell(Note::Lost(loss));
        }
        // The leader ends every session in which it has rolled back.
        if self.generation.as_ref().is_none_or(|generation| generation.halted() == Some(Halt::Rollback)) {
            return self.close(Then::Rejoin, now);
        }
        let unrepeatable = (!self.may_roll_back).then(|| "a spout cannot read its input again".to_owned());
        match harm_of_restart(&self.run.plan()).or(unrepeatable) {
            Some(harm) => self.close(Then::End(Err(Error::Cluster(format!("{loss}, and {harm}")))), now),
            None => {
                tracing::warn!("{loss}");
                self.close(Then::Rejoin, now);
            }
        }
    }

    fn close(&mut self, then: Then, now: Duration) {
        if matches!(self.closing, Some((Then::End(_), _))) {
            return;
        }
        let (why, wait) = match then {
            Then::Rejoin => (Halt::Rollback, self.run.plan().topology.settings.drain_timeout),
            Then::End(_) => (Halt::Abort, GRACE),
        };
        self.generation.iter().for_each(|generation| generation.halt(why));
        // The others learn at once that this worker has left.
        (self.session, self.closing) = (None, Some((then, now.saturating_add(wait))));
        self.status = if self.served.is_some() { Status::Recovering } else { Status::Starting };
    }

    fn unfinished(&self) -> Then {
        let summary = self.run.counters.summary(&self.run.plan(), true);
        let spouts = summary.components.iter().filter(|component| component.spout);
        let unconfirmed = spouts.map(|spout| spout.total.pending).sum();
        Then::End(Err(Error::Unfinished { unconfirmed, unprocessed: self.run.counters.undelivered() }))
    }

    fn request(&mut self, request: Request, now: Duration) {
        match request {
            Request::Activate(active) => {
                (self.active, self.active_is_untold) = (active, self.session.is_none())
            }
            Request::Stop => {
                let timeout = self.run.plan().topology.settings.drain_timeout;
                self.drain_deadline.get_or_insert(now.saturating_add(timeout));
            }
            Request::Abort if self.session.is_none() => self.close(self.unfinished(), now),
            Request::Abort => self.drain_deadline = Some(now),
            Request::ForbidRollback => self.may_roll_back = false,
        }
        self.tell(Note::Request(request));
    }

    fn forward(&mut self, event: Event, now: Duration) {
        let note = match event {
            Event::Request(request) => return self.request(request, now),
            Event::Rebalance(_) | Event::Written(_) => return,
            Event::Ready => Note::Ready,
            Event::Quiet => Note::Quiet,
            Event::Saved { executor, tasks } => Note::Saved { executor, tasks },
            Event::Ended => Note::Ended,
            Event::Fault(fault) => Note::Fault(fault),
            Event::Closed => {
                self.open -= 1;
                Note::Closed
            }
        };
        // The leader's numbers must be exact when it acts on these.
        match (&note, &self.session) {
            (Note::Closed, Some((session, _))) if self.open == 0 => {
                session.report(&self.run, self.seat.credentials.index)
            }
            (Note::Saved { .. }, _) => {
                self.tell(Note::Counts(Counts::of(&self.run, self.seat.credentials.index)))
            }
            _ => {}
        }
        self.tell(note);
    }

    /// Tells the leader what is due.
    fn inform(&mut self, now: Duration) {
        let (Some((session, _)), Some(generation)) = (&self.session, &self.generation) else { return };
        if now >= self.next_tick {
            self.next_tick = now + TICK;
            if generation.changed.swap(false, AcqRel) {
                self.tell(Note::Changed);
            }
        }
        if now >= self.next_report {
            self.next_report = now + reports::PERIOD;
            session.report(&self.run, self.seat.credentials.index);
        }
        if now >= self.next_sweep {
            self.next_sweep = now.saturating_add(timeout::period(generation.plan().info.tuple_timeout));
            let charges = timeout::find(generation);
            if !charges.is_empty() {
                self.tell(Note::Charges(charges));
            }
        }
    }

    fn listen(&mut self, now: Duration, host: &mut dyn Host) -> Result<(), Error> {
        self.connect()?;
        while let Some((session, _)) = &self.session
            && let Ok((worker, news)) = session.news.try_recv()
        {
            match news {
                Ok(note) => self.hear(note, now, host)?,
                Err(why) => self.lose(worker, session.loss(worker, &why), now),
            }
        }
        Ok(())
    }

    fn decide(&mut self, now: Duration, host: &mut dyn Host) -> Option<Result<bool, Error>> {
        // A request made before the first session is part of how that begins.
        while let Ok(event) = self.events.try_recv() {
            self.forward(event, now);
        }
        if let Err(error) = self.listen(now, host) {
            self.close(Then::End(Err(error)), now);
        }
        if self.session.is_none() && self.drain_deadline.is_some_and(|deadline| now >= deadline) {
            self.close(self.unfinished(), now);
        }
        self.inform(now);
        match self.closing.take_if(|(_, deadline)| self.open == 0 || now >= *deadline)?.0 {
            Then::End(result) => Some(result),
            Then::Rejoin if self.open > 0 => Some(Err(Error::Cluster(
                "a handler did not return, so this worker cannot start again".to_owned(),
            ))),
            Then::Rejoin => {
                self.generation = None;
                self.connect().err().map(Err)
            }
        }
    }
}

impl Overseer for Follower {
    fn run(&self) -> &Arc<Run> {
        &self.run
    }

    fn step(&mut self, now: Duration, host: &mut dyn Host) -> Option<Result<Summary, Error>> {
        let result = self.decide(now, host);
        let status = match &result {
            Some(Ok(_)) => Status::Finished,
            Some(Err(_)) => Status::Failed,
            None => self.status,
        };
        self.run.counters.progress.lock().note(status, now);
        let result = result?;
        self.seat.door.close();
        Some(result.map(|stopped| self.run.counters.summary(&self.run.plan(), stopped)))
    }

    fn deadline(&self) -> Duration {
        match (&self.closing, &self.session, &self.generation) {
            (Some((_, deadline)), ..) => *deadline,
            (_, None, _) => self.drain_deadline.unwrap_or(Duration::MAX),
            (_, _, None) => Duration::MAX,
            _ => self.next_tick.min(self.next_sweep),
        }
    }

    fn generation(&self) -> Option<&Arc<Generation>> {
        self.generation.as_ref()
    }

    fn is_clean(&self) -> bool {
        self.open == 0
    }
}
