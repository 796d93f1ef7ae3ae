//! Random choices for property tests.

/// A linear congruential generator, so that a seed names one run for good.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) % bound
    }

    pub fn pick<const N: usize>(&mut self, choices: [&'static str; N]) -> &'static str {
        choices[self.below(N as u64) as usize]
    }
}
