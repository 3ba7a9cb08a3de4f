//! The seed's random streams. They are separate, so that drawing from one never shifts another.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Schedule,
    Choices,
    User,
    Nearby,
    /// One for each request to the system's generator.
    System(u64),
}

pub(crate) struct Random {
    seed: u64,
    stream: u64,
    /// Made on first use, since most runs leave most streams alone.
    generator: Option<Box<ChaCha8Rng>>,
}

impl Random {
    pub(crate) fn new(seed: u64, stream: Stream) -> Self {
        let stream = match stream {
            Stream::Schedule => 0,
            Stream::Choices => 1,
            Stream::User => 2,
            Stream::Nearby => 3,
            Stream::System(request) => request | 1 << 63,
        };
        Self { seed, stream, generator: None }
    }

    #[inline(always)]
    fn generator(&mut self) -> &mut ChaCha8Rng {
        #[cold]
        fn start(seed: u64, stream: u64) -> Box<ChaCha8Rng> {
            let mut generator = Box::new(ChaCha8Rng::seed_from_u64(seed));
            generator.set_stream(stream);
            generator
        }
        self.generator.get_or_insert_with(|| start(self.seed, self.stream))
    }

    pub(crate) fn next(&mut self) -> u64 {
        self.generator().next_u64()
    }

    pub(crate) fn fill(&mut self, buffer: &mut [u8]) {
        self.generator().fill_bytes(buffer);
    }

    /// In `0..bound`, which must fit 32 bits.
    #[inline]
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        ((u64::from(self.generator().next_u32()) * bound as u64) >> 32) as usize
    }

    #[inline]
    pub(crate) fn chance(&mut self, probability: f64) -> bool {
        f64::from(self.generator().next_u32()) < probability * 4_294_967_296.0
    }

    /// Above 0, and at most 1.
    #[inline]
    pub(crate) fn fraction(&mut self) -> f32 {
        (self.generator().next_u32() as f32 + 1.0) / 4_294_967_296.0
    }

    pub(crate) fn one_of<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    /// `None` if nothing has any weight.
    pub(crate) fn weighted<'a, T>(
        &mut self,
        options: &'a [T],
        weight: impl Fn(&T) -> usize,
    ) -> Option<&'a T> {
        let (lot, mut sum) = (self.below(options.iter().map(&weight).sum()), 0);
        options.iter().find(|option| {
            sum += weight(option);
            sum > lot
        })
    }
}

#[inline(always)]
fn fold(x: u64, y: u64) -> u64 {
    let product = u128::from(x) * u128::from(y);
    product as u64 ^ (product >> 64) as u64
}

/// A number that looks random, and has nothing in common with those of nearby ones.
#[inline(always)]
pub(super) fn scramble(a: u64) -> u64 {
    fold(a ^ 0x243f_6a88_85a3_08d3, 0x9e37_79b9_7f4a_7c15)
}

/// Folds two numbers into one that looks random.
#[inline]
pub(crate) fn mix(a: u64, b: u64) -> u64 {
    fold(scramble(a) ^ b, 0xd6e8_feb8_6659_fd93)
}

pub(crate) fn mix_text(a: u64, text: &str) -> u64 {
    text.bytes().fold(a, |hash, byte| mix(hash, byte.into()))
}
