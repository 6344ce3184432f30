//! Where generated code stands: the path of storm-core, and the scope of its locals.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::{Literal, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Generics, Ident, parse_quote};

use crate::tokens::{ends, respan, tree};

pub struct Site {
    krate: String,
    anchor: Span,
}

impl Site {
    /// `anchor` is one of the user's tokens. Locals resolve as it does, rather than as the macro's
    /// own, so that errors about them read as errors in the user's code.
    pub fn new(anchor: Span) -> Self {
        let krate = match crate_name("storm-core") {
            Ok(FoundCrate::Name(name)) => name,
            Ok(FoundCrate::Itself) | Err(_) => "storm_core".into(),
        };
        Self { krate, anchor }
    }

    /// The path of storm-core, under whatever name the user's manifest gives it.
    pub fn krate(&self) -> TokenStream {
        let name = Ident::new(&self.krate, Span::call_site());
        quote!(::#name)
    }

    pub fn private(&self) -> TokenStream {
        let krate = self.krate();
        quote!(#krate::__private)
    }

    pub fn check(&self) -> TokenStream {
        let private = self.private();
        quote!(#private::check)
    }

    /// A local variable, whose name keeps it apart from the user's.
    pub fn local(&self, name: impl std::fmt::Display) -> Ident {
        Ident::new(&format!("__storm_{name}"), Span::call_site().resolved_at(self.anchor))
    }

    /// The span for generated code that an error should show at `span`.
    pub fn span(&self, span: Span) -> Span {
        span.resolved_at(self.anchor)
    }

    /// Generated `code`, such that an error about it underlines the token at `span`.
    pub fn at(&self, span: Span, code: impl ToTokens) -> TokenStream {
        respan(code.to_token_stream(), self.span(span))
    }

    /// The generated expression `value`, such that an error about it underlines all of `tokens`.
    pub fn over(&self, tokens: impl ToTokens, value: impl ToTokens) -> TokenStream {
        let check = self.check();
        self.across(tokens, quote!(#check::same(#value)))
    }

    /// `function(argument)`, such that an error about either underlines all of `tokens`.
    pub fn call(
        &self,
        tokens: impl ToTokens,
        function: impl ToTokens,
        argument: impl ToTokens,
    ) -> TokenStream {
        let (function, argument) = (self.across(&tokens, function), self.over(&tokens, argument));
        quote_spanned!(self.span(ends(tokens).1)=> #function(#argument))
    }

    /// Generated `code`, starting and ending where `tokens` do.
    pub fn across(&self, tokens: impl ToTokens, code: impl ToTokens) -> TokenStream {
        let (first, last) = ends(tokens);
        let mut code: Vec<_> = code.to_token_stream().into_iter().collect();
        let end = self.at(last, code.pop());
        let start = self.at(first, quote!(#(#code)*));
        quote!(#start #end)
    }

    /// A type that silences errors as the expression `poison` does.
    pub fn poisoned(&self, poison: &TokenStream) -> TokenStream {
        let check = self.check();
        quote!(<[(); #poison] as #check::Settled>::Then<()>)
    }

    /// The type that stands for a name: the digits of its FNV-1a hash.
    pub fn name_type(&self, name: &str) -> TokenStream {
        let add = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let hash = name.bytes().fold(0x811c_9dc5, add);
        let digits = (0..8).map(|digit| Literal::u32_unsuffixed((hash >> (4 * digit)) & 15));
        let check = self.check();
        quote!(#check::Name<#(#digits),*>)
    }

    /// A table that gives each name its answer.
    pub fn table(&self, entries: impl IntoIterator<Item = (String, TokenStream)>) -> TokenStream {
        let check = self.check();
        let entries = entries.into_iter().map(|(name, answer)| {
            let name = self.name_type(&name);
            quote!(#check::Entry<#name, #answer>)
        });
        tree(&entries.collect::<Vec<_>>())
    }

    /// A table in which each of `names` is found.
    pub fn name_table(&self, names: impl IntoIterator<Item = String>) -> TokenStream {
        let check = self.check();
        self.table(names.into_iter().map(|name| (name, quote!(#check::Found<()>))))
    }

    /// `generics`, with a parameter `__Type` that is `ty`. An impl can make that one of its
    /// associated types even if `ty` is private.
    pub fn binding(&self, generics: &Generics, ty: impl ToTokens) -> Generics {
        let (check, mut generics) = (self.check(), generics.clone());
        generics.params.push(parse_quote!(__Type));
        let predicate = parse_quote!((fn(&'static ()) -> #ty): #check::Returns<Type = __Type>);
        generics.make_where_clause().predicates.push(predicate);
        generics
    }

    /// `ty`, with `'static` for a lifetime that it leaves out.
    pub fn with_static(&self, ty: impl ToTokens) -> TokenStream {
        let (first, last) = ends(&ty);
        let check = self.check();
        let (open, close) = (quote_spanned!(first=> <), quote_spanned!(last=> >::Type));
        quote!(#open fn(&'static ()) -> #ty as #check::Returns #close)
    }
}

/// Generated code has the user's spans, so lints would take it for the user's.
pub fn allow_lints() -> TokenStream {
    quote! {
        #[allow(
            dead_code,
            elided_lifetimes_in_paths,
            missing_copy_implementations,
            missing_debug_implementations,
            missing_docs,
            mismatched_lifetime_syntaxes,
            non_camel_case_types,
            non_snake_case,
            private_bounds,
            private_interfaces,
            single_use_lifetimes,
            unnameable_types,
            unreachable_code,
            unreachable_pub,
            unused_lifetimes,
            unused_mut,
            unused_qualifications,
            unused_results,
            clippy::all,
            clippy::pedantic,
            clippy::nursery,
        )]
    }
}
