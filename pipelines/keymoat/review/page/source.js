// The source, with a mark for all that the lists say of each line.

const MARKS = [
  [tables.tags, "secret", rows => `tag: ${distinct(rows, "kind").join(", ")}`],
  [buffers, "secret", rows => `secret: ${distinct(rows, "name").join(", ")}`],
  [tables.crypto_operations, "crypto", rows => ["crypto", distinct(rows, "name").slice(0, 3).join(", ")]
    .filter(Boolean).join(": ")],
  [tables.coded_accesses, "crypto", rows => `coded: ${distinct(rows, "certainty").join(", ")}`],
  [gates, "gate", rows => `gate: ${distinct(rows, "kind").join(", ")}`],
  [tables.declassified, "released", rows => `declassified: ${distinct(rows, "reason").join(", ")}`],
];

function toChains(rows) {
  const chains = rows.map(row => ["chain", bufferKey(row)]);
  return addressOf("secrets", [["secrets.Place", placeText(rows[0])], ...chains]);
}

function listing(file, chosen) {
  const byLine = rows => groups(rows.filter(row => row.file === file), row => row.line);
  const open = byLine(tables.exposed_code);
  const marks = MARKS.map(([rows, kind, words]) => [byLine(rows), kind, words, rows === buffers]);
  const marked = new Set([open, ...marks.map(([lines]) => lines)].flatMap(lines => [...lines.keys()]));
  const numbers = files[file].lines?.map((_, at) => at + 1) ?? [...marked].sort((a, b) => a - b);
  return numbers.map(line => make("div",
    {class: ["line", open.has(line) && "open", line === chosen && "chosen"].filter(Boolean).join(" ")},
    link(sourceOf({file, line}), line), code(files[file].lines?.[line - 1] ?? ""),
    make("span", {}, marks.filter(([lines]) => lines.has(line)).map(([lines, kind, words, hasChain]) => {
      const shown = mark(kind, words(lines.get(line)));
      return hasChain ? link(toChains(lines.get(line)), shown) : shown;
    }))));
}

// The one with the most work on secrets, of those whose text is here.
function firstFile(order) {
  const work = groups(tables.crypto_operations, row => row.file);
  const weight = file => files[file].lines ? 1 + (work.get(file)?.length ?? 0) : 0;
  return [...order].sort((a, b) => weight(b) - weight(a))[0];
}

function sourcePage() {
  const order = [...files.keys()].filter(file => files[file].name)
    .sort((a, b) => fileOrder.get(files[a].name) - fileOrder.get(files[b].name));
  const wanted = address.get("file");
  const named = order.find(each => files[each].name === wanted);
  const file = named ?? firstFile(order);
  if (file === undefined) return make("p", {}, "No source line has anything to show.");
  const missing = "This file's text is left out: it is too large, shares its name with another, " +
    "or was gone or changed when the program was linked.";
  return make("div", {class: "source"},
    make("nav", {class: "files"}, order.map(each => make("a",
      {href: addressOf("source", {file: files[each].name}), "aria-current": each === file && "page"}, files[each].name))),
    make("div", {},
      wanted && named === undefined ? make("div", {class: "alarm"}, `This report has no file ${wanted}.`) : "",
      section(files[file].name,
        [mark("secret", "secret buffer"), mark("crypto", "crypto operation"), mark("gate", "gate"),
          mark("released", "declassified"), mark("open", "shaded: can run with a key open")],
        files[file].lines ? [] : make("p", {}, missing), listing(file, file === named && Number(address.get("line"))))));
}
