//! Reads the arguments of `#[spout(..)]` and `#[bolt(..)]`.

use proc_macro2::{Span, TokenStream};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{
    Attribute, Error, Expr, GenericParam, Generics, Ident, ItemStruct, Result, Token, Type, braced,
    parenthesized, parse_quote, token,
};

use super::{Role, Stream};
use crate::field::tuple_type;
use crate::report::{Report, advice, closest, take_repeats};
use crate::tokens::{name, recover, show};
use crate::tuple::TupleStruct;

/// Each argument, with the only kind of component that takes it. All but `emits` and `tick` are
/// flags, which set the `Description` field of their name.
const ARGUMENTS: &[(&str, Option<Role>)] = &[
    ("emits", None),
    ("tick", Some(Role::Bolt)),
    ("stateless", None),
    ("retries", Some(Role::Spout)),
    ("commits", Some(Role::Spout)),
    ("own_thread", None),
    ("first_worker", None),
    ("needs_event_time", Some(Role::Bolt)),
    ("dynamic", None),
    ("sees_task", Some(Role::Spout)),
];

#[derive(Default)]
pub struct Arguments {
    pub streams: Vec<Stream>,
    pub flags: Vec<Ident>,
    pub tick: Option<Expr>,
}

impl Arguments {
    pub fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|known| known == flag)
    }
}

pub fn parse_arguments(
    tokens: TokenStream,
    role: Role,
    generics: &Generics,
    report: &mut Report,
) -> Arguments {
    let mut arguments = Arguments::default();
    let parse = |input: ParseStream| {
        while !input.is_empty() {
            let parsed =
                recover(input, ',', |input| parse_argument(input, role, generics, &mut arguments, report));
            report.ok(parsed);
        }
        Ok(())
    };
    let parsed = parse.parse2(tokens);
    report.ok(parsed);
    for flag in take_repeats(&mut arguments.flags, name) {
        report.error(&flag, format!("`{flag}` is given twice: remove one"));
    }
    arguments
}

fn parse_argument(
    input: ParseStream,
    role: Role,
    generics: &Generics,
    arguments: &mut Arguments,
    report: &mut Report,
) -> Result<()> {
    let word = input.call(Ident::parse_any)?;
    let text = word.to_string();
    let fitting = ARGUMENTS.iter().filter(|argument| argument.1.is_none_or(|only| only == role));
    let fitting = fitting.map(|argument| argument.0);
    let known = match ARGUMENTS.iter().find(|argument| argument.0 == text) {
        Some(&(_, Some(only))) if only != role => {
            return Err(Error::new(
                word.span(),
                format!("`{text}` is for a {only}, and this is a {role}: remove it"),
            ));
        }
        Some(&(known, _)) => known,
        None => {
            let advice = advice(&text, &format!("arguments of `#[{role}]`"), fitting.clone());
            let error = Error::new(word.span(), format!("unknown argument `{text}`: {advice}"));
            if closest(&text, fitting) != Some("emits") {
                return Err(error);
            }
            // The handlers use its structs, so they must exist.
            report.ok::<()>(Err(error));
            "emits"
        }
    };
    match known {
        "emits" if input.peek(token::Paren) => {
            let inner;
            parenthesized!(inner in input);
            arguments.streams.extend(parse_streams(&inner, generics, report));
        }
        "emits" => return Err(Error::new(word.span(), "write `emits(Name { field: Type })`")),
        "tick" if arguments.tick.is_some() => {
            return Err(Error::new(word.span(), "`tick` is given twice: remove one"));
        }
        "tick" => {
            input.parse::<Token![=]>().map_err(|_| Error::new(word.span(), "write `tick = DURATION`"))?;
            arguments.tick = Some(input.parse()?);
        }
        _ => arguments.flags.push(word),
    }
    expect_comma(input)
}

fn expect_comma(input: ParseStream) -> Result<()> {
    if input.is_empty() || input.peek(Token![,]) {
        Ok(())
    } else {
        Err(input.error("expected `,` before this"))
    }
}

/// Reads what is inside `emits(..)`. A struct there takes its parameters from `generics`.
pub fn parse_streams(input: ParseStream, generics: &Generics, report: &mut Report) -> Vec<Stream> {
    let mut streams = Vec::new();
    while !input.is_empty() {
        let parsed = recover(input, ',', |input| {
            streams.extend(parse_stream(input, generics, report)?);
            expect_comma(input)
        });
        report.ok(parsed);
    }
    streams
}

