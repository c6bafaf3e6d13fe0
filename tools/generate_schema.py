"""Usage: generate_schema.py header|page OUTPUT

Derives the C++ rows, or the reference page, from facts-schema/.
"""

import sys
from itertools import takewhile
from pathlib import Path

from keymoat.formats.schema import Column, Relation, branch_types, read_relations
from keymoat.support.layout import SCHEMA

PAGE_SECTIONS = {
    "audit": "Audit relations",
    "models": "Models",
    "hints": "Hints",
    "program": "Facts: the program",
    "source": "Facts: the source",
    "request": "Facts: the request",
    "plan": "The plan",
    "report": "Reports",
}


def camel_case(name: str) -> str:
    return name.title().replace("_", "")


def branch_type(name: str, branches: list[str]) -> str:
    names = ", ".join(f'"{each}"' for each in branches)
    return (
        f"struct {name}Kinds {{\n"
        f"  enum Kinds {{ {', '.join(branches)} }};\n"
        f"  static constexpr llvm::StringRef Names[] = {{{names}}};\n"
        "};\n"
        f"using {name} = Branch<{name}Kinds>;\n"
    )


def field_name(column: Column) -> str:
    return "struct_" if column.name == "struct" else column.name


def field_type(column: Column) -> str:
    if column.type in branch_types():
        return column.type
    return "llvm::StringRef" if column.is_text else "int64_t"


def row_struct(relation: Relation) -> str:
    fields = "".join(f"  {field_type(each)} {field_name(each)};\n" for each in relation.columns)
    names = [field_name(each) for each in relation.columns]
    others = [field_name(each) for each in relation.columns if each.type != "Context"]
    return (
        f"/// {relation.description}\n"
        f"struct {camel_case(relation.name)} {{\n"
        f'  static constexpr const char *Relation = "{relation.name}";\n'
        f"  static constexpr bool HasContext = {str(others != names).lower()};\n{fields}"
        f"  auto fields() {{ return std::tie({', '.join(names)}); }}\n"
        f"  auto fieldsButContexts() {{ return std::tie({', '.join(others)}); }}\n"
        "};\n"
    )


def header() -> str:
    lines = ["// Generated from facts-schema/.", "#pragma once", '#include "Branch.h"']
    lines += ['#include "llvm/ADT/StringRef.h"', "namespace keymoat::schema {"]
    lines += [branch_type(*each) for each in branch_types().items()]
    for part in "program", "source", "plan", "audit":
        relations = read_relations(SCHEMA / f"{part}.dl")
        lines += map(row_struct, relations)
        names = ", ".join(f'"{relation.name}"' for relation in relations)
        lines.append(f"inline constexpr const char *{camel_case(part)}Relations[] = {{{names}}};")
        rows = ", ".join(camel_case(relation.name) for relation in relations)
        lines.append(f"using {camel_case(part)}Rows = std::tuple<{rows}>;")
    return "\n".join([*lines, "}\n"])


def opening_comment(part: str) -> str:
    lines = (SCHEMA / f"{part}.dl").read_text(encoding="utf-8").splitlines()
    return "\n".join(line[3:] for line in takewhile(bool, lines))


def documented_types(part: str) -> list[str]:
    text = (SCHEMA / f"{part}.dl").read_text(encoding="utf-8")
    return [each for each in text.split("\n\n") if "\n.type " in each]


def page() -> str:
    blocks = [
        "# Relations",
        "This page is generated from `facts-schema/`. See [Concepts](concepts.md) for its terms.",
    ]
    blocks.append(opening_comment("types").partition("\n\n")[2])
    for part, title in PAGE_SECTIONS.items():
        rows = ["| Relation | Columns | Meaning |", "|---|---|---|"]
        for relation in read_relations(SCHEMA / f"{part}.dl"):
            columns = ", ".join(column.name for column in relation.columns)
            rows.append(f"| `{relation.name}` | {columns} | {relation.description} |")
        types = [f"```prolog\n{text}\n```" for text in documented_types(part)]
        blocks += [f"## {title}", opening_comment(part), *types, "\n".join(rows)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    Path(sys.argv[2]).write_text({"header": header, "page": page}[sys.argv[1]](), encoding="utf-8")
