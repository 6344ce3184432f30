//! The `Component` impl, and the description that it gives the planner.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::Type;

use super::handler::{Handler, Kind, Takes};
use super::{Component, Read, Role};
use crate::site::Site;

/// An expression for the outlines of `reads`.
pub fn describe_fields<'a>(site: &Site, reads: impl Iterator<Item = &'a Read>) -> TokenStream {
    let check = site.check();
    let fields = reads.map(|Read { name, ty, key, .. }| {
        let (functions, ty) = (ty.functions(site), ty.schema());
        let is_key = key.then(|| quote!(let _ = <#ty as #check::KeyType>::check;));
        quote!({ #is_key (#name, #functions::field) })
    });
    quote!(&[#(#fields),*])
}

/// An expression for the indices of the keys among `reads`.
pub fn key_positions<'a>(reads: impl Iterator<Item = &'a Read>) -> TokenStream {
    let positions = reads.enumerate().filter(|(_, read)| read.key).map(|(index, _)| index);
    quote!([#(#positions),*])
}

impl Component {
    pub(super) fn expand_runtime(&self, poison: Option<&TokenStream>) -> TokenStream {
        let (krate, private, check) = (self.site.krate(), self.site.private(), self.site.check());
        let mut items = TokenStream::new();
        let mut slot = |slot: TokenStream, ty: Option<(&Handler, &Type)>| {
            items.extend(self.expose(&slot, ty?.1));
            Some(quote!(<Self as #check::Has<#check::#slot>>::Type))
        };
        let state = slot(quote!(StateSlot), self.first(Takes::state))
            .map(|state| self.site.at(self.state_span(), quote!(<#state as #check::StateType>::Checked)));
        let id = slot(quote!(IdSlot), self.first(Takes::id));
        let [state, id] = [state, id].map(|ty| poison.cloned().or(ty).unwrap_or(quote!(())));
        let (description, methods) = if poison.is_some() {
            let never = quote!(::core::unreachable!());
            let handle = quote!(fn handle(&mut self, _: #private::Hook, _: #private::Call<'_, Self>) -> #private::HandlerResult { #never });
            (never, handle)
        } else {
            (self.describe(), self.expand_dispatch())
        };

        let state_item = quote_spanned!(self.state_span()=> type State = #state;);
        let spout = self.role == super::Role::Spout;
        let body = quote! {
            #state_item
            type Id = #id;
            const MAY_BE_SPOUT: ::core::primitive::bool = #spout;

            fn describe() -> #private::Description { #description }

            #methods
        };
        let component = self.implement(&quote!(#krate::Component), &body);
        items.extend(self.expand_async().filter(|_| poison.is_none()));
        quote!(#items #[automatically_derived] #component)
    }

    fn describe(&self) -> TokenStream {
        let (krate, private, check) = (self.site.krate(), self.site.private(), self.site.check());
        let streams = self.arguments.streams.iter().map(|stream| {
            let (name, ty, direct, required) = (stream.name(), &stream.ty, stream.direct, stream.required);
            quote!(#check::StreamOutline { name: #name, schema: <#ty as #krate::Tuple>::schema, direct: #direct, required: #required })
        });
        let inputs = self.inputs().map(|input| self.describe_input(input));
        let hooks = |wanted: fn(&Handler) -> bool| {
            let hooks = self.handlers.iter().filter(|handler| wanted(handler)).filter_map(|handler| {
                match handler.kind {
                    Kind::Hook(hook) => Some(format_ident!("{hook}")),
                    _ => None,
                }
            });
            quote!(&[#(#private::Hook::#hooks),*])
        };
        let (hooks, per_key) = (hooks(|_| true), hooks(Handler::runs_per_key));
        let some = quote!(::core::option::Option::Some);
        let states = [
            self.first(Takes::state).map(|_| quote!(#check::keyed_state::<Self>)),
            self.first(Takes::saved).map(|(_, ty)| quote!(<#ty as #check::SavedType>::name)),
        ];
        let states =
            states.map(|name| name.map_or(quote!(::core::option::Option::None), |name| quote!(#some(#name))));
        let implied = [
            ("spout", self.role == Role::Spout),
            ("sees_task", self.sees_task()),
            ("hears_acks", self.handler(Kind::Ack).is_some()),
            ("hears_failures", self.handler(Kind::Fail).is_some()),
        ];
        let implied =
            implied.into_iter().filter(|(_, holds)| *holds).map(|(flag, _)| format_ident!("{flag}"));
        let flags = implied.chain(self.arguments.flags.iter().filter(|flag| *flag != "sees_task").cloned());
        let tick = self.arguments.tick.iter();
        let (keys_agree, own_stage) = (self.expand_key_agreement(), self.describe_async().into_iter());
        quote! {
            #keys_agree
            let mut __description = #check::description(&[#(#streams),*], &[#(#inputs),*], #hooks, #per_key, [#(#states),*]);
            #(__description.#flags = true;)*
            #(__description.tick = #some(#tick);)*
            #(__description.own_stage = #some(#own_stage);)*
            __description
        }
    }

    fn describe_input(&self, input: &Handler) -> TokenStream {
        let (check, reads) = (self.site.check(), describe_fields(&self.site, input.reads()));
        let whole = input
            .find(Takes::whole)
            .map_or(quote!(::std::vec::Vec::new), |(_, whole)| quote!(<#whole as #check::WholeType>::fields));
        let (name, keys, stateful) = (input.input_name(), key_positions(input.reads()), input.is_stateful());
        let any = input.takes(|takes| matches!(takes, Takes::View));
        let holds = input.is_async || input.takes(|takes| matches!(takes, Takes::Held));
        let fallible = input.output.is_some() || holds;
        quote! {
            #check::InputOutline {
                name: #name,
                reads: #reads,
                whole: #whole,
                keys: &#keys,
                stateful: #stateful,
                any: #any,
                fallible: #fallible,
                holds: #holds,
            }
        }
    }
}
