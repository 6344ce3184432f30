//! The vocabulary of `topology!`. To add an option or a setting, add a row here and a method of
//! that name to `Node` or `Topology`.

use crate::component::Role;

/// How a node option is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// `name`, which calls `name()`.
    Flag,
    /// `name = EXPR`, which calls `name(EXPR)`.
    Expr,
    /// `name(stream.field) = EXPR`, which calls `name("stream", "field", EXPR)`.
    Field,
    Reads,
    Emits,
}

/// Each node option, with the only kind of node that takes it.
pub const OPTIONS: &[(&str, Form, Option<Role>)] = &[
    ("executors", Form::Expr, None),
    ("tasks", Form::Expr, None),
    ("tick", Form::Expr, Some(Role::Bolt)),
    ("retry", Form::Expr, Some(Role::Spout)),
    ("restart", Form::Expr, None),
    ("max_held", Form::Expr, Some(Role::Bolt)),
    ("call_timeout", Form::Expr, Some(Role::Bolt)),
    ("stateless", Form::Flag, None),
    ("approximate", Form::Flag, None),
    ("event_time", Form::Field, None),
    ("reads", Form::Reads, Some(Role::Bolt)),
    ("emits", Form::Emits, None),
];

pub const SETTINGS: &[&str] = &["workers", "max_pending", "tuple_timeout"];

/// The options and settings that cannot be zero.
pub const COUNTS: &[&str] = &["executors", "max_held", "workers", "max_pending"];

/// What a grouping takes between parentheses.
#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    Nothing,
    Fields,
    Function,
}

/// Each grouping, with its variant.
pub const GROUPINGS: &[(&str, &str, Takes)] = &[
    ("shuffle", "Shuffle", Takes::Nothing),
    ("fields", "Fields", Takes::Fields),
    ("all", "All", Takes::Nothing),
    ("global", "Global", Takes::Nothing),
    ("none", "None", Takes::Nothing),
    ("direct", "Direct", Takes::Nothing),
    ("local_or_shuffle", "LocalOrShuffle", Takes::Nothing),
    ("partial_key", "PartialKey", Takes::Fields),
    ("custom", "Custom", Takes::Function),
];
