// All that a reader has chosen is in the address, as in #open?open.Domain=session&at=40. So Back,
// a reload and a shared address show the same thing.

const address = {
  page: "",
  choices: new URLSearchParams(),

  read() {
    const [, page, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
    Object.assign(this, {page, choices: new URLSearchParams(query)});
  },

  get(name) {
    return this.choices.get(name) ?? "";
  },

  // A choice within a page is no step of the history.
  set(name, ...values) {
    this.choices.delete(name);
    for (const value of values.filter(Boolean)) this.choices.append(name, value);
    history.replaceState(null, "", addressOf(this.page, this.choices));
  },
};

function addressOf(page, choices = {}) {
  const query = new URLSearchParams(choices).toString().replace(/%2F|%3A/g, decodeURIComponent);
  return `#${page}${query && "?"}${query}`;
}

const sourceOf = row => addressOf("source", {file: fileName(row), line: row.line});
const place = row => fileName(row) ? make("a", {href: sourceOf(row), class: "place"}, placeText(row)) : "";

// The position is the number of the first row or line in view, which holds in any window.
const landmarks = () => [...document.querySelectorAll("main tbody tr, main .line")];
const headerEnd = () => document.querySelector("header").getBoundingClientRect().bottom;

function notePosition() {
  const top = headerEnd();
  const first = scrollY && landmarks().findIndex(each => each.getBoundingClientRect().bottom > top + 1) + 1;
  if (String(first || "") !== address.get("at")) address.set("at", first);
}

function restorePosition() {
  const first = landmarks()[Number(address.get("at")) - 1];
  scrollTo(0, 0);
  if (!first) return document.querySelector(".chosen")?.scrollIntoView({block: "center"});
  first.scrollIntoView();
  scrollBy(0, first.getBoundingClientRect().top - headerEnd());
}

let scrolling;
history.scrollRestoration = "manual";
addEventListener("scroll", () => {
  clearTimeout(scrolling);
  scrolling = setTimeout(notePosition, 100);
});
addEventListener("click", event => event.target.closest("a") && notePosition(), {capture: true});
