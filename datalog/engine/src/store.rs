//! The relations between the stages of a program. A stage copies those that it needs, and leaves
//! what it has derived.

use crate::files::{Files, fail};
use crate::values::{Compound, Type};
use rustc_hash::FxHashMap;

/// A tuple of values, as ascent holds it.
pub trait Row: Ord {
    fn from_words(words: &[i32]) -> Self;
    fn words(&self) -> impl Iterator<Item = i32>;
}

macro_rules! rows {
    ($($field:ident)*) => {
        impl Row for ($(rows!(@word $field),)*) {
            #[inline]
            #[allow(clippy::unused_unit)]
            fn from_words(words: &[i32]) -> Self {
                let &[$($field),*] = words else { fail("error: a table does not fit".into()) };
                ($($field,)*)
            }

            #[inline]
            fn words(&self) -> impl Iterator<Item = i32> {
                let &($($field,)*) = self;
                [$($field),*].into_iter()
            }
        }
        rows!(@narrower $($field)*);
    };
    (@word $field:ident) => { i32 };
    (@narrower) => {};
    (@narrower $first:ident $($rest:ident)*) => { rows!($($rest)*); };
}

// Rust derives nothing for wider tuples, so ascent cannot hold them either.
rows!(a b c d e f g h i j k l);

/// Rows of one width, which may be 0.
#[derive(Default)]
pub(crate) struct Table {
    words: Vec<i32>,
    count: usize,
}

impl Table {
    pub fn push(&mut self, row: impl IntoIterator<Item = i32>) {
        self.words.extend(row);
        self.count += 1;
    }

    pub fn rows(&self) -> impl Iterator<Item = &[i32]> {
        let width = self.words.len() / self.count.max(1);
        (0..self.count).map(move |at| &self.words[at * width..][..width])
    }

    fn without_repeats(self) -> Self {
        let mut rows: Vec<&[i32]> = self.rows().collect();
        rows.sort_unstable();
        rows.dedup();
        Self { count: rows.len(), words: rows.concat() }
    }
}

/// What a program says of one relation.
pub struct Relation {
    pub name: &'static str,
    pub columns: &'static [Type],
    pub is_input: bool,
}

pub struct Store {
    files: Files,
    relations: &'static [Relation],
    compounds: &'static [Compound],
    tables: FxHashMap<&'static str, Table>,
}

impl Store {
    pub fn new(relations: &'static [Relation], compounds: &'static [Compound]) -> Self {
        Self { files: Files::from_arguments(), relations, compounds, tables: FxHashMap::default() }
    }

    fn about(&self, name: &str) -> &'static Relation {
        self.relations.iter().find(|each| each.name == name).expect("a stage's relations are known")
    }

    fn table(&mut self, name: &str) -> &mut Table {
        let Relation { name, columns, is_input } = self.about(name);
        let load = || self.files.load(name, is_input.then_some(columns)).without_repeats();
        self.tables.entry(name).or_insert_with(load)
    }

    pub fn rows<R: Row>(&mut self, name: &str) -> Vec<R> {
        self.table(name).rows().map(R::from_words).collect()
    }

    pub fn replace<R: Row>(&mut self, name: &str, rows: &[R]) {
        let words = rows.iter().flat_map(R::words).collect();
        *self.table(name) = Table { words, count: rows.len() };
    }

    pub fn forget(&mut self, name: &str) {
        self.tables.remove(name);
    }

    pub fn save(&mut self, name: &str) {
        self.table(name);
        self.files.save(name, self.about(name).columns, self.compounds, &self.tables[name]);
    }

    pub fn hand_on(&mut self, name: &str) {
        self.table(name);
        self.files.hand_on(name, self.about(name).columns, self.compounds, &self.tables[name]);
    }
}
