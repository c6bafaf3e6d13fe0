//! Which relations depend on which.

use crate::syntax::{Atom, Literal, Program, Result, Rule};
use std::collections::{HashMap, HashSet};

/// A rule's atoms, each with whether its relation must be complete before the rule runs.
pub fn atoms(rule: &Rule) -> impl Iterator<Item = (&Atom, bool)> {
    rule.body.iter().filter_map(|literal| match literal {
        Literal::Atom(atom) => Some((atom, false)),
        Literal::Negation(atom) | Literal::Aggregate { atom, .. } => Some((atom, true)),
        Literal::Comparison(..) => None,
    })
}

struct Graph<'a>(HashMap<&'a str, HashSet<&'a str>>);

impl<'a> Graph<'a> {
    fn of(program: &'a Program) -> Self {
        let mut reads = HashMap::<_, HashSet<_>>::new();
        for rule in &program.rules {
            let body = atoms(rule).map(|(atom, _)| atom.relation.as_str());
            reads.entry(rule.head.relation.as_str()).or_default().extend(body);
        }
        Self(reads)
    }

    /// `goals`, and all that they are derived from.
    fn sources(&self, mut goals: Vec<&'a str>) -> HashSet<&'a str> {
        let mut seen: HashSet<&str> = goals.iter().copied().collect();
        while let Some(relation) = goals.pop() {
            goals.extend(self.0.get(relation).into_iter().flatten().filter(|r| seen.insert(r)));
        }
        seen
    }
}

/// Refuses a negation or aggregate over a relation that depends on the rule's own head.
pub fn check_strata(program: &Program) -> Result<()> {
    let graph = Graph::of(program);
    let mut known = HashMap::new();
    // Backwards, so that a user's rule is blamed before a stock one in the same cycle.
    for rule in program.rules.iter().rev() {
        let head = &rule.head.relation;
        for (Atom { relation, place, .. }, _) in atoms(rule).filter(|(_, complete)| *complete) {
            let sources = known.entry(relation).or_insert_with(|| graph.sources(vec![relation]));
            if sources.contains(head.as_str()) {
                let cause = format!("'{relation}' depends on '{head}'");
                return place.error(format!("{cause}, so it cannot be negated or counted here"));
            }
        }
    }
    Ok(())
}

/// Drops all that neither `goals` nor the outputs need. Most rules that users write read only
/// facts, so what is left compiles in seconds.
pub fn keep_only_what_feeds(program: &mut Program, goals: &[String]) {
    let goals = goals.iter().chain(program.outputs.iter().map(|(name, _)| name));
    let needed = Graph::of(program).sources(goals.map(String::as_str).collect());
    let needed: HashSet<String> = needed.into_iter().map(String::from).collect();
    program.rules.retain(|rule| needed.contains(&rule.head.relation));
    program.relations.retain(|(name, ..)| needed.contains(name));
}
