// One job's timeline, in a dialog.

import { Refused, address, get } from "./api.js";
import { drawTimeline } from "./charts.js";
import { byId, element, fill } from "./dom.js";
import { current, go } from "./filters.js";
import { duration, number, percent, time } from "./format.js";

const dialog = byId("job");
const body = byId("job-body");
let shown = {};
let charts = [];

export async function refreshJob({ range: { timezone } }, version, signal) {
  const { job: id, job_source: source } = current();
  if (!id) return dialog.close();
  const url = address("job", { id, source, timezone });
  if (url !== shown.url) {
    shown = {};
    show(element("p", { className: "message" }, "Looking…"));
  }
  fill(byId("job-title"), `Job ${id}`);
  if (!dialog.open) dialog.showModal();
  if (version === shown.version) return;
  const answer = await get(url, signal).catch((error) => {
    if (error instanceof Refused) return { error: error.message };
    throw error;
  });
  const text = JSON.stringify(answer);
  if (text !== shown.text) draw(answer, timezone);
  shown = { url, version, text };
}

function draw({ jobs, error }, zone) {
  if (error) return show(element("p", { className: "message error" }, error));
  show(...jobs.map((story) => article(story, zone)));
  const canvases = [...body.querySelectorAll("canvas")];
  charts = canvases.map((canvas, index) => drawTimeline(canvas, jobs[index].spans, zone));
}

function show(...parts) {
  for (const chart of charts.splice(0)) chart.destroy();
  body.replaceChildren(...parts);
}

function article({ job, runs, sentences }, zone) {
  const figures = Object.entries({
    Source: job.source,
    State: job.state,
    Name: job.name,
    User: job.user,
    Account: job.account,
    Queue: job.queue,
    Submitted: time(job.submitted_at, zone),
    Wait: duration(job.wait_seconds),
    "Wall time": duration(job.wall_seconds),
    Cores: number(job.cores),
    "Core-hours": number(job.core_seconds && job.core_seconds / 3600),
    "CPU use": percent(job.cpu_utilization),
  }).filter(([, value]) => value != null);
  const paragraphs = [...runs.map((run) => run.sentences), sentences];
  return element("article", {},
    element("dl", {}, ...figures.map(([title, value]) =>
      element("div", {}, element("dt", {}, title), element("dd", {}, value)))),
    element("div", { className: "chart" }, element("canvas", { role: "img", ariaLabel: "Timeline" })),
    ...paragraphs.map((own) => element("p", {}, own.join(" "))));
}

// Not on "close": the page also closes it to ask for the token, and then the job should come back.
for (const leaving of ["cancel", "submit"]) {
  dialog.addEventListener(leaving, () => go({ job: null, job_source: null }));
}
