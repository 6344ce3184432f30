//! Half-typed input never panics a macro, always expands to items, and keeps handler bodies.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::quote;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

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

fn attribute() -> TokenStream {
    quote!(emits(Pair<K> { key: K, text: &str }, direct late = Row), stateless)
}

fn row() -> TokenStream {
    quote! { pub struct Row<'a, T: Clone> { text: &'a str, all: Vec<T>, raw: &[u8] } }
}

fn graph() -> TokenStream {
    quote! {
        workers = 2;
        spout a = |task| A(task), tasks = 2, event_time(late.at) = LATE;
        bolt b = B, stateless, reads(#[key] id: u8), emits(Row { id: u8 });
        a.late { id: at } -> b.left: fields(id);
        a -> b: custom(|row, n| 0);
    }
}

#[test]
fn a_damaged_attribute_leaves_the_handlers() {
    for attr in damaged(&attribute()) {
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
    for item in damaged(&row()) {
        let output = tuple(&quote!(), &item);
        if syn::parse2::<syn::Item>(item.clone()).is_ok() {
            assert_items(&item, output);
        }
    }
}

#[test]
fn a_damaged_topology_is_still_a_function() {
    for body in damaged(&graph()) {
        let output = topology(quote!(fn graph() { #body }));
        assert!(output.to_string().contains("fn graph"), "{body}");
        assert_items(&body, output);
    }
    for whole in damaged(&quote! { pub fn graph<T>(input: T) { spout a = A; } }) {
        assert_items(&whole, topology(whole.clone()));
    }
}

fn every_token(tokens: TokenStream) -> Vec<TokenTree> {
    let with_insides = |tree: TokenTree| match &tree {
        TokenTree::Group(group) => [every_token(group.stream()), vec![tree]].concat(),
        _ => vec![tree],
    };
    tokens.into_iter().flat_map(with_insides).collect()
}

/// `tokens` with a few replaced by, or followed by, others from `pool`.
fn mistyped(tokens: TokenStream, pool: &[TokenTree], rng: &mut Xoshiro256PlusPlus) -> TokenStream {
    let mistype = |tree: TokenTree| match (rng.random_range(0..60), pool.choose(rng).unwrap(), tree) {
        (0, other, _) => quote!(#other),
        (1, other, tree) => quote!(#tree #other),
        (_, _, TokenTree::Group(group)) => {
            TokenTree::from(Group::new(group.delimiter(), mistyped(group.stream(), pool, rng))).into()
        }
        (_, _, tree) => tree.into(),
    };
    tokens.into_iter().map(mistype).collect()
}

#[test]
fn fuzz_mistyped_input_does_not_panic() {
    let odd = quote!(r#fn r#type _ __ é self Self crate 0 99999999999999999999999 -1 1.5 "" async dyn mut);
    let pool = every_token([attribute(), bolt(), row(), graph(), odd].into_iter().collect());
    let scale = std::env::var("FUZZ_SCALE").map_or(1, |scale| scale.parse().unwrap());
    for seed in 0..300 * scale {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let [attr, item, row, body] =
            [attribute(), bolt(), row(), graph()].map(|it| mistyped(it, &pool, &mut rng));
        for role in [Role::Bolt, Role::Spout] {
            assert!(!component(role, attr.clone(), &item).is_empty(), "seed {seed}");
        }
        assert!(!tuple(&quote!(), &row).is_empty(), "seed {seed}");
        assert_items(&body, topology(quote!(fn graph() { #body })));
    }
}
