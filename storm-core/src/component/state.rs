//! State that the runtime holds for a component, as its handlers see it.

use std::any::Any;
use std::marker::PhantomData;

use serde::{Serialize, de::DeserializeOwned};

use super::keys::Keys;
use crate::tuple::{codec, key, raw};

/// A type that `#[state]` can have, or that `save` can return.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be state",
    label = "not a state type",
    note = "state is `Default + Send` and derives serde's `Serialize` and `Deserialize`"
)]
pub trait State: Default + Send + Serialize + DeserializeOwned + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Default + Send + Serialize + DeserializeOwned + 'static> State for T {}

/// All of one task's keys and their `#[state]`, in no set order.
///
/// `K` is the key's type, or a tuple of them, with `String` for `&str`.
pub struct States<'a, K, S> {
    pub(crate) keys: &'a mut Keys,
    pub(crate) values: &'a mut [S],
    pub(crate) key: PhantomData<fn() -> K>,
}

fn read_key<K: DeserializeOwned>(keys: &Keys, id: usize, scratch: &mut Vec<u8>) -> K {
    key::decode(keys.get(id, &mut [0; 16]), &keys.kinds, scratch)
        .unwrap_or_else(|error| panic!("a key does not read back as `{}`: {error}", codec::type_name::<K>()))
}

impl<K: DeserializeOwned, S: State> States<'_, K, S> {
    /// How many keys have state.
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// Whether no key has state.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Every key with its state.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (K, &mut S)> {
        let (keys, mut scratch) = (&*self.keys, Vec::new());
        let values = self.values.iter_mut().enumerate().filter(|&(id, _)| keys.contains(id));
        values.map(move |(id, state)| (read_key(keys, id, &mut scratch), state))
    }

    /// Removes the state and timers of every key for which `keep` says `false`.
    pub fn retain(&mut self, mut keep: impl FnMut(K, &mut S) -> bool) {
        let mut scratch = Vec::new();
        for (id, state) in self.values.iter_mut().enumerate() {
            if self.keys.contains(id) && !keep(read_key(self.keys, id, &mut scratch), state) {
                *state = S::default();
                self.keys.remove(id as u32);
            }
        }
    }
}

/// What every task of a component returned from `save`, as `restore` receives it.
///
/// The number of tasks may have changed since.
#[derive(Debug)]
pub struct Saved<S> {
    pub(crate) states: Vec<S>,
    pub(crate) index: usize,
    pub(crate) count: usize,
}

impl<S> Saved<S> {
    /// This task's share: each saved state goes to exactly one task, its own if the number of
    /// tasks is unchanged.
    pub fn mine(self) -> impl Iterator<Item = S> {
        self.states.into_iter().skip(self.index).step_by(self.count)
    }

    /// Every task's state, for a component that shares out the work itself.
    pub fn all(self) -> impl Iterator<Item = S> {
        self.states.into_iter()
    }
}

/// One task's `#[state]` by key id, without its type. An id that has no key has the default.
pub(crate) trait Values: Send {
    /// Makes room for every id below `bound`, and starts loading the states of `ids`.
    fn prepare(&mut self, bound: usize, ids: &[u32]);
    fn reset(&mut self, id: u32);
    /// Takes them all out, to be put into another executor's task of the same component.
    fn take(&mut self) -> Box<dyn Any + Send>;
    fn put(&mut self, values: Box<dyn Any + Send>);
    fn encode(&self, id: usize, bytes: &mut Vec<u8>) -> Result<(), String>;
    fn decode(&mut self, id: u32, bytes: &[u8]) -> Result<(), String>;
}

impl<S: State> Values for Vec<S> {
    fn prepare(&mut self, bound: usize, ids: &[u32]) {
        const CACHED: usize = 64 << 10;
        self.resize_with(bound, S::default);
        if size_of_val(&self[..]) > CACHED {
            ids.iter().for_each(|&id| raw::prefetch(self, id as usize));
        }
    }

    fn take(&mut self) -> Box<dyn Any + Send> {
        Box::new(std::mem::take(self))
    }

    fn put(&mut self, values: Box<dyn Any + Send>) {
        *self = *values.downcast().expect("a task moves only within its component");
    }

    fn reset(&mut self, id: u32) {
        self[id as usize] = S::default();
    }

    fn encode(&self, id: usize, bytes: &mut Vec<u8>) -> Result<(), String> {
        codec::encode(&self[id], bytes)
    }

    fn decode(&mut self, id: u32, bytes: &[u8]) -> Result<(), String> {
        self[id as usize] = codec::decode_whole(bytes)?;
        Ok(())
    }
}
