//! The calls that have the compiler check each node and edge. See storm-core's `check` module.
//!
//! Each call is placed at the token to change if it fails.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::Ident;

use super::model::{Edge, Grouping, Node, OptionValue, Topology};
use crate::component::{Input, Reader, Role};
use crate::report::list;
use crate::site::Site;
use crate::tokens::{name, on_unimplemented, tree};

pub struct Wiring<'a> {
    pub site: &'a Site,
    pub topology: &'a Topology,
}

impl Wiring<'_> {
    /// Marks the type that a node's constructor returns.
    pub fn made(&self, node: usize) -> Ident {
        self.site.local(format_args!("made{node}"))
    }

    /// Marks that type once it is known to have the node's role.
    pub fn node(&self, node: usize) -> Ident {
        self.site.local(format_args!("node{node}"))
    }

    /// Marks the tuple of a stream in a node's `emits(..)`.
    pub fn added(&self, node: usize, stream: usize) -> Ident {
        self.site.local(format_args!("added{node}_{stream}"))
    }

    /// Marks the tuple on an edge.
    pub fn tuple(&self, edge: usize) -> Ident {
        self.site.local(format_args!("tuple{edge}"))
    }

    fn input(&self, edge: usize) -> Ident {
        self.site.local(format_args!("input{edge}"))
    }

    pub fn expand_markers(&self) -> TokenStream {
        let check = self.site.check();
        let mut markers = TokenStream::new();
        for (index, node) in self.topology.nodes.iter().enumerate() {
            let (made, checked) = (self.made(index), self.node(index));
            markers.extend(quote!(let (#made, #checked) = (#check::of(), #check::of());));
            for (number, stream) in node.streams().iter().enumerate() {
                let (added, declaration, ty) =
                    (self.added(index, number), stream.expand_struct(self.site), &stream.ty);
                markers.extend(quote!(let #added = { #declaration #check::of::<#ty>() };));
            }
        }
        for (index, edge) in self.topology.edges.iter().enumerate() {
            if edge.grouping.as_ref().is_some_and(|grouping| grouping.custom.is_some()) {
                let tuple = self.tuple(index);
                markers.extend(quote!(let #tuple = #check::of();));
            }
        }
        markers
    }

    pub fn expand_checks(&self) -> TokenStream {
        let Topology { nodes, edges, .. } = self.topology;
        let mut checks: TokenStream =
            nodes.iter().enumerate().map(|(index, node)| self.check_node(index, node)).collect();
        // Types flow from sender to receiver, so that a generic bolt learns its own from its edges.
        let order = self.topology.edges_in_flow_order();
        checks.extend(order.into_iter().filter_map(|index| self.check_edge(index, &edges[index])));
        checks.extend(nodes.iter().enumerate().map(|(index, node)| self.check_inputs(index, node)));
        checks
            .extend(nodes.iter().enumerate().filter_map(|(index, node)| self.check_event_time(index, node)));
        checks
    }

    fn check_node(&self, index: usize, node: &Node) -> TokenStream {
        let (site, check, made, checked) = (self.site, self.site.check(), self.made(index), self.node(index));
        let role = site.local("role");
        let rule = if node.role == Role::Spout { quote!(IsSpout) } else { quote!(IsBolt) };
        let make = node.make.as_ref().map_or(node.name.to_token_stream(), ToTokens::to_token_stream);
        let declared = site.call(make, quote!(#check::Declared::role), &made);
        let mut checks = quote!(let #role = #declared;);
        checks.extend(site.at(node.keyword.span(), quote!(#check::#rule::check(#made, #checked, #role);)));
        if let Some((tasks @ 2.., span)) =
            node.tasks().filter(|_| node.role == Role::Spout && !node.sees_task())
        {
            let spout = name(&node.name);
            let text = on_unimplemented(
                &format!(
                    "spout `{spout}` has {tasks} tasks but takes no notice of its task, so each would emit everything: \
                     write `spout {spout} = |task| ..` and share the input by `task.index()` and `task.count()`"
                ),
                "more than one task",
                "a spout also sees its task if its `open` takes the `&Context`",
            );
            let rule = site.at(span, quote!(SharesItsInput::check(#checked);));
            checks.extend(quote!({
                #text trait SharesItsInput: ::core::marker::Sized { fn check(_: #check::Of<Self>) {} }
                #[diagnostic::do_not_recommend] impl<C: #check::SeesTask> SharesItsInput for C {}
                #rule
            }));
        }
        let schema = node
            .options
            .iter()
            .find(|option| matches!(option.value, OptionValue::Reads(_) | OptionValue::Emits(_)));
        if let Some(option) = schema {
            checks.extend(site.at(option.name.span(), quote!(#check::Dynamic::check(#checked);)));
        }
        if let Some(reads) = node.reads() {
            let (text, stand_in) = (name(&node.name), site.local(format_args!("reader{index}")));
            let input = Input {
                index: 0,
                ident: format_ident!("default"),
                reads: reads.iter().collect(),
                is_whole: false,
            };
            let ty = format_ident!("{text}_reads", span = node.name.span());
            let (ty, generics) = (syn::parse_quote!(#ty), syn::Generics::default());
            let reader = Reader { site, name: &text, ty: &ty, generics: &generics, inputs: Vec::new() };
            let (items, input) = (reader.expand_input(&input), reader.input_type(&input));
            checks.extend(
                quote!(let #stand_in = { struct #ty; #items (#check::of::<#ty>(), #check::of::<#input>()) };),
            );
        }
        checks
    }

    /// An expression for the kind and tuple of a node's stream.
    fn port(&self, index: usize, written: &Ident, stream: Option<&Ident>) -> TokenStream {
        let (site, check, node) = (self.site, self.site.check(), self.node(index));
        let (added, wanted) = (self.topology.nodes[index].streams(), stream.map_or("default".into(), name));
        let port = match (added.iter().position(|added| added.name() == wanted), stream) {
            (Some(number), _) => {
                let (kind, tuple) = (added[number].kind(site), self.added(index, number));
                quote!(#check::added(#kind, #tuple))
            }
            (None, Some(stream)) => {
                let streams = site.at(stream.span(), quote!(#check::streams(#node).));
                quote!(#streams #stream)
            }
            (None, None) => site.at(written.span(), quote!(#check::streams(#node).default_stream(#node))),
        };
        quote!(#check::port(#port, #node))
    }

    /// An expression that marks the type of one of the fields of `tuple`.
    fn field(&self, tuple: &Ident, field: &Ident) -> TokenStream {
        let check = self.site.check();
        let fields = self.site.at(field.span(), quote!(#check::fields(#tuple).));
        quote!(#check::field(#fields #field, #tuple))
    }

    fn check_event_time(&self, index: usize, node: &Node) -> Option<TokenStream> {
        let (site, check) = (self.site, self.site.check());
        let [tuple, time] = ["tuple", "time"].map(|name| site.local(name));
        node.options.iter().find_map(|option| {
            let OptionValue::Field { stream, field, .. } = &option.value else { return None };
            let (port, access) = (self.port(index, field, stream.as_ref()), self.field(&tuple, field));
            let rule = site.at(field.span(), quote!(#check::Timestamp::check(#time);));
            Some(quote!(let (_, #tuple) = #port; let #time = #access; #rule))
        })
    }

    fn check_edge(&self, index: usize, edge: &Edge) -> Option<TokenStream> {
        let (site, check) = (self.site, self.site.check());
        let (from, to) = (self.topology.position(&edge.from.node)?, self.topology.position(&edge.to.node)?);
        let [suits, kind, tuple, seen, wanted] =
            ["suits", "kind", "tuple", "seen", "wanted"].map(|name| site.local(name));
        let (sender, receiver, input) = (self.node(from), self.node(to), self.input(index));
        let port = self.port(from, &edge.from.node, edge.from.port.as_ref());
        let found = match &edge.to.port {
            Some(port) => {
                let inputs = site.at(port.span(), quote!(#check::inputs(#receiver).));
                quote!(#inputs #port)
            }
            None => site.at(edge.to.node.span(), quote!(#check::inputs(#receiver).default_input(#receiver))),
        };
        let mut checks = quote!(let (#kind, #tuple) = #port; let #input = #found;);
        // A node's `reads(..)` is checked like a second bolt, which has the node's key.
        let stand_in = self.topology.nodes[to].reads().map(|_| site.local(format_args!("reader{to}")));
        let keyed = stand_in.as_ref().map_or(input.to_token_stream(), |stand_in| quote!(#stand_in.1));

        // A field that is not there must not also be reported as one that the bolt reads.
        let mut named = Vec::new();
        for (number, rename) in edge.renames.iter().enumerate() {
            let (local, access) =
                (site.local(format_args!("renamed{number}")), self.field(&tuple, &rename.old));
            checks.extend(quote!(let #local = #access;));
            named.push(local);
        }
        if let Some(grouping) = &edge.grouping {
            let rule = if grouping.name == "direct" { quote!(IsDirect) } else { quote!(IsOrdinary) };
            checks.extend(site.at(
                grouping.name.span(),
                quote!(let #suits = #check::#rule::check(#sender, #tuple, #kind);),
            ));
            if grouping.custom.is_some() {
                let marker = self.tuple(index);
                checks.extend(quote!(#check::unify(#marker, #tuple);));
            }
            if !edge.broken {
                let keyed = quote!(#check::after(#suits, #keyed));
                checks.extend(self.check_grouping(index, edge, grouping, &keyed, &mut named));
            }
        }
        if !edge.broken {
            let (span, renamed) = (edge.to.node.span(), self.renamed(edge, &tuple));
            let whole = site.at(span, quote!(#check::TakenWhole::check(#wanted, #tuple)));
            checks.extend(quote! {
                #(let #tuple = #check::after(#named, #tuple);)*
                let #seen = #renamed;
                let #wanted = #check::wanted(#input, #receiver, #tuple);
                #whole;
            });
            let stand_in = stand_in.map(|stand_in| (quote!(#stand_in.0), quote!(#stand_in.1)));
            for (bolt, input) in [(quote!(#receiver), quote!(#input))].into_iter().chain(stand_in) {
                let needs = quote!(#check::needs(#input));
                checks.extend(
                    site.at(span, quote!(#check::offered(#needs, #seen).read_by(#needs, #bolt, #seen);)),
                );
            }
        }
        Some(checks)
    }

    /// An expression that marks `tuple` as the edge's receiver sees it.
    fn renamed(&self, edge: &Edge, tuple: &Ident) -> TokenStream {
        let (site, check) = (self.site, self.site.check());
        if edge.renames.is_empty() {
            return tuple.to_token_stream();
        }
        let old: Vec<_> = edge.renames.iter().map(|rename| site.name_type(&name(&rename.old))).collect();
        let new = edge.renames.iter().map(|rename| name(&rename.new));
        let table = site.table(new.zip(old.iter().map(|old| quote!(#check::Lookup<T, #old>))));
        quote!({
            struct OnThisEdge;
            impl<T: #(#check::Table<#old>)+*> #check::Renames<T> for OnThisEdge { type Table = (#table, T); }
            #check::renamed(#tuple, OnThisEdge)
        })
    }

    /// Adds a local to `named` for each field of the grouping.
    fn check_grouping(
        &self,
        index: usize,
        edge: &Edge,
        grouping: &Grouping,
        input: &TokenStream,
        named: &mut Vec<Ident>,
    ) -> TokenStream {
        let (site, check, word) = (self.site, self.site.check(), &grouping.name);
        let [tuple, marker] = ["tuple", "marker"].map(|name| site.local(name));
        let mut checks = site.at(word.span(), quote!(#check::keys(#input).grouped(#check::grouping::#word);));
        let mut keys = quote!(#check::keys(#input));
        for (number, field) in grouping.fields.iter().enumerate() {
            let [local, key] = ["field", "key"].map(|name| site.local(format_args!("{name}{number}")));
            let access = match edge.renames.iter().position(|rename| name(&rename.new) == name(field)) {
                Some(rename) => site.local(format_args!("renamed{rename}")).into_token_stream(),
                None => self.field(&tuple, field),
            };
            let (name, owner) = (
                site.name_type(&name(field)),
                if word == "fields" { quote!(#check::keys(#input)) } else { quote!(#check::Unkeyed) },
            );
            checks.extend(quote! {
                let #local = #access;
                let #marker = #check::after(#local, #check::of::<#name>());
            });
            checks.extend(site.at(
                field.span(),
                quote! {
                    let #key = #owner.grouped_by(#marker, #local);
                    #check::KeyType::check(#key);
                },
            ));
            keys = quote!(#check::after(#local, #check::after(#check::inner(#key), #keys)));
            named.push(local);
        }
        if self.rivals(&edge.to.node).nth(1).is_some() && grouping.can_be_keyed() {
            let names = site.name_table(grouping.fields.iter().map(name));
            let way = if word == "global" {
                quote!(#check::grouping::global)
            } else {
                quote!(#check::Fields<#names>)
            };
            let shape = site.local(format_args!("shape{index}"));
            checks.extend(quote!(let #shape = #check::shape::<#way, _>(#keys);));
        }
        checks
    }

    /// The edges into `node` that must agree if its inputs are keyed.
    fn rivals(&self, node: &Ident) -> impl Iterator<Item = (usize, &Edge, &Grouping)> {
        let edges = self.edges_into(node).filter(|(_, edge)| !edge.broken);
        edges.filter_map(|(index, edge)| {
            Some((index, edge, edge.grouping.as_ref().filter(|grouping| grouping.can_be_keyed())?))
        })
    }

    fn edges_into(&self, node: &Ident) -> impl Iterator<Item = (usize, &Edge)> {
        let node = name(node);
        self.topology.edges.iter().enumerate().filter(move |(_, edge)| name(&edge.to.node) == node)
    }

    /// Checks what concerns all the edges into a bolt.
    fn check_inputs(&self, index: usize, node: &Node) -> TokenStream {
        let (site, check, bolt) = (self.site, self.site.check(), self.node(index));
        let mut checks = TokenStream::new();
        let wired: Vec<_> =
            self.edges_into(&node.name).map(|(edge, _)| self.input(edge).into_token_stream()).collect();
        if !self.topology.incomplete && !wired.is_empty() {
            let wired = tree(&wired);
            checks.extend(site.at(node.name.span(), quote!(#check::inputs(#bolt).all_wired(#wired);)));
        }
        let (agreed, mut earlier) = (site.local("agreed"), Vec::new());
        for (index, edge, grouping) in self.rivals(&node.name) {
            let shape = site.local(format_args!("shape{index}"));
            if !earlier.is_empty() {
                let text = on_unimplemented(
                    &format!(
                        "`{}` is keyed, so `{}` here must match {}",
                        name(&node.name),
                        grouping.text(),
                        list(&earlier)
                    ),
                    "this can send a key to another task than the other edge does",
                    "the keyed edges of a bolt are all `global`, or all `fields` over the same parts of its key",
                );
                let agree =
                    site.at(grouping.name.span(), quote!(GroupsAlike::check(#check::agree(#agreed, #shape))));
                checks.extend(quote! {
                    let #agreed = {
                        #text trait GroupsAlike<Both>: ::core::marker::Sized {
                            fn check(self) -> Both { ::core::unreachable!() }
                        }
                        #[diagnostic::do_not_recommend] impl<Both> GroupsAlike<Both> for #check::Found<Both> {}
                        #agree
                    };
                });
            } else if self.rivals(&node.name).nth(1).is_some() {
                checks.extend(quote!(let #agreed = #shape;));
            }
            earlier.push(format!("{} -> {}: {}", edge.from.text(), edge.to.text(), grouping.text()));
        }
        checks
    }
}
