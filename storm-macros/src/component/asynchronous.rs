//! Bolts whose inputs are `async`.
//!
//! Calls in flight share the bolt, so every handler that can run among them takes `&self`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ReceiverKind;

use super::Component;
use super::dispatch::Call;
use super::handler::{Handler, Kind, Takes};
use super::item::Method;
use crate::report::Report;

/// The handlers, besides inputs, that run while calls are in flight.
const SHARED: &[&str] = &["Tick", "Flush", "Commit", "Gathered"];

/// Reports an `async` that no component could have.
pub fn check_asyncness(method: &Method, kind: Kind, report: &mut Report) {
    let Some(asyncness) = method.sig.asyncness else { return };
    if kind != Kind::Input {
        report
            .error(asyncness, "only a bolt's input handlers can be `async`: remove this, and block instead");
    } else if !cfg!(feature = "tokio") {
        report.error(
            asyncness,
            "an `async` handler needs storm-core's feature `tokio`: turn it on in Cargo.toml",
        );
    }
}

fn shared_hook(handler: &Handler) -> Option<&'static str> {
    SHARED.iter().copied().find(|&hook| handler.kind == Kind::Hook(hook))
}

impl Component {
    fn is_async(&self) -> bool {
        self.inputs().any(|input| input.is_async)
    }

    pub(super) fn check_async(&self, report: &mut Report) {
        if !self.is_async() {
            return;
        }
        for handler in &self.handlers {
            let (ident, is_input) = (&handler.ident, handler.kind == Kind::Input);
            let method = self.block.methods.iter().find(|method| method.sig.ident == *ident);
            let exclusive = method
                .and_then(|method| method.sig.receiver())
                .filter(|receiver| matches!(receiver.kind, ReceiverKind::Reference(_, _, Some(_))));
            if is_input && !handler.is_async {
                report.error(
                    ident,
                    format!("`{}` has an `async` input, so `{ident}` must be `async` too", self.name),
                );
            } else if handler.kind == Kind::Hook("Wake") {
                report.error(ident, "a bolt with `async` inputs has no `wake`: await what it would wait for");
            } else if let Some(receiver) = exclusive.filter(|_| is_input || shared_hook(handler).is_some()) {
                report.error(receiver, format!(
                    "`{ident}` runs while other calls are in flight: take `&self`, and keep what changes in a `Cell` or `RefCell`"
                ));
            }
            for param in handler.params.iter().filter(|_| handler.is_async) {
                let message = match param.takes {
                    Takes::Held => "an `async` handler holds its input until it returns: remove this",
                    Takes::State(_) => {
                        "an `async` handler cannot take `#[state]`: emit its result to a bolt that keeps the state"
                    }
                    _ => continue,
                };
                report.error(&param.pat, message);
            }
        }
    }

    /// The `own_stage` of its `Description`, if its inputs are `async`.
    pub(super) fn describe_async(&self) -> Option<TokenStream> {
        let private = self.site.private();
        self.is_async().then(|| quote!(#private::async_stage::<Self>()))
    }

    /// The `AsyncBolt` impl, if its inputs are `async`.
    pub(super) fn expand_async(&self) -> Option<TokenStream> {
        if !self.is_async() {
            return None;
        }
        let (site, krate, private) = (&self.site, self.site.krate(), self.site.private());
        let [call, inputs, context, row, out] =
            ["call", "inputs", "context", "row", "out"].map(|name| site.local(name));
        let this = site.at(proc_macro2::Span::call_site(), quote!(self));
        let calls = self.inputs().enumerate().map(|(index, input)| {
            let Call { setup, result } = self.expand_call(input);
            quote!(#index => { #setup #result })
        });
        let hooks = self.handlers.iter().filter_map(|handler| {
            let hook = format_ident!("{}", shared_hook(handler)?);
            let result = self.expand_call(handler).result;
            Some(quote!(#private::Hook::#hook => { let #out = #call.out(); #result }))
        });
        let body = quote! {
            async fn call(
                &#this,
                __input: ::core::primitive::usize,
                #inputs: #private::Inputs<'_>,
                #out: &mut #krate::Out<Self>,
            ) -> #private::HandlerResult {
                let (#context, #row) = (#inputs.context(), 0);
                match __input {
                    #(#calls)*
                    _ => ::core::result::Result::Ok(()),
                }
            }

            fn handle_shared(&#this, __hook: #private::Hook, mut #call: #private::Call<'_, Self>) -> #private::HandlerResult {
                let #context = #call.inputs().context();
                match __hook {
                    #(#hooks)*
                    _ => ::core::result::Result::Ok(()),
                }
            }
        };
        Some(self.implement(&quote!(#private::AsyncBolt), &body))
    }
}
