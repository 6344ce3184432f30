//! Recognises handlers, and what each of their parameters asks for.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::parse::ParseStream;
use syn::{
    Attribute, FnArg, GenericArgument, Ident, Pat, PatType, PathArguments, ReceiverKind, ReturnType, Token,
    Type,
};

use super::Role;
use super::item::Method;
use crate::field::{FieldType, tuple_type};
use crate::report::{Report, list, take_repeats};
use crate::tokens::{bare, last_segment, name};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Input,
    NextTuple,
    Ack,
    Fail,
    Position,
    /// One that the runtime names by this variant of `Hook`.
    Hook(&'static str),
}

/// Each handler, with the only kind of component that has it.
pub const HANDLERS: &[(&str, Kind, Option<Role>)] = &[
    ("open", Kind::Hook("Open"), Some(Role::Spout)),
    ("next_tuple", Kind::NextTuple, Some(Role::Spout)),
    ("ack", Kind::Ack, Some(Role::Spout)),
    ("fail", Kind::Fail, Some(Role::Spout)),
    ("position", Kind::Position, Some(Role::Spout)),
    ("activate", Kind::Hook("Activate"), Some(Role::Spout)),
    ("deactivate", Kind::Hook("Deactivate"), Some(Role::Spout)),
    ("close", Kind::Hook("Close"), Some(Role::Spout)),
    ("prepare", Kind::Hook("Open"), Some(Role::Bolt)),
    ("execute", Kind::Input, Some(Role::Bolt)),
    ("tick", Kind::Hook("Tick"), Some(Role::Bolt)),
    ("flush", Kind::Hook("Flush"), Some(Role::Bolt)),
    ("finish", Kind::Hook("Finish"), Some(Role::Bolt)),
    ("timer", Kind::Hook("Timer"), Some(Role::Bolt)),
    ("wake", Kind::Hook("Wake"), Some(Role::Bolt)),
    ("gathered", Kind::Hook("Gathered"), Some(Role::Bolt)),
    ("cleanup", Kind::Hook("Close"), Some(Role::Bolt)),
    ("save", Kind::Hook("Save"), None),
    ("restore", Kind::Hook("Restore"), None),
    ("commit", Kind::Hook("Commit"), None),
];

pub struct Handler {
    pub kind: Kind,
    pub ident: Ident,
    pub params: Vec<Param>,
    /// `None` for `()`.
    pub output: Option<Type>,
    pub is_async: bool,
}

pub struct Param {
    pub takes: Takes,
    pub pat: Pat,
    pub ty: Type,
}

pub enum Takes {
    Out,
    Context,
    Held,
    View,
    Whole(Type),
    Field(Read),
    State(Type),
    States { key: Box<Type>, state: Type },
    Timer,
    Id(Type),
    Failure,
    Saved(Type),
}

/// A field that a bolt reads.
#[derive(Clone)]
pub struct Read {
    pub name: String,
    pub ty: FieldType,
    pub key: bool,
    /// The parameter as written.
    pub tokens: TokenStream,
}

impl Handler {
    /// The name of an input.
    pub fn input_name(&self) -> String {
        if self.ident == "execute" { "default".into() } else { name(&self.ident) }
    }

    pub fn reads(&self) -> impl Iterator<Item = &Read> {
        self.params.iter().filter_map(|param| match &param.takes {
            Takes::Field(read) => Some(read),
            _ => None,
        })
    }

    pub fn keys(&self) -> Vec<&Read> {
        self.reads().filter(|read| read.key).collect()
    }

    /// The first parameter of which `pick` returns a part, with that part.
    pub fn find<'a, T>(&'a self, pick: impl Fn(&'a Takes) -> Option<T>) -> Option<(&'a Param, T)> {
        self.params.iter().find_map(|param| Some((param, pick(&param.takes)?)))
    }

