// The content that report.py gathers, and the means to show it. These scripts become one module.
// Text goes into the page through `append` alone, so it is never taken for markup.

const {version, units, options, summary, releases, tables, files} =
  JSON.parse(document.getElementById("content").textContent);

function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes))
    if (value) element.setAttribute(name, value);
  for (const child of children.flat(Infinity)) element.append(child);
  return element;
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

const code = text => make("code", {}, text);
const link = (href, ...children) => make("a", {href}, children);
const mark = (kind, text) => make("span", {class: `mark ${kind}`}, text);
const section = (title, text, ...more) => [make("h2", {}, title), make("p", {}, text), more];
const count = number => Number(number).toLocaleString("en");
const share = (part, whole) => `${(100 * part / (whole || 1)).toFixed(1)}%`;
const distinct = (rows, name) => [...new Set(rows.flatMap(row => row[name]))].filter(Boolean).sort();
const fileName = row => files[row.file].name;
const placeText = row => fileName(row) && `${fileName(row)}:${row.line}`;
const lineText = row => files[row.file].lines?.[row.line - 1]?.trim() ?? "";

const fileOrder = new Map(files.map(file => file.name).sort().map((name, at) => [name, at]));
const byPlace = (a, b) => fileOrder.get(fileName(a)) - fileOrder.get(fileName(b)) || a.line - b.line;
for (const [name, rows] of Object.entries(tables))
  if (name !== "messages") rows.sort(byPlace);
