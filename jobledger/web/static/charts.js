// The charts, on Chart.js.

import { compact, duration, number, time } from "./format.js";

export const COLOURS = ["#3b6ea5", "#e0a030", "#4d9e83", "#c2603f", "#8a6fb3", "#6bb3d1", "#c97ba3"];
export const GREY = "#a3abb5";

// Both suit the light and the dark theme.
Chart.defaults.color = "#7a838f";
Chart.defaults.borderColor = "#7a838f2a";
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.set("plugins.legend", { position: "bottom", labels: { boxWidth: 10, boxHeight: 10 } });
Chart.defaults.plugins.legend.onClick = null; // a hidden series would come back with each update

const HOURS = { hour: 1, day: 24, week: 168 };
const DATE = { month: "short", day: "numeric" };
const STYLES = {
  hour: { ...DATE, hour: "2-digit", minute: "2-digit", hourCycle: "h23" },
  day: DATE,
  week: { ...DATE, year: "numeric" },
  month: { month: "short", year: "numeric" },
};

function following(at, period) {
  if (period in HOURS) return at + HOURS[period] * 3_600_000;
  const date = new Date(at);
  return date.setUTCMonth(date.getUTCMonth() + 1);
}

// Every period from the first to the last: reports leave out those in which nothing happened.
// An hour is an instant; the longer periods are dates, which parse as UTC.
function periodsOf(rows, { period, range }) {
  const present = rows.map((row) => Date.parse(row.period)).sort((a, b) => a - b);
  const starts = [];
  for (let at = present[0]; at <= present.at(-1); at = following(at, period)) starts.push(at);
  const timeZone = period === "hour" ? range.timezone : "UTC";
  const { format } = new Intl.DateTimeFormat("en-GB", { ...STYLES[period], timeZone });
  return { labels: starts.map(format), places: new Map(starts.map((at, place) => [at, place])) };
}

// Each of `series` is { label, colour, value(row) }; its values are summed in each period.
export function drawBars(canvas, rows, series, scope, { legend = false } = {}) {
  const { labels, places } = periodsOf(rows, scope);
  const datasets = series.map(({ label, colour, value }) => {
    const data = labels.map(() => 0);
    for (const row of rows) data[places.get(Date.parse(row.period))] += value(row) ?? 0;
    return { label, data, backgroundColor: colour, maxBarThickness: 56, categoryPercentage: 0.92 };
  });
  const chart = Chart.getChart(canvas) ?? new Chart(canvas, { type: "bar", options: barOptions(legend) });
  chart.data = { labels, datasets };
  chart.update();
}

function barOptions(legend) {
  return {
    interaction: { mode: "index", intersect: false },
    scales: {
      x: { stacked: true, grid: { display: false }, ticks: { maxRotation: 0, autoSkipPadding: 28 } },
      y: { stacked: true, border: { display: false }, ticks: { maxTicksLimit: 6, callback: compact } },
    },
    plugins: {
      legend: { display: legend },
      tooltip: {
        filter: (item) => item.raw > 0,
        callbacks: { label: (item) => `${item.dataset.label}: ${number(item.raw)}` },
      },
    },
  };
}

const PHASE_COLOURS = {
  executing: COLOURS[0],
  staging_in: COLOURS[5],
  staging_out: COLOURS[2],
  suspended: COLOURS[4],
  unproven: COLOURS[3],
  queued: COLOURS[1],
  resources: COLOURS[1],
  throttled: COLOURS[6],
};
// Ticks fall on round times: each step is in seconds.
const STEPS = [1, 5, 15, 60, 300, 900, 1800, 3600, 10_800, 21_600, 43_200, 86_400, 604_800];

// A lane for waiting and one for each run. Time counts from the job's first span.
export function drawTimeline(canvas, spans, zone) {
  const origin = Date.parse(spans[0].started_at);
  const pieces = spans.map((span) => ({
    phase: span.phase,
    x: [span.started_at, span.ended_at].map((at) => (Date.parse(at) - origin) / 1000),
    y: span.run === null ? "Waiting" : `Run ${span.run}`,
  }));
  const labels = [...new Set(pieces.map((piece) => piece.y))];
  const datasets = [...Map.groupBy(pieces, (piece) => piece.phase)].map(([phase, own]) => ({
    label: phase.replace("_", " "),
    data: own.map(({ x, y }) => ({ x, y })),
    backgroundColor: PHASE_COLOURS[phase] ?? GREY,
    grouped: false,
    minBarLength: 2,
    order: own.reduce((sum, { x }) => sum + x[1] - x[0], 0), // brief phases are drawn on top
  }));
  const whole = pieces.reduce((end, piece) => Math.max(end, piece.x[1]), 1);
  const stepSize = STEPS.find((step) => whole / step <= 8);
  const ticks = { stepSize, maxRotation: 0, includeBounds: false, callback: (at) => duration(at) };
  const callbacks = {
    title: ([{ raw }]) => `From ${time(origin + raw.x[0] * 1000, zone)}`,
    label: ({ dataset, raw }) => `${dataset.label}: ${duration(raw.x[1] - raw.x[0])}`,
  };
  canvas.parentElement.style.height = `${Math.min(70 + 30 * labels.length, 520)}px`;
  return new Chart(canvas, {
    type: "bar",
    data: { labels, datasets },
    options: {
      indexAxis: "y",
      scales: { x: { min: 0, max: whole, ticks }, y: { grid: { display: false } } },
      plugins: { tooltip: { callbacks } },
    },
  });
}
