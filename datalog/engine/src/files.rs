//! Relations on disk: Soufflé's tab-separated files, and the tables that `translate` lifts out of
//! a program so that changing them needs no compilation.

use crate::store::Table;
use crate::values::{Compound, NIL, Type, pack, print, symbol, text, unpack};
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::{fs, process};

type Words = Vec<i32>;

pub struct Files {
    tables: FxHashMap<String, Vec<Words>>,
    tables_path: PathBuf,
    facts: PathBuf,
    results: PathBuf,
}

pub(crate) fn fail(message: String) -> ! {
    eprintln!("{message}");
    process::exit(1)
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|why| fail(format!("{}: error: {why}", path.display())))
}

/// Reads one term in prefix notation: `n` and a number, `s` and a symbol, `r` and a field count.
fn read_term<'a>(words: &mut impl Iterator<Item = &'a str>) -> Option<i32> {
    match words.next()?.split_at_checked(1)? {
        ("n", digits) => digits.parse().ok(),
        ("s", text) => Some(symbol(text)),
        ("r", count) => {
            let fields = (0..count.parse().ok()?).map(|_: usize| read_term(words));
            Some(pack(&fields.collect::<Option<Words>>()?))
        }
        _ => Some(NIL),
    }
}

fn write_term(value: i32, of: Type, compounds: &[Compound]) -> String {
    let all = |words: &[i32], types: &[Type]| -> String {
        words.iter().zip(types).map(|(word, of)| write_term(*word, *of, compounds)).collect()
    };
    match of {
        Type::Number => format!("\tn{value}"),
        Type::Symbol => format!("\ts{}", text(value)),
        Type::Compound(index) => match (unpack(value), &compounds[index]) {
            (None, _) => "\t-".into(),
            (Some(words), Compound::Record(types)) => {
                format!("\tr{}{}", types.len(), all(&words, types))
            }
            (Some([branch, words @ ..]), Compound::Branches(branches)) => {
                let types = branches[branch as usize].1;
                format!("\tr{}\tn{branch}{}", types.len() + 1, all(&words, types))
            }
        },
    }
}

fn write(path: &Path, content: &str) {
    fs::write(path, content)
        .unwrap_or_else(|why| fail(format!("{}: error: {why}", path.display())));
}

fn read_row(line: &str, columns: &[Type], words: &mut Words) -> Option<()> {
    // Fields are a few bytes long, for which a plain loop beats `split`.
    let mut start = 0;
    let mut fields = line.as_bytes().split(|byte| *byte == b'\t').map(|field| {
        start += field.len() + 1;
        &line[start - field.len() - 1..start - 1]
    });
    words.clear();
    for column in columns {
        words.push(match column {
            Type::Number => fields.next()?.parse().ok()?,
            _ => symbol(fields.next()?),
        });
    }
    fields.next().is_none().then_some(())
}

impl Files {
    pub fn from_arguments() -> Self {
        let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
        let Ok([tables_path, facts, results]) = <[PathBuf; 3]>::try_from(arguments) else {
            fail("usage: solve TABLES FACTS_DIR RESULTS_DIR".into())
        };
        let mut tables = FxHashMap::<String, Vec<Words>>::default();
        for line in read(&tables_path).lines() {
            let mut words = line.split('\t');
            let rows = tables.entry(words.next().unwrap_or_default().into()).or_default();
            rows.push(std::iter::from_fn(|| read_term(&mut words)).collect());
        }
        Self { tables, tables_path, facts, results }
    }

    /// The rows that a relation starts with. Only an input relation has `columns`.
    pub(crate) fn load(&mut self, relation: &str, columns: Option<&[Type]>) -> Table {
        let mut table = Table::default();
        for words in self.tables.remove(relation).unwrap_or_default() {
            table.push(words);
        }
        if let Some(columns) = columns {
            let (path, mut words) = (self.facts.join(format!("{relation}.facts")), Words::new());
            for (index, line) in read(&path).lines().enumerate() {
                if read_row(line, columns, &mut words).is_none() {
                    let place = format!("{}:{}", path.display(), index + 1);
                    fail(format!("{place}: error: this row does not fit '{relation}'"))
                }
                table.push(words.iter().copied());
            }
        }
        table
    }

    pub(crate) fn save(&self, name: &str, columns: &[Type], compounds: &[Compound], table: &Table) {
        let mut content = String::new();
        for row in table.rows() {
            for (index, (value, of)) in row.iter().zip(columns).enumerate() {
                content += if index == 0 { "" } else { "\t" };
                print(&mut content, *value, *of, compounds);
            }
            content += if columns.is_empty() { "()\n" } else { "\n" };
        }
        write(&self.results.join(format!("{name}.csv")), &content);
    }

    /// Adds rows to the tables, for the program that runs next.
    pub(crate) fn hand_on(&self, name: &str, columns: &[Type], all: &[Compound], table: &Table) {
        let mut content = read(&self.tables_path);
        for row in table.rows() {
            content += name;
            content.extend(row.iter().zip(columns).map(|(word, of)| write_term(*word, *of, all)));
            content += "\n";
        }
        write(&self.tables_path, &content);
    }
}
