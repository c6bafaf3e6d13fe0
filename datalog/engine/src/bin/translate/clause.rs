//! One rule in ascent's syntax. Atoms are joined in the order written; any other literal waits
//! until its variables are bound.

use crate::syntax::{Atom, Literal, Place, Result, Rule, Term};
use crate::types::{Type, Types};
use indexmap::IndexSet;
use keymoat_engine::values::RECORD_WORDS;
use std::collections::HashMap;

/// `symbols` collects the symbols that rules name; the stage has them in `NAMED`, in that order.
pub fn translate(rule: &Rule, types: &Types, symbols: &mut IndexSet<String>) -> Result<String> {
    let place = &rule.head.place;
    let (head, bound) = (types.arguments(&rule.head)?, HashMap::new());
    let mut typed = head.clone();
    for literal in &rule.body {
        if let Literal::Atom(atom) | Literal::Negation(atom) = literal {
            typed.extend(types.arguments(atom)?);
        }
    }
    let mut clause =
        Clause { types, symbols, place, typed: &typed, bound, body: Vec::new(), temporaries: 0 };
    let mut waiting = Vec::new();
    for literal in &rule.body {
        waiting.push(literal);
        while let Some(index) = waiting.iter().position(|literal| clause.is_ready(literal)) {
            clause.literal(waiting.remove(index))?;
        }
    }
    if !waiting.is_empty() {
        return place.error("a condition uses a variable that no atom binds");
    }
    let arguments = clause.values(&head)?;
    Ok(format!("r_{}({arguments}) <-- {};", rule.head.relation, clause.body.join(", ")))
}

struct Clause<'a> {
    types: &'a Types,
    symbols: &'a mut IndexSet<String>,
    place: &'a Place,
    /// The arguments of all the rule's atoms.
    typed: &'a [(Term, Type)],
    bound: HashMap<String, Type>,
    body: Vec<String>,
    temporaries: usize,
}

