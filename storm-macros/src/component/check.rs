//! Finds a component's handlers, and checks that they make sense together.

use quote::ToTokens;
use syn::{FnArg, ReceiverKind, ReturnType, parse_quote};

use super::handler::{HANDLERS, Handler, Kind, PARAM_MARKS, Takes, parse_handler, take_marks};
use super::item::{Impl, Method};
use super::{Component, Role};
use crate::report::{Report, list};
use crate::tokens::{count_idents, last_segment, name};

/// Takes our attributes off the methods.
pub fn find_handlers(block: &mut Impl, role: Role, report: &mut Report) -> Vec<Handler> {
    let tokens = block.to_token_stream();
    let defined: Vec<_> = block.methods.iter().map(|method| name(&method.sig.ident)).collect();
    let mut handlers = Vec::new();
    for method in &mut block.methods {
        let ident = method.sig.ident.clone();
        let known =
            HANDLERS.iter().find(|handler| ident == handler.0 && handler.2.is_none_or(|only| only == role));
        let kind = match (take_marks(&mut method.attrs, &["input"]).first(), known) {
            (Some(mark), _) if role == Role::Spout => {
                report.error(mark, "a spout has no inputs: remove this, or make it a `#[bolt]`");
                None
            }
            (Some(_), Some(handler)) if handler.1 != Kind::Input => {
                report.error(&ident, format!("`{ident}` is the name of another handler: rename this input"));
                None
            }
            (Some(_), _) => Some(Kind::Input),
            (None, Some(handler)) => Some(handler.1),
            (None, None) => {
                let is_called = count_idents(tokens.clone(), &|other| *other == ident) > 1;
                check_other_method(method, role, is_called, &defined, report);
                None
            }
        };
        let Some(kind) = kind else {
            take_param_marks(method);
            continue;
        };
        handlers.push(parse_handler(method, kind, report));
        // A handler's signature is its schema, which the user is not free to change.
        method.attrs.push(parse_quote!(#[allow(
            clippy::unused_self,
            clippy::needless_pass_by_value,
            clippy::needless_pass_by_ref_mut,
            clippy::trivially_copy_pass_by_ref,
            clippy::too_many_arguments,
            clippy::fn_params_excessive_bools,
            clippy::ref_option,
            clippy::ptr_arg,
        )]));
        if matches!(kind, Kind::Input | Kind::NextTuple)
            && !method.attrs.iter().any(|attr| attr.path().is_ident("inline"))
        {
            method.attrs.push(parse_quote!(#[inline]));
        }
    }
    handlers
}

/// Whether there were any.
fn take_param_marks(method: &mut Method) -> bool {
    let marks = method.sig.inputs.iter_mut().map(|input| match input {
        FnArg::Typed(param) => take_marks(&mut param.attrs, PARAM_MARKS).len(),
        FnArg::Receiver(_) => 0,
    });
    marks.sum::<usize>() > 0
}

/// Reports a method that was surely meant as a handler, and so would silently never run.
fn check_other_method(
    method: &mut Method,
    role: Role,
    is_called: bool,
    defined: &[String],
    report: &mut Report,
) {
    let marked = take_param_marks(method);
    let (sig, text) = (&method.sig, name(&method.sig.ident));
    let borrows_self = sig.receiver().is_some_and(|receiver| !matches!(receiver.kind, ReceiverKind::Value));
    let returns_a_value = match &sig.output {
        ReturnType::Default => false,
        ReturnType::Type(_, ty) => {
            last_segment(ty).is_none_or(|last| last.ident != "Result" && last.ident != "Next")
        }
    };
    let plain = |name: &str| name.to_lowercase().replace('_', "");
    let counterpart = HANDLERS.iter().find(|handler| handler.0 == text).map(|handler| handler.1);
    let meant = HANDLERS.iter().find(|&&(handler, kind, only)| {
        let slip = strsim::osa_distance(&plain(&text), &plain(handler)) <= 1 + handler.len() / 7
            && plain(&text).chars().next() == handler.chars().next();
        only.is_none_or(|only| only == role)
            && !defined.iter().any(|name| name == handler)
            && (slip || counterpart == Some(kind))
            && (!returns_a_value
                || matches!(kind, Kind::Position | Kind::Hook("Save"))
                    && matches!(method.vis, syn::Visibility::Inherited))
    });
    match meant {
        Some((handler, ..)) if marked || borrows_self && !is_called => report.error(&sig.ident, format!(
            "a {role} has no handler `{text}`: did you mean `{handler}`?\nif it is a helper, move it to another `impl` block"
        )),
        _ if marked => report.error(&sig.ident, format!(
            "`{text}` is not a handler, so its parameters cannot be `#[key]`, `#[state]` or `#[whole]`: to make it an input, mark it `#[input]`"
        )),
        _ => {}
    }
}

