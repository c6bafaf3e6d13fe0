//! The two products of a translation: Rust source for the rules, and tables for the ground facts.

use crate::clause;
use crate::syntax::{Place, Program, Result, Term};
use crate::types::{Compound, Type, Types};
use indexmap::IndexSet;

pub fn tables(program: &Program, types: &Types) -> Result<String> {
    let mut lines = String::new();
    for fact in &program.facts {
        lines += &fact.relation;
        for (term, of) in types.arguments(fact)? {
            lines += &ground_term(&term, of, types, &fact.place)?;
        }
        lines.push('\n');
    }
    Ok(lines)
}

/// A constant in the prefix notation that `keymoat_engine::files` reads.
fn ground_term(term: &Term, of: Type, types: &Types, place: &Place) -> Result<String> {
    match (term, of) {
        (Term::Number(number), Type::Number) => Ok(format!("\tn{number}")),
        (Term::Symbol(text), Type::Symbol) => Ok(format!("\ts{text}")),
        (Term::Nil, Type::Compound(_)) => Ok("\t-".into()),
        (Term::Variable(_) | Term::Wildcard | Term::Apply(..), _) => {
            place.error("a fact holds only constants; a name needs double quotes")
        }
        _ => {
            let words = types.words(term, of, place)?;
            let start = format!("\tr{}", words.len());
            (words.iter())
                .try_fold(start, |all, (word, of)| Ok(all + &ground_term(word, *of, types, place)?))
        }
    }
}

fn tuple(width: usize, field: impl Fn(usize) -> String) -> String {
    (0..width).map(|index| field(index) + ", ").collect()
}

fn compound(compound: &Compound) -> String {
    match compound {
        Compound::Record(fields) => format!("Record(&{fields:?}),"),
        Compound::Branches(branches) => {
            let each = branches.iter().map(|(name, fields)| format!("({name:?}, &{fields:?}),"));
            format!("Branches(&[{}]),", each.collect::<String>())
        }
    }
}

/// The program adds the relations in `handed_on` to its tables, for the program that runs next.
pub fn rust(program: &Program, types: &Types, handed_on: &[String]) -> Result<String> {
    for (name, place) in &program.inputs {
        if types.relation(name, place)?.iter().any(|of| matches!(of, Type::Compound(_))) {
            return place.error("an input relation holds only numbers and symbols");
        }
    }
    let (mut declarations, mut loads, mut saves) = (String::new(), String::new(), String::new());
    for (name, _, place) in &program.relations {
        let columns = types.relation(name, place)?;
        let is_input = program.inputs.iter().any(|(input, _)| input == name);
        let file = if is_input { format!("Some(&{columns:?})") } else { "None".into() };
        declarations +=
            &format!("relation r_{name}({});\n", tuple(columns.len(), |_| "i32".into()));
        loads += &format!("program.r_{name} = files.load({name:?}, {file});\n");
    }
    let outputs = program.outputs.iter().map(|(name, place)| ("save", name, place));
    let tables = program.relations.iter().filter(|(name, ..)| handed_on.contains(name));
    for (how, name, place) in outputs.chain(tables.map(|(name, _, place)| ("hand_on", name, place)))
    {
        let columns = types.relation(name, place)?;
        saves += &format!("files.{how}({name:?}, &{columns:?}, compounds, &program.r_{name});\n");
    }
    let mut symbols = IndexSet::new();
    let mut rules = String::new();
    for rule in &program.rules {
        rules += &(clause::translate(rule, types, &mut symbols)? + "\n");
    }
    let compounds: String = types.compounds.iter().map(compound).collect();
    let symbols: Vec<String> = symbols.into_iter().collect();
    Ok(format!(
        "#[allow(warnings, clippy::all)]
mod translated {{
use ascent::aggregators::{{count, max, min, sum}};
use keymoat_engine::{{files::Files, values::{{*, Compound::*, Type::*}}}};
ascent::ascent! {{
#![ds(keymoat_engine::index)]
struct Program;
{declarations}{rules}}}
pub fn main() {{
keymoat_engine::pages::fault_in_ahead();
let symbols: &[&str] = &{symbols:?};
for text in symbols {{ symbol(text); }}
let compounds: &[keymoat_engine::values::Compound] = &[{compounds}];
let mut files = Files::from_arguments();
let mut program = Program::default();
{loads}program.run();
{saves}std::mem::forget(program);
}}
}}
use translated::main;
"
    ))
}
