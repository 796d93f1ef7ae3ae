//! Finds the characters that a reader would not see for what they are.

/// Copies `text`, and has `spell` write each character that could start a line of its own, steer
/// a terminal, reorder the text or hide in it.
pub fn spell_out(text: &str, spell: impl Fn(char, &mut String)) -> String {
    let mut copy = String::with_capacity(text.len());
    let (mut characters, mut before) = (text.chars().peekable(), ' ');
    while let Some(character) = characters.next() {
        let after = characters.peek().copied().unwrap_or(' ');
        if is_unseen(character) && !belongs_between(before, character, after) {
            spell(character, &mut copy);
            before = ' ';
        } else {
            copy.push(character);
            before = character;
        }
    }
    copy
}

/// Unicode's controls, format characters and default ignorable code points, and whatever is drawn
/// as a space without being one. Postgres reads a no-break space as a letter, so with one after
/// `WHERE`, `DELETE FROM t WHERE expired` gives the table an alias and deletes every row.
fn is_unseen(character: char) -> bool {
    character.is_control()
        || character.is_whitespace() && character != ' '
        || is_number_sign(character)
        || matches!(character,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{2800}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}'
            | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fffc}' | '\u{13430}'..='\u{1343f}'
            | '\u{1bca0}'..='\u{1bca3}' | '\u{1d159}' | '\u{1d173}'..='\u{1d17a}'
            | '\u{e0000}'..='\u{e0fff}')
}

/// Whether ordinary writing needs the character here, as Persian needs a non-joiner inside a word.
/// None of these places is beside a letter of SQL's keywords, and none takes a run of them.
fn belongs_between(before: char, character: char, after: char) -> bool {
    let shapes_a_word = is_shaped(before) && !after.is_ascii_alphanumeric();
    match character {
        '\u{200c}' | '\u{180b}'..='\u{180f}' => shapes_a_word,
        '\u{200d}' => {
            shapes_a_word || (is_picture(before) || before == '\u{fe0f}') && is_picture(after)
        }
        // These choose between the text and the emoji form of a picture or a keycap.
        '\u{fe0e}' | '\u{fe0f}' => {
            is_picture(before) || matches!(before, '0'..='9' | '#' | '*') && after == '\u{20e3}'
        }
        '\u{e0100}'..='\u{e011f}' => is_east_asian(before),
        '\u{3000}' => is_east_asian(before) && is_east_asian(after),
        _ => is_number_sign(character) && is_shaped(after),
    }
}

/// The format characters that are drawn around the digits or letters after them.
fn is_number_sign(character: char) -> bool {
    matches!(
        character,
        '\u{600}'
            ..='\u{605}'
                | '\u{6dd}'
                | '\u{70f}'
                | '\u{890}'
                | '\u{891}'
                | '\u{8e2}'
                | '\u{110bd}'
                | '\u{110cd}'
    )
}

/// The scripts whose letters join: Arabic to Sinhala, Myanmar, Khmer and Mongolian.
fn is_shaped(character: char) -> bool {
    matches!(character, '\u{620}'..='\u{dff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{18af}')
        && !is_unseen(character)
}

fn is_picture(character: char) -> bool {
    matches!(character,
        '©' | '®' | '‼' | '⁉' | '™' | 'ℹ' | '\u{2190}'..='\u{27bf}' | '\u{2900}'..='\u{2bff}'
        | '\u{1f000}'..='\u{1faff}')
}

fn is_east_asian(character: char) -> bool {
    matches!(character,
        '\u{3001}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}'
        | '\u{ff01}'..='\u{ff9f}' | '\u{20000}'..='\u{3ffff}')
}

#[cfg(test)]
mod tests {
    use crate::base::text::printable;

    #[test]
    fn what_cannot_be_seen_is_spelled_out() {
        let unseen = "\u{1b}\u{85}\u{a0}\u{ad}\u{34f}\u{600}\u{61c}\u{115f}\u{180e}\u{2003}\u{200c}\
            \u{200d}\u{2028}\u{202e}\u{2060}\u{2064}\u{2800}\u{3000}\u{3164}\u{fe00}\u{fe0f}\u{feff}\
            \u{ffa0}\u{fff9}\u{1d173}\u{e0041}\u{e0100}";
        for character in unseen.chars() {
            let spelled = format!("a\\u{{{:x}}}b", u32::from(character));
            assert_eq!(printable(&format!("a{character}b")), spelled);
        }
        assert_eq!(printable("❤\u{fe0f}\u{fe0f}"), "❤\u{fe0f}\\u{fe0f}");
        assert_eq!(printable("می\u{200c}\u{200c}خ"), "می\u{200c}\\u{200c}خ");
    }

    #[test]
    fn ordinary_writing_stays_as_it_is() {
        for text in [
            "می\u{200c}خواهم",
            "क्\u{200d}ष ශ්\u{200d}රී",
            "e\u{301} ñ ß שָׁלוֹם ไทย 한글",
            "山田\u{3000}太郎 葛\u{e0100}城",
            "👩\u{200d}💻 ❤\u{fe0f}\u{200d}🔥 1\u{fe0f}\u{20e3}",
        ] {
            assert_eq!(printable(text), text);
        }
    }
}
