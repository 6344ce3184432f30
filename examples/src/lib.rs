//! Code that the example programs share.
