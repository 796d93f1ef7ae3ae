//! Where each word occurs: in the names of schemas, tables, columns and functions, and in comments.

use std::collections::HashMap;

use super::model::Map;
use super::words::{root, split, stem};

pub struct Index {
    pub words: Vec<Word>,
    /// Each name or comment that has words.
    pub texts: Vec<Text>,
}

pub struct Word {
    /// In lower case.
    pub written: String,
    pub stem: String,
    pub root: String,
    /// The positions in [`Index::texts`] of those that hold it.
    pub texts: Vec<u32>,
}

#[derive(Clone, Copy)]
pub struct Text {
    /// A position in the map's tables, or past them in its functions.
    pub item: u32,
    pub place: WordSource,
    /// How many different words it has.
    pub length: u16,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WordSource {
    Schema,
    Name,
    Comment,
    /// With the column's position.
    Column(u16),
    ColumnComment(u16),
}

impl Index {
    pub fn new(map: &Map) -> Self {
        let mut builder =
            Builder { index: Self { words: Vec::new(), texts: Vec::new() }, known: HashMap::new() };
        for (item, table) in map.tables.iter().enumerate() {
            builder.add(
                item,
                WordSource::Schema,
                if table.schema == "public" { "" } else { &table.schema },
            );
            builder.add(item, WordSource::Name, &table.name);
            builder.add(item, WordSource::Comment, &table.comment);
            // A child whose parent is in the same schema is never found by itself.
            if !map.is_folded(table, Some(&table.schema)) {
                for (column, position) in table.columns.iter().zip(0..) {
                    builder.add(item, WordSource::Column(position), &column.name);
                    builder.add(item, WordSource::ColumnComment(position), &column.comment);
                }
            }
        }
        for (function, item) in map.functions.iter().zip(map.tables.len()..) {
            builder.add(item, WordSource::Name, &function.name);
            builder.add(item, WordSource::Comment, function.comment.as_deref().unwrap_or_default());
        }
        builder.index
    }
}

struct Builder<'a> {
    index: Index,
    /// The position in [`Index::words`] of each word, as it is spelt.
    known: HashMap<&'a str, usize>,
}

impl<'a> Builder<'a> {
    fn add(&mut self, item: usize, place: WordSource, text: &'a str) {
        let Index { words, texts } = &mut self.index;
        let (position, mut length) = (texts.len() as u32, 0);
        for spelt in split(text) {
            let word = *self.known.entry(spelt).or_insert_with(|| {
                let written = spelt.to_lowercase();
                let stem = stem(&written);
                words.push(Word { root: root(&stem), stem, written, texts: Vec::new() });
                words.len() - 1
            });
            if words[word].texts.last() != Some(&position) {
                words[word].texts.push(position);
                length += 1;
            }
        }
        if length > 0 {
            texts.push(Text { item: item as u32, place, length });
        }
    }
}
