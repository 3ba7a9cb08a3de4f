//! Source locations in a trace.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::panic::Location;
use std::sync::Arc;

/// A place in the source, shown and stored as `file:line`.
///
/// Sites take no part in hashing or equality: moving code does not change the course of a run.
#[derive(Clone)]
pub struct Site(Repr);

#[derive(Clone)]
enum Repr {
    Live(&'static Location<'static>),
    Stored(Arc<String>),
}

impl Site {
    /// Where the calling function was called from.
    #[track_caller]
    pub fn caller() -> Self {
        Location::caller().into()
    }
}

impl From<&'static Location<'static>> for Site {
    #[inline]
    fn from(location: &'static Location<'static>) -> Self {
        Self(Repr::Live(location))
    }
}

impl From<String> for Site {
    fn from(text: String) -> Self {
        Self(Repr::Stored(Arc::new(text)))
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::Live(location) => write!(f, "{}:{}", location.file(), location.line()),
            Repr::Stored(text) => f.write_str(text),
        }
    }
}

impl fmt::Debug for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Hash for Site {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl PartialEq for Site {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Site {}

impl Serialize for Site {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Site {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}