fn parse_stream(input: ParseStream, generics: &Generics, report: &mut Report) -> Result<Option<Stream>> {
    let mut attrs = input.call(Attribute::parse_outer)?;
    let (mut direct, mut required) = (false, false);
    while input.peek(Ident) && (input.peek2(Ident) || input.peek2(Token![#])) {
        let word: Ident = input.parse()?;
        match word.to_string().as_str() {
            "direct" => direct = true,
            "required" => required = true,
            other => report.error(&word, format!("expected `direct`, `required` or `{other} = ..`")),
        }
    }
    let mut given = None;
    if input.peek(Ident) && input.peek2(Token![=]) {
        given = Some(input.parse()?);
        input.parse::<Token![=]>()?;
    }
    attrs.extend(input.call(Attribute::parse_outer)?);
    let written: Type = input.parse()?;
    let off = crate::cfg::is_off(&attrs);
    let declared = if input.peek(token::Brace) {
        Some(TupleStruct::new(parse_struct(input, attrs, &written, generics, report)?, report))
    } else {
        None
    };
    Ok((!off).then(|| Stream { given, direct, required, ty: tuple_type(&written), declared }))
}

fn parse_struct(
    input: ParseStream,
    mut attrs: Vec<Attribute>,
    written: &Type,
    outer: &Generics,
    report: &mut Report,
) -> Result<ItemStruct> {
    let header = |input: ParseStream| Ok((input.parse::<Ident>()?, input.parse::<Generics>()?));
    let (ident, mut generics) = header.parse2(quote::quote!(#written)).map_err(|_| {
        Error::new_spanned(
            written,
            format!(
                "`{}` cannot be the name of a new struct: leave out its fields, or its path",
                show(written)
            ),
        )
    })?;
    let inner;
    let brace_token = braced!(inner in input);
    let mut named = syn::punctuated::Punctuated::new();
    while !inner.is_empty() {
        let parsed = recover(&inner, ',', |input| {
            let start = input.span();
            let mut field = input
                .call(syn::Field::parse_named)
                .map_err(|_| Error::new(start, "expected a field's name and type, as in `word: &str`"))?;
            field.vis = parse_quote!(pub);
            document(&mut field.attrs, "A field of the tuple.");
            named.push(field);
            expect_comma(input)
        });
        report.ok(parsed);
    }
    for param in &mut generics.params {
        inherit(param, outer, &quote::quote!(#named).to_string());
    }
    document(&mut attrs, "A tuple that a component emits.");
    attrs.push(parse_quote!(#[allow(private_bounds, private_interfaces, unreachable_pub, missing_copy_implementations)]));
    Ok(ItemStruct {
        attrs,
        vis: syn::Visibility::Public(Token![pub](ident.span())),
        struct_token: Token![struct](ident.span()),
        ident,
        generics,
        fields: syn::Fields::Named(syn::FieldsNamed { brace_token, named }),
        semi_token: None,
    })
}

/// Makes `param` a const parameter if the impl's is, and gives it the impl's bounds if `fields`
/// name one of its associated types.
fn inherit(param: &mut GenericParam, outer: &Generics, fields: &str) {
    let GenericParam::Type(syn::TypeParam { ident, bounds, .. }) = param else { return };
    if let Some(constant) = outer.const_params().find(|constant| constant.ident == *ident) {
        *param = GenericParam::Const(constant.clone());
    } else if fields.contains(&format!("{ident} ::"))
        || fields.contains(&format!("{ident}::"))
        || fields.contains(&format!("{ident} as "))
    {
        let inline = outer.type_params().filter(|outer| outer.ident == *ident);
        bounds.extend(inline.flat_map(|outer| outer.bounds.clone()));
        for predicate in outer.where_clause.iter().flat_map(|clause| &clause.predicates) {
            if let syn::WherePredicate::Type(predicate) = predicate
                && *ident == show(&predicate.bounded_ty)
            {
                bounds.extend(predicate.bounds.clone());
            }
        }
    }
}

fn document(attrs: &mut Vec<Attribute>, text: &str) {
    if !attrs.iter().any(|attr| attr.path().is_ident("doc")) {
        attrs.push(syn::parse_quote_spanned!(Span::call_site()=> #[doc = #text]));
    }
}

/// `owner` names the component in messages.
pub fn check_streams(owner: &str, streams: &mut Vec<Stream>, report: &mut Report) {
    let mut declared = Vec::new();
    for stream in streams.iter_mut() {
        let Some(ident) = stream.declared.as_ref().map(|tuple| tuple.item.ident.clone()) else { continue };
        if declared.contains(&ident) {
            report.error(
                &ident,
                format!("`{ident}` is declared twice: to use it on a second stream, leave out its fields"),
            );
            stream.declared = None;
        }
        declared.push(ident);
    }
    let mut constants: Vec<(String, String)> = Vec::new();
    for stream in streams {
        let text = stream.name();
        let constant = text.to_uppercase();
        let message = match constants.iter().find(|known| known.0 == constant) {
            _ if text == "failures" => {
                "every component has a `failures` stream already: rename this one".into()
            }
            _ if text.starts_with("__") => {
                format!("names that start with `__` are reserved: rename `{text}`")
            }
            Some(_) if stream.given.is_none() => {
                format!(
                    "{owner} already has a default stream: name this one, as in `other = {}`",
                    show(&stream.ty)
                )
            }
            Some((_, known)) => format!("{owner} already has a stream named `{known}`: rename one of them"),
            None => {
                constants.push((constant, text));
                continue;
            }
        };
        match &stream.given {
            Some(given) => report.error(given, message),
            None => report.error(&stream.ty, message),
        }
        stream.given = Some(quote::format_ident!("__{}", report.count()));
    }
}
