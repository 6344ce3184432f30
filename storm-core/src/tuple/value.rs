//! What a field may be, and how each type maps onto a column.
//!
//! The mapping compares `TypeId`s, which the optimiser resolves, so an alias or a generic
//! parameter gets the same column as the type that it stands for.

use std::any::{Any, TypeId};
use std::hash::Hash;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// A type that a field can have: a number, `bool`, text, bytes, or any `Clone + Send` serde type.
///
/// A serde value crosses every edge encoded, so a bolt receives what deserializing it gives.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tuple field",
    label = "not a field type",
    note = "a field is a number, `bool`, text, bytes, or a `Clone + Send` type that derives serde's `Serialize` and `Deserialize`"
)]
pub trait Value: Clone + Send + Serialize + DeserializeOwned + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Serialize + DeserializeOwned + 'static> Value for T {}

/// A field type that can be grouped on. Two keys are the same when their encodings are.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key",
    label = "not a key type",
    note = "a key is `Eq + Hash`, so it holds no float, `HashMap` or `HashSet`: use an integer or a `BTreeSet`, and derive `PartialEq, Eq, Hash` on a type of your own"
)]
pub trait Key: Value + Eq + Hash {}

#[diagnostic::do_not_recommend]
impl<T: Value + Eq + Hash> Key for T {}

/// A field could not be read or written as its type.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct FieldError(pub(crate) String);

/// How a column holds its values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// `bool`.
    Bool,
    /// `u8` to `u64`, and `usize`.
    Unsigned,
    /// `i8` to `i64`, and `isize`.
    Signed,
    /// `f32`.
    F32,
    /// `f64`.
    F64,
    /// `&str` and `String`.
    Text,
    /// `&[u8]` and `Vec<u8>`.
    Bytes,
    /// Any other serde type.
    Serde,
}

impl Kind {
    /// Whether a value is one word, rather than a span of one of the batch's buffers.
    #[inline]
    pub(crate) fn is_word(self) -> bool {
        !matches!(self, Self::Text | Self::Bytes | Self::Serde)
    }
}

#[inline(always)]
pub(crate) fn cast<T: 'static, V: 'static>(value: &V) -> Option<&T> {
    (value as &dyn Any).downcast_ref()
}

#[inline(always)]
pub(crate) fn cast_mut<T: 'static, V: 'static>(value: &mut V) -> Option<&mut T> {
    (value as &mut dyn Any).downcast_mut()
}

/// Makes a `T` and returns it as a `V`, if they are one type.
#[inline(always)]
pub(crate) fn make_as<T: 'static, V: 'static>(make: impl FnOnce() -> T) -> Option<V> {
    let mut value = None::<V>;
    *cast_mut::<Option<T>, _>(&mut value)? = Some(make());
    value
}

macro_rules! words {
    ($($ty:ty: $kind:ident, $to:expr, $from:expr;)*) => {
        pub(crate) fn kind_of<V: 'static>() -> Kind {
            let id = TypeId::of::<V>();
            $(if id == TypeId::of::<$ty>() { return Kind::$kind; })*
            if id == TypeId::of::<String>() {
                Kind::Text
            } else if id == TypeId::of::<Vec<u8>>() {
                Kind::Bytes
            } else {
                Kind::Serde
            }
        }

        #[inline]
        pub(crate) fn to_word<V: 'static>(value: &V) -> Option<u64> {
            $(if let Some(&value) = cast::<$ty, V>(value) { return Some($to(value)); })*
            None
        }

        #[inline]
        pub(crate) fn from_word<V: 'static>(word: u64) -> Option<V> {
            let mut value = None::<V>;
            $(if let Some(slot) = cast_mut::<Option<$ty>, _>(&mut value) {
                *slot = Some($from(word));
            })*
            value
        }
    };
}

words! {
    u64: Unsigned, |v| v, |w| w;
    i64: Signed, |v| v as u64, |w| w as i64;
    u32: Unsigned, u64::from, |w| w as u32;
    i32: Signed, |v| v as u64, |w| w as i32;
    u16: Unsigned, u64::from, |w| w as u16;
    i16: Signed, |v| v as u64, |w| w as i16;
    u8: Unsigned, u64::from, |w| w as u8;
    i8: Signed, |v| v as u64, |w| w as i8;
    usize: Unsigned, |v| v as u64, |w| w as usize;
    isize: Signed, |v| v as u64, |w| w as isize;
    f64: F64, f64::to_bits, f64::from_bits;
    f32: F32, |v: f32| u64::from(v.to_bits()), |w| f32::from_bits(w as u32);
    bool: Bool, u64::from, |w| w != 0;
}
