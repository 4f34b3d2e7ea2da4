// The frame of every page.
import { about, api, may, session, tokenIsInAddress, viewAddress } from "./api.js";
import { basket, basketPage } from "./basket.js";
import { connectPage } from "./connect.js";
import { button, dialog, empty, field, fill, form, h, notice, options } from "./dom.js";
import { LANGUAGES, language, number, t } from "./language.js";
import { operatorPage } from "./operator.js";
import { current } from "./route.js";
import { searchPage } from "./search.js";
import { stationPage } from "./station.js";
import { jobPage, workflowsPage } from "./workflows.js";

const PAGES = {
  "": searchPage,
  station: stationPage,
  basket: basketPage,
  connect: connectPage,
  workflows: workflowsPage,
  jobs: jobPage,
  operator: operatorPage,
};
const main = document.querySelector("main");
let leaving = new AbortController();

function signIn() {
  async function act({ token }) {
    await api("", { token: token.trim() });
    sessionStorage.setItem("token", token.trim());
    location.reload();
  }
  const input = h("input", { name: "token", type: "password", required: true, autocomplete: "off" });
  dialog(
    t("Sign in"),
    form(t("Sign in"), act, field(t("Token"), input, t("The operator of this broker issues tokens."))),
  );
}

function signOut() {
  sessionStorage.removeItem("token");
  if (tokenIsInAddress) location.assign(`${about.root}${about.view}/`);
  else location.reload();
}

function chooseLanguage({ target }) {
  localStorage.setItem("language", target.value);
  location.reload();
}

function drawHeader() {
  const page = { station: "", jobs: "workflows" }[current().page] ?? current().page;
  const tab = (name, ...text) => h("a", { href: `#/${name}`, "aria-current": name === page && "page" }, text);
  const view = decodeURIComponent(about.view.slice("/view/".length));
  const views = (about.views ?? []).map(({ id, title }) => [id, title]);
  const unlisted = view && !views.some(([id]) => id === view) ? [[view, view]] : [];
  const choose = { "aria-label": t("View"), onchange: ({ target }) => location.assign(viewAddress(target.value)) };
  fill(
    document.querySelector("header"),
    h(
      "a.brand",
      { href: "#/" },
      h("img", { src: new URL("icon.svg", import.meta.url), alt: "" }),
      h("span", about.title),
    ),
    h(
      "nav",
      tab("", t("Search")),
      tab("basket", t("Basket"), basket.get().length && h("span.count", number(basket.get().length))),
      tab("workflows", t("Workflows")),
      tab("connect", t("Connect")),
      may("admin") && tab("operator", t("Operator")),
    ),
    h(
      ".account",
      h("select", choose, options([["", t("All data")], ...views, ...unlisted], view)),
      h(
        "select",
        { "aria-label": t("Language"), onchange: chooseLanguage },
        options(Object.entries(LANGUAGES), language),
      ),
      session.token ? button("plain", t("Sign out"), signOut) : button("plain", t("Sign in"), signIn),
    ),
  );
}

function drawPage() {
  leaving.abort();
  leaving = new AbortController();
  const route = current();
  document.title = about.title;
  drawHeader();
  if (about.error) {
    const hint = h("p", t("If it is private, sign in with a token that names it."));
    fill(main, empty(t("This view cannot be opened"), notice("bad", about.error), hint));
  } else if (Object.hasOwn(PAGES, route.page)) {
    PAGES[route.page](main, { ...route, signal: leaving.signal });
  } else {
    fill(main, empty(t("There is no such page"), h("a", { href: "#/" }, t("Search"))));
  }
}

document.documentElement.lang = language;
if (session.token && !tokenIsInAddress) {
  Object.assign(
    about,
    await api("").then(
      (own) => ({ ...own, error: "" }),
      ({ message }) => ({ error: message }),
    ),
  );
}
main.tabIndex = -1;
addEventListener("hashchange", () => {
  drawPage();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener("kept", drawHeader);
addEventListener("storage", drawHeader);
drawPage();
