//! Reads `topology!`. A statement that does not parse is reported, and reading resumes at the next.

use proc_macro2::{TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Attribute, Error, Expr, Ident, Result, Token, braced, parenthesized, token};

use super::model::{Edge, Grouping, Node, NodeOption, OptionValue, Port, Rename, Setting, Topology};
use super::words::{Form, GROUPINGS, OPTIONS, SETTINGS, Takes};
use crate::cfg;
use crate::component::{self, Role};
use crate::report::{Report, advice, closest};
use crate::tokens::{name, recover, skip_to};

pub fn parse_topologies(
    input: ParseStream,
    topologies: &mut Vec<Topology>,
    report: &mut Report,
) -> Result<()> {
    while !input.is_empty() {
        let (attrs, vis, sig) = (input.call(Attribute::parse_outer)?, input.parse()?, input.parse()?);
        let body;
        braced!(body in input);
        let mut topology = Topology {
            attrs,
            vis,
            sig,
            settings: Vec::new(),
            nodes: Vec::new(),
            edges: Vec::new(),
            unparsed: false,
            incomplete: false,
        };
        if cfg::is_off(&topology.attrs) {
            body.parse::<TokenStream>()?;
            continue;
        }
        while !body.is_empty() {
            let parsed = recover(&body, ';', |input| parse_statement(input, &mut topology, report));
            topology.unparsed |= report.ok(parsed).is_none();
        }
        topology.incomplete = topology.unparsed;
        topologies.push(topology);
    }
    Ok(())
}

fn parse_statement(input: ParseStream, topology: &mut Topology, report: &mut Report) -> Result<()> {
    let attrs = input.call(Attribute::parse_outer)?;
    if cfg::is_off(&attrs) {
        skip_to(input, ';');
        return Ok(());
    }
    if let Some(attr) = attrs.iter().find(|attr| !attr.path().is_ident("doc")) {
        report.error(attr, "a statement of a topology takes no attribute but `#[cfg]`");
    }
    if !input.peek(Ident) {
        return Err(input
            .error("expected `spout name = ..;`, `bolt name = ..;`, `from -> to: grouping;` or a setting"));
    }
    if starts_node(input) {
        parse_node(input, topology, report)?;
    } else if input.peek2(Token![=]) && !input.peek2(Token![=>]) {
        parse_setting(input, topology)?;
    } else {
        topology.edges.push(parse_edge(input, report)?);
    }
    if !input.is_empty() && !input.peek(Token![;]) {
        if !starts_node(input) && !input.peek2(Token![->]) {
            return Err(input.error("expected `;` before this, or `,` if it is an option"));
        }
        report.error_at(input.span(), "expected `;` before this");
        return parse_statement(input, topology, report);
    }
    Ok(())
}

fn starts_node(input: ParseStream) -> bool {
    input.cursor().ident().is_some_and(|(_, rest)| rest.ident().is_some())
}

fn parse_setting(input: ParseStream, topology: &mut Topology) -> Result<()> {
    let name: Ident = input.parse()?;
    let text = name.to_string();
    if !SETTINGS.contains(&text.as_str()) {
        let mut message =
            format!("unknown setting `{text}`: {}", advice(&text, "settings", SETTINGS.iter().copied()));
        if closest(&text, SETTINGS.iter().copied()).is_none() {
            message += &format!("\nto declare a component, write `spout {text} = ..` or `bolt {text} = ..`");
        }
        return Err(Error::new(name.span(), message));
    }
    input.parse::<Token![=]>()?;
    topology.settings.push(Setting { name, value: input.parse()? });
    Ok(())
}

