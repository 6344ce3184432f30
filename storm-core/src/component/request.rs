//! Tuple trees as requests: naming a tree, learning that all of it has come, and answering its spout.

use super::{Component, Out, ledger};
use crate::tuple::tag::Tag;

/// Names a tuple tree, in every task and worker, while any of it is running. After that the name
/// may be given to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tree(Tag);

impl<C: Component> Out<C> {
    /// The trees that an emit would join now: those of the input being handled, the one that
    /// `gathered` is called for, or that of [`with_id`](Self::with_id).
    pub fn trees(&self) -> impl Iterator<Item = Tree> {
        self.raw.lineage.roots().iter().map(|tag| Tree(tag.root()))
    }

    /// Under [`with_id`](Self::with_id), after the tree's emits: has `gathered` run once in every task
    /// downstream, when all of the tree's tuples for that task have come. It runs even if none did,
    /// and even if the tree has failed.
    pub fn seal(&mut self) {
        let (tag, raw) = (self.raw.lineage.tag, &mut self.raw);
        if tag.is_tracked() && !tag.is_shared() && tag.spout() == raw.executor {
            let weight = raw.new_weight();
            ledger::enter(&mut raw.ledger.produced, &[tag], weight);
            raw.sealed.push_back((tag.root(), weight));
            raw.replied.insert(tag.slot(), Vec::new());
        } else {
            raw.stop("only a spout can seal a tree, through `with_id`".to_owned());
        }
    }

    /// Sends text to the spouts of the current [`trees`](Self::trees).
    pub fn reply(&mut self, text: &str) {
        let raw = &mut self.raw;
        raw.replies.extend(raw.lineage.roots().iter().map(|tag| (tag.root(), text.to_owned())));
    }

    /// In a spout's `ack`: what bolts replied to that tree. Only sealed trees are replied to.
    pub fn take_replies(&mut self, tree: Tree) -> Vec<String> {
        self.raw.replied.remove(&tree.0.slot()).unwrap_or_default()
    }
}
