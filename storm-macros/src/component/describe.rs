//! The `Component` impl, and the description that it gives the planner.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::Type;

use super::handler::{Handler, Kind, Takes};
use super::{Component, Read, Role};
use crate::site::Site;

/// An expression for the `Vec<Field>` of `reads`.
pub fn describe_fields<'a>(site: &Site, reads: impl Iterator<Item = &'a Read>) -> TokenStream {
    let check = site.check();
    let fields = reads.map(|Read { name, ty, key, .. }| {
        let (functions, ty) = (ty.functions(site), ty.schema());
        let is_key = key.then(|| quote!(<#ty as #check::KeyType>::check(#check::of());));
        quote!({ #is_key #functions::field(#name) })
    });
    quote!(::std::vec![#(#fields),*])
}

/// An expression for the indices of the keys among `reads`.
pub fn key_positions<'a>(reads: impl Iterator<Item = &'a Read>) -> TokenStream {
    let positions = reads.enumerate().filter(|(_, read)| read.key).map(|(index, _)| index);
    quote!(::std::vec![#(#positions),*])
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
        let body = quote! {
            #state_item
            type Id = #id;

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
            quote!(#private::StreamDescription { name: #name, schema: <#ty as #krate::Tuple>::schema(), direct: #direct, required: #required })
        });
        let inputs = self.inputs().map(|input| self.describe_input(input));
        let hooks = |wanted: fn(&Handler) -> bool| {
            let hooks = self.handlers.iter().filter(|handler| wanted(handler)).filter_map(|handler| {
                match handler.kind {
                    Kind::Hook(hook) => Some(format_ident!("{hook}")),
                    _ => None,
                }
            });
            quote!(::std::vec![#(#private::Hook::#hooks),*])
        };
        let (hooks, per_key) = (hooks(|_| true), hooks(Handler::runs_per_key));
        let some = quote!(::core::option::Option::Some);
        let keyed_state =
            self.first(Takes::state).map(|_| quote!(keyed_state: #some(#check::keyed_state::<Self>()),));
        let task_state = self
            .first(Takes::saved)
            .map(|(_, ty)| quote!(task_state: #some(<#ty as #check::SavedType>::name()),));
        let tick = self.arguments.tick.as_ref().map(|tick| quote!(tick: #some(#tick),));
        let flags = self.arguments.flags.iter().filter(|flag| *flag != "sees_task");
        let (spout, sees_task) = (self.role == Role::Spout, self.sees_task());
        let (hears_acks, hears_failures) =
            (self.handler(Kind::Ack).is_some(), self.handler(Kind::Fail).is_some());
        let (keys_agree, own_stage) = (self.expand_key_agreement(), self.describe_async());
        quote! {
            #keys_agree
            #private::Description {
                spout: #spout,
                streams: ::std::vec![#(#streams),*],
                inputs: ::std::vec![#(#inputs),*],
                hooks: #hooks,
                per_key: #per_key,
                hears_acks: #hears_acks,
                hears_failures: #hears_failures,
                sees_task: #sees_task,
                #keyed_state
                #task_state
                #tick
                #own_stage
                #(#flags: true,)*
                ..::core::default::Default::default()
            }
        }
    }

    fn describe_input(&self, input: &Handler) -> TokenStream {
        let (check, private) = (self.site.check(), self.site.private());
        let mut reads = describe_fields(&self.site, input.reads());
        if let Some((_, whole)) = input.find(Takes::whole) {
            reads = quote!([#reads, <#whole as #check::WholeType>::fields()].concat());
        }
        let (name, keys, stateful) = (input.input_name(), key_positions(input.reads()), input.is_stateful());
        let any = input.takes(|takes| matches!(takes, Takes::View));
        let holds = input.is_async || input.takes(|takes| matches!(takes, Takes::Held));
        let fallible = input.output.is_some() || holds;
        quote! {
            #private::InputDescription {
                name: #name,
                reads: #reads,
                keys: #keys,
                stateful: #stateful,
                any: #any,
                fallible: #fallible,
                holds: #holds,
                ..::core::default::Default::default()
            }
        }
    }
}
