//! The types through which `emit` and `topology!` find a component's streams.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::{Ident, parse_quote};

use super::{Component, Stream};
use crate::report::list;
use crate::site::Site;
use crate::tokens::{is_generic, on_unimplemented, show};

/// A method, and the trait behind it, whose every call is an error with this text.
pub fn refusal(site: &Site, method: &str, reason: &Ident, text: &TokenStream) -> (TokenStream, TokenStream) {
    let (check, method) = (site.check(), format_ident!("{method}"));
    let item = quote! {
        #text pub trait #reason<Then> {}
        #[diagnostic::do_not_recommend] impl #reason<()> for #check::Nothing {}
    };
    (
        quote!(pub fn #method<C: #reason<Then>, Then>(self, _: #check::Of<C>) -> Then { ::core::unreachable!() }),
        item,
    )
}

impl Component {
    /// Whether `emit` picks this stream for its struct: it is the only one, or the default.
    fn is_found_by_type(&self, stream: &Stream) -> bool {
        let alike = |other: &&Stream| other.direct == stream.direct && show(&other.ty) == show(&stream.ty);
        stream.name() == "default" || self.arguments.streams.iter().filter(alike).count() == 1
    }

    /// If the streams are not `sound`, any tuple may be emitted.
    pub(super) fn expand_emits(&self, sound: bool) -> TokenStream {
        let (site, header) = (&self.site, &self.block.header);
        let (krate, private, component) = (site.krate(), site.private(), &header.self_ty);
        let mut items = TokenStream::new();
        let mut constants = Vec::new();
        for (index, stream) in self.arguments.streams.iter().enumerate() {
            items.extend(self.expose(&quote!(StreamSlot<#index>), &stream.ty));
            if sound && self.is_found_by_type(stream) {
                let mut tuple = site.with_static(&stream.ty);
                if is_generic(&stream.ty, &header.generics) {
                    tuple = quote!(<#tuple as #krate::Tuple>::Static);
                }
                let emits = if stream.direct { quote!(EmitsDirect) } else { quote!(Emits) };
                items.extend(self.implement(&quote!(#private::#emits<#tuple, #index>), &TokenStream::new()));
            }
            let span = stream.given.as_ref().map_or_else(Span::call_site, Ident::span);
            let constant = syn::parse_str::<Ident>(&stream.name().to_uppercase());
            if let Some(mut constant) =
                constant.ok().filter(|constant| !self.block.constants.contains(constant))
            {
                constant.set_span(span);
                let doc = format!("Names the `{}` stream, for `emit_to`.", stream.name());
                constants.push(quote!(#[doc = #doc] pub const #constant: #krate::Stream<Self, #index> = #krate::Stream::NEW;));
            }
            let kind = stream.kind(site);
            let check = site.check();
            items.extend(
                self.implement(&quote!(#check::Has<#check::KindSlot<#index>>), &quote!(type Type = #kind;)),
            );
        }
        if !sound {
            let mut generics = header.generics.clone();
            generics.params.push(parse_quote!(__Tuple));
            let (params, _, bounds) = generics.split_for_impl();
            items.extend(quote! {
                impl #params #private::Emits<__Tuple, 0> for #component #bounds {}
                impl #params #private::EmitsDirect<__Tuple, 0> for #component #bounds {}
            });
        }
        let (params, _, bounds) = header.generics.split_for_impl();
        quote!(#items impl #params #component #bounds { #(#constants)* })
    }

    /// The name of a struct with a field for each stream, and its definition.
    pub(super) fn expand_streams(&self) -> (Ident, TokenStream) {
        let (check, component, streams) = (self.site.check(), &self.name, &self.arguments.streams);
        let ident = format_ident!("StreamsOf{component}");
        let fields = streams.iter().enumerate().map(|(index, stream)| {
            let field = stream.given.clone().unwrap_or_else(|| format_ident!("default"));
            quote!(pub #field: #check::Of<#check::Own<#index>>)
        });
        let (default, refusal) = if let Some(index) =
            streams.iter().position(|stream| stream.name() == "default")
        {
            (
                quote!(pub fn default_stream<C>(self, _: C) -> #check::Of<#check::Own<#index>> { self.default }),
                TokenStream::new(),
            )
        } else {
            let text = match streams.first() {
                None => on_unimplemented(
                    &format!("`{component}` emits nothing, so no edge can start at it"),
                    "has no stream",
                    "declare what it emits in its attribute, as in `emits(Word {{ word: &str }})`",
                ),
                Some(first) => on_unimplemented(
                    &format!("`{component}` has no default stream"),
                    &format!("name a stream after this, as in `.{}`", first.name()),
                    &format!(
                        "its streams are {}",
                        list(streams.iter().map(Stream::name).chain(["failures".into()]))
                    ),
                ),
            };
            refusal(&self.site, "default_stream", &format_ident!("{component}_has_default_stream"), &text)
        };
        let items = quote! {
            pub struct #ident { #(#fields,)* pub failures: #check::Of<#check::Failures> }
            impl #ident { #default }
            #refusal
        };
        (ident, items)
    }
}
