//! How values become a window's result, a piece at a time.

use std::cmp::Ordering;

use crate::Value;

/// Sums up values of type `V` without keeping them.
///
/// Values may be split among several partial results, which are then merged, so merging two must
/// give what adding all their values to one would.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot aggregate a `value` of type `{V}`",
    label = "not an aggregate of `{V}`"
)]
pub trait Aggregate<V>: 'static {
    /// What is kept of one or more values.
    type Partial: Value;
    /// The result.
    type Output: Value;

    /// Recorded in checkpoints, so that one aggregate does not resume from another's state.
    const NAME: &'static str = "an aggregate";
    /// A partial result grows with its values, so sliding windows should not keep copies of it.
    const GROWS: bool = false;

    /// The partial result of one value.
    fn first(&self, value: &V) -> Self::Partial;

    /// Adds a value.
    #[inline]
    fn add(&self, partial: &mut Self::Partial, value: &V) {
        self.merge(partial, &self.first(value));
    }

    /// Adds the values of another partial result.
    fn merge(&self, partial: &mut Self::Partial, later: &Self::Partial);

    /// The result of all values.
    fn output(&self, partial: Self::Partial) -> Self::Output;
}

/// A value that can be summed.
#[diagnostic::on_unimplemented(
    message = "a `value` of type `{Self}` cannot be summed",
    label = "not a number",
    note = "`sum` and `mean` take integers of up to 64 bits and floats; `fold` takes anything"
)]
pub trait Number: Value + Copy {
    /// The widest type of its kind: `u64`, `i64` or `f64`.
    type Total: Value + Copy;

    /// The value as a total.
    fn total(self) -> Self::Total;
    /// The sum of two totals, unless it overflows.
    fn plus(total: Self::Total, more: Self::Total) -> Option<Self::Total>;
    /// The nearest `f64`.
    fn to_f64(self) -> f64;
}

macro_rules! numbers {
    ($($total:ty, $plus:expr, [$($ty:ty)*];)*) => {$($(
        #[diagnostic::do_not_recommend]
        impl Number for $ty {
            type Total = $total;

            #[inline]
            fn total(self) -> $total {
                self as $total
            }

            #[inline]
            fn plus(total: $total, more: $total) -> Option<$total> {
                $plus(total, more)
            }

            #[inline]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*)*};
}

numbers! {
    u64, u64::checked_add, [u8 u16 u32 u64 usize];
    i64, i64::checked_add, [i8 i16 i32 i64 isize];
    f64, |total: f64, more: f64| Some(total + more), [f32 f64];
}

/// How many tuples there are.
#[derive(Debug, Clone, Copy, Default)]
pub struct Count;

impl Aggregate<()> for Count {
    type Partial = u64;
    type Output = u64;
    const NAME: &'static str = "a count";

    #[inline]
    fn first(&self, (): &()) -> u64 {
        1
    }

    #[inline]
    fn merge(&self, count: &mut u64, later: &u64) {
        *count += later;
    }

    fn output(&self, count: u64) -> u64 {
        count
    }
}

/// The sum, as a `u64`, `i64` or `f64`. One that overflows stops the run.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sum;

impl<V: Number> Aggregate<V> for Sum {
    type Partial = V::Total;
    type Output = V::Total;
    const NAME: &'static str = "a sum";

    #[inline]
    fn first(&self, value: &V) -> V::Total {
        value.total()
    }

    #[inline]
    fn merge(&self, sum: &mut V::Total, later: &V::Total) {
        *sum =
            V::plus(*sum, *later).expect("a sum has overflowed 64 bits: sum floats, or fold into a `u128`");
    }

    fn output(&self, sum: V::Total) -> V::Total {
        sum
    }
}

/// The mean, as an `f64`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Mean;

impl<V: Number> Aggregate<V> for Mean {
    type Partial = (f64, u64);
    type Output = f64;
    const NAME: &'static str = "a mean";

    #[inline]
    fn first(&self, value: &V) -> (f64, u64) {
        (value.to_f64(), 1)
    }

    #[inline]
    fn merge(&self, (sum, count): &mut (f64, u64), later: &(f64, u64)) {
        *sum += later.0;
        *count += later.1;
    }

    fn output(&self, (sum, count): (f64, u64)) -> f64 {
        sum / count as f64
    }
}

/// Whether `value` is a NaN, or anything else that has no place in the order.
pub(super) fn is_unordered<V: PartialOrd>(value: &V) -> bool {
    value.partial_cmp(value).is_none()
}

macro_rules! extreme {
    ($(#[$doc:meta])* $name:ident, $text:literal, $better:path) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default)]
        pub struct $name;

        impl<V: Value + PartialOrd> Aggregate<V> for $name {
            type Partial = V;
            type Output = V;
            const NAME: &'static str = $text;

            #[inline]
            fn first(&self, value: &V) -> V {
                value.clone()
            }

            #[inline]
            fn add(&self, best: &mut V, value: &V) {
                self.merge(best, value);
            }

            #[inline]
            fn merge(&self, best: &mut V, later: &V) {
                if later.partial_cmp(best).map_or_else(|| is_unordered(best), |order| order == $better) {
                    best.clone_from(later);
                }
            }

            fn output(&self, best: V) -> V {
                best
            }
        }
    };
}

extreme! {
    /// The least value. It is a NaN only if all are.
    Min, "a minimum", Ordering::Less
}

extreme! {
    /// The greatest value. It is a NaN only if all are.
    Max, "a maximum", Ordering::Greater
}

/// All values, in a `Vec`. Those of a key that arrive in order stay in order.
#[derive(Debug, Clone, Copy, Default)]
pub struct Collect;

impl<V: Value> Aggregate<V> for Collect {
    type Partial = Vec<V>;
    type Output = Vec<V>;
    const NAME: &'static str = "a list";
    const GROWS: bool = true;

    fn first(&self, value: &V) -> Vec<V> {
        vec![value.clone()]
    }

    #[inline]
    fn add(&self, values: &mut Vec<V>, value: &V) {
        values.push(value.clone());
    }

    fn merge(&self, values: &mut Vec<V>, later: &Vec<V>) {
        values.extend_from_slice(later);
    }

    fn output(&self, values: Vec<V>) -> Vec<V> {
        values
    }
}

/// An aggregate made of closures: `add` is `Fn(&mut P, &V)`, and `merge` is `Fn(&mut P, &P)`.
#[derive(Debug, Clone)]
pub struct Fold<P, F, M> {
    empty: P,
    add: F,
    merge: M,
}

impl<P, F, M> Fold<P, F, M> {
    /// `empty` is the result of no values: every partial result starts as a copy of it.
    pub fn new<V>(empty: P, add: F, merge: M) -> Self
    where
        F: Fn(&mut P, &V),
        M: Fn(&mut P, &P),
    {
        Self { empty, add, merge }
    }
}

impl<V, P: Value, F: Fn(&mut P, &V) + 'static, M: Fn(&mut P, &P) + 'static> Aggregate<V> for Fold<P, F, M> {
    type Partial = P;
    type Output = P;
    const NAME: &'static str = "a fold";
    // What owns memory may well be a collection.
    const GROWS: bool = std::mem::needs_drop::<P>();

    fn first(&self, value: &V) -> P {
        let mut partial = self.empty.clone();
        (self.add)(&mut partial, value);
        partial
    }

    #[inline]
    fn add(&self, partial: &mut P, value: &V) {
        (self.add)(partial, value);
    }

    fn merge(&self, partial: &mut P, later: &P) {
        (self.merge)(partial, later);
    }

    fn output(&self, partial: P) -> P {
        partial
    }
}
