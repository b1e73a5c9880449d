// How fresh each source is.

import { address, download } from "./api.js";
import { byId, element, fill, table } from "./dom.js";
import { filterLink } from "./filters.js";
import { duration, number, time } from "./format.js";

const LATE_SECONDS = 300;

function freshness(source, { covered, now }) {
  const heard = covered[source.source];
  const age = (Date.parse(now) - Date.parse(heard)) / 1000;
  if (age < LATE_SECONDS) return ["good", "Live"];
  // One that is not in the config may have been loaded from files, and owes no news.
  if (!source.configured) return ["", "Not live"];
  return ["warn", heard ? `Silent for ${duration(age)}` : "No heartbeat yet"];
}

export const silent = (sources, state) =>
  sources.filter((source) => freshness(source, state)[0] === "warn");

export function drawSources(sources, state, zone) {
  const reach = (row) => [row.last_at, state.covered[row.source]].filter(Boolean).sort().at(-1);
  const count = (value) => element("span", { className: value ? "error" : "" }, number(value));
  const standing = (row) => {
    const [kind, text] = freshness(row, state);
    return element("span", { className: `state ${kind}` }, text);
  };
  byId("sources").hidden = !sources.length;
  fill(byId("source-rows"), table([
    { title: "Source", text: true, cell: (row) => filterLink("source", row.source) },
    { title: "State", text: true, cell: standing },
    { title: "Data from", wide: true, cell: (row) => time(row.first_at, zone) },
    { title: "Up to", wide: true, cell: (row) => time(reach(row), zone) },
    { title: "Gaps", cell: (row) => count(row.gaps) },
    { title: "Rejects", cell: (row) => count(row.rejects) },
  ], sources));
}

byId("sources-csv").onclick = () => download(address("sources", { format: "csv" }), "sources.csv");
