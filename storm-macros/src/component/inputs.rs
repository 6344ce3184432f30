//! The types through which `topology!` checks an edge against a bolt's inputs.
//!
//! Each rule is a trait of its own, because only the macro that sees the handler can write an error
//! message that names its bolt and field.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Generics, Ident, Type, parse_quote};

use super::Read;
use super::streams::refusal;
use crate::report::list;
use crate::site::Site;
use crate::tokens::{ends, escape, name, on_unimplemented, respan};

/// A bolt, or what stands in for one whose node has `reads(..)`.
pub struct Reader<'a> {
    pub site: &'a Site,
    pub name: &'a str,
    pub ty: &'a Type,
    pub generics: &'a Generics,
    pub inputs: Vec<Input<'a>>,
}

pub struct Input<'a> {
    pub index: usize,
    pub ident: Ident,
    pub reads: Vec<&'a Read>,
    /// It has a `#[whole]` parameter.
    pub is_whole: bool,
}

/// `Type: bound`, shown as the parameter `tokens`.
fn bound_at(
    tokens: impl quote::ToTokens,
    ty: &TokenStream,
    name: &Ident,
    arguments: &TokenStream,
) -> TokenStream {
    let (first, last) = ends(tokens);
    let (start, end) = (respan(quote!(#ty: #name<), first), respan(quote!(>), last));
    quote!(#start #arguments #end)
}

impl Reader<'_> {
    /// The name of a struct with a field for each input, and its definition.
    pub fn expand_inputs(&self) -> (Ident, TokenStream) {
        let (check, bolt) = (self.site.check(), self.name);
        let ident = format_ident!("InputsOf{bolt}");
        let fields: Vec<_> = self.inputs.iter().map(|input| &input.ident).collect();
        let types: Vec<_> = self.inputs.iter().map(|input| self.input_type(input)).collect();
        let mut items: TokenStream = self.inputs.iter().map(|input| self.expand_input(input)).collect();

        let default =
            fields.iter().position(|field| *field == "default").or((fields.len() == 1).then_some(0));
        let default = match (default, fields.first()) {
            (Some(index), _) => {
                let (field, ty) = (fields[index], &types[index]);
                quote!(pub fn default_input<C>(self, _: C) -> #check::Of<#ty> { self.#field })
            }
            (None, Some(first)) => {
                let text = on_unimplemented(
                    &format!("`{bolt}` has several inputs, so this edge must name one"),
                    &format!("name an input after this, as in `.{first}`"),
                    &format!("its inputs are {}", list(&fields)),
                );
                let (method, item) =
                    refusal(self.site, "default_input", &format_ident!("{bolt}_has_default_input"), &text);
                items.extend(item);
                method
            }
            (None, None) => TokenStream::new(),
        };

        let mut wired = Vec::new();
        for field in fields.iter().filter(|_| fields.len() > 1) {
            let (text, rule) = (name(field), format_ident!("{bolt}_has_edge_to_{}", name(field)));
            let message = on_unimplemented(
                &format!("no edge leads to input `{text}` of `{bolt}`"),
                "this bolt needs an edge to each of its inputs",
                &format!("add one, as in `SOURCE -> NODE.{text}: GROUPING;`"),
            );
            items.extend(quote! {
                #message pub trait #rule {}
                #[diagnostic::do_not_recommend] impl #rule for #check::Found<()> {}
            });
            let name = self.site.name_type(&text);
            let bound = bound_at(field, &quote!(#check::Lookup<__Wired, #name>), &rule, &quote!());
            wired.push(quote!(__Wired: #check::Table<#name>, #bound));
        }
        let all_wired = Ident::new("all_wired", ends(self.ty).0);
        items.extend(quote! {
            pub struct #ident { #(pub #fields: #check::Of<#types>),* }
            impl #ident {
                #default
                pub fn #all_wired<__Wired>(self, _: __Wired) where #(#wired),* {}
            }
        });
        (ident, items)
    }

    pub fn input_type(&self, input: &Input) -> Ident {
        format_ident!(
            "{}_{}",
            self.name,
            if input.ident == "default" { "input".into() } else { format!("input_{}", name(&input.ident)) }
        )
    }

    /// How messages name an input.
    fn owner(&self, input: &Input) -> String {
        match name(&input.ident).as_str() {
            "default" => format!("`{}`", self.name),
            input => format!("input `{input}` of `{}`", self.name),
        }
    }

    pub fn expand_input(&self, input: &Input) -> TokenStream {
        let (check, ident, index) = (self.site.check(), self.input_type(input), input.index);
        let name = self.site.name_type(&name(&input.ident));
        let (reads, keyed) = (self.expand_reads(input), self.expand_keys(input));
        let needs = if reads.is_some() { quote!(ByName<#index>) } else { quote!(AnyFields) };
        let keys = if keyed.is_some() { quote!(Self) } else { quote!(#check::Unkeyed) };
        let whole = if input.is_whole { quote!(WholeSlot<#index>) } else { quote!(AnyTuple) };
        quote! {
            pub struct #ident;
            impl #check::Input for #ident {
                type Name = #name;
                type Needs = #check::#needs;
                type Keys = #keys;
                type Whole = #check::#whole;
            }
            #reads
            #keyed
        }
    }

    fn expand_reads(&self, input: &Input) -> Option<TokenStream> {
        input.reads.first()?;
        let (check, ident, owner) = (self.site.check(), self.input_type(input), self.owner(input));
        let mut items = TokenStream::new();
        let mut rules = Vec::new();
        for read in &input.reads {
            let (field, wanted, shown) = (&read.name, read.ty.schema(), escape(&read.ty.shown()));
            let (has, fits) =
                (format_ident!("{ident}_finds_{field}"), format_ident!("{ident}_accepts_{field}"));
            let missing = on_unimplemented(
                &format!("{owner} reads field `{field}: {shown}`, but stream `{{Tuple}}` has no such field"),
                &format!("`{{Tuple}}` has no `{field}`"),
                &format!(
                    "use the stream's name for it in the handler, or rename it on the edge: `FROM {{{{ {field}: FIELD }}}} -> TO`"
                ),
            );
            let mismatch = on_unimplemented(
                &format!(
                    "{owner} reads field `{field}: {{Wanted}}`, but stream `{{Tuple}}` gives it `{field}: {{Self}}`"
                ),
                "expected `{Wanted}`, found `{Self}`",
                "give the field the same type in the handler and in the stream",
            );
            items.extend(quote! {
                #missing pub trait #has<Tuple> {}
                #[diagnostic::do_not_recommend] impl<T, V> #has<T> for #check::Found<V> {}
                #mismatch pub trait #fits<Tuple, Wanted> {}
                #[diagnostic::do_not_recommend] impl<T, V> #fits<T, V> for V {}
            });
            let name = self.site.name_type(field);
            let answer = quote!(#check::Lookup<__Stream::Table, #name>);
            let found = quote!(<#answer as #check::Answer>::Value<#wanted>);
            rules.push(quote!(__Stream::Table: #check::Table<#name>));
            rules.push(bound_at(&read.tokens, &answer, &has, &quote!(__Stream::Tuple)));
            rules.push(bound_at(&read.tokens, &found, &fits, &quote!(__Stream::Tuple, #wanted)));
        }
        let mut generics = self.generics.clone();
        generics.params.push(parse_quote!(__Stream: #check::HasFields));
        let (params, _, bounds) = generics.split_for_impl();
        let (bounds, bolt, index) =
            (bounds.into_iter().flat_map(|bounds| &bounds.predicates), self.ty, input.index);
        let reads = respan(quote!(#check::Reads<__Stream, #index>), ends(bolt).0);
        Some(quote!(#items impl #params #reads for #bolt where #(#bounds,)* #(#rules),* {}))
    }

    fn expand_keys(&self, input: &Input) -> Option<TokenStream> {
        let (check, ident, owner) = (self.site.check(), self.input_type(input), self.owner(input));
        let keys: Vec<_> = input.reads.iter().filter(|read| read.key).collect();
        let written = &keys.first()?.tokens;
        let names: Vec<_> = keys.iter().map(|key| key.name.clone()).collect();
        let needs = format!(
            "{owner} keeps state per {}, so this edge needs `fields({})` or `global`",
            list(&names),
            names.join(", ")
        );
        let why = "tuples with one key must reach one task, or each task would hold a part of its state";
        let spreads = on_unimplemented(&needs, "this can send one key to several tasks", why);
        let other_field = on_unimplemented(&needs, "this field is not part of the key", why);
        let (together, in_key) = (format_ident!("{ident}_allows"), format_ident!("{ident}_is_keyed_by"));
        let table = self.site.name_table(names);
        let is_together = bound_at(written, &quote!(G), &together, &quote!());
        let is_in_key =
            bound_at(written, &quote!(<Self as #check::FindKey<N>>::Answer), &in_key, &quote!(Then));
        let [grouped, grouped_by] =
            ["grouped", "grouped_by"].map(|method| Ident::new(method, ends(written).0));
        Some(quote! {
            #spreads pub trait #together {}
            #[diagnostic::do_not_recommend] impl<G: #check::KeepsKeysTogether> #together for G {}
            #other_field pub trait #in_key<Then> {}
            #[diagnostic::do_not_recommend] impl #in_key<#check::Of<()>> for #check::Found<()> {}
            impl #check::Keyed for #ident { type Table = #table; }
            impl #ident {
                pub fn #grouped<G>(self, _: G) where #is_together {}
                pub fn #grouped_by<N, V, Then>(self, _: #check::Of<N>, _: V) -> Then
                where
                    Self: #check::FindKey<N>,
                    #is_in_key,
                {
                    ::core::unreachable!()
                }
            }
        })
    }
}
