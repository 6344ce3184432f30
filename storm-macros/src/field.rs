//! The type of a field, as a tuple struct declares it or a handler reads it.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{Lifetime, Type, TypeReference};

use crate::report::Report;
use crate::site::Site;
use crate::tokens::{bare, show};

#[derive(Clone)]
pub enum FieldType {
    /// `&str`.
    Text,
    /// `&[u8]`.
    Bytes,
    Owned(TokenStream),
    /// A handler's `&T`, or its `&[T]` of a `Vec<T>`.
    Lent(TokenStream),
}

impl FieldType {
    /// `lends` allows any type behind a `&`.
    pub fn parse(ty: &Type, lends: bool, report: &mut Report) -> Self {
        let is = |ty: &Type, name| matches!(bare(ty), Type::Path(path) if path.path.is_ident(name));
        let parsed = match bare(ty) {
            Type::Reference(TypeReference { mutability: None, elem, lifetime, .. })
                if lifetime.as_ref().is_none_or(|lifetime| lifetime.ident != "static") =>
            {
                match bare(elem) {
                    elem if is(elem, "str") => Some(Self::Text),
                    Type::Slice(slice) if is(&slice.elem, "u8") => Some(Self::Bytes),
                    elem if !lends || !is_owned(elem) => None,
                    Type::Slice(syn::TypeSlice { elem, .. }) => {
                        Some(Self::Lent(quote!(::std::vec::Vec<#elem>)))
                    }
                    elem => Some(Self::Lent(elem.to_token_stream())),
                }
            }
            ty => is_owned(ty).then(|| Self::Owned(ty.to_token_stream())),
        };
        parsed.unwrap_or_else(|| {
            let fix = match bare(ty) {
                Type::Reference(reference) if reference.mutability.is_some() && lends => {
                    "a handler cannot change its input, so remove `mut`; for state that is kept per key, mark it `#[state]`"
                }
                Type::ImplTrait(_) | Type::Infer(_) => "write out its type",
                _ => "a tuple borrows only as plain `&str` or `&[u8]`, so write that, or a type that owns its data",
            };
            report.error(ty, format!("`{}` cannot be a tuple field: {fix}", show(ty)));
            Self::Owned(Site::new(Span::call_site()).poisoned(&report.poison().unwrap_or_default()))
        })
    }

    /// The type that the schema has for it.
    pub fn schema(&self) -> TokenStream {
        match self {
            Self::Text => quote!(::std::string::String),
            Self::Bytes => quote!(::std::vec::Vec<::core::primitive::u8>),
            Self::Owned(ty) | Self::Lent(ty) => ty.clone(),
        }
    }

    /// That type, for a message.
    pub fn shown(&self) -> String {
        match self {
            Self::Text => "String".into(),
            Self::Bytes => "Vec<u8>".into(),
            Self::Owned(ty) | Self::Lent(ty) => show(ty).replace("::std::vec::", ""),
        }
    }

    /// The prefix of a call to one of storm-core's `FieldType` functions.
    pub fn functions(&self, site: &Site) -> TokenStream {
        let (ty, check) = (self.schema(), site.check());
        quote!(<#ty as #check::FieldType>)
    }
}

/// Whether `ty` is written out, and borrows for no lifetime but `'static`.
fn is_owned(ty: &Type) -> bool {
    struct Owned(bool);
    impl VisitMut for Owned {
        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            self.0 &= lifetime.ident == "static";
        }

        fn visit_type_mut(&mut self, ty: &mut Type) {
            self.0 &= !matches!(ty, Type::Reference(_) | Type::ImplTrait(_) | Type::Infer(_));
            visit_mut::visit_type_mut(self, ty);
        }
    }
    let mut owned = Owned(true);
    owned.visit_type_mut(&mut ty.clone());
    owned.0
}

/// Gives `lifetime` to each reference in `ty` that has none, and puts it for each that `replaces`.
pub fn set_lifetimes(ty: &mut Type, lifetime: &Lifetime, replaces: impl FnMut(&Lifetime) -> bool) -> bool {
    struct Set<'a, F>(&'a Lifetime, F, bool);
    impl<F: FnMut(&Lifetime) -> bool> VisitMut for Set<'_, F> {
        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            if lifetime.ident == "_" || (self.1)(lifetime) {
                *lifetime = self.0.clone();
                self.2 = true;
            }
        }

        fn visit_type_reference_mut(&mut self, reference: &mut TypeReference) {
            reference.lifetime.get_or_insert_with(|| Lifetime::new("'_", reference.and_token.span));
            visit_mut::visit_type_reference_mut(self, reference);
        }
    }
    let mut set = Set(lifetime, replaces, false);
    set.visit_type_mut(ty);
    set.2
}

/// The type that names the tuple struct `ty` whatever it borrows: `T` for `T::At<'_>`.
pub fn tuple_type(ty: &Type) -> Type {
    let mut ty = bare(ty).clone();
    if let Type::Path(path) = &mut ty
        && path.path.segments.len() > 1
        && path.path.segments.last().is_some_and(|last| last.ident == "At")
    {
        if let Some(qself) = &path.qself
            && qself.position + 1 == path.path.segments.len()
        {
            return (*qself.ty).clone();
        }
        let owner = path.path.segments.len() - 1;
        path.path.segments = path.path.segments.iter().take(owner).cloned().collect();
    }
    set_lifetimes(&mut ty, &syn::parse_quote!('static), |_| true);
    ty
}
