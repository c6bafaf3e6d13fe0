// A table that filters by all its columns at once, and shows a part of its rows at a time.
//
// A column has the `text` of a row, or its `choices`, of which a filter picks one, or its `number`,
// for which a filter is the least. It may also have a `cell` to show.

const ROWS_AT_ONCE = 200;

const textOf = (column, row) =>
  column.text?.(row) ?? column.choices?.(row).join(", ") ?? count(column.number(row));

function passes(column, row, wanted) {
  if (column.choices) return column.choices(row).includes(wanted);
  if (column.number) return column.number(row) >= Number(wanted);
  return column.text(row).toLowerCase().includes(wanted.toLowerCase());
}

function filterFor(title, column, rows, chosen) {
  const attributes = {"aria-label": `Filter by ${title}`};
  const choices = new Set(column.choices && [...rows.flatMap(column.choices), chosen].filter(Boolean).sort());
  const control = column.choices
    ? make("select", attributes, new Option("all", ""), [...choices].map(each => new Option(each, each)))
    : make("input", {...attributes, type: column.number ? "number" : "search",
      placeholder: column.number ? "at least" : "filter"});
  control.value = chosen;
  return control;
}

// `name` tells its choices in the address from those of the page's other tables.
function table(name, rows, columns, atOnce = ROWS_AT_ONCE) {
  if (!rows.length) return make("p", {}, "None.");
  const entries = Object.entries(columns);
  const cell = (tag, column, ...content) => make(tag, {class: column.number && "number"}, content);
  const [body, status, more] = [make("tbody", {}), make("p", {role: "status"}), make("button", {})];
  let found;

  function extend(total) {
    for (const row of found.slice(body.rows.length, total))
      body.append(make("tr", {}, entries.map(([, column]) =>
        cell("td", column, column.cell?.(row) ?? textOf(column, row)))));
    more.textContent = `Show more (${count(found.length - body.rows.length)} left)`;
    more.hidden = body.rows.length === found.length;
  }

  function fill() {
    const filters = entries.map(([title, column]) => [column, address.get(`${name}.${title}`)]);
    found = rows.filter(row => filters.every(([column, wanted]) => !wanted || passes(column, row, wanted)));
    const sums = entries.filter(([, column]) => column.number).map(([title, column]) =>
      `; ${title.toLowerCase()}: ${count(found.reduce((sum, row) => sum + column.number(row), 0))}`);
    status.textContent = (found.length < rows.length ? `${count(found.length)} of ` : "") +
      `${count(rows.length)} ${rows.length === 1 ? "row" : "rows"}${sums.join("")}`;
    body.replaceChildren();
    extend(Number(address.get(`${name}.rows`)) || atOnce);
  }

  const head = entries.map(([title, column]) => {
    const filter = filterFor(title, column, rows, address.get(`${name}.${title}`));
    filter.oninput = () => {
      address.set(`${name}.${title}`, filter.value);
      address.set(`${name}.rows`);
      fill();
    };
    return cell("th", column, make("div", {}, title), filter);
  });
  more.onclick = () => {
    extend(body.rows.length + atOnce);
    address.set(`${name}.rows`, body.rows.length);
  };
  fill();
  return make("div", {class: "table", id: `table-${name}`},
    status, make("table", {}, make("thead", {}, make("tr", {}, head)), body), more);
}
