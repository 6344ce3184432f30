//! The impls of a tuple struct.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::{Fields, GenericParam, parse_quote};

use super::TupleStruct;
use crate::field::FieldType;
use crate::site::{Site, allow_lints};
use crate::tokens::{count_idents, is_generic, name};

impl TupleStruct {
    pub fn expand(&self, site: &Site) -> TokenStream {
        let (item, allow) = (&self.item, allow_lints());
        let (tuple, mirror) = (self.expand_tuple(site), self.expand_mirror(site));
        quote! {
            #item
            #allow const _: () = { #tuple #mirror };
        }
    }

    /// The struct's type, with `lifetime` for its own.
    fn at(&self, lifetime: &TokenStream) -> TokenStream {
        let arguments = self.item.generics.params.iter().map(|param| match param {
            GenericParam::Lifetime(_) => lifetime.clone(),
            GenericParam::Type(param) => param.ident.to_token_stream(),
            GenericParam::Const(param) => param.ident.to_token_stream(),
        });
        let ident = &self.item.ident;
        quote!(#ident<#(#arguments),*>)
    }

    fn expand_tuple(&self, site: &Site) -> TokenStream {
        let (krate, private, ident) = (site.krate(), site.private(), &self.item.ident);
        let mut generics = self.item.generics.clone();
        let predicates = &mut generics.make_where_clause().predicates;
        for syn::TypeParam { ident, .. } in self.item.generics.type_params() {
            predicates.push(parse_quote!(#ident: 'static));
        }
        let (mut schema, mut writes, mut reads) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (field, ty)) in self.fields.iter().enumerate() {
            let (text, functions) = (name(field), ty.functions(site));
            schema.push(quote!((#text, #functions::field)));
            let (write, read) = match ty {
                FieldType::Text => (quote!(__row.text(#index, self.#field)), quote!(__row.text(#index))),
                FieldType::Bytes => (quote!(__row.bytes(#index, self.#field)), quote!(__row.bytes(#index))),
                FieldType::Owned(ty) | FieldType::Lent(ty) => {
                    if is_generic(ty, &self.item.generics) {
                        predicates.push(parse_quote!(#ty: #krate::Value));
                    }
                    (
                        quote!(#functions::write(&self.#field, __row, #index)),
                        quote!(#functions::read(__row, #index)?),
                    )
                }
            };
            writes.push(write);
            reads.push(quote!(#field: #read));
        }
        let read = match self.item.fields {
            Fields::Unnamed(_) => quote!(::core::unreachable!()),
            _ => quote!(::core::result::Result::Ok(#ident { #(#reads),* })),
        };
        let (params, arguments, bounds) = generics.split_for_impl();
        let (fixed, borrowed, text) = (self.at(&quote!('static)), self.at(&quote!('__at)), name(ident));
        quote! {
            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl #params #krate::Tuple for #ident #arguments #bounds {
                type Static = #fixed;
                type At<'__at> = #borrowed;

                fn schema() -> #krate::Schema {
                    #private::check::schema(#text, &[#(#schema),*])
                }

                #[inline(always)]
                fn write(&self, __row: &mut #private::RowWriter<'_>) {
                    #(#writes;)*
                }

                #[inline(always)]
                fn read(__row: #private::RowReader<'_>) -> ::core::result::Result<Self::At<'_>, #krate::FieldError> {
                    #read
                }
            }
        }
    }

    /// What `topology!` knows of its fields.
    fn expand_mirror(&self, site: &Site) -> TokenStream {
        let (check, ident) = (site.check(), &self.item.ident);
        let mirror = format_ident!("FieldsOf{}", name(ident));
        let fields = self.fields.iter().map(|(field, _)| {
            let name = site.name_type(&name(field));
            quote!(pub #field: #check::Of<#name>)
        });
        let table = site.table(self.fields.iter().map(|(field, ty)| {
            let ty = ty.schema();
            (name(field), quote!(#check::Found<#ty>))
        }));
        let generics = site.binding(&self.item.generics, table);
        let ((params, _, bounds), (_, arguments, _)) =
            (generics.split_for_impl(), self.item.generics.split_for_impl());
        let read_by = quote! {
            pub fn read_by<T: #check::ReadBy<Bolt, INPUT>, Bolt, const INPUT: ::core::primitive::usize>(
                self, _: #check::ByName<INPUT>, _: #check::Of<Bolt>, _: #check::Of<T>,
            ) {}
        };
        let read_by = site.at(self.fields_span, read_by);
        quote! {
            pub struct #mirror { #(#fields),* }

            impl #mirror { #read_by }

            #[diagnostic::do_not_recommend]
            impl #params #check::HasFields for #ident #arguments #bounds {
                type Tuple = Self;
                type Table = __Type;
                type Mirror = #mirror;
            }
        }
    }

    /// `Clone` and `Debug`, unless the user derives them. Each holds only if it does for every field.
    pub fn expand_conveniences(&self) -> TokenStream {
        let ident = &self.item.ident;
        let (fields, texts): (Vec<_>, Vec<_>) =
            self.fields.iter().map(|(field, _)| (field, name(field))).unzip();
        let implement = |module: &str, name: &str, method: TokenStream| {
            let attrs = self.item.attrs.iter().filter(|attr| !attr.path().is_ident("doc"));
            if count_idents(quote!(#(#attrs)*), &|ident| ident == name) > 0 {
                return None;
            }
            let (module, name) = (format_ident!("{module}"), format_ident!("{name}"));
            let mut generics = self.item.generics.clone();
            for (_, ty) in &self.fields {
                if let FieldType::Owned(ty) = ty {
                    // The binder keeps a bound that does not hold from being an error.
                    let predicate =
                        syn::parse2::<syn::WherePredicate>(quote!(for<'__any> #ty: ::core::#module::#name));
                    generics.make_where_clause().predicates.extend(predicate);
                }
            }
            let (params, arguments, bounds) = generics.split_for_impl();
            Some(quote! {
                #[automatically_derived]
                impl #params ::core::#module::#name for #ident #arguments #bounds { #method }
            })
        };
        let clone = quote! {
            fn clone(&self) -> Self {
                Self { #(#fields: ::core::clone::Clone::clone(&self.#fields)),* }
            }
        };
        let text = name(ident);
        let debug = quote! {
            fn fmt(&self, __f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                __f.debug_struct(#text) #(.field(#texts, &self.#fields))* .finish()
            }
        };
        let (clone, debug, allow) =
            (implement("clone", "Clone", clone), implement("fmt", "Debug", debug), allow_lints());
        quote!(#allow const _: () = { #clone #debug };)
    }
}
