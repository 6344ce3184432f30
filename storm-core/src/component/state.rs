//! State that the runtime holds for a component, as its handlers see it.

use std::marker::PhantomData;

use serde::{Serialize, de::DeserializeOwned};

use super::keys::{Keys, SlotKey};
use super::table::{Flat, Table, Values};
use crate::tuple::{codec, key};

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
    pub(crate) values: &'a mut Table<S>,
    pub(crate) key: PhantomData<fn() -> K>,
}

fn read_key<K: DeserializeOwned>(key: &[u8], keys: &Keys, scratch: &mut Vec<u8>) -> K {
    key::decode(key, &keys.kinds, scratch)
        .unwrap_or_else(|error| panic!("a key does not read back as `{}`: {error}", codec::type_name::<K>()))
}

fn read_all<'a, K: DeserializeOwned, S: State>(
    table: &'a mut Flat<impl SlotKey, S>,
    keys: &'a Keys,
) -> impl Iterator<Item = (K, &'a mut S)> {
    let (mut buffer, mut scratch) = Default::default();
    table
        .iter_mut()
        .map(move |(key, state)| (read_key(key.bytes(&keys.arena, &mut buffer), keys, &mut scratch), state))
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
        read_all(&mut self.values.words, self.keys).chain(read_all(&mut self.values.packed, self.keys))
    }

    /// Removes the state and timers of every key for which `keep` says `false`.
    pub fn retain(&mut self, mut keep: impl FnMut(K, &mut S) -> bool) {
        let mut scratch = Vec::new();
        for id in 0..self.keys.id_bound() {
            if self.keys.contains(id) {
                let key = read_key(
                    self.values.key(self.keys, id, &mut Default::default()),
                    self.keys,
                    &mut scratch,
                );
                if !keep(key, self.values.state(self.keys.places[id])) {
                    self.values.remove(self.keys, id as u32);
                }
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
