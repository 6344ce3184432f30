//! Half-typed input never panics a macro, always expands to items, and keeps handler bodies.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::quote;

use crate::component::{Role, component};
use crate::topology::topology;
use crate::tuple::tuple;

/// `tokens` cut short at each place, and without each token, at any depth.
fn damaged(tokens: &TokenStream) -> Vec<TokenStream> {
    let trees: Vec<_> = tokens.clone().into_iter().collect();
    let mut variants = Vec::new();
    for (index, tree) in trees.iter().enumerate() {
        let (before, after) = (&trees[..index], &trees[index + 1..]);
        variants.extend([quote!(#(#before)*), quote!(#(#before)* #(#after)*)]);
        if let TokenTree::Group(group) = tree {
            let groups =
                damaged(&group.stream()).into_iter().map(|inner| Group::new(group.delimiter(), inner));
            variants.extend(groups.map(|group| quote!(#(#before)* #group #(#after)*)));
        }
    }
    variants
}

fn assert_items(input: &TokenStream, output: TokenStream) {
    if let Err(error) = syn::parse2::<syn::File>(output) {
        panic!("{error}, in the expansion of {input}");
    }
}

fn bolt() -> TokenStream {
    quote! {
        impl<K: Key> Join<K> {
            #[input]
            fn left(&mut self, #[key] id: &K, #[state] seen: &mut u8, #[whole] all: T::At<'_>) { body }
            fn finish(&self, all: States<'_, K, u16>, out: &mut Out<Self>) -> Result<(), E> {}
        }
    }
}

#[test]
fn a_damaged_attribute_leaves_the_handlers() {
    let attr = quote!(emits(Pair<K> { key: K, text: &str }, direct late = Row), stateless);
    for attr in damaged(&attr) {
        let output = component(Role::Bolt, attr.clone(), &bolt());
        assert!(output.to_string().contains("{ body }"), "{attr}");
        assert_items(&attr, output);
    }
}

#[test]
fn damaged_items_do_not_panic() {
    for item in damaged(&bolt()) {
        let output = component(Role::Bolt, quote!(), &item);
        if syn::parse2::<syn::Item>(item.clone()).is_ok() {
            assert_items(&item, output);
        }
    }
    for item in damaged(&quote! { pub struct Row<'a, T: Clone> { text: &'a str, all: Vec<T>, raw: &[u8] } }) {
        let output = tuple(&quote!(), &item);
        if syn::parse2::<syn::Item>(item.clone()).is_ok() {
            assert_items(&item, output);
        }
    }
}

#[test]
fn a_damaged_topology_is_still_a_function() {
    let body = quote! {
        workers = 2;
        spout a = |task| A(task), tasks = 2, event_time(late.at) = LATE;
        bolt b = B, stateless, reads(#[key] id: u8), emits(Row { id: u8 });
        a.late { id: at } -> b.left: fields(id);
        a -> b: custom(|row, n| 0);
    };
    for body in damaged(&body) {
        let output = topology(quote!(fn graph() { #body }));
        assert!(output.to_string().contains("fn graph"), "{body}");
        assert_items(&body, output);
    }
    for whole in damaged(&quote! { pub fn graph<T>(input: T) { spout a = A; } }) {
        assert_items(&whole, topology(whole.clone()));
    }
}
