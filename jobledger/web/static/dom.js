// Builds elements. Strings only ever become text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child != null));
  return made;
}

// Leaves alone what has not changed, so that focus and selected text survive an update.
export function fill(parent, ...children) {
  const draft = parent.cloneNode();
  draft.append(...children);
  if (!draft.isEqualNode(parent)) parent.replaceChildren(...draft.childNodes);
}

// A column is { title, cell(row), text, wide }. `text` is aligned left; `wide` is left out on phones.
export function table(columns, rows) {
  const line = (tag, content) =>
    element("tr", {}, ...columns.map((column) => {
      const className = `${column.text ? "text" : ""} ${column.wide ? "wide" : ""}`;
      const cell = element(tag, { className }, content(column));
      if (column.text && tag === "td") cell.title = cell.textContent;
      return cell;
    }));
  return element("table", {},
    element("thead", {}, line("th", (column) => column.title)),
    element("tbody", {}, ...rows.map((row) => line("td", (column) => column.cell(row)))));
}

export function swatch(colour) {
  const mark = element("span", { className: "swatch" });
  mark.style.background = colour;
  return mark;
}

// `parts` are [class, amount].
export function bar(parts) {
  return element("span", { className: "bar" }, ...parts.map(([className, amount]) => {
    const part = element("span", { className });
    part.style.flexGrow = amount;
    return part;
  }));
}
