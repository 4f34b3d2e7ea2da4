// Elements. Text is only ever added as text.
import { t } from "./language.js";

/** h("a.button", { href }, "text"). An attribute or a child that is false or absent is left out. */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag || "div");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") Object.entries(value).forEach(([each, text]) => element.style.setProperty(each, text));
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  if (classes.length) element.className = classes.join(" ");
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((each) => each));
  return element;
}

export const button = (kind, text, onclick, more) => h(`button.${kind}`, { type: "button", onclick, ...more }, text);
export const field = (label, input, hint) => h("label.field", h("span", label), input, hint && h("small", hint));
export const check = (label, attributes) => h("label.check", h("input", { type: "checkbox", ...attributes }), label);
export const options = (choices, chosen) =>
  choices.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
export const values = (form) => Object.fromEntries(new FormData(form));
export const notice = (kind, ...text) => h(`p.notice.${kind}`, { role: kind === "bad" ? "alert" : "status" }, text);
export const empty = (title, ...more) => h(".empty", h("h2", title), more);
export const loading = () => h("p.loading", { role: "status" }, t("Loading…"));
export const card = (title, ...content) => h("section.card", title && h("h2", title), content);
export const sheet = (title, lead, ...content) => h(".sheet", h("h1", title), lead && h("p.lead", lead), content);

export function table(heads, rows) {
  const cell = (content, at) => h("td", { "data-label": heads[at] }, content);
  const head = h(
    "tr",
    heads.map((each) => h("th", { scope: "col" }, each)),
  );
  return h(
    "table",
    h("thead", head),
    h(
      "tbody",
      rows.map((row) => h("tr", row.map(cell))),
    ),
  );
}

export function facts(pairs) {
  return h(
    "dl",
    pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

/** A place whose content is fetched. Each show() supersedes the last, and a failure offers another try. */
export function slot(name = "") {
  const element = h(name);
  let running;
  element.show = async (make) => {
    running?.abort();
    const { signal } = (running = new AbortController());
    element.setAttribute("aria-busy", "true");
    if (!element.hasChildNodes()) fill(element, loading());
    let content;
    try {
      content = await make(signal);
    } catch (error) {
      content = notice(
        "bad",
        error.message,
        " ",
        button("plain", t("Try again"), () => element.show(make)),
      );
    }
    if (!signal.aborted) fill(element, content).removeAttribute("aria-busy");
  };
  return element;
}

export function shown(make) {
  const element = slot();
  element.show(make);
  return element;
}

/** It waits while `act` runs, and shows its failure. */
export function form(label, act, ...content) {
  const outcome = h(".outcome");
  const submit = h("button.primary", label);
  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    fill(outcome);
    try {
      fill(outcome, await act(values(event.target)));
    } catch (error) {
      fill(outcome, notice("bad", error.message));
    }
    submit.disabled = false;
  }
  return h("form", { onsubmit }, h(".fields", content), submit, outcome);
}

export function dialog(title, ...content) {
  const close = button("close", "×", () => element.close(), { "aria-label": t("Close") });
  const element = h("dialog", { "aria-label": title, onclose: () => element.remove() }, h("h2", title), content, close);
  document.body.append(element);
  element.showModal();
  return element;
}

export function code(text) {
  async function copy({ target }) {
    getSelection().selectAllChildren(target.previousSibling);
    await navigator.clipboard?.writeText(text).then(
      () => fill(target, t("Copied")),
      () => {},
    );
  }
  return h(".code", h("pre", { tabindex: 0 }, text), button("plain", t("Copy"), copy));
}

export function tabs(panels) {
  const panel = h("");
  const buttons = Object.entries(panels).map(([name, content]) =>
    button("tab", name, ({ target }) => {
      buttons.forEach((each) => each.setAttribute("aria-pressed", each === target));
      fill(panel, content);
    }),
  );
  buttons[0].click();
  return h("", h(".tabs", buttons), panel);
}

export function debounced(act, milliseconds) {
  let timer;
  return (...given) => {
    clearTimeout(timer);
    timer = setTimeout(act, milliseconds, ...given);
  };
}
