// A card that shows one report, and offers it as CSV.

import { Failed, address, download, get } from "./api.js";
import { element, fill } from "./dom.js";

// Notes that the page as a whole shows, or that a panel's caption makes needless.
const SAID_ELSEWHERE = /^(Incomplete|Only the first|As last observed)/;

export class Panel {
  notes = [];
  #asked;
  #version;
  #csv;

  // `ask(scope)` gives the report's parameters. `draw(rows, scope, canvas)` gives a table, if any.
  constructor({ id, title, report, ask, draw, caption, empty, hasChart = false }) {
    Object.assign(this, { id, path: `report/${report}`, ask, draw, caption, empty });
    this.subtitle = element("span", { className: "quiet" });
    this.message = element("p", { className: "message", hidden: true });
    this.rows = element("div", { className: "rows" });
    this.footnote = element("p", { className: "footnote quiet" });
    this.canvas = hasChart ? element("canvas", { role: "img", ariaLabel: title }) : null;
    const chart = this.canvas && element("div", { className: "chart" }, this.canvas);
    this.content = element("div", { className: "content" }, chart, this.rows);
    const button = element("button", { className: "link", ariaLabel: `${title} as CSV` }, "CSV");
    button.onclick = () => download(this.#csv, `${id}.csv`).catch((error) => this.#fail(error));
    this.card = element("section", { id, className: "card" },
      element("div", { className: "heading" }, element("h2", {}, title), this.subtitle, button),
      this.message, this.content, this.footnote);
  }

  // True if the question or the ledger is not the one on show.
  prepare(scope, version) {
    const parameters = this.ask(scope);
    const isOtherQuestion = address(this.path, parameters) !== this.#asked;
    this.#csv = address(this.path, { ...parameters, limit: null, format: "csv" });
    this.card.ariaBusy = isOtherQuestion;
    return isOtherQuestion || version !== this.#version;
  }

  async refresh(scope, version, signal) {
    const url = address(this.path, this.ask(scope));
    try {
      const { rows, notes } = await get(url, signal);
      this.notes = notes.filter((note) => note.startsWith("Incomplete"));
      this.#say(rows.length ? "" : this.empty, "");
      const own = rows.length ? notes.filter((note) => !SAID_ELSEWHERE.test(note)) : [];
      fill(this.footnote, ...own.map((note) => `${note} `));
      fill(this.subtitle, this.caption(scope, rows));
      fill(this.rows, this.draw(rows, scope, this.canvas) ?? "");
      [this.#asked, this.#version] = [url, version];
    } catch (error) {
      if (error instanceof Failed) this.#fail(error);
      throw error;
    } finally {
      if (!signal.aborted) this.card.ariaBusy = false;
    }
  }

  #fail(error) {
    this.#say(`Could not load this: ${error.message || "sign in again"}`, "error");
    this.#asked = null;
  }

  #say(text, kind) {
    Object.assign(this.message, { hidden: !text, textContent: text, className: `message ${kind}` });
    this.content.hidden = Boolean(text);
  }
}
