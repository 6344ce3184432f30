//! `#[spout]` and `#[bolt]`: parse the attribute and the `impl`, check them, and expand.
//!
//! A component with a mistake still gets its structs and impls, so that neither its handlers nor a
//! `topology!` that uses it add errors of their own.

mod asynchronous;
mod attr;
mod check;
mod describe;
mod dispatch;
mod handler;
mod inputs;
mod item;
mod streams;

use std::fmt;

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Ident, Type, parse_quote};

pub use attr::{check_streams, parse_streams};
pub use describe::{describe_fields, key_positions};
pub use handler::{Read, parse_reads};
pub use inputs::{Input, Reader};

use crate::report::Report;
use crate::site::{Site, allow_lints};
use crate::tokens::{last_segment, name};
use crate::tuple::TupleStruct;
use handler::{Handler, Kind, Takes};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Spout,
    Bolt,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Spout { "spout" } else { "bolt" })
    }
}

pub struct Stream {
    /// Its name, unless it is the default stream.
    pub given: Option<Ident>,
    pub direct: bool,
    pub required: bool,
    pub ty: Type,
    /// Its struct, if `emits(..)` declares it.
    pub declared: Option<TupleStruct>,
}

impl Stream {
    pub fn name(&self) -> String {
        self.given.as_ref().map_or("default".into(), name)
    }

