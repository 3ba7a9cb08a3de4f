//! The seed's random streams. They are separate, so that drawing from one never shifts another.

use rand_chacha::ChaCha8Rng;
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

/// The numbers that the scenario itself draws. A stored schedule counts on them, so a seed must give
/// the same ones in every release.
pub(crate) struct ScenarioRandom(ChaCha8Rng);

impl ScenarioRandom {
    fn new(seed: u64, stream: u64) -> Self {
        let mut generator = ChaCha8Rng::seed_from_u64(seed);
        generator.set_stream(stream);
        Self(generator)
    }

    /// Behind Reloop's own functions.
    pub(crate) fn of_user(seed: u64) -> Self {
        Self::new(seed, 2)
    }

    /// For one request to the system's generator.
    pub(crate) fn of_system(seed: u64, request: u64) -> Self {
        Self::new(seed, request | 1 << 63)
    }

    pub(crate) fn next(&mut self) -> u64 {
        self.0.next_u64()
    }

    pub(crate) fn fill(&mut self, buffer: &mut [u8]) {
        self.0.fill_bytes(buffer);
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Schedule,
    Choices,
    Nearby,
}

/// The numbers that the search draws, several for each decision.
pub(crate) struct Random(SplitMix64);

impl Random {
    pub(crate) fn new(seed: u64, stream: Stream) -> Self {
        Self(SplitMix64::seed_from_u64(mix(seed, stream as u64)))
    }

    #[inline(always)]
    pub(crate) fn next(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// In `0..bound`, which must fit 32 bits.
    #[inline]
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        (((self.next() >> 32) * bound as u64) >> 32) as usize
    }

    #[inline]
    pub(crate) fn chance(&mut self, probability: f64) -> bool {
        f64::from((self.next() >> 32) as u32) < probability * 4_294_967_296.0
    }

    /// Above 0, and nearly exponentially distributed, in no particular unit. A float's bits are
    /// close to its logarithm, which would take libm longer than the rest of a decision.
    #[inline(always)]
    pub(super) fn waiting_time(&mut self) -> f32 {
        const WHOLE: f32 = 4_294_967_296.0;
        let part = (self.next() >> 32) as u32 as f32 + 1.0;
        (WHOLE.to_bits() - part.to_bits() + 1) as f32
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
        let (mut chosen, mut sum) = (None, 0);
        for option in options {
            let weight = weight(option);
            sum += weight;
            if self.below(sum) < weight {
                chosen = Some(option);
            }
        }
        chosen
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
