// The URL is the page's only state: the form writes to it, and everything is drawn from it.

import { Refused } from "./api.js";
import { byId, element, fill } from "./dom.js";
import { day, name } from "./format.js";

const DAY = 86_400_000;
const ONLY = ["source", "account", "user", "queue"];
const form = byId("filters");
const isDate = (text) => /^\d{4}-\d\d-\d\d$/.test(text) && !Number.isNaN(Date.parse(text));

export const current = () => Object.fromEntries(new URLSearchParams(location.search));

function urlWith(changes) {
  const given = Object.entries({ ...current(), ...changes }).filter(([, value]) => value);
  return given.length ? `?${new URLSearchParams(given)}` : location.pathname;
}

export function go(changes) {
  open(urlWith(changes));
}

function open(url) {
  history.pushState(null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

export function link(text, changes) {
  const made = element("a", { href: urlWith(changes) }, text);
  made.dataset.changes = JSON.stringify(changes);
  return made;
}

export const filterLink = (column, value) => link(name(value), { [column]: value ?? "-" });

export function suggest(column, values) {
  const options = [...new Set(values)].filter(Boolean).sort().slice(0, 500);
  fill(form.elements[column].list, ...options.map((value) => element("option", { value })));
}

export function showUrl() {
  const given = current();
  const range = given.from || given.to ? "dates" : given.range;
  for (const field of form.querySelectorAll("[name]")) {
    const value = (field.name === "range" ? range : given[field.name]) ?? "";
    // A link may give a time of day, which a date picker cannot show.
    if (field.closest(".dates")) field.type = !value || isDate(value) ? "date" : "text";
    if (field.value !== value) field.value = value;
  }
  for (const shown of document.querySelectorAll("a[data-changes]")) {
    shown.href = urlWith(JSON.parse(shown.dataset.changes));
  }
  form.classList.toggle("with-dates", range === "dates");
  byId("clear").hidden = !Object.keys(given).some((key) => key in form.elements);
}

const plus = (date, days) => day(Date.parse(date) + days * DAY, "UTC");
const monthOf = (date) => `${date.slice(0, 7)}-01`;

// Ranges are whole days, so that all who look at one ask the same question.
function bounds(given, today, first, last) {
  if (given.from || given.to || given.range === "dates") return [given.from, given.to];
  const tomorrow = plus(today, 1);
  switch (given.range) {
    case "today": return [today, tomorrow];
    case "7d": return [plus(tomorrow, -7), tomorrow];
    case "30d": return [plus(tomorrow, -30), tomorrow];
    case "month": return [monthOf(today), tomorrow];
    case "last-month": return [monthOf(plus(monthOf(today), -1)), monthOf(today)];
    case "year": return [`${today.slice(0, 4)}-01-01`, tomorrow];
    case "all": return [first, plus(last, 1)];
    default: return [[first, plus(last, -29)].sort()[1], plus(last, 1)];
  }
}

function inWords(from, to) {
  if (from && isDate(to)) {
    const last = plus(to, -1);
    return from === last ? `on ${from}` : `${from} to ${last}`;
  }
  return [from && `from ${from}`, to && `before ${to}`].filter(Boolean).join(", ") || "all time";
}

function checkZone(timezone) {
  try {
    day(0, timezone);
  } catch {
    throw new Refused(`Unknown time zone "${timezone}": give a name such as Europe/Berlin or UTC.`);
  }
}

// What the reports are asked, and the period that gives a readable chart of it.
export function scopeOf(sources, state) {
  const given = current();
  const timezone = given.timezone || state.timezone;
  checkZone(timezone);
  const chosen = sources.filter((it) => it.first_at && (given.source ?? it.source) === it.source);
  const times = chosen.flatMap((it) => [it.first_at, it.last_at, state.covered[it.source]]);
  const known = times.filter(Boolean).sort();
  const [first, last] = [known[0], known.at(-1)].map((at) => day(at ?? state.now, timezone));
  const [from, to] = bounds(given, day(state.now, timezone), first, last);
  const data = [Date.parse(first), Date.parse(last) + DAY];
  const asked = [Date.parse(from) || data[0], Date.parse(to) || data[1]];
  const filled = Math.min(data[1], asked[1]) - Math.max(data[0], asked[0]);
  // The days with data decide, unless the range would then hold more periods than a report takes.
  const days = Math.max(filled, (asked[1] - asked[0]) / 300) / DAY;
  return {
    only: Object.fromEntries(ONLY.map((column) => [column, given[column]])),
    range: { from, to, timezone },
    inWords: inWords(from, to),
    period: days <= 4 ? "hour" : days <= 100 ? "day" : days <= 400 ? "week" : "month",
  };
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("change", ({ target }) => {
  if (!target.validity.valid) return; // a date that is still being typed
  const changes = { [target.name]: target.value.trim() };
  if (target.name === "range") go({ ...changes, from: null, to: null });
  else go(target.closest(".dates") ? { ...changes, range: "dates" } : changes);
});
byId("clear").addEventListener("click", () => open(location.pathname));
document.addEventListener("click", (event) => {
  const href = event.target.closest("a")?.getAttribute("href");
  if (href?.startsWith("?") && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    open(href);
  }
});
suggest("timezone", ["UTC", ...Intl.supportedValuesOf("timeZone")]);
