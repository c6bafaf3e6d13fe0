"""Usage: generate_schema.py header|page OUTPUT

Derives the C++ rows, or the reference page, from facts-schema/.
"""

import sys
from itertools import takewhile
from pathlib import Path

from keymoat.schema import Relation, read_relations

SCHEMA = Path(__file__).resolve().parents[1] / "facts-schema"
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


def row_struct(relation: Relation) -> str:
    names = ["struct_" if column.name == "struct" else column.name for column in relation.columns]
    types = ["llvm::StringRef" if column.is_text else "int64_t" for column in relation.columns]
    fields = "".join(f"  {type_} {name};\n" for type_, name in zip(types, names, strict=True))
    return (
        f"/// {relation.description}\n"
        f"struct {camel_case(relation.name)} {{\n"
        f'  static constexpr const char *Relation = "{relation.name}";\n{fields}'
        f"  auto fields() {{ return std::tie({', '.join(names)}); }}\n"
        "};\n"
    )


def header() -> str:
    lines = ["// Generated from facts-schema/.", "#pragma once"]
    lines += ['#include "llvm/ADT/StringRef.h"', "#include <tuple>", "namespace keymoat::schema {"]
    for part in "program", "source", "plan", "audit":
        relations = read_relations(SCHEMA / f"{part}.dl")
        lines += map(row_struct, relations)
        names = ", ".join(f'"{relation.name}"' for relation in relations)
        lines.append(f"inline constexpr const char *{camel_case(part)}Relations[] = {{{names}}};")
    return "\n".join([*lines, "}\n"])


def opening_comment(part: str) -> str:
    lines = (SCHEMA / f"{part}.dl").read_text(encoding="utf-8").splitlines()
    return "\n".join(line[3:] for line in takewhile(bool, lines))


def page() -> str:
    blocks = ["# Relations", "`make docs` generates this page from `facts-schema/`."]
    blocks.append(opening_comment("types").partition("\n\n")[2])
    for part, title in PAGE_SECTIONS.items():
        rows = ["| Relation | Columns | Meaning |", "|---|---|---|"]
        for relation in read_relations(SCHEMA / f"{part}.dl"):
            columns = ", ".join(column.name for column in relation.columns)
            rows.append(f"| `{relation.name}` | {columns} | {relation.description} |")
        blocks += [f"## {title}", opening_comment(part), "\n".join(rows)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    Path(sys.argv[2]).write_text({"header": header, "page": page}[sys.argv[1]](), encoding="utf-8")
