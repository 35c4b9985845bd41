// Progress display for training and gap-filling jobs.

import { getJson, postJson, waitBeforeRetry } from "../api.js";
import { h } from "../dom.js";
import { formatDuration } from "../format.js";
import { createActionButton } from "./status.js";

export const isJobActive = (job) => job.status === "queued" || job.status === "running";

/**
 * `resourceType` is "models" or "fills". `ended` resolves when the job ends or is deleted, unless `signal` aborts
 * first.
 */
export function createJobProgress(resourceType, job, { title, cancelLabel, signal }) {
  const heading = h("h2", { "aria-live": "polite" });
  const progressBar = h("progress", { max: 1, "aria-label": title });
  const note = h("p.hint");
  const cancelButton = createActionButton("button", cancelLabel, () => postJson(`${resourceType}/${job.id}/cancel`));

  function updateProgress({ status, progress, started_at }) {
    const text = status === "queued" ? "Waiting for its turn" : title;
    if (heading.textContent !== text) heading.textContent = text;
    if (status === "queued") return void (note.textContent = "It starts as soon as a worker is free.");
    progressBar.value = progress;
    note.textContent = `${Math.floor(100 * progress)}% after ${formatDuration(Date.now() - new Date(started_at))}`;
  }

  async function pollJob(resolve) {
    while (!signal.aborted) {
      try {
        const currentJob = await getJson(`${resourceType}/${job.id}`, { wait: 0.5 });
        if (!isJobActive(currentJob)) break;
        if (currentJob.status === "queued") await getJson("ready"); // throws if no worker is available
        updateProgress(currentJob);
      } catch (error) {
        if (error.status >= 400 && error.status < 500) break;
        note.textContent = error.message;
        await waitBeforeRetry();
      }
    }
    if (!signal.aborted) resolve();
  }

  updateProgress(job);
  const helpParagraph = h("p", "You can leave this page and come back: the work goes on in the service.");
  return {
    element: h("section.card.empty.training", heading, progressBar, note, helpParagraph, cancelButton),
    ended: new Promise(pollJob),
  };
}
