// Entry point: renders the view of the current route.

import { loadContent } from "./components/status.js";
import { h } from "./dom.js";
import { getCurrentRoute } from "./router.js";
import { renderHomeView } from "./views/home.js";
import { renderWorkspace } from "./views/workspace.js";

const main = document.querySelector("main");
let abortController = new AbortController();

async function renderRoute(event) {
  abortController.abort();
  const { signal } = (abortController = new AbortController());
  const route = { ...getCurrentRoute(), signal };
  const focusSelector = document.activeElement.matches("select.model")
    ? "select.model"
    : "[aria-current=page], h1[tabindex]";
  document.title = "hyperfill";
  await loadContent(main, "Loading…", () => (route.id ? renderWorkspace(route) : renderHomeView(route)), {
    fallbackAction: route.id && h("a.button", { href: "#/" }, "Back to your data"),
  });
  if (signal.aborted || !event) return;
  scrollTo(0, 0);
  main.querySelector(focusSelector)?.focus();
}

addEventListener("hashchange", renderRoute);
// By default, the browser navigates to a file that is dropped outside a drop zone.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
renderRoute();