fn parse_node(input: ParseStream, topology: &mut Topology, report: &mut Report) -> Result<()> {
    let keyword: Ident = input.parse()?;
    let role = match keyword.to_string().as_str() {
        "spout" => Role::Spout,
        "bolt" => Role::Bolt,
        _ if !input.peek2(Token![=]) => return Err(input.error("expected `->` before this")),
        other => {
            return Err(Error::new(keyword.span(), format!("expected `spout` or `bolt`, found `{other}`")));
        }
    };
    let name = input.parse()?;
    let node =
        topology.nodes.push_mut(Node { role, keyword, name, task: None, make: None, options: Vec::new() });
    input.parse::<Token![=]>()?;
    node.make = Some(match input.parse()? {
        Expr::Closure(closure) if closure.inputs.len() == 1 => {
            node.task = closure.inputs.into_iter().next();
            *closure.body
        }
        Expr::Closure(closure) => {
            let (open, close) = (closure.inputs_begin, closure.inputs_end);
            let message = "write the component itself, or `|task| COMPONENT` to give it its task";
            return Err(Error::new_spanned(quote::quote!(#open #close), message));
        }
        make => make,
    });
    while input.parse::<Option<Token![,]>>()?.is_some() && !input.is_empty() && !input.peek(Token![;]) {
        node.options.extend(parse_option(input, role, report)?);
    }
    Ok(())
}

fn parse_option(input: ParseStream, role: Role, report: &mut Report) -> Result<Option<NodeOption>> {
    let name = input.call(Ident::parse_any)?;
    let text = name.to_string();
    let Some(&(_, form, only)) = OPTIONS.iter().find(|option| option.0 == text) else {
        let fitting = OPTIONS.iter().filter(|option| option.2.is_none_or(|only| only == role));
        let advice = if SETTINGS.contains(&text.as_str()) {
            format!("it is a setting of the whole topology, so write `{text} = ..;` on its own")
        } else {
            advice(&text, &format!("options of a {role}"), fitting.map(|option| option.0))
        };
        report.error(&name, format!("unknown option `{text}`: {advice}"));
        if input.peek(token::Paren) {
            input.parse::<TokenTree>()?;
        }
        if input.parse::<Option<Token![=]>>()?.is_some() {
            input.parse::<Expr>()?;
        }
        return Ok(None);
    };
    let (usage, fits) = match form {
        Form::Flag => (" alone", !input.peek(Token![=]) && !input.peek(token::Paren)),
        Form::Expr => (" = VALUE", input.peek(Token![=])),
        Form::Field => ("(field) = VALUE", input.peek(token::Paren) && input.peek2(Token![=])),
        Form::Reads => ("(field: Type)", input.peek(token::Paren)),
        Form::Emits => ("(Name { field: Type })", input.peek(token::Paren)),
    };
    if !fits {
        let usage = if form == Form::Flag { format!("`{text}`{usage}") } else { format!("`{text}{usage}`") };
        return Err(Error::new(name.span(), format!("write {usage}")));
    }
    let inner;
    let value = match form {
        Form::Flag => OptionValue::Flag,
        Form::Expr => {
            input.parse::<Token![=]>()?;
            OptionValue::Expr(input.parse()?)
        }
        Form::Field => {
            parenthesized!(inner in input);
            let Port { node, port } = inner.parse()?;
            input.parse::<Token![=]>()?;
            let (stream, field) = match port {
                Some(field) => (Some(node), field),
                None => (None, node),
            };
            OptionValue::Field { stream, field, value: input.parse()? }
        }
        Form::Reads => {
            parenthesized!(inner in input);
            OptionValue::Reads(component::parse_reads(&inner, report)?)
        }
        Form::Emits => {
            parenthesized!(inner in input);
            OptionValue::Emits(component::parse_streams(&inner, &syn::Generics::default(), report))
        }
    };
    if let Some(only) = only.filter(|&only| only != role) {
        report.error(&name, format!("`{text}` is an option of a {only}, and this is a {role}: remove it"));
        return Ok(None);
    }
    Ok(Some(NodeOption { name, value }))
}

impl Parse for Port {
    fn parse(input: ParseStream) -> Result<Self> {
        let node = input.parse()?;
        let port = input.parse::<Option<Token![.]>>()?.map(|_| input.parse()).transpose()?;
        Ok(Self { node, port })
    }
}

impl Parse for Rename {
    fn parse(input: ParseStream) -> Result<Self> {
        let new: Ident = input.parse()?;
        if input.parse::<Option<Token![:]>>()?.is_none() || !input.peek(Ident) {
            return Err(Error::new(new.span(), "a rename is `new_name: field_of_the_stream`"));
        }
        Ok(Self { new, old: input.parse()? })
    }
}

fn comma_separated<T: Parse>(input: ParseStream) -> Result<Vec<T>> {
    Ok(Punctuated::<T, Token![,]>::parse_terminated(input)?.into_iter().collect())
}

fn parse_edge(input: ParseStream, report: &mut Report) -> Result<Edge> {
    let from: Port = input.parse()?;
    let mut renames = Vec::new();
    if input.peek(token::Brace) {
        let inner;
        braced!(inner in input);
        renames = comma_separated(&inner)?;
    }
    input.parse::<Token![->]>()?;
    let to: Port = input.parse()?;
    if input.peek(Token![->]) {
        let message = format!(
            "an edge joins two components: end this one with a grouping, and start another at `{}`",
            name(&to.node)
        );
        return Err(Error::new_spanned(input.parse::<Token![->]>()?, message));
    }
    let grouping = if input.parse::<Option<Token![:]>>()?.is_some() && input.peek(Ident::peek_any) {
        parse_grouping(input, report)?
    } else {
        let (from_text, to_text) = (from.text(), to.text());
        let message = format!("this edge needs a grouping, as in `{from_text} -> {to_text}: shuffle;`");
        if !input.is_empty() && !input.peek(Token![;]) {
            return Err(Error::new_spanned(&to, message));
        }
        report.error(&to, message);
        None
    };
    Ok(Edge { from, renames, to, grouping, broken: false })
}

fn parse_grouping(input: ParseStream, report: &mut Report) -> Result<Option<Grouping>> {
    let name = input.call(Ident::parse_any)?;
    let text = name.to_string();
    let arguments = if input.peek(token::Paren) { Some(input.parse::<proc_macro2::Group>()?) } else { None };
    let Some(&(_, variant, takes)) = GROUPINGS.iter().find(|grouping| grouping.0 == text) else {
        let advice = advice(&text, "groupings", GROUPINGS.iter().map(|grouping| grouping.0));
        report.error(&name, format!("unknown grouping `{text}`: {advice}"));
        return Ok(None);
    };
    let mut grouping = Grouping { name, variant, fields: Vec::new(), custom: None };
    let given = arguments.as_ref().map(proc_macro2::Group::stream).filter(|given| !given.is_empty());
    let name = &grouping.name;
    let mistake = |message: String| Err(Error::new_spanned(quote::quote!(#name #arguments), message));
    let parsed = match (takes, given) {
        (Takes::Nothing, _) if arguments.is_some() => mistake(format!(
            "`{text}` takes nothing in parentheses: write `{text}`, or group by `fields(..)`"
        )),
        (Takes::Nothing, _) => Ok(()),
        (Takes::Fields, None) => mistake(format!(
            "`{text}` needs at least one field, as in `{text}(word)`; to send everything to one task, write `global`"
        )),
        (Takes::Function, None) => mistake(format!(
            "`{text}` needs a function from a tuple and the number of tasks to indices, as in `{text}(|tuple, tasks| [0])`"
        )),
        (Takes::Fields, Some(given)) => syn::parse::Parser::parse2(comma_separated, given)
            .map(|fields| grouping.fields = fields)
            .map_err(|error| {
                Error::new(error.span(), format!("expected the names of fields, as in `{text}(user, day)`"))
            }),
        (Takes::Function, Some(given)) => {
            let function = |input: ParseStream| Ok((input.parse()?, input.parse::<Option<Token![,]>>()?).0);
            syn::parse::Parser::parse2(function, given).map(|function| grouping.custom = Some(function))
        }
    };
    Ok(report.ok(parsed).map(|()| grouping))
}
