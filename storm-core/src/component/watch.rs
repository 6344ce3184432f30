//! The part of an executor that other threads see.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::Wake;

use crossbeam_utils::CachePadded;
use crossbeam_utils::sync::Unparker;
use parking_lot::Mutex;

use super::held::Holds;
use crate::tuple::tag::Tag;

pub(crate) struct Watch {
    /// Asks the executor to leave its loop over rows after the current handler call. It is how a
    /// busy executor learns that time has passed without reading a clock per tuple.
    attention: CachePadded<AtomicBool>,
    /// The tag of the input whose handler is running, unless that is blocked in `emit`.
    executing: CachePadded<AtomicU64>,
    /// The task whose handler is running.
    pub(crate) task: AtomicUsize,
    /// How many barriers a bolt has passed on.
    pub(crate) barriers: AtomicU64,
    pub(crate) holds: Mutex<Holds>,
    /// A held input was settled, or a task's waker fired.
    news: AtomicBool,
    bell: Unparker,
    /// The bell has rung since a simulation last asked.
    pub(crate) rung: AtomicBool,
}

impl Watch {
    pub(crate) fn new(bell: Unparker) -> Self {
        Self {
            attention: CachePadded::default(),
            executing: CachePadded::default(),
            task: AtomicUsize::default(),
            barriers: AtomicU64::default(),
            holds: Mutex::default(),
            news: AtomicBool::default(),
            bell,
            rung: AtomicBool::default(),
        }
    }

    #[inline(always)]
    pub(crate) fn needs_attention(&self) -> bool {
        self.attention.load(Relaxed)
    }

    pub(crate) fn set_attention(&self, needed: bool) {
        self.attention.store(needed, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn set_executing(&self, tag: Tag) {
        self.executing.store(tag.0, Relaxed);
    }

    pub(crate) fn executing(&self) -> Tag {
        Tag(self.executing.load(Relaxed))
    }

    /// Wakes the executor's thread if it is parked.
    pub(crate) fn ring(&self) {
        self.rung.store(true, Release);
        self.bell.unpark();
    }

    pub(crate) fn tell(&self) {
        self.news.store(true, Release);
        self.ring();
    }

    pub(crate) fn take_news(&self) -> bool {
        self.news.load(Relaxed) && self.news.swap(false, Acquire)
    }
}

/// What a task's `Waker` points to.
pub(crate) struct TaskWaker {
    pub(crate) woken: AtomicBool,
    /// Of the executor that has the task now.
    pub(crate) watch: Mutex<Arc<Watch>>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.woken.store(true, Release);
        self.watch.lock().tell();
    }
}
