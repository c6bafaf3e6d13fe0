//! Which relations depend on which.

use crate::syntax::{Atom, Literal, Program, Result, Rule};
use petgraph::{algo::tarjan_scc, graphmap::DiGraphMap};
use std::collections::{HashMap, HashSet};

/// A rule's atoms, each with whether its relation must be complete before the rule runs.
pub fn atoms(rule: &Rule) -> impl Iterator<Item = (&Atom, bool)> {
    rule.body.iter().filter_map(|literal| match literal {
        Literal::Atom(atom) => Some((atom, false)),
        Literal::Negation(atom) | Literal::Aggregate { atom, .. } => Some((atom, true)),
        Literal::Comparison(..) => None,
    })
}

/// An edge leads from a relation to each that its rules read.
struct Graph<'a>(DiGraphMap<&'a str, ()>);

impl<'a> Graph<'a> {
    fn of(program: &'a Program) -> Self {
        let mut reads = DiGraphMap::new();
        for rule in &program.rules {
            let head = reads.add_node(rule.head.relation.as_str());
            reads.extend(atoms(rule).map(|(atom, _)| (head, atom.relation.as_str())));
        }
        Self(reads)
    }

    /// `goals`, and all that they are derived from.
    fn sources(&self, mut goals: Vec<&'a str>) -> HashSet<&'a str> {
        let mut seen: HashSet<&str> = goals.iter().copied().collect();
        while let Some(relation) = goals.pop() {
            goals.extend(self.0.neighbors(relation).filter(|r| seen.insert(r)));
        }
        seen
    }
}

/// Rules whose heads depend on each other, each after all that it reads.
pub fn strata(program: &Program) -> Vec<Vec<&Rule>> {
    let mut by_head = HashMap::<&str, Vec<&Rule>>::new();
    for rule in &program.rules {
        by_head.entry(&rule.head.relation).or_default().push(rule);
    }
    let rules_of = |mut heads: Vec<&str>| -> Vec<&Rule> {
        heads.sort_unstable();
        heads.iter().filter_map(|head| by_head.get(head)).flatten().copied().collect()
    };
    let components = tarjan_scc(&Graph::of(program).0);
    components.into_iter().map(rules_of).filter(|rules| !rules.is_empty()).collect()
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