    pub fn takes(&self, wanted: impl Fn(&Takes) -> bool) -> bool {
        self.params.iter().any(|param| wanted(&param.takes))
    }

    pub fn is_stateful(&self) -> bool {
        self.takes(|takes| matches!(takes, Takes::State(_)))
    }

    pub fn runs_per_key(&self) -> bool {
        self.kind != Kind::Input && (self.is_stateful() || !self.keys().is_empty())
    }
}

impl Takes {
    pub fn state(&self) -> Option<&Type> {
        match self {
            Self::State(state) | Self::States { state, .. } => Some(state),
            _ => None,
        }
    }

    pub fn id(&self) -> Option<&Type> {
        if let Self::Id(id) = self { Some(id) } else { None }
    }

    pub fn saved(&self) -> Option<&Type> {
        if let Self::Saved(saved) = self { Some(saved) } else { None }
    }

    pub fn whole(&self) -> Option<&Type> {
        if let Self::Whole(whole) = self { Some(whole) } else { None }
    }

    fn describe(&self) -> &'static str {
        match self {
            Self::Out => "&mut Out<Self>",
            Self::Context => "&Context",
            Self::Held => "Held",
            Self::View => "TupleView",
            Self::Whole(_) => "#[whole]",
            Self::Field(_) => "#[key]",
            Self::State(_) => "#[state]",
            Self::States { .. } => "States<'_, K, S>",
            Self::Timer => "Timer",
            Self::Id(_) => "id: ID",
            Self::Failure => "Failure",
            Self::Saved(_) => "Saved<S>",
        }
    }
}

/// What a handler of this kind may take, as [`Takes::describe`] says it.
fn allowed(kind: Kind) -> Vec<&'static str> {
    let own: &[_] = match kind {
        Kind::Position => return vec!["id: ID"],
        Kind::Input => &["#[key]", "#[state]", "#[whole]", "TupleView", "Held"],
        Kind::Ack => &["id: ID"],
        Kind::Fail => &["id: ID", "Failure"],
        Kind::Hook("Tick" | "Finish") => &["#[key]", "#[state]", "States<'_, K, S>"],
        Kind::Hook("Flush") => &["States<'_, K, S>"],
        Kind::Hook("Timer") => &["#[key]", "#[state]", "Timer"],
        Kind::Hook("Restore") => &["Saved<S>"],
        Kind::NextTuple | Kind::Hook(_) => &[],
    };
    [own, &["&mut Out<Self>", "&Context"]].concat()
}

/// Removes and returns the attributes that are called one of `names`.
pub fn take_marks(attrs: &mut Vec<Attribute>, names: &[&str]) -> Vec<Attribute> {
    attrs.extract_if(.., |attr| names.iter().any(|name| attr.path().is_ident(name))).collect()
}

pub const PARAM_MARKS: &[&str] = &["key", "state", "whole"];

/// Takes our attributes off the method's parameters.
pub fn parse_handler(method: &mut Method, kind: Kind, report: &mut Report) -> Handler {
    check_signature(method, kind, report);
    let ident = method.sig.ident.clone();
    let mut params = Vec::new();
    for input in &mut method.sig.inputs {
        if let FnArg::Typed(param) = input {
            let takes = parse_param(param, &ident, kind, report);
            params.extend(takes.map(|takes| Param {
                takes,
                pat: (*param.pat).clone(),
                ty: (*param.ty).clone(),
            }));
        }
    }
    let identity = |param: &Param| match &param.takes {
        Takes::Field(read) => format!("field `{}`", read.name),
        other => format!("`{}`", other.describe()),
    };
    for param in take_repeats(&mut params, identity) {
        report.error(&param.pat, format!("`{ident}` already takes {}: remove one", identity(&param)));
    }
    let output = match &method.sig.output {
        ReturnType::Type(_, ty) if !matches!(bare(ty), Type::Tuple(unit) if unit.elems.is_empty()) => {
            Some((**ty).clone())
        }
        _ => None,
    };
    Handler { kind, ident, params, output, is_async: method.sig.asyncness.is_some() }
}