impl Clause<'_> {
    fn is_ground(&self, term: &Term) -> bool {
        match term {
            Term::Wildcard => false,
            Term::Variable(name) => self.bound.contains_key(name),
            _ => term.parts().iter().all(|part| self.is_ground(part)),
        }
    }

    fn is_pattern(&self, term: &Term) -> bool {
        match term {
            Term::Apply(..) => self.is_ground(term),
            _ => term.parts().iter().all(|part| self.is_pattern(part)),
        }
    }

    fn is_ready(&self, literal: &Literal) -> bool {
        match literal {
            Literal::Atom(_) | Literal::Aggregate { .. } => true,
            Literal::Negation(atom) => (atom.arguments.iter())
                .all(|term| matches!(term, Term::Wildcard) || self.is_ground(term)),
            Literal::Comparison(left, operator, right) if operator == "=" => {
                self.is_ground(left) && self.is_pattern(right)
                    || self.is_ground(right) && self.is_pattern(left)
            }
            Literal::Comparison(left, _, right) => self.is_ground(left) && self.is_ground(right),
        }
    }

    fn type_of(&self, term: &Term) -> Option<Type> {
        match term {
            Term::Variable(name) => self.bound.get(name).copied().or_else(|| {
                let names_it = |term: &Term| matches!(term, Term::Variable(other) if other == name);
                self.typed.iter().find(|(term, _)| names_it(term)).map(|(_, of)| *of)
            }),
            Term::Branch(name, _) => self.types.owner(name),
            Term::Symbol(_) => Some(Type::Symbol),
            Term::Apply(name, _) if name == "cat" || name == "to_string" => Some(Type::Symbol),
            Term::Number(_) | Term::Apply(..) => Some(Type::Number),
            Term::Wildcard | Term::Nil | Term::Record(_) => None,
        }
    }

    fn temporary(&mut self) -> String {
        self.temporaries += 1;
        format!("t{}", self.temporaries)
    }

    fn values(&mut self, terms: &[(Term, Type)]) -> Result<String> {
        let values = terms.iter().map(|(term, of)| self.value(term, *of));
        Ok(values.collect::<Result<Vec<_>>>()?.join(", "))
    }

    /// A Rust expression for a ground term.
    fn value(&mut self, term: &Term, of: Type) -> Result<String> {
        if self.type_of(term).is_some_and(|found| found != of) {
            return self.types.mismatch(of, self.place);
        }
        Ok(match term {
            Term::Variable(name) if self.is_ground(term) => format!("v_{name}.clone()"),
            Term::Variable(name) => return self.place.error(format!("no atom binds '{name}'")),
            Term::Wildcard => return self.place.error("'_' stands where a value is needed"),
            Term::Nil => "(NIL)".into(),
            Term::Number(number) => format!("({number}i32)"),
            Term::Symbol(text) => {
                format!("NAMED[{}].get()", self.symbols.insert_full(text.clone()).0)
            }
            Term::Record(_) | Term::Branch(..) => {
                format!("pack(&[{}])", self.values(&self.types.words(term, of, self.place)?)?)
            }
            Term::Apply(name, operands) => {
                let takes = if name == "cat" { Type::Symbol } else { Type::Number };
                let operands = operands.iter().map(|operand| self.value(operand, takes));
                match (name.as_str(), &operands.collect::<Result<Vec<_>>>()?[..]) {
                    ("cat", all) => format!("symbol(&[{}].map(text).concat())", all.join(", ")),
                    ("to_string", [one]) => format!("symbol(&{one}.to_string())"),
                    ("min" | "max", [left, right]) => format!("i32::{name}({left}, {right})"),
                    ("+" | "-" | "*" | "/" | "%", [left, right]) => {
                        format!("({left} {name} {right})")
                    }
                    _ => return self.place.error(format!("wrong number of values for '{name}'")),
                }
            }
        })
    }

    /// Matches the Rust expression `subject` against a term, binding the term's free variables.
    fn bind(&mut self, subject: &str, term: &Term, of: Type) -> Result<()> {
        match term {
            Term::Wildcard => {}
            Term::Record(_) | Term::Branch(..) => {
                let names = [(); RECORD_WORDS].map(|()| self.temporary());
                self.body.push(format!("if let Some([{}]) = unpack({subject})", names.join(", ")));
                for (name, (word, of)) in names.iter().zip(self.types.words(term, of, self.place)?)
                {
                    self.bind(name, &word, of)?;
                }
            }
            Term::Variable(name) if !self.is_ground(term) => {
                self.bound.insert(name.clone(), of);
                self.body.push(format!("let v_{name} = {subject}"));
            }
            _ => {
                let value = self.value(term, of)?;
                self.body.push(format!("if {subject} == {value}"));
            }
        }
        Ok(())
    }

    fn atom(&mut self, atom: &Atom, prefix: &str) -> Result<()> {
        let arguments = self.types.arguments(atom)?;
        let ground: Vec<bool> = arguments.iter().map(|(term, _)| self.is_ground(term)).collect();
        let (mut written, mut patterns) = (Vec::new(), Vec::new());
        for ((term, of), is_ground) in arguments.iter().zip(ground) {
            written.push(match term {
                Term::Wildcard => "_".into(),
                Term::Variable(name) if *self.bound.entry(name.clone()).or_insert(*of) == *of => {
                    format!("v_{name}")
                }
                _ if is_ground => self.value(term, *of)?,
                _ => {
                    let name = self.temporary();
                    patterns.push((format!("{name}.clone()"), term, *of));
                    name
                }
            });
        }
        self.body.push(format!("{prefix}r_{}({})", atom.relation, written.join(", ")));
        patterns.into_iter().try_for_each(|(subject, term, of)| self.bind(&subject, term, of))
    }

    fn literal(&mut self, literal: &Literal) -> Result<()> {
        match literal {
            Literal::Atom(atom) => self.atom(atom, ""),
            Literal::Negation(atom) => self.atom(atom, "!"),
            Literal::Comparison(left, operator, right) => self.comparison(left, operator, right),
            Literal::Aggregate { result, operator, over, atom } => {
                let simple = |term: &Term| match term {
                    Term::Variable(name) if over.as_ref() == Some(name) => !self.is_ground(term),
                    _ => matches!(term, Term::Wildcard) || self.is_ground(term),
                };
                if !atom.arguments.iter().all(simple) {
                    return self
                        .place
                        .error("bind an aggregate's other variables first, or use '_'");
                }
                let total = self.temporary();
                let variable = over.as_ref().map(|name| format!("v_{name}")).unwrap_or_default();
                self.atom(atom, &format!("agg {total} = {operator}({variable}) in "))?;
                if over.as_ref().is_some_and(|name| self.bound.remove(name) != Some(Type::Number)) {
                    return self.types.mismatch(Type::Number, self.place);
                }
                self.bind(&format!("({total} as i32)"), result, Type::Number)
            }
        }
    }

    fn comparison(&mut self, left: &Term, operator: &str, right: &Term) -> Result<()> {
        let Some(of) = self.type_of(left).or(self.type_of(right)) else {
            return self.place.error("cannot tell this record's type; write it inside an atom");
        };
        if operator == "=" {
            let left_is_known = self.is_ground(left) && left.parts().is_empty();
            let (known, pattern) =
                if left_is_known || !self.is_ground(right) { (left, right) } else { (right, left) };
            let subject = self.value(known, of)?;
            return self.bind(&subject, pattern, of);
        }
        let of = if operator == "!=" { of } else { Type::Number };
        let test = format!("if {} {operator} {}", self.value(left, of)?, self.value(right, of)?);
        self.body.push(test);
        Ok(())
    }
}
