//! The rules that changed between Quarkus releases.

/// The Quarkus release whose dispatch rules apply. The default is the latest.
///
/// | Before | The rule was |
/// |---|---|
/// | 3.35 | a transactional route runs on a worker |
/// | 3.10 | a synchronous consumer runs on the event loop |
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Profile(u16, u16);

impl Profile {
    /// The newest rules that this version of Reloop knows.
    pub const LATEST: Self = Self(u16::MAX, u16::MAX);

    /// The rules of Quarkus `major.minor`.
    pub const fn quarkus(major: u16, minor: u16) -> Self {
        Self(major, minor)
    }

    #[cfg(feature = "http")]
    pub(super) fn transactional_route_blocks(self) -> bool {
        self < Self(3, 35)
    }

    pub(super) fn synchronous_consumer_blocks(self) -> bool {
        self >= Self(3, 10)
    }
}

impl Default for Profile {
    fn default() -> Self {
        Self::LATEST
    }
}
