// Requests to the server. The key is in sessionStorage, which is private to this tab and port:
// a cookie would also go to every other user's server on this host.

const KEY = "jobledger.key";

export class SignInNeeded extends Error {}
export class Refused extends Error {} // the question is wrong
export class Failed extends Error {} // the server could not answer it

async function request(path, options, key = sessionStorage.getItem(KEY)) {
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(`api/${path}`, { ...options, headers });
  if (response.ok) return response;
  if (response.status === 401) throw new SignInNeeded();
  const { error } = await response.json().catch(() => ({ error: `HTTP ${response.status}` }));
  throw response.status < 500 ? new Refused(error) : new Failed(error);
}

export function address(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  return `${path}?${new URLSearchParams(given)}`;
}

// "max-stale" accepts the answer that other pages got for this version of the ledger.
export async function get(url, signal) {
  return (await request(url, { signal, headers: { "Cache-Control": "max-stale" } })).json();
}

export async function download(url, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await request(url, {})).blob());
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export async function signIn(token) {
  if (!/^[ -~]+$/.test(token)) throw new SignInNeeded();
  const { key } = await (await request("sign-in", { method: "POST" }, token)).json();
  sessionStorage.setItem(KEY, key);
}

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const forgetKey = () => sessionStorage.removeItem(KEY);
