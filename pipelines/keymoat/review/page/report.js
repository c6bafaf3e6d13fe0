// Shows the content that report.py gathers. Text goes into the page through `append` alone, so it
// is never taken for markup.

const {version, units, options, summary, releases, tables, files} =
  JSON.parse(document.getElementById("content").textContent);
const search = document.getElementById("search");
const ROWS_AT_ONCE = 200;
const FOUND_AT_ONCE = 25;
const MOST_FOUND_LINES = 2000;

function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes))
    if (value) element.setAttribute(name, value);
  for (const child of children.flat(Infinity)) element.append(child);
  return element;
}

const code = text => make("code", {}, text);
const link = (href, ...children) => make("a", {href}, children);
const mark = (kind, text) => make("span", {class: `mark ${kind}`}, text);
const count = number => Number(number).toLocaleString("en");
const share = (part, whole) => `${(100 * part / (whole || 1)).toFixed(1)}%`;
const distinct = (rows, name) => [...new Set(rows.map(row => row[name]))].filter(Boolean).sort();
const total = rows => rows.reduce((sum, row) => sum + row.operations, 0);
const fileName = row => files[row.file].name;
const lineText = row => files[row.file].lines?.[row.line - 1]?.trim() ?? "";
const section = (title, text, ...more) => [make("h2", {}, title), make("p", {}, text), more];

function place(row) {
  return fileName(row) ? link(`#source/${row.file}/${row.line}`, `${fileName(row)}:${row.line}`) : "";
}

function groups(rows, keyOf) {
  const found = new Map();
  for (const row of rows) {
    const key = keyOf(row);
    if (!found.has(key)) found.set(key, []);
    found.get(key).push(row);
  }
  return found;
}

// ---- Tables -------------------------------------------------------------------------------------

const fileOrder = new Map(files.map(file => file.name).sort().map((name, at) => [name, at]));
const byPlace = (a, b) => fileOrder.get(fileName(a)) - fileOrder.get(fileName(b)) || a.line - b.line;
for (const rows of Object.values(tables)) rows.sort(byPlace);

function table(rows, columns, atOnce = ROWS_AT_ONCE) {
  if (!rows.length) return make("p", {}, "None.");
  const cell = (tag, title, content) => make(tag, {class: title.startsWith("#") && "number"}, content);
  const titles = Object.keys(columns);
  const body = make("tbody", {});
  const more = make("button", {});
  more.onclick = () => {
    for (const row of rows.slice(body.rows.length, body.rows.length + atOnce))
      body.append(make("tr", {}, titles.map(title => cell("td", title, columns[title](row)))));
    more.textContent = `Show more (${count(rows.length - body.rows.length)} left)`;
    more.hidden = body.rows.length === rows.length;
  };
  more.onclick();
  const head = make("tr", {}, titles.map(title => cell("th", title, title.replace("#", ""))));
  return [make("table", {}, make("thead", {}, head), body), more];
}

function chain(buffer) {
  const details = make("details", {}, make("summary", {}, code(buffer.name || "(no name)")));
  const step = stop => make("li", {}, place(stop), " ",
    stop.kind === "step" ? stop.what : mark("secret", stop.what || "a buffer"),
    stop.function && ` in ${stop.function}`, code(lineText(stop)));
  const steps = () => buffer.chain.length ? make("ol", {class: "chain"}, buffer.chain.map(step))
    : make("p", {}, "It is protected for its type, as a record that has a secret field.");
  details.addEventListener("toggle", () => details.append(steps()), {once: true});
  return details;
}

const gates = [...groups(tables.gates, row => [row.file, row.line, row.function, row.kind].join()).values()]
  .map(rows => ({...rows[0], domain: distinct(rows, "domain").join(", ")}));

const openFunctions = [...groups(tables.exposed_code, row => [row.file, row.function].join()).values()]
  .map(rows => ({
    ...rows[0], operation: "",
    accesses: total(rows.filter(row => row.operation !== "call")),
    calls: total(rows.filter(row => row.operation === "call")),
  }))
  .sort((a, b) => b.accesses - a.accesses);

const where = {Place: place, Function: row => code(row.function)};
const named = {...where, Name: row => code(row.name)};
const inSource = {Source: row => code(lineText(row))};

