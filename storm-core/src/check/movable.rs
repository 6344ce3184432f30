//! Finds out, where `topology!` knows a component's type, whether a rebalance may move it.

use super::Of;
use crate::Node;

/// Has its own `mark` when `C` is `Send`, and otherwise dereferences to one that does nothing.
pub struct IfSend<C>(pub Of<C>);

pub struct NotSend;

impl<C: Send + 'static> IfSend<C> {
    pub fn mark(&self, node: Node) -> Node {
        node.movable::<C>()
    }
}

impl NotSend {
    pub fn mark(&self, node: Node) -> Node {
        node
    }
}

impl<C> std::ops::Deref for IfSend<C> {
    type Target = NotSend;

    fn deref(&self) -> &NotSend {
        &NotSend
    }
}
