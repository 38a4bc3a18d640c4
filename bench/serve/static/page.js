// The frame around a count: warnings first, then the answer, then one of three views.

import { showPhotos } from "./cards.js";
import { updateDialog } from "./cell_dialog.js";
import { countsOf } from "./cells.js";
import { hasShares } from "./count.js";
import { byId, counted, element, ignoreDoubleTaps, setText, showChildren } from "./dom.js";
import { showGallery } from "./gallery.js";
import { forgetPicturesBut, swatch } from "./pictures.js";
import { fileStem, NO_RESULT, showResult } from "./result.js";

const VIEWS = { photos: showPhotos, review: showGallery, result: showResult };

export function showAlerts(warning, problems) {
  const alert = (text, className) => ({ look: text, build: () => element("p", { className }, text) });
  const alerts = [...new Set(problems)].map((text) => alert(text, "problem"));
  showChildren(byId("alerts"), warning ? [alert(warning, "warning"), ...alerts] : alerts);
}

/** Returns `show`, which takes a count or null, and `open`, which takes a view's name. */
export function startPage(view) {
  const tabs = byId("tabs").children;
  let count = null;

  function draw() {
    byId("count").hidden = !count;
    if (!count) return byId("cell").close();
    // A warning stays until a newer summary lifts it.
    showAlerts(count.photos.length && count.sample.summary?.warning, count.problems.values());
    showSample(count);
    showAnswer(count);
    for (const tab of tabs) {
      tab.ariaCurrent = String(tab.dataset.view === view);
      tab.hidden = tab.dataset.view === "photos" && !count.hasPhotos;
      byId(tab.dataset.view).hidden = tab.dataset.view !== view;
    }
    forgetPicturesBut(count.sample.photos);
    VIEWS[view](count);
    updateDialog();
  }

  function open(name) {
    view = name;
    draw();
    scrollTo(0, 0);
  }

  ignoreDoubleTaps();
  for (const tab of tabs) tab.onclick = () => open(tab.dataset.view);
  byId("undo").onclick = () => count.undo();
  addEventListener("beforeprint", () => count && showResult(count));
  return {
    open,
    show(shown) {
      if (count) count.onchange = () => {};
      count = shown;
      if (count) count.onchange = draw;
      draw();
    },
  };
}

function showSample(count) {
  const { sample } = count;
  if (byId("name").value !== sample.name) byId("name").value = sample.name;
  setText(byId("sample-name"), sample.name || "Unnamed sample");
  document.title = sample.name ? fileStem(sample) : "cellbench"; // a printed PDF takes this name
  setText(byId("activity"), count.activity);
  byId("undo").disabled = !count.history.length;
}

/** A summary that is out of date is dimmed, and never shown as settled. */
function showAnswer(count) {
  const current = count.summary, isEmpty = !count.photos.length;
  const isBusy = !isEmpty && !current && !count.isOutOfReach;
  const summary = count.shownSummary;
  const counts = countsOf(count.originals.flatMap((photo) => photo.cells), count.model?.classes ?? []);
  const total = Object.values(counts).reduce((sum, number) => sum + number, 0);
  byId("count").ariaBusy = String(isBusy);
  setText(byId("headline"), isEmpty ? "No photos yet" : summary?.headline ?? counted(total, "cell"));
  const status = isBusy && (!summary || summary.settled) ? "Adding up…" : summary?.status ?? NO_RESULT;
  setText(byId("status"), isEmpty ? "" : status, current?.settled ? "settled" : "");
  setText(byId("reasons"), summary?.reasons ?? "");
  const { text, className } = count.verdict;
  setText(byId("verdict"), text, className); // its tab stays in view when the answer has scrolled away
  showProgress(summary);
  showChildren(
    byId("legend"),
    Object.entries(counts).map((look) => ({ look, build: () => swatch(count.model, look) })),
  );
  for (const id of ["print", "spreadsheet", "download"]) byId(id).disabled = isEmpty || isBusy;
}

function showProgress(summary) {
  const [bar, text] = byId("enough").children;
  byId("enough").hidden = !hasShares(summary);
  if (byId("enough").hidden) return;
  bar.value = summary.counted / summary.wanted;
  setText(text, `${summary.counted.toLocaleString("en")} of ${summary.wanted} cells`);
}
