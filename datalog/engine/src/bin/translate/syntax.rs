//! The subset of Soufflé's language that the embedded engine runs.

use std::fmt::Display;

pub type Result<T> = std::result::Result<T, String>;

/// `file:line`.
#[derive(Clone)]
pub struct Place(pub String);

impl Place {
    pub fn error<T>(&self, cause: impl Display) -> Result<T> {
        Err(format!("{}: error: {cause}", self.0))
    }
}

#[derive(Clone)]
pub enum Term {
    Wildcard,
    Nil,
    Number(i32),
    Symbol(String),
    Variable(String),
    Record(Vec<Term>),
    Branch(String, Vec<Term>),
    /// An operator or a built-in functor, and its operands.
    Apply(String, Vec<Term>),
}

impl Term {
    pub fn parts(&self) -> &[Term] {
        match self {
            Term::Record(parts) | Term::Branch(_, parts) | Term::Apply(_, parts) => parts,
            _ => &[],
        }
    }
}

#[derive(Clone)]
pub struct Atom {
    pub relation: String,
    pub arguments: Vec<Term>,
    pub place: Place,
}

#[derive(Clone)]
pub enum Literal {
    Atom(Atom),
    Negation(Atom),
    Comparison(Term, String, Term),
    Aggregate { result: Term, operator: String, over: Option<String>, atom: Atom },
}

/// A rule with one head and no disjunction.
pub struct Rule {
    pub head: Atom,
    pub body: Vec<Literal>,
}

/// A type's fields and a relation's columns are given by the names of their types.
pub enum Definition {
    Alias(String),
    Record(Vec<String>),
    Branches(Vec<(String, Vec<String>)>),
}

#[derive(Default)]
pub struct Program {
    pub types: Vec<(String, Definition, Place)>,
    pub relations: Vec<(String, Vec<String>, Place)>,
    pub inputs: Vec<(String, Place)>,
    pub outputs: Vec<(String, Place)>,
    pub facts: Vec<Atom>,
    pub rules: Vec<Rule>,
}
