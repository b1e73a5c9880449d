// What each panel asks, and how it shows the answer.

import { COLOURS, GREY, drawBars } from "./charts.js";
import { bar, byId, element, fill, swatch, table } from "./dom.js";
import { current, filterLink, link, suggest } from "./filters.js";
import { duration, name, number, percent, time } from "./format.js";
import { Panel } from "./panel.js";

const ROWS = 8;

// Unknown only if all of its parts are.
function total(rows, column) {
  const known = rows.map((row) => row[column]).filter((value) => value != null);
  return known.length || !rows.length ? known.reduce((sum, value) => sum + value, 0) : null;
}

function showTotals(rows, ...columns) {
  for (const column of columns) fill(byId(column), number(total(rows, column)));
}

const figure = (title, column, format = number, wide = false) =>
  ({ title, wide, cell: (row) => format(row[column]) });
const filtering = (title, column, wide = false) =>
  ({ title, wide, text: true, cell: (row) => filterLink(column, row[column]) });
const inRange = ({ only, range }) => ({ ...only, ...range });

// An account keeps its colour while it stays among the largest, however they trade places.
let colours = new Map();

function accountSeries(rows) {
  const accounts = [...Map.groupBy(rows, (row) => row.account)]
    .map(([account, own]) => ({ account, hours: total(own, "core_hours") }))
    .sort((a, b) => b.hours - a.hours);
  const [largest, rest] = [accounts.slice(0, COLOURS.length), accounts.slice(COLOURS.length)];
  colours = new Map([...colours].filter(([kept]) => largest.some((it) => it.account === kept)));
  const free = COLOURS.filter((colour) => ![...colours.values()].includes(colour));
  const series = largest.map(({ account, hours }) => {
    if (!colours.has(account)) colours.set(account, free.shift());
    const value = (row) => (row.account === account ? row.core_hours : 0);
    const title = filterLink("account", account);
    return { label: name(account).slice(0, 40), title, colour: colours.get(account), hours, value };
  });
  if (!rest.length) return series;
  const label = `${number(rest.length)} more`;
  const value = (row) => (colours.has(row.account) ? 0 : row.core_hours);
  return [...series, { label, title: label, colour: GREY, hours: total(rest, "hours"), value }];
}

const usage = new Panel({
  id: "usage",
  title: "Usage",
  report: "usage",
  hasChart: true,
  empty: "Nothing ran. Try the range “All time”, and check the filters: names must be exact.",
  ask: (scope) => ({ ...inRange(scope), by: "account", period: scope.period }),
  caption: ({ period, inWords }) => `core-hours per ${period}, ${inWords}`,
  draw(rows, scope, canvas) {
    showTotals(rows, "core_hours", "gpu_hours", "lost_core_hours", "unproven_core_hours");
    suggest("account", rows.map((row) => row.account));
    const series = accountSeries(rows);
    const all = total(series, "hours");
    drawBars(canvas, rows, series, scope);
    return table([
      { title: "Account", text: true, cell: (it) => element("span", {}, swatch(it.colour), it.title) },
      figure("Core-hours", "hours"),
      { title: "Share", cell: (it) => percent(all && it.hours != null ? it.hours / all : null) },
    ], series);
  },
});

const depth = new Panel({
  id: "depth",
  title: "Queue depth",
  report: "queue",
  hasChart: true,
  empty: "No job waited or ran.",
  ask: (scope) => ({ ...inRange(scope), by: "", period: scope.period }),
  caption: ({ period }, rows) => {
    const peak = rows.reduce((most, row) => Math.max(most, row.peak_waiting), 0);
    return `mean jobs in each ${period}${peak ? `; at most ${number(peak)} waited at once` : ""}`;
  },
  draw: (rows, scope, canvas) => drawBars(canvas, rows, [
    { label: "Running", colour: COLOURS[0], value: (row) => row.running },
    { label: "Waiting, eligible", colour: COLOURS[1], value: (row) => row.eligible },
    { label: "Waiting, not eligible", colour: GREY, value: (row) => row.waiting - row.eligible },
  ], scope, { legend: true }),
});

