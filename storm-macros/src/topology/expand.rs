//! The function that builds the `Topology`.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};

use super::model::{Edge, Node, OptionValue, Topology};
use super::wiring::Wiring;
use crate::component::{describe_fields, key_positions};
use crate::site::{Site, allow_lints};
use crate::tokens::{ends, name};

/// `poison` is given if the macro has reported a mistake.
pub fn expand_topology(topology: &Topology, poison: Option<&TokenStream>) -> TokenStream {
    let Topology { attrs, vis, sig, nodes, edges, .. } = topology;
    let site = &Site::new(sig.ident.span());
    let (krate, check, allow) = (site.krate(), site.check(), allow_lints());
    let wiring = Wiring { site, topology };
    let mut sig = sig.clone();
    sig.output = syn::parse_quote!(-> #krate::Topology);

    let (setters, values): (Vec<_>, Vec<_>) =
        topology.settings.iter().map(|setting| (&setting.name, &setting.value)).unzip();
    let settings: Vec<_> = setters.iter().map(|setter| site.local(setter)).collect();
    let markers = wiring.expand_markers();
    let [task, construct, graph] = ["task", "construct", "graph"].map(|name| site.local(name));
    let constructors = nodes.iter().enumerate().map(|(index, node)| {
        let make = node.make.as_ref().map_or(poison.to_token_stream(), ToTokens::to_token_stream);
        let (made, pattern) = (wiring.made(index), node.task.iter());
        quote!(#index => { #(let #pattern = #task;)* #check::made(#made, #make) })
    });
    // With an edge gone, types that it would have settled stay unknown. That is no new mistake.
    let silence = poison.map(|poison| quote!(let _ = #poison;));
    let checks = wiring.expand_checks();
    let nodes = nodes.iter().enumerate().map(|(index, node)| expand_node(&wiring, index, node));
    let edges = edges.iter().enumerate().filter_map(|(index, edge)| expand_edge(&wiring, index, edge));
    let text = name(&sig.ident);
    // The constructors must be type-checked first, as all else takes its types from them, but run
    // last, as they take the function's parameters. The two sides of an assignment have that order.
    quote! {
        #(#attrs)*
        #[allow(clippy::needless_pass_by_value, clippy::too_many_lines)]
        #vis #sig {
            #(let #settings = #values;)*
            #silence
            #markers
            let #construct;
            let mut #graph = ::core::default::Default::default();
            *{
                #construct = #check::constructor(move |__index, #task| match __index {
                    #(#constructors)*
                    _ => ::core::unreachable!(),
                });
                &mut #graph
            } = {
                #allow
                let _ = || { #checks };
                let (mut __nodes, mut __edges) = (::std::vec::Vec::new(), ::std::vec::Vec::new());
                #(#check::push(&mut __nodes, #nodes);)*
                #(#check::push(&mut __edges, #edges);)*
                (__nodes, __edges)
            };
            #krate::Topology::new(#text, #graph.0, #graph.1, #construct) #(.#setters(#settings))*
        }
    }
}

fn expand_node(wiring: &Wiring, index: usize, node: &Node) -> TokenStream {
    let (site, check, marker, text) =
        (wiring.site, wiring.site.check(), wiring.node(index), name(&node.name));
    let options = node.options.iter().map(|option| {
        let method = &option.name;
        match &option.value {
            OptionValue::Flag => quote!(.#method()),
            OptionValue::Expr(value) => quote!(.#method(#value)),
            OptionValue::Field { stream, field, value } => {
                let (stream, field) = (stream.as_ref().map_or("default".into(), name), name(field));
                quote!(.#method(#stream, #field, #value))
            }
            OptionValue::Reads(reads) => {
                let (fields, keys) = (describe_fields(site, reads.iter()), key_positions(reads.iter()));
                quote!(.#method(#check::field_list(#fields), ::std::vec!#keys))
            }
            OptionValue::Emits(streams) => {
                let calls = streams.iter().enumerate().map(|(number, stream)| {
                    let (tuple, name, direct, required) =
                        (wiring.added(index, number), stream.name(), stream.direct, stream.required);
                    quote!(.#method(#check::stream(#tuple, #name, #direct, #required)))
                });
                calls.collect()
            }
        }
    });
    let sees_task = node.sees_task().then(|| quote!(.sees_task()));
    let mut made = quote!(#check::node(#marker, #text));
    if !node.make.as_ref().is_some_and(|make| may_capture_a_local(make.to_token_stream())) {
        made = quote!(#check::IfSend(#marker).mark(#made));
    }
    quote!(#made #sees_task #(#options)*)
}

/// Whether a closure in a node's expression could hold a value made there. The compiler learns what
/// a closure captures only after it has had to choose whether the component is `Send`, and would
/// then reject one that is not. Such a node is taken as one that cannot move.
fn may_capture_a_local(make: TokenStream) -> bool {
    fn words(tokens: TokenStream, all: &mut Vec<String>) {
        for token in tokens {
            match token {
                proc_macro2::TokenTree::Group(group) => words(group.stream(), all),
                other => all.push(other.to_string()),
            }
        }
    }
    let mut all = Vec::new();
    words(make, &mut all);
    let first_bar = all.iter().position(|word| word == "|").unwrap_or(all.len());
    let last_bar = all.iter().rposition(|word| word == "|").unwrap_or(0);
    all[..last_bar].iter().any(|word| matches!(word.as_str(), "let" | "match" | "for"))
        || all[first_bar..].iter().any(|word| word == "move")
}

fn expand_edge(wiring: &Wiring, index: usize, edge: &Edge) -> Option<TokenStream> {
    let (private, check, grouping) = (wiring.site.private(), wiring.site.check(), edge.grouping.as_ref()?);
    let (variant, fields) = (format_ident!("{}", grouping.variant), grouping.fields.iter().map(name));
    let grouping = match &grouping.custom {
        Some(function) => {
            let (first, last) = ends(function);
            let (call, tuple) = (wiring.site.at(first, quote!(#check::custom_grouping)), wiring.tuple(index));
            quote_spanned!(last=> #call(#tuple, #function))
        }
        None if grouping.fields.is_empty() => quote!(#private::Grouping::#variant),
        None => quote!(#private::Grouping::#variant(::std::vec![#(#fields),*])),
    };
    let (from, to) = (wiring.topology.position(&edge.from.node)?, wiring.topology.position(&edge.to.node)?);
    let (stream, input) = (edge.from.name(), edge.to.name());
    let (new, old): (Vec<_>, Vec<_>) =
        edge.renames.iter().map(|rename| (name(&rename.new), name(&rename.old))).unzip();
    Some(quote! {
        #private::Edge {
            from: #from,
            stream: #stream,
            to: #to,
            input: #input,
            renames: ::std::vec![#((#new, #old)),*],
            grouping: #grouping,
        }
    })
}
