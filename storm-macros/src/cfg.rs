//! Resolves `#[cfg]` inside a macro's input.
//!
//! A macro cannot evaluate a predicate, so it invokes itself twice, once under the predicate and
//! once under its negation, and the compiler keeps one. By the time anything is parsed, the only
//! such attribute left is `#[cfg(false)]`, and parsers drop what bears it.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::Attribute;

/// Splits `input` on its first predicate, if it has one. `invoke` makes an invocation of each half.
pub fn split(input: &TokenStream, invoke: impl Fn(TokenStream) -> TokenStream) -> Option<TokenStream> {
    let predicate = find(input.clone())?;
    let text = predicate.to_string();
    let on = invoke(decide(input.clone(), &text, true));
    let off = invoke(decide(input.clone(), &text, false));
    Some(quote! {
        #[cfg(#predicate)] #on
        #[cfg(not(#predicate))] #off
    })
}

pub fn is_off(attrs: &[Attribute]) -> bool {
    attrs.iter().any(|attr| {
        let list = attr.meta.require_list();
        list.is_ok_and(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "false")
    })
}

/// The predicate of the attribute that `trees` starts with.
fn predicate(trees: &[TokenTree]) -> Option<TokenStream> {
    let [TokenTree::Punct(pound), TokenTree::Group(attr), ..] = trees else {
        return None;
    };
    if pound.as_char() != '#' || attr.delimiter() != Delimiter::Bracket {
        return None;
    }
    let list: syn::MetaList = syn::parse2(attr.stream()).ok()?;
    (list.path.is_ident("cfg") && list.tokens.to_string() != "false").then_some(list.tokens)
}

fn find(tokens: TokenStream) -> Option<TokenStream> {
    let trees: Vec<_> = tokens.into_iter().collect();
    (0..trees.len()).find_map(|index| match &trees[index] {
        TokenTree::Group(group) => find(group.stream()),
        _ => predicate(&trees[index..]),
    })
}

fn decide(tokens: TokenStream, text: &str, holds: bool) -> TokenStream {
    let trees: Vec<_> = tokens.into_iter().collect();
    let mut decided = TokenStream::new();
    let mut rest = trees.as_slice();
    while let Some(tree) = rest.first() {
        if predicate(rest).is_some_and(|predicate| predicate.to_string() == text) {
            if !holds {
                decided.extend(quote_spanned!(tree.span()=> #[cfg(false)]));
            }
            rest = &rest[2..];
            continue;
        }
        decided.extend([match tree {
            TokenTree::Group(group) if find(group.stream()).is_some() => {
                let mut new = Group::new(group.delimiter(), decide(group.stream(), text, holds));
                new.set_span(group.span());
                new.into()
            }
            _ => tree.clone(),
        }]);
        rest = &rest[1..];
    }
    decided
}
