//! Exact comparison of decimal numbers, so that no value slips past a bound by rounding.

use std::cmp::Ordering;

/// `sign` × 0.`digits` × 10^`exponent`, with no zero at either end of `digits`.
#[derive(Debug, PartialEq, Eq)]
pub struct Decimal {
    sign: i8,
    exponent: i64,
    digits: String,
}

impl Decimal {
    pub fn parse(text: &str) -> Option<Self> {
        let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        let (mantissa, power) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = format!("{whole}{fraction}");
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let significant = all.trim_start_matches('0');
        let power = i64::from(power.parse::<i32>().ok()?);
        let exponent = power + significant.len() as i64 - fraction.len() as i64;
        let (sign, exponent) = if significant.is_empty() { (0, 0) } else { (sign, exponent) };
        Some(Self { sign, exponent, digits: significant.trim_end_matches('0').into() })
    }

    pub fn integer(&self) -> Option<i128> {
        let zeros = u32::try_from(self.exponent - self.digits.len() as i64).ok()?;
        let digits: i128 = format!("0{}", self.digits).parse().ok()?;
        Some(digits.checked_mul(10_i128.checked_pow(zeros)?)? * i128::from(self.sign))
    }
}

/// Respells each whole number as an integer, in one value or in the text of a list or an array:
/// `{3.0,1e3,3.5}` becomes `{3,1000,3.5}`. Many clients have only floats, and send 3 as `3.0`.
pub fn whole_numbers(text: &str) -> String {
    let is_delimiter = |c: char| "[]{},\"".contains(c) || c.is_ascii_whitespace();
    let mut respelt = String::with_capacity(text.len());
    for piece in text.split_inclusive(is_delimiter) {
        let word = piece.trim_end_matches(is_delimiter);
        match Decimal::parse(word).and_then(|number| number.integer()) {
            Some(integer) => respelt.extend([&integer.to_string(), &piece[word.len()..]]),
            None => respelt.push_str(piece),
        }
    }
    respelt
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let size = (self.exponent, &self.digits).cmp(&(other.exponent, &other.digits));
        self.sign.cmp(&other.sign).then(if self.sign < 0 { size.reverse() } else { size })
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_is_exact() {
        let rising =
            ["-10", "-9.5", "-1e-9", "-0.0", "0.05", "720", "720.00000000000000001", "1E3"];
        assert!(rising.map(|text| Decimal::parse(text).unwrap()).is_sorted_by(|a, b| a < b));
        assert_eq!(Decimal::parse("0720.0"), Decimal::parse("7.2e2"));
    }

    #[test]
    fn only_numbers_parse_and_only_whole_ones_are_integers() {
        assert!(["", "NaN", "0x10", "1e", " 1"].iter().all(|text| Decimal::parse(text).is_none()));
        let integer = |text| Decimal::parse(text).unwrap().integer();
        assert_eq!(
            ["-5.0", "1e3", "0", "1.5", "1e99"].map(integer),
            [Some(-5), Some(1000), Some(0), None, None]
        );
    }
}
