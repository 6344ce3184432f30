//! Collects the mistakes in one macro invocation, so that all of them are reported together.

use std::fmt::Display;

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;

#[derive(Default)]
pub struct Report {
    errors: Vec<syn::Error>,
}

impl Report {
    /// Underlines `tokens`.
    pub fn error(&mut self, tokens: impl ToTokens, message: impl Display) {
        self.errors.push(syn::Error::new_spanned(tokens, message));
    }

    pub fn error_at(&mut self, span: Span, message: impl Display) {
        self.errors.push(syn::Error::new(span, message));
    }

    /// Keeps the error of `result`, if it has one.
    pub fn ok<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        result.map_err(|error| self.errors.push(error)).ok()
    }

    pub fn count(&self) -> usize {
        self.errors.len()
    }

    /// An expression that silences every error about what uses it. It repeats the latest error, and
    /// the compiler prints identical errors once.
    pub fn poison(&self) -> Option<TokenStream> {
        Some(self.errors.last()?.clone().into_iter().next()?.into_compile_error())
    }
}

impl ToTokens for Report {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.errors.iter().map(syn::Error::to_compile_error));
    }
}

/// The name among `known` that `name` is most likely a slip for.
pub fn closest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name: &str| name.to_lowercase().replace('_', "");
    let distances = known.into_iter().map(|known| (strsim::osa_distance(&plain(name), &plain(known)), known));
    let (distance, known) = distances.min_by_key(|&(distance, _)| distance)?;
    (distance <= name.chars().count() / 3).then_some(known)
}

/// What to say after "unknown `name`": a suggestion, or else every one of the `plural`.
pub fn advice<'a>(name: &str, plural: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match closest(name, known.clone()) {
        Some(known) => format!("did you mean `{known}`?"),
        None => format!("the {plural} are {}", list(known)),
    }
}

/// "`a`, `b` and `c`".
pub fn list(names: impl IntoIterator<Item = impl Display>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}

/// Removes and returns every item that has the key of an earlier one.
pub fn take_repeats<T, K: PartialEq>(items: &mut Vec<T>, key: impl Fn(&T) -> K) -> Vec<T> {
    let mut seen = Vec::new();
    let repeats = items.extract_if(.., |item| {
        let key = key(item);
        let repeated = seen.contains(&key);
        seen.push(key);
        repeated
    });
    repeats.collect()
}
