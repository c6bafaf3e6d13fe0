// The summary, the search, and the choice of a page.

const search = document.getElementById("search");
const FOUND_AT_ONCE = 25;
const MOST_FOUND_LINES = 2000;

function listPage(name, atOnce) {
  const {title, text, rows, columns} = LISTS[name];
  return section(title, text, table(name, rows, columns, atOnce));
}

function summaryPage() {
  const all = summary.memory_operations;
  const tile = (href, number, text) => make(href ? "a" : "div", {href}, make("b", {}, count(number)), text);
  const alarms = [
    summary.errors && "The analysis found errors, so nothing was built.",
    options.includes("audit") && "This is an audit build. It protects nothing.",
    options.includes("allow_unmodelled") && "Secrets are allowed to reach code that has no model.",
  ];
  const reasons = [...groups(tables.declassified, row => row.reason)].sort((a, b) => b[1].length - a[1].length);
  return [
    alarms.filter(Boolean).map(text => make("div", {class: "alarm"}, text)),
    tables.messages.length ? listPage("messages", FOUND_AT_ONCE) : "",
    make("div", {class: "tiles"},
      tile("#secrets", buffers.length, `secret buffers, in ${summary.domains} ` +
        (summary.domains === 1 ? "domain" : "domains")),
      tile("#declassified", tables.declassified.length, "declassifications to review"),
      tile("", summary.crypto_operations,
        `loads and stores may touch a secret (${share(summary.crypto_operations, all)})`),
      tile("#open", summary.exposed_operations,
        `can run with a key open (${share(summary.exposed_operations, all)})`),
      tile("#gates", gates.length, "gates")),
    section("What is left readable",
      "Outside a gate, no byte that flowed from a key can be read, but for these. Check that each is public.",
      table("reasons", reasons, {
        Reason: {
          text: ([reason]) => reason,
          cell: ([reason]) => link(addressOf("declassified", {"declassified.Reason": reason}), reason),
        },
        Places: {number: ([, rows]) => rows.length},
        Because: {text: ([reason]) => releases[reason] ?? ""},
      })),
    make("p", {}, `Made by keymoat ${version}.`),
  ];
}

function searchPage(query) {
  const wanted = query.toLowerCase();
  const has = text => text.toLowerCase().includes(wanted);
  const lines = [];
  files.forEach(({lines: texts}, file) => texts?.forEach((text, at) => {
    if (lines.length < MOST_FOUND_LINES && has(text)) lines.push({file, line: at + 1});
  }));
  const found = Object.entries(LISTS).map(([name, {title, rows, columns}]) => {
    const searched = Object.entries(columns).filter(([title, column]) => title !== "Source" && !column.number);
    return [name, title, rows.filter(row => searched.some(([, column]) => has(textOf(column, row)))), columns];
  });
  found.push(["lines", "Source lines", lines, {...at, ...inSource}]);
  const sections = found.filter(([, , rows]) => rows.length).map(([name, title, rows, columns]) => {
    const limit = rows === lines && lines.length === MOST_FOUND_LINES ? "the first " : "";
    return [make("h2", {}, `${title} (${limit}${count(rows.length)})`), table(name, rows, columns, FOUND_AT_ONCE)];
  });
  return sections.length ? sections : make("p", {}, "Nothing matches.");
}

// They are made once, so that the one that has the focus keeps it.
const tabs = [["", "Summary"], ["source", "Source"],
  ...Object.entries(LISTS).filter(([, list]) => !list.hasNoTab).map(([name, list]) => [name, list.title])]
  .map(([name, title]) => [name, link(`#${name}`, title)]);

function show() {
  clearTimeout(scrolling);
  address.read();
  const {page} = address;
  const query = page === "search" ? address.get("q") : "";
  if (search.value.trim() !== query) search.value = query;
  const content = query ? searchPage(query)
    : page === "source" ? sourcePage() : Object.hasOwn(LISTS, page) ? listPage(page) : summaryPage();
  const main = document.getElementById("page");
  const hadFocus = main.contains(document.activeElement);
  main.replaceChildren(make("div", {}, content));
  for (const [name, tab] of tabs) tab.ariaCurrent = name === page ? "page" : null;
  const file = document.querySelector(".files [aria-current]");
  file?.scrollIntoView({block: "center"});
  if (hadFocus) (document.querySelector(".chosen a") ?? file ?? main).focus({preventScroll: true});
  restorePosition();
}

// A search is one step of the history, however often its words change.
let typing;
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => {
    const q = search.value.trim();
    history[address.page === "search" ? "replaceState" : "pushState"](null, "", addressOf("search", {q}));
    show();
  }, 150);
});
addEventListener("keydown", event => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  search.focus();
});
addEventListener("popstate", () => {
  clearTimeout(typing);
  show();
});
document.getElementById("pages").append(...tabs.map(([, tab]) => tab));
document.getElementById("program").textContent = units.join(", ");
document.title = `keymoat: ${units.join(", ")}`;
show();
