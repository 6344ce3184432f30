//! Small pieces of parsing and generation that all four macros share.

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::parse::discouraged::Speculative;
use syn::{Ident, Type};

/// The name that an identifier has at run time: `r#type` is `type`.
pub fn name(ident: &Ident) -> String {
    ident.unraw().to_string()
}

/// `items` as a balanced tree of pairs.
pub fn tree(items: &[TokenStream]) -> TokenStream {
    match items {
        [] => quote!(()),
        [item] => item.clone(),
        _ => {
            let (left, right) = items.split_at(items.len() / 2);
            let (left, right) = (tree(left), tree(right));
            quote!((#left, #right))
        }
    }
}

/// Tokens as a person would write them, for a message.
pub fn show(tokens: impl ToTokens) -> String {
    let mut text = tokens.to_token_stream().to_string();
    for (from, to) in [
        (" :: ", "::"),
        (":: ", "::"),
        (" <", "<"),
        ("< ", "<"),
        (" >", ">"),
        ("& ", "&"),
        (" : ", ": "),
        (" ,", ","),
        (" ;", ";"),
    ] {
        text = text.replace(from, to);
    }
    text
}

/// An attribute that gives a trait its error message. `{Name}` stands for a parameter's type.
pub fn on_unimplemented(message: &str, label: &str, note: &str) -> TokenStream {
    quote!(#[diagnostic::on_unimplemented(message = #message, label = #label, note = #note)])
}

/// `text`, to stand in such a message as it is.
pub fn escape(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}

/// `ty` without parentheses, or the invisible ones that `macro_rules!` adds.
pub fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        _ => ty,
    }
}

/// The last segment of a type that is a path.
pub fn last_segment(ty: &Type) -> Option<&syn::PathSegment> {
    match bare(ty) {
        Type::Path(path) => path.path.segments.last(),
        _ => None,
    }
}

/// Parses one item of a list, and moves past the `separator` after it even if that fails.
pub fn recover<T>(
    input: ParseStream,
    separator: char,
    parse: impl FnOnce(ParseStream) -> syn::Result<T>,
) -> syn::Result<T> {
    let fork = input.fork();
    let parsed = parse(&fork);
    if parsed.is_ok() {
        input.advance_to(&fork);
    }
    skip_to(input, separator);
    input.parse::<Option<TokenTree>>()?;
    parsed
}

/// Moves up to the next `separator`, or to the end.
pub fn skip_to(input: ParseStream, separator: char) {
    let at_separator = || input.cursor().punct().is_some_and(|(punct, _)| punct.as_char() == separator);
    while !at_separator() && input.parse::<TokenTree>().is_ok() {}
}

/// How often `tokens` has an identifier for which `wanted` holds.
pub fn count_idents(tokens: TokenStream, wanted: &impl Fn(&Ident) -> bool) -> usize {
    let counts = tokens.into_iter().map(|tree| match tree {
        TokenTree::Ident(ident) => usize::from(wanted(&ident)),
        TokenTree::Group(group) => count_idents(group.stream(), wanted),
        _ => 0,
    });
    counts.sum()
}

/// Whether `ty` depends on a type or const parameter of `generics`.
pub fn is_generic(ty: impl ToTokens, generics: &syn::Generics) -> bool {
    let is_param = |ident: &Ident| {
        ident == "Self"
            || generics.type_params().any(|param| param.ident == *ident)
            || generics.const_params().any(|param| param.ident == *ident)
    };
    count_idents(ty.to_token_stream(), &is_param) > 0
}

/// The spans of the first and last of `tokens`. Code that starts at one and ends at the other
/// underlines them all.
pub fn ends(tokens: impl ToTokens) -> (Span, Span) {
    let mut spans = tokens.to_token_stream().into_iter().map(|tree| tree.span());
    let first = spans.next().unwrap_or_else(Span::call_site);
    (first, spans.last().unwrap_or(first))
}

/// `tokens`, all at `span`.
pub fn respan(tokens: TokenStream, span: Span) -> TokenStream {
    let trees = tokens.into_iter().map(|mut tree| {
        if let TokenTree::Group(group) = &tree {
            tree = Group::new(group.delimiter(), respan(group.stream(), span)).into();
        }
        tree.set_span(span);
        tree
    });
    trees.collect()
}
