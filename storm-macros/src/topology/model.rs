//! A topology as it was written. Every name keeps the user's token.

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::{Attribute, Expr, Ident, Signature, Visibility};

use crate::component::{Read, Role, Stream};
use crate::tokens::{count_idents, name};

pub struct Topology {
    pub attrs: Vec<Attribute>,
    pub vis: Visibility,
    pub sig: Signature,
    pub settings: Vec<Setting>,
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    /// A statement did not parse, so a name that seems unknown may have been declared in it.
    pub unparsed: bool,
    /// A statement was dropped, so an edge that seems to be missing may have been it.
    pub incomplete: bool,
}

pub struct Setting {
    pub name: Ident,
    pub value: Expr,
}

pub struct Node {
    pub role: Role,
    pub keyword: Ident,
    pub name: Ident,
    /// What stands between the bars of `|task| EXPR`.
    pub task: Option<syn::Pat>,
    /// `None` when it does not parse.
    pub make: Option<Expr>,
    pub options: Vec<NodeOption>,
}

pub struct NodeOption {
    pub name: Ident,
    pub value: OptionValue,
}

pub enum OptionValue {
    Flag,
    Expr(Expr),
    Field { stream: Option<Ident>, field: Ident, value: Expr },
    Reads(Vec<Read>),
    Emits(Vec<Stream>),
}

pub struct Edge {
    pub from: Port,
    pub renames: Vec<Rename>,
    pub to: Port,
    /// `None` when it has a mistake.
    pub grouping: Option<Grouping>,
    /// Its renames or fields have a mistake, so that checking their types would mislead.
    pub broken: bool,
}

/// A node, with one of its streams or inputs.
pub struct Port {
    pub node: Ident,
    pub port: Option<Ident>,
}

pub struct Rename {
    pub new: Ident,
    pub old: Ident,
}

pub struct Grouping {
    pub name: Ident,
    /// Its variant of the runtime's `Grouping`.
    pub variant: &'static str,
    pub fields: Vec<Ident>,
    pub custom: Option<Expr>,
}

impl Topology {
    /// The indices of the edges, each after all that lead to its sender. The graph has no cycle.
    pub fn edges_in_flow_order(&self) -> Vec<usize> {
        let (mut waiting, mut order): (Vec<_>, _) = ((0..self.edges.len()).collect(), Vec::new());
        while !waiting.is_empty() {
            let receivers: Vec<_> = waiting.iter().map(|&edge| name(&self.edges[edge].to.node)).collect();
            order.extend(
                waiting.extract_if(.., |edge| !receivers.contains(&name(&self.edges[*edge].from.node))),
            );
        }
        order
    }

    pub fn position(&self, node: &Ident) -> Option<usize> {
        self.nodes.iter().position(|known| name(&known.name) == name(node))
    }
}

impl Node {
    /// The streams in its `emits(..)`.
    pub fn streams(&self) -> &[Stream] {
        let streams = self.options.iter().find_map(|option| match &option.value {
            OptionValue::Emits(streams) => Some(streams.as_slice()),
            _ => None,
        });
        streams.unwrap_or_default()
    }

    pub fn reads(&self) -> Option<&[Read]> {
        self.options.iter().find_map(|option| match &option.value {
            OptionValue::Reads(reads) => Some(reads.as_slice()),
            _ => None,
        })
    }

    /// Whether it is written `|task| ..` and uses `task`.
    pub fn sees_task(&self) -> bool {
        let mut pattern = self.task.as_ref();
        while let Some(syn::Pat::Type(typed)) = pattern {
            pattern = Some(&typed.pat);
        }
        let Some(syn::Pat::Ident(task)) = pattern else { return false };
        count_idents(self.make.to_token_stream(), &|ident| *ident == task.ident) > 0
    }

    /// The value of an option such as `tasks`.
    pub fn option(&self, wanted: &str) -> Option<&Expr> {
        self.options.iter().find_map(|option| match &option.value {
            OptionValue::Expr(value) if option.name == wanted => Some(value),
            _ => None,
        })
    }

    /// How many tasks it has, when that is a literal number.
    pub fn tasks(&self) -> Option<(u128, Span)> {
        literal(self.option("tasks").or(self.option("executors"))?)
    }

    /// The value of an option, when it is a literal number.
    pub fn literal(&self, option: &str) -> Option<(u128, Span)> {
        literal(self.option(option)?)
    }
}

pub fn literal(value: &Expr) -> Option<(u128, Span)> {
    match value {
        Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(int), .. }) => {
            Some((int.base10_parse().ok()?, int.span()))
        }
        Expr::Group(group) => literal(&group.expr),
        _ => None,
    }
}

impl Port {
    pub fn name(&self) -> String {
        self.port.as_ref().map_or("default".into(), name)
    }

    pub fn text(&self) -> String {
        match &self.port {
            Some(port) => format!("{}.{}", name(&self.node), name(port)),
            None => name(&self.node),
        }
    }
}

impl ToTokens for Port {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.node.to_tokens(tokens);
        self.port.to_tokens(tokens);
    }
}

impl Grouping {
    /// Whether a keyed input can take it.
    pub fn can_be_keyed(&self) -> bool {
        self.name == "fields" || self.name == "global"
    }

    pub fn text(&self) -> String {
        let fields: Vec<_> = self.fields.iter().map(name).collect();
        if fields.is_empty() {
            self.name.to_string()
        } else {
            format!("{}({})", self.name, fields.join(", "))
        }
    }
}
