//! Splits an `impl` block into its methods' signatures and everything else.
//!
//! Bodies are never parsed, so that a half-typed one reaches the compiler and the editor as it is.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::discouraged::Speculative;
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, ImplItem, ItemImpl, Result, Signature, Visibility};

use crate::cfg;
use crate::report::Report;

pub struct Impl {
    /// Without its items.
    pub header: ItemImpl,
    pub methods: Vec<Method>,
    pub constants: Vec<syn::Ident>,
    /// What is not a method.
    pub rest: TokenStream,
    /// An item was dropped because it does not parse.
    pub unparsed: bool,
    braces: proc_macro2::Span,
}

pub struct Method {
    pub attrs: Vec<Attribute>,
    pub vis: Visibility,
    pub sig: Signature,
    pub body: Group,
}

/// `None` when `tokens` is not an `impl` block.
pub fn parse_impl(tokens: TokenStream, report: &mut Report) -> Option<Impl> {
    let mut trees: Vec<_> = tokens.into_iter().collect();
    let body = match trees.pop()? {
        TokenTree::Group(body) if body.delimiter() == Delimiter::Brace => body,
        TokenTree::Group(wrapped) if wrapped.delimiter() == Delimiter::None => {
            let tokens = wrapped.stream();
            return parse_impl(quote!(#(#trees)* #tokens), report);
        }
        _ => return None,
    };
    let header = syn::parse2(quote!(#(#trees)* {})).ok()?;
    let mut block = Impl {
        header,
        methods: Vec::new(),
        constants: Vec::new(),
        rest: TokenStream::new(),
        unparsed: false,
        braces: body.span(),
    };
    let items = |input: ParseStream| {
        block.header.attrs.extend(input.call(Attribute::parse_inner)?.into_iter().map(|mut attr| {
            attr.style = syn::AttrStyle::Outer;
            attr
        }));
        while !input.is_empty() {
            parse_item(input, &mut block, report);
        }
        Ok(())
    };
    items.parse2(body.stream()).ok()?;
    Some(block)
}

fn parse_item(input: ParseStream, block: &mut Impl, report: &mut Report) {
    let fork = input.fork();
    if let Ok(method) = parse_method(&fork) {
        input.advance_to(&fork);
        block.methods.extend((!cfg::is_off(&method.attrs)).then_some(method));
        return;
    }
    let fork = input.fork();
    if let Some(item) = report.ok(fork.parse::<ImplItem>()) {
        input.advance_to(&fork);
        if let ImplItem::Const(constant) = &item {
            block.constants.push(constant.ident.clone());
        }
        item.to_tokens(&mut block.rest);
        return;
    }
    block.unparsed = true;
    while let Ok(tree) = input.parse::<TokenTree>() {
        match tree {
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => break,
            TokenTree::Punct(punct) if punct.as_char() == ';' => break,
            _ => {}
        }
    }
}

fn parse_method(input: ParseStream) -> Result<Method> {
    let (attrs, vis, mut sig): (_, _, Signature) =
        (input.call(Attribute::parse_outer)?, input.parse()?, input.parse()?);
    let is_on = |input: &syn::FnArg| !matches!(input, syn::FnArg::Typed(param) if cfg::is_off(&param.attrs));
    sig.inputs = sig.inputs.into_iter().filter(is_on).collect();
    match input.parse()? {
        TokenTree::Group(body) if matches!(body.delimiter(), Delimiter::Brace | Delimiter::None) => {
            Ok(Method { attrs, vis, sig, body })
        }
        _ => Err(input.error("expected a body")),
    }
}

impl ToTokens for Method {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Self { attrs, vis, sig, body } = self;
        tokens.extend(quote!(#(#attrs)* #vis #sig #body));
    }
}

impl ToTokens for Impl {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let mut header: Vec<_> = self.header.to_token_stream().into_iter().collect();
        header.pop();
        let (methods, rest) = (&self.methods, &self.rest);
        tokens.extend(header);
        tokens.extend(quote::quote_spanned!(self.braces=> { #rest #(#methods)* }));
    }
}
