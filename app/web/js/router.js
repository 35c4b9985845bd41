// Hash routes: `#/` and `#/HYPERGRAPH/STEP?model=...`. The route contains all the state that a view displays.

export function getCurrentRoute() {
  const url = new URL(location.hash.slice(1).replace(/^\/*/, "/"), "http://page");
  const [, id, step] = url.pathname.split("/");
  return { id, step, query: url.searchParams };
}

/** Builds a query string. An array value repeats its key. Null and empty values are omitted. */
export function buildQueryString(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((item) => [name, item]));
  const text = new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")).toString();
  return text && `?${text}`;
}

export const buildRoute = (id, step, query = {}) => `#/${id}/${step}${buildQueryString(query)}`;

export function navigate(hash) {
  if (hash === location.hash) reloadRoute();
  else location.hash = hash;
}

/** Refetches the data of the current route and renders it again. */
export const reloadRoute = () => dispatchEvent(new Event("hashchange"));

/** Adds a history entry without rendering, which preserves focus. For views that update themselves. */
export function pushRoute(hash) {
  if (hash !== location.hash) history.pushState(null, "", hash);
}
