//! Numbers as people write them.

/// Marks that only ever stand between thousands.
const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// Where a number's digits lie, apart from the zeros at either end. Zero has none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Digits {
    /// How many places it takes before the point, and after it. For 1200 that is 4 and -2.
    pub whole: i64,
    pub scale: i64,
}

impl Digits {
    pub fn count(self) -> i64 {
        self.whole + self.scale
    }
}

/// Appends the number as Postgres reads it. `None` if the text is no number with that decimal mark.
pub fn read(text: &str, has_decimal_comma: bool, out: &mut String) -> Option<Option<Digits>> {
    let (mark, group_mark) = if has_decimal_comma { (b',', '.') } else { (b'.', ',') };
    let (is_negative, text) = without_sign(text);
    let (text, power) = split(text, |byte| byte | 0x20 == b'e');
    let (whole, fraction) = split(text, |byte| byte == mark);
    out.extend(is_negative.then_some('-'));
    let start = out.len();
    match is_digits(whole) {
        true => out.push_str(whole),
        false => append_groups(whole, group_mark, out)?,
    }
    let (whole, fraction) = (out[start..].trim_start_matches('0'), fraction.unwrap_or_default());
    if !is_digits(fraction) || out.len() == start && fraction.is_empty() {
        return None;
    }
    let zeros = |text: &str, rest: &str| (text.len() - rest.len()) as i64;
    let shift = i64::from(power.map_or(Ok(0), str::parse::<i16>).ok()?);
    let before = match whole.len() {
        0 => -zeros(fraction, fraction.trim_start_matches('0')),
        length => length as i64,
    };
    let after = match fraction.trim_end_matches('0').len() {
        0 => -zeros(whole, whole.trim_end_matches('0')),
        length => length as i64,
    };
    let is_zero = whole.is_empty() && after == 0;
    out.extend([".", fraction].into_iter().filter(|_| !fraction.is_empty()));
    out.extend(power.into_iter().flat_map(|power| ["e", power]));
    Some((!is_zero).then_some(Digits { whole: before + shift, scale: after - shift }))
}

/// An amount without the symbol of its currency, which starts with `symbol`. `None` if it names another.
pub fn without_currency(text: &str, symbol: char) -> Option<String> {
    let is_of_number =
        |it: char| it.is_ascii_digit() || ".,+-−()".contains(it) || GROUP_MARKS.contains(&it);
    let first = text.find(|it| !is_of_number(it));
    let Some(start) = first else { return Some(text.into()) };
    let end = text[start..].find(is_of_number).map_or(text.len(), |length| start + length);
    let has_digit = |part: &str| part.contains(|it: char| it.is_ascii_digit());
    let (before, after) = (text[..start].trim_end(), text[end..].trim_start());
    let is_at_an_end = !has_digit(before) || !has_digit(after);
    (text[start..].starts_with(symbol) && is_at_an_end).then(|| [before, after].concat())
}

/// Accountants put a negative number in brackets, or its sign behind it.
fn without_sign(text: &str) -> (bool, &str) {
    let negative = text
        .strip_prefix(['-', '−'])
        .or_else(|| text.strip_suffix('-'))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    (negative.is_some(), negative.or(text.strip_prefix('+')).unwrap_or(text))
}

fn split(text: &str, is_mark: impl Fn(u8) -> bool) -> (&str, Option<&str>) {
    text.bytes().position(is_mark).map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn append_groups(whole: &str, group_mark: char, out: &mut String) -> Option<()> {
    let mark = whole.chars().find(|it| *it == group_mark || GROUP_MARKS.contains(it))?;
    let (first, rest) = whole.split_once(mark)?;
    let is_first = (1..=3).contains(&first.len()) && is_digits(first) && !first.starts_with('0');
    let are_groups = rest.split(mark).all(|it| it.len() == 3 && is_digits(it));
    (is_first && are_groups).then(|| out.extend(whole.split(mark)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_has_one_reading_for_each_mark_or_none() {
        #[rustfmt::skip]
        let cases = [
            ("1,234", "1234", "1.234"), ("1.234,5", "", "1234.5"), ("0.125", "0.125", ""), ("(1 200)", "-1200", "-1200"),
            ("12,34,5", "", ""), ("1.5E-3", "1.5e-3", ""), ("5-", "-5", "-5"), ("-", "", ""), (".", "", ""), ("e5", "", ""),
        ];
        for (text, point, comma) in cases {
            let readings = [false, true].map(|has_comma| {
                let mut out = String::new();
                read(text, has_comma, &mut out).map(|_| out).unwrap_or_default()
            });
            assert_eq!(readings, [point, comma], "{text}");
        }
    }

    #[test]
    fn zeros_at_the_ends_take_no_place() {
        let places =
            |text| read(text, false, &mut String::new()).unwrap().map(|it| (it.whole, it.scale));
        let expected = [Some((4, -2)), Some((-1, 2)), Some((3, 0)), None];
        assert_eq!(["01200", "0.050", "1.25e2", "0.00"].map(places), expected);
    }
}
