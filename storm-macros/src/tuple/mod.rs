//! A tuple struct, from `#[tuple]` or from inside `emits(..)`.

mod expand;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{Fields, Ident, ItemStruct, Lifetime, parse_quote};

use crate::cfg;
use crate::field::{FieldType, set_lifetimes};
use crate::report::{Report, take_repeats};
use crate::site::Site;
use crate::tokens::name;

pub struct TupleStruct {
    /// With its lifetime written out.
    pub item: ItemStruct,
    fields: Vec<(Ident, FieldType)>,
    /// Where an error should point to show its fields.
    fields_span: Span,
}

pub fn tuple(attr: &TokenStream, item: &TokenStream) -> TokenStream {
    let mut report = Report::default();
    if !attr.is_empty() {
        report.error(attr, "`#[tuple]` takes no arguments: remove them");
    }
    let Ok(parsed) = syn::parse2::<ItemStruct>(item.clone()) else {
        report.error_at(Span::call_site(), "`#[tuple]` goes on a struct with named fields");
        return quote!(#report #item);
    };
    let site = Site::new(parsed.struct_token.span);
    let expansion = TupleStruct::new(parsed, &mut report).expand(&site);
    quote!(#report #expansion)
}

impl TupleStruct {
    pub fn new(mut item: ItemStruct, report: &mut Report) -> Self {
        let tuple = name(&item.ident);
        let mut fields_span = item.ident.span();
        match &mut item.fields {
            Fields::Named(fields) => {
                fields_span = fields.brace_token.span.join();
                let mut kept: Vec<_> =
                    fields.named.iter().filter(|field| !cfg::is_off(&field.attrs)).cloned().collect();
                for field in take_repeats(&mut kept, |field| field.ident.as_ref().map(name)) {
                    let ident = field.ident.to_token_stream();
                    report.error(
                        &ident,
                        format!("`{tuple}` already has a field `{ident}`: rename or remove one"),
                    );
                }
                for field in kept.extract_if(.., |field| field.ident.as_ref().is_some_and(|it| it == "_")) {
                    report.error(&field.ident, format!("every field of `{tuple}` needs a name"));
                }
                fields.named = kept.into_iter().collect();
            }
            Fields::Unnamed(fields) => {
                report.error(
                    fields,
                    format!("the fields of a tuple have names, as in `{tuple} {{ word: &str }}`"),
                );
            }
            Fields::Unit => {}
        }
        if let Some(second) = item.generics.lifetimes().nth(1) {
            report.error(second, "a tuple has at most one lifetime: use the first for all of its fields");
        }
        let named = item.fields.iter().filter_map(|field| Some((field.ident.clone()?, &field.ty)));
        let fields = named.map(|(ident, ty)| (ident, FieldType::parse(ty, false, report))).collect();
        add_lifetime(&mut item);
        Self { item, fields, fields_span }
    }
}

/// Declares the lifetime of `&str` and `&[u8]` fields where the user did not.
fn add_lifetime(item: &mut ItemStruct) {
    let declared: Vec<_> = item.generics.lifetimes().map(|param| param.lifetime.clone()).collect();
    let lifetime = declared.first().cloned().unwrap_or_else(|| Lifetime::new("'a", Span::call_site()));
    let mut borrows = false;
    for field in &mut item.fields {
        borrows |= set_lifetimes(&mut field.ty, &lifetime, |other| {
            other.ident != "static" && !declared.contains(other)
        });
    }
    if borrows && declared.is_empty() {
        item.generics.params.insert(0, parse_quote!(#lifetime));
        item.generics.lt_token.get_or_insert(syn::Token![<](item.ident.span()));
        item.generics.gt_token.get_or_insert(syn::Token![>](item.ident.span()));
    }
}
