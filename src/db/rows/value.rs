//! Postgres's text for a value, written as JSON that no client rounds or shifts.

use serde::de::IgnoredAny;

use crate::base::calendar;
use crate::base::escape::escape;
use crate::base::json;
use crate::db::rows::types::oid;

const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;
/// A double keeps any decimal of this many digits.
const SAFE_DIGITS: usize = 15;
/// Leaves room for the envelope under the nesting limits of clients.
const MAX_JSON_DEPTH: usize = 64;

/// Appends one value. Text that does not have its type's usual form becomes a string, so the
/// output is JSON whatever the server sends, once it is checked for UTF-8.
#[inline]
pub fn write(type_oid: u32, text: &[u8], out: &mut Vec<u8>) {
    match type_oid {
        oid::BOOL if text == b"t" => out.extend_from_slice(b"true"),
        oid::BOOL if text == b"f" => out.extend_from_slice(b"false"),
        oid::INT2 | oid::INT4 | oid::INT8 | oid::NUMERIC if is_exact(text) => {
            out.extend_from_slice(text);
        }
        oid::FLOAT4 | oid::FLOAT8 if is_number(text) => out.extend_from_slice(text),
        oid::JSON | oid::JSONB if is_embeddable(text) => {
            // The JSON is copied token by token, since a line break would end the message on stdio.
            json::tokens(text).for_each(|token| out.extend_from_slice(token));
        }
        oid::TIMESTAMP if let Some((_, fraction, b"")) = timestamp(text) => {
            write_instant(&text[..SHAPE.len()], fraction, b"\"", out);
        }
        oid::TIMESTAMPTZ if let Some((utc, fraction)) = in_utc(text) => {
            write_instant(&utc, fraction, b"Z\"", out);
        }
        _ => {
            out.push(b'"');
            escape(text, out);
            out.push(b'"');
        }
    }
}

/// One value by itself, as a read would give it.
pub fn raw(type_oid: u32, text: &str) -> Box<serde_json::value::RawValue> {
    let mut json = Vec::new();
    write(type_oid, text.as_bytes(), &mut json);
    serde_json::from_slice(&json).expect("a value is written as JSON")
}

/// Whether `text` is a JSON number that a client's double holds without rounding.
#[inline]
fn is_exact(text: &[u8]) -> bool {
    let Some((whole, fraction, exponent)) = split_number(text) else {
        return false;
    };
    if exponent.is_empty() && whole.len() + fraction.len() <= SAFE_DIGITS {
        return true;
    }
    let digits = || whole.iter().chain(fraction);
    let Some(first) = digits().position(|&digit| digit != b'0') else {
        return true;
    };
    let end = whole.len() + fraction.len() - digits().rev().take_while(|&&d| d == b'0').count();
    let value = str::from_utf8(text).ok().and_then(|text| text.parse::<f64>().ok());
    let is_integer = exponent.is_empty() && end <= whole.len();
    value.is_some_and(|value| {
        value.is_normal()
            && (end - first <= SAFE_DIGITS || is_integer && value.abs() <= MAX_SAFE_INTEGER)
    })
}

/// Whether `text` is a JSON number.
#[inline]
pub fn is_number(text: &[u8]) -> bool {
    split_number(text).is_some()
}

/// The digits of a JSON number before its point, after it, and in its exponent.
#[inline(always)]
fn split_number(text: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let (whole, rest) = digits(text.strip_prefix(b"-").unwrap_or(text))?;
    let (fraction, rest) = match rest {
        [b'.', rest @ ..] => digits(rest)?,
        _ => (&[][..], rest),
    };
    let (exponent, rest) = match rest {
        [b'e' | b'E', b'+' | b'-', rest @ ..] | [b'e' | b'E', rest @ ..] => digits(rest)?,
        _ => (&[][..], rest),
    };
    (rest.is_empty() && !matches!(whole, [b'0', _, ..])).then_some((whole, fraction, exponent))
}

/// Splits after one or more leading digits.
#[inline(always)]
fn digits(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let count = text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len());
    (count > 0).then(|| text.split_at(count))
}

/// Whether a string is what [`write`] makes of a JSON object or list that no client could take as it is.
pub fn is_json_as_string(text: &str) -> bool {
    text.starts_with(['{', '['])
        && serde_json::from_str::<IgnoredAny>(text).is_ok()
        && !is_embeddable(text.as_bytes())
}

fn is_embeddable(text: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(text).is_ok()
        && json::depth(text) <= MAX_JSON_DEPTH
        && json::tokens(text).all(|token| match token[0] {
            b'-' | b'0'..=b'9' => is_exact(token),
            // The type json admits half a surrogate pair, on which clients drop the whole message.
            b'"' if token.windows(2).any(|pair| pair == b"\\u") => {
                serde_json::from_slice::<String>(token).is_ok()
            }
            _ => true,
        })
}

const SHAPE: [u8; 19] = *b"0000-00-00 00:00:00";
/// Where year, month, day, hour, minute and second stand in [`SHAPE`].
const PARTS: [(usize, usize); 6] = [(0, 4), (5, 7), (8, 10), (11, 13), (14, 16), (17, 19)];

