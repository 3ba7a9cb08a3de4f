//! The window that a client gives each stream, which hyper does not tell.

use super::preface::PREFACE;
use super::tap::HEADER_SIZE;

const DEFAULT: usize = 65_535;
const INITIAL_WINDOW_SIZE: [u8; 2] = [0, 4];
const SETTING_SIZE: usize = 6;
/// Room for many more settings than there are.
const LONGEST_OPENING: usize = 256;

/// The start of what a client sends: the preface, and then a SETTINGS frame.
#[derive(Default)]
pub(super) struct Opening(Vec<u8>);

impl Opening {
    /// Takes the next bytes, and gives the window once it is known.
    pub(super) fn follow(&mut self, bytes: &[u8]) -> Option<usize> {
        self.0.extend(bytes.iter().take(LONGEST_OPENING - self.0.len()));
        let (header, rest) = self.0.get(PREFACE.len()..)?.split_first_chunk::<HEADER_SIZE>()?;
        let length = u32::from_be_bytes([0, header[0], header[1], header[2]]) as usize;
        if rest.len() < length && self.0.len() < LONGEST_OPENING {
            return None;
        }
        let (settings, _) = rest[..length.min(rest.len())].as_chunks::<SETTING_SIZE>();
        let window = settings.iter().rfind(|setting| setting.starts_with(&INITIAL_WINDOW_SIZE));
        Some(window.map_or(DEFAULT, |&[_, _, value @ ..]| u32::from_be_bytes(value) as usize))
    }
}
