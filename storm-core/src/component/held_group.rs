//! Holding many inputs at the cost of one for each tuple tree.

use super::{Component, Held, Out};
use crate::tuple::tag::Tag;

/// Inputs that a bolt settles together, such as those that went into one buffer. Add to it with
/// [`Out::hold_in`]. Like a [`Held`], it holds up checkpoints and watermarks, and fails if dropped.
#[derive(Debug, Default)]
pub struct HeldGroup {
    held: Vec<Held>,
    /// The root of the last input held.
    root: Tag,
}

impl HeldGroup {
    /// What stands for its inputs, for [`Out::anchored_to`].
    pub fn held(&self) -> &[Held] {
        &self.held
    }

    /// Acks all of its inputs, which leaves it empty.
    pub fn ack(&mut self) {
        self.held.drain(..).for_each(Held::ack);
    }
}

impl<C: Component> Out<C> {
    /// In an input handler, holds the input as part of `group`. After the first, an input costs
    /// nothing if no spout tracks it, or if it is in the same tree as the one before.
    #[inline]
    pub fn hold_in(&mut self, group: &mut HeldGroup) {
        let tag = self.raw.lineage.tag;
        if group.held.is_empty() || tag.is_tracked() && (tag.is_shared() || tag.root() != group.root) {
            group.root = if tag.is_shared() { Tag::NONE } else { tag.root() };
            group.held.push(self.raw.hold(None));
        }
    }
}
