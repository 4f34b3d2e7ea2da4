// A search box with suggestions.
import { api } from "./api.js";
import { debounced, fill, h } from "./dom.js";
import { language, t } from "./language.js";

/** With no `ontext`, it suggests only stations, which `parameters` may narrow. */
export function searchBox({ label, value, ontext, onstation, parameters }) {
  const list = h("ul.suggestions", { id: "suggestions", role: "listbox", "aria-label": label, hidden: true });
  const attributes = {
    type: "search",
    role: "combobox",
    "aria-controls": list.id,
    "aria-expanded": "false",
    autocomplete: "off",
  };
  const input = h("input", { ...attributes, "aria-label": label, placeholder: label, value });
  let [wanted, at] = ["", -1];

  function offer(choices) {
    fill(
      list,
      choices.map(([text, note, act], number) =>
        h(
          "li",
          {
            id: `choice${number}`,
            role: "option",
            onmousedown: (event) => event.preventDefault(),
            onclick: () => (close(), act()),
          },
          h("span", text),
          h("small", note),
        ),
      ),
    );
    list.hidden = !choices.length;
    input.setAttribute("aria-expanded", !list.hidden);
    move(-1);
  }

  function close() {
    wanted = "";
    offer([]);
  }

  function move(to) {
    at = to;
    [...list.children].forEach((each, number) => each.setAttribute("aria-selected", number === at));
    input.setAttribute("aria-activedescendant", list.children[at]?.id ?? "");
  }

  const suggest = debounced(async (text) => {
    if (text !== wanted) return;
    const none = { variables: [], stations: [] };
    const found = await api("oapi/search/suggestions", { parameters: { ...parameters, text, language } }).catch(
      () => none,
    );
    if (text !== wanted) return;
    const variables = ontext ? found.variables : [];
    offer([
      ...variables.map((each) => [
        each.text,
        each.label === each.text ? t("Variable") : each.label,
        () => ontext((input.value = each.text)),
      ]),
      ...found.stations.map((each) => [each.name, each.source, () => onstation(each.id)]),
    ]);
  }, 120);

  input.oninput = () => {
    wanted = input.value.trim();
    if (wanted) suggest(wanted);
    else close(), ontext?.("");
  };
  input.onblur = close;
  input.onkeydown = (event) => {
    const count = list.children.length;
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (by && count) move(at < 0 && by < 0 ? count - 1 : (at + by + count) % count);
    else if (event.key === "Escape" && count) close();
    else if (event.key === "Enter" && count && (at >= 0 || !ontext)) list.children[Math.max(at, 0)].click();
    else if (event.key === "Enter") close(), ontext?.(input.value.trim());
    else return;
    event.preventDefault();
  };
  return h(".searchbox", { role: "search" }, input, list);
}
