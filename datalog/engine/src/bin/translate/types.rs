//! Resolves the names of types and relations. Subtypes count as their base type.

use crate::syntax::{Atom, Definition, Place, Program, Result, Term};
use keymoat_engine::values::RECORD_WORDS;
use std::collections::HashMap;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Type {
    Number,
    Symbol,
    Compound(usize),
}

pub enum Compound {
    Record(Vec<Type>),
    Branches(Vec<(String, Vec<Type>)>),
}

#[derive(Default)]
pub struct Types {
    pub compounds: Vec<Compound>,
    names: Vec<String>,
    columns: HashMap<String, Vec<Type>>,
}

fn resolve(program: &Program, compounds: &[String], name: &str, place: &Place) -> Result<Type> {
    let mut name = name;
    for _ in 0..=program.types.len() {
        match (name, program.types.iter().find(|(known, ..)| known == name)) {
            ("number", _) => return Ok(Type::Number),
            ("symbol", _) => return Ok(Type::Symbol),
            (_, Some((_, Definition::Alias(base), _))) => name = base,
            _ => break,
        }
    }
    match compounds.iter().position(|known| known == name) {
        Some(index) => Ok(Type::Compound(index)),
        None => place.error(format!("'{name}' is not a type that the embedded engine knows")),
    }
}

impl Types {
    pub fn of(program: &Program) -> Result<Self> {
        let compounds = program.types.iter().filter(|each| !matches!(each.1, Definition::Alias(_)));
        let names: Vec<String> = compounds.clone().map(|(name, ..)| name.clone()).collect();
        let all = |list: &[String], place| -> Result<Vec<Type>> {
            list.iter().map(|name| resolve(program, &names, name, place)).collect()
        };
        let mut types = Types { names: names.clone(), ..Types::default() };
        for (_, definition, place) in compounds {
            let fields = |list: &[String], most: usize| match list.len() > most {
                true => place.error(format!("this type may have at most {most} fields")),
                false => all(list, place),
            };
            types.compounds.push(match definition {
                Definition::Record(list) => Compound::Record(fields(list, RECORD_WORDS)?),
                Definition::Branches(branches) => Compound::Branches(
                    (branches.iter())
                        .map(|(name, list)| Ok((name.clone(), fields(list, RECORD_WORDS - 1)?)))
                        .collect::<Result<_>>()?,
                ),
                Definition::Alias(_) => unreachable!(),
            });
        }
        for (name, columns, place) in &program.relations {
            if types.columns.insert(name.clone(), all(columns, place)?).is_some() {
                return place.error(format!("relation '{name}' is declared twice"));
            }
        }
        Ok(types)
    }

    pub fn name(&self, of: Type) -> &str {
        match of {
            Type::Number => "number",
            Type::Symbol => "symbol",
            Type::Compound(index) => &self.names[index],
        }
    }

    pub fn relation(&self, name: &str, place: &Place) -> Result<&[Type]> {
        match self.columns.get(name) {
            Some(columns) => Ok(columns),
            None => place.error(format!("relation '{name}' is not declared")),
        }
    }

    /// An atom's arguments, each with the type of its column.
    pub fn arguments(&self, atom: &Atom) -> Result<Vec<(Term, Type)>> {
        let columns = self.relation(&atom.relation, &atom.place)?;
        paired(&atom.relation, &atom.arguments, columns, &atom.place)
    }

    /// The type that a branch belongs to.
    pub fn owner(&self, branch: &str) -> Option<Type> {
        let owns = |compound: &Compound| match compound {
            Compound::Branches(branches) => branches.iter().any(|(name, _)| name == branch),
            Compound::Record(_) => false,
        };
        self.compounds.iter().position(owns).map(Type::Compound)
    }

    /// The words of a record or branch of type `of`; a branch starts with its number.
    pub fn words(&self, term: &Term, of: Type, place: &Place) -> Result<Vec<(Term, Type)>> {
        if let Type::Compound(index) = of {
            match (term, &self.compounds[index]) {
                (Term::Record(parts), Compound::Record(fields)) => {
                    return paired(self.name(of), parts, fields, place);
                }
                (Term::Branch(name, parts), Compound::Branches(branches)) => {
                    if let Some(number) = branches.iter().position(|(known, _)| known == name) {
                        let mut words = paired(name, parts, &branches[number].1, place)?;
                        words.insert(0, (Term::Number(number as i32), Type::Number));
                        return Ok(words);
                    }
                }
                _ => {}
            }
        }
        self.mismatch(of, place)
    }

    pub fn mismatch<T>(&self, expected: Type, place: &Place) -> Result<T> {
        place.error(format!("expected a value of type {}", self.name(expected)))
    }
}

fn paired(name: &str, terms: &[Term], types: &[Type], place: &Place) -> Result<Vec<(Term, Type)>> {
    if terms.len() != types.len() {
        return place.error(format!("'{name}' takes {} values, not {}", types.len(), terms.len()));
    }
    Ok(terms.iter().cloned().zip(types.iter().copied()).collect())
}