fn check_signature(method: &Method, kind: Kind, report: &mut Report) {
    let (sig, ident) = (&method.sig, &method.sig.ident);
    super::asynchronous::check_asyncness(method, kind, report);
    if let syn::Safety::Unsafe(unsafety) = sig.safety {
        report.error(unsafety, "a handler cannot be `unsafe`: remove this");
    }
    if let Some(param) =
        sig.generics.params.iter().find(|param| !matches!(param, syn::GenericParam::Lifetime(_)))
    {
        report.error(param, "a handler cannot be generic: move this parameter to the `impl`");
    }
    let message = format!("`{ident}` is a handler, so its first parameter must be `&mut self` or `&self`");
    match sig.receiver() {
        Some(receiver) if matches!(receiver.kind, ReceiverKind::Value) => report.error(receiver, message),
        Some(_) => {}
        None => report.error(ident, message),
    }
    let returns = match kind {
        Kind::NextTuple => "`Next`, to say whether there is more: add `-> Next`",
        Kind::Position => "the text that names a place in the source: add `-> String`",
        Kind::Hook("Save") => "the state to keep: add its type",
        _ => return,
    };
    if matches!(sig.output, ReturnType::Default) {
        report.error(ident, format!("`{ident}` must return {returns}"));
    }
}

fn type_arguments(ty: &Type) -> Vec<Type> {
    let Some(PathArguments::AngleBracketed(arguments)) = last_segment(ty).map(|last| &last.arguments) else {
        return Vec::new();
    };
    let types = arguments.args.iter().filter_map(|argument| match argument {
        GenericArgument::Type(ty) => Some(ty.clone()),
        _ => None,
    });
    types.collect()
}

/// What `ty` refers to, or else `ty`.
pub fn referent(ty: &Type) -> &Type {
    match bare(ty) {
        Type::Reference(reference) => bare(&reference.elem),
        ty => ty,
    }
}

