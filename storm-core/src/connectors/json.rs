//! JSON into structs that borrow their text, even where it has escapes.

use std::cell::OnceCell;

use serde::Deserialize;
use serde_json::Value;

/// Reads `json`. Text with escapes cannot be borrowed from it, and is borrowed from `spare`.
#[inline]
pub(super) fn decode<'a, T: Deserialize<'a>>(
    json: &'a [u8],
    spare: &'a OnceCell<Value>,
) -> Result<T, String> {
    let json = std::str::from_utf8(json).map_err(|error| format!("it is not UTF-8: {error}"))?;
    let json = json.strip_prefix('\u{feff}').unwrap_or(json);
    let decoded = match serde_json::from_str(json) {
        Err(error) if error.is_data() && json.contains('\\') => {
            serde_json::from_str(json).and_then(|value| T::deserialize(spare.get_or_init(|| value)))
        }
        decoded => decoded,
    };
    decoded.map_err(|error| error.to_string())
}
