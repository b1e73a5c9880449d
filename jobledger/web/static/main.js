// Keeps the page current: draw, wait for the ledger to change, and draw again.

import { Refused, SignInNeeded, address, forgetKey, get, hasKey, signIn } from "./api.js";
import { byId, element, fill } from "./dom.js";
import { go, scopeOf, showUrl, suggest } from "./filters.js";
import { refreshJob } from "./job.js";
import { panels } from "./reports.js";
import { drawSources, silent } from "./sources.js";

const RETRY_MS = 3000;
let following = new AbortController();
let sources = { version: null, rows: [] };

async function follow() {
  following.abort();
  following = new AbortController();
  const { signal } = following;
  let cursor = null;
  while (!signal.aborted && !document.hidden) {
    try {
      const state = await get(address("changes", { cursor }), signal);
      await draw(state, signal).catch(showRefusal);
      const late = silent(sources.rows, state).length;
      if (late) showStatus("warn", late === 1 ? "A source is silent" : `${late} sources are silent`);
      else showStatus("good", "Up to date");
      cursor = state.cursor;
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof SignInNeeded) return askForToken();
      console.error(error);
      showStatus("warn", "Not updating; trying again", error.message);
      cursor = null;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

async function draw(state, signal) {
  byId("page").hidden = false;
  byId("sign-in").hidden = true;
  byId("sign-out").hidden = !hasKey();
  if (sources.version !== state.version) {
    sources = { version: state.version, rows: (await get("sources", signal)).rows };
    suggest("source", sources.rows.map((row) => row.source));
  }
  byId("filters").elements.timezone.placeholder = state.timezone;

  const scope = scopeOf(sources.rows, state);
  const isEmpty = !sources.rows.some((row) => row.first_at);
  drawSources(sources.rows, state, scope.range.timezone);
  byId("welcome").hidden = !isEmpty;
  if (byId("problem").hidden) byId("reports").hidden = isEmpty;
  const parts = isEmpty ? [] : [refreshPanels(scope, state.version, signal)];
  await Promise.all([refreshJob(scope, state.version, signal), ...parts]);
  byId("problem").hidden = true;
  byId("reports").hidden = isEmpty;
  const notes = new Set(panels.flatMap((panel) => panel.notes));
  fill(byId("notes"), ...[...notes].map((note) => element("li", {}, note)));
}

// The first is what people look at first, so it does not share the server with the rest.
async function refreshPanels(scope, version, signal) {
  const [first, ...rest] = panels.filter((panel) => panel.prepare(scope, version));
  await first?.refresh(scope, version, signal);
  await Promise.all(rest.map((panel) => panel.refresh(scope, version, signal)));
}

// Figures for other filters must not stay under filters that were refused.
function showRefusal(error) {
  if (!(error instanceof Refused)) throw error;
  Object.assign(byId("problem"), { hidden: false, textContent: error.message });
  byId("reports").hidden = true;
}

function showStatus(kind, text, title = "") {
  if (byId("sign-in").hidden) byId("page").hidden = false;
  Object.assign(byId("status"), { className: `state ${kind}`, title });
  fill(byId("status"), text);
}

function askForToken() {
  byId("refusal").textContent = hasKey() ? "The server was restarted: sign in again." : "";
  forgetKey();
  byId("job").close();
  byId("page").hidden = true;
  byId("sign-in").hidden = false;
  byId("token").focus();
}

byId("sign-in").addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    await signIn(byId("token").value.trim());
    event.target.reset();
    follow();
  } catch (error) {
    const isWrong = error instanceof SignInNeeded;
    byId("refusal").textContent = isWrong ? "That is not the token." : "The server did not answer.";
  }
});
byId("sign-out").addEventListener("click", () => {
  forgetKey();
  location.reload();
});
byId("find-job").addEventListener("submit", (event) => {
  event.preventDefault();
  go({ job: event.target.elements.job.value.trim() });
});
addEventListener("popstate", () => {
  showUrl();
  showStatus("", "Loading");
  follow();
});
document.addEventListener("visibilitychange", follow);

byId("reports").append(...panels.map((panel) => panel.card));
showUrl();
follow();
