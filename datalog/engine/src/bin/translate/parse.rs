//! From tree-sitter's tree to `syntax`, refusing what is outside the subset.

use crate::syntax::{Atom, Definition, Literal, Place, Program, Result, Rule, Term};
use tree_sitter::{Node, Parser};

const MAX_NESTING: usize = 64;
const MAX_ALTERNATIVES: usize = 256;

pub fn add_file(program: &mut Program, name: &str, text: &str) -> Result<()> {
    let text = without_comments(text.trim_start_matches('\u{feff}'));
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_souffle::LANGUAGE.into()).map_err(|why| why.to_string())?;
    let tree = parser.parse(&text, None).ok_or("the parser gave up")?;
    let file = File { name, text: &text };
    file.check(tree.root_node(), 0)?;
    children(tree.root_node()).into_iter().try_for_each(|node| file.declaration(node, program))
}

/// The grammar allows comments only between declarations; Soufflé allows them anywhere.
fn without_comments(mut rest: &str) -> String {
    let mut kept = String::new();
    while let Some(first) = rest.chars().next() {
        let through = |end: &str, from| rest[from..].find(end).map(|at| from + at + end.len());
        let (length, is_comment) = match first {
            '"' => (through("\"", 1).unwrap_or(1), false),
            _ if rest.starts_with("//") => (through("\n", 2).unwrap_or(rest.len()), true),
            _ if rest.starts_with("/*") => through("*/", 2).map_or((2, false), |end| (end, true)),
            _ => (first.len_utf8(), false),
        };
        let (piece, after) = rest.split_at(length);
        if is_comment {
            kept.push(' ');
            kept.extend(piece.matches('\n'));
        } else {
            kept += piece;
        }
        rest = after;
    }
    kept
}

fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

fn fields<'a>(node: Node<'a>, name: &str) -> Vec<Node<'a>> {
    node.children_by_field_name(name, &mut node.walk()).filter(Node::is_named).collect()
}

struct File<'a> {
    name: &'a str,
    text: &'a str,
}

