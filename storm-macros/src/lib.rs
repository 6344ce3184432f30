//! The macros of storm-core. Use them through that crate, which documents their syntax.
//!
//! Each parses its input into a model, checks it, and expands it to impls and calls. None keeps any
//! state: what one declares reaches another as types, which the compiler checks.

mod cfg;
mod component;
mod field;
mod report;
mod site;
#[cfg(test)]
mod tests;
mod tokens;
mod topology;
mod tuple;

use proc_macro::TokenStream;
use proc_macro2::{Span, TokenStream as Tokens};
use quote::{format_ident, quote};

use component::Role;
use site::Site;

/// Declares a struct that a stream can carry.
///
/// A field is a number, `bool`, text, bytes, or any `Clone + Send` serde type. `&str` and `&[u8]`
/// fields need no lifetime written.
#[proc_macro_attribute]
pub fn tuple(attr: TokenStream, item: TokenStream) -> TokenStream {
    attribute("tuple", attr.into(), item.into(), |attr, item| tuple::tuple(&attr, item))
}

/// Makes a type a spout, a source of tuples. It goes on the `impl` block that has `next_tuple`.
///
/// `emits(Line { text: &str })` declares a stream and its tuple struct. The other handlers are
/// `open`, `ack`, `fail`, `position`, `activate`, `deactivate`, `close`, `save`, `restore` and
/// `commit`.
#[proc_macro_attribute]
pub fn spout(attr: TokenStream, item: TokenStream) -> TokenStream {
    attribute("spout", attr.into(), item.into(), |attr, item| component::component(Role::Spout, attr, item))
}

/// Makes a type a bolt, which processes tuples. It goes on the `impl` block that has `execute`, or
/// one `#[input]` method for each input.
///
/// Their parameters name the fields that the bolt reads, and may be marked `#[key]`, `#[state]` or
/// `#[whole]`. `emits(Word { word: &str })` declares a stream and its tuple struct. The other
/// handlers are `prepare`, `tick`, `timer`, `wake`, `flush`, `finish`, `cleanup`, `save`, `restore`
/// and `commit`.
#[proc_macro_attribute]
pub fn bolt(attr: TokenStream, item: TokenStream) -> TokenStream {
    attribute("bolt", attr.into(), item.into(), |attr, item| component::component(Role::Bolt, attr, item))
}

/// Defines a function that wires spouts and bolts into a `Topology`, and has the compiler check it.
///
/// Its body is a list of nodes, `spout lines = EXPR;` and `bolt count = EXPR, executors = 2;`, edges,
/// `lines -> count: fields(word);`, and settings, `max_pending = 80;`.
#[proc_macro]
pub fn topology(input: TokenStream) -> TokenStream {
    let (input, krate) = (Tokens::from(input), Site::new(Span::call_site()).krate());
    let split = cfg::split(&input, |input| quote!(#krate::topology! { #input }));
    split.unwrap_or_else(|| topology::topology(input)).into()
}

fn attribute(
    name: &str,
    attr: Tokens,
    item: Tokens,
    expand: impl FnOnce(Tokens, &Tokens) -> Tokens,
) -> TokenStream {
    let (name, krate) = (format_ident!("{name}"), Site::new(Span::call_site()).krate());
    let split = cfg::split(&quote!(#[#krate::#name(#attr)] #item), |invocation| invocation);
    split.unwrap_or_else(|| expand(attr, &item)).into()
}
