//! Suggestions for a misspelt name.

/// No name that we know is longer, and the cost of a comparison grows with the length.
const MAX_NAME_BYTES: usize = 256;
const MAX_SUGGESTIONS: usize = 3;
/// Shorter text is part of too many names to say anything.
const MIN_SUBSTRING: usize = 3;

/// The known names that `wanted` may have meant, best first. Case is ignored.
pub fn nearest<'a>(wanted: &str, known: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let Some(wanted) = Folded::new(wanted) else { return Vec::new() };
    let mut near: Vec<(usize, &str)> = known
        .into_iter()
        .filter_map(|name| Some((wanted.distance_if_near(&Folded::new(name)?)?, name)))
        .collect();
    near.sort();
    near.dedup();
    near.into_iter().take(MAX_SUGGESTIONS).map(|(_, name)| name).collect()
}

struct Folded {
    text: String,
    chars: Vec<char>,
}

impl Folded {
    fn new(name: &str) -> Option<Self> {
        (1..=MAX_NAME_BYTES).contains(&name.len()).then(|| {
            let text = name.to_lowercase();
            Self { chars: text.chars().collect(), text }
        })
    }

    fn distance_if_near(&self, other: &Self) -> Option<usize> {
        let (short, long) =
            if self.chars.len() <= other.chars.len() { (self, other) } else { (other, self) };
        let extra = long.chars.len() - short.chars.len();
        if short.chars.len() >= MIN_SUBSTRING && long.text.contains(&short.text) {
            return Some(extra);
        }
        let allowed = (long.chars.len() / 3).min(3);
        if extra > allowed {
            return None;
        }
        Some(edit_distance(&short.chars, &long.chars)).filter(|&distance| distance <= allowed)
    }
}

/// Counts insertions, deletions, replacements and swaps of neighbours.
fn edit_distance(a: &[char], b: &[char]) -> usize {
    let mut row: Vec<usize> = (0..=b.len()).collect();
    let (mut previous, mut before_previous) = (row.clone(), row.clone());
    for i in 0..a.len() {
        std::mem::swap(&mut before_previous, &mut previous);
        std::mem::swap(&mut previous, &mut row);
        row[0] = i + 1;
        for j in 0..b.len() {
            let replaced = previous[j] + usize::from(a[i] != b[j]);
            row[j + 1] = replaced.min(previous[j + 1] + 1).min(row[j] + 1);
            if i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j] {
                row[j + 1] = row[j + 1].min(before_previous[j - 1] + 1);
            }
        }
    }
    row[b.len()]
}

#[cfg(test)]
mod tests {
    use super::nearest;

    #[test]
    fn suggests_only_what_is_near() {
        let known = ["where", "rows", "write_rows", "invoice", "invoice_line", "id", "Größe"];
        let huge = "invoice".repeat(100_000);
        let cases: [(&str, &[&str]); 10] = [
            ("wher", &["where"]),
            ("WHERE", &["where"]),
            ("rwos", &["rows"]),
            ("row", &["rows", "write_rows"]),
            ("invoices", &["invoice"]),
            ("größen", &["Größe"]),
            ("xy", &[]),
            ("customer", &[]),
            ("", &[]),
            (&huge, &[]),
        ];
        for (wanted, expected) in cases {
            assert_eq!(nearest(wanted, known), expected, "{wanted:.20}");
        }
    }

    #[test]
    fn gives_at_most_three_distinct_names() {
        let known = ["log_2024", "log", "log", "logs", "log_old"];
        assert_eq!(nearest("Log", known), ["log", "logs", "log_old"]);
    }
}