fn parse_param(param: &mut PatType, handler: &Ident, kind: Kind, report: &mut Report) -> Option<Takes> {
    let marks = take_marks(&mut param.attrs, PARAM_MARKS);
    if let Some(second) = marks.get(1) {
        report.error(second, "a parameter is only one of `#[key]`, `#[state]` and `#[whole]`: remove this");
    }
    if let Some(mark) = marks.iter().find(|mark| mark.meta.require_path_only().is_err()) {
        report.error(mark, "this attribute takes no arguments: remove them");
    }
    let mark = marks.first().and_then(|mark| mark.path().get_ident()).map(name);
    let (ty, inner) = (&*param.ty, referent(&param.ty));
    let (by_ref, by_mut) = match bare(ty) {
        Type::Reference(reference) => (true, reference.mutability.is_some()),
        _ => (false, false),
    };
    let type_name = last_segment(inner).map(|last| last.ident.to_string()).unwrap_or_default();
    let has_id = matches!(kind, Kind::Ack | Kind::Fail | Kind::Position);
    let mut wrong = |message: &str| {
        report.error(ty, message);
        None
    };
    let takes = match (mark.as_deref(), type_name.as_str(), type_arguments(inner).as_slice()) {
        (Some("state"), ..) if !by_ref => {
            return wrong(&format!(
                "the runtime keeps the state and lends it: write `&mut {}`",
                crate::tokens::show(ty)
            ));
        }
        (Some("state"), ..) => Takes::State(inner.clone()),
        (Some("whole"), "Rows", [tuple]) => Takes::Whole(tuple.clone()),
        (Some("whole"), ..) => Takes::Whole(tuple_type(inner)),
        (Some(_), ..) => Takes::Field(parse_read(param, true, report)?),
        (_, "Out", [_]) if by_mut => Takes::Out,
        (_, "Out", [_]) => return wrong("write `&mut Out<Self>`"),
        (_, "Context", []) if by_ref && !by_mut => Takes::Context,
        (_, "Context", []) if by_mut || kind != Kind::Input && !has_id => return wrong("write `&Context`"),
        (_, "Held", []) if by_ref => return wrong("take `Held` by value, to settle it later"),
        (_, "Held", []) if !has_id => Takes::Held,
        (_, "TupleView", []) => Takes::View,
        (_, "States", [key, state]) => Takes::States { key: Box::new(key.clone()), state: state.clone() },
        (_, "Saved", [saved]) if kind != Kind::Input => Takes::Saved(saved.clone()),
        (_, "Timer", []) if kind != Kind::Input && !has_id => Takes::Timer,
        (_, "Failure", []) if kind != Kind::Input => Takes::Failure,
        _ if has_id && matches!(inner, Type::Path(path) if path.path.is_ident("str")) => {
            let is_static = matches!(bare(ty), Type::Reference(syn::TypeReference { lifetime: Some(lifetime), .. }) if lifetime.ident == "static");
            Takes::Id(if is_static { ty.clone() } else { syn::parse_quote!(::std::string::String) })
        }
        _ if has_id => Takes::Id(inner.clone()),
        _ if kind == Kind::Input => Takes::Field(parse_read(param, false, report)?),
        _ => {
            let pat = &param.pat;
            let message = format!(
                "`{handler}` has no input to read `{}` from: it can take {}",
                pat.to_token_stream(),
                list(allowed(kind))
            );
            report.error(pat, message);
            return None;
        }
    };
    if !allowed(kind).contains(&takes.describe()) {
        let message =
            format!("`{handler}` cannot take `{}`: it can take {}", takes.describe(), list(allowed(kind)));
        report.error(marks.first().map_or(ty.to_token_stream(), ToTokens::to_token_stream), message);
        return None;
    }
    Some(takes)
}

fn parse_read(param: &PatType, key: bool, report: &mut Report) -> Option<Read> {
    let Pat::Ident(pat) = &*param.pat else {
        report.error(
            &param.pat,
            "a parameter reads the field of its name, so give it one; a leading `_` is ignored",
        );
        return None;
    };
    let written = name(&pat.ident);
    let (ident, colon, ty) = (&pat.ident, param.colon_token, &param.ty);
    Some(Read {
        name: written.strip_prefix('_').unwrap_or(&written).into(),
        ty: FieldType::parse(ty, true, report),
        key,
        tokens: quote::quote!(#ident #colon #ty),
    })
}

/// Reads what is inside a node's `reads(..)`.
pub fn parse_reads(input: ParseStream, report: &mut Report) -> syn::Result<Vec<Read>> {
    let mut reads = Vec::new();
    for param in input.parse_terminated(<FnArg as syn::parse::Parse>::parse, Token![,])? {
        let FnArg::Typed(mut param) = param else {
            return Err(syn::Error::new_spanned(param, "expected `field: Type`"));
        };
        let key = !take_marks(&mut param.attrs, &["key"]).is_empty();
        if crate::cfg::is_off(&param.attrs) {
            continue;
        }
        if let Some(attr) = param.attrs.first() {
            report.error(attr, "`reads(..)` takes no attribute but `#[key]`");
        }
        reads.extend(parse_read(&param, key, report));
    }
    for read in take_repeats(&mut reads, |read| read.name.clone()) {
        report.error(&read.tokens, format!("field `{}` is read twice: remove one", read.name));
    }
    Ok(reads)
}

impl Param {
    /// Whether it is `#[whole] rows: Rows<'_, T>`.
    pub fn is_run(&self) -> bool {
        let is_rows =
            |last: &syn::PathSegment| last.ident == "Rows" && type_arguments(referent(&self.ty)).len() == 1;
        self.takes.whole().is_some() && last_segment(referent(&self.ty)).is_some_and(is_rows)
    }
}
