//! `topology!`: parse the statements, check the graph, and expand.

mod check;
mod expand;
mod model;
mod parse;
mod wiring;
mod words;

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::{ParseStream, Parser};

use crate::report::Report;

pub fn topology(input: TokenStream) -> TokenStream {
    let mut report = Report::default();
    let mut topologies = Vec::new();
    let parsed =
        (|input: ParseStream| parse::parse_topologies(input, &mut topologies, &mut report)).parse2(input);
    report.ok(parsed);
    let functions = topologies.into_iter().map(|mut topology| {
        check::check_topology(&mut topology, &mut report);
        expand::expand_topology(&topology, report.poison().as_ref())
    });
    let functions: TokenStream = functions.collect();
    quote!(#report #functions)
}