const queues = new Panel({
  id: "queues",
  title: "Queues",
  report: "queue",
  empty: "No job is waiting or running.",
  ask: ({ only }) => ({ ...only, by: "source,queue" }),
  caption: () => "as last observed",
  draw(rows) {
    showTotals(rows, "running", "waiting");
    suggest("queue", rows.map((row) => row.queue));
    const busiest = rows.toSorted((a, b) => b.waiting - a.waiting || b.running - a.running);
    return table([
      filtering("Source", "source"),
      filtering("Queue", "queue"),
      figure("Running", "running"),
      figure("Waiting", "waiting"),
    ], busiest);
  },
});

const WAITS = {
  from_submit: "From submission",
  from_eligible: "From eligibility",
  resources: "For resources",
  throttled: "For a limit",
  unattributed: "Cause unknown",
  held: "Held",
  dependency: "For other jobs",
  deferred: "For a start time",
  ineligible: "Not eligible",
};

const waits = new Panel({
  id: "waits",
  title: "Waits",
  report: "wait",
  empty: "No job started.",
  ask: (scope) => ({ ...inRange(scope), by: "" }),
  caption: () => "until the first start, and by cause",
  draw: (rows) => table([
    { title: "Wait", text: true, cell: (row) => WAITS[row.wait] ?? row.wait },
    figure("Jobs", "jobs", number, true),
    figure("Mean", "mean_seconds", duration, true),
    figure("Median", "median_seconds", duration),
    figure("90%", "p90_seconds", duration),
    figure("Longest", "max_seconds", duration),
  ], rows),
});

const jobLink = (row) => link(row.job_id, { job: row.job_id, job_source: row.source });
const WASTERS = {
  user: filtering("User", "user"),
  account: filtering("Account", "account"),
  job: { title: "Job", text: true, cell: jobLink },
};
const waster = () => (Object.hasOwn(WASTERS, current().waste) ? current().waste : "user");

const waste = new Panel({
  id: "waste",
  title: "Waste",
  report: "efficiency",
  empty: "Nothing ran.",
  ask: (scope) => ({ ...inRange(scope), by: waster(), limit: ROWS }),
  caption: () => element("span", { className: "choices" }, "core-hours, by",
    ...Object.keys(WASTERS).map((by) =>
      by === waster() ? element("b", {}, by) : link(by, { waste: by }))),
  draw(rows) {
    suggest("user", rows.map((row) => row.user));
    return table([
      WASTERS[waster()],
      figure("Idle", "idle_core_hours"),
      figure("Lost", "lost_core_hours"),
      figure("CPU use", "cpu_utilization", percent),
      figure("Memory use", "memory_utilization", percent, true),
    ], rows);
  },
});

const unsuccessful = (row) => row.failed + row.timeout + row.removed + row.unknown;
const active = (row) => row.running + row.suspended;
const REQUESTS = [
  figure("Requests done", "requests_calculated", number, true),
  figure("Per second", "requests_per_second", number, true),
];

const jobsets = new Panel({
  id: "jobsets",
  title: "Jobsets",
  report: "jobsets",
  empty: "No jobset was active.",
  ask: (scope) => ({ ...inRange(scope), limit: ROWS }),
  caption: () => "unfinished first, then the latest",
  draw: (rows, { range }) => table([
    { title: "Jobset", text: true, cell: (row) => row.jobset_id },
    filtering("Source", "source", true),
    { title: "Name", text: true, wide: true, cell: (row) => row.name ?? "" },
    filtering("User", "user", true),
    {
      title: "Progress",
      text: true,
      cell: (row) => bar([
        ["good", row.completed],
        ["bad", unsuccessful(row)],
        ["active", active(row)],
        ["idle", row.waiting + row.held],
      ]),
    },
    { title: "Completed", cell: (row) => `${number(row.completed)} of ${number(row.jobs)}` },
    { title: "Unsuccessful", wide: true, cell: (row) => number(unsuccessful(row)) },
    { title: "Running", wide: true, cell: (row) => number(active(row)) },
    { title: "Started", wide: true, cell: (row) => time(row.started_at, range.timezone) },
    ...(rows.some((row) => row.requests_calculated != null) ? REQUESTS : []),
    figure("Span", "span_seconds", duration),
  ], rows),
});

export const panels = [usage, depth, queues, waits, waste, jobsets];