impl File<'_> {
    fn place(&self, node: Node) -> Place {
        Place(format!("{}:{}", self.name, node.start_position().row + 1))
    }

    fn text(&self, node: Node) -> String {
        self.text[node.byte_range()].into()
    }

    fn field(&self, node: Node, name: &str) -> String {
        node.child_by_field_name(name).map(|child| self.text(child)).unwrap_or_default()
    }

    fn excerpt(&self, node: Node) -> String {
        self.text(node).lines().next().unwrap_or_default().chars().take(40).collect()
    }

    fn refuse<T>(&self, node: Node) -> Result<T> {
        let what = self.excerpt(node);
        self.place(node).error(format!(
            "the embedded engine does not support '{what}'; see docs/rules.md, or use --engine souffle"
        ))
    }

    fn check(&self, node: Node, depth: usize) -> Result<()> {
        if depth > MAX_NESTING {
            return self.place(node).error(format!("nested more than {MAX_NESTING} deep"));
        }
        if node.is_missing() {
            return self.place(node).error(format!("syntax error: expected '{}'", node.kind()));
        }
        if node.is_error() {
            return self.place(node).error(format!("syntax error at '{}'", self.excerpt(node)));
        }
        node.children(&mut node.walk()).try_for_each(|child| self.check(child, depth + 1))
    }

    fn attribute_types(&self, node: Node) -> Vec<String> {
        let attributes = children(node).into_iter().filter(|child| child.kind() == "attribute");
        attributes.map(|attribute| self.field(attribute, "type")).collect()
    }

    fn declaration(&self, node: Node, program: &mut Program) -> Result<()> {
        let place = self.place(node);
        match node.kind() {
            "fact" => program.facts.push(self.atom(children(node)[0])?),
            "type_decl" => {
                let body = children(node)[0];
                program.types.push((self.field(body, "left"), self.definition(body)?, place));
            }
            "relation_decl" => {
                let extras = ["qualifier", "choice"].map(|name| node.child_by_field_name(name));
                if let Some(extra) = extras.into_iter().flatten().next() {
                    return self.refuse(extra);
                }
                for name in fields(node, "head") {
                    let columns = self.attribute_types(node);
                    program.relations.push((self.text(name), columns, place.clone()));
                }
            }
            "directive" => {
                let list = match (&*self.field(node, "directive"), &*self.field(node, "key")) {
                    (".input", "") => &mut program.inputs,
                    (".output", "") => &mut program.outputs,
                    _ => return self.refuse(node),
                };
                let names = fields(node, "relation").into_iter();
                list.extend(names.map(|name| (self.text(name), place.clone())));
            }
            // A `.plan` changes only Soufflé's join order, never the result.
            "monotonic_rule" => {
                for body in self.alternatives(fields(node, "body")[0])? {
                    for head in fields(node, "head") {
                        program.rules.push(Rule { head: self.atom(head)?, body: body.clone() });
                    }
                }
            }
            _ => return self.refuse(node),
        }
        Ok(())
    }

    fn definition(&self, node: Node) -> Result<Definition> {
        match node.kind() {
            "subtype" | "type_synonym" => Ok(Definition::Alias(self.field(node, "right"))),
            "type_union" => Ok(Definition::Alias(self.field(node, "branch"))),
            "type_record" => Ok(Definition::Record(self.attribute_types(node))),
            "adt" => {
                let mut branches: Vec<(String, Vec<String>)> = Vec::new();
                for child in children(node).into_iter().skip(1) {
                    match branches.last_mut() {
                        Some((_, types)) if child.kind() == "attribute" => {
                            types.push(self.field(child, "type"));
                        }
                        _ => branches.push((self.text(child), Vec::new())),
                    }
                }
                Ok(Definition::Branches(branches))
            }
            _ => self.refuse(node),
        }
    }

    /// A disjunction as the list of plain conjunctions that it stands for.
    fn alternatives(&self, disjunction: Node) -> Result<Vec<Vec<Literal>>> {
        let mut all = Vec::new();
        for conjunction in children(disjunction) {
            let mut bodies = vec![Vec::new()];
            let mut negated = false;
            for node in children(conjunction) {
                let choices = match (node.kind(), negated) {
                    ("negation", _) => {
                        negated = !negated;
                        continue;
                    }
                    ("atom", false) => vec![vec![Literal::Atom(self.atom(node)?)]],
                    ("atom", true) => vec![vec![Literal::Negation(self.atom(node)?)]],
                    ("comparison", false) => vec![vec![self.comparison(node)?]],
                    ("disjunction", false) => self.alternatives(node)?,
                    _ => return self.refuse(node),
                };
                negated = false;
                if bodies.len() * choices.len() > MAX_ALTERNATIVES {
                    let cause = format!("a rule has at most {MAX_ALTERNATIVES} alternatives");
                    return self.place(node).error(cause);
                }
                bodies = (bodies.iter())
                    .flat_map(|body| choices.iter().map(|more| [&body[..], more].concat()))
                    .collect();
            }
            all.extend(bodies);
        }
        Ok(all)
    }

    fn comparison(&self, node: Node) -> Result<Literal> {
        let (left, right) = (self.term(fields(node, "left")[0])?, fields(node, "right")[0]);
        let operator = self.field(node, "operator");
        if right.kind() != "aggregator" || operator != "=" {
            return Ok(Literal::Comparison(left, operator, self.term(right)?));
        }
        let bodies = match fields(right, "body")[..] {
            [body] if body.kind() == "atom" => vec![vec![Literal::Atom(self.atom(body)?)]],
            [body] => self.alternatives(body)?,
            _ => Vec::new(),
        };
        let over = fields(right, "head").first().map(|head| self.term(*head)).transpose()?;
        let (operator, over) = match (self.field(right, "aggregator"), over) {
            (_, None) => ("count".into(), None),
            (operator, Some(Term::Variable(name))) if operator != "mean" => (operator, Some(name)),
            _ => return self.refuse(right),
        };
        match &bodies.concat()[..] {
            [Literal::Atom(atom)] => {
                Ok(Literal::Aggregate { result: left, operator, over, atom: atom.clone() })
            }
            _ => self.refuse(right),
        }
    }

    fn atom(&self, node: Node) -> Result<Atom> {
        let arguments = self.terms(fields(node, "argument"))?;
        Ok(Atom { relation: self.field(node, "relation"), arguments, place: self.place(node) })
    }

    fn terms(&self, nodes: Vec<Node>) -> Result<Vec<Term>> {
        nodes.into_iter().map(|node| self.term(node)).collect()
    }

    fn term(&self, node: Node) -> Result<Term> {
        let text = self.text(node);
        let arguments = || self.terms(fields(node, "argument"));
        let operands = || self.terms(children(node));
        Ok(match (node.kind(), &*self.field(node, "operator"), &*self.field(node, "functor")) {
            ("anonymous", ..) => Term::Wildcard,
            ("nil", ..) => Term::Nil,
            ("variable", ..) if !text.contains('?') => Term::Variable(text),
            ("constant", ..) if text.starts_with('"') && !text.contains(['\\', '\t', '\n']) => {
                Term::Symbol(text[1..text.len() - 1].into())
            }
            ("constant", ..) => Term::Number(text.parse().or_else(|_| self.refuse(node))?),
            ("record_constructor", ..) => Term::Record(operands()?),
            ("adt_constructor", ..) => Term::Branch(self.field(node, "constructor"), arguments()?),
            ("as", ..) => self.term(fields(node, "expr")[0])?,
            ("binary_op", name @ ("+" | "-" | "*" | "/" | "%"), _) => {
                Term::Apply(name.into(), operands()?)
            }
            ("functor_call", _, name @ ("min" | "max" | "cat" | "to_string")) => {
                Term::Apply(name.into(), arguments()?)
            }
            _ => return self.refuse(node),
        })
    }
}
