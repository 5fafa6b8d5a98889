"use strict";
// Without this script the page shows every claim, and no filters.
const FIRST = 12;
const [form, count, all] = ["filters", "count", "all"].map((id) => document.getElementById(id));
const claims = [...document.querySelectorAll(".claim")].map((element) => ({
  element,
  text: element.textContent.toLowerCase(),
  results: [...element.querySelectorAll("[data-verdict]")],
}));
let everything = false;

function filter() {
  const { search, source, ...wanted } = Object.fromEntries(new FormData(form));
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const chosen = Object.entries(wanted).filter(([, value]) => value);
  const shortened = !(everything || words.length || source || chosen.length);
  let shown = 0;
  for (const { element, text, results } of claims) {
    // One result must meet all the choices: a claim may hold in its table and fail on the desk.
    for (const result of results) {
      result.hidden = !chosen.every(([name, value]) => result.dataset[name] === value);
    }
    const matches =
      (!source || element.dataset.source === source) &&
      (!chosen.length || results.some((result) => !result.hidden)) &&
      words.every((word) => text.includes(word));
    element.hidden = !matches || (shortened && shown >= FIRST);
    shown += !element.hidden;
  }
  count.textContent = shown ? `Showing ${shown} of ${claims.length} claims.` : "No claim matches.";
  all.hidden = !shortened || shown === claims.length;
}

function showAll() {
  everything = true;
  form.reset();
  filter();
}

function reveal(hash) {
  const claim = claims.find(({ element }) => `#${element.id}` === hash)?.element;
  if (!claim) return;
  showAll();
  claim.open = true;
  claim.scrollIntoView();
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
all.addEventListener("click", showAll);
document.addEventListener("click", (event) => reveal(event.target.closest("a")?.hash));
addEventListener("hashchange", () => reveal(location.hash));
addEventListener("beforeprint", () => all.hidden || showAll());
form.hidden = false;
filter();
reveal(location.hash);
