// Charts over time, on Chart.js.

import { compact, number } from "./format.js";

export const COLOURS = ["#3b6ea5", "#e0a030", "#4d9e83", "#c2603f", "#8a6fb3", "#6bb3d1", "#c97ba3"];
export const GREY = "#a3abb5";

// Both suit the light and the dark theme.
Chart.defaults.color = "#7a838f";
Chart.defaults.borderColor = "#7a838f2a";
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;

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
  const chart = Chart.getChart(canvas) ?? new Chart(canvas, { type: "bar", options: options(legend) });
  chart.data = { labels, datasets };
  chart.update();
}

function options(legend) {
  return {
    interaction: { mode: "index", intersect: false },
    scales: {
      x: { stacked: true, grid: { display: false }, ticks: { maxRotation: 0, autoSkipPadding: 28 } },
      y: { stacked: true, border: { display: false }, ticks: { maxTicksLimit: 6, callback: compact } },
    },
    plugins: {
      legend: {
        display: legend,
        position: "bottom",
        onClick: null,
        labels: { boxWidth: 10, boxHeight: 10 },
      },
      tooltip: {
        filter: (item) => item.raw > 0,
        callbacks: { label: (item) => `${item.dataset.label}: ${number(item.raw)}` },
      },
    },
  };
}
