//! As much DER as a certificate needs. Malformed input gives `None`.

pub(super) const BOOLEAN: u8 = 0x01;
pub(super) const INTEGER: u8 = 0x02;
pub(super) const BIT_STRING: u8 = 0x03;
pub(super) const OCTET_STRING: u8 = 0x04;
pub(super) const OID: u8 = 0x06;
pub(super) const SEQUENCE: u8 = 0x30;
const UTC_TIME: u8 = 0x17;
const GENERALIZED_TIME: u8 = 0x18;

#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    pub(super) tag: u8,
    pub(super) contents: &'a [u8],
    /// With the tag and the length.
    pub(super) whole: &'a [u8],
}

/// The elements still to be read.
pub(super) struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Reader<'a> {
    /// Steps into the next element if it has this tag, and otherwise stays.
    pub(super) fn enter(&mut self, tag: u8) -> Option<Self> {
        Some(Self(self.element(tag)?.contents))
    }

    /// The next element if it has this tag.
    pub(super) fn element(&mut self, tag: u8) -> Option<Element<'a>> {
        if self.0.first() == Some(&tag) { self.any() } else { None }
    }

    /// All that is left, which must be whole elements.
    pub(super) fn rest(mut self) -> Option<Vec<Element<'a>>> {
        let elements = std::iter::from_fn(|| self.any()).collect();
        self.0.is_empty().then_some(elements)
    }

    /// The next element, whatever its tag. A first length byte under 0x80 is the length itself.
    /// One above says how many bytes the length takes, and three are enough for any certificate.
    pub(super) fn any(&mut self) -> Option<Element<'a>> {
        let (&[tag, first], rest) = self.0.split_first_chunk()?;
        let (length, rest) = match first {
            ..=0x7f => (first.into(), rest),
            0x81..=0x83 => {
                let (digits, rest) = rest.split_at_checked((first - 0x80).into())?;
                (digits.iter().fold(0, |length, &digit| length << 8 | usize::from(digit)), rest)
            }
            _ => return None,
        };
        let (contents, rest) = rest.split_at_checked(length)?;
        let whole = &self.0[..self.0.len() - rest.len()];
        self.0 = rest;
        Some(Element { tag, contents, whole })
    }

    /// A bit string of whole bytes.
    pub(super) fn bytes(&mut self) -> Option<&'a [u8]> {
        self.element(BIT_STRING)?.contents.strip_prefix(&[0])
    }

    /// An optional boolean that defaults to false.
    pub(super) fn flag(&mut self) -> bool {
        self.element(BOOLEAN).is_some_and(|flag| flag.contents != [0])
    }

    /// A time, in seconds since 1970. Earlier ones give 0.
    pub(super) fn time(&mut self) -> Option<u64> {
        let Element { tag, contents, .. } = self.any()?;
        let digits = contents.strip_suffix(b"Z").filter(|it| it.iter().all(u8::is_ascii_digit))?;
        let (pairs, []) = digits.as_chunks::<2>() else { return None };
        let numbers: Vec<_> = pairs
            .iter()
            .map(|[tens, ones]| i64::from((tens - b'0') * 10 + (ones - b'0')))
            .collect();
        let (year, rest) = match (tag, &numbers[..]) {
            (UTC_TIME, [year @ ..50, rest @ ..]) => (2000 + year, rest),
            (UTC_TIME, [year, rest @ ..]) => (1900 + year, rest),
            (GENERALIZED_TIME, [century, year, rest @ ..]) => (century * 100 + year, rest),
            _ => return None,
        };
        let &[month @ 1..=12, day @ 1..=31, hour @ ..24, minute @ ..60, second @ ..60] = rest
        else {
            return None;
        };
        // Years are taken to start in March, so that the leap day comes last. Then
        // `(153 * month + 2) / 5` is the days before a month, and 1 January 1970 is day 719,469.
        let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
        let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day;
        let seconds = (days - 719_469) * 86_400 + hour * 3600 + minute * 60 + second;
        Some(seconds.try_into().unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_become_unix_seconds() {
        for (tag, text, expected) in [
            (UTC_TIME, "700101000000Z", Some(0)),
            (UTC_TIME, "500101000000Z", Some(0)),
            (UTC_TIME, "240229134501Z", Some(1_709_214_301)),
            (UTC_TIME, "491231235959Z", Some(2_524_607_999)),
            (GENERALIZED_TIME, "21000301000000Z", Some(4_107_542_400)),
            (GENERALIZED_TIME, "99991231235959Z", Some(253_402_300_799)),
            (GENERALIZED_TIME, "240229134501Z", None),
            (UTC_TIME, "241329134501Z", None),
            (UTC_TIME, "240229134501+0100", None),
        ] {
            let der = [&[tag, text.len() as u8], text.as_bytes()].concat();
            assert_eq!(Reader(&der).time(), expected, "{text}");
        }
    }

    #[test]
    fn a_length_past_the_end_is_malformed() {
        for der in [&[4, 2, 0][..], &[4, 0x82, 1], &[4, 0x80, 0, 0], &[4, 0x84, 255, 255, 255, 255]]
        {
            assert!(Reader(der).rest().is_none(), "{der:?}");
        }
    }
}