const LISTS = {
  secrets: {
    title: "Secret buffers", rows: tables.secret_buffers,
    text: "Each holds data that flowed from a key. Open one for the shortest chain from its tag. " +
      "Those whose storage is “caller” stay readable.",
    columns: {Buffer: chain, ...where, Storage: r => r.storage, Domain: r => r.domain, Why: r => r.reason},
  },
  declassified: {
    title: "Declassified", rows: tables.declassified,
    text: "Data that flowed from a key and is left readable. Nothing else is.",
    columns: {...named, Reason: row => mark("released", row.reason), ...inSource},
  },
  open: {
    title: "Open code", rows: openFunctions,
    text: "These functions can run with a key open, wholly or in part. A bug there can read secrets.",
    columns: {...where, "#Loads and stores": r => count(r.accesses), "#Calls": r => count(r.calls)},
  },
  gates: {
    title: "Gates", rows: gates,
    text: "Where a key opens. A guarded gate opens only for a protected pointer, a widened one opens " +
      "a further domain for such a pointer, and a reverse one closes the key for a call.",
    columns: {...where, Kind: row => mark("gate", row.kind), Opens: row => row.domain, ...inSource},
  },
  domains: {
    title: "Where domains meet", rows: tables.domain_meetings, isHidden: !(summary.domains > 1),
    text: "Data of two domains is mixed, shares a buffer, or is derived into a tag of the first.",
    columns: {...named, Domain: r => r.domain, Other: r => r.other, How: r => r.reason},
  },
  doubts: {
    title: "Not followed", rows: [...tables.unmodelled_calls, ...tables.unresolved],
    text: "Calls of code with no model, and accesses with no known target. Unless a secret is " +
      "passed, they run closed, so a secret that they do touch makes the program fault.",
    columns: {
      ...where, What: row => code(row.name ?? row.operation),
      "Given a secret": row => row.reason === "secret" ? mark("released", "yes") : "no", ...inSource,
    },
  },
};

// ---- Pages --------------------------------------------------------------------------------------

function listPage(name, reason) {
  const {title, text, rows, columns} = LISTS[name];
  if (!Object.hasOwn(releases, reason)) return section(title, text, table(rows, columns));
  return section(`${title} as ${reason}`, `Each is left readable because ${releases[reason]}.`,
    table(rows.filter(row => row.reason === reason), columns));
}

function summaryPage() {
  const all = summary.memory_operations;
  const tile = (href, number, text) => link(href, make("b", {}, count(number)), text);
  const alarms = [
    summary.errors && "The analysis found errors, so nothing was built.",
    options.includes("audit") && "This is an audit build. It protects nothing.",
    options.includes("allow_unmodelled") && "Secrets are allowed to reach code that has no model.",
  ];
  const reasons = [...groups(tables.declassified, row => row.reason)].sort((a, b) => b[1].length - a[1].length);
  return [
    alarms.filter(Boolean).map(text => make("div", {class: "alarm"}, text)),
    make("div", {class: "tiles"},
      tile("#secrets", summary.secret_buffers, `secret buffers, in ${summary.domains} ` +
        (summary.domains === 1 ? "domain" : "domains")),
      tile("#declassified", tables.declassified.length, "declassifications to review"),
      tile("#source", summary.crypto_operations,
        `loads and stores may touch a secret (${share(summary.crypto_operations, all)})`),
      tile("#open", summary.exposed_operations,
        `can run with a key open (${share(summary.exposed_operations, all)})`),
      tile("#gates", summary.gated_functions, `of ${count(summary.functions)} functions have gates`)),
    section("What is left readable",
      "Outside a gate, no byte that flowed from a key can be read, but for these. Check that each is public.",
      table(reasons, {
        Reason: ([reason]) => link(`#declassified/${reason}`, reason),
        "#Places": ([, rows]) => count(rows.length),
        Because: ([reason]) => releases[reason] ?? "",
      })),
    section("Warnings and errors", "What the analysis said.",
      table(tables.diagnostic, {Place: place, Severity: r => r.severity, Message: r => r.cause})),
    section("What is tagged secret", "Only these, their origins and what is computed from them are protected.",
      table(tables.tags, {Place: place, Tag: row => code(row.what)}, FOUND_AT_ONCE)),
    make("p", {}, `Made by keymoat ${version}.`),
  ];
}

const MARKS = [
  [tables.tags, "secret", () => "tag"],
  [tables.secret_buffers, "secret", rows => `secret: ${distinct(rows, "name").join(", ")}`],
  [tables.crypto_operations, "crypto", rows => ["crypto", distinct(rows, "name").slice(0, 3).join(", ")]
    .filter(Boolean).join(": ")],
  [gates, "gate", rows => `gate: ${distinct(rows, "kind").join(", ")}`],
  [tables.declassified, "released", rows => `declassified: ${distinct(rows, "reason").join(", ")}`],
];

