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
use crate::tokens::{ends, escape, name, on_unimplemented, respan, show};

/// A bolt, or what stands in for one whose node has `reads(..)`.
pub struct Reader<'a> {
    pub site: &'a Site,
    pub name: &'a str,
    pub ty: &'a Type,
    pub generics: &'a Generics,
    pub inputs: Vec<Input<'a>>,
}

pub struct Input<'a> {
    pub ident: Ident,
    pub reads: Vec<&'a Read>,
    pub whole: Option<&'a Type>,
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
                #message pub trait #rule<Answer> {}
                #[diagnostic::do_not_recommend] impl<B> #rule<#check::Found<()>> for B {}
            });
            let name = self.site.name_type(&text);
            let bound = bound_at(field, &quote!(__Bolt), &rule, &quote!(#check::Lookup<__Wired, #name>));
            wired.push(quote!(__Wired: #check::Table<#name>, #bound));
        }
        items.extend(quote! {
            pub struct #ident { #(pub #fields: #check::Of<#types>),* }
            impl #ident {
                #default
                pub fn all_wired<__Bolt, __Wired>(self, _: #check::Of<__Bolt>, _: __Wired) where #(#wired),* {}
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
        let (check, ident) = (self.site.check(), self.input_type(input));
        let needs = if input.reads.is_empty() { quote!(AnyFields) } else { quote!(ByName) };
        let (name, reads) = (self.site.name_type(&name(&input.ident)), self.expand_reads(input));
        let keyed = self.expand_keys(input);
        let keys = if keyed.is_some() { quote!(Self) } else { quote!(#check::Unkeyed) };
        quote! {
            pub struct #ident;
            impl #check::Named for #ident { type Name = #name; }
            impl #check::Input for #ident { type Needs = #check::#needs; type Keys = #keys; }
            #reads
            #keyed
        }
    }

    fn expand_reads(&self, input: &Input) -> TokenStream {
        let (check, ident, owner) = (self.site.check(), self.input_type(input), self.owner(input));
        let mut items = TokenStream::new();
        let mut rules = Vec::new();
        if !input.reads.is_empty() {
            rules.push(quote!(__Fields: #check::FieldList));
        }
        for read in &input.reads {
            let (field, wanted) = (&read.name, read.ty.schema());
            let (has, fits) =
                (format_ident!("{ident}_finds_{field}"), format_ident!("{ident}_accepts_{field}"));
            let missing = on_unimplemented(
                &format!(
                    "{owner} reads field `{field}: {}`, but stream `{{Self}}` has no such field",
                    escape(&read.ty.shown())
                ),
                &format!("`{{Self}}` has no `{field}`"),
                &format!(
                    "use the stream's name for it in the handler, or rename it on the edge: `FROM {{{{ {field}: FIELD }}}} -> TO`"
                ),
            );
            let mismatch = on_unimplemented(
                &format!(
                    "{owner} reads field `{field}: {{Wanted}}`, but stream `{{Self}}` has `{field}: {{Found}}`"
                ),
                "expected `{Wanted}`, found `{Found}`",
                "give the field the same type in the handler and in the stream",
            );
            items.extend(quote! {
                #missing pub trait #has<Answer> {}
                #[diagnostic::do_not_recommend] impl<T, V> #has<#check::Found<V>> for T {}
                #mismatch pub trait #fits<Found, Wanted> {}
                #[diagnostic::do_not_recommend] impl<T, V> #fits<V, V> for T {}
            });
            let name = self.site.name_type(field);
            let answer = quote!(#check::Lookup<__Fields::Table, #name>);
            rules.push(quote!(__Fields::Table: #check::Table<#name>));
            rules.push(bound_at(&read.tokens, &quote!(__Tuple), &has, &answer));
            let found = quote!(<#answer as #check::Answer>::Value<#wanted>, #wanted);
            rules.push(bound_at(&read.tokens, &quote!(__Tuple), &fits, &found));
        }
        if let Some(whole) = input.whole {
            let rule = format_ident!("{ident}_takes");
            let message = on_unimplemented(
                &format!("{owner} takes a whole `{{Wanted}}`, but this stream carries `{{Self}}`"),
                "expected `{Wanted}`, found `{Self}`",
                &format!(
                    "use one struct on both sides, or read the fields of `{}` as separate parameters",
                    escape(&show(whole))
                ),
            );
            items.extend(quote! {
                #message pub trait #rule<Wanted> {}
                #[diagnostic::do_not_recommend] impl<T> #rule<T> for T {}
            });
            rules.push(bound_at(whole, &quote!(__Tuple), &rule, &self.site.with_static(whole)));
        }
        let mut generics = self.generics.clone();
        generics.params.extend::<[syn::GenericParam; 2]>([parse_quote!(__Tuple), parse_quote!(__Fields)]);
        let (params, _, bounds) = generics.split_for_impl();
        let (bounds, bolt) = (bounds.into_iter().flat_map(|bounds| &bounds.predicates), self.ty);
        let reads = respan(quote!(#check::Reads<#ident, __Tuple, __Fields>), ends(bolt).0);
        quote!(#items impl #params #reads for #bolt where #(#bounds,)* #(#rules),* {})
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
        let answer = quote!(<Self as #check::FindKey<N>>::Answer, Then);
        let (is_together, is_in_key) = (
            bound_at(written, &quote!(G), &together, &quote!()),
            bound_at(written, &quote!(N), &in_key, &answer),
        );
        Some(quote! {
            #spreads pub trait #together {}
            #[diagnostic::do_not_recommend] impl<G: #check::KeepsKeysTogether> #together for G {}
            #other_field pub trait #in_key<Answer, Then> {}
            #[diagnostic::do_not_recommend] impl<N> #in_key<#check::Found<()>, #check::Of<()>> for N {}
            impl #check::Keyed for #ident { type Table = #table; }
            impl #ident {
                pub fn grouped<G>(self, _: G) where #is_together {}
                pub fn grouped_by<N, V, Then>(self, _: #check::Of<N>, _: V) -> Then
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
