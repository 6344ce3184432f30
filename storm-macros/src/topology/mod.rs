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
    let functions = expand_topologies(input, &mut report);
    quote!(#report #functions)
}

pub fn expand_topologies(input: TokenStream, report: &mut Report) -> TokenStream {
    let mut topologies = Vec::new();
    let parsed = (|input: ParseStream| parse::parse_topologies(input, &mut topologies, report)).parse2(input);
    report.ok(parsed);
    let functions = topologies.into_iter().map(|mut topology| {
        check::check_topology(&mut topology, report);
        expand::expand_topology(&topology, report.poison().as_ref())
    });
    functions.collect()
}