function listing(file, chosen) {
  const byLine = rows => groups(rows.filter(row => row.file === file), row => row.line);
  const open = byLine(tables.exposed_code);
  const marks = MARKS.map(([rows, kind, words]) => [byLine(rows), kind, words]);
  const marked = new Set([open, ...marks.map(([lines]) => lines)].flatMap(lines => [...lines.keys()]));
  const numbers = files[file].lines?.map((_, at) => at + 1) ?? [...marked].sort((a, b) => a - b);
  return numbers.map(number => make("div",
    {class: ["line", open.has(number) && "open", number === chosen && "chosen"].filter(Boolean).join(" ")},
    link(`#source/${file}/${number}`, number), code(files[file].lines?.[number - 1] ?? ""),
    make("span", {}, marks.filter(([lines]) => lines.has(number)).map(([lines, kind, words]) => {
      const shown = mark(kind, words(lines.get(number)));
      return lines.get(number)[0].chain ? link(`#secrets-at/${file}/${number}`, shown) : shown;
    }))));
}

function sourcePage(number, line) {
  const order = [...files.keys()].filter(file => files[file].name)
    .sort((a, b) => fileOrder.get(files[a].name) - fileOrder.get(files[b].name));
  const file = order.includes(Number(number)) ? Number(number) : tables.secret_buffers[0]?.file ?? order[0];
  if (file === undefined) return make("p", {}, "No source line has anything to show.");
  const missing = "This file's text is left out: it is too large, shares its name with another, " +
    "or was gone or changed when the program was linked.";
  return make("div", {class: "source"},
    make("nav", {class: "files"}, order.map(each =>
      make("a", {href: `#source/${each}`, "aria-current": each === file && "page"}, files[each].name))),
    make("div", {}, section(files[file].name,
      [mark("secret", "secret buffer"), mark("crypto", "crypto operation"), mark("gate", "gate"),
        mark("released", "declassified"), mark("open", "shaded: can run with a key open")],
      files[file].lines ? [] : make("p", {}, missing), listing(file, Number(line)))));
}

function secretsAtPage(file, line) {
  const rows = tables.secret_buffers.filter(row => `${row.file}/${row.line}` === `${file}/${line}`);
  const page = make("div", {}, section("Why this is secret", "", table(rows, LISTS.secrets.columns)));
  for (const details of page.querySelectorAll("details")) details.open = true;
  return page;
}

function searchPage(query) {
  const wanted = query.toLowerCase();
  const has = text => typeof text === "string" && text.toLowerCase().includes(wanted);
  const matches = row => has(`${fileName(row)}:${row.line}`) || Object.values(row).some(has);
  const lines = [];
  files.forEach(({lines: texts}, file) => texts?.forEach((text, at) => {
    if (lines.length < MOST_FOUND_LINES && has(text)) lines.push({file, line: at + 1});
  }));
  const found = Object.values(LISTS).map(list => [list.title, list.rows.filter(matches), list.columns]);
  found.push(["Source lines", lines, {Place: place, ...inSource}]);
  const sections = found.filter(([, rows]) => rows.length).map(([title, rows, columns]) => {
    const limit = rows === lines && lines.length === MOST_FOUND_LINES ? "the first " : "";
    return [make("h2", {}, `${title} (${limit}${count(rows.length)})`), table(rows, columns, FOUND_AT_ONCE)];
  });
  return sections.length ? sections : make("p", {}, "Nothing matches.");
}

function show() {
  const [name, ...rest] = location.hash.slice(1).split("/");
  const pages = new Map([["source", sourcePage], ["secrets-at", secretsAtPage],
    ...Object.keys(LISTS).map(list => [list, reason => listPage(list, reason)])]);
  const query = search.value.trim();
  const content = query ? searchPage(query) : (pages.get(name) ?? summaryPage)(...rest);
  document.getElementById("page").replaceChildren(make("div", {}, content));

  const lists = Object.entries(LISTS).filter(([, list]) => !list.isHidden);
  const tabs = [["", "Summary"], ["source", "Source"], ...lists.map(([id, list]) => [id, list.title])];
  document.getElementById("pages").replaceChildren(...tabs.map(([id, title]) =>
    make("a", {href: `#${id}`, "aria-current": !query && id === name && "page"}, title)));
  document.querySelector(".files [aria-current]")?.scrollIntoView({block: "center"});
  scrollTo(0, 0);
  document.querySelector(".chosen")?.scrollIntoView({block: "center"});
}

let typing;
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(show, 150);
});
addEventListener("keydown", event => {
  if (event.key !== "/" || event.target === search) return;
  event.preventDefault();
  search.focus();
});
// A link ends a search, even one to the page that lies behind it.
addEventListener("click", event => {
  const target = event.target.closest("a");
  if (!target || !search.value || event.ctrlKey || event.metaKey) return;
  search.value = "";
  if (target.hash === location.hash) show();
});
addEventListener("hashchange", show);
document.getElementById("program").textContent = units.join(", ");
document.title = `keymoat: ${units.join(", ")}`;
show();
