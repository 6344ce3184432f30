//! The methods of `Component` that call the user's handlers.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::Type;

use super::Component;
use super::handler::{Handler, Kind, Param, Takes};
use crate::field::FieldType;
use crate::tokens::{bare, ends, escape, on_unimplemented, respan, show};

/// One call of a handler.
pub(super) struct Call {
    /// Runs once for a batch.
    pub setup: TokenStream,
    /// An expression for the handler's result, as a `Result`.
    pub result: TokenStream,
}

/// `value`, borrowed if the parameter is a reference.
fn pass(param: &Param, value: &TokenStream) -> TokenStream {
    match bare(&param.ty) {
        Type::Reference(syn::TypeReference { mutability, .. }) => quote!(&#mutability #value),
        _ => value.clone(),
    }
}

impl Component {
    pub(super) fn expand_dispatch(&self) -> TokenStream {
        let (site, krate, private) = (&self.site, self.site.krate(), self.site.private());
        let [hook, call, inputs, context, out, id, why] =
            ["hook", "call", "inputs", "context", "out", "id", "why"].map(|name| site.local(name));
        let this = site.at(Span::call_site(), quote!(self));
        let tail = quote!(#context: &#krate::Context, #out: &mut #krate::Out<Self>);
        let (mut methods, mut arms) = (Vec::new(), Vec::new());
        for (index, input) in self.inputs().enumerate().filter(|(_, input)| !input.is_async) {
            let body = self.expand_rows(input);
            arms.push(quote!(#private::Hook::Input(#index) => { #body }));
        }
        for handler in self.handlers.iter().filter(|handler| handler.kind != Kind::Input) {
            let result = self.expand_call(handler).result;
            let signature = match handler.kind {
                Kind::NextTuple => {
                    quote!(next_tuple(&mut #this, #tail) -> ::core::result::Result<#krate::Next, #krate::HandlerError>)
                }
                Kind::Ack => quote!(ack(&mut #this, mut #id: Self::Id, #tail) -> #private::HandlerResult),
                Kind::Fail => {
                    quote!(fail(&mut #this, mut #id: Self::Id, #why: #krate::Failure, #tail) -> #private::HandlerResult)
                }
                Kind::Position => quote!(position(&mut #this, #id: &Self::Id) -> ::std::string::String),
                Kind::Hook(hook) => {
                    let (hook, body) = (format_ident!("{hook}"), self.expand_hook(handler, &result));
                    arms.push(quote!(#private::Hook::#hook => { #body }));
                    continue;
                }
                Kind::Input => continue,
            };
            methods.push(quote!(#[inline] fn #signature { #result }));
        }
        let signature = quote!(fn handle(&mut self, #hook: #private::Hook, mut #call: #private::Call<'_, Self>) -> #private::HandlerResult);
        let start = quote!(let #inputs = #call.inputs(); let #context = #inputs.context(););
        let [signature, start] = [signature, start].map(|code| site.at(self.state_span(), code));
        quote_spanned! {self.state_span()=>
            #signature {
                #start
                match #hook {
                    #(#arms)*
                    _ => ::core::result::Result::Ok(()),
                }
            }

            #(#methods)*
        }
    }

    fn expand_hook(&self, handler: &Handler, result: &TokenStream) -> TokenStream {
        let [call, out, states] = ["call", "out", "states"].map(|name| self.site.local(name));
        let take_out = self.site.at(self.state_span(), quote!(let #out = #call.out();));
        if handler.runs_per_key() {
            self.expand_rows(handler)
        } else if handler.takes(|takes| matches!(takes, Takes::States { .. })) {
            let walk = self.site.at(self.state_span(), quote!(#call.states()));
            quote!(let (mut #states, #out) = #walk; #result)
        } else if let (Kind::Hook("Save"), Some((_, saved))) = (handler.kind, self.first(Takes::saved)) {
            let check = self.site.check();
            quote!(#take_out let __saved = #result?; <#saved as #check::SavedType>::save(&__saved, #call))
        } else {
            quote!(#take_out #result)
        }
    }

    /// Every use of the state's type is shown here, so that errors about it are one.
    pub(super) fn state_span(&self) -> Span {
        let written = self.first(Takes::state).map(|(_, state)| ends(state).0);
        written.map_or_else(Span::call_site, |span| self.site.span(span))
    }

    /// Calls `handler` for each input or key of a batch.
    fn expand_rows(&self, handler: &Handler) -> TokenStream {
        let [call, row, state, out] = ["call", "row", "state", "out"].map(|name| self.site.local(name));
        let Call { setup, result } = self.expand_call(handler);
        if handler.is_stateful() || handler.runs_per_key() {
            let span = self.state_span();
            let (each, params) = (
                self.site.at(span, quote!(#call.each_keyed)),
                self.site.at(span, quote!(|#row, #state, #out|)),
            );
            quote_spanned!(span=> #setup #each(#[inline(always)] #params { #result }))
        } else {
            let each = if handler.params.iter().any(Param::is_run) { quote!(each_run) } else { quote!(each) };
            let each = self.site.at(self.state_span(), quote!(#call.#each));
            quote!(#setup #each(#[inline(always)] |#row, #out| #result))
        }
    }

    pub(super) fn expand_call(&self, handler: &Handler) -> Call {
        let (site, krate, private, check) =
            (&self.site, self.site.krate(), self.site.private(), self.site.check());
        let [inputs, row, out] = ["inputs", "row", "out"].map(|name| site.local(name));
        let (mut setup, mut reads, mut hold) = (TokenStream::new(), TokenStream::new(), None);
        let mut arguments = Vec::new();
        let mut columns = 0_usize..;
        for (index, param) in handler.params.iter().enumerate() {
            let argument = site.local(format_args!("argument{index}"));
            let value = match &param.takes {
                Takes::Out => {
                    arguments.push(site.over(&param.ty, quote!(&mut *#out)));
                    continue;
                }
                Takes::Held => {
                    // After every read, so that one which fails leaves nothing held.
                    hold = Some(quote!(let #argument = #inputs.hold(#row, #out);));
                    arguments.push(site.over(&param.ty, argument));
                    continue;
                }
                Takes::Field(read) => {
                    let (position, functions) = (columns.next(), read.ty.functions(site));
                    let (column, scratch) =
                        (format_ident!("__column{index}"), format_ident!("__scratch{index}"));
                    setup.extend(quote!(let #column = #inputs.column(#position);));
                    match read.ty {
                        FieldType::Text => quote!(#column.text(#row)),
                        FieldType::Bytes => quote!(#column.bytes(#row)),
                        FieldType::Owned(_) => quote!(#functions::get(#column, #row)?),
                        FieldType::Lent(_) => {
                            setup.extend(quote!(let mut #scratch = ::core::option::Option::None;));
                            quote!(#functions::lend(#column, #row, &mut #scratch)?)
                        }
                    }
                }
                _ => self.expand_argument(handler, param),
            };
            reads.extend(quote!(let #argument = #value;));
            arguments.push(site.over(&param.ty, argument));
        }
        let (ident, returned) = (&handler.ident, site.local("returned"));
        let this = site.at(ident.span(), quote!(self));
        let output = handler.output.as_ref().map_or(ident.to_token_stream(), ToTokens::to_token_stream);
        let convert = |function| site.call(&output, function, &returned);
        let result = match (handler.kind, self.first(Takes::saved)) {
            (Kind::Position, _) => site.over(&output, &returned),
            (Kind::NextTuple, _) => convert(quote!(#private::Outcome::<#krate::Next>::into_result)),
            (Kind::Hook("Save"), Some((_, saved))) => convert(quote!(#check::Saves::<#saved>::into_result)),
            _ => convert(quote!(#private::Outcome::<()>::into_result)),
        };
        let wait = handler.is_async.then(|| quote!(.await));
        Call {
            setup,
            result: quote!({ #reads #hold let #returned = Self::#ident(#this, #(#arguments),*) #wait; #result }),
        }
    }

    /// An argument that needs no setup.
    fn expand_argument(&self, handler: &Handler, param: &Param) -> TokenStream {
        let (krate, check) = (self.site.krate(), self.site.check());
        let local = |name| self.site.local(name).into_token_stream();
        let (inputs, row) = (local("inputs"), local("row"));
        match &param.takes {
            Takes::View => pass(param, &quote!(#inputs.view(#row))),
            Takes::Timer => pass(param, &quote!(#inputs.timer(#row))),
            Takes::Failure => pass(param, &local("why")),
            Takes::Saved(saved) => pass(param, &quote!(<#saved as #check::SavedType>::saved(#inputs)?)),
            Takes::Whole(_) if param.is_run() => pass(param, &quote!(#inputs.run(#row))),
            Takes::Whole(whole) => {
                let first = handler.reads().count();
                let (start, end) = ends(whole);
                let (open, call) = (
                    self.site.at(start, quote!(<)),
                    self.site.at(end, quote!(::read(#inputs, #first, #row))),
                );
                pass(param, &quote!(#open #whole as #check::WholeType> #call?))
            }
            Takes::State(own) => {
                self.agree(handler, own, Takes::state, "state", &local("state"), |ty| quote!(&mut #ty))
            }
            Takes::States { key, state } => {
                let states = |ty: &Type| quote!(#krate::States<'_, #key, #ty>);
                pass(param, &self.agree(handler, state, Takes::state, "state", &local("states"), states))
            }
            Takes::Id(own) if handler.kind == Kind::Position => {
                let id = self.agree(handler, own, Takes::id, "id", &local("id"), |ty| quote!(&#ty));
                if show(&param.ty) == show(own) { quote!(::core::clone::Clone::clone(#id)) } else { id }
            }
            Takes::Id(own) => {
                let id = self.agree(handler, own, Takes::id, "id", &local("id"), ToTokens::to_token_stream);
                if show(&param.ty) == show(own) { id } else { pass(param, &id) }
            }
            _ => local("context"),
        }
    }

    /// Passes `value` on if the type that `handler` has for it, `own`, is the component's.
    fn agree(
        &self,
        handler: &Handler,
        own: &Type,
        pick: fn(&Takes) -> Option<&Type>,
        what: &str,
        value: &TokenStream,
        wrap: impl Fn(&Type) -> TokenStream,
    ) -> TokenStream {
        let Some((first, theirs)) = self.first(pick).filter(|(_, theirs)| show(theirs) != show(own)) else {
            return value.clone();
        };
        let (first, second, role) = (&first.ident, &handler.ident, self.role);
        let message =
            format!("`{first}` has {what} of type `{}`, but `{second}` has `{}`", show(theirs), show(own));
        let note = format!("all handlers of a {role} share one {what} type");
        let convert = same_type(&message, &show(theirs), &note, own, &wrap(own), &wrap(theirs));
        quote!({ #convert(#value) })
    }

    /// Statements that fail to compile unless all handlers have the same key types.
    pub(super) fn expand_key_agreement(&self) -> TokenStream {
        let Some(first) = self.keyed_input() else { return TokenStream::new() };
        let keys = first.keys();
        let note = "a bolt has one key: give every handler the same `#[key]` types in the same order, with `String` for `&str` in `States`";
        let mut statements = TokenStream::new();
        for handler in &self.handlers {
            let (first, second) = (&first.ident, &handler.ident);
            for (own, theirs) in handler
                .keys()
                .into_iter()
                .zip(&keys)
                .filter(|(own, theirs)| own.ty.shown() != theirs.ty.shown())
            {
                let message = format!(
                    "`{first}` is keyed by `{}`, but `{second}` by `{}`",
                    show(&theirs.tokens),
                    show(&own.tokens)
                );
                let written: TokenStream = own.tokens.clone().into_iter().skip(2).collect();
                let convert = same_type(
                    &message,
                    &theirs.ty.shown(),
                    note,
                    written,
                    &own.ty.schema(),
                    &theirs.ty.schema(),
                );
                statements.extend(quote!({ #convert; }));
            }
            if let Some((_, own)) =
                handler.find(|takes| if let Takes::States { key, .. } = takes { Some(key) } else { None })
            {
                let (types, shown): (Vec<_>, Vec<_>) =
                    keys.iter().map(|key| (key.ty.schema(), key.ty.shown())).unzip();
                let (theirs, shown) = match shown.as_slice() {
                    [only] => (quote!(#(#types)*), only.clone()),
                    _ => (quote!((#(#types),*)), format!("({})", shown.join(", "))),
                };
                let message = format!("`{first}` is keyed by `{shown}`, but `{second}` by `{}`", show(own));
                let convert = same_type(&message, &shown, note, own, &own.to_token_stream(), &theirs);
                statements.extend(quote!({ #convert; }));
            }
        }
        statements
    }
}

/// Items, then the path of a function from `theirs` to `own` that exists if they are one type.
/// Spelling cannot tell, because either may be an alias.
fn same_type(
    message: &str,
    expected: &str,
    note: &str,
    written: impl ToTokens,
    own: &TokenStream,
    theirs: &TokenStream,
) -> TokenStream {
    let text = on_unimplemented(&escape(message), &format!("expected `{}`", escape(expected)), note);
    let (first, last) = ends(written);
    let (open, close) = (respan(quote!(__Written<), first), respan(quote!(>), last));
    quote! {
        type __Written<T> = T;
        #text trait SameAs<T> { fn from(__value: T) -> Self; }
        #[diagnostic::do_not_recommend] impl<T> SameAs<T> for T { fn from(__value: T) -> T { __value } }
        <#open #own #close as SameAs<#theirs>>::from
    }
}
