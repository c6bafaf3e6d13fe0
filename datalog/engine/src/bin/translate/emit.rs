//! The products of a translation: Rust source for each stage and for the program that runs them, and
//! tables for the ground facts.

use crate::clause;
use crate::dependencies::atoms;
use crate::syntax::{Place, Program, Result, Rule, Term};
use crate::types::{Compound, Type, Types};
use indexmap::IndexSet;
use std::collections::BTreeMap;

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

/// The relations that `rules` name, with their widths.
fn relations_in<'a>(rules: &[&'a Rule], types: &Types) -> Result<BTreeMap<&'a str, usize>> {
    let named = rules.iter().flat_map(|rule| atoms(rule).map(|(atom, _)| atom).chain([&rule.head]));
    named.map(|atom| Ok((atom.relation.as_str(), types.arguments(atom)?.len()))).collect()
}

/// A crate that has nothing of the other stages in it.
pub fn stage(rules: &[&Rule], types: &Types) -> Result<String> {
    let (mut declarations, mut loads, mut saves) = (String::new(), String::new(), String::new());
    for (name, width) in relations_in(rules, types)? {
        declarations += &format!("relation r_{name}({});\n", tuple(width, |_| "i32".into()));
        loads += &format!("program.r_{name} = store.rows({name:?});\n");
        if rules.iter().any(|rule| rule.head.relation == name) {
            saves += &format!("store.replace({name:?}, &program.r_{name});\n");
        }
    }
    let (mut symbols, mut clauses) = (IndexSet::new(), String::new());
    for rule in rules {
        clauses += &(clause::translate(rule, types, &mut symbols)? + "\n");
    }
    let (count, symbols): (usize, Vec<String>) = (symbols.len(), symbols.into_iter().collect());
    Ok(format!(
        "use ascent::aggregators::{{count, max, min, sum}};
use keymoat_engine::{{store::Store, values::*}};
static NAMED: [Named; {count}] = [const {{ Named::new() }}; {count}];
ascent::ascent! {{
#![ds(keymoat_engine::index)]
struct Program;
{declarations}{clauses}}}
pub fn run(store: &mut Store) {{
let symbols: &[&str] = &{symbols:?};
for (named, text) in NAMED.iter().zip(symbols) {{ named.intern(text); }}
let mut program = Program::default();
{loads}program.run();
{saves}}}
"
    ))
}

/// Runs the crates `stage0`, `stage1` and so on. It adds the relations in `handed_on` to its tables,
/// for the program that runs next.
pub fn main(
    program: &Program,
    stages: &[Vec<&Rule>],
    types: &Types,
    handed_on: &[String],
) -> Result<String> {
    for (name, place) in &program.inputs {
        if types.relation(name, place)?.iter().any(|of| matches!(of, Type::Compound(_))) {
            return place.error("an input relation holds only numbers and symbols");
        }
    }
    let mut relations = String::new();
    for (name, _, place) in &program.relations {
        let columns = types.relation(name, place)?;
        let is_input = program.inputs.iter().any(|(input, _)| input == name);
        relations += &format!(
            "Relation {{ name: {name:?}, columns: &{columns:?}, is_input: {is_input} }},\n"
        );
    }
    let mut last_use = BTreeMap::new();
    for (number, rules) in stages.iter().enumerate() {
        last_use.extend(relations_in(rules, types)?.into_keys().map(|name| (name, number)));
    }
    let mut ending = String::new();
    for (name, place) in &program.outputs {
        types.relation(name, place)?;
        last_use.remove(name.as_str());
        ending += &format!("store.save({name:?});\n");
    }
    for name in handed_on {
        last_use.remove(name.as_str());
        ending += &format!("store.hand_on({name:?});\n");
    }
    let mut steps = String::new();
    for number in 0..stages.len() {
        steps += &format!("stage{number}::run(&mut store);\n");
        for (name, _) in last_use.iter().filter(|(_, last)| **last == number) {
            steps += &format!("store.forget({name:?});\n");
        }
    }
    let compounds: String = types.compounds.iter().map(compound).collect();
    Ok(format!(
        "use keymoat_engine::{{store::*, values::{{Compound::*, Type::*}}}};
fn main() {{
keymoat_engine::steps::limit_from_environment();
keymoat_engine::pages::fault_in_ahead();
let mut store = Store::new(&[{relations}], &[{compounds}]);
{steps}{ending}std::mem::forget(store);
}}
"
    ))
}