/// Runs only when each handler is sound by itself.
pub fn check_component(component: &Component, report: &mut Report) {
    let (bolt, ty) = (&component.name, &component.block.header.self_ty);
    let defines = |handler| component.block.methods.iter().any(|method| method.sig.ident == handler);
    match component.role {
        Role::Spout if component.handler(Kind::NextTuple).is_none() => report.error(ty, if defines("execute") {
            format!("`{bolt}` has `execute` and no `next_tuple`, so it is a bolt: write `#[bolt]` instead of `#[spout]`")
        } else {
            format!("spout `{bolt}` needs the handler `fn next_tuple(&mut self, out: &mut Out<Self>) -> Next`")
        }),
        Role::Bolt if component.inputs().next().is_none() => report.error(ty, if defines("next_tuple") {
            format!("`{bolt}` has `next_tuple` and no `execute`, so it is a spout: write `#[spout]` instead of `#[bolt]`")
        } else {
            format!("bolt `{bolt}` needs the handler `fn execute(&mut self, ..)`, or methods marked `#[input]`")
        }),
        _ => {
            check_inputs(component, report);
            check_keys(component, report);
            check_pairs(component, report);
        }
    }
}

fn check_inputs(component: &Component, report: &mut Report) {
    let mut inputs: Vec<_> = component.inputs().collect();
    for input in crate::report::take_repeats(&mut inputs, |input| input.input_name()) {
        report.error(
            &input.ident,
            format!(
                "`{}` already has an input named `{}`: rename this one",
                component.name,
                input.input_name()
            ),
        );
    }
    for input in inputs {
        if let Some(rows) = input.params.iter().find(|param| param.is_run()) {
            let reading =
                input.params.iter().filter(|param| !matches!(param.takes, Takes::Out | Takes::Context));
            if reading.count() > 1 || input.is_async {
                report.error(&rows.ty, "a handler that takes `Rows` is not `async` and takes nothing else of its input: take one tuple at a time instead");
            }
        }
        if let Some((param, _)) = input.find(Takes::state).filter(|_| input.keys().is_empty()) {
            report.error(&param.pat, format!(
                "`#[state]` is kept per key, but `{}` has none: mark the fields to keep it by with `#[key]`, or keep this value in `self`",
                input.ident,
            ));
        }
    }
}

fn check_keys(component: &Component, report: &mut Report) {
    let (bolt, stateful) = (&component.name, component.inputs().any(Handler::is_stateful));
    for handler in &component.handlers {
        let (ident, keys) = (&handler.ident, handler.keys());
        let walks = handler.find(|takes| matches!(takes, Takes::States { .. }).then_some(()));
        if let Some((param, ())) = walks.filter(|_| handler.runs_per_key()) {
            report.error(&param.ty, format!("`{ident}` runs either once per key or once over `States`: remove this, or its `#[key]` and `#[state]`"));
        } else if handler.kind == Kind::Hook("Timer") && !handler.runs_per_key() {
            report.error(
                ident,
                "a timer belongs to a key, so `timer` must take the `#[key]` or the `#[state]`",
            );
        } else if !stateful && (handler.runs_per_key() || walks.is_some()) {
            report.error(ident, format!(
                "`{ident}` visits the keys that have state, but no input of `{bolt}` takes `#[state]`, so there would be none: add it to the input"
            ));
        } else if let Some(first) =
            component.keyed_input().filter(|first| !keys.is_empty() && first.keys().len() != keys.len())
        {
            let names = |handler: &Handler| list(handler.keys().iter().map(|key| &key.name));
            report.error(ident, format!(
                "`{}` is keyed by {}, but `{ident}` by {}: a bolt has one key, so give every handler the same `#[key]` types in the same order",
                first.ident, names(first), names(handler),
            ));
        } else if let Some(first) = component.keyed_input().filter(|_| handler.kind != Kind::Input) {
            let order = first.keys();
            let misplaced = keys.iter().zip(&order).find(|(key, expected)| {
                key.name != expected.name && order.iter().any(|other| other.name == key.name)
            });
            if let Some((key, _)) = misplaced {
                let names = list(order.iter().map(|key| &key.name));
                report.error(&key.tokens, format!("keys are matched by position, and `{}` takes {names} in that order: do the same here", first.ident));
            }
        }
    }
}

fn check_pairs(component: &Component, report: &mut Report) {
    match (component.handler(Kind::Hook("Save")), component.handler(Kind::Hook("Restore"))) {
        (Some(save), None) => report.error(
            &save.ident,
            "what `save` returns would never be read: add `fn restore(&mut self, saved: Saved<S>)`",
        ),
        (None, Some(restore)) => report
            .error(&restore.ident, "`restore` would have nothing to read: add `fn save(&mut self) -> S`"),
        (_, Some(restore)) if restore.find(Takes::saved).is_none() => {
            report.error(
                &restore.ident,
                "`restore` must take `saved: Saved<S>`, where `S` is what `save` returns",
            );
        }
        _ => {}
    }
    if let Some(tick) =
        component.arguments.tick.as_ref().filter(|_| component.handler(Kind::Hook("Tick")).is_none())
    {
        report.error(
            tick,
            format!(
                "`{}` has no `tick` handler to run at this interval: add `fn tick(&mut self)`",
                component.name
            ),
        );
    }
}
