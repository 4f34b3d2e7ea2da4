// The broker's public APIs, as this page's caller and in its view.
import { t } from "./language.js";

export const about = JSON.parse(document.getElementById("about").textContent);
export const base = about.root + about.view;
export const session = { token: decodeURIComponent(location.pathname.match(/\/token\/([^/]+)/)?.[1] ?? "") };
export const tokenIsInAddress = Boolean(session.token);
session.token ||= sessionStorage.getItem("token") ?? "";

export function may(role) {
  return [role, "admin"].some((each) => about.caller?.roles.includes(each));
}

/** Empty values are left out. */
export function query(parameters = {}) {
  const pairs = Object.entries(parameters).filter(([, value]) => `${value ?? ""}` !== "");
  const text = pairs.map(([name, value]) => `${name}=${encodeURIComponent(value)}`).join("&");
  return text && `?${text.replace(/%(2C|3A|5B|5D)/g, decodeURIComponent)}`;
}

/** It throws the broker's own reason. */
export async function request(path, { parameters, body, method, signal, headers, token = session.token } = {}) {
  let reply;
  try {
    reply = await fetch(path.includes("://") ? path : `${base}/${path}${query(parameters)}`, {
      method: method ?? (body ? "POST" : "GET"),
      body: body && JSON.stringify(body),
      headers: { Accept: "application/json", ...(token && { Authorization: `Bearer ${token}` }), ...headers },
      signal,
    });
  } catch (error) {
    throw signal?.aborted ? error : new Error(t("The broker cannot be reached."));
  }
  if (!reply.ok) {
    const reason = (await reply.json().catch(() => ({}))).message;
    throw Object.assign(new Error(reason ?? `HTTP ${reply.status}`), { status: reply.status });
  }
  return reply;
}

export const api = async (path, options) => (await request(path, options)).json();

/** For a link that the browser follows itself, and so without our header. */
export function withToken(address) {
  const needed = session.token && address.startsWith(`${about.root}/`) && !address.includes("/token/");
  return needed
    ? `${about.root}/token/${encodeURIComponent(session.token)}${address.slice(about.root.length)}`
    : address;
}

export const viewAddress = (id) => {
  const address = `${about.root}${id ? `/view/${encodeURIComponent(id)}` : ""}/`;
  return tokenIsInAddress ? withToken(address) : address;
};

/** What this browser remembers for this view. */
export function kept(name, initial) {
  const key = `${name} ${base}`;
  return {
    get: () => JSON.parse(localStorage.getItem(key)) ?? initial,
    set(value) {
      localStorage.setItem(key, JSON.stringify(value));
      dispatchEvent(new Event("kept"));
    },
  };
}
