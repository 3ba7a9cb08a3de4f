//! JSON that is known to read back as the value that it was made from.
//!
//! JSON loses much of what serde can say: `Some(None)` and `Some(NaN)` become `None`, and an untagged
//! enum may come back as another variant. What is lost depends on the type's `Deserialize` too, so the
//! only full check is to decode the text, and compare the two values as serde sees them.

use super::digest::Digest;
use serde::de::DeserializeOwned;
use serde::ser::{Error as _, Serialize};
use serde_json::{Error, Result};
use std::mem::discriminant;

pub(super) fn encode<T: Serialize + DeserializeOwned>(value: &T) -> Result<Vec<u8>> {
    let (text, sent) = (serde_json::to_vec(value)?, Digest::of(value)?);
    // Two untagged variants may look alike to serde. At least the outermost enum can be asked.
    let is_same = |copy: &T| {
        discriminant(copy) == discriminant(value)
            && Digest::of(copy).is_ok_and(|it| it.hash == sent.hash)
    };
    let fault = match serde_json::from_slice::<T>(&text) {
        Ok(copy) if is_same(&copy) => return Ok(text),
        _ if sent.has_non_finite_float => "JSON has no NaN or infinity".into(),
        Ok(_) => "it would arrive as another value, as does `Some(None)` in JSON, or an untagged \
                  variant that looks like an earlier one"
            .into(),
        Err(error) => format!("its JSON cannot be read back: {error}"),
    };
    Err(Error::custom(fault))
}