/// Splits an ISO timestamp into date and time, the fraction with its point, and what follows.
#[inline]
fn timestamp(text: &[u8]) -> Option<(&[u8; 19], &[u8], &[u8])> {
    let (clock, rest) = text.split_first_chunk()?;
    let fits = |(&byte, shape): (&u8, u8)| byte == shape || shape == b'0' && byte.is_ascii_digit();
    let fraction = rest.strip_prefix(b".").and_then(digits).map_or(0, |(run, _)| 1 + run.len());
    clock.iter().zip(SHAPE).all(fits).then(|| (clock, &rest[..fraction], &rest[fraction..]))
}

/// The session keeps its own time zone, so the printed offset is taken off here.
#[inline]
fn in_utc(text: &[u8]) -> Option<([u8; 19], &[u8])> {
    // The first and last instants of years 1 to 9999 lie outside those years in some zones.
    let (text, year) = match (text.strip_suffix(b" BC"), text.starts_with(b"10000-")) {
        (Some(rest), false) if rest.starts_with(b"0001-") => (rest, Some(0)),
        (None, true) => (&text[1..], Some(10_000)),
        _ => (text, None),
    };
    let (clock, fraction, zone) = timestamp(text)?;
    let (sign, offset) = match zone {
        b"+00" if year.is_none() => return Some((*clock, fraction)),
        [b'+', offset @ ..] => (1, offset),
        [b'-', offset @ ..] => (-1, offset),
        _ => return None,
    };
    let mut local = PARTS.map(|(start, end)| decimal(&clock[start..end]));
    local[0] = year.unwrap_or(local[0]);
    let mut seconds = calendar::join(local);
    for (part, unit) in offset.splitn(3, |&byte| byte == b':').zip([3600, 60, 1]) {
        let (part @ [_, _], []) = digits(part)? else {
            return None;
        };
        seconds -= sign * unit * decimal(part);
    }
    let parts = calendar::split(seconds);
    let mut utc = SHAPE;
    for (mut part, (start, end)) in parts.into_iter().zip(PARTS) {
        for digit in utc[start..end].iter_mut().rev() {
            *digit += part.rem_euclid(10) as u8;
            part /= 10;
        }
    }
    (1..=9999).contains(&parts[0]).then_some((utc, fraction))
}

fn decimal(digits: &[u8]) -> i64 {
    digits.iter().fold(0, |value, digit| value * 10 + i64::from(digit - b'0'))
}

#[inline]
fn write_instant(clock: &[u8], fraction: &[u8], end: &[u8], out: &mut Vec<u8>) {
    let mut quoted = [b'"'; 1 + SHAPE.len()];
    quoted[1..].copy_from_slice(clock);
    quoted[11] = b'T';
    for piece in [&quoted, fraction, end] {
        out.extend_from_slice(piece);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(type_oid: u32, text: &str) -> String {
        let mut out = Vec::new();
        write(type_oid, text.as_bytes(), &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn numbers_are_strings_where_a_double_would_round_them() {
        let (huge, tiny) = (format!("1{}", "0".repeat(309)), format!("0.{}1", "0".repeat(320)));
        for text in ["19.90", "-9007199254740991", "10000000000000000", "0.00000000000000000000"] {
            assert_eq!(json(oid::NUMERIC, text), text);
        }
        for text in ["9007199254740992", "0.1234567890123456", "NaN", "01", "1.", &huge, &tiny] {
            assert_eq!(json(oid::NUMERIC, text), format!("\"{text}\""));
        }
    }

    #[test]
    fn json_is_embedded_unless_a_client_would_misread_it() {
        assert_eq!(json(oid::JSON, "{\"a b\":\n [1e3, \"\\u00e9\"]}"), r#"{"a b":[1e3,"\u00e9"]}"#);
        let deep = format!("{}{}", "[".repeat(65), "]".repeat(65));
        for text in ["[9007199254740993]", "1e400", r#""\ud800""#, "{", &deep] {
            assert_eq!(json(oid::JSON, text), serde_json::to_string(text).unwrap());
        }
    }

    #[test]
    fn instants_move_to_utc() {
        for (text, utc) in [
            ("2024-03-01 00:15:00.5+05:30", "2024-02-29T18:45:00.5Z"),
            ("1879-12-31 23:59:59-00:25:21", "1880-01-01T00:25:20Z"),
            ("0001-12-31 19:03:58-04:56:02 BC", "0001-01-01T00:00:00Z"),
            ("10000-01-01 08:59:59+09", "9999-12-31T23:59:59Z"),
            ("10000-01-01 00:00:00+00", "10000-01-01 00:00:00+00"),
            ("9999-12-31 23:00:00-05", "9999-12-31 23:00:00-05"),
            ("0044-03-15 12:00:00+00 BC", "0044-03-15 12:00:00+00 BC"),
        ] {
            assert_eq!(json(oid::TIMESTAMPTZ, text), format!("\"{utc}\""));
        }
    }
}
