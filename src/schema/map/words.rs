//! Names and questions as words, in forms that forgive case, plurals and English endings.

pub use crate::base::words::split;

pub fn lowercase(text: &str) -> Vec<String> {
    split(text).map(str::to_lowercase).collect()
}

/// Reduces a singular and its English plural to the same text.
pub fn stem(word: &str) -> String {
    let mut word = String::from(match word {
        "people" => "person",
        "children" => "child",
        "shelves" => "shelf",
        "quizzes" => "quiz",
        "diagnosis" => "diagnos",
        "analysis" => "analys",
        _ => word,
    });
    // `statuses` loses all three and `status` the last; `address` keeps its double s.
    for ending in ['s', 'e', 's'] {
        if word.len() > 2 && word.ends_with(ending) && !word.ends_with("ss") {
            word.pop();
        }
    }
    if word.len() > 2 && word.ends_with('y') {
        word.pop();
        word.push('i');
    }
    word
}

/// Each ending of a [`stem`], with the fewest letters that have to stay.
const ENDINGS: [(&str, usize); 15] = [
    ("ation", 5),
    ("ment", 3),
    ("ated", 5),
    ("ion", 5),
    ("ing", 3),
    ("iti", 5),
    ("anc", 5),
    ("ant", 5),
    ("ed", 3),
    ("er", 4),
    ("or", 4),
    ("al", 5),
    ("iv", 4),
    ("li", 4),
    ("at", 5),
];

/// Reduces the stems of words of one family, such as `deployed` and `deployment`, to the same text.
pub fn root(word: &str) -> String {
    let cut =
        |(ending, least): &(&str, usize)| word.strip_suffix(ending).filter(|it| it.len() >= *least);
    let mut root = stem(ENDINGS.iter().find_map(cut).unwrap_or(word));
    // `shipped` has doubled the last letter of `ship`.
    if let [.., before, last] = root.as_bytes()
        && before == last
        && last.is_ascii_alphabetic()
        && root.len() > 3
    {
        root.pop();
    }
    root
}

/// Whether `short` could stand for `word`, as `addr`, `dept` and `qty` do.
pub fn abbreviates(short: &str, word: &str) -> bool {
    let (Some(start), true) = (short.get(..3), short.len() + 2 <= word.len()) else { return false };
    let mut letters = word.bytes();
    let has_no_vowel = || short.bytes().skip(1).all(|letter| !b"aeiou".contains(&letter));
    short.as_bytes()[0] == word.as_bytes()[0]
        && (word.starts_with(start) || has_no_vowel())
        && short.bytes().all(|letter| letters.any(|other| other == letter))
}

/// A number that stands for a word's stem, so that many values can be compared with a question.
pub fn fingerprint(word: &str) -> u32 {
    let mut hasher = std::hash::DefaultHasher::new();
    std::hash::Hash::hash(&stem(&word.to_lowercase()), &mut hasher);
    std::hash::Hasher::finish(&hasher) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_of_one_family_share_a_root() {
        for [a, b] in [
            ["deployed", "deployments"],
            ["shipping", "shipped"],
            ["located", "locations"],
            ["paying", "payment"],
            ["notified", "notify"],
        ] {
            assert_eq!(root(&stem(a)), root(&stem(b)), "{a} and {b}");
        }
        assert_ne!(root(&stem("station")), root(&stem("state")));
    }

    #[test]
    fn names_split_at_punctuation_and_capitals() {
        assert_eq!(
            lowercase("APIKeys of_shortURLs, ÉLÈVES"),
            ["api", "keys", "of", "short", "urls", "élèves"]
        );
    }
}
