// The lists that a reviewer goes through: their rows and their columns.

const merged = (rows, keys, more) =>
  [...groups(rows, row => JSON.stringify(keys.map(key => row[key]))).values()]
    .map(same => ({...same[0], domains: distinct(same, "domain"), ...more?.(same)}));

const buffers = merged(tables.secret_buffers, ["file", "line", "function", "name", "storage"],
  rows => ({rows, reasons: distinct(rows, "reason")}));
const gates = merged(tables.gates, ["file", "line", "function", "kind"]);
const bufferKey = row => `${placeText(row)}:${row.name}`;

// What is inlined from a header counts for a function of that name.
function openFunctions() {
  const rows = merged(tables.open_functions, ["file", "function"], same => ({reasons: distinct(same, "reason")}));
  const byName = groups(rows, row => row.function);
  for (const each of tables.exposed_code) {
    if (!byName.has(each.function)) {
      rows.push({...each, domains: [], reasons: []});
      byName.set(each.function, rows.slice(-1));
    }
    const row = byName.get(each.function).find(row => row.file === each.file) ?? byName.get(each.function)[0];
    const kind = each.operation === "call" ? "calls" : "accesses";
    row[kind] = (row[kind] ?? 0) + each.operations;
  }
  const readers = groups(tables.open_readers, row => row.function);
  return rows.map(row => ({accesses: 0, calls: 0, ...row, input: distinct(readers.get(row.function) ?? [], "operation")}))
    .sort((a, b) => b.accesses - a.accesses);
}

function chain(buffer) {
  const details = make("details", {}, make("summary", {}, code(buffer.name || "(no name)")));
  const step = stop => make("li", {}, place(stop), " ",
    stop.kind === "step" ? stop.what : mark("secret", stop.what || "a buffer"),
    stop.function && ` in ${stop.function}`, code(lineText(stop)));
  const chains = () => make("div", {}, buffer.rows.map(row =>
    [buffer.rows.length > 1 ? make("p", {}, `In ${row.domain}:`) : "", make("ol", {class: "chain"}, row.chain.map(step))]));
  const isOpen = () => address.choices.has("chain", bufferKey(buffer));
  if (isOpen()) details.append(chains());
  details.open = isOpen();
  details.firstChild.onclick = () => {
    const others = address.choices.getAll("chain").filter(key => key !== bufferKey(buffer));
    address.set("chain", ...others, !details.open && bufferKey(buffer));
    if (details.children.length === 1) details.append(chains());
  };
  return details;
}

const releasingTags = groups(tables.releasing_tag, bufferKey);
const tagsOf = row => (row.reason.endsWith("_tag") && releasingTags.get(bufferKey(row)) || [])
  .map(each => ({file: each.tag_file, line: each.tag_line}));

const inCode = text => ({text, cell: row => code(text(row))});
const oneOf = (name, kind) => ({choices: row => [row[name]], cell: kind && (row => mark(kind, row[name]))});
const at = {Place: {text: placeText, cell: place}};
const where = {...at, Function: inCode(row => row.function)};
const named = {...where, Name: inCode(row => row.name)};
const inSource = {Source: inCode(lineText)};
const inDomains = {Domain: {choices: row => row.domains}};

const LISTS = {
  messages: {
    title: "Warnings and errors", rows: tables.messages, hasNoTab: true,
    text: "What the link said.",
    columns: {
      Severity: oneOf("severity", "released"), ...at,
      Message: {text: row => row.text, cell: row => make("div", {class: "message"}, row.text)},
    },
  },
  tags: {
    title: "Tags", rows: tables.tags,
    text: "Only what is tagged secret, its origins and what is computed from them are protected. " +
      "The other tags leave data readable.",
    columns: {
      ...at, Kind: oneOf("kind"), Tagged: inCode(row => row.text),
      Domain: {choices: row => row.kind === "secret" ? [row.domain] : []},
    },
  },
  secrets: {
    title: "Secret buffers", rows: buffers,
    text: "Each holds data that flowed from a key. Open one for the shortest chain from its tag. " +
      "Those whose storage is “caller” stay readable.",
    columns: {
      Buffer: {text: row => row.name, cell: chain}, ...where, Storage: oneOf("storage"), ...inDomains,
      Why: {choices: row => row.reasons},
    },
  },
  declassified: {
    title: "Declassified", rows: tables.declassified,
    text: "Data that flowed from a key and is left readable. Nothing else is.",
    columns: {
      ...named, Reason: oneOf("reason", "released"),
      Tag: {text: row => tagsOf(row).map(placeText).join(" "), cell: row => tagsOf(row).map(tag => [place(tag), " "])},
      ...inSource,
    },
  },
  open: {
    title: "Open code", rows: openFunctions(),
    text: "These functions can run with a key open, so a bug there can read the secrets of that domain. " +
      "They have a gate, or a guarded call, or run inside a caller’s gate, or have a gate that is nested in " +
      "another. An entry opens whichever domain a library’s caller points to.",
    columns: {
      ...where, ...inDomains, How: {choices: row => row.reasons}, "Outside input": {choices: row => row.input},
      "Loads and stores": {number: row => row.accesses}, Calls: {number: row => row.calls},
    },
  },
  gates: {
    title: "Gates", rows: gates,
    text: "Where a key opens. A guarded gate opens only for a protected pointer, a widened one opens " +
      "a further domain for such a pointer, and a reverse one closes the key for a call.",
    columns: {...where, Kind: oneOf("kind", "gate"), ...inDomains, ...inSource},
  },
  domains: {
    title: "Where domains meet", rows: tables.domain_meetings, hasNoTab: !(summary.domains > 1),
    text: "Data of two domains is mixed, shares a buffer, or is derived into a tag of the first.",
    columns: {...named, Domain: oneOf("domain"), Other: oneOf("other"), How: oneOf("reason")},
  },
  doubts: {
    title: "Not followed", rows: [...tables.unmodelled_calls, ...tables.unresolved],
    text: "Calls of code with no model, and accesses with no known target. Unless a secret is " +
      "passed, they run closed, so a secret that they do touch makes the program fault.",
    columns: {
      ...where, What: inCode(row => row.name ?? row.operation),
      "Given a secret": {choices: row => [row.reason === "secret" ? "yes" : "no"]}, ...inSource,
    },
  },
};
