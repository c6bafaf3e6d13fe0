//! Every value is an `i32`, as in Soufflé: a number, or the index of an interned symbol or record.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use std::cell::RefCell;
use std::fmt::Write;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// The most words that a record has. A branch of an algebraic type spends one on its number.
pub const RECORD_WORDS: usize = 5;
pub const NIL: i32 = -1;

pub type Record = [i32; RECORD_WORDS];

thread_local! {
    static SYMBOLS: RefCell<IndexSet<Box<str>, FxBuildHasher>> = RefCell::default();
    static RECORDS: RefCell<IndexSet<Record, FxBuildHasher>> = RefCell::default();
}

pub fn symbol(text: &str) -> i32 {
    SYMBOLS.with_borrow_mut(|symbols| {
        symbols.get_index_of(text).unwrap_or_else(|| symbols.insert_full(text.into()).0) as i32
    })
}

/// A symbol that a stage's rules name. Its number depends on what the earlier stages have seen.
#[derive(Default)]
pub struct Named(AtomicI32);

impl Named {
    pub const fn new() -> Self {
        Self(AtomicI32::new(0))
    }

    pub fn intern(&self, text: &str) {
        self.0.store(symbol(text), Relaxed);
    }

    #[inline]
    pub fn get(&self) -> i32 {
        self.0.load(Relaxed)
    }
}

pub fn text(symbol: i32) -> String {
    SYMBOLS.with_borrow(|symbols| symbols[symbol as usize].to_string())
}

pub fn pack(words: &[i32]) -> i32 {
    let mut record = Record::default();
    record[..words.len()].copy_from_slice(words);
    RECORDS.with_borrow_mut(|records| records.insert_full(record).0 as i32)
}

pub fn unpack(record: i32) -> Option<Record> {
    (record != NIL).then(|| RECORDS.with_borrow(|records| records[record as usize]))
}

/// How to read and print a column. Compound types refer to each other by index in one list.
#[derive(Clone, Copy)]
pub enum Type {
    Number,
    Symbol,
    Compound(usize),
}

pub enum Compound {
    Record(&'static [Type]),
    Branches(&'static [(&'static str, &'static [Type])]),
}

fn print_list(out: &mut String, ends: [&str; 2], words: &[i32], types: &[Type], all: &[Compound]) {
    for (index, (word, of)) in words.iter().zip(types).enumerate() {
        *out += if index == 0 { ends[0] } else { ", " };
        print(out, *word, *of, all);
    }
    *out += if types.is_empty() { "" } else { ends[1] };
}

/// Prints a value the way that Soufflé does.
pub fn print(out: &mut String, value: i32, of: Type, compounds: &[Compound]) {
    match of {
        Type::Number => write!(out, "{value}").expect("a string takes any text"),
        Type::Symbol => SYMBOLS.with_borrow(|symbols| *out += &symbols[value as usize]),
        Type::Compound(index) => match (unpack(value), &compounds[index]) {
            (None, _) => *out += "nil",
            (Some(_), Compound::Record([])) => *out += "[]",
            (Some(words), Compound::Record(types)) => {
                print_list(out, ["[", "]"], &words, types, compounds)
            }
            (Some(words), Compound::Branches(branches)) => {
                let (name, types) = branches[words[0] as usize];
                out.extend(["$", name]);
                print_list(out, ["(", ")"], &words[1..], types, compounds)
            }
        },
    }
}