    pub fn kind(&self, site: &Site) -> TokenStream {
        let check = site.check();
        if self.direct { quote!(#check::DirectStream) } else { quote!(#check::OrdinaryStream) }
    }

    pub fn expand_struct(&self, site: &Site) -> Option<TokenStream> {
        let tuple = self.declared.as_ref()?;
        Some([tuple.expand(site), tuple.expand_conveniences()].into_iter().collect())
    }
}

struct Component {
    role: Role,
    /// The name of its type.
    name: String,
    block: item::Impl,
    arguments: attr::Arguments,
    handlers: Vec<Handler>,
    site: Site,
}

pub fn component(role: Role, attr: TokenStream, item: &TokenStream) -> TokenStream {
    let mut report = Report::default();
    let Some(mut block) = item::parse_impl(item.clone(), &mut report) else {
        report.error_at(
            Span::call_site(),
            format!("`#[{role}]` goes on the `impl` block that has the {role}'s handlers"),
        );
        return quote!(#report #item);
    };
    if let Some((path, keyword)) = block.header.trait_.take() {
        report
            .error(quote!(#path #keyword), format!("`#[{role}]` goes on a plain `impl` block: remove this"));
    }
    for param in block.header.generics.type_params_mut() {
        if !param.bounds.iter().any(|bound| matches!(bound, syn::TypeParamBound::Lifetime(_))) {
            param.bounds.push(parse_quote!('static));
        }
    }
    let name = last_segment(&block.header.self_ty).map_or("Component".into(), |last| name(&last.ident));
    let mut arguments = attr::parse_arguments(attr, role, &block.header.generics, &mut report);
    let streams_are_sound = report.count() == 0;
    check_streams(&format!("`{name}`"), &mut arguments.streams, &mut report);
    let before = report.count();
    let handlers = check::find_handlers(&mut block, role, &mut report);
    let site = Site::new(block.header.impl_token.span);
    let component = Component { role, name, block, arguments, handlers, site };
    if report.count() == before && !component.block.unparsed {
        check::check_component(&component, &mut report);
        component.check_async(&mut report);
    }
    let poison = report.poison().map(|poison| component.site.poisoned(&poison));
    let expansion = component.expand(poison.as_ref(), streams_are_sound);
    quote!(#report #expansion)
}

impl Component {
    fn handler(&self, kind: Kind) -> Option<&Handler> {
        self.handlers.iter().find(|handler| handler.kind == kind)
    }

    fn inputs(&self) -> impl Iterator<Item = &Handler> {
        self.handlers.iter().filter(|handler| handler.kind == Kind::Input)
    }

    /// The input whose key all handlers must share.
    fn keyed_input(&self) -> Option<&Handler> {
        self.inputs().find(|input| !input.keys().is_empty())
    }

    /// The first handler with a parameter of which `pick` returns a type, and that type.
    fn first(&self, pick: fn(&Takes) -> Option<&Type>) -> Option<(&Handler, &Type)> {
        let mut handlers = self.inputs().chain(&self.handlers);
        handlers.find_map(|handler| Some((handler, handler.find(pick)?.1)))
    }

    fn sees_task(&self) -> bool {
        let is_used =
            |pat: &syn::Pat| matches!(pat, syn::Pat::Ident(pat) if !name(&pat.ident).starts_with('_'));
        let context = |open: &Handler| {
            open.params.iter().any(|param| matches!(param.takes, Takes::Context) && is_used(&param.pat))
        };
        self.arguments.has("sees_task")
            || self.role == Role::Spout && self.handler(Kind::Hook("Open")).is_some_and(context)
    }

    /// `impl TRAIT for` the component, with its generics.
    fn implement(&self, name: &TokenStream, body: &TokenStream) -> TokenStream {
        let (params, _, bounds) = self.block.header.generics.split_for_impl();
        let ty = &self.block.header.self_ty;
        quote!(impl #params #name for #ty #bounds { #body })
    }

    /// Makes `ty` the component's type in `slot`.
    fn expose(&self, slot: &TokenStream, ty: &Type) -> TokenStream {
        let (check, component) = (self.site.check(), &self.block.header.self_ty);
        let generics = self.site.binding(&self.block.header.generics, ty);
        let (params, _, bounds) = generics.split_for_impl();
        quote!(impl #params #check::Has<#check::#slot> for #component #bounds { type Type = __Type; })
    }

    /// `poison` is given if the component has a mistake.
    fn expand(&self, poison: Option<&TokenStream>, streams_are_sound: bool) -> TokenStream {
        let (block, site, check) = (&self.block, &self.site, self.site.check());
        let structs = self.arguments.streams.iter().map(|stream| stream.expand_struct(site));
        let (runtime, emits) = (self.expand_runtime(poison), self.expand_emits(streams_are_sound));
        let (types, wiring) = if let Some(poison) = poison {
            (quote!(type Role = #poison; type Streams = #poison; type Inputs = #poison;), None)
        } else {
            let role = if self.role == Role::Spout { quote!(SpoutRole) } else { quote!(BoltRole) };
            let (streams, streams_items) = self.expand_streams();
            let (inputs, inputs_items) = self.reader().expand_inputs();
            let wholes = self.inputs().enumerate().filter_map(|(index, input)| {
                Some(self.expose(&quote!(WholeSlot<#index>), input.find(Takes::whole)?.1))
            });
            let types = quote!(type Role = #check::#role; type Streams = #streams; type Inputs = #inputs;);
            (types, Some(quote!(#streams_items #inputs_items #(#wholes)*)))
        };
        let declared = self.implement(&quote!(#check::Declared), &types);
        let marks = [(self.sees_task(), quote!(SeesTask)), (self.arguments.has("dynamic"), quote!(Dynamic))];
        let marks = marks.into_iter().filter(|(holds, _)| *holds || poison.is_some());
        let marks = marks.map(|(_, mark)| self.implement(&quote!(#check::#mark), &TokenStream::new()));
        let allow = allow_lints();
        quote! {
            #(#structs)*
            #block
            #allow const _: () = {
                #runtime
                #emits
                #wiring
                #[diagnostic::do_not_recommend] #declared
                #(#[diagnostic::do_not_recommend] #marks)*
            };
        }
    }

    fn reader(&self) -> Reader<'_> {
        let inputs = self.inputs().enumerate().map(|(index, handler)| Input {
            index,
            ident: if handler.ident == "execute" {
                Ident::new("default", handler.ident.span())
            } else {
                handler.ident.clone()
            },
            reads: handler.reads().collect(),
            is_whole: handler.find(Takes::whole).is_some(),
        });
        let header = &self.block.header;
        Reader {
            site: &self.site,
            name: &self.name,
            ty: &header.self_ty,
            generics: &header.generics,
            inputs: inputs.collect(),
        }
    }
}
